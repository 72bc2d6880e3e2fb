//! What the store tells operators about itself.

use std::sync::atomic::Ordering;

use apogee_common::{Histogram, LogOffset, Timestamp};

use crate::{FileError, ReadError, Store, Usage};

/// What topics retain beyond the log.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Retained {
    pub local_bytes: u64,
    pub archived_bytes: u64,
    /// Why the latest round of work on the archive failed.
    pub trouble: Option<String>,
}

impl Store {
    pub fn retained(&self) -> Retained {
        let mut sum =
            Retained { trouble: self.bundles.trouble.lock().clone(), ..Default::default() };
        for card in self.bundles.cards.read().values() {
            *if card.object.is_some() { &mut sum.archived_bytes } else { &mut sum.local_bytes } +=
                card.len;
        }
        sum
    }

    /// Of each sync of the log.
    pub fn flush_times(&self) -> Histogram {
        self.flush_times.lock().clone()
    }

    /// How much of the log the key index has yet to take in. Queues never lag.
    pub fn unindexed_bytes(&self) -> u64 {
        let indexed = LogOffset(self.index.reached.load(Ordering::Relaxed));
        self.marks.appended.get() - indexed.max(self.log.start())
    }

    /// Whether messages are refused for lack of space.
    pub fn is_full(&self) -> bool {
        self.space.shortage().is_some()
    }

    /// Of the volume that holds the queues.
    pub fn queue_disk_usage(&self) -> Result<Usage, FileError> {
        self.files.usage(&self.queue_files.folder)
    }

    /// When the oldest message that can still be read was stored. It reads from every queue.
    pub fn oldest_message(&self) -> Result<Option<Timestamp>, ReadError> {
        let mut oldest = None;
        for queue in self.state.queues() {
            let first = match self.entry(&queue, self.span(&queue).start) {
                Err(ReadError::Expired) => continue,
                first => first?,
            };
            oldest = oldest.into_iter().chain(first.map(|first| first.stored_at)).min();
        }
        Ok(oldest)
    }
}
