//! Giving each message its place in its queue, also where the log is damaged.

use std::{ops::Range, sync::Arc};

use apogee_common::{
    LogOffset, Permission, QueueOffset, TopicName, TopicSettings,
    properties::{self, Properties},
    record::Record,
};

use super::{Applier, State, Step, Topic, UnknownRecord};
use crate::queue::{Arrival, Queue, QueueFiles};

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
    pub(super) fn queued(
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
            for group in queue.cursor_names() {
                self.update(queue, group, |cursor| {
                    if cursor.floor() > Some(offset) {
                        cursor.skipped_to = cursor.skipped_to.min(offset);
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

    /// Adds a message from a bundle. Any that it passes over were lost before it, and after the last.
    pub fn retained_message(&mut self, files: &QueueFiles, queue: &Arc<Queue>, message: Arrival) {
        self.damage = message.log_offset..message.log_offset;
        self.message(files, queue, message);
    }

    /// Makes a home for a message whose topic was created by a record that is now damaged.
    fn revive(&mut self, state: &State, record: &Record<'_>) -> Option<Arc<Topic>> {
        let has_queues =
            |name: &TopicName| !name.is_system() || TopicName::journaled_by(name).is_some();
        let name = record.topic.parse().ok().filter(has_queues)?;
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
}
