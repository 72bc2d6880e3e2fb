//! Applying records to the state: the same code for a new record and for one met in recovery.
//! It reads no clock and no config, so the same log always gives the same state.

use std::{
    ops::Range,
    sync::{Arc, atomic::Ordering},
};

use apogee_common::{GroupName, LogOffset, Timestamp, TopicName, record::Record};
use foldhash::HashMap;

use super::{Change, Cursor, Epoch, Inlet, Key, State, Tie, TopicId, Transaction};
use crate::{
    Timer, TimerKey, held,
    queue::{Queue, QueueFiles},
    timers::Timers,
};

/// A record of a kind that this version does not know. It must never be skipped.
pub(crate) struct UnknownRecord;

/// The layer above the checkpoint: which rows have changed since it was taken.
#[derive(Default)]
pub(crate) struct Applier {
    /// With the queue that holds the row's value, if one does.
    pub(super) dirty: HashMap<Key, Option<Arc<Queue>>>,
    /// The store time of the newest record. It never goes back, so queues are sorted by it.
    pub clock: Timestamp,
    /// Where the latest checkpoint was taken.
    pub(super) frozen_at: LogOffset,
    /// The latest bytes of the log that could not be read.
    pub(super) damage: Range<LogOffset>,
    known_format: u32,
}

impl Applier {
    pub fn resume(frozen_at: LogOffset, clock: Timestamp, known_format: u32) -> Self {
        Self { frozen_at, clock, known_format, ..Self::default() }
    }

    pub fn is_clean(&self) -> bool {
        self.dirty.is_empty()
    }

    pub fn record(
        &mut self,
        state: &State,
        files: &QueueFiles,
        record: &Record<'_>,
    ) -> Result<(), UnknownRecord> {
        let (changes, is_queued) = match record.topic {
            TopicName::STATE => (Change::decode(record.body)?, false),
            TopicName::HELD => (held::changes_in(record.properties)?, false),
            _ if !held::may_carry(record) => {
                return self.queued(state, files, record);
            }
            _ => (held::changes_in(record.properties)?, true),
        };
        if changes.iter().any(|it| matches!(*it, Change::UseFormat(n) if n > self.known_format)) {
            return Err(UnknownRecord);
        }
        if is_queued {
            self.queued(state, files, record)?;
        }
        self.changes(state, changes, record.log_offset..record.end(), record.stored_at);
        Ok(())
    }

    /// The topics of the queues that the next checkpoint will write or remove.
    pub fn touched_topics(&self) -> impl Iterator<Item = TopicId> {
        self.dirty.values().flatten().map(|queue| queue.key.topic)
    }

    /// Has the next checkpoint write a queue's edges.
    pub fn touch(&mut self, queue: &Arc<Queue>) {
        self.dirty.insert(Key::Queue(queue.key), Some(queue.clone()));
    }

    /// Applies the changes of the record that lies at `record`.
    #[inline]
    pub fn changes(
        &mut self,
        state: &State,
        changes: impl IntoIterator<Item = Change>,
        record: Range<LogOffset>,
        time: Timestamp,
    ) {
        self.clock = self.clock.max(time);
        // Each change is at least a byte long, so this gives every topic an id within its record.
        for (change, at) in changes.into_iter().zip(record.start.0..) {
            self.change(state, change, &record, LogOffset(at), time);
        }
    }

    fn change(
        &mut self,
        state: &State,
        change: Change,
        record: &Range<LogOffset>,
        at: LogOffset,
        time: Timestamp,
    ) {
        let (offset, len) = (record.start, (record.end - record.start) as u32);
        match change {
            Change::OpenEpoch { id } => self.open_epoch(state, Epoch { number: 0, id, start: at }),
            Change::OpenElectedEpoch { id, number } => {
                self.open_epoch(state, Epoch { number, id, start: at });
            }
            Change::UseFormat(format) => {
                state.raised_format.fetch_max(format, Ordering::Relaxed);
                self.dirty.insert(Key::Format, None);
            }
            Change::SetTopic(name, settings) => {
                // A journal has its topic's queues, and ends with it.
                if let Some(journal) = state.journal(&name) {
                    self.set_topic(state, journal.name.clone(), settings.clone(), at, time);
                }
                self.set_topic(state, name, settings, at, time);
            }
            Change::DeleteTopic(name) => {
                state.journal(&name).inspect(|it| self.delete_topic(state, it.name.clone()));
                self.delete_topic(state, name);
            }
            Change::SetGroup(name, settings) => {
                state.groups.write().insert(name.clone(), Arc::new(settings));
                self.dirty.insert(Key::Group(name), None);
            }
            Change::DeleteGroup { group, forget_progress } => {
                self.delete_group(state, group, forget_progress);
            }
            Change::Consume { group, topic, queue, step } => {
                let (topic, mut is_stirred) = (state.topic(&topic), false);
                if let Some(queue) = topic.as_ref().and_then(|topic| topic.queue(queue)) {
                    self.update(queue, group, |cursor| is_stirred = cursor.apply(step, time));
                    is_stirred.then(|| queue.stir());
                }
            }
            Change::SetMode(group, topic, mode) => {
                state.modes.write().insert((group.clone(), topic.clone()), mode);
                self.dirty.insert(Key::Mode(group, topic), None);
            }
            Change::Schedule { topic, due } => {
                self.timers(state).set(Timer { key: TimerKey { due, offset }, len, topic }, false);
            }
            Change::PassTimers(key) => self.timers(state).pass(key),
            Change::CancelTimer(timer) => self.timers(state).set(timer, true),
            Change::RenewTimer(timer) => self.timers(state).set(timer, false),
            Change::Prepare { topic, producer_group, immunity_millis } => {
                let (checks, touched_at) = (0, time);
                let open =
                    Transaction { len, topic, producer_group, immunity_millis, checks, touched_at };
                state.transactions.lock().insert(offset, open);
                self.dirty.insert(Key::Transaction(offset), None);
            }
            Change::Checked(half) => {
                if let Some(open) = state.transactions.lock().get_mut(&half) {
                    (open.checks, open.touched_at) = (open.checks.saturating_add(1), time);
                    self.dirty.insert(Key::Transaction(half), None);
                }
            }
            Change::Settle(half) => {
                state.transactions.lock().remove(&half);
                self.settled(half);
            }
            Change::Arrive { topic, queue, origin } => {
                let inlet = Inlet { stream: origin.stream, queue, last: origin.serial };
                self.tie(state, topic, Tie::Inlet(inlet));
            }
            Change::Fire(_) => {}
            Change::Tie(topic, tie) => self.tie(state, topic, tie),
            Change::Untie(topic, key) => self.untie(state, topic, key),
        }
    }

    fn open_epoch(&mut self, state: &State, epoch: Epoch) {
        let mut epochs = state.epochs.write();
        let number = epoch.number.max(epochs.last().map_or(1, |last| last.number + 1));
        epochs.push(Epoch { number, ..epoch });
        self.dirty.insert(Key::Epoch(number), None);
    }

    fn timers<'a>(&mut self, state: &'a State) -> &'a Timers {
        self.dirty.insert(Key::Timers, None);
        &state.timers
    }

    /// Most transactions open and end between two checkpoints, and never cost a row.
    pub(super) fn settled(&mut self, half: LogOffset) {
        match half >= self.frozen_at {
            true => self.dirty.remove(&Key::Transaction(half)),
            false => self.dirty.insert(Key::Transaction(half), None),
        };
    }

    pub(super) fn update(
        &mut self,
        queue: &Arc<Queue>,
        group: GroupName,
        change: impl FnOnce(&mut Cursor),
    ) {
        let mut cursors = queue.cursors.lock();
        let cursor = cursors.entry(group.clone()).or_default();
        change(cursor);
        if *cursor == Cursor::default() {
            cursors.remove(&group);
        }
        self.dirty.insert(Key::Cursor(queue.key, group), Some(queue.clone()));
    }
}
