//! Messages that a group has not finished: retries, dead letters and holes.

use apogee_common::{GroupName, LogOffset, QueueId, QueueOffset, Timestamp, TopicName};
use serde::{Deserialize, Serialize};

crate::header! {
    /// 36.
    pub struct SendBack {
        group: GroupName = "group",
        offset: LogOffset = "offset",
        /// 0 leaves the choice to the broker, and less asks for no retry.
        delay_level: i32 = "delayLevel",
        /// Overrides the group's `retryMaxTimes`.
        max_retries: Option<i32> = "maxReconsumeTimes",
    }

    /// 7021, answered with [`DeadLetters`]; 7022, which replays them and is answered with [`Count`].
    pub struct SelectDeadLetters {
        group: GroupName = "consumerGroup",
        /// Only those that came from this topic.
        topic: Option<TopicName> = "topic",
        /// Only the message with this unique key or offset id, or those with this key.
        id: Option<String> = "id",
        /// The most to list or to replay, oldest first. A broker takes up to 10,000 at a time.
        limit: u32 = "limit",
    }

    /// 7031, answered with [`Holes`].
    pub struct ListHoles {
        group: GroupName = "consumerGroup",
        topic: TopicName = "topic",
        limit: u32 = "limit",
    }

    /// 7032: acks the oldest `count` unacked messages. The [`Count`] is less if there are fewer.
    pub struct SkipMessages {
        group: GroupName = "consumerGroup",
        topic: TopicName = "topic",
        count: u64 = "count",
        /// With both, just this message, and only while it is the oldest unacked of its queue.
        queue: Option<QueueId> = "queueId",
        offset: Option<QueueOffset> = "offset",
    }

    pub struct Count {
        count: u64 = "count",
    }
}

/// Those that have not been replayed.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeadLetters {
    /// Of all that match, listed or not.
    pub total: u64,
    pub oldest: Vec<DeadLetter>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DeadLetter {
    /// The offset id of the copy in the dead-letter topic.
    pub id: String,
    pub unique_key: String,
    pub keys: String,
    /// The topic that it was sent to, if the message says.
    pub topic: String,
    pub died_at: Timestamp,
    pub deliveries: i32,
}

/// Messages that were popped and are not acked.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Holes {
    /// Of all, listed or not.
    pub total: u64,
    pub oldest: Vec<Hole>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Hole {
    /// The topic asked about, or the group's retry topic for it.
    pub topic: TopicName,
    pub queue: QueueId,
    pub offset: QueueOffset,
    pub unique_key: String,
    pub stored_at: Timestamp,
    pub deliveries: u32,
    /// The id of the client that popped it last, or its address if it had sent no heartbeat.
    pub holder: String,
    /// When it may be popped again.
    pub visible_at: Timestamp,
}
