//! Finding single messages. The body of the reply to 12 and 33 is records, end to end.

use apogee_common::{GroupName, LogOffset, QueueId, QueueOffset, Timestamp, TopicName};
use serde::{Deserialize, Serialize};

use super::{lenient, members::Subscription};

crate::header! {
    /// 12.
    pub struct FindByKey {
        topic: TopicName = "topic",
        key: String = "key",
        max_messages: i32 = "maxNum",
        from_millis: i64 = "beginTimestamp",
        to_millis: i64 = "endTimestamp",
        /// The key is the id that the producer gave the message.
        unique: bool = "_UNIQUE_KEY_QUERY" or false,
        /// From 5.4 on: `K` for a key, `U` for a unique key, `T` for a tag.
        index: Option<String> = "indexType",
    }

    /// How far the index has come.
    pub struct FoundByKey {
        indexed_at: Timestamp = "indexLastUpdateTimestamp",
        indexed_offset: LogOffset = "indexLastUpdatePhyoffset",
    }

    /// 33.
    pub struct FindByOffset {
        topic: Option<String> = "topic",
        offset: LogOffset = "offset",
    }

    /// 321, answered with [`QueueEntries`].
    pub struct GetQueueEntries {
        topic: TopicName = "topic",
        queue: QueueId = "queueId",
        from: QueueOffset = "index",
        count: u32 = "count",
        /// Whose filter to try on each entry.
        group: Option<GroupName> = "consumerGroup",
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct QueueEntries {
    #[serde(rename = "subscriptionData", skip_serializing_if = "Option::is_none")]
    pub subscription: Option<Subscription>,
    /// A remark on the group's filter.
    #[serde(rename = "filterData", skip_serializing_if = "Option::is_none")]
    pub filter: Option<String>,
    #[serde(rename = "queueData", deserialize_with = "lenient::or_default")]
    pub entries: Vec<QueueEntry>,
    #[serde(rename = "minQueueIndex")]
    pub min_offset: QueueOffset,
    #[serde(rename = "maxQueueIndex")]
    pub max_offset: QueueOffset,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct QueueEntry {
    #[serde(rename = "physicOffset")]
    pub log_offset: LogOffset,
    #[serde(rename = "physicSize")]
    pub len: u32,
    #[serde(rename = "tagsCode")]
    pub tag_hash: i64,
    /// Whether the group's filter lets it through, as far as the tag tells.
    #[serde(rename = "eval")]
    pub is_wanted: bool,
}
