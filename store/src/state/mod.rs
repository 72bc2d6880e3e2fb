//! Everything that is derived by applying the log's records in order.
//!
//! Readers look things up here; only the holder of the append lock changes them, through an
//! [`Applier`].

mod apply;
mod catalog;
mod change;
mod cursor;
mod leases;
mod messages;
mod progress;
mod rows;
mod ties;

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
};

use apogee_common::{
    GroupName, GroupSettings, LogOffset, QueueId, Timestamp, TopicName, TopicSettings,
};
pub(crate) use apply::{Applier, UnknownRecord};
pub use change::{Change, Step};
pub use cursor::{Cursor, Lock};
use foldhash::HashMap;
pub use leases::{Lease, Leases};
use parking_lot::{Mutex, RwLock};
pub use progress::Progress;
pub(crate) use rows::{Changed, Key, Row};
use serde::{Deserialize, Serialize};
use ties::Ties;
pub use ties::{Inlet, Keep, Lane, Origin, Owing, Pin, Serial, Stream, Tie, TieKey};
use tokio::sync::Notify;

use crate::{Queue, timers::Timers};

/// The offset of the record that created a topic. An inherited one has a number beyond all offsets.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TopicId(pub(crate) LogOffset);

impl TopicId {
    const INHERITED: u64 = 1 << 63;

    /// The same on each replica.
    pub fn inherited(name: &str) -> Self {
        Self(LogOffset(Self::INHERITED | xxhash_rust::xxh3::xxh3_64(name.as_bytes()) >> 2))
    }

    /// Whether a record there can be this topic's, and not that of an earlier one of its name.
    pub(crate) fn reaches(self, offset: LogOffset) -> bool {
        self.0 <= offset || self.0.0 >= Self::INHERITED
    }
}

/// A topic as it was at one moment. A change makes a new value with the same queues.
#[derive(Clone, Serialize, Deserialize)]
pub struct Topic {
    pub id: TopicId,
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

/// A half message that awaits its verdict.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Transaction {
    pub len: u32,
    pub topic: TopicId,
    pub producer_group: Arc<str>,
    /// How long its producer asked to be left alone.
    pub immunity_millis: Option<u64>,
    pub checks: u32,
    /// When it was last checked, or else stored.
    pub touched_at: Timestamp,
}

/// How a group's members are given a topic's queues, if they ask the broker.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mode {
    Pull,
    /// Each shares the queues of so many others; 0 means of all.
    Pop {
        share: u32,
    },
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

impl Epoch {
    /// Its number, and enough of its id. Later epochs have higher ones.
    pub fn tag(&self) -> u64 {
        u64::from(self.number) << 24 | self.id & 0xFF_FFFF
    }
}

#[derive(Default)]
pub(crate) struct State {
    pub topics: RwLock<HashMap<TopicName, Arc<Topic>>>,
    pub groups: RwLock<HashMap<GroupName, Arc<GroupSettings>>>,
    pub epochs: RwLock<Vec<Epoch>>,
    pub modes: RwLock<BTreeMap<(GroupName, TopicName), Mode>>,
    pub timers: Timers,
    /// By the offset of the half message.
    pub transactions: Mutex<BTreeMap<LogOffset, Transaction>>,
    pub ties: Mutex<Ties>,
    /// 0 until a record raises it.
    pub raised_format: AtomicU32,
    pub topics_changed: Notify,
}

impl State {
    #[inline]
    pub fn topic(&self, name: &str) -> Option<Arc<Topic>> {
        self.topics.read().get(name).cloned()
    }

    pub fn journal(&self, topic: &TopicName) -> Option<Arc<Topic>> {
        self.topic(&topic.journal().ok()?)
    }

    pub fn format(&self) -> u32 {
        self.raised_format.load(Ordering::Relaxed).max(1)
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
        *self.modes.write() = new.modes.into_inner();
        *self.transactions.lock() = new.transactions.into_inner();
        *self.ties.lock() = new.ties.into_inner();
        self.timers.replace(new.timers);
        self.raised_format.store(new.raised_format.into_inner(), Ordering::Relaxed);
        self.topics_changed.notify_one();
        old.iter().for_each(|queue| queue.retire());
    }
}
