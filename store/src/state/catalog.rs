//! Creating and deleting topics and groups, with all that hangs on them.

use std::{collections::BTreeSet, sync::Arc};

use apogee_common::{
    GroupName, LogOffset, Permission, QueueId, Timestamp, TopicName, TopicSettings,
};

use super::{Applier, Cursor, Key, Progress, State, Topic, TopicId};
use crate::queue::{Queue, QueueKey};

impl Applier {
    /// Its timers stay until they are due, and are passed over then.
    pub(super) fn delete_topic(&mut self, state: &State, name: TopicName) {
        let topic = state.topics.write().remove(&name);
        for queue in topic.iter().flat_map(|topic| &topic.queues) {
            queue.retire();
            self.touch(queue);
            for group in queue.cursor_names() {
                self.update(queue, group, |cursor| *cursor = Cursor::default());
            }
        }
        let (id, mut open) = (topic.map(|topic| topic.id), state.transactions.lock());
        open.extract_if(.., |_, it| Some(it.topic) == id).for_each(|(half, _)| self.settled(half));
        id.inspect(|&id| self.untie_all(state, id));
        self.forget_modes(state, |_, topic| *topic == name);
        self.dirty.insert(Key::Topic(name), None);
        state.topics_changed.notify_one();
    }

    pub(super) fn delete_group(&mut self, state: &State, group: GroupName, forget_progress: bool) {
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

    pub(super) fn set_topic(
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
        state.topics_changed.notify_one();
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
