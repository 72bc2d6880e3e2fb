//! Appending: the only way in which anything in the store changes.

use std::{mem, ops::Range, sync::Arc};

use apogee_common::{
    LogOffset, QueueId, QueueOffset, Timestamp, TopicName,
    properties::Properties,
    record::{Draft, MAX_PROPERTIES_LEN, Placement},
};
use parking_lot::MutexGuard;

use crate::{
    Change, MAX_RECORD_LEN, Queue, Store, WriteError, held::Carrier, log::Tail, queue::Arrival,
    state::Applier,
};

/// With this much waiting for the disk, senders should be slowed down. At half as much again
/// they are refused.
const MAX_UNFLUSHED_BYTES: u64 = 192 << 20;
const MAX_UNSPILLED_BATCHES: usize = 4;
pub(crate) const MAX_FRESH_TIMERS: usize = 640 << 10;
/// The most by which a held message grows when it is delivered.
const DELIVERY_ROOM: usize = 128;

/// What the append lock guards.
pub(crate) struct Writer {
    pub tail: Tail,
    pub applier: Applier,
    /// Timers up to this time may be being fired.
    pub timers_claimed: Timestamp,
    /// Whether it takes appends. Otherwise it takes only the records of another log.
    pub is_master: bool,
    carrier: Carrier,
}

impl Writer {
    pub fn new(tail: Tail, applier: Applier) -> Self {
        let (timers_claimed, carrier) = Default::default();
        Self { tail, applier, timers_claimed, is_master: true, carrier }
    }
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
        self.append_as(false, fill)
    }

    /// The record that opens an epoch is the one that makes the store take others.
    #[inline]
    pub(crate) fn append_as<R>(
        &self,
        opens_epoch: bool,
        fill: impl FnOnce(&mut Appender<'_>) -> R,
    ) -> Result<(R, LogOffset), WriteError> {
        let now = Timestamp::now();
        let mut writer = self.writer.lock();
        self.marks.healthy()?;
        writer.is_master |= opens_epoch;
        if !writer.is_master {
            return Err(WriteError::NotMaster);
        }
        let (start, now) = (writer.tail.end(), now.max(writer.applier.clock));
        let result = fill(&mut Appender { store: self, writer: &mut writer, now });
        let end = writer.tail.end();
        if end > start {
            self.marks.healthy()?;
            let written = writer.tail.write(self.flush_mode, self.marks.flushed.get());
            written.map_err(|error| self.marks.fail(error))?;
            self.publish(writer, start..end);
        }
        Ok((result, end))
    }

    /// Moves the positions past what was just written.
    #[inline]
    pub(crate) fn publish(&self, writer: MutexGuard<'_, Writer>, written: Range<LogOffset>) {
        self.marks.appended.advance(written.end);
        self.advance_confirmed();
        drop(writer);
        self.bells.appended(written, self.flush_mode);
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
        let share = |limit: usize| limit / 100 * usize::from(percent);
        let unflushed = self.marks.appended.get() - self.marks.flushed.get();
        unflushed > MAX_UNFLUSHED_BYTES / 100 * u64::from(percent)
            || self.queue_files.unspilled_entries()
                > share(MAX_UNSPILLED_BATCHES * self.queue_files.batch_len())
            || self.state.timers.fresh_len() > share(MAX_FRESH_TIMERS)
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
        let (store, first) = (self.store, queue.next_offset().ok_or(WriteError::NoQueue)?);
        self.admit(drafts)?;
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

    /// Appends a message that joins no queue yet. `changes` must make it a timer or a transaction.
    pub fn hold(
        &mut self,
        draft: &Draft<'_>,
        changes: impl AsRef<[Change]> + IntoIterator<Item = Change>,
    ) -> Result<Placement, WriteError> {
        self.check_deliverable(draft)?;
        self.carrying(draft, Some(draft.topic), changes, |log, draft| {
            let draft = Draft { topic: TopicName::HELD, ..draft };
            log.admit(&[draft]).map(|()| log.write(&draft, QueueOffset(0)))
        })
    }

    /// The same for a timer, or the recall of one, that other clusters must learn of. It goes into
    /// the topic's journal if there is one.
    pub fn hold_openly(
        &mut self,
        topic: &TopicName,
        draft: &Draft<'_>,
        changes: impl AsRef<[Change]> + IntoIterator<Item = Change>,
    ) -> Result<Placement, WriteError> {
        let Some(journal) = self.store.journal(topic) else { return self.hold(draft, changes) };
        self.check_deliverable(draft)?;
        let queue = journal.queue(draft.queue).ok_or(WriteError::NoQueue)?;
        self.queue_carrying(queue, &Draft { topic: &journal.name, ..*draft }, changes)
    }

    /// A timer whose copy is too large could never fire, and would hold up all later ones.
    fn check_deliverable(&self, draft: &Draft<'_>) -> Result<(), WriteError> {
        let limit = MAX_RECORD_LEN.min(Tail::capacity(&self.store.log) as usize);
        within(draft.size(self.store.host), limit - DELIVERY_ROOM)?;
        within(draft.properties.len() + draft.topic.len(), MAX_PROPERTIES_LEN - DELIVERY_ROOM)
            .map(drop)
    }

    /// Appends to `queue` a copy of the record at `source`, together with `changes`.
    pub fn copy(
        &mut self,
        source: LogOffset,
        queue: &Arc<Queue>,
        draft: &Draft<'_>,
        changes: impl AsRef<[Change]> + IntoIterator<Item = Change>,
    ) -> Result<Placement, WriteError> {
        // 0 would say that it carries nothing, yet an inherited log has a message there.
        let prepared_offset = source.max(LogOffset(1));
        self.queue_carrying(queue, &Draft { prepared_offset, ..*draft }, changes)
    }

    fn queue_carrying(
        &mut self,
        queue: &Arc<Queue>,
        draft: &Draft<'_>,
        changes: impl AsRef<[Change]> + IntoIterator<Item = Change>,
    ) -> Result<Placement, WriteError> {
        self.carrying(draft, None, changes, |log, draft| {
            let mut placed = None;
            log.messages(queue, &[draft], |at| placed = Some(at))?;
            placed.ok_or(WriteError::NoQueue)
        })
    }

    fn carrying<C: AsRef<[Change]> + IntoIterator<Item = Change>>(
        &mut self,
        draft: &Draft<'_>,
        held_for: Option<&str>,
        changes: C,
        write: impl FnOnce(&mut Self, Draft<'_>) -> Result<Placement, WriteError>,
    ) -> Result<Placement, WriteError> {
        let mut carrier = mem::take(&mut self.writer.carrier);
        let properties = carrier.properties(draft.properties, held_for, changes.as_ref());
        let placed = write(self, Draft { properties, ..*draft });
        self.writer.carrier = carrier;
        placed.inspect(|at| self.apply(changes, at))
    }

    /// The time to give a timer that is wanted at `due`. It is later only if timers of that very
    /// millisecond are already being fired, or the clock was set back.
    pub fn due(&self, due: Timestamp) -> Timestamp {
        due.max(self.writer.timers_claimed.max(self.store.state.timers.passed().due) + 1)
    }

    /// Appends `changes` as one record. Unlike messages, they are taken while the disk is full.
    pub fn changes(&mut self, changes: Vec<Change>) -> Result<(), WriteError> {
        if changes.is_empty() {
            return Ok(());
        }
        let mut body = Vec::with_capacity(128);
        Change::encode(&changes, &mut body);
        let draft = Draft::new(TopicName::STATE, QueueId(0), &body, self.store.host);
        let len = self.measure(&[draft])?;
        if !self.writer.tail.fits(len) {
            self.make_room(len)?;
        }
        let at = self.write(&draft, QueueOffset(0));
        self.apply(changes, &at);
        Ok(())
    }

    /// Applies the changes of the record that was written last.
    fn apply(&mut self, changes: impl IntoIterator<Item = Change>, at: &Placement) {
        let record = at.log_offset..self.writer.tail.end();
        self.writer.applier.changes(&self.store.state, changes, record, at.stored_at);
    }

    /// Makes sure that there is room for these messages.
    #[inline]
    fn admit(&mut self, drafts: &[Draft<'_>]) -> Result<(), WriteError> {
        let store = self.store;
        if let Some(cause) = store.space.shortage() {
            return Err(WriteError::Full(cause));
        }
        if store.backlog_exceeds(150) {
            return Err(WriteError::Overloaded);
        }
        let len = self.measure(drafts)?;
        if self.writer.tail.needs_next_for_messages(&store.log, len) {
            self.make_room(len)?;
        }
        Ok(())
    }

    #[inline]
    fn measure(&self, drafts: &[Draft<'_>]) -> Result<u64, WriteError> {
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

#[inline]
fn within(len: usize, limit: usize) -> Result<usize, WriteError> {
    if len <= limit { Ok(len) } else { Err(WriteError::TooLarge { len, limit }) }
}
