//! Which broker groups have a topic, and what keeps one from leaving.

use std::collections::{BTreeMap, BTreeSet};

use apogee_common::{GroupName, GroupSettings, Timestamp, TopicName, TopicSettings};
use serde::{Deserialize, Serialize};

use super::pop::SetConsumeMode;

crate::header! {
    /// 7081, answered with a [`Blueprint`], or with `null` for a broker's built-in topic.
    pub struct GetBlueprint {
        topic: TopicName = "topic",
    }
}

/// What another broker group needs to take a topic up.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Blueprint {
    pub settings: TopicSettings,
    /// How the broker knows that the order of the messages matters.
    pub order: Option<String>,
    /// A group that keeps its own offsets, and would start new queues at their end.
    pub broadcast: Option<GroupName>,
    pub groups: Vec<Consumer>,
    pub modes: Vec<SetConsumeMode>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Consumer {
    pub group: GroupName,
    pub settings: GroupSettings,
    pub has_progress: bool,
}

/// 7205: a master that lacks an elastic topic asks the controller. Answered with a [`Placement`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Bid {
    pub topic: TopicName,
    pub broker_name: String,
    /// By broker name.
    pub holders: BTreeMap<String, Holding>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Holding {
    /// The number that take writes.
    Queues(u32),
    Ordered(String),
    Broadcast(GroupName),
    /// Why the broker group does not tell.
    Unknown(String),
}

/// A decision of the controller. 7206 lists the latest.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Placement {
    pub at: Timestamp,
    pub topic: TopicName,
    pub broker_name: String,
    /// Whose queues it gets. With none, it does not get the topic.
    pub like: Option<String>,
    pub reason: String,
}

/// The reply to 7082: what would be lost with a broker group.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Debts {
    /// For how long it still takes sends; none if it has write permission.
    pub grace_millis: Option<u64>,
    /// By group.
    pub backlog: BTreeMap<GroupName, u64>,
    pub dead_letters: BTreeMap<GroupName, u64>,
    pub timers: u64,
    pub transactions: u64,
    /// By remote cluster.
    pub uncopied: BTreeMap<String, u64>,
    /// The topics that other clusters copy to it.
    pub inbound: Vec<TopicName>,
    /// The log that was not confirmed when the count began, which may have hidden a message.
    pub unconfirmed_bytes: u64,
    /// The groups that keep their own offsets, so that nobody knows what they are owed.
    pub broadcast: BTreeSet<GroupName>,
    /// The messages of topics on which no group has progress. They are owed to nobody.
    pub unclaimed: BTreeMap<TopicName, u64>,
    /// The users' topics, each with how the broker knows that its order matters.
    pub topics: BTreeMap<TopicName, Option<String>>,
}

impl Debts {
    pub fn messages(&self) -> u64 {
        let counts = self.backlog.values().chain(self.dead_letters.values());
        let counts = counts.chain(self.uncopied.values()).chain([&self.timers, &self.transactions]);
        counts.fold(0, |sum, count| sum.saturating_add(*count))
    }

    pub fn are_paid(&self) -> bool {
        self.grace_millis == Some(0)
            && self.messages() == 0
            && self.inbound.is_empty()
            && self.unconfirmed_bytes == 0
    }
}

/// The reply to 7083.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Sends {
    pub is_writable: bool,
    /// The shortest first, and the same on every broker.
    pub windows: Vec<SendWindow>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct SendWindow {
    /// Less than its usual length on a broker that has just started.
    pub millis: u64,
    pub messages: BTreeMap<TopicName, u64>,
}
