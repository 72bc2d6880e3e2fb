//! `consumeMessage`, `printMsg` and `printMsgByQueue`. As JSON, each message is a line.

use std::{cmp::Reverse, collections::BTreeMap};

use apogee_client::Stored;
use apogee_common::{GroupName, QueueId, QueueOffset, Timestamp, TopicName, properties};
use apogee_remoting::protocol::MessageQueue;
use encoding_rs::{Encoding, UTF_8};
use serde_json::json;

use super::{
    Error,
    flags::{self, Period, Switch},
    message::one_line,
    output::Output,
};
use crate::operations::{Admin, MessageView, Selection, TOOLS_GROUP};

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
        Period { begin: self.begin, end: self.end }.check()?;
        let selection = Selection {
            topic: self.topic,
            group: self.group.to_string(),
            tags: "*".into(),
            broker_name: self.broker,
            queue: self.queue.map(QueueId),
            from_offset: QueueOffset(self.offset.unwrap_or(0)),
            from_time: self.begin,
            to_time: self.end,
            max_messages: self.count,
        };
        let mut reader = admin.read(selection).await?;
        while let Some((queue, _)) = reader.next_queue().await {
            while let Some(messages) = reader.next_messages().await {
                out.aside("Consume ok")?;
                show(&queue, &messages, Some(UTF_8), out)?;
            }
        }
        Ok(reader.finish()?)
    }
}

fn show(
    queue: &MessageQueue,
    messages: &[Stored],
    charset: Option<&'static Encoding>,
    out: &mut Output<'_>,
) -> Result<(), Error> {
    let mut views =
        messages.iter().map(|it| MessageView::new(it, Some(&queue.broker_name), charset));
    views.try_for_each(|view| out.show(&view, |out| out.line(one_line(&view))))
}

#[derive(Debug, clap::Args)]
struct Which {
    /// The topic
    #[arg(short, long)]
    topic: TopicName,
    /// Only these tags, joined by '||'
    #[arg(short = 's', long = "subExpression", default_value = "*")]
    tags: String,
    #[command(flatten)]
    period: Period,
    /// The charset of the bodies
    #[arg(short = 'c', long = "charsetName", default_value = "UTF-8", value_parser = flags::charset)]
    charset: &'static Encoding,
}

impl Which {
    fn selection(&self) -> Result<Selection, Error> {
        self.period.check()?;
        Ok(Selection {
            topic: self.topic.clone(),
            group: TOOLS_GROUP.into(),
            tags: self.tags.clone(),
            broker_name: None,
            queue: None,
            from_offset: QueueOffset(0),
            from_time: self.period.begin,
            to_time: self.period.end,
            max_messages: u64::MAX,
        })
    }
}

#[derive(Debug, clap::Args)]
pub struct Print {
    #[command(flatten)]
    which: Which,
    /// Whether to print the bodies
    #[arg(short = 'd', long = "printBody", default_value = "true")]
    bodies: Switch,
}

impl Print {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        let mut reader = admin.read(self.which.selection()?).await?;
        while let Some((queue, range)) = reader.next_queue().await {
            out.aside(format_args!("minOffset={}, maxOffset={}, {queue}", range.start, range.end))?;
            while let Some(messages) = reader.next_messages().await {
                show(&queue, &messages, self.bodies.0.then_some(self.which.charset), out)?;
            }
            out.aside("-".repeat(56))?;
        }
        Ok(reader.finish()?)
    }
}

#[derive(Debug, clap::Args)]
pub struct PrintQueue {
    #[command(flatten)]
    which: Which,
    /// The broker's name
    #[arg(short = 'a', long = "brokerName")]
    broker: String,
    /// The queue
    #[arg(short = 'i', long = "queueId")]
    queue: u32,
    /// Whether to print the messages
    #[arg(short = 'p', long = "printMsg", default_value = "false")]
    messages: Switch,
    /// Whether to print their bodies
    #[arg(short = 'd', long = "printBody", default_value = "false")]
    bodies: Switch,
    /// Whether to count the messages of each tag
    #[arg(short = 'f', long, default_value = "false")]
    calculate: Switch,
}

impl PrintQueue {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        let (broker_name, queue) = (Some(self.broker), Some(QueueId(self.queue)));
        let mut reader =
            admin.read(Selection { broker_name, queue, ..self.which.selection()? }).await?;
        let mut counts = BTreeMap::<String, u64>::new();
        while let Some((queue, _)) = reader.next_queue().await {
            while let Some(messages) = reader.next_messages().await {
                for tag in messages
                    .iter()
                    .filter_map(|it| it.property(properties::TAGS).filter(|_| self.calculate.0))
                {
                    *counts.entry(tag.into()).or_default() += 1;
                }
                if self.messages.0 {
                    show(&queue, &messages, self.bodies.0.then_some(self.which.charset), out)?;
                }
            }
        }
        if self.calculate.0 {
            let mut sorted = Vec::from_iter(&counts);
            sorted.sort_by_key(|(_, count)| Reverse(*count));
            let lines = sorted.iter().map(|(tag, count)| format!("Tag: {tag:<30} Count: {count}"));
            out.show(&json!({ "tagCounts": counts }), |out| out.lines(lines))?;
        }
        Ok(reader.finish()?)
    }
}
