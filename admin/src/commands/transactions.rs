//! `transactions`.

use apogee_common::{Timestamp, TopicName};
use apogee_remoting::protocol::transactions::ListTransactions;
use clap::builder::NonEmptyStringValueParser;
use serde_json::json;

use super::{
    Error,
    flags::Limit,
    output::Output,
    text::{age, or_none, row},
};
use crate::operations::Admin;

#[derive(Debug, clap::Args)]
#[command(group = clap::ArgGroup::new("verdict").conflicts_with("limit"))]
pub struct Transactions {
    /// Only this topic
    #[arg(short, long)]
    topic: Option<TopicName>,
    /// Only this producer group
    #[arg(short = 'g', long = "producerGroup", value_parser = NonEmptyStringValueParser::new())]
    producer_group: Option<String>,
    /// Only this cluster
    #[arg(short, long)]
    cluster: Option<String>,
    /// Deliver the message with this id or offset id
    #[arg(long, group = "verdict", value_name = "ID", value_parser = NonEmptyStringValueParser::new())]
    commit: Option<String>,
    /// Discard the message with this id or offset id
    #[arg(long, group = "verdict", value_name = "ID", value_parser = NonEmptyStringValueParser::new())]
    rollback: Option<String>,
    #[command(flatten)]
    limit: Limit,
}

impl Transactions {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        let Self { topic, producer_group, cluster, commit, rollback, limit } = self;
        let request = ListTransactions { topic, producer_group, limit: limit.rows };
        let Some(id) = commit.as_ref().or(rollback.as_ref()) else {
            return list(admin, &request, cluster.as_deref(), out).await;
        };
        let broker = admin.settle(id, commit.is_some(), &request, cluster.as_deref()).await?;
        let done = if commit.is_some() { "Committed" } else { "Rolled back" };
        let settled = json!({ "id": id, "brokerName": broker, "committed": commit.is_some() });
        out.show(&settled, |out| out.line(format_args!("{done} {id} on {broker}.")))
    }
}

async fn list(
    admin: &Admin,
    request: &ListTransactions,
    cluster: Option<&str>,
    out: &mut Output<'_>,
) -> Result<(), Error> {
    let found = admin.transactions(request, cluster).await?;
    let now = Timestamp::now();
    let titles = ["Topic", "Producer Group", "MsgId", "OffsetID", "Age", "Checks", "State", "Keys"];
    out.report(found, |out, found| {
        out.listing("Undecided transactions", &titles, found, |open| {
            row![
                open.topic,
                or_none(&open.producer_group),
                or_none(&open.unique_key),
                open.id,
                age(now - open.stored_at),
                open.checks,
                if open.given_up { "GIVEN_UP" } else { "CHECKING" },
                or_none(&open.keys),
            ]
        })
    })
}
