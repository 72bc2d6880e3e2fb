//! What has become of one message.

use apogee_common::{GroupName, LogOffset, Timestamp, TopicName};
use serde::{Deserialize, Serialize};

crate::header! {
    /// 7042, answered with [`Story`], or with 22 if this broker has no such message.
    pub struct Explain {
        topic: TopicName = "topic",
        /// An offset id, or the id that the producer gave.
        id: String = "id",
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Story {
    /// Of its latest record, retries aside.
    pub log_offset: LogOffset,
    pub stage: Stage,
    pub stored_at: Timestamp,
    pub due_at: Option<Timestamp>,
    pub queued_at: Option<Timestamp>,
    pub is_transactional: bool,
    pub is_flushed: Option<bool>,
    /// The slaves that are connected.
    pub replicas: Vec<Recipient>,
    /// The clusters that its topic is copied to.
    pub remotes: Vec<Recipient>,
    /// The offset ids of other messages to which the producer gave the same id.
    pub duplicates: Vec<String>,
    pub groups: Vec<Fate>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Stage {
    #[default]
    Queued,
    Scheduled,
    Cancelled,
    Undecided,
    RolledBack,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Recipient {
    pub name: String,
    pub has_it: bool,
}

/// What one group has done with the message.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Fate {
    pub group: GroupName,
    pub state: State,
    /// The deliveries after the first, made or planned, as far as the broker still knows.
    pub retries: u32,
    pub holder: Option<String>,
    /// When it is delivered again, or when it died.
    pub at: Option<Timestamp>,
    /// Unless it wants everything.
    pub filter: Option<String>,
    /// Only connected members tell their filters.
    pub is_online: bool,
}

impl Fate {
    pub fn new(group: GroupName, state: State, is_online: bool) -> Self {
        Self { group, state, retries: 0, holder: None, at: None, filter: None, is_online }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum State {
    Waiting,
    Filtered,
    InFlight,
    Consumed,
    Retried,
    Dead,
    /// A policy has cut the group's backlog past it.
    Expired,
    #[serde(other)]
    Unknown,
}
