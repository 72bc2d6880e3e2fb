//! Delayed messages that are not due yet. Scheduling one is an ordinary send.

use std::fmt;

use apogee_common::{LogOffset, QueueId, Timestamp, TopicName};
use base64::{
    Engine,
    alphabet::URL_SAFE,
    engine::{DecodePaddingMode, GeneralPurpose, general_purpose::PAD},
};
use serde::{Deserialize, Serialize};

use crate::{frame::FieldWriter, header::Value};

const BASE64: GeneralPurpose =
    GeneralPurpose::new(&URL_SAFE, PAD.with_decode_padding_mode(DecodePaddingMode::Indifferent));

crate::header! {
    /// 370, answered with [`Recalled`]. It fails with 604 unless the message is still pending.
    pub struct Recall {
        topic: TopicName = "topic",
        handle: RecallHandle = "recallHandle",
    }

    pub struct Recalled {
        unique_key: String = "msgId",
    }

    /// 7001, answered with [`PendingTimers`].
    pub struct ListTimers {
        topic: TopicName = "topic",
        /// Only the message with this unique key or offset id, or those with this key.
        id: Option<String> = "id",
        limit: u32 = "limit",
    }

    /// 7002, answered with [`Rescheduled`]. It fails as a [`Recall`] does.
    pub struct Reschedule {
        handle: RecallHandle = "recallHandle",
        due: Timestamp = "dueTime",
    }

    pub struct Rescheduled {
        handle: RecallHandle = "recallHandle",
    }
}

/// Names a pending message. Java reads the first five of its fields to find the broker, and
/// passes over the sixth, which is ours.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RecallHandle {
    pub topic: TopicName,
    pub broker_name: String,
    pub due: Timestamp,
    pub unique_key: String,
    pub offset: LogOffset,
}

impl fmt::Display for RecallHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { topic, broker_name, due, unique_key, offset } = self;
        f.pad(&BASE64.encode(format!("v1 {topic} {broker_name} {due} {unique_key} {offset}")))
    }
}

impl Value<'_> for RecallHandle {
    const EXPECTED: &'static str = "the recall handle that the send returned";

    fn parse(text: &[u8]) -> Option<Self> {
        let text = String::from_utf8(BASE64.decode(text).ok()?).ok()?;
        let (rest, offset) = text.strip_prefix("v1 ")?.rsplit_once(' ')?;
        let mut fields = rest.splitn(4, ' ');
        Some(Self {
            topic: fields.next()?.parse().ok()?,
            broker_name: fields.next()?.into(),
            due: Timestamp(fields.next()?.parse().ok()?),
            unique_key: fields.next()?.into(),
            offset: LogOffset(offset.parse().ok()?),
        })
    }

    fn write(&self, key: &'static str, out: &mut FieldWriter<'_>) {
        out.plain(key, |out| out.extend_from_slice(self.to_string().as_bytes()));
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PendingTimers {
    /// Of all that match, listed or not.
    pub total: u64,
    pub soonest: Vec<PendingTimer>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PendingTimer {
    pub handle: RecallHandle,
    /// The offset id that the send returned.
    pub id: String,
    pub queue: QueueId,
    pub keys: String,
    pub stored_at: Timestamp,
}
