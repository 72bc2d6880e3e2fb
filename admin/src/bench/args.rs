//! The command line of `mqadmin bench`.

use std::time::Duration;

use apogee_common::{GroupName, TopicName};
use apogee_remoting::frame::Form;
use clap::value_parser;

/// Load a cluster and report rates and latency percentiles
#[derive(Debug, Clone, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    pub(super) workload: Kind,
    #[command(flatten)]
    pub(super) common: Common,
}

#[derive(Debug, Clone, clap::Subcommand)]
pub(super) enum Kind {
    /// Send as fast as the brokers acknowledge [default count: 1000000]
    Send {
        #[command(flatten)]
        width: Width,
        #[command(flatten)]
        body: Body,
    },
    /// The same, but go on when a limit refuses sends. Only those that are stored count
    Flood {
        #[command(flatten)]
        width: Width,
        #[command(flatten)]
        body: Body,
    },
    /// Pull what the topic holds, 32 messages at a time: once, or over and over until --count or
    /// --duration is reached
    Pull {
        #[command(flatten)]
        width: Width,
    },
    /// Time single messages from their send to a consumer that waits in a long poll
    /// [default count: 5000]
    Receipt {
        #[command(flatten)]
        body: Body,
        /// Pause for a random time up to this before each send, so as not to fall in step with
        /// the broker's timers
        #[arg(long, value_name = "MICROS", default_value_t = 1000)]
        #[arg(value_parser = value_parser!(u64).range(..=10_000_000))]
        pause: u64,
    },
    /// Pop what the group has not consumed, 32 messages at a time, and ack each on its own
    Pop {
        #[command(flatten)]
        width: Width,
        /// How long a popped message stays with its consumer
        #[arg(long, value_name = "MILLIS", default_value_t = 60_000)]
        #[arg(value_parser = value_parser!(u64).range(5000..=300_000))]
        invisible: u64,
    },
    /// Send half messages, commit each, and wait until all are in their queues
    /// [default count: 1000000]
    Transaction {
        #[command(flatten)]
        width: Width,
        #[command(flatten)]
        body: Body,
    },
    /// Schedule timers, and wait until all have fired [default count: 1000000]
    Timer(Timers),
    /// Time timers from when they are due to a consumer that waits in a long poll; a negative
    /// time is an early delivery [default count: 1000]
    Lateness(Lateness),
}

/// Ten years, which is past any broker's limit.
const MAX_DELAY_MILLIS: u64 = 3653 * 86_400_000;
/// The start of the year 3000.
const MAX_DUE_MILLIS: u64 = 32_503_680_000_000;

#[derive(Debug, Clone, clap::Args)]
pub(super) struct Timers {
    #[command(flatten)]
    pub width: Width,
    #[command(flatten)]
    pub body: Body,
    /// Make each due this long after it is sent
    #[arg(long, value_name = "MILLIS", default_value_t = 2000)]
    #[arg(value_parser = value_parser!(u64).range(1..=MAX_DELAY_MILLIS))]
    pub delay: u64,
    /// Make all due at this time, which must still be ahead when the last is scheduled
    #[arg(long, value_name = "EPOCH_MILLIS", conflicts_with = "delay")]
    #[arg(value_parser = value_parser!(u64).range(..=MAX_DUE_MILLIS))]
    pub at: Option<u64>,
    /// Put each off by a random time up to this
    #[arg(long, value_name = "MILLIS", default_value_t = 0)]
    #[arg(value_parser = value_parser!(u64).range(..=MAX_DELAY_MILLIS))]
    pub spread: u64,
    /// Only schedule them
    #[arg(long)]
    pub no_wait: bool,
    /// From the time --at until all have fired, send ordinary messages to this other topic
    #[arg(long, value_name = "TOPIC", requires = "at", conflicts_with_all = ["no_wait", "delay"])]
    pub alongside: Option<TopicName>,
}

#[derive(Debug, Clone, Copy, clap::Args)]
pub(super) struct Lateness {
    #[command(flatten)]
    pub body: Body,
    /// Make each due at least this long after it is sent
    #[arg(long, value_name = "MILLIS", default_value_t = 2000)]
    #[arg(value_parser = value_parser!(u64).range(1..=MAX_DELAY_MILLIS))]
    pub delay: u64,
    /// Put each off by a random time up to this
    #[arg(long, value_name = "MILLIS", default_value_t = 10_000)]
    #[arg(value_parser = value_parser!(u64).range(..=MAX_DELAY_MILLIS))]
    pub spread: u64,
}

#[derive(Debug, Clone, clap::Args)]
pub(super) struct Common {
    /// Load only this cluster's masters [default: all masters]
    #[arg(short, long = "clusterName", global = true)]
    pub cluster: Option<String>,
    /// Created where it is missing
    #[arg(short, long, default_value = "bench", global = true)]
    pub topic: TopicName,
    /// Created where it is missing
    #[arg(short, long, default_value = "bench", global = true)]
    pub group: GroupName,
    /// Queues to use on each master; an existing topic must have so many
    #[arg(long, default_value_t = 16, global = true)]
    #[arg(value_parser = value_parser!(u32).range(1..=1024))]
    pub queues: u32,
    /// Stop after so many messages
    #[arg(long, global = true, value_parser = value_parser!(u64).range(1..))]
    pub count: Option<u64>,
    /// Stop after so many seconds
    #[arg(long, value_name = "SECONDS", global = true, value_parser = seconds)]
    pub duration: Option<Duration>,
    /// The form of request headers; stock clients send JSON
    #[arg(long, value_enum, default_value_t = HeaderForm::Json, global = true)]
    pub header: HeaderForm,
    /// Poll for replies instead of sleeping: takes a core, but keeps our own wake-up out of the
    /// latencies
    #[arg(long, global = true)]
    pub spin: bool,
}

#[derive(Debug, Clone, Copy, clap::Args)]
pub(super) struct Width {
    /// Connections to each master
    #[arg(long, default_value_t = 4, value_parser = value_parser!(u16).range(1..=1000))]
    pub connections: u16,
    /// Requests under way on each connection
    #[arg(long, default_value_t = 64, value_parser = value_parser!(u16).range(1..=1024))]
    pub in_flight: u16,
}

#[derive(Debug, Clone, Copy, clap::Args)]
pub(super) struct Body {
    /// Bytes in each message's body
    #[arg(long, default_value_t = 128, value_parser = value_parser!(u32).range(1..=15 << 20))]
    pub size: u32,
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
pub(super) enum HeaderForm {
    Json,
    Binary,
}

impl From<HeaderForm> for Form {
    fn from(form: HeaderForm) -> Self {
        match form {
            HeaderForm::Json => Self::Json,
            HeaderForm::Binary => Self::Binary,
        }
    }
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.001..=1e6).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("expected a number from 0.001 to 1000000")
}
