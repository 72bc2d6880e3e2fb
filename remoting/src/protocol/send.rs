//! Sending messages.

use apogee_common::{MessageId, QueueId, QueueOffset, Timestamp};

use super::timers::RecallHandle;
use crate::{frame::FieldWriter, header::Value};

crate::header! {
    /// 10, 310, 320. The body is the message's, or a batch. It is written with 310's keys.
    pub struct SendMessage<'a> {
        producer_group: &'a str = "a" | "producerGroup" or "",
        topic: &'a str = "b" | "topic",
        /// The topic to copy if this one does not exist.
        template: &'a str = "c" | "defaultTopic" or "",
        /// How many queues to give a topic that this send creates.
        template_queues: i32 = "d" | "defaultTopicQueueNums" or 4,
        /// Negative leaves the choice to the broker.
        queue: i32 = "e" | "queueId",
        sys_flag: i32 = "f" | "sysFlag",
        born_at: Timestamp = "g" | "bornTimestamp",
        flag: i32 = "h" | "flag",
        properties: &'a [u8] = "i" | "properties" or [].as_slice(),
        reconsume_times: i32 = "j" | "reconsumeTimes" or 0,
        /// This decides, not the code: C++ sends batches as 310.
        batch: bool = "m" | "batch" or false,
    }

    pub struct Sent<'a> {
        id: MessageId = "msgId",
        queue: QueueId = "queueId",
        offset: QueueOffset = "queueOffset",
        region: &'a str = "MSG_REGION" or DEFAULT_REGION,
        /// Always written, because clients disagree on what its absence means.
        trace: bool = "TRACE_ON" or true,
    }

    /// [`Sent`] for a delayed or half message, which has no place in its queue yet.
    pub struct HeldSent<'a> {
        id: MessageId = "msgId",
        queue: QueueId = "queueId",
        offset: QueueOffset = "queueOffset",
        region: &'a str = "MSG_REGION" or DEFAULT_REGION,
        trace: bool = "TRACE_ON" or true,
        transaction_id: Option<&'a str> = "transactionId",
        recall_handle: Option<RecallHandle> = "recallHandle",
    }

    /// One more field of a [`SendMessage`]. It means nothing, but RocketMQ 5.2 fails without it.
    pub struct UnitMode {
        is_on: bool = "k" or false,
    }

    /// One more field of a [`SendMessage`] to a retry topic.
    pub struct RetryLimit {
        max_retries: Option<i32> = "l" | "maxReconsumeTimes",
    }

    /// 326: what a consumer sent as 324 or 325, on its way to the producer that asked.
    pub struct PushReply<'a> {
        producer_group: &'a str = "producerGroup",
        topic: &'a str = "topic",
        template: &'a str = "defaultTopic",
        template_queues: i32 = "defaultTopicQueueNums",
        queue: i32 = "queueId",
        sys_flag: i32 = "sysFlag",
        born_at: Timestamp = "bornTimestamp",
        flag: i32 = "flag",
        properties: &'a [u8] = "properties",
        reconsume_times: i32 = "reconsumeTimes",
        unit_mode: bool = "unitMode",
        born_host: String = "bornHost",
        store_host: String = "storeHost",
        stored_at: Timestamp = "storeTimestamp",
    }

    /// [`Sent`] for a batch.
    pub struct BatchSent<'a> {
        ids: Vec<MessageId> = "msgId",
        queue: QueueId = "queueId",
        /// That of the first message.
        offset: QueueOffset = "queueOffset",
        region: &'a str = "MSG_REGION" or DEFAULT_REGION,
        trace: bool = "TRACE_ON" or true,
    }
}

pub const DEFAULT_REGION: &str = "DefaultRegion";

impl Value<'_> for Vec<MessageId> {
    const EXPECTED: &'static str = "offset message ids, joined by commas";

    fn parse(text: &[u8]) -> Option<Self> {
        text.split(|&byte| byte == b',').map(MessageId::parse).collect()
    }

    fn write(&self, key: &'static str, out: &mut FieldWriter<'_>) {
        out.plain(key, |out| {
            for (index, id) in self.iter().enumerate() {
                out.extend((index > 0).then_some(b','));
                id.write(out);
            }
        });
    }
}
