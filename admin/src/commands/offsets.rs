//! `resetOffsetByTime`, `skipAccumulatedMessage`, `cloneGroupOffset` and `skipMessages`.

use std::io;

use apogee_common::{GroupName, QueueId, QueueOffset, TopicName};
use apogee_remoting::protocol::{offsets::ResetOffsets, retries::SkipMessages};

use super::{
    Error,
    flags::{self, Switch},
    output::Output,
    text::{Text, row},
};
use crate::operations::{Admin, Position};

/// The time that stands for the end of each queue.
const END: i64 = -1;

#[derive(Debug, clap::Args)]
pub struct Reset {
    /// The consumer group
    #[arg(short, long)]
    group: GroupName,
    /// The topic
    #[arg(short, long)]
    topic: TopicName,
    /// Go to the first message stored from this time on: now, milliseconds, or yyyy-MM-dd#HH:mm:ss:SSS
    #[arg(short = 's', long, value_parser = target, allow_negative_numbers = true)]
    #[arg(required_unless_present = "offset")]
    timestamp: Option<i64>,
    /// Whether offsets may also move forward
    #[arg(short, long, default_value = "true")]
    force: Switch,
    /// Only this cluster
    #[arg(short, long)]
    cluster: Option<String>,
    /// Only this broker, as host:port
    #[arg(short, long)]
    broker: Option<String>,
    /// Only this queue of that broker
    #[arg(short, long, requires = "broker", value_parser = clap::value_parser!(i32).range(0..))]
    queue: Option<i32>,
    /// Go to this offset of that queue, whatever the time
    #[arg(short, long, requires = "queue", value_parser = clap::value_parser!(i64).range(0..))]
    offset: Option<i64>,
    // A broker that moves the offsets itself need not know its consumers' language.
    #[arg(long = "cplus", hide = true)]
    _cplus: bool,
}

/// `now` is left to the broker, whose clock may differ from ours.
fn target(text: &str) -> Result<i64, &'static str> {
    if matches!(text, "now" | "-1") {
        return Ok(END);
    }
    let millis = flags::time(text).map(|time| time.0.cast_signed());
    millis.or(Err("expected now, milliseconds since 1970, or yyyy-MM-dd#HH:mm:ss:SSS"))
}

impl Reset {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        let request = ResetOffsets {
            group: self.group,
            topic: self.topic,
            millis: self.timestamp.unwrap_or(END),
            force: self.force.0,
            queue: self.queue.unwrap_or(-1),
            offset: self.offset,
        };
        let new = match self.broker {
            Some(address) => admin.reset_offsets_at(&request, &address).await?,
            None => admin.reset_offsets(&request, self.cluster.as_deref()).await?,
        };
        out.report(new, |out, new| print_positions(new, out))
    }
}

fn print_positions(all: &[Position], out: &mut Text<'_>) -> io::Result<()> {
    let rows = all.iter().map(|it| row![it.queue.broker_name, it.queue.queue, it.offset]);
    if all.is_empty() { Ok(()) } else { out.table(&["brokerName", "queueId", "offset"], rows) }
}

#[derive(Debug, clap::Args)]
pub struct SkipAll {
    /// The consumer group
    #[arg(short, long)]
    group: GroupName,
    /// The topic
    #[arg(short, long)]
    topic: TopicName,
    /// Whether offsets may move forward; if not, nothing is skipped
    #[arg(short, long, default_value = "true")]
    force: Switch,
    /// Only this cluster
    #[arg(short, long)]
    cluster: Option<String>,
}

impl SkipAll {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        let Self { group, topic, force: Switch(force), cluster } = self;
        let request = ResetOffsets { group, topic, millis: END, force, queue: -1, offset: None };
        out.report(admin.reset_offsets(&request, cluster.as_deref()).await?, |out, new| {
            print_positions(new, out)
        })
    }
}

#[derive(Debug, clap::Args)]
pub struct CloneOffsets {
    /// The group that has the offsets
    #[arg(short = 's', long = "srcGroup")]
    from: GroupName,
    /// The group that gets them. It must not be running
    #[arg(short = 'd', long = "destGroup")]
    to: GroupName,
    /// The topic
    #[arg(short, long)]
    topic: TopicName,
    // RocketMQ's tool takes it, and does not read it either.
    #[arg(short = 'o', long = "offline", hide = true)]
    _offline: Option<Switch>,
}

impl CloneOffsets {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        let Self { from, to, topic, .. } = self;
        let cloned = admin.clone_offsets(&from, &to, &topic).await?;
        let line = format!(
            "clone group offset success. srcGroup[{from}], destGroup=[{to}], topic[{topic}]"
        );
        let is_whole = cloned.failures.is_empty();
        out.report(
            cloned,
            |out, new| if is_whole { out.line(line) } else { print_positions(new, out) },
        )
    }
}

#[derive(Debug, clap::Args)]
pub struct Skip {
    /// The consumer group
    #[arg(short, long)]
    group: GroupName,
    /// The topic
    #[arg(short, long)]
    topic: TopicName,
    /// How many to skip, on all brokers together
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=i64::MAX.unsigned_abs()))]
    #[arg(required_unless_present = "offset")]
    count: Option<u64>,
    /// Only this cluster
    #[arg(short, long)]
    cluster: Option<String>,
    /// Only the broker with this name
    #[arg(short, long = "brokerName")]
    broker: Option<String>,
    /// With --offset, skip just the message that this queue of that broker is waiting at
    #[arg(short, long = "queueId", requires_all = ["broker", "offset"])]
    queue: Option<u32>,
    /// That message's offset. If the group has moved on, nothing is skipped
    #[arg(short, long, requires = "queue", conflicts_with = "count")]
    offset: Option<u64>,
}

impl Skip {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        let Self { group, topic, count, cluster, broker, queue, offset } = self;
        let (count, queue, offset) =
            (count.unwrap_or(1), queue.map(QueueId), offset.map(QueueOffset));
        let request = SkipMessages { group, topic, count, queue, offset };
        let skipped = admin.skip(request, cluster.as_deref(), broker.as_deref()).await?;
        let is_whole = skipped.failures.is_empty();
        out.report(skipped, |out, skipped| {
            if !skipped.is_empty() {
                let rows = skipped.iter().map(|(broker, count)| row![broker, count]);
                out.table(&["Broker Name", "Skipped"], rows)?;
                out.line("")?;
            }
            let total = skipped.iter().map(|(_, count)| *count).fold(0, u64::saturating_add);
            let note = if total < count && is_whole { " (there are no more)" } else { "" };
            out.line(format_args!("Skipped: {total}{note}"))
        })
    }
}
