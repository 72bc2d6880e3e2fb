//! The records that a checkpoint still needs, however old they are.

use std::collections::BTreeSet;

use apogee_common::LogOffset;

use crate::{
    disk::FileError,
    state::{Row, TopicId},
    timers::{RunFiles, TimersMark},
};

pub(crate) struct Owed {
    runs: RunFiles,
    timers: TimersMark,
    topics: BTreeSet<TopicId>,
    halves: Vec<(LogOffset, u32)>,
}

impl Owed {
    pub(super) fn new(rows: Vec<Row>, runs: RunFiles) -> Self {
        let (timers, topics, halves) = Default::default();
        let mut owed = Self { runs, timers, topics, halves };
        for row in rows {
            match row {
                Row::Timers(timers) => owed.timers = timers,
                Row::Topic(topic, _) => drop(owed.topics.insert(topic.id)),
                Row::Transaction(half, open) => owed.halves.push((half, open.len)),
                _ => {}
            }
        }
        owed
    }

    /// Visits the offset and length of each, in no order.
    pub fn for_each(&self, mut visit: impl FnMut(LogOffset, u32)) -> Result<(), FileError> {
        self.halves.iter().for_each(|&(offset, len)| visit(offset, len));
        self.runs.for_each(&self.timers, |timer| {
            if self.topics.contains(&timer.topic) {
                visit(timer.key.offset, timer.len);
            }
        })
    }
}
