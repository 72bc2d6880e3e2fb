//! Everything that is derived by applying the log's records in order.
//!
//! Readers look things up here; only the holder of the append lock changes them, in `apply`.

mod apply;
mod change;
mod progress;
mod rows;

use std::sync::Arc;

use apogee_common::{
    GroupName, GroupSettings, LogOffset, QueueId, Timestamp, TopicName, TopicSettings,
};
pub(crate) use apply::{Applier, UnknownRecord};
pub use change::{Change, Step};
use foldhash::HashMap;
use parking_lot::RwLock;
pub use progress::Progress;
pub(crate) use rows::{Changed, Key, Row};
use serde::{Deserialize, Serialize};

use crate::Queue;

/// The offset of the record that created a topic.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct TopicId(pub LogOffset);

/// A topic as it was at one moment. A change makes a new value with the same queues.
#[derive(Clone, Serialize, Deserialize)]
pub struct Topic {
    pub(crate) id: TopicId,
    pub name: TopicName,
    pub settings: TopicSettings,
    /// When the topic lost its write permission, if it had it.
    pub write_revoked_at: Option<Timestamp>,
    /// Never shrinks: lowering a topic's queue count hides messages but deletes none.
    #[serde(skip)]
    pub(crate) queues: Vec<Arc<Queue>>,
}

impl Topic {
    #[inline]
    pub fn queue(&self, id: QueueId) -> Option<&Arc<Queue>> {
        self.queues.get(id.0 as usize)
    }

    pub fn queues(&self) -> &[Arc<Queue>] {
        &self.queues
    }
}

/// What a queue remembers of one group.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cursor {
    pub progress: Option<Progress>,
    pub lock: Option<Lock>,
}

/// The client that consumes a queue in order. When its lease ends is not the store's business.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lock {
    pub client: String,
    pub since: Timestamp,
}

/// A stretch of the log written by one master in one run. Two logs with the same epoch hold the
/// same records up to where it ends in the shorter.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Epoch {
    pub number: u32,
    /// Random, so that two masters that both opened this number are told apart.
    pub id: u64,
    pub start: LogOffset,
}

#[derive(Default)]
pub(crate) struct State {
    pub topics: RwLock<HashMap<TopicName, Arc<Topic>>>,
    pub groups: RwLock<HashMap<GroupName, Arc<GroupSettings>>>,
    pub epochs: RwLock<Vec<Epoch>>,
}

impl State {
    #[inline]
    pub fn topic(&self, name: &str) -> Option<Arc<Topic>> {
        self.topics.read().get(name).cloned()
    }

    pub fn topics(&self) -> Vec<Arc<Topic>> {
        self.topics.read().values().cloned().collect()
    }

    pub fn queues(&self) -> Vec<Arc<Queue>> {
        self.topics().iter().flat_map(|topic| topic.queues.iter().cloned()).collect()
    }

    /// Takes on the contents of `new`. Readers see the old or the new, never an empty table.
    pub fn replace(&self, new: Self) {
        let old = self.queues();
        *self.topics.write() = new.topics.into_inner();
        *self.groups.write() = new.groups.into_inner();
        *self.epochs.write() = new.epochs.into_inner();
        old.iter().for_each(|queue| queue.retire());
    }
}
