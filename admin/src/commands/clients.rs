//! `consumerConnection`, `producerConnection` and `producer`.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
};

use apogee_common::{GroupName, TopicName};
use apogee_remoting::protocol::members::{self, Producer};

use super::{
    Error,
    output::Output,
    text::{Text, age, row, version_name},
};
use crate::operations::{Admin, Membership};

#[derive(Debug, clap::Args)]
pub struct Producers {
    /// The producer group
    #[arg(short = 'g', long = "producerGroup")]
    group: String,
    /// A topic whose brokers to ask
    #[arg(short, long)]
    topic: TopicName,
}

impl Producers {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        out.report(admin.producers(&self.group, &self.topic).await?, |out, producers| {
            out.lines(producers.iter().zip(1..).map(|(it, number)| {
                let (id, address, version) = (&it.client_id, &it.address, version_name(it.version));
                format!("{number:04}  {id:<32} {address:<22} {:<8} {version}", it.language)
            }))
        })
    }
}

#[derive(Debug, clap::Args)]
pub struct AllProducers {
    /// The broker, as host:port
    #[arg(short, long)]
    broker: String,
}

impl AllProducers {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        let groups = admin.client().broker(&self.broker).all_producers().await?.groups;
        out.show(&groups, |out| {
            groups.iter().try_for_each(|(group, producers)| {
                out.lines(producers.iter().map(|Producer { client_id, address, language, version, heard_at }| {
                    format!(
                        "producer group ({group}) instance : clientId={client_id},remoteIP={address}, \
                         language={language}, version={version}, lastUpdateTimestamp={heard_at}"
                    )
                }))
            })
        })
    }
}

#[derive(Debug, clap::Args)]
pub struct Consumers {
    /// The group
    #[arg(short = 'g', long = "consumerGroup")]
    group: GroupName,
    /// Ask only this broker, as host:port
    #[arg(short = 'b', long = "brokerAddr")]
    address: Option<String>,
}

impl Consumers {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        out.report(admin.membership(&self.group, self.address.as_deref()).await?, print_membership)
    }
}

fn print_membership(
    out: &mut Text<'_>,
    Membership { members, views }: &Membership,
) -> io::Result<()> {
    let rows =
        members.values().map(|m| row![m.client_id, m.address, m.language, version_name(m.version)]);
    out.table(&["ClientId", "ClientAddr", "Language", "Version"], rows)?;
    let subscriptions = views.values().flat_map(|view| view.subscriptions.values());
    let rows: BTreeSet<_> = subscriptions.map(|s| row![s.topic, s.expression]).collect();
    out.section("Below is subscription:", &["Topic", "SubExpression"], rows)?;
    if let Some(first) = views.values().next() {
        out.line("")?;
        out.line(format_args!("ConsumeType: {}", first.consume_type.name()))?;
        out.line(format_args!("MessageModel: {}", first.model.name()))?;
        out.line(format_args!("ConsumeFromWhere: {}", first.consume_from.name()))?;
    }
    print_conflicts_and_locks(views, out)
}

/// `views` is by broker. Only Apogee's brokers report either.
pub(super) fn print_conflicts_and_locks(
    views: &BTreeMap<String, members::Consumers>,
    out: &mut Text<'_>,
) -> io::Result<()> {
    let conflicts = views.values().flat_map(|view| &view.conflicts);
    let sides =
        conflicts.flat_map(|conflict| conflict.sides.iter().map(|side| (&conflict.topic, side)));
    let rows: BTreeSet<_> = sides
        .flat_map(|(topic, side)| {
            let expression = side.expression.as_deref().unwrap_or("(not subscribed)");
            side.client_ids.iter().map(move |client| row![topic, client, expression])
        })
        .collect();
    let heading =
        "Subscription conflict: the members disagree, so messages may be skipped or left waiting";
    out.section(heading, &["Topic", "ClientId", "SubExpression"], rows)?;

    let rows = views.iter().flat_map(|(broker, view)| {
        view.locks.iter().map(move |lock| {
            row![lock.topic, broker, lock.queue, lock.client_id, age(lock.held_millis)]
        })
    });
    out.section("Queue locks:", &["Topic", "Broker Name", "QID", "Holder", "Held For"], rows)
}

#[test]
fn conflicts_are_listed_once_and_locks_per_broker() {
    let view = br#"{"connectionSet":[],"subscriptionTable":{},"consumeType":1,"messageModel":1,
        "subscriptionConflicts":[{"topic":"t","sides":[{"expression":"a","clientIds":["x"]},{"clientIds":["y"]}]}],
        "queueLocks":[{"topic":"t","queueId":3,"clientId":"x","heldMillis":61000}]}"#;
    let view: members::Consumers = apogee_remoting::json::from_slice(view).unwrap();
    let mut text = Vec::new();
    let views = [("b1".into(), view.clone()), ("b2".into(), view)].into();
    print_conflicts_and_locks(&views, &mut Text(&mut text)).unwrap();
    let rows = str::from_utf8(&text).unwrap().lines().filter(|line| line.starts_with("t "));
    let rows: Vec<_> =
        rows.map(|row| row.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    assert_eq!(rows, ["t x a", "t y (not subscribed)", "t b1 3 x 1m1s", "t b2 3 x 1m1s"]);
}
