//! Deciding transactions. A half message itself is an ordinary send.

use apogee_common::{LogOffset, MessageId, QueueOffset, Timestamp, TopicName};
use serde::{Deserialize, Serialize};

use crate::{frame::FieldWriter, header::Value};

crate::header! {
    /// 37, usually one-way.
    pub struct EndTransaction<'a> {
        producer_group: &'a str = "producerGroup",
        /// The send's `queueOffset`, which only RocketMQ checks.
        queue_offset: i64 = "tranStateTableOffset" or 0,
        /// Clients take it from the send's `msgId`.
        half: LogOffset = "commitLogOffset",
        verdict: Verdict = "commitOrRollback",
        unique_key: &'a str = "msgId" or "",
    }

    /// 39, one-way, to a producer. The body is the half message's record, under its real topic.
    pub struct CheckTransaction<'a> {
        topic: &'a str = "topic",
        queue_offset: QueueOffset = "tranStateTableOffset",
        half: LogOffset = "commitLogOffset",
        unique_key: &'a [u8] = "msgId",
        transaction_id: &'a [u8] = "transactionId",
        id: MessageId = "offsetMsgId",
    }

    /// 7011, answered with [`OpenTransactions`].
    pub struct ListTransactions {
        topic: Option<TopicName> = "topic",
        producer_group: Option<String> = "producerGroup",
        limit: u32 = "limit",
    }

    /// 7012. It fails with 22 if no undecided transaction has this id.
    pub struct SettleTransaction {
        id: MessageId = "offsetMsgId",
        commit: bool = "commit",
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Unknown = 0,
    Commit = 8,
    Rollback = 12,
}

impl Value<'_> for Verdict {
    const EXPECTED: &'static str = "8 to commit, 12 to roll back, or 0";

    fn parse(text: &[u8]) -> Option<Self> {
        let number = i32::parse(text)?;
        [Self::Unknown, Self::Commit, Self::Rollback].into_iter().find(|it| *it as i32 == number)
    }

    fn write(&self, key: &'static str, out: &mut FieldWriter<'_>) {
        (*self as i32).write(key, out);
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct OpenTransactions {
    /// Of all that match, listed or not.
    pub total: u64,
    pub oldest: Vec<OpenTransaction>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OpenTransaction {
    /// The half message's offset id.
    pub id: String,
    pub unique_key: String,
    pub keys: String,
    pub topic: TopicName,
    pub producer_group: String,
    pub stored_at: Timestamp,
    pub checks: u32,
    /// Whether `transactionCheckMax` is reached, so that producers are asked no more.
    pub given_up: bool,
}
