//! The state as rows of a table, which is how checkpoints hold it.

use std::{mem, ops::Range, sync::Arc};

use apogee_common::{GroupName, GroupSettings, LogOffset, QueueId, QueueOffset, TopicName};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::{
    Applier, Cursor, Epoch, Leases, Mode, State, Tie, TieKey, Topic, TopicId, Transaction,
};
use crate::{
    checkpoint::Mark,
    disk::FileError,
    queue::{Edge, Queue, QueueKey},
    timers::{RunFiles, Timers, TimersMark},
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
    Mode(GroupName, TopicName),
    Timers,
    Transaction(LogOffset),
    Remnants,
    Format,
    Tie(TopicId, TieKey),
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
    /// A cursor that has leases or is moved.
    FullCursor(QueueKey, GroupName, Cursor, Option<Leases>, bool),
    Mode(GroupName, TopicName, Mode),
    Timers(TimersMark),
    Transaction(LogOffset, Transaction),
    /// The first offsets of the segments that have one, so that the loss of one is noticed.
    Remnants(Vec<LogOffset>),
    Format(u32),
    /// A full one from which messages were skipped.
    SkippingCursor(QueueKey, GroupName, Cursor, Option<Leases>, bool, QueueOffset),
    Tie(TopicId, Tie),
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
        let modes = state.modes.read();
        dirty.extend(modes.keys().cloned().map(|(group, topic)| (Key::Mode(group, topic), None)));
        dirty.extend(state.transactions.lock().keys().map(|&half| (Key::Transaction(half), None)));
        dirty.extend(state.timers.were_used().then_some((Key::Timers, None)));
        dirty.extend((state.format() > 1).then_some((Key::Format, None)));
        for (&topic, ties) in state.ties.lock().iter() {
            dirty.extend(ties.keys().map(|key| (Key::Tie(topic, key.clone()), None)));
        }
        for queue in state.queues() {
            let cursors =
                queue.cursor_names().into_iter().map(|group| Key::Cursor(queue.key, group));
            let keys = cursors.chain([Key::Queue(queue.key)]);
            dirty.extend(keys.map(|key| (key, Some(queue.clone()))));
        }
    }

    /// Takes the layer of changes as it is now.
    pub fn freeze(&mut self, state: &State, position: LogOffset) -> Changed {
        self.frozen_at = position;
        let row = |key: &Key, queue: Option<Arc<Queue>>| match key {
            Key::Mark | Key::Remnants => None,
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
                let mut cursor = queue?.cursor(group, Cursor::clone)?;
                let (key, group) = (*key, group.clone());
                Some(match (cursor.leases.take(), cursor.is_moved, cursor.skipped_to) {
                    (None, false, QueueOffset(0)) => Row::Cursor(key, group, cursor),
                    (leases, moved, QueueOffset(0)) => {
                        Row::FullCursor(key, group, cursor, leases, moved)
                    }
                    (leases, moved, to) => {
                        Row::SkippingCursor(key, group, cursor, leases, moved, to)
                    }
                })
            }
            Key::Mode(group, topic) => {
                let mode = *state.modes.read().get(&(group.clone(), topic.clone()))?;
                Some(Row::Mode(group.clone(), topic.clone(), mode))
            }
            Key::Tie(topic, key) => {
                Some(Row::Tie(*topic, state.ties.lock().get(topic)?.get(key)?.clone()))
            }
            Key::Format => Some(Row::Format(state.format())),
            Key::Timers => Some(Row::Timers(state.timers.freeze())),
            Key::Transaction(half) => {
                Some(Row::Transaction(*half, state.transactions.lock().get(half)?.clone()))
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
    pub fn from_rows(rows: Vec<Row>, runs: &RunFiles) -> Result<Self, FileError> {
        let mut state = Self::default();
        let mut queues = HashMap::default();
        let mut queue =
            |key| Arc::clone(queues.entry(key).or_insert_with(|| Arc::new(Queue::new(key))));
        for row in rows {
            match row {
                Row::Mark(_) | Row::Remnants(_) => {}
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
                Row::FullCursor(key, group, cursor, leases, is_moved) => {
                    queue(key).cursors.lock().insert(group, Cursor { leases, is_moved, ..cursor });
                }
                Row::SkippingCursor(key, group, cursor, leases, is_moved, skipped_to) => {
                    let cursor = Cursor { leases, is_moved, skipped_to, ..cursor };
                    queue(key).cursors.lock().insert(group, cursor);
                }
                Row::Mode(group, topic, mode) => {
                    state.modes.get_mut().insert((group, topic), mode);
                }
                Row::Tie(topic, tie) => {
                    state.ties.get_mut().entry(topic).or_default().insert(tie.key(), tie);
                }
                Row::Format(format) => *state.raised_format.get_mut() = format,
                Row::Timers(mark) => state.timers = Timers::open(runs, &mark)?,
                Row::Transaction(half, open) => {
                    state.transactions.get_mut().insert(half, open);
                }
            }
        }
        state.epochs.get_mut().sort_by_key(|epoch| epoch.number);
        Ok(state)
    }
}
