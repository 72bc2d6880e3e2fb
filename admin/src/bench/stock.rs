//! Requests as the Java client 5.5.0 writes them: the same fields in the same order, so
//! that a broker does the same work for ours as for an application's.

use std::fmt::{self, Write};

use apogee_common::record::{Record, Records};
use apogee_common::{GroupName, LogOffset, MessageId, QueueId, QueueOffset, Timestamp, TopicName};
use apogee_remoting::frame::{Form, Frame, Head, Language, Outgoing};
use apogee_remoting::header::Header;
use apogee_remoting::protocol::transactions::Verdict;
use apogee_remoting::protocol::{code, pop, pull, status};

use super::Error;
use super::message::Message;

pub const PULL_BATCH: u64 = 32;

const VERSION: i32 = 513;
const LONG_POLL_MILLIS: u32 = 15_000;

apogee_remoting::header! {
    struct Send<'a> {
        group: &'a str = "a",
        topic: &'a str = "b",
        template: &'a str = "c",
        template_queues: u32 = "d",
        queue: QueueId = "e",
        sys_flag: i32 = "f",
        born_at: Timestamp = "g",
        flag: i32 = "h",
        properties: &'a [u8] = "i",
        reconsume_times: i32 = "j",
        unit_mode: bool = "k",
        batch: bool = "m",
        broker: &'a str = "n",
    }

    struct Pull<'a> {
        queue: QueueId = "queueId",
        max_bytes: u32 = "maxMsgBytes",
        max_count: u64 = "maxMsgNums",
        sys_flag: i32 = "sysFlag",
        suspend_millis: u32 = "suspendTimeoutMillis",
        commit_offset: u64 = "commitOffset",
        subscription: &'a str = "subscription",
        broker: &'a str = "bname",
        topic: &'a str = "topic",
        offset: QueueOffset = "queueOffset",
        expression_type: &'a str = "expressionType",
        subscription_version: u64 = "subVersion",
        group: &'a str = "consumerGroup",
    }

    struct Pop<'a> {
        wait_millis: u32 = "pollTime",
        invisible_millis: u64 = "invisibleTime",
        queue: i32 = "queueId",
        born_at: Timestamp = "bornTime",
        max_count: u64 = "maxMsgNums",
        broker: &'a str = "bname",
        topic: &'a str = "topic",
        expression_type: &'a str = "expType",
        expression: &'a str = "exp",
        group: &'a str = "consumerGroup",
        init_mode: i32 = "initMode",
        ordered: bool = "order",
    }

    struct Ack<'a> {
        queue: QueueId = "queueId",
        offset: QueueOffset = "offset",
        broker: &'a str = "bname",
        topic: &'a str = "topic",
        group: &'a str = "consumerGroup",
        handle: &'a str = "extraInfo",
    }

    struct HalfSent<'a> {
        id: MessageId = "msgId",
        offset: QueueOffset = "queueOffset",
        transaction_id: Option<&'a [u8]> = "transactionId",
    }

    struct EndTransaction<'a> {
        group: &'a str = "producerGroup",
        broker: &'a str = "bname",
        half: LogOffset = "commitLogOffset",
        topic: &'a str = "topic",
        unique_key: &'a [u8] = "msgId",
        offset: QueueOffset = "tranStateTableOffset",
        verdict: Verdict = "commitOrRollback",
        transaction_id: Option<&'a [u8]> = "transactionId",
        from_check: bool = "fromTransactionCheck",
    }

    struct GetOffset<'a> {
        queue: QueueId = "queueId",
        broker: &'a str = "bname",
        topic: &'a str = "topic",
        group: Option<&'a str> = "consumerGroup",
    }
}

/// An offset that a broker keeps for each queue.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mark {
    End,
    Committed,
}

impl fmt::Display for Mark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::End => "the queues' ends",
            Self::Committed => "the group's offsets",
        })
    }
}

/// What the ack of a popped message must repeat.
#[derive(Debug, Clone, Copy)]
pub struct Loan {
    pub queue: QueueId,
    pub offset: QueueOffset,
    /// The first offset that the pop took from this queue.
    start: u64,
    popped_at: Timestamp,
    invisible_millis: u64,
    revive_queue: i32,
}

/// Whether a pull that finds nothing waits.
#[derive(Debug, Clone, Copy)]
pub enum Wait {
    No,
    LongPoll,
}

/// One queue of one broker.
#[derive(Debug, Clone, Copy)]
pub struct Queue<'a> {
    pub broker: &'a str,
    pub id: QueueId,
}

/// What all requests of a run share.
#[derive(Debug, Clone, Copy)]
pub struct Requests<'a> {
    pub form: Form,
    pub topic: &'a TopicName,
    pub group: &'a GroupName,
}

impl Requests<'_> {
    pub fn send(&self, opaque: i32, queue: Queue, message: &Message, out: &mut Vec<u8>) {
        let header = Send {
            group: self.group,
            topic: self.topic,
            template: TopicName::TEMPLATE,
            template_queues: 4,
            queue: queue.id,
            sys_flag: message.sys_flag,
            born_at: Timestamp::now(),
            flag: 0,
            properties: &message.properties,
            reconsume_times: 0,
            unit_mode: false,
            batch: false,
            broker: queue.broker,
        };
        self.write(self.head(code::SEND_SHORT, opaque), &header, &message.body, out);
    }

    /// It carries its subscription, as a pull consumer's does, so it needs no heartbeat.
    pub fn pull(
        &self,
        opaque: i32,
        queue: Queue,
        from: u64,
        count: u64,
        wait: Wait,
        out: &mut Vec<u8>,
    ) {
        let header = Pull {
            queue: queue.id,
            max_bytes: 256 << 10,
            max_count: count,
            sys_flag: match wait {
                Wait::No => pull::Pull::HAS_SUBSCRIPTION,
                Wait::LongPoll => pull::Pull::HAS_SUBSCRIPTION | pull::Pull::MAY_WAIT,
            },
            suspend_millis: LONG_POLL_MILLIS,
            commit_offset: 0,
            subscription: "*",
            broker: queue.broker,
            topic: self.topic,
            offset: QueueOffset(from),
            expression_type: "TAG",
            subscription_version: 0,
            group: self.group,
        };
        self.write(self.head(code::PULL, opaque), &header, &[], out);
    }

    /// A push consumer's long poll on all of a broker's queues.
    pub fn pop(
        &self,
        opaque: i32,
        broker: &str,
        count: u64,
        invisible_millis: u64,
        out: &mut Vec<u8>,
    ) {
        let header = Pop {
            invisible_millis,
            wait_millis: LONG_POLL_MILLIS,
            queue: -1,
            born_at: Timestamp::now(),
            max_count: count,
            broker,
            topic: self.topic,
            expression_type: "TAG",
            expression: "*",
            group: self.group,
            init_mode: pop::Pop::FROM_FIRST,
            ordered: false,
        };
        self.write(self.head(code::POP, opaque), &header, &[], out);
    }

    /// `handle` is a buffer to reuse.
    pub fn ack(
        &self,
        opaque: i32,
        broker: &str,
        loan: Loan,
        handle: &mut String,
        out: &mut Vec<u8>,
    ) {
        let Loan { queue, offset, start, popped_at, invisible_millis, revive_queue } = loan;
        handle.clear();
        // Writing to a string cannot fail.
        let _ = write!(
            handle,
            "{start} {popped_at} {invisible_millis} {revive_queue} 0 {broker} {queue} {offset}"
        );
        let header = Ack { queue, offset, broker, topic: self.topic, group: self.group, handle };
        self.write(self.head(code::ACK, opaque), &header, &[], out);
    }

    /// Commits, one-way, the half message whose send got `reply`.
    pub fn commit(
        &self,
        opaque: i32,
        broker: &str,
        unique_key: &[u8],
        reply: &Frame,
        out: &mut Vec<u8>,
    ) -> Result<(), Error> {
        let HalfSent { id, offset, transaction_id } = reply.header()?;
        let header = EndTransaction {
            group: self.group,
            broker,
            half: id.offset,
            topic: self.topic,
            unique_key,
            offset,
            verdict: Verdict::Commit,
            transaction_id,
            from_check: false,
        };
        self.write(self.head(code::END_TRANSACTION, opaque).one_way(), &header, &[], out);
        Ok(())
    }

    pub fn mark(&self, opaque: i32, queue: Queue, mark: Mark, out: &mut Vec<u8>) {
        let (code, group) = match mark {
            Mark::End => (code::GET_MAX_OFFSET, None),
            Mark::Committed => (code::GET_COMMITTED_OFFSET, Some(&**self.group)),
        };
        let header = GetOffset { queue: queue.id, broker: queue.broker, topic: self.topic, group };
        self.write(self.head(code, opaque), &header, &[], out);
    }

    fn head(&self, code: i32, opaque: i32) -> Head {
        Head { form: self.form, code, language: Language::JAVA, version: VERSION, opaque, flag: 0 }
    }

    fn write<'h>(&self, head: Head, header: &impl Header<'h>, body: &[u8], out: &mut Vec<u8>) {
        let start = out.len();
        Outgoing::new(head, header).write_head(body.len(), out);
        if head.form == Form::Json {
            add_java_member(start, out);
        }
        out.extend_from_slice(body);
    }
}

/// Java's JSON header has a member that no receiver needs, but that each must read past.
fn add_java_member(frame_start: usize, out: &mut Vec<u8>) {
    const OUR_END: &[u8] = br#""version":513}"#;
    const JAVA_END: &[u8] = br#""serializeTypeCurrentRPC":"JSON","version":513}"#;
    out.truncate(out.len() - OUR_END.len());
    out.extend_from_slice(JAVA_END);
    for length in out[frame_start..].as_chunks_mut().0.iter_mut().take(2) {
        let added = (JAVA_END.len() - OUR_END.len()) as u32;
        *length = (u32::from_be_bytes(*length) + added).to_be_bytes();
    }
}

/// Codes 10 to 12, which clients return as results, are failures here.
pub fn expect_success(request: &'static str, reply: &Frame) -> Result<(), Error> {
    match reply.head().code {
        status::SUCCESS => Ok(()),
        code => {
            let remark = String::from_utf8_lossy(reply.remark()).into_owned();
            Err(Error::Refused { request, code, remark })
        }
    }
}

/// Visits the records of a pull's reply, which must follow on from `next`, and advances `next`.
pub fn pulled(reply: &Frame, next: &mut u64, mut visit: impl FnMut(&Record)) -> Result<(), Error> {
    expect_success("pull", reply)?;
    if reply.body.is_empty() {
        return Err(Error::Unexpected("a successful pull without messages"));
    }
    for record in Records(reply.body) {
        let record = record?;
        if record.queue_offset != QueueOffset(*next) {
            return Err(Error::Unexpected("a pull's messages out of sequence"));
        }
        *next += 1;
        visit(&record);
    }
    Ok(())
}

/// Visits the records of a pop's reply, which must all be first deliveries.
pub fn popped(
    reply: &Frame,
    mut visit: impl FnMut(Loan, &Record) -> Result<(), Error>,
) -> Result<(), Error> {
    if [status::POP_NOTHING_NEW, status::PULL_NOTHING_NEW].contains(&reply.head().code) {
        return Err(Error::Unexpected("nothing for a pop, though the group has a backlog"));
    }
    expect_success("pop", reply)?;
    if reply.body.is_empty() {
        return Err(Error::Unexpected("a successful pop without messages"));
    }
    let pop::Popped { popped_at, invisible_millis, revive_queue, starts, .. } = reply.header()?;
    let starts: Vec<_> = starts.iter().flat_map(|list| list.split(';')).filter_map(start).collect();
    for record in Records(reply.body) {
        let record = record?;
        if record.reconsume_times != 0 {
            return Err(Error::Redelivered);
        }
        let (queue, offset) = (record.queue, record.queue_offset);
        let found = starts.iter().find(|(id, _)| *id == queue);
        let &(_, start) = found.ok_or(Error::Unexpected("a pop without its start offsets"))?;
        visit(Loan { queue, offset, start, popped_at, invisible_millis, revive_queue }, &record)?;
    }
    Ok(())
}

/// Reads an item of `startOffsetInfo`, unless it is marked as a retry queue's.
fn start(item: &str) -> Option<(QueueId, u64)> {
    let (queue, offset) = item.strip_prefix("0 ")?.split_once(' ')?;
    Some((QueueId(queue.parse().ok()?), offset.parse().ok()?))
}
