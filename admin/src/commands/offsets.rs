//! `resetOffsetByTime` and `skipMessages`.

use apogee_common::{GroupName, TopicName};
use apogee_remoting::protocol::{offsets::ResetOffsets, retries::SkipMessages};

use super::{
    Error,
    flags::{self, Switch},
    output::{Output, row},
};
use crate::operations::{Admin, Failures, Partial};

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
            Some(address) => Partial {
                value: admin.client().broker(&address).reset_offsets(&request).await?.queues,
                failures: Failures::default(),
            },
            None => admin.reset_offsets(&request, self.cluster.as_deref()).await?,
        };
        if !new.value.is_empty() {
            let rows = new.value.iter().map(|(at, offset)| row![at.broker_name, at.queue, offset]);
            out.table(&["brokerName", "queueId", "offset"], rows)?;
        }
        Ok(new.failures.check()?)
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
    count: u64,
    /// Only this cluster
    #[arg(short, long)]
    cluster: Option<String>,
    /// Only the broker with this name
    #[arg(short, long = "brokerName")]
    broker: Option<String>,
}

impl Skip {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        let Self { group, topic, count, cluster, broker } = self;
        let request = SkipMessages { group, topic, count };
        let skipped = admin.skip(request, cluster.as_deref(), broker.as_deref()).await?;
        if !skipped.value.is_empty() {
            let rows = skipped.value.iter().map(|(broker, count)| row![broker, count]);
            out.table(&["Broker Name", "Skipped"], rows)?;
            out.line("")?;
        }
        let total = skipped.value.iter().map(|(_, count)| *count).fold(0, u64::saturating_add);
        let outcome = skipped.failures.check();
        let note = if total < count && outcome.is_ok() { " (there are no more)" } else { "" };
        out.line(format_args!("Skipped: {total}{note}"))?;
        Ok(outcome?)
    }
}
