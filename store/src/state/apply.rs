//! Applying records to the state: the same code for a new record and for one met in recovery.
//! It reads no clock and no config, so the same log always gives the same state.

use std::{collections::BTreeSet, ops::Range, sync::Arc};

use apogee_common::{
    GroupName, LogOffset, Permission, QueueId, QueueOffset, Timestamp, TopicName, TopicSettings,
    properties::{self, Properties},
    record::Record,
};
use foldhash::HashMap;

use super::{Change, Cursor, Epoch, Progress, State, Step, Topic, TopicId, Transaction, rows::Key};
use crate::{
    Timer, TimerKey, held,
    queue::{Arrival, Queue, QueueFiles, QueueKey},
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
    damage: Range<LogOffset>,
}

impl Arrival {
    pub fn of(record: &Record<'_>) -> Self {
        Self {
            offset: record.queue_offset,
            log_offset: record.log_offset,
            len: record.bytes.len() as u32,
            tag_hash: Self::tag_hash(record.properties),
            stored_at: record.stored_at,
        }
    }

    #[inline]
    pub fn tag_hash(properties: Properties<'_>) -> i32 {
        properties.get(properties::TAGS).map_or(0, properties::tag_hash)
    }
}

impl Applier {
    pub fn resume(frozen_at: LogOffset, clock: Timestamp) -> Self {
        Self { frozen_at, clock, ..Self::default() }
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
        let changes = match record.topic {
            TopicName::STATE => Change::decode(record.body)?,
            TopicName::HELD => held::carried(record.properties)?,
            _ => {
                self.queued(state, files, record)?;
                let is_copy = record.prepared_offset != LogOffset(0);
                if is_copy { held::carried(record.properties)? } else { Vec::new() }
            }
        };
        self.changes(state, changes, record.log_offset..record.end(), record.stored_at);
        Ok(())
    }

    fn queued(
        &mut self,
        state: &State,
        files: &QueueFiles,
        record: &Record<'_>,
    ) -> Result<(), UnknownRecord> {
        let known = state.topic(record.topic).filter(|topic| topic.queue(record.queue).is_some());
        let topic = known.or_else(|| self.revive(state, record)).ok_or(UnknownRecord)?;
        let (queue, offset) =
            (topic.queue(record.queue).ok_or(UnknownRecord)?, record.queue_offset);
        if self.stored_message(files, queue, record) {
            for group in queue.groups() {
                self.update(queue, group, |cursor| {
                    if cursor.floor() > Some(offset) {
                        cursor.apply(Step::Commit(offset), record.stored_at);
                    }
                });
            }
        }
        Ok(())
    }

    /// Adds a message that was read from the log, and returns whether its offset was taken.
    ///
    /// Only damage causes that: a record that seemed to belong to this queue, or the loss of the
    /// one that deleted an earlier topic of this name. Either way the intact record is right.
    pub fn stored_message(
        &mut self,
        files: &QueueFiles,
        queue: &Arc<Queue>,
        record: &Record<'_>,
    ) -> bool {
        let rewound = queue.rewind(record.queue_offset).map(|dropped| files.dropped(dropped));
        self.message(files, queue, Arrival::of(record));
        rewound.is_some()
    }

    /// Makes a home for a message whose topic was created by a record that is now damaged.
    fn revive(&mut self, state: &State, record: &Record<'_>) -> Option<Arc<Topic>> {
        let name = record.topic.parse::<TopicName>().ok().filter(|name| !name.is_system())?;
        let queues = record.queue.0.checked_add(1).filter(|&n| n <= TopicSettings::MAX_QUEUES)?;
        tracing::error!(topic = %name, "the topic's settings were lost to damage; run updateTopic");
        let mut settings = state
            .topic(&name)
            .map_or_else(|| TopicSettings::new(0, Permission::READ), |old| old.settings.clone());
        settings.read_queues = queues;
        self.set_topic(state, name, settings, record.log_offset, record.stored_at);
        state.topic(record.topic)
    }

    /// Takes note of unreadable bytes. If they still look like the next message of a queue, it
    /// keeps its place there, so that its offset is never given to another.
    pub fn damage(
        &mut self,
        state: &State,
        files: &QueueFiles,
        at: Range<LogOffset>,
        bytes: &[u8],
    ) {
        self.damage = at.clone();
        if let Ok(record) = Record::parse(bytes)
            && let Some(topic) = state.topic(record.topic)
            && let Some(queue) = topic.queue(record.queue)
            && queue.edges().end.offset == record.queue_offset
        {
            self.lost(files, queue, record.queue_offset);
        }
    }

    /// Gives `offset`, and any missing before it, to the latest damage.
    pub fn lost(&mut self, files: &QueueFiles, queue: &Arc<Queue>, offset: QueueOffset) {
        let (log_offset, stored_at) = (self.damage.start, self.clock);
        self.message(files, queue, Arrival { offset, log_offset, len: 0, tag_hash: 0, stored_at });
    }

    #[inline]
    pub fn message(&mut self, files: &QueueFiles, queue: &Arc<Queue>, message: Arrival) {
        self.clock = self.clock.max(message.stored_at);
        let pushed = queue.push(message, self.damage.start);
        files.pushed(queue, &pushed);
        if pushed.newly_dirty {
            self.touch(queue);
        }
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
            Change::OpenEpoch { id } => {
                let mut epochs = state.epochs.write();
                let number = epochs.last().map_or(1, |last| last.number + 1);
                epochs.push(Epoch { number, id, start: at });
                self.dirty.insert(Key::Epoch(number), None);
            }
            Change::SetTopic(name, settings) => self.set_topic(state, name, settings, at, time),
            Change::DeleteTopic(name) => self.delete_topic(state, name),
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
        }
    }

    fn timers<'a>(&mut self, state: &'a State) -> &'a Timers {
        self.dirty.insert(Key::Timers, None);
        &state.timers
    }

    /// Most transactions open and end between two checkpoints, and never cost a row.
    fn settled(&mut self, half: LogOffset) {
        match half >= self.frozen_at {
            true => self.dirty.remove(&Key::Transaction(half)),
            false => self.dirty.insert(Key::Transaction(half), None),
        };
    }

    /// Its timers stay until they are due, and are passed over then.
    fn delete_topic(&mut self, state: &State, name: TopicName) {
        let topic = state.topics.write().remove(&name);
        for queue in topic.iter().flat_map(|topic| &topic.queues) {
            queue.retire();
            self.touch(queue);
            for group in queue.groups() {
                self.update(queue, group, |cursor| *cursor = Cursor::default());
            }
        }
        let (id, mut open) = (topic.map(|topic| topic.id), state.transactions.lock());
        open.extract_if(.., |_, it| Some(it.topic) == id).for_each(|(half, _)| self.settled(half));
        self.forget_modes(state, |_, topic| *topic == name);
        self.dirty.insert(Key::Topic(name), None);
    }

    fn delete_group(&mut self, state: &State, group: GroupName, forget_progress: bool) {
        state.groups.write().remove(&group);
        for queue in state.queues().iter().filter(|queue| queue.cursor(&group, |_| ()).is_some()) {
            self.update(queue, group.clone(), |cursor| match forget_progress {
                true => *cursor = Cursor::default(),
                false => cursor.lock = None,
            });
        }
        self.forget_modes(state, |own, _| *own == group);
        self.dirty.insert(Key::Group(group), None);
    }

    fn forget_modes(&mut self, state: &State, is_gone: impl Fn(&GroupName, &TopicName) -> bool) {
        let mut modes = state.modes.write();
        let gone = modes.extract_if(.., |(group, topic), _| is_gone(group, topic));
        self.dirty.extend(gone.map(|((group, topic), _)| (Key::Mode(group, topic), None)));
    }

    fn set_topic(
        &mut self,
        state: &State,
        name: TopicName,
        settings: TopicSettings,
        at: LogOffset,
        time: Timestamp,
    ) {
        let old = state.topic(&name);
        let id = old.as_ref().map_or(TopicId(at), |old| old.id);
        let writable = |settings: &TopicSettings| settings.permission.allows(Permission::WRITE);
        let write_revoked_at = old.as_ref().filter(|_| !writable(&settings)).and_then(|old| {
            if writable(&old.settings) { Some(time) } else { old.write_revoked_at }
        });
        let mut queues = old.map(|old| old.queues.clone()).unwrap_or_default();
        let added = queues.len() as u32..settings.queues().min(TopicSettings::MAX_QUEUES);
        if !added.is_empty() {
            // A group that already consumes the topic starts a new queue at its first message,
            // even if it is set to start from the last and learns of the queue late.
            let consumers = consumers(&queues);
            for queue in added.map(|n| Arc::new(Queue::new(QueueKey { topic: id, id: QueueId(n) })))
            {
                for group in &consumers {
                    self.update(&queue, group.clone(), |cursor| {
                        cursor.progress = Some(Progress::at(queue.edges().start.offset));
                    });
                }
                queues.push(queue);
            }
        }
        let topic = Topic { id, name: name.clone(), settings, write_revoked_at, queues };
        state.topics.write().insert(name.clone(), Arc::new(topic));
        self.dirty.insert(Key::Topic(name), None);
    }

    fn update(&mut self, queue: &Arc<Queue>, group: GroupName, change: impl FnOnce(&mut Cursor)) {
        let mut cursors = queue.cursors.lock();
        let cursor = cursors.entry(group.clone()).or_default();
        change(cursor);
        if *cursor == Cursor::default() {
            cursors.remove(&group);
        }
        self.dirty.insert(Key::Cursor(queue.key, group), Some(queue.clone()));
    }
}

/// The groups that have progress on any of `queues`.
fn consumers(queues: &[Arc<Queue>]) -> BTreeSet<GroupName> {
    let mut groups = BTreeSet::new();
    for queue in queues {
        let cursors = queue.cursors.lock();
        let consuming = cursors.iter().filter(|(_, cursor)| cursor.progress.is_some());
        groups.extend(consuming.map(|(group, _)| group.clone()));
    }
    groups
}
