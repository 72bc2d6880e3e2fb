//! Appending: the only way in which anything in the store changes.

use std::sync::Arc;

use apogee_common::{
    LogOffset, QueueId, QueueOffset, Timestamp, TopicName,
    properties::Properties,
    record::{Draft, MAX_PROPERTIES_LEN, Placement},
};

use crate::{
    Change, Confirmation, MAX_RECORD_LEN, Queue, Store, WriteError, log::Tail, queue::Arrival,
    state::Applier,
};

/// With this much waiting for the disk, senders should be slowed down. At half as much again
/// they are refused.
const MAX_UNFLUSHED_BYTES: u64 = 192 << 20;
const MAX_UNSPILLED_ENTRIES: usize = 192 << 10;

/// What the append lock guards.
pub(crate) struct Writer {
    pub tail: Tail,
    pub applier: Applier,
}

/// Appends records. Each takes effect at once, and all are written together at the end.
pub struct Appender<'a> {
    store: &'a Store,
    writer: &'a mut Writer,
    now: Timestamp,
}

impl Store {
    /// Runs `fill` under the append lock, and returns its result with the end of the log.
    /// Nothing else changes the state meanwhile, so `fill` can look, decide and append.
    #[inline]
    pub fn append<R>(
        &self,
        fill: impl FnOnce(&mut Appender<'_>) -> R,
    ) -> Result<(R, LogOffset), WriteError> {
        let now = Timestamp::now();
        let mut writer = self.writer.lock();
        self.marks.healthy()?;
        let (start, now) = (writer.tail.end(), now.max(writer.applier.clock));
        let result = fill(&mut Appender { store: self, writer: &mut writer, now });
        let end = writer.tail.end();
        if end > start {
            self.marks.healthy()?;
            let written = writer.tail.write(self.flush_mode, self.marks.flushed.get());
            written.map_err(|error| self.marks.fail(error))?;
            self.marks.appended.advance(end);
            if self.confirmation == Confirmation::OnAppend {
                self.marks.confirmed.advance(end);
            }
            drop(writer);
            self.bells.appended(start..end, self.flush_mode);
        }
        Ok((result, end))
    }

    /// Appends `changes` as one record, and returns the end of the log.
    pub fn change(&self, changes: Vec<Change>) -> Result<LogOffset, WriteError> {
        let (result, end) = self.append(|log| log.changes(changes))?;
        result.map(|()| end)
    }

    /// Whether senders should wait for the disk to catch up.
    #[inline]
    pub fn is_congested(&self) -> bool {
        self.backlog_exceeds(100)
    }

    #[inline]
    fn backlog_exceeds(&self, percent: u8) -> bool {
        let unflushed = self.marks.appended.get() - self.marks.flushed.get();
        unflushed > MAX_UNFLUSHED_BYTES / 100 * u64::from(percent)
            || self.queue_files.unspilled_entries()
                > MAX_UNSPILLED_ENTRIES / 100 * usize::from(percent)
    }
}

impl Appender<'_> {
    /// The store time of the records appended here.
    pub fn now(&self) -> Timestamp {
        self.now
    }

    /// Appends `drafts`, which must name `queue`, all or none and with nothing between them.
    #[inline]
    pub fn messages(
        &mut self,
        queue: &Arc<Queue>,
        drafts: &[Draft<'_>],
        mut placed: impl FnMut(Placement),
    ) -> Result<(), WriteError> {
        let store = self.store;
        if let Some(cause) = store.space.shortage() {
            return Err(WriteError::Full(cause));
        }
        if store.backlog_exceeds(150) {
            return Err(WriteError::Overloaded);
        }
        let first = queue.next_offset().ok_or(WriteError::NoQueue)?;
        let len = self.measure(drafts)?;
        if self.writer.tail.needs_next_for_messages(&store.log, len) {
            self.make_room(len)?;
        }
        for (draft, offset) in drafts.iter().zip(first.0..) {
            let at = self.write(draft, QueueOffset(offset));
            let message = Arrival {
                offset: at.queue_offset,
                log_offset: at.log_offset,
                len: (self.writer.tail.end() - at.log_offset) as u32,
                tag_hash: Arrival::tag_hash(Properties(draft.properties)),
                stored_at: at.stored_at,
            };
            self.writer.applier.message(&store.queue_files, queue, message);
            placed(at);
        }
        Ok(())
    }

    /// Appends `changes` as one record. Unlike messages, they are taken while the disk is full.
    pub fn changes(&mut self, changes: Vec<Change>) -> Result<(), WriteError> {
        if changes.is_empty() {
            return Ok(());
        }
        // Only a map or list of unknown length could fail, and a change has none.
        let body = postcard::to_stdvec(&changes).expect("changes can be encoded");
        let draft = Draft::new(TopicName::STATE, QueueId(0), &body, self.store.host);
        let len = self.measure(&[draft])?;
        if !self.writer.tail.fits(len) {
            self.make_room(len)?;
        }
        let at = self.write(&draft, QueueOffset(0));
        self.writer.applier.changes(&self.store.state, changes, at.log_offset, at.stored_at);
        Ok(())
    }

    #[inline]
    fn measure(&self, drafts: &[Draft<'_>]) -> Result<u64, WriteError> {
        let within = |len: usize, limit: usize| match len <= limit {
            true => Ok(len),
            false => Err(WriteError::TooLarge { len, limit }),
        };
        let mut total = 0;
        for draft in drafts {
            within(draft.properties.len(), MAX_PROPERTIES_LEN)?;
            total += within(draft.size(self.store.host), MAX_RECORD_LEN)?;
        }
        within(total, Tail::capacity(&self.store.log) as usize).map(|total| total as u64)
    }

    #[cold]
    fn make_room(&mut self, len: u64) -> Result<(), WriteError> {
        let (store, tail) = (self.store, &mut self.writer.tail);
        store.marks.healthy()?;
        tail.ensure_next(&store.log).map_err(|error| store.trouble(error))?;
        if !tail.fits(len) {
            tail.roll(&store.log).map_err(|error| store.marks.fail(error))?;
        }
        Ok(())
    }

    #[inline]
    fn write(&mut self, draft: &Draft<'_>, queue_offset: QueueOffset) -> Placement {
        let tail = &mut self.writer.tail;
        let at = Placement {
            log_offset: tail.end(),
            queue_offset,
            stored_at: self.now,
            store_host: self.store.host,
        };
        draft.write(&at, &mut tail.buffer);
        at
    }
}
