//! `ackHoles` and `deadLetters`.

use apogee_common::{GroupName, Timestamp, TopicName};
use apogee_remoting::protocol::retries::{ListHoles, SelectDeadLetters};
use clap::builder::NonEmptyStringValueParser;
use serde_json::json;

use super::{
    Error,
    flags::Limit,
    output::Output,
    text::{age, or_none, row, time},
};
use crate::operations::{self, Admin};

#[derive(Debug, clap::Args)]
pub struct AckHoles {
    /// The consumer group
    #[arg(short, long)]
    group: GroupName,
    /// The topic
    #[arg(short, long)]
    topic: TopicName,
    /// Only this cluster
    #[arg(short, long)]
    cluster: Option<String>,
    #[command(flatten)]
    limit: Limit,
}

impl AckHoles {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        let request = ListHoles { group: self.group, topic: self.topic, limit: self.limit.rows };
        let found = admin.holes(&request, self.cluster.as_deref()).await?;
        let now = Timestamp::now();
        let titles =
            ["Topic", "QID", "Offset", "MsgId", "Age", "Deliveries", "Visible In", "Holder"];
        out.report(found, |out, found| {
            out.listing("Unacked messages", &titles, found, |hole| {
                row![
                    hole.topic,
                    hole.queue,
                    hole.offset,
                    or_none(&hole.unique_key),
                    age(now - hole.stored_at),
                    hole.deliveries,
                    age(hole.visible_at - now),
                    or_none(&hole.holder),
                ]
            })
        })
    }
}

#[derive(Debug, clap::Args)]
pub struct DeadLetters {
    /// The consumer group
    #[arg(short, long)]
    group: GroupName,
    /// Only those that were sent to this topic
    #[arg(short, long)]
    topic: Option<TopicName>,
    /// Only the message with this id or offset id, or those with this key
    #[arg(short, long = "msgId", value_parser = NonEmptyStringValueParser::new())]
    id: Option<String>,
    /// Only this cluster
    #[arg(short, long)]
    cluster: Option<String>,
    /// Return all that match to this group, and to no other
    #[arg(long, conflicts_with = "limit")]
    replay: bool,
    #[command(flatten)]
    limit: Limit,
}

impl DeadLetters {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        let Self { group, topic, id, cluster, replay, limit } = self;
        let request = SelectDeadLetters { group, topic, id, limit: limit.rows };
        let (count, failures) = if replay {
            let replayed = admin.replay(&request, cluster.as_deref()).await?;
            out.show(&json!({ "replayed": replayed.value }), |out| {
                out.line(format_args!("Replayed to {}: {}", request.group, replayed.value))
            })?;
            (replayed.value, replayed.failures)
        } else {
            let found = admin.dead_letters(&request, cluster.as_deref()).await?;
            let titles = ["Topic", "MsgId", "OffsetID", "Deliveries", "Died", "Keys"];
            out.show(&found.value, |out| {
                out.listing("Dead letters", &titles, &found.value, |letter| {
                    row![
                        or_none(&letter.topic),
                        or_none(&letter.unique_key),
                        letter.id,
                        letter.deliveries,
                        time(letter.died_at),
                        or_none(&letter.keys),
                    ]
                })
            })?;
            (found.value.total, found.failures)
        };
        failures.check()?;
        request
            .id
            .filter(|_| count == 0)
            .map_or(Ok(()), |id| Err(operations::Error::NoMessage(id).into()))
    }
}
