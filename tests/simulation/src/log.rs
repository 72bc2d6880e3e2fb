//! A replica's log, with what of it is on disk.

use std::fmt;

use apogee_common::LogOffset;
use apogee_ha::rules::{Outline, Plan};
use apogee_remoting::protocol::roster::Tip;
use apogee_store::Epoch;

use crate::run::Run;

/// So large that a follower is soon too far behind to be counted.
const RECORD_LEN: u64 = 64 << 10;

pub fn offset(position: usize) -> LogOffset {
    LogOffset(position as u64 * RECORD_LEN)
}

pub fn position(offset: LogOffset) -> usize {
    (offset.0 / RECORD_LEN) as usize
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Record {
    pub id: u64,
    /// The number of the epoch that it opens.
    pub opens: Option<u32>,
}

/// Positions count records.
#[derive(Clone, Default)]
pub struct Log {
    id: u64,
    /// Expired ones stay, for the checks alone.
    pub records: Vec<Record>,
    epochs: Vec<Epoch>,
    pub start: usize,
    pub checkpoint: usize,
    pub flushed: usize,
}

impl Log {
    pub fn new(run: &mut Run) -> Self {
        Self { id: run.rng.u64(..), ..Self::default() }
    }

    pub fn end(&self) -> usize {
        self.records.len()
    }

    pub fn holds(&self, at: usize, record: Record) -> bool {
        self.records.get(at) == Some(&record)
    }

    pub fn tip(&self) -> Tip {
        Tip { epoch: self.epochs.last().map_or(0, |it| it.number), end: offset(self.end()) }
    }

    pub fn outline(&self) -> Outline {
        Outline {
            log_id: self.id.to_string(),
            segment_len: RECORD_LEN,
            epochs: self.epochs.clone(),
            start: offset(self.start),
            checkpoint: offset(self.checkpoint),
            end: offset(self.end()),
            inherited: None,
        }
    }

    pub fn append(&mut self, record: Record) {
        let start = offset(self.end());
        self.epochs.extend(record.opens.map(|number| Epoch { number, id: record.id, start }));
        self.records.push(record);
    }

    pub fn write(&mut self, run: &mut Run) {
        self.append(Record { id: run.rng.u64(..), opens: None });
    }

    pub fn open_epoch(&mut self, number: u32, run: &mut Run) {
        self.append(Record { id: run.rng.u64(..), opens: Some(number) });
        self.sync();
    }

    pub fn sync(&mut self) {
        self.flushed = self.end();
    }

    pub fn take_checkpoint(&mut self, confirmed: usize) {
        self.checkpoint = self.checkpoint.max(self.flushed.min(confirmed));
    }

    pub fn expire(&mut self) {
        self.start = self.checkpoint;
    }

    /// Returns what was lost.
    pub fn lose_power(&mut self, run: &mut Run) -> Vec<Record> {
        let kept = run.below(self.end() - self.flushed + 1);
        let lost = self.cut(self.flushed + kept);
        self.sync();
        lost
    }

    /// Readies this log to copy `source` from its own end on. Returns how many records were cut.
    /// A seed is not made in place: see [`seed`](Self::seed).
    pub fn prepare(&mut self, plan: Plan, source: &Outline) -> usize {
        match plan {
            Plan::Follow(shared) => return self.cut(position(shared)).len(),
            Plan::Adopt => self.id = source.log_id.parse().expect("a log id is a number"),
            Plan::Seed => {}
        }
        0
    }

    /// The log that a follower starts afresh from.
    pub fn seed(&self) -> Self {
        let mut seed = self.clone();
        seed.cut(self.checkpoint);
        seed
    }

    fn cut(&mut self, end: usize) -> Vec<Record> {
        assert!(end >= self.checkpoint, "a cut below the checkpoint");
        self.epochs.retain(|epoch| epoch.start < offset(end));
        self.flushed = self.flushed.min(end);
        self.records.split_off(end)
    }
}

impl fmt::Debug for Log {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { start, checkpoint, flushed, .. } = self;
        write!(f, "{start}..{} checkpoint {checkpoint} flushed {flushed} epochs", self.end())?;
        self.epochs.iter().try_for_each(|it| write!(f, " {}@{}", it.number, position(it.start)))
    }
}
