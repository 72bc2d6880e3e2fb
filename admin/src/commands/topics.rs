//! `updateTopic`, `updateTopicPerm` and `deleteTopic`.

use apogee_common::{Permission, TopicName, TopicSettings};
use apogee_remoting::protocol::topics::{TopicConfig, UpdateTopic};
use clap::value_parser;

use super::{
    Error,
    flags::{Brokers, Switch},
    output::Output,
};
use crate::operations::{Admin, PermissionChange};

const QUEUES: std::ops::RangeInclusive<i64> = 0..=TopicSettings::MAX_QUEUES as i64;

#[derive(Debug, clap::Args)]
pub struct Update {
    #[command(flatten)]
    brokers: Brokers,
    /// The topic
    #[arg(short, long)]
    topic: TopicName,
    /// Queues that consumers read, on each broker
    #[arg(short = 'r', long = "readQueueNums", default_value_t = 8, value_parser = value_parser!(u32).range(QUEUES))]
    read_queues: u32,
    /// Queues that producers write, on each broker
    #[arg(short = 'w', long = "writeQueueNums", default_value_t = 8, value_parser = value_parser!(u32).range(QUEUES))]
    write_queues: u32,
    /// The sum of 4 (read), 2 (write) and 1 (inherit)
    #[arg(short, long, default_value_t = 6, value_parser = value_parser!(u8).range(0..=7))]
    perm: u8,
    /// Also record the queues on the name servers, for strict ordering
    #[arg(short, long, default_value = "false")]
    order: Switch,
    /// Set the topic's unit flag
    #[arg(short, long, default_value = "false")]
    unit: Switch,
    /// Set the topic's unit subscription flag
    #[arg(short = 's', long = "hasUnitSub", default_value = "false")]
    unit_subscription: Switch,
    /// Attributes to set and remove, as +key=value,-key
    #[arg(short, long, allow_hyphen_values = true)]
    attributes: Option<String>,
}

impl Update {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        let Self { topic, read_queues, write_queues, perm, order: Switch(ordered), .. } = self;
        let sys_flag = i32::from(self.unit.0) | i32::from(self.unit_subscription.0) << 1;
        let plain = TopicSettings::new(read_queues, Permission(perm));
        let settings = TopicSettings { write_queues, sys_flag, ordered, ..plain };
        let request = UpdateTopic {
            attribute_changes: self.attributes.unwrap_or_default(),
            ..UpdateTopic::new(topic.clone(), &settings)
        };
        let updated = admin.update_topic(&self.brokers.scope(), &request).await?;
        let summary = describe(&TopicConfig::new(&topic, &settings));
        out.changed(updated, |at| format!("create topic to {at} success."), Some(summary))
    }
}

fn describe(config: &TopicConfig) -> String {
    let TopicConfig { topic, read_queues, write_queues, sys_flag, ordered, .. } = config;
    let letter = |bit, letter| if config.permission.allows(bit) { letter } else { '-' };
    let perm = String::from_iter([
        letter(Permission::READ, 'R'),
        letter(Permission::WRITE, 'W'),
        letter(Permission::INHERIT, 'X'),
    ]);
    format!(
        "TopicConfig [topicName={topic}, readQueueNums={read_queues}, \
         writeQueueNums={write_queues}, perm={perm}, topicSysFlag={sys_flag}, order={ordered}]"
    )
}

#[derive(Debug, clap::Args)]
pub struct UpdatePermission {
    /// One master, as host:port
    #[arg(short = 'b', long = "brokerAddr")]
    address: Option<String>,
    /// Every master of this cluster that holds the topic
    #[arg(short = 'c', long = "clusterName", required_unless_present = "address")]
    cluster: Option<String>,
    /// The topic
    #[arg(short, long)]
    topic: TopicName,
    /// The sum of 4 (read), 2 (write) and 1 (inherit)
    #[arg(short, long, value_parser = value_parser!(u8).range(0..=7))]
    perm: u8,
}

impl UpdatePermission {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        let (topic, new) = (self.topic, Permission(self.perm));
        let (cluster, only) = (self.cluster.as_deref(), self.address.as_deref());
        let changed = admin.set_topic_permission(&topic, new, cluster, only).await?;
        out.report(changed, |out, changed| {
            changed.iter().try_for_each(|(address, PermissionChange { old, config })| {
                if only.is_some() && *old == new {
                    return out.line("new perm equals to the old one!");
                }
                out.line(format_args!(
                    "update topic perm from {old} to {new} in {address} success."
                ))?;
                out.lines(only.map(|_| format!("{}.", describe(config))))
            })
        })
    }
}

#[derive(Debug, clap::Args)]
pub struct Delete {
    /// The topic
    #[arg(short, long)]
    topic: TopicName,
    /// The cluster to delete it from
    #[arg(short = 'c', long = "clusterName")]
    cluster: String,
}

impl Delete {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        let Self { topic, cluster } = self;
        out.show(&admin.delete_topic(&cluster, &topic).await?, |out| {
            out.line(format_args!("delete topic [{topic}] from cluster [{cluster}] success."))?;
            out.line(format_args!("delete topic [{topic}] from NameServer success."))
        })
    }
}
