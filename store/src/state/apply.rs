//! Applying records to the state: the same code for a new record and for one met in recovery.
//! It reads no clock and no config, so the same log always gives the same state.

use std::{collections::BTreeSet, ops::Range, sync::Arc};

use apogee_common::{
    GroupName, LogOffset, Permission, QueueId, QueueOffset, Timestamp, TopicName, TopicSettings,
    properties::{self, Properties},
    record::Record,
};
use foldhash::HashMap;

use super::{Change, Cursor, Epoch, Lock, Progress, State, Step, Topic, TopicId, rows::Key};
use crate::queue::{Arrival, Queue, QueueFiles, QueueKey};

/// A record of a kind that this version does not know. It must never be skipped.
pub(crate) struct UnknownRecord;

/// The layer above the checkpoint: which rows have changed since it was taken.
#[derive(Default)]
pub(crate) struct Applier {
    /// With the queue that holds the row's value, if one does.
    pub(super) dirty: HashMap<Key, Option<Arc<Queue>>>,
    /// The store time of the newest record. It never goes back, so queues are sorted by it.
    pub clock: Timestamp,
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
    pub fn resume(clock: Timestamp) -> Self {
        Self { clock, ..Self::default() }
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
        if record.topic == TopicName::STATE {
            let changes = postcard::from_bytes(record.body).map_err(|_| UnknownRecord)?;
            self.changes(state, changes, record.log_offset, record.stored_at);
            return Ok(());
        }
        let known = state.topic(record.topic).filter(|topic| topic.queue(record.queue).is_some());
        let topic = known.or_else(|| self.revive(state, record)).ok_or(UnknownRecord)?;
        let (queue, offset) =
            (topic.queue(record.queue).ok_or(UnknownRecord)?, record.queue_offset);
        if self.stored_message(files, queue, record) {
            for group in queue.groups() {
                self.update(queue, group, |cursor| {
                    let passed = cursor.progress.as_mut().filter(|it| it.floor() > offset);
                    passed.into_iter().for_each(|progress| progress.commit(offset));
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

    pub fn changes(&mut self, state: &State, changes: Vec<Change>, at: LogOffset, time: Timestamp) {
        self.clock = self.clock.max(time);
        // Each change is at least a byte long, so this gives every topic an id within its record.
        for (change, at) in changes.into_iter().zip(at.0..) {
            self.change(state, change, LogOffset(at), time);
        }
    }

    fn change(&mut self, state: &State, change: Change, at: LogOffset, time: Timestamp) {
        match change {
            Change::OpenEpoch { id } => {
                let mut epochs = state.epochs.write();
                let number = epochs.last().map_or(1, |last| last.number + 1);
                epochs.push(Epoch { number, id, start: at });
                self.dirty.insert(Key::Epoch(number), None);
            }
            Change::SetTopic(name, settings) => self.set_topic(state, name, settings, at, time),
            Change::DeleteTopic(name) => {
                let topic = state.topics.write().remove(&name);
                for queue in topic.iter().flat_map(|topic| &topic.queues) {
                    queue.retire();
                    self.touch(queue);
                    for group in queue.groups() {
                        self.update(queue, group, |cursor| *cursor = Cursor::default());
                    }
                }
                self.dirty.insert(Key::Topic(name), None);
            }
            Change::SetGroup(name, settings) => {
                state.groups.write().insert(name.clone(), Arc::new(settings));
                self.dirty.insert(Key::Group(name), None);
            }
            Change::DeleteGroup { group, forget_progress } => {
                state.groups.write().remove(&group);
                for queue in
                    state.queues().iter().filter(|queue| queue.cursor(&group, |_| ()).is_some())
                {
                    self.update(queue, group.clone(), |cursor| {
                        cursor.lock = None;
                        cursor.progress.take_if(|_| forget_progress);
                    });
                }
                self.dirty.insert(Key::Group(group), None);
            }
            Change::Consume { group, topic, queue, step } => {
                if let Some(queue) =
                    state.topic(&topic).as_ref().and_then(|topic| topic.queue(queue))
                {
                    self.update(queue, group, |cursor| match step {
                        Step::Commit(floor) => {
                            cursor.progress.get_or_insert_default().commit(floor)
                        }
                        Step::Ack(range) => cursor.progress.get_or_insert_default().ack(range),
                        Step::Lock(client) => cursor.lock = Some(Lock { client, since: time }),
                        Step::Unlock => cursor.lock = None,
                    });
                }
            }
        }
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
