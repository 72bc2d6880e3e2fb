//! How full queues are, and how far groups have come.
//!
//! A broker's own figures (28) are a [`Table`](super::Table).

use std::collections::BTreeMap;

use apogee_common::{GroupName, QueueOffset, TopicName};
use serde::{Deserialize, Serialize};

use super::{MessageQueue, lenient};
use crate::json::object_keys;

crate::header! {
    /// 202, answered with [`TopicStats`].
    pub struct GetTopicStats {
        topic: TopicName = "topic",
    }

    /// 208, answered with [`GroupStats`].
    pub struct GetGroupStats {
        group: GroupName = "consumerGroup",
        topic: Option<String> = "topic",
        /// Joined by `;`.
        topic_list: Option<String> = "topicList",
    }

    /// 315, answered with [`Rates`].
    pub struct GetRates {
        /// Such as `TOPIC_PUT_NUMS`, `GROUP_GET_SIZE` or `BROKER_GET_NUMS`.
        name: String = "statsName",
        /// A topic, `topic@group`, or the cluster's name.
        key: String = "statsKey",
    }
}

impl GetGroupStats {
    /// The topics asked about. None means all that the group has committed on.
    pub fn topics(&self) -> impl Iterator<Item = &str> {
        let list = self.topic_list.as_deref().filter(|list| !list.is_empty());
        list.or(self.topic.as_deref()).unwrap_or("").split(';').filter(|topic| !topic.is_empty())
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct TopicStats {
    #[serde(rename = "offsetTable", with = "object_keys")]
    pub queues: BTreeMap<MessageQueue, QueueStats>,
    #[serde(rename = "topicPutTps", default, deserialize_with = "lenient::or_default")]
    pub sends_per_second: f64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct QueueStats {
    pub min_offset: QueueOffset,
    pub max_offset: QueueOffset,
    /// When the newest message was stored; 0 or less if there is none.
    #[serde(rename = "lastUpdateTimestamp")]
    pub last_stored_millis: i64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct GroupStats {
    #[serde(rename = "offsetTable", with = "object_keys")]
    pub queues: BTreeMap<MessageQueue, QueueProgress>,
    #[serde(rename = "consumeTps", default, deserialize_with = "lenient::or_default")]
    pub pulls_per_second: f64,
    /// Ours alone: how many messages `ttl` and eviction have taken since the broker started.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub expired: u64,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub evicted: u64,
    /// Ours alone: from delivery to ack, since the broker started.
    #[serde(rename = "ackTimes", default, skip_serializing_if = "Vec::is_empty")]
    pub ack_times: Vec<AckTimes>,
}

/// One bucket of a histogram.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AckTimes {
    pub up_to_millis: Option<u64>,
    pub count: u64,
}

impl AckTimes {
    pub fn add(all: &mut Vec<Self>, more: impl IntoIterator<Item = Self>) {
        for bucket in more {
            match all.iter_mut().find(|it| it.up_to_millis == bucket.up_to_millis) {
                Some(same) => same.count = same.count.saturating_add(bucket.count),
                None => all.push(bucket),
            }
        }
    }
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct QueueProgress {
    #[serde(rename = "brokerOffset")]
    pub max_offset: QueueOffset,
    /// With `acked_ahead` added, so that RocketMQ's tools show the exact lag too.
    #[serde(rename = "consumerOffset")]
    pub committed: QueueOffset,
    /// The end of what has been handed out, and at least `committed`. 4.x leaves it out.
    #[serde(rename = "pullOffset", default)]
    pub pulled: QueueOffset,
    /// How many messages past the oldest unacked one are acked. Ours alone.
    #[serde(rename = "ackedAhead", default)]
    pub acked_ahead: u64,
    /// When the last consumed message was stored; 0 or less if there is none.
    #[serde(rename = "lastTimestamp")]
    pub last_consumed_millis: i64,
}

impl QueueProgress {
    /// The oldest message that is not done.
    pub fn floor(&self) -> QueueOffset {
        QueueOffset(self.committed.0.saturating_sub(self.acked_ahead))
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Rates {
    #[serde(rename = "statsMinute")]
    pub minute: Rate,
    #[serde(rename = "statsHour")]
    pub hour: Rate,
    #[serde(rename = "statsDay")]
    pub day: Rate,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Rate {
    pub sum: u64,
    #[serde(rename = "tps", default, deserialize_with = "lenient::or_default")]
    pub per_second: f64,
    #[serde(rename = "avgpt", default, deserialize_with = "lenient::or_default")]
    pub per_request: f64,
}
