//! `sendMessage` and `consumeMessage`.

use apogee_client::{Message, SendStatus, Stored};
use apogee_common::{GroupName, QueueId, QueueOffset, Timestamp, TopicName, properties};

use super::{
    Error,
    flags::{self, Switch},
    output::{Output, row},
};
use crate::operations::{Admin, Selection, TOOLS_GROUP};

#[derive(Debug, clap::Args)]
pub struct Send {
    /// The topic
    #[arg(short, long)]
    topic: TopicName,
    /// The body
    #[arg(short = 'p', long, allow_hyphen_values = true)]
    body: String,
    /// Keys to find it by, separated by spaces
    #[arg(short, long)]
    key: Option<String>,
    /// The tag
    #[arg(short = 'c', long)]
    tags: Option<String>,
    /// Send to the broker with this name
    #[arg(short, long)]
    broker: Option<String>,
    /// Send to this queue of that broker
    #[arg(short = 'i', long, requires = "broker")]
    qid: Option<u32>,
    /// Only false is supported
    #[arg(short = 'm', long = "msgTraceEnable", default_value = "false")]
    trace: Switch,
    /// Deliver it after the delay of this level of the broker's messageDelayLevel, from 1
    #[arg(long = "delayLevel", value_name = "LEVEL", value_parser = clap::value_parser!(i32).range(1..))]
    delay_level: Option<i32>,
    /// Deliver it after this long, such as 90s or 1h30m
    #[arg(long, value_name = "DURATION", value_parser = flags::duration, conflicts_with = "delay_level")]
    delay: Option<u64>,
    /// A property; may be repeated
    #[arg(long = "property", value_name = "KEY=VALUE", value_parser = property)]
    properties: Vec<(String, String)>,
}

fn property(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=') {
        None | Some(("", _) | (_, "")) => Err("expected KEY=VALUE, with neither empty"),
        Some((key, _)) if key.as_bytes() == properties::UNIQUE_KEY => {
            Err("that is the message's id, which mqadmin chooses")
        }
        Some((key, value)) => Ok((key.into(), value.into())),
    }
}

impl Send {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        if self.trace.0 {
            return Err(Error::Usage("-m true is not supported: mqadmin sends no traces"));
        }
        let mut properties = self.properties;
        properties.extend(self.delay_level.map(|level| ("DELAY".into(), level.to_string())));
        properties.extend(self.delay.map(|millis| ("TIMER_DELAY_MS".into(), millis.to_string())));
        let message = Message {
            topic: self.topic,
            tag: self.tags,
            keys: self.key,
            properties,
            body: self.body.into(),
        };
        let sent =
            admin.client().send(&message, self.broker.as_deref(), self.qid.map(QueueId)).await?;
        let status = match sent.status {
            SendStatus::Ok => "SEND_OK",
            SendStatus::FlushTimeout => "FLUSH_DISK_TIMEOUT",
            SendStatus::NoSlave => "SLAVE_NOT_AVAILABLE",
            SendStatus::SlaveTimeout => "FLUSH_SLAVE_TIMEOUT",
        };
        let row = row![sent.queue.broker_name, sent.queue.queue, status, sent.unique_key];
        out.table(&["Broker Name", "QID", "Send Result", "MsgId"], [row])?;
        if let Some(handle) = sent.recall_handle {
            out.line("")?;
            out.line(format_args!("Recall handle: {handle}"))?;
        }
        if sent.status == SendStatus::Ok { Ok(()) } else { Err(Error::Unconfirmed) }
    }
}

#[derive(Debug, clap::Args)]
pub struct Consume {
    /// The topic
    #[arg(short, long)]
    topic: TopicName,
    /// Only the broker with this name
    #[arg(short = 'b', long = "brokerName")]
    broker: Option<String>,
    /// Only this queue of that broker
    #[arg(short = 'i', long = "queueId", requires = "broker")]
    queue: Option<u32>,
    /// Start at this offset of that queue
    #[arg(short, long, requires = "queue")]
    offset: Option<u64>,
    /// The group to read as
    #[arg(short = 'g', long = "consumerGroup", default_value = TOOLS_GROUP)]
    group: GroupName,
    /// The earliest store time: milliseconds, or yyyy-MM-dd#HH:mm:ss:SSS
    #[arg(short = 's', long = "beginTimestamp", value_parser = flags::time)]
    begin: Option<Timestamp>,
    /// The latest store time
    #[arg(short = 'e', long = "endTimestamp", value_parser = flags::time)]
    end: Option<Timestamp>,
    /// Stop after so many messages
    #[arg(short = 'c', long = "MessageNumber", default_value_t = 128, value_parser = clap::value_parser!(u64).range(1..))]
    count: u64,
}

impl Consume {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        if self.begin.zip(self.end).is_some_and(|(begin, end)| begin > end) {
            return Err(Error::Usage("the time of -s is later than that of -e"));
        }
        let selection = Selection {
            topic: self.topic,
            group: self.group.to_string(),
            broker_name: self.broker,
            queue: self.queue.map(QueueId),
            from_offset: QueueOffset(self.offset.unwrap_or(0)),
            from_time: self.begin,
            to_time: self.end,
            max_messages: self.count,
        };
        let mut reader = admin.read(selection).await?;
        while let Some((queue, messages)) = reader.next().await? {
            out.line("Consume ok")?;
            messages
                .iter()
                .try_for_each(|message| out.line(describe(&queue.broker_name, message)))?;
        }
        Ok(())
    }
}

fn describe(broker_name: &str, message: &Stored) -> String {
    let record = message.record();
    format!(
        "MSGID: {} MessageExt [brokerName={broker_name}, queueId={}, queueOffset={}, \
         bornTimestamp={}, bornHost={}, storeTimestamp={}, msgId={}, reconsumeTimes={}, \
         topic={}, properties={}] BODY: {}",
        message.id(),
        record.queue,
        record.queue_offset,
        record.born_at,
        record.born_host,
        record.stored_at,
        record.id(),
        record.reconsume_times,
        record.topic,
        properties_text(message),
        body_text(message),
    )
}

pub(super) fn properties_text(message: &Stored) -> String {
    let pairs = message.record().properties.map(|(key, value)| [key, value].join(&b'='));
    format!("{{{}}}", String::from_utf8_lossy(&pairs.collect::<Vec<_>>().join(&b", "[..])))
}

/// A body that cannot be shown does not keep the other messages from being shown.
pub(super) fn body_text(message: &Stored) -> String {
    match message.body() {
        Ok(body) => String::from_utf8_lossy(&body).into_owned(),
        Err(error) => format!("({error})"),
    }
}
