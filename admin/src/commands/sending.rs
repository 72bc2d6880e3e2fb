//! `sendMessage`, `sendMsgStatus` and `checkMsgSendRT`.

use std::ops::RangeInclusive;

use apogee_client::Message;
use apogee_common::{QueueId, TopicName, properties};
use apogee_remoting::frame::MAX_FRAME_LEN;
use clap::value_parser;

use super::{
    Error,
    flags::{self, Switch},
    output::Output,
    text::row,
};
use crate::operations::{Admin, Probe, Sent};

/// Each send is kept for the report.
const COUNTS: RangeInclusive<i64> = 1..=1_000_000;
const SIZES: RangeInclusive<i64> = 1..=MAX_FRAME_LEN as i64;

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
    /// Whether to send a trace of it too, for queryMsgTraceById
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
        let mut properties = self.properties;
        properties.extend(self.delay_level.map(|level| ("DELAY".into(), level.to_string())));
        properties.extend(self.delay.map(|millis| ("TIMER_DELAY_MS".into(), millis.to_string())));
        let message = Message {
            topic: self.topic,
            id: None,
            tag: self.tags,
            keys: self.key,
            properties,
            body: self.body.into(),
        };
        let sent = admin
            .send(&message, self.broker.as_deref(), self.qid.map(QueueId), self.trace.0)
            .await?;
        out.report(sent, |out, sent| {
            let row = row![sent.queue.broker_name, sent.queue.queue, sent.send_status, sent.msg_id];
            out.table(&["Broker Name", "QID", "Send Result", "MsgId"], [row])?;
            sent.recall_handle
                .iter()
                .try_for_each(|it| out.lines(["", &format!("Recall handle: {it}")]))
        })
    }
}

/// As Java prints it.
pub(super) fn send_result(sent: &Sent) -> String {
    let Sent { send_status, queue, queue_offset, msg_id, offset_msg_id, .. } = sent;
    format!(
        "SendResult [sendStatus={send_status}, msgId={msg_id}, offsetMsgId={offset_msg_id}, \
         messageQueue={queue}, queueOffset={queue_offset}]"
    )
}

#[derive(Debug, clap::Args)]
pub struct TimeBroker {
    /// The broker's name, which is also that of a topic on it
    #[arg(short = 'b', long = "brokerName")]
    broker: TopicName,
    /// Bytes in each body
    #[arg(short = 's', long = "messageSize", default_value_t = 128, value_parser = value_parser!(u32).range(SIZES))]
    size: u32,
    /// How many to send
    #[arg(short, long, default_value_t = 50, value_parser = value_parser!(u32).range(COUNTS))]
    count: u32,
}

impl TimeBroker {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        out.report(
            admin.probe(&self.broker, self.size as usize, self.count).await?,
            |out, probes| {
                let sent = probes.sends.iter().filter_map(|probe| probe.sent.as_ref());
                out.lines(sent.map(|sent| {
                    format!("rt={:.0}ms, SendResult={}", sent.millis, send_result(sent))
                }))
            },
        )
    }
}

#[derive(Debug, clap::Args)]
pub struct TimeTopic {
    /// The topic. Its consumers get these messages
    #[arg(short, long)]
    topic: TopicName,
    /// How many to send
    #[arg(short, long, default_value_t = 100, value_parser = value_parser!(u32).range(COUNTS))]
    amount: u32,
    /// Bytes in each body
    #[arg(short, long, default_value_t = 128, value_parser = value_parser!(u32).range(SIZES))]
    size: u32,
}

impl TimeTopic {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        out.report(
            admin.probe(&self.topic, self.size as usize, self.amount).await?,
            |out, probes| {
                let rows = probes.sends.iter().map(|Probe { queue, millis, sent }| {
                    row![queue.broker_name, queue.queue, sent.is_some(), millis.round()]
                });
                out.table(&["Broker Name", "QID", "Send Result", "RT"], rows)?;
                out.line(format_args!("Avg RT: {:.2}", probes.mean_millis))
            },
        )
    }
}
