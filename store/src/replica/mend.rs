//! Repairing a damaged record with another replica's copy of it.

use std::sync::Arc;

use apogee_common::LogOffset;
use serde::{Deserialize, Serialize};

use crate::{Epoch, RecordSource, Store, log::Log};

/// Names one record among all logs.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Wanted {
    /// Random, so it tells both the log and its branch.
    pub epoch_id: u64,
    pub offset: LogOffset,
}

/// The other copies of a log.
pub trait Replicas: Send + Sync {
    /// What one of them answers to [`Store::copy_of`]. May block.
    fn fetch(&self, wanted: &Wanted) -> Option<Vec<u8>>;
}

impl Wanted {
    fn at(offset: LogOffset, epochs: &[Epoch]) -> Option<Self> {
        // Inherited records precede the first.
        let epoch = epochs.iter().rfind(|epoch| epoch.start <= offset).or(epochs.first())?;
        Some(Self { epoch_id: epoch.id, offset })
    }
}

#[derive(Clone)]
pub(crate) struct Mender(pub Option<Arc<dyn Replicas>>);

impl Mender {
    /// Returns the intact record at `offset`, after writing it to the log if that still has it.
    pub fn mend(&self, log: &Log, epochs: &[Epoch], offset: LogOffset) -> Option<Vec<u8>> {
        let bytes = self.0.as_ref()?.fetch(&Wanted::at(offset, epochs)?)?;
        log.verify(&bytes, offset).ok()?;
        if log.holds(offset) {
            match log.rewrite(offset, &bytes) {
                Ok(()) => tracing::warn!(%offset, "repaired a damaged record from a replica"),
                Err(error) => tracing::error!(%offset, "cannot repair a damaged record: {error}"),
            }
        }
        Some(bytes)
    }
}

impl Store {
    /// The record that another replica wants, if this one has it intact. May block.
    pub fn copy_of(&self, wanted: &Wanted) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        let is_ours = || {
            wanted.offset < self.marks.appended.get()
                && Wanted::at(wanted.offset, &self.epochs()).as_ref() == Some(wanted)
        };
        // Also afterwards, in case the log was cut and written again meanwhile.
        let is_read = is_ours() && self.read_own(wanted.offset, None, &mut bytes).is_ok();
        (is_read && is_ours()).then_some(bytes)
    }
}
