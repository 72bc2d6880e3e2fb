//! `updateSubGroup`, `deleteSubGroup`, `getConsumerConfig` and `setConsumeMode`.

use apogee_common::{GroupName, GroupSettings, TopicName};
use apogee_remoting::protocol::{
    groups::{DeleteGroup, GroupConfig},
    pop::{ConsumeMode, SetConsumeMode},
};

use super::{
    Error,
    flags::{Brokers, Switch},
    output::Output,
    text::{fields_of, pairs, plain},
};
use crate::operations::{Admin, GroupOnBroker, Scope};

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
        let summary = format!("SubscriptionGroupConfig{{{}}}", pairs(&fields_of(&config)));
        out.changed(
            updated,
            |at| format!("create subscription group to {at} success."),
            Some(summary),
        )
    }
}

#[derive(Debug, clap::Args)]
pub struct Delete {
    #[command(flatten)]
    brokers: Brokers,
    /// The group. With -c, its retry and dead-letter topics are deleted too
    #[arg(short = 'g', long = "groupName")]
    group: GroupName,
    /// Whether its offsets go too
    #[arg(short = 'r', long = "removeOffset", default_value = "false")]
    remove_offsets: Switch,
    /// Close its members' connections
    #[arg(long)]
    force: bool,
}

impl Delete {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        let (scope, group) = (self.brokers.scope(), self.group);
        let request = DeleteGroup {
            group: group.clone(),
            clean_offsets: self.remove_offsets.0,
            disconnect: self.force,
        };
        let within = match &scope {
            Scope::Masters(cluster) => format!(" in cluster [{cluster}]"),
            _ => String::new(),
        };
        out.report(admin.delete_group(&scope, &request).await?, |out, deleted| {
            out.lines(deleted.servers.iter().map(|at| {
                format!("delete subscription group [{group}] from broker [{at}]{within} success.")
            }))?;
            out.lines(self.force.then(|| format!("Connections closed: {}", deleted.disconnected)))
        })
    }
}

#[derive(Debug, clap::Args)]
pub struct GetConfig {
    /// The group
    #[arg(short = 'g', long = "groupName")]
    group: GroupName,
}

impl GetConfig {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        out.report(admin.group_configs(&self.group).await?, |out, brokers| {
            brokers.iter().try_for_each(|GroupOnBroker { cluster, broker_name, config }| {
                out.line(format_args!("{0}{cluster}:{broker_name}{0}", "=".repeat(29)))?;
                out.lines(
                    fields_of(config).iter().map(|(key, it)| format!("{key:<40}=  {}", plain(it))),
                )
            })
        })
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
        let mode = mode.name();
        let summary =
            format!("topic[{topic}] group[{group}] consume mode[{mode}] popShareQueueNum[{share}]");
        out.changed(changed, |at| format!("set consume mode to {at} success."), Some(summary))
    }
}
