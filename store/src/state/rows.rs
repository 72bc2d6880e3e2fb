//! The state as rows of a table, which is how checkpoints hold it.

use std::{mem, ops::Range, sync::Arc};

use apogee_common::{GroupName, GroupSettings, QueueId, TopicName};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::{Applier, Cursor, Epoch, State, Topic};
use crate::{
    checkpoint::Mark,
    queue::{Edge, Queue, QueueKey},
};

/// Stored positionally, like [`Row`]: variants are only ever added, at the end.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize)]
pub(crate) enum Key {
    Mark,
    Epoch(u32),
    Group(GroupName),
    Topic(TopicName),
    Queue(QueueKey),
    Cursor(QueueKey, GroupName),
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Row {
    Mark(Mark),
    Epoch(Epoch),
    Group(GroupName, Arc<GroupSettings>),
    /// With the number of its queues.
    Topic(Arc<Topic>, u32),
    Queue(QueueKey, Range<Edge>),
    Cursor(QueueKey, GroupName, Cursor),
}

/// The rows that changed, each with its new value or `None` if it is gone.
pub(crate) type Changed = Vec<(Key, Option<Row>)>;

impl Applier {
    /// Has the next checkpoint write every row.
    pub fn touch_all(&mut self, state: &State) {
        let dirty = &mut self.dirty;
        dirty.extend(state.epochs.read().iter().map(|epoch| (Key::Epoch(epoch.number), None)));
        dirty.extend(state.groups.read().keys().map(|name| (Key::Group(name.clone()), None)));
        dirty.extend(state.topics.read().keys().map(|name| (Key::Topic(name.clone()), None)));
        for queue in state.queues() {
            let cursors = queue.groups().into_iter().map(|group| Key::Cursor(queue.key, group));
            let keys = cursors.chain([Key::Queue(queue.key)]);
            dirty.extend(keys.map(|key| (key, Some(queue.clone()))));
        }
    }

    /// Takes the layer of changes as it is now.
    pub fn freeze(&mut self, state: &State) -> Changed {
        let row = |key: &Key, queue: Option<Arc<Queue>>| match key {
            Key::Mark => None,
            Key::Epoch(number) => state
                .epochs
                .read()
                .iter()
                .rfind(|epoch| epoch.number == *number)
                .copied()
                .map(Row::Epoch),
            Key::Group(name) => {
                Some(Row::Group(name.clone(), state.groups.read().get(name)?.clone()))
            }
            Key::Topic(name) => {
                state.topic(name).map(|topic| Row::Topic(topic.clone(), topic.queues.len() as u32))
            }
            Key::Queue(key) => queue
                .filter(|queue| !queue.is_retired())
                .map(|queue| Row::Queue(*key, queue.freeze())),
            Key::Cursor(key, group) => {
                Some(Row::Cursor(*key, group.clone(), queue?.cursor(group, Cursor::clone)?))
            }
        };
        let rows = mem::take(&mut self.dirty).into_iter().map(|(key, queue)| {
            let row = row(&key, queue);
            (key, row)
        });
        rows.collect()
    }
}

impl State {
    /// Builds the state from all rows of a checkpoint, in any order.
    pub fn from_rows(rows: Vec<Row>) -> Self {
        let mut state = Self::default();
        let mut queues = HashMap::default();
        let mut queue =
            |key| Arc::clone(queues.entry(key).or_insert_with(|| Arc::new(Queue::new(key))));
        for row in rows {
            match row {
                Row::Mark(_) => {}
                Row::Epoch(epoch) => state.epochs.get_mut().push(epoch),
                Row::Group(name, settings) => drop(state.groups.get_mut().insert(name, settings)),
                Row::Topic(topic, count) => {
                    let queues =
                        (0..count).map(|id| queue(QueueKey { topic: topic.id, id: QueueId(id) }));
                    let topic = Topic { queues: queues.collect(), ..Arc::unwrap_or_clone(topic) };
                    state.topics.get_mut().insert(topic.name.clone(), Arc::new(topic));
                }
                Row::Queue(key, edges) => queue(key).restore(edges),
                Row::Cursor(key, group, cursor) => {
                    drop(queue(key).cursors.lock().insert(group, cursor))
                }
            }
        }
        state.epochs.get_mut().sort_by_key(|epoch| epoch.number);
        state
    }
}
