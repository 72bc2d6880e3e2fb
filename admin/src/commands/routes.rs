//! `topicList`, `topicRoute`, `topicClusterList` and `allocateMQ`.

use apogee_common::TopicName;
use apogee_remoting::protocol::route::Route;
use clap::builder::NonEmptyStringValueParser;
use serde_json::json;

use super::{
    Error,
    output::Output,
    text::{NONE, row},
};
use crate::operations::{Admin, TopicUse};

#[derive(Debug, clap::Args)]
pub struct List {
    /// Show clusters and consumer groups, and leave out retry and dead-letter topics
    #[arg(short = 'c', long = "clusterModel")]
    with_groups: bool,
}

impl List {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        if !self.with_groups {
            let topics = admin.topic_names().await?;
            return out.show(&topics, |out| out.lines(&topics));
        }
        out.report(admin.topic_uses().await?, |out, uses| {
            let rows = uses.iter().flat_map(|TopicUse { cluster, topic, groups }| {
                let rows = groups.iter().map(move |group| row![cluster, topic, group]);
                rows.chain(groups.is_empty().then(|| row![cluster, topic]))
            });
            out.table(&["Cluster Name", "Topic", "Consumer Group"], rows)
        })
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
        let mut route = admin.route(&self.topic).await?;
        route.brokers.sort_by(|a, b| a.name.cmp(&b.name));
        route.queues.sort_by(|a, b| a.broker_name.cmp(&b.broker_name));
        let titles =
            ["ClusterName", "BrokerName", "BrokerAddrs", "ReadQueue", "WriteQueue", "Perm"];
        out.show(&route, |out| {
            if self.list { out.table(&titles, route_rows(&route)) } else { out.json(&route) }
        })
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
pub struct Clusters {
    /// The topic
    #[arg(short, long)]
    topic: TopicName,
}

impl Clusters {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        let clusters = admin.clusters_of(&self.topic).await?;
        out.show(&clusters, |out| out.lines(&clusters))
    }
}

#[derive(Debug, clap::Args)]
pub struct Allocate {
    /// The topic
    #[arg(short, long)]
    topic: TopicName,
    /// The members, joined by ','
    #[arg(short = 'i', long = "ipList", value_delimiter = ',', required = true)]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    members: Vec<String>,
}

impl Allocate {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        let shares = json!({ "result": admin.allocate(&self.topic, &self.members).await? });
        out.show(&shares, |out| out.line(&shares))
    }
}
