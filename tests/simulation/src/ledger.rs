//! What clients have been told. Each scenario has its own terms on which a loss is excused.

use std::collections::{BTreeMap, BTreeSet};

use crate::log::{Log, Record};

/// Positions count records.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Violation {
    #[error("the acknowledged record at {0} was lost")]
    Lost(usize),
    #[error("the record that consumers were shown at {0} was taken back")]
    TakenBack(usize),
    #[error("position {0} names two records")]
    TwoRecords(usize),
    #[error("the record at {0} was acknowledged before a slave had it")]
    Unreplicated(usize),
    #[error("replicas of one group have different log ids")]
    Mismatch,
    #[error("the faults ended, but {0}")]
    Stuck(&'static str),
}

struct Promise {
    record: Record,
    is_acknowledged: bool,
}

#[derive(Default)]
pub struct Ledger {
    promises: BTreeMap<usize, Promise>,
    /// Promised or not: a master that was held up may yet acknowledge one.
    excused: BTreeSet<Record>,
    violation: Option<Violation>,
}

impl Ledger {
    /// Consumers could read the record, so it counts as read.
    pub fn show(&mut self, position: usize, record: Record) {
        self.promise(position, record, false);
    }

    pub fn acknowledge(&mut self, position: usize, record: Record) {
        self.promise(position, record, true);
    }

    fn promise(&mut self, position: usize, record: Record, is_acknowledged: bool) {
        if self.excused.contains(&record) {
            return;
        }
        let promise = self.promises.entry(position).or_insert(Promise { record, is_acknowledged });
        promise.is_acknowledged |= is_acknowledged;
        if promise.record != record {
            self.fail(Violation::TwoRecords(position));
        }
    }

    /// These may be lost. Returns how many of them had been promised.
    pub fn excuse(&mut self, records: impl IntoIterator<Item = Record>) -> u64 {
        let before = self.promises.len();
        self.excused.extend(records);
        self.promises.retain(|_, promise| !self.excused.contains(&promise.record));
        (before - self.promises.len()) as u64
    }

    /// The record has survived after all, and is owed again once it is promised again.
    pub fn reinstate(&mut self, record: Record) {
        self.excused.remove(&record);
    }

    /// Fails unless the last promised record `is_held`. That is cheap enough for every step.
    pub fn require_last(&mut self, is_held: impl Fn(usize, Record) -> bool) {
        if let Some((&position, promise)) = self.promises.last_key_value()
            && !is_held(position, promise.record)
        {
            self.fail(promise.broken(position));
        }
    }

    pub fn require_all(&mut self, log: &Log) {
        let missing = self.promises.iter().find(|(at, promise)| !log.holds(**at, promise.record));
        if let Some((&position, promise)) = missing {
            self.fail(promise.broken(position));
        }
    }

    pub fn fail(&mut self, violation: Violation) {
        self.violation.get_or_insert(violation);
    }

    pub fn verdict(&mut self) -> Result<(), Violation> {
        self.violation.take().map_or(Ok(()), Err)
    }
}

impl Promise {
    fn broken(&self, position: usize) -> Violation {
        if self.is_acknowledged {
            Violation::Lost(position)
        } else {
            Violation::TakenBack(position)
        }
    }
}
