//! `updateSubGroup`, `setConsumeMode` and `consumerConnection`.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
};

use apogee_common::{GroupName, GroupSettings, TopicName};
use apogee_remoting::protocol::{
    groups::GroupConfig,
    members::Consumers,
    pop::{ConsumeMode, SetConsumeMode},
};

use super::{
    Error,
    flags::{Brokers, Switch},
    output::{Output, age, row, version_name},
};
use crate::operations::Admin;

#[derive(Debug, clap::Args)]
pub struct Update {
    #[command(flatten)]
    brokers: Brokers,
    /// The group
    #[arg(short = 'g', long = "groupName")]
    group: GroupName,
    /// Whether it may consume
    #[arg(short = 's', long = "consumeEnable", default_value = "true")]
    consume: Switch,
    /// Whether it may consume from the oldest message
    #[arg(short = 'm', long = "consumeFromMinEnable", default_value = "false")]
    consume_from_min: Switch,
    /// Whether it may consume in broadcast mode
    #[arg(short = 'd', long = "consumeBroadcastEnable", default_value = "false")]
    broadcast: Switch,
    /// Whether it consumes in order
    #[arg(short = 'o', long = "consumeMessageOrderly", default_value = "false")]
    ordered: Switch,
    /// Queues of its retry topic
    #[arg(short = 'q', long = "retryQueueNums", default_value_t = 1)]
    retry_queues: u32,
    /// Retries before a message is dead-lettered
    #[arg(
        short = 'r',
        long = "retryMaxTimes",
        default_value_t = 16,
        allow_negative_numbers = true
    )]
    max_retries: i32,
    /// The back-off between retries, as JSON
    #[arg(short = 'p', long = "groupRetryPolicy", value_parser = str::parse::<serde_json::Value>)]
    retry_policy: Option<serde_json::Value>,
    /// The replica to read from
    #[arg(short = 'i', long = "brokerId", default_value_t = 0)]
    broker_id: u64,
    /// The replica to read from when far behind
    #[arg(short = 'w', long = "whichBrokerWhenConsumeSlowly", default_value_t = 1)]
    broker_id_when_slow: u64,
    /// Whether members are told when one joins or leaves
    #[arg(short = 'a', long = "notifyConsumerIdsChanged", default_value = "true")]
    notify_members: Switch,
    /// Attributes to set and remove, as +key=value,-key
    #[arg(long, value_delimiter = ',', allow_hyphen_values = true)]
    attributes: Vec<String>,
}

impl Update {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        let changes = self.attributes.iter().filter(|change| !change.is_empty());
        let changes = changes.map(|change| change.split_once('=').unwrap_or((change, "")));
        let settings = GroupSettings {
            consume: self.consume.0,
            consume_from_min: self.consume_from_min.0,
            broadcast: self.broadcast.0,
            ordered: self.ordered.0,
            notify_members: self.notify_members.0,
            retry_queues: self.retry_queues,
            max_retries: self.max_retries,
            retry_policy: self.retry_policy.map(|policy| policy.to_string()),
            broker_id: self.broker_id,
            broker_id_when_slow: self.broker_id_when_slow,
            attributes: changes.map(|(key, value)| (key.into(), value.into())).collect(),
            ..GroupSettings::default()
        };
        let config = GroupConfig::new(self.group, &settings);
        let updated = admin.update_group(&self.brokers.scope(), &config).await?;
        for address in updated.value {
            out.line(format_args!("create subscription group to {address} success."))?;
        }
        updated.failures.check()?;
        let fields = serde_json::json!(config);
        let fields =
            fields.as_object().into_iter().flatten().map(|(key, value)| match value.as_str() {
                Some(text) => format!("{key}={text}"),
                None => format!("{key}={value}"),
            });
        Ok(out.line(format_args!(
            "SubscriptionGroupConfig{{{}}}",
            fields.collect::<Vec<_>>().join(", ")
        ))?)
    }
}

#[derive(Debug, clap::Args)]
pub struct SetMode {
    #[command(flatten)]
    brokers: Brokers,
    /// The topic
    #[arg(short = 't', long = "topicName")]
    topic: TopicName,
    /// The group
    #[arg(short = 'g', long = "groupName")]
    group: GroupName,
    /// PULL or POP
    #[arg(short, long, value_parser = consume_mode)]
    mode: ConsumeMode,
    /// With how many other members each shares its queues when it pops; 0 or less for all
    #[arg(short = 'q', long = "popShareQueueNum", default_value_t = 0)]
    #[arg(allow_negative_numbers = true)]
    share: i32,
}

fn consume_mode(text: &str) -> Result<ConsumeMode, &'static str> {
    let mut modes = [ConsumeMode::Pull, ConsumeMode::Pop].into_iter();
    modes.find(|mode| mode.name().eq_ignore_ascii_case(text)).ok_or("expected PULL or POP")
}

impl SetMode {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        let Self { brokers, topic, group, mode, share } = self;
        let request = SetConsumeMode { topic: topic.clone(), group: group.clone(), mode, share };
        let changed = admin.set_consume_mode(&brokers.scope(), &request).await?;
        for address in changed.value {
            out.line(format_args!("set consume mode to {address} success."))?;
        }
        changed.failures.check()?;
        let mode = mode.name();
        Ok(out.line(format_args!(
            "topic[{topic}] group[{group}] consume mode[{mode}] popShareQueueNum[{share}]"
        ))?)
    }
}

#[derive(Debug, clap::Args)]
pub struct Connections {
    /// The group
    #[arg(short = 'g', long = "consumerGroup")]
    group: GroupName,
    /// Ask only this broker, as host:port
    #[arg(short = 'b', long = "brokerAddr")]
    address: Option<String>,
}

impl Connections {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        let (views, outcome) = match self.address {
            Some(address) => {
                let view = admin.client().broker(&address).consumers(&self.group).await?;
                (view.map(|view| (address, view)).into_iter().collect(), Ok(()))
            }
            None => {
                let report = admin.group_report(&self.group, None, None).await?;
                (report.value.consumers, report.failures.check())
            }
        };
        let Some(first) = views.values().next() else {
            outcome?;
            return Err(Error::Offline(self.group));
        };
        // A member has a connection to each broker; one of them stands for all.
        let connections = views.values().rev().flat_map(|view| &view.connections);
        let members: BTreeMap<_, _> =
            connections.map(|member| (&member.client_id, member)).collect();
        let rows = members
            .values()
            .map(|m| row![m.client_id, m.address, m.language, version_name(m.version)]);
        out.table(&["ClientId", "ClientAddr", "Language", "Version"], rows)?;
        let subscriptions = views.values().flat_map(|view| view.subscriptions.values());
        let rows: BTreeSet<_> = subscriptions.map(|s| row![s.topic, s.expression]).collect();
        out.section("Below is subscription:", &["Topic", "SubExpression"], rows)?;
        out.line("")?;
        out.line(format_args!("ConsumeType: {}", first.consume_type.name()))?;
        out.line(format_args!("MessageModel: {}", first.model.name()))?;
        out.line(format_args!("ConsumeFromWhere: {}", first.consume_from.name()))?;
        print_conflicts_and_locks(&views, out)?;
        Ok(outcome?)
    }
}

/// `views` is by broker. Only Apogee's brokers report either.
pub(super) fn print_conflicts_and_locks(
    views: &BTreeMap<String, Consumers>,
    out: &mut Output<'_>,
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
    let view: Consumers = apogee_remoting::json::from_slice(view).unwrap();
    let mut text = Vec::new();
    let views = [("b1".into(), view.clone()), ("b2".into(), view)].into();
    print_conflicts_and_locks(&views, &mut Output(&mut text)).unwrap();
    let rows = str::from_utf8(&text).unwrap().lines().filter(|line| line.starts_with("t "));
    let rows: Vec<_> =
        rows.map(|row| row.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    assert_eq!(rows, ["t x a", "t y (not subscribed)", "t b1 3 x 1m1s", "t b2 3 x 1m1s"]);
}
