//! Which replicas of a group a controller hears from. None of it is stored: brokers repeat it.

use std::{collections::BTreeMap, time::Duration};

use apogee_remoting::protocol::roster::{Advice, Condition, Member, Report, Roster};

/// A broker that has replaced its connection gets this long to be heard on the new one.
const RECONNECT_GRACE: Duration = Duration::from_millis(100);
/// A master that has not yielded by then is replaced all the same.
const HANDOVER_LIMIT: Duration = Duration::from_millis(1500);
/// A handover that finds its successor unfit for so long is given up.
const HANDOVER_LIFE: Duration = Duration::from_millis(2500);
/// The order wakes every replica that runs, so a successor that is silent for so long hangs.
const ANSWER_LIMIT: Duration = Duration::from_secs(1);
/// Running brokers find a controller that has started within this.
const ROLL_CALL: Duration = Duration::from_millis(500);
const FORGET_AFTER: Duration = Duration::from_secs(60);
const MAX_REPLICAS: usize = 64;

#[derive(Debug, thiserror::Error)]
#[error("a broker group may have up to {MAX_REPLICAS} replicas")]
pub struct TooManyReplicas;

/// Time passes only through [`tick`](Self::tick), so a controller that was itself held up blames
/// nobody for the silence.
#[derive(Default)]
pub struct Attendance {
    /// By address: a new run there ends the one before.
    heard: BTreeMap<String, Heard>,
    age: Duration,
    pub(super) handover: Option<Handover>,
}

struct Heard {
    report: Report,
    connection: u64,
    silence: Duration,
    max_silence: Duration,
}

pub(super) struct Handover {
    pub successor: u64,
    /// The epoch that it is to end.
    pub epoch: u32,
    pub age: Duration,
    /// The successor has reported since the order.
    pub is_answered: bool,
}

impl Handover {
    pub fn is_overdue(&self) -> bool {
        self.age >= HANDOVER_LIMIT
    }
}

impl Heard {
    fn is_alive(&self) -> bool {
        self.silence < self.max_silence
    }

    /// Its connection is open, and its next report is not overdue.
    fn is_punctual(&self) -> bool {
        let timeout = Duration::from_millis(self.report.timeout_millis);
        let period = Duration::from_millis(self.report.wait_millis).min(timeout);
        self.max_silence == timeout && self.silence <= period + (timeout - period) / 4
    }
}

impl Attendance {
    /// For a controller that has been listening for `age` without a word from this group.
    pub fn new(age: Duration) -> Self {
        Self { age, ..Self::default() }
    }

    /// A later connection must have a higher number.
    pub fn hear(&mut self, connection: u64, report: Report) -> Result<(), TooManyReplicas> {
        let address = report.replica.address.clone();
        match self.heard.get(&address) {
            Some(newer) if newer.connection > connection => {}
            None if self.heard.len() >= MAX_REPLICAS => return Err(TooManyReplicas),
            _ => {
                if let Some(handover) = &mut self.handover {
                    handover.is_answered |= handover.successor == report.member.replica;
                }
                let max_silence = Duration::from_millis(report.timeout_millis);
                let heard = Heard { report, connection, silence: Duration::ZERO, max_silence };
                self.heard.insert(address, heard);
            }
        }
        Ok(())
    }

    pub fn disconnect(&mut self, connection: u64) {
        for heard in self.heard.values_mut().filter(|heard| heard.connection == connection) {
            heard.max_silence = heard.max_silence.min(heard.silence + RECONNECT_GRACE);
        }
    }

    pub fn tick(&mut self, elapsed: Duration) {
        self.age += elapsed;
        self.heard.values_mut().for_each(|heard| heard.silence += elapsed);
        self.heard.retain(|_, heard| heard.silence < heard.max_silence + FORGET_AFTER);
        self.handover.take_if(|handover| {
            handover.age += elapsed;
            handover.age >= if handover.is_answered { HANDOVER_LIFE } else { ANSWER_LIMIT }
        });
    }

    /// Whether some running replica may not have been heard yet. It may have the longest log, or
    /// know of an earlier roster.
    pub(super) fn is_new(&self) -> bool {
        self.age < ROLL_CALL
    }

    pub fn is_empty(&self) -> bool {
        self.heard.is_empty()
    }

    pub(super) fn alive(&self) -> impl Iterator<Item = &Report> {
        self.heard.values().filter(|heard| heard.is_alive()).map(|heard| &heard.report)
    }

    /// One that is not may have gone together with the master, and just been heard a little later.
    pub(super) fn is_punctual(&self, report: &Report) -> bool {
        self.heard.get(&report.replica.address).is_some_and(Heard::is_punctual)
    }

    /// The running process of a replica. Copying a data directory makes two, and the one at the
    /// known address is believed.
    pub fn report_of(&self, roster: &Roster, replica: u64) -> Option<&Report> {
        let known = roster.replicas.get(&replica).map(|it| &it.address);
        let own = self.alive().filter(|it| it.member.replica == replica && it.accepts(roster));
        own.min_by_key(|report| Some(&report.replica.address) != known)
    }

    /// Whether the run is known to have ended, or has been silent for too long.
    pub(super) fn has_gone(&self, roster: &Roster, member: Member) -> bool {
        let mut all = self.heard.values();
        if let Some(heard) = all.clone().find(|heard| heard.report.member == member) {
            return !heard.is_alive();
        }
        let address = roster.replicas.get(&member.replica).map(|it| &it.address);
        let patience = all.clone().map(|it| it.report.timeout_millis).max().unwrap_or(0);
        all.any(|heard| Some(&heard.report.replica.address) == address)
            || self.age >= Duration::from_millis(patience)
    }

    pub fn advice(&self, roster: &Roster) -> Advice {
        let is_leaving = |member| {
            self.alive().any(|it| it.member == member && it.condition == Condition::Leaving)
        };
        let members = roster.in_sync.iter().copied();
        Advice {
            absent: members.filter(|&it| self.has_gone(roster, it) || is_leaving(it)).collect(),
            hand_over: self.handover.as_ref().is_some_and(|it| it.epoch == roster.epoch),
        }
    }
}
