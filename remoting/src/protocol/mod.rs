//! What the frames mean: codes, and one type per request and reply.
//!
//! A type's comment starts with the [`code`] of its request. Types made with
//! [`header!`](crate::header!) are a frame's fields; the others are [`json`](crate::json) bodies.
//!
//! | To a broker | To a name server |
//! |---|---|
//! | [`send`], [`pull`], [`offsets`], [`lookup`]: messages | [`route`]: where topics are |
//! | [`pop`], [`retries`], [`timers`], [`transactions`], [`story`]: their delivery | |
//! | [`members`], [`locks`], [`running`]: consumers | [`registration`]: what brokers announce |
//! | [`topics`], [`groups`], [`stats`], [`config`]: operators | [`kv`]: shared settings |
//! | [`replication`], [`resources`], [`accounts`]: its replicas, host and users | |
//! | [`catalog`], [`orphans`]: tenants and policies, and what is left over | |
//! | [`translated`]: what the gRPC front door adds | |
//!
//! A controller hears from operators in [`controller`], and from brokers in [`roster`].

pub mod accounts;
pub mod back_off;
pub mod catalog;
pub mod code;
pub mod config;
pub mod controller;
pub mod groups;
pub mod kv;
pub mod links;
pub mod locks;
pub mod lookup;
pub mod members;
pub mod offsets;
pub mod orphans;
pub mod placement;
pub mod pop;
pub mod pull;
pub mod registration;
pub mod replication;
pub mod resources;
pub mod retries;
pub mod roster;
pub mod route;
pub mod running;
pub mod send;
pub mod stats;
pub mod status;
pub mod story;
pub mod timers;
pub mod topics;
pub mod transactions;
pub mod translated;

mod attributes;
mod lenient;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, fmt};

use apogee_common::{QueueId, Timestamp, TopicName};
use serde::{Deserialize, Serialize};

use crate::{json::BodyError, server::Refusal};

/// One queue in a cluster.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct MessageQueue {
    pub topic: TopicName,
    #[serde(rename = "brokerName")]
    pub broker_name: String,
    #[serde(rename = "queueId")]
    pub queue: QueueId,
}

/// As Java prints it.
impl fmt::Display for MessageQueue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { topic, broker_name, queue } = self;
        write!(f, "MessageQueue [topic={topic}, brokerName={broker_name}, queueId={queue}]")
    }
}

/// Names one state of a table, so that its readers can tell when it has changed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DataVersion {
    pub counter: u64,
    /// Rises when another broker becomes the master.
    pub state_version: i64,
    pub timestamp: Timestamp,
}

/// The reply to 28 and 219.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Table {
    pub table: BTreeMap<String, String>,
}

impl From<BodyError> for Refusal {
    fn from(error: BodyError) -> Self {
        // The parser quotes the value that it stumbled on, which may be megabytes long.
        let cause: String = error.to_string().chars().take(500).collect();
        Self::new(status::INVALID_PARAMETER, cause)
    }
}
