//! What an operator can set on a topic or a group.
//!
//! These types are stored in the log field by field, in order: changing one changes the format.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};

/// RocketMQ's permission bits, for a topic or a whole broker.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Permission(pub u8);

impl Permission {
    /// New topics may be created from this one.
    pub const INHERIT: Self = Self(1);
    pub const WRITE: Self = Self(2);
    pub const READ: Self = Self(4);
    pub const READ_WRITE: Self = Self(6);
    pub const ALL: Self = Self(7);

    pub fn allows(self, wanted: Self) -> bool {
        self.0 & wanted.0 == wanted.0
    }

    pub fn without(self, removed: Self) -> Self {
        Self(self.0 & !removed.0)
    }

    pub fn with(self, added: Self) -> Self {
        Self(self.0 | added.0)
    }
}

impl fmt::Display for Permission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TopicSettings {
    pub read_queues: u32,
    pub write_queues: u32,
    pub permission: Permission,
    /// RocketMQ's unit flags, which only clients interpret.
    pub sys_flag: i32,
    pub ordered: bool,
    pub attributes: BTreeMap<String, String>,
}

impl TopicSettings {
    pub const MAX_QUEUES: u32 = 65_536;

    pub fn new(queues: u32, permission: Permission) -> Self {
        Self {
            read_queues: queues,
            write_queues: queues,
            permission,
            sys_flag: 0,
            ordered: false,
            attributes: BTreeMap::new(),
        }
    }

    pub fn queues(&self) -> u32 {
        self.read_queues.max(self.write_queues)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct GroupSettings {
    pub consume: bool,
    pub consume_from_min: bool,
    pub broadcast: bool,
    pub ordered: bool,
    pub notify_members: bool,
    pub retry_queues: u32,
    pub max_retries: i32,
    /// The back-off between retries, as RocketMQ's JSON.
    pub retry_policy: Option<String>,
    pub consume_timeout_minutes: u32,
    /// The replica to read from.
    pub broker_id: u64,
    /// The replica to read from when far behind.
    pub broker_id_when_slow: u64,
    pub sys_flag: i32,
    pub attributes: BTreeMap<String, String>,
}

impl Default for GroupSettings {
    fn default() -> Self {
        Self {
            consume: true,
            consume_from_min: true,
            broadcast: true,
            ordered: false,
            notify_members: true,
            retry_queues: 1,
            max_retries: 16,
            retry_policy: None,
            consume_timeout_minutes: 15,
            broker_id: 0,
            broker_id_when_slow: 1,
            sys_flag: 0,
            attributes: BTreeMap::new(),
        }
    }
}
