//! The two ways to print a message, as RocketMQ's tool has them.

use std::io;

use super::text::{Text, time};
use crate::operations::MessageView;

pub fn one_line(message: &MessageView) -> String {
    format!(
        "MSGID: {} MessageExt [brokerName={}, queueId={}, queueOffset={}, bornTimestamp={}, \
         bornHost={}, storeTimestamp={}, msgId={}, reconsumeTimes={}, topic={}, properties={}] \
         BODY: {}",
        message.msg_id,
        message.broker_name.as_deref().unwrap_or("null"),
        message.queue_id,
        message.queue_offset,
        message.born_timestamp,
        message.born_host,
        message.store_timestamp,
        message.offset_msg_id,
        message.reconsume_times,
        message.topic,
        properties(message),
        body(message),
    )
}

pub fn print_fields(message: &MessageView, out: &mut Text<'_>) -> io::Result<()> {
    let bracketed = |text: &Option<String>| format!("[{}]", text.as_deref().unwrap_or_default());
    let fields = [
        ("OffsetID:", message.offset_msg_id.clone()),
        ("Topic:", message.topic.clone()),
        ("Tags:", bracketed(&message.tags)),
        ("Keys:", bracketed(&message.keys)),
        ("Queue ID:", message.queue_id.to_string()),
        ("Queue Offset:", message.queue_offset.to_string()),
        ("CommitLog Offset:", message.commit_log_offset.to_string()),
        ("Reconsume Times:", message.reconsume_times.to_string()),
        ("Born Timestamp:", time(message.born_timestamp)),
        ("Store Timestamp:", time(message.store_timestamp)),
        ("Born Host:", message.born_host.to_string()),
        ("Store Host:", message.store_host.to_string()),
        ("System Flag:", message.sys_flag.to_string()),
        ("Properties:", properties(message)),
        ("Message Body:", body(message)),
    ];
    out.lines(fields.map(|(label, value)| format!("{label:<20} {value}")))
}

fn properties(message: &MessageView) -> String {
    let pairs = message.properties.iter().map(|(key, value)| format!("{key}={value}"));
    format!("{{{}}}", Vec::from_iter(pairs).join(", "))
}

/// A body that cannot be shown does not keep the other messages from being shown.
fn body(message: &MessageView) -> String {
    let error = message.body_error.as_ref().map(|error| format!("({error})"));
    message.body.clone().or(error).unwrap_or("NOT PRINT BODY".into())
}
