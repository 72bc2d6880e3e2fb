//! The links that copy topics between clusters. `apogee-replicator` has the bodies that travel on them.

use apogee_common::{ClusterName, QueueId, QueueOffset, TenantName, Timestamp, TopicName};
use serde::{Deserialize, Serialize};

crate::header! {
    /// 7072 to 7075.
    pub struct OnLink {
        topic: TopicName = "topic",
        /// Of its namespace, at the sender.
        tenant: TenantName = "tenant",
        from: ClusterName = "from",
        to: ClusterName = "to",
    }

    /// 7071, answered with a list of [`LinkStatus`].
    pub struct GetLinks {
        topic: Option<TopicName> = "topic",
    }
}

/// Between one topic on one master, and one other cluster.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LinkStatus {
    pub topic: TopicName,
    pub remote: ClusterName,
    /// Whether the topic is copied to it.
    pub outbound: bool,
    /// Whether it is copying the topic here.
    pub inbound: bool,
    pub last_error: Option<LinkError>,
    pub queues: Vec<QueueStatus>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct LinkError {
    pub at: Timestamp,
    pub cause: String,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct QueueStatus {
    pub queue: QueueId,
    /// The remote broker and queue that it is copied to.
    pub target: Option<(String, QueueId)>,
    #[serde(flatten)]
    pub figures: LinkFigures,
}

/// Of one queue, or of many together. Rates are per second.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LinkFigures {
    pub msg_rate_in: f64,
    pub msg_rate_out: f64,
    pub msg_throughput_in: f64,
    pub msg_throughput_out: f64,
    pub msg_rate_expired: f64,
    pub replication_backlog: u64,
    pub replication_delay_in_seconds: f64,
    pub connected: bool,
    pub connected_since: Option<Timestamp>,
    /// The first offset that is yet to be copied.
    pub position: QueueOffset,
}

impl LinkFigures {
    /// The whole is connected while every part is, and as late as the latest.
    pub fn total<'a>(parts: impl IntoIterator<Item = &'a Self>) -> Self {
        let add = |all: Self, part: Self| Self {
            msg_rate_in: all.msg_rate_in + part.msg_rate_in,
            msg_rate_out: all.msg_rate_out + part.msg_rate_out,
            msg_throughput_in: all.msg_throughput_in + part.msg_throughput_in,
            msg_throughput_out: all.msg_throughput_out + part.msg_throughput_out,
            msg_rate_expired: all.msg_rate_expired + part.msg_rate_expired,
            replication_backlog: all.replication_backlog.saturating_add(part.replication_backlog),
            replication_delay_in_seconds: all
                .replication_delay_in_seconds
                .max(part.replication_delay_in_seconds),
            connected: all.connected && part.connected,
            connected_since: all.connected_since.zip(part.connected_since).map(|(a, b)| a.max(b)),
            position: all.position + part.position.0,
        };
        parts.into_iter().cloned().reduce(add).unwrap_or_default()
    }
}
