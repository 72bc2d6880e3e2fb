//! Places in a queue: its ends, a time, and how far a group has come.

use std::collections::BTreeMap;

use apogee_common::{GroupName, QueueId, QueueOffset, TopicName};
use serde::{Deserialize, Serialize};

use super::MessageQueue;
use crate::{frame::FieldWriter, header::Value, json::object_keys};

crate::header! {
    /// 14, answered with [`Offset`].
    pub struct GetCommittedOffset {
        group: GroupName = "consumerGroup",
        topic: TopicName = "topic",
        queue: QueueId = "queueId",
        /// False asks for 22 where a young queue would be answered with offset 0.
        zero_if_none: bool = "setZeroIfNotFound" or true,
    }

    /// 15.
    pub struct CommitOffset {
        group: GroupName = "consumerGroup",
        topic: TopicName = "topic",
        queue: QueueId = "queueId",
        /// Some clients send -1 for a queue that they have not read.
        offset: i64 = "commitOffset",
    }

    /// 29, answered with [`Offset`].
    pub struct SearchOffset {
        topic: TopicName = "topic",
        queue: QueueId = "queueId",
        millis: i64 = "timestamp",
        boundary: Boundary = "boundaryType" or Boundary::Lower,
    }

    /// 30 and 31, answered with [`Offset`]; 32, answered with [`EarliestTime`].
    pub struct GetQueueEnd {
        topic: TopicName = "topic",
        queue: QueueId = "queueId",
    }

    /// 222, answered with [`NewOffsets`]; 220, one-way to a consumer, with those as its body.
    pub struct ResetOffsets {
        group: GroupName = "group",
        topic: TopicName = "topic",
        /// -1 means the end.
        millis: i64 = "timestamp",
        /// False lets offsets move only back.
        force: bool = "isForce" or true,
        /// Negative means all.
        queue: i32 = "queueId" or -1,
        /// With one queue, and unless negative, it takes the place of the time.
        offset: Option<i64> = "offset",
    }

    pub struct Offset {
        offset: QueueOffset = "offset",
    }

    pub struct EarliestTime {
        /// -1 for an empty queue.
        millis: i64 = "timestamp",
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct NewOffsets {
    #[serde(rename = "offsetTable", with = "object_keys")]
    pub queues: BTreeMap<MessageQueue, QueueOffset>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Boundary {
    /// The first message stored at or after the time.
    Lower,
    /// The last message stored at or before the time.
    Upper,
}

impl Value<'_> for Boundary {
    const EXPECTED: &'static str = "LOWER or UPPER";

    fn parse(text: &[u8]) -> Option<Self> {
        match text.to_ascii_uppercase().as_slice() {
            b"LOWER" => Some(Self::Lower),
            b"UPPER" => Some(Self::Upper),
            _ => None,
        }
    }

    fn write(&self, key: &'static str, out: &mut FieldWriter<'_>) {
        out.text(key, if *self == Self::Lower { b"LOWER" } else { b"UPPER" });
    }
}
