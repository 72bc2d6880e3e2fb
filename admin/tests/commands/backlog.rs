//! The part of a mock broker that changes: its timers, transactions, dead letters and holes.

use std::net::SocketAddr;

use apogee_common::{LogOffset, MessageId, QueueId, QueueOffset, Timestamp, TopicName};
use apogee_remoting::{
    frame::Frame,
    json,
    protocol::{code, retries::*, status, timers::*, transactions::*},
    server::{Refusal, Reply},
};

/// This timer fires between being listed and being changed.
pub const FIRING: u64 = 666;

/// Each list starts with the same messages. Message `n` has the log offset and the time `n`, the
/// unique key `U{n}` and the key `even` or `odd`.
pub struct Backlog {
    name: &'static str,
    address: SocketAddr,
    timers: Vec<u64>,
    transactions: Vec<u64>,
    dead: Vec<u64>,
    holes: Vec<u64>,
}

impl Backlog {
    pub fn new(name: &'static str, address: SocketAddr, messages: &[u64]) -> Self {
        let [timers, transactions, dead, holes] = [messages; 4].map(Vec::from);
        Self { name, address, timers, transactions, dead, holes }
    }

    pub fn answer(&mut self, frame: &Frame<'_>, reply: Reply<'_>) -> Result<(), Refusal> {
        match frame.head().code {
            code::LIST_TIMERS => {
                let ListTimers { id, limit, .. } = frame.header()?;
                let (total, soonest) = select(&self.timers, id, limit, |n| self.timer(n));
                reply.ok(&(), &json::to_vec(&PendingTimers { total, soonest }));
            }
            code::RECALL => {
                let Recall { handle, .. } = frame.header()?;
                take(&mut self.timers, handle.offset, status::ILLEGAL_OPERATION)?;
                reply.ok(&Recalled { unique_key: handle.unique_key }, &[]);
            }
            code::RESCHEDULE => {
                let Reschedule { handle, due } = frame.header()?;
                take(&mut self.timers, handle.offset, status::ILLEGAL_OPERATION)?;
                self.timers.push(due.0);
                reply.ok(&Rescheduled { handle: self.timer(due.0).handle }, &[]);
            }
            code::LIST_TRANSACTIONS => {
                let ListTransactions { limit, .. } = frame.header()?;
                let (total, oldest) = select(&self.transactions, None, limit, |n| self.half(n));
                reply.ok(&(), &json::to_vec(&OpenTransactions { total, oldest }));
            }
            code::SETTLE_TRANSACTION => {
                let SettleTransaction { id, .. } = frame.header()?;
                take(&mut self.transactions, id.offset, status::NOT_FOUND)?;
                reply.ok(&(), &[]);
            }
            code::LIST_DEAD_LETTERS => {
                let SelectDeadLetters { id, limit, .. } = frame.header()?;
                let (total, oldest) = select(&self.dead, id, limit, |n| self.letter(n));
                reply.ok(&(), &json::to_vec(&DeadLetters { total, oldest }));
            }
            code::REPLAY_DEAD_LETTERS => {
                let SelectDeadLetters { id, limit, .. } = frame.header()?;
                let (_, replayed) = select(&self.dead, id, limit, |n| n);
                // They all die again at once.
                self.dead.sort_by_cached_key(|n| replayed.contains(n));
                reply.ok(&Count { count: replayed.len() as u64 }, &[]);
            }
            code::LIST_HOLES => {
                let ListHoles { limit, .. } = frame.header()?;
                let (total, oldest) = select(&self.holes, None, limit, hole);
                reply.ok(&(), &json::to_vec(&Holes { total, oldest }));
            }
            code::SKIP_MESSAGES => {
                let count = frame.header::<SkipMessages>()?.count.min(self.holes.len() as u64);
                self.holes.drain(..count as usize);
                reply.ok(&Count { count }, &[]);
            }
            code => return Err(Refusal::unsupported(code)),
        }
        Ok(())
    }

    fn id(&self, n: u64) -> String {
        MessageId { broker: self.address, offset: LogOffset(n) }.to_string()
    }

    fn timer(&self, n: u64) -> PendingTimer {
        let handle = RecallHandle {
            topic: topic(),
            broker_name: self.name.into(),
            due: Timestamp(n),
            unique_key: format!("U{n}"),
            offset: LogOffset(n),
        };
        let (id, keys) = (self.id(n), key(n).into());
        PendingTimer { handle, id, queue: QueueId(0), keys, stored_at: Timestamp(0) }
    }

    fn half(&self, n: u64) -> OpenTransaction {
        OpenTransaction {
            id: self.id(n),
            unique_key: format!("U{n}"),
            keys: key(n).into(),
            topic: topic(),
            producer_group: "shop".into(),
            stored_at: Timestamp(n),
            checks: 15,
            given_up: true,
        }
    }

    fn letter(&self, n: u64) -> DeadLetter {
        DeadLetter {
            id: self.id(n),
            unique_key: format!("U{n}"),
            keys: key(n).into(),
            topic: "t".into(),
            died_at: Timestamp(n),
            deliveries: 17,
        }
    }
}

fn hole(n: u64) -> Hole {
    Hole {
        topic: topic(),
        queue: QueueId(0),
        offset: QueueOffset(n),
        unique_key: format!("U{n}"),
        stored_at: Timestamp(n),
        deliveries: 2,
        holder: "worker\x1b".into(),
        visible_at: Timestamp(0),
    }
}

fn topic() -> TopicName {
    "t".parse().expect("a name")
}

fn key(n: u64) -> &'static str {
    ["even", "odd"][n as usize % 2]
}

/// It ignores the address in an offset id, so one that goes to the wrong broker shows.
fn select<T>(
    list: &[u64],
    id: Option<String>,
    limit: u32,
    describe: impl Fn(u64) -> T,
) -> (u64, Vec<T>) {
    let matching = list.iter().copied().filter(|&n| {
        id.as_ref().is_none_or(|id| {
            *id == format!("U{n}")
                || id == key(n)
                || id.parse::<MessageId>().is_ok_and(|id| id.offset.0 == n)
        })
    });
    (matching.clone().count() as u64, matching.take(limit as usize).map(describe).collect())
}

fn take(list: &mut Vec<u64>, offset: LogOffset, refusal: i32) -> Result<(), Refusal> {
    let at = list.iter().position(|&n| n == offset.0 && n != FIRING);
    list.remove(at.ok_or_else(|| Refusal::new(refusal, "it is not waiting"))?);
    Ok(())
}
