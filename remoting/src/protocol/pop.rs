//! POP: the broker lends out messages, and each is acked on its own.

use apogee_common::{GroupName, QueueId, QueueOffset, Timestamp, TopicName};
use serde::{Deserialize, Serialize};

use super::{
    lenient::{self, java_enum},
    members::MessageModel,
};
use crate::{frame::FieldWriter, header::Value};

crate::header! {
    /// 200050, answered with [`Popped`].
    pub struct Pop<'a> {
        group: &'a str = "consumerGroup",
        topic: &'a str = "topic",
        /// Negative means any.
        queue: i32 = "queueId",
        max_messages: i32 = "maxMsgNums",
        invisible_millis: u64 = "invisibleTime",
        wait_millis: i64 = "pollTime",
        /// By the client's clock. RocketMQ counts the wait from it; we count from arrival.
        born_at: Timestamp = "bornTime" or Timestamp(0),
        /// Where a new group starts: [`Pop::FROM_FIRST`], or else at the end.
        init_mode: i32 = "initMode",
        expression_type: Option<&'a str> = "expType",
        expression: Option<&'a str> = "exp",
        ordered: bool = "order" or false,
        /// The same for each try of one ordered pop.
        attempt: Option<&'a str> = "attemptId",
    }

    /// Goes with the codes 0 and 210. The body is records, end to end. Each list has an item per
    /// queue, joined by `;`, that starts with a retry mark (0 or 1) and a space.
    pub struct Popped {
        popped_at: Timestamp = "popTime",
        invisible_millis: u64 = "invisibleTime",
        /// [`ORDERED_MARK`] for an ordered pop.
        revive_queue: i32 = "reviveQid",
        /// How many more there are to pop.
        rest: u64 = "restNum",
        /// `mark queue offset`.
        starts: Option<String> = "startOffsetInfo",
        /// `mark queue offset,offset`, in the order of the body.
        offsets: Option<String> = "msgOffsetInfo",
        /// `mark qo<queue>%<offset> count`, an item per message.
        redeliveries: Option<String> = "orderCountInfo",
    }

    /// 200051.
    pub struct Ack<'a> {
        group: &'a str = "consumerGroup",
        topic: &'a str = "topic",
        queue: QueueId = "queueId",
        handle: Handle<'a> = "extraInfo",
        offset: QueueOffset = "offset",
    }

    /// 200053, with the fields of an [`Ack`]. It is answered with [`Extended`].
    pub struct Extend {
        invisible_millis: u64 = "invisibleTime",
        /// Ours alone: the handle stays good, for a holder that hears nothing of this.
        keeps_handle: bool = "keepHandle" or false,
    }

    pub struct Extended {
        popped_at: Timestamp = "popTime",
        invisible_millis: u64 = "invisibleTime",
        revive_queue: i32 = "reviveQid",
    }

    /// 200054, answered with [`Available`]: waits as a pop does, but takes nothing.
    pub struct AwaitAvailable<'a> {
        group: &'a str = "consumerGroup",
        topic: &'a str = "topic",
        queue: i32 = "queueId",
        wait_millis: i64 = "pollTime",
        ordered: bool = "order" or false,
        attempt: Option<&'a str> = "attemptId",
    }

    pub struct Available {
        any: bool = "hasMsg",
    }
}

pub const ORDERED_MARK: i32 = 999;

impl Pop<'_> {
    pub const FROM_FIRST: i32 = 0;
    pub const FROM_LAST: i32 = 1;
}

/// What clients build from a [`Popped`], joined by spaces: the first offset, the pop's time, the
/// invisible time, the revive queue, the retry mark, the broker, the queue and the offset.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Handle<'a> {
    text: &'a [u8],
    /// Tells one delivery of a message from another.
    pub popped_at: Timestamp,
}

impl Handle<'_> {
    pub fn is_ordered(&self) -> bool {
        self.text.split(|&b| b == b' ').nth(3).and_then(i32::parse) == Some(ORDERED_MARK)
    }
}

impl<'a> Value<'a> for Handle<'a> {
    const EXPECTED: &'static str = "the handle of a popped message";

    #[inline]
    fn parse(text: &'a [u8]) -> Option<Self> {
        Some(Self { text, popped_at: Timestamp::parse(text.split(|&b| b == b' ').nth(1)?)? })
    }

    fn write(&self, key: &'static str, out: &mut FieldWriter<'_>) {
        out.text(key, self.text);
    }
}

/// 200151.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
pub struct BatchAcks {
    pub acks: Vec<BatchAck>,
}

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
pub struct BatchAck {
    #[serde(rename = "c", alias = "consumerGroup")]
    pub group: GroupName,
    #[serde(rename = "t", alias = "topic")]
    pub topic: TopicName,
    /// `0`, unless the messages came from the group's retry topic for `topic`.
    #[serde(rename = "r", alias = "retry", default)]
    pub retry_mark: String,
    #[serde(rename = "q", alias = "queueId")]
    pub queue: QueueId,
    #[serde(rename = "pt", alias = "popTime")]
    pub popped_at: Timestamp,
    #[serde(rename = "so", alias = "startOffset")]
    start: QueueOffset,
    /// Java's `BitSet`, of distances from `start`.
    #[serde(rename = "b", alias = "bitSet", deserialize_with = "lenient::bytes")]
    bits: Vec<u8>,
}

impl BatchAck {
    pub fn offsets(&self) -> impl Iterator<Item = QueueOffset> {
        let is_set = |n: &usize| self.bits[n / 8] & (1 << (n % 8)) != 0;
        (0..self.bits.len() * 8).filter(is_set).map(|n| self.start + n as u64)
    }
}

java_enum! {
    ConsumeMode {
        Pull = "PULL",
        Pop = "POP",
    }
}

/// 401.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SetConsumeMode {
    pub topic: TopicName,
    #[serde(rename = "consumerGroup")]
    pub group: GroupName,
    pub mode: ConsumeMode,
    /// With how many other members each shares its queues; 0 or less for all.
    #[serde(rename = "popShareQueueNum", default)]
    pub share: i32,
}

/// 400, answered with [`Assignments`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GetAssignments {
    pub topic: TopicName,
    #[serde(rename = "consumerGroup")]
    pub group: GroupName,
    pub client_id: String,
    #[serde(rename = "strategyName")]
    pub strategy: String,
    #[serde(rename = "messageModel")]
    pub model: MessageModel,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Assignments {
    /// `None` has the client keep what it has; an empty list takes everything away.
    #[serde(rename = "messageQueueAssignments", default, skip_serializing_if = "Option::is_none")]
    pub queues: Option<Vec<Assignment>>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct AssignedQueue {
    pub topic: TopicName,
    #[serde(rename = "brokerName")]
    pub broker_name: String,
    /// -1 for all of the broker's.
    #[serde(rename = "queueId")]
    pub queue: i32,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Assignment {
    #[serde(rename = "messageQueue")]
    pub queue: AssignedQueue,
    pub mode: ConsumeMode,
}
