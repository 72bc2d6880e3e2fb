//! One queue of a topic: which records of the log are its messages, and how far groups have come.

mod entry;
mod files;

use std::{collections::VecDeque, mem, ops::Range, pin::pin};

use apogee_common::{GroupName, LogOffset, QueueId, QueueOffset, Timestamp};
pub use entry::Entry;
pub(crate) use files::QueueFiles;
use foldhash::HashMap;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, futures::Notified};

use crate::{Cursor, TopicId};

/// Names a queue for good: a topic that is deleted and created again gets new ones.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct QueueKey {
    pub topic: TopicId,
    pub id: QueueId,
}

/// A boundary between two messages of a queue.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Edge {
    pub offset: QueueOffset,
    pub bytes_before: u64,
}

pub struct Queue {
    pub(crate) key: QueueKey,
    tail: Mutex<Tail>,
    pub(crate) cursors: Mutex<HashMap<GroupName, Cursor>>,
    grown: Notify,
    stirred: Notify,
}

#[derive(Default)]
struct Tail {
    start: Edge,
    end: Edge,
    /// The newest entries, which the files may lack.
    recent: VecDeque<Entry>,
    /// Runs of entries that recovery had to move to the files before they were confirmed: where
    /// each starts, and the end of its last record.
    early: VecDeque<(QueueOffset, LogOffset)>,
    /// Whether anyone waits on `grown`.
    watched: bool,
    /// Whether the next checkpoint knows that it must look at this queue.
    dirty: bool,
    /// Whether the queue's files may be removed at any moment.
    retired: bool,
}

impl Tail {
    fn recent_from(&self) -> QueueOffset {
        QueueOffset(self.end.offset.0 - self.recent.len() as u64)
    }

    fn confirmed_len(&self, confirmed: LogOffset) -> usize {
        match self.recent.back() {
            Some(last) if last.log_end() > confirmed => {
                self.recent.partition_point(|entry| entry.log_end() <= confirmed)
            }
            _ => self.recent.len(),
        }
    }
}

/// What a [`Queue::push`] changed.
pub(crate) struct Pushed {
    /// Entries added, with those for lost messages.
    pub entries: usize,
    pub newly_dirty: bool,
    pub newly_unspilled: bool,
}

/// A message as a record describes it.
pub(crate) struct Arrival {
    pub offset: QueueOffset,
    pub log_offset: LogOffset,
    pub len: u32,
    pub tag_hash: i32,
    pub stored_at: Timestamp,
}

impl Queue {
    pub(crate) fn new(key: QueueKey) -> Self {
        let (tail, cursors, grown, stirred) = Default::default();
        Self { key, tail, cursors, grown, stirred }
    }

    pub fn id(&self) -> QueueId {
        self.key.id
    }

    /// What the queue remembers of a group.
    pub fn cursor<R>(&self, group: &str, read: impl FnOnce(&Cursor) -> R) -> Option<R> {
        self.cursors.lock().get(group).map(read)
    }

    /// The groups that it remembers, without the broker's own.
    pub fn groups(&self) -> Vec<GroupName> {
        self.cursors.lock().keys().filter(|group| !group.is_system()).cloned().collect()
    }

    pub fn cursor_names(&self) -> Vec<GroupName> {
        self.cursors.lock().keys().cloned().collect()
    }

    /// Waits until some group's floor is reset, or one of its leases changes in a way that may
    /// let another pop through. It hears of all that happens after the call, polled or not.
    pub fn stirred(&self) -> Notified<'_> {
        self.stirred.notified()
    }

    pub(crate) fn stir(&self) {
        self.stirred.notify_waiters();
    }

    /// Where the queue starts and ends, unconfirmed messages included.
    pub fn edges(&self) -> Range<Edge> {
        let tail = self.tail.lock();
        tail.start..tail.end
    }

    /// The offset of the next message, unless the queue can take none.
    #[inline]
    pub(crate) fn next_offset(&self) -> Option<QueueOffset> {
        let tail = self.tail.lock();
        (!tail.retired).then_some(tail.end.offset)
    }

    /// The edges, for a checkpoint: later changes make the queue dirty again.
    pub(crate) fn freeze(&self) -> Range<Edge> {
        let mut tail = self.tail.lock();
        tail.dirty = false;
        tail.start..tail.end
    }

    /// Sets the edges of a queue whose entries are all in its files.
    pub(crate) fn restore(&self, edges: Range<Edge>) {
        *self.tail.lock() = Tail { start: edges.start, end: edges.end, ..Tail::default() };
    }

    /// It never goes back.
    pub(crate) fn set_start(&self, start: Edge) {
        let mut tail = self.tail.lock();
        if start.offset > tail.start.offset {
            tail.start = start;
        }
    }

    /// Marks a queue that was deleted or replaced, and sends away those who wait on it.
    pub(crate) fn retire(&self) {
        self.tail.lock().retired = true;
        self.grown.notify_waiters();
    }

    /// Whether its topic was deleted, or the store has another value for it since a truncation.
    pub fn is_retired(&self) -> bool {
        self.tail.lock().retired
    }

    #[inline]
    pub(crate) fn visible(&self, confirmed: LogOffset) -> Range<QueueOffset> {
        let mut tail = self.tail.lock();
        while let Some(&(first, end)) = tail.early.front() {
            if end > confirmed {
                return tail.start.offset..first;
            }
            tail.early.pop_front();
        }
        tail.start.offset..tail.recent_from() + tail.confirmed_len(confirmed) as u64
    }

    /// Keeps the entries in memory that are past `confirmed` hidden once they are in the files.
    fn hide_unconfirmed(&self, confirmed: LogOffset) {
        let mut tail = self.tail.lock();
        let first = tail.recent_from() + tail.confirmed_len(confirmed) as u64;
        let end = tail.recent.back().map(Entry::log_end).filter(|&end| end > confirmed);
        tail.early.extend(end.map(|end| (first, end)));
    }

    /// Takes back the messages from `offset` on, if there are any, and returns how many of them
    /// were in memory.
    pub(crate) fn rewind(&self, offset: QueueOffset) -> Option<usize> {
        let mut tail = self.tail.lock();
        if offset >= tail.end.offset {
            return None;
        }
        let kept = (offset - tail.recent_from()) as usize;
        let dropped = tail.recent.drain(kept..).count();
        tail.end.offset = offset;
        if offset <= tail.start.offset {
            tail.start = tail.end;
        }
        Some(dropped)
    }

    /// Adds a message. Offsets that it passes over belonged to records lost at `damage`.
    #[inline]
    pub(crate) fn push(&self, message: Arrival, damage: LogOffset) -> Pushed {
        let Arrival { offset, log_offset, len, tag_hash, stored_at } = message;
        let mut tail = self.tail.lock();
        let (before, bytes_before) = (tail.recent.len(), tail.end.bytes_before);
        if offset >= tail.end.offset {
            let entry = Entry { log_offset, len, tag_hash, stored_at, bytes_before };
            for _ in tail.end.offset.0..offset.0 {
                tail.recent.push_back(Entry { log_offset: damage, len: 0, tag_hash: 0, ..entry });
            }
            tail.recent.push_back(entry);
            tail.end = Edge { offset: offset + 1, bytes_before: bytes_before + u64::from(len) };
        }
        if mem::take(&mut tail.watched) {
            self.grown.notify_waiters();
        }
        Pushed {
            entries: tail.recent.len() - before,
            newly_dirty: !mem::replace(&mut tail.dirty, true),
            newly_unspilled: before == 0,
        }
    }

    /// Copies the entries in `range`, or returns where those in memory begin if that is later.
    #[inline]
    pub(crate) fn recent(
        &self,
        range: Range<QueueOffset>,
        out: &mut Vec<Entry>,
    ) -> Result<(), QueueOffset> {
        let tail = self.tail.lock();
        let from = tail.recent_from();
        if range.start < from {
            return Err(from);
        }
        let index = |offset| ((offset - from) as usize).min(tail.recent.len());
        out.extend(tail.recent.range(index(range.start)..index(range.end)));
        Ok(())
    }

    /// Copies the confirmed entries that the files lack, and returns the offset of the first.
    fn unspilled(&self, confirmed: LogOffset, out: &mut Vec<Entry>) -> QueueOffset {
        let tail = self.tail.lock();
        out.extend(tail.recent.range(..tail.confirmed_len(confirmed)));
        tail.recent_from()
    }

    /// Forgets the oldest `count` entries in memory, and returns whether any are left.
    fn spilled(&self, count: usize) -> bool {
        let mut tail = self.tail.lock();
        tail.recent.drain(..count);
        tail.recent.shrink_to_fit();
        !tail.recent.is_empty()
    }

    /// Waits until a message is appended at `offset`, and returns what must be confirmed to see it.
    pub(crate) async fn appended(&self, offset: QueueOffset) -> LogOffset {
        loop {
            let grown = pin!(self.grown.notified());
            {
                let mut tail = self.tail.lock();
                if tail.retired {
                    return LogOffset(0);
                }
                if offset < tail.recent_from() {
                    let run = tail.early.iter().rfind(|&&(first, _)| first <= offset);
                    return run.map_or(LogOffset(0), |&(_, end)| end);
                }
                if let Some(entry) = tail.recent.get((offset - tail.recent_from()) as usize) {
                    return entry.log_end();
                }
                tail.watched = true;
            }
            grown.await;
        }
    }
}
