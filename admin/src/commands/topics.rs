//! `updateTopic`, `updateTopicPerm`, `deleteTopic`, `topicList`, `topicRoute` and `topicStatus`.

use apogee_common::{Permission, TopicName, TopicSettings};
use apogee_remoting::protocol::{route::Route, topics::UpdateTopic};
use clap::value_parser;

use super::{
    Error,
    flags::{Brokers, Switch},
    output::{NONE, Output, local_time, row},
};
use crate::operations::{self, Admin, PermissionChange};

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
        for address in updated.value {
            out.line(format_args!("create topic to {address} success."))?;
        }
        updated.failures.check()?;
        Ok(out.line(describe(&topic, &settings))?)
    }
}

fn describe(topic: &TopicName, settings: &TopicSettings) -> String {
    let TopicSettings { read_queues, write_queues, sys_flag, ordered, .. } = settings;
    let letter = |bit, letter| if settings.permission.allows(bit) { letter } else { '-' };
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
        for (address, PermissionChange { old, settings }) in changed.value {
            if only.is_some() && old == new {
                out.line("new perm equals to the old one!")?;
                continue;
            }
            out.line(format_args!("update topic perm from {old} to {new} in {address} success."))?;
            if only.is_some() {
                out.line(format_args!("{}.", describe(&topic, &settings)))?;
            }
        }
        Ok(changed.failures.check()?)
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
        admin.delete_topic(&cluster, &topic).await?;
        out.line(format_args!("delete topic [{topic}] from cluster [{cluster}] success."))?;
        Ok(out.line(format_args!("delete topic [{topic}] from NameServer success."))?)
    }
}

#[derive(Debug, clap::Args)]
pub struct List {
    /// Show clusters and consumer groups, and leave out retry and dead-letter topics
    #[arg(short = 'c', long = "clusterModel")]
    with_groups: bool,
}

impl List {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        let topics = admin.client().topics().await?.topics;
        if !self.with_groups {
            return Ok(topics.iter().try_for_each(|topic| out.line(topic))?);
        }
        let (mut rows, mut failure) = (Vec::new(), None::<operations::Error>);
        let names = topics.iter().filter_map(|topic| topic.parse::<TopicName>().ok());
        for topic in names.filter(|topic| topic.retry_group().is_none() && !topic.is_dead_letter())
        {
            let clusters = admin.groups_of(&topic).await?;
            for (cluster, groups) in clusters.value {
                rows.extend(groups.is_empty().then(|| row![cluster, topic]));
                rows.extend(groups.iter().map(|group| row![cluster, topic, group]));
            }
            // A broker that is down would make each further topic wait for it.
            failure = clusters.failures.check().err();
            if failure.is_some() {
                break;
            }
        }
        out.table(&["Cluster Name", "Topic", "Consumer Group"], rows)?;
        failure.map_or(Ok(()), |error| Err(error.into()))
    }
}

#[derive(Debug, clap::Args)]
pub struct ShowRoute {
    /// The topic
    #[arg(short, long)]
    topic: String,
    /// Print a table instead of JSON
    #[arg(short, long)]
    list: bool,
}

impl ShowRoute {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        let mut route = admin.client().route(&self.topic).await?;
        route.brokers.sort_by(|a, b| a.name.cmp(&b.name));
        route.queues.sort_by(|a, b| a.broker_name.cmp(&b.broker_name));
        if self.list {
            let titles =
                ["ClusterName", "BrokerName", "BrokerAddrs", "ReadQueue", "WriteQueue", "Perm"];
            return Ok(out.table(&titles, route_rows(&route))?);
        }
        Ok(format!("{:#}", serde_json::json!(route)).lines().try_for_each(|line| out.line(line))?)
    }
}

fn route_rows(route: &Route) -> Vec<Vec<String>> {
    let (mut rows, mut read, mut write) = (Vec::new(), 0, 0);
    for queues in &route.queues {
        let group = route.broker(&queues.broker_name);
        let addresses = group.iter().flat_map(|group| &group.addresses);
        let addresses: Vec<_> = addresses.map(|(id, address)| format!("{id}={address}")).collect();
        rows.push(row![
            group.map_or(NONE, |group| &group.cluster),
            queues.broker_name,
            format_args!("{{{}}}", addresses.join(", ")),
            queues.read_queues,
            queues.write_queues,
            queues.permission,
        ]);
        read += u64::from(queues.read_queues);
        write += u64::from(queues.write_queues);
    }
    rows.push(row!["Total:", route.queues.len(), "", read, write]);
    rows
}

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
        let stats = admin.topic_stats(&self.topic, self.cluster.as_deref()).await?;
        let rows = stats.value.queues.iter().map(|(queue, stats)| {
            let updated =
                (stats.last_stored_millis > 0).then(|| local_time(stats.last_stored_millis));
            row![
                queue.broker_name,
                queue.queue,
                stats.min_offset,
                stats.max_offset,
                updated.unwrap_or_default()
            ]
        });
        out.table(&["Broker Name", "QID", "Min Offset", "Max Offset", "Last Updated"], rows)?;
        out.line("")?;
        out.line(format_args!("Topic Put TPS: {:.2}", stats.value.sends_per_second))?;
        Ok(stats.failures.check()?)
    }
}
