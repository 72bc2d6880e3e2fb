//! Checkpoints: the state at one position of the log, so that recovery applies only the rest.

mod owed;
mod saved;
mod table;

use std::collections::BTreeSet;

use apogee_common::{LogOffset, Timestamp};
pub(crate) use owed::Owed;
pub(crate) use saved::{Saved, Starts};
use serde::{Deserialize, Serialize};

use crate::{
    Store, WriteError,
    disk::FileError,
    index::IndexMark,
    state::{Changed, Key, Row, TopicId},
};

/// The row that says where a checkpoint stands.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Mark {
    pub position: LogOffset,
    pub log_start: LogOffset,
    /// The store time of the last record before `position`.
    pub clock: Timestamp,
    pub index: IndexMark,
}

pub(crate) struct Checkpoints {
    pub saved: Saved,
    /// Taken from memory, and waiting for its position to be confirmed or for a retry.
    pub frozen: Option<Frozen>,
}

impl Checkpoints {
    /// The topics whose files go once the frozen one is written.
    pub fn frozen_deletions(&self) -> BTreeSet<TopicId> {
        self.frozen.as_ref().map(|frozen| deleted_topics(&frozen.changed)).unwrap_or_default()
    }
}

pub(crate) struct Frozen {
    mark: Mark,
    changed: Changed,
    /// Whether `changed` holds every row, to replace a damaged table.
    is_whole: bool,
}

impl Store {
    /// Takes a checkpoint. Returns false if that has to wait until more is confirmed.
    pub fn checkpoint(&self) -> Result<bool, WriteError> {
        self.checkpoint_with(&mut self.checkpoints.lock())
    }

    /// The position of the last checkpoint. May block.
    pub fn checkpointed(&self) -> LogOffset {
        self.checkpoints.lock().saved.mark.position
    }

    pub(crate) fn checkpoint_with(
        &self,
        checkpoints: &mut Checkpoints,
    ) -> Result<bool, WriteError> {
        let mut step = || {
            checkpoints.frozen.take_if(|frozen| checkpoints.saved.is_damaged() && !frozen.is_whole);
            if !self.write_frozen(checkpoints)? {
                return Ok(false);
            }
            checkpoints.frozen = self.freeze(&checkpoints.saved)?;
            self.write_frozen(checkpoints)
        };
        self.marks.healthy().and_then(|()| step())
    }

    fn freeze(&self, saved: &Saved) -> Result<Option<Frozen>, WriteError> {
        // First, so that the index cannot be past the position that we are about to fix.
        let index = self.index.mark().map_err(|error| self.trouble(error))?;
        let remnants = self.remnants.bases();
        let mut writer = self.writer.lock();
        self.marks.healthy()?;
        let (position, log_start) = (self.marks.appended.get(), self.log.start());
        let mark = Mark { position, log_start, clock: writer.applier.clock, index };
        let is_whole = saved.is_damaged();
        if is_whole {
            writer.applier.touch_all(&self.state);
        }
        let remnants_are_new = is_whole || remnants != saved.remnants;
        if !remnants_are_new && mark == saved.mark && writer.applier.is_clean() {
            return Ok(None);
        }
        let mut changed = writer.applier.freeze(&self.state, position);
        if remnants_are_new {
            changed
                .push((Key::Remnants, (!remnants.is_empty()).then_some(Row::Remnants(remnants))));
        }
        Ok(Some(Frozen { mark, changed, is_whole }))
    }

    /// A checkpoint promises that all before its position is on disk, so it is written last.
    fn write_frozen(&self, checkpoints: &mut Checkpoints) -> Result<bool, WriteError> {
        let Some(Frozen { mark, changed, is_whole }) = &mut checkpoints.frozen else {
            return Ok(true);
        };
        if self.marks.confirmed.get() < mark.position {
            return Ok(false);
        }
        self.flush_to(mark.position)?;
        let mut write = || -> Result<(), FileError> {
            self.queue_files.spill(self.marks.confirmed.get())?;
            self.queue_files.sync()?;
            self.index.sync()?;
            for (_, row) in changed.iter_mut() {
                if let Some(Row::Timers(timers)) = row {
                    self.state.timers.write_frozen(&checkpoints.saved.runs, timers)?;
                }
            }
            match *is_whole {
                true => checkpoints.saved.rewrite(changed, mark)?,
                false => checkpoints.saved.write(changed, mark)?,
            }
            let deleted = deleted_topics(changed);
            if !deleted.is_empty() {
                self.queue_files.remove_topics(|topic| !deleted.contains(&topic))?;
            }
            Ok(())
        };
        write().map_err(|error| self.trouble(error))?;
        checkpoints.frozen = None;
        Ok(true)
    }
}

fn deleted_topics(changed: &Changed) -> BTreeSet<TopicId> {
    let deleted = changed.iter().filter_map(|change| match change {
        (Key::Queue(queue), None) => Some(queue.topic),
        _ => None,
    });
    deleted.collect()
}
