//! `topicStatus` and `queryCq`.

use std::io;

use apogee_common::{GroupName, QueueId, QueueOffset, TopicName};
use apogee_remoting::protocol::lookup::{GetQueueEntries, QueueEntries, QueueEntry};

use super::{
    Error,
    output::Output,
    text::{Text, local_time, row},
};
use crate::operations::{Admin, MAX_LISTED};

#[derive(Debug, clap::Args)]
pub struct Status {
    /// The topic
    #[arg(short, long)]
    topic: TopicName,
    /// Only this cluster
    #[arg(short, long)]
    cluster: Option<String>,
}

impl Status {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        out.report(
            admin.topic_status(&self.topic, self.cluster.as_deref()).await?,
            |out, status| {
                let rows = status.queues.iter().map(|(queue, it)| {
                    let updated =
                        (it.last_stored_millis > 0).then(|| local_time(it.last_stored_millis));
                    row![
                        queue.broker_name,
                        queue.queue,
                        it.min_offset,
                        it.max_offset,
                        updated.unwrap_or_default()
                    ]
                });
                out.table(
                    &["Broker Name", "QID", "Min Offset", "Max Offset", "Last Updated"],
                    rows,
                )?;
                out.line("")?;
                out.line(format_args!("Topic Put TPS: {:.2}", status.sends_per_second))
            },
        )
    }
}

#[derive(Debug, clap::Args)]
pub struct Entries {
    /// The topic
    #[arg(short, long)]
    topic: TopicName,
    /// The queue
    #[arg(short, long)]
    queue: u32,
    /// The first offset
    #[arg(short, long)]
    index: u64,
    /// How many
    #[arg(short, long, default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_LISTED)))]
    count: u32,
    /// The broker, as host:port; by default the first that holds the topic
    #[arg(short, long)]
    broker: Option<String>,
    /// Try this group's tags on each entry
    #[arg(short = 'g', long = "consumer")]
    group: Option<GroupName>,
}

impl Entries {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        let Self { topic, queue, index, count, broker, group } = self;
        let request = GetQueueEntries {
            topic,
            queue: QueueId(queue),
            from: QueueOffset(index),
            count,
            group,
        };
        let found = admin.queue_entries(&request, broker.as_deref()).await?;
        out.show(&found, |out| print_entries(&found, request.from, out))
    }
}

fn print_entries(found: &QueueEntries, from: QueueOffset, out: &mut Text<'_>) -> io::Result<()> {
    const RULE: &str = "======================================";
    if let Some(subscription) = &found.subscription {
        out.line("Subscription data: ")?;
        out.json(subscription)?;
        out.line(RULE)?;
    }
    found.filter.iter().try_for_each(|filter| out.lines(["Filter data: ", filter, RULE]))?;
    out.lines([
        "Queue data: ",
        &format!("max: {}, min: {}", found.max_offset, found.min_offset),
        RULE,
    ])?;
    found.entries.iter().zip(0..).try_for_each(|(QueueEntry { log_offset, len, tag_hash, is_wanted }, n)| {
        let entry = format!(
            "ConsumeQueueData{{physicOffset={log_offset}, physicSize={len}, tagsCode={tag_hash}, \
             extendDataJson='null', bitMap='null', eval={is_wanted}, msg='null'}}"
        );
        out.lines([&format!("idx: {}", from + n), &entry, RULE])
    })
}
