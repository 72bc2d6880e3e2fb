//! What the log remembers of a topic for its policy: what it keeps, and what ties it to its likes in
//! other clusters.

use std::collections::BTreeMap;

use apogee_common::{ClusterName, GroupName, LogOffset, QueueId, QueueOffset, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Applier, Key, State, TopicId};
use crate::{Queue, Store};

/// What a queue keeps, as its master has decided. So no replica deletes by a policy or a commit that
/// it knows too late.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Keep {
    /// The messages before this are deleted.
    pub start: QueueOffset,
    /// Those from here on outlive their segments.
    pub outlives: QueueOffset,
    /// Since when no policy asks for that.
    pub lapsed_at: Option<Timestamp>,
}

/// The messages that were first stored in one queue, anywhere.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Stream {
    /// Stands for the log's id and the topic's. See [`Store::source`].
    pub source: u64,
    pub queue: QueueId,
    pub lane: Lane,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Lane {
    Messages,
    /// The queue of the same number in the topic's journal.
    Timers,
}

/// A place in a stream. A master that has lost its tail gives an offset out again, but not an epoch.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Serial {
    /// See [`Epoch::tag`](super::Epoch::tag).
    pub epoch: u64,
    pub offset: QueueOffset,
}

/// What a message is known by in every cluster.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    pub stream: Stream,
    pub serial: Serial,
    /// Of a delayed message, as it was first set.
    pub due: Option<Timestamp>,
}

/// How far a stream has come into a queue.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Inlet {
    pub stream: Stream,
    pub queue: QueueId,
    pub last: Serial,
}

/// The queue in another cluster to which one of ours is copied.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pin {
    pub broker: String,
    pub queue: QueueId,
    /// For each lane, how far it went to earlier targets.
    pub from: [QueueOffset; 2],
}

/// A message that a group has passed, and has yet to get again from its retry topic.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Owing {
    pub queue: QueueId,
    pub offset: QueueOffset,
    /// Where and when the latest retry is delivered.
    pub retry_queue: QueueId,
    pub due: Timestamp,
}

/// Stored positionally, like [`TieKey`]: variants are only ever added, at the end.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Tie {
    Inlet(Inlet),
    Keep(QueueId, Keep),
    Pin(ClusterName, QueueId, Pin),
    /// With the log offset of the message.
    Owing(GroupName, LogOffset, Owing),
    /// When the newest message was stored that a policy has dropped before that cluster had it.
    Horizon(ClusterName, QueueId, Timestamp),
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum TieKey {
    Inlet(Stream, QueueId),
    Keep(QueueId),
    Pin(ClusterName, QueueId),
    Owing(GroupName, LogOffset),
    Horizon(ClusterName, QueueId),
}

pub(crate) type Ties = BTreeMap<TopicId, BTreeMap<TieKey, Tie>>;

impl Tie {
    pub(super) fn key(&self) -> TieKey {
        match self {
            Self::Inlet(inlet) => TieKey::Inlet(inlet.stream, inlet.queue),
            Self::Keep(queue, _) => TieKey::Keep(*queue),
            Self::Pin(remote, queue, _) => TieKey::Pin(remote.clone(), *queue),
            Self::Owing(group, message, _) => TieKey::Owing(group.clone(), *message),
            Self::Horizon(remote, queue, _) => TieKey::Horizon(remote.clone(), *queue),
        }
    }
}

impl Applier {
    pub(super) fn tie(&mut self, state: &State, topic: TopicId, tie: Tie) {
        let key = tie.key();
        state.ties.lock().entry(topic).or_default().insert(key.clone(), tie);
        self.dirty.insert(Key::Tie(topic, key), None);
    }

    pub(super) fn untie(&mut self, state: &State, topic: TopicId, key: TieKey) {
        let mut all = state.ties.lock();
        if all.get_mut(&topic).is_some_and(|ties| ties.remove(&key).is_some() && ties.is_empty()) {
            all.remove(&topic);
        }
        self.dirty.insert(Key::Tie(topic, key), None);
    }

    pub(super) fn untie_all(&mut self, state: &State, topic: TopicId) {
        let keys = state.ties.lock().remove(&topic).unwrap_or_default().into_keys();
        self.dirty.extend(keys.map(|key| (Key::Tie(topic, key), None)));
    }
}

impl Store {
    /// The same on every replica, and different for every topic that any cluster ever had.
    pub fn source(&self, topic: TopicId) -> u64 {
        xxhash_rust::xxh3::xxh3_64_with_seed(self.manifest.lock().log_id.as_bytes(), topic.0.0)
    }

    pub fn tie(&self, topic: TopicId, key: &TieKey) -> Option<Tie> {
        self.state.ties.lock().get(&topic)?.get(key).cloned()
    }

    pub fn has_ties(&self) -> bool {
        !self.state.ties.lock().is_empty()
    }

    pub fn keeping(&self, queue: &Queue) -> Option<Keep> {
        let Tie::Keep(_, keep) = self.tie(queue.key.topic, &TieKey::Keep(queue.id()))? else {
            return None;
        };
        Some(keep)
    }

    pub fn inlets(&self, topic: TopicId) -> Vec<Inlet> {
        let ties = self.state.ties.lock();
        let all = ties.get(&topic).into_iter().flat_map(|ties| ties.values());
        all.map_while(|tie| if let Tie::Inlet(inlet) = tie { Some(*inlet) } else { None }).collect()
    }

    pub fn pin(&self, topic: TopicId, remote: &ClusterName, queue: QueueId) -> Option<Pin> {
        let Tie::Pin(_, _, pin) = self.tie(topic, &TieKey::Pin(remote.clone(), queue))? else {
            return None;
        };
        Some(pin)
    }

    pub fn horizon(
        &self,
        topic: TopicId,
        remote: &ClusterName,
        queue: QueueId,
    ) -> Option<Timestamp> {
        let Tie::Horizon(_, _, at) = self.tie(topic, &TieKey::Horizon(remote.clone(), queue))?
        else {
            return None;
        };
        Some(at)
    }

    /// Each with its group, and its message's log offset.
    pub fn owings(&self, topic: TopicId) -> Vec<(GroupName, LogOffset, Owing)> {
        let ties = self.state.ties.lock();
        let all = ties.get(&topic).into_iter().flat_map(|ties| ties.values().rev());
        let all = all.skip_while(|tie| matches!(tie, Tie::Horizon(..)));
        let owings = all.map_while(|tie| match tie {
            Tie::Owing(group, message, owing) => Some((group.clone(), *message, *owing)),
            _ => None,
        });
        owings.collect()
    }
}
