//! Operations on a cluster, as methods of [`Admin`]. What they return can be serialised.

mod accounts;
mod amending;
mod answers;
mod balance;
mod brokers;
mod browsing;
mod catalog;
mod clients;
mod controllers;
mod diagnosis;
mod doctor;
mod draining;
mod error;
mod export;
mod groups;
mod links;
mod lookup;
mod masters;
mod messages;
mod name_servers;
mod offsets;
mod orphans;
mod overview;
mod policies;
mod progress;
mod retries;
mod sending;
mod story;
mod tenants;
mod timers;
mod topics;
mod traces;
mod traffic;
mod transactions;

use std::time::Duration;

pub use accounts::Admission;
pub use amending::{GroupAmendment, TopicAmendment};
use answers::gather;
pub use answers::{Answers, Changed, Failures, Named, Partial};
use apogee_client::{Broker, Client};
use apogee_common::TopicName;
use apogee_remoting::Dialer;
use apogee_remoting::protocol::{
    route::{BrokerGroup, Route},
    status,
};
pub use balance::Switch;
pub use brokers::{BrokerConfig, BrokerReport, Scope};
pub use browsing::{Search, TopicDetail, TopicKind, TopicRow};
pub use catalog::{Applied, Snapshot};
pub use clients::{MemberStatus, Membership};
pub use controllers::Controllers;
pub use diagnosis::{Blockage, Diagnosis, Reason};
pub use doctor::{Finding, Severity, Thresholds};
pub use error::{Error, Suggestion};
pub use export::{Configs, Metadata, MetadataParts};
use futures_util::{StreamExt, stream};
pub use groups::{Deleted, GroupOnBroker};
pub use links::{LinkReport, QueueReport, RemoteChange};
pub use lookup::{KeyQuery, Track};
pub use masters::{Listing, MAX_LISTED};
pub use messages::{MessageView, Reader, Selection};
pub use offsets::Position;
pub use orphans::{Cleaning, Found};
pub use overview::{GroupOverview, Load, ReplicaOverview, Vitals};
pub use policies::{Level, SchemaVersion};
pub use progress::{GroupProgress, GroupReport, GroupSummary, Oldest, Owner, in_flight, lag};
pub use sending::{Probe, Probes, Sent};
pub use story::Explanation;
pub use tenants::{Removed, TenantChange};
pub use timers::TimerChange;
pub use topics::{PermissionChange, TopicStatus, TopicUse};
pub use traces::TraceStep;
pub use traffic::{Flow, GroupTraffic, Traffic};

pub const TOOLS_GROUP: &str = apogee_common::GroupName::TOOLS;
pub const TRACE_TOPIC: &str = "RMQ_SYS_TRACE_TOPIC";
/// For how many time limits a server that has let one pass is taken for dead.
const SILENCE_LIMITS: u32 = 6;
/// How many topics, groups or members are worked on at once.
const PARALLEL: usize = 8;

/// How far a long operation has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Progress {
    /// What is counted, in the plural.
    pub unit: &'static str,
    pub done: u64,
    pub total: u64,
}

pub struct Admin {
    client: Client,
    limit: Duration,
    watcher: Box<dyn Fn(Progress) + Send + Sync>,
}

impl Admin {
    /// `limit` bounds each connect and each call.
    pub fn new(name_servers: Vec<String>, limit: Duration) -> Self {
        let client = Client::new(name_servers, limit).shunning_the_silent(limit * SILENCE_LIMITS);
        Self { client, limit, watcher: Box::new(|_| {}) }
    }

    pub fn watched_by(self, watcher: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        Self { watcher: Box::new(watcher), ..self }
    }

    pub fn with_dialer(self, dialer: Dialer) -> Self {
        Self { client: self.client.with_dialer(dialer), ..self }
    }

    /// For the same cluster, with no connection or memory of silent servers in common.
    pub fn fork(&self, dialer: Dialer) -> Self {
        let servers = self.client.name_servers().unwrap_or_default();
        Self::new(servers.iter().map(|it| it.address().into()).collect(), self.limit)
            .with_dialer(dialer)
    }

    /// For what takes a single call: routes, topic lists, sends.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// Names the topic that was probably meant, if there is no such topic.
    pub async fn route(&self, topic: &str) -> Result<Route, Error> {
        match self.client.route(topic).await {
            Err(error) if error.code() == Some(status::NO_TOPIC) => {
                let known = self.client.topics().await.unwrap_or_default().topics;
                Err(Error::NoTopic(error, Suggestion::among(known, topic)))
            }
            route => Ok(route?),
        }
    }

    fn tell(&self, unit: &'static str, done: u64, total: u64) {
        (self.watcher)(Progress { unit, done, total });
    }

    /// Works through the items a few at a time, and tells of the progress. The results keep their order.
    async fn each<I, T>(
        &self,
        unit: &'static str,
        items: Vec<I>,
        work: impl AsyncFn(I) -> T,
    ) -> Vec<T> {
        let total = items.len() as u64;
        let results =
            stream::iter(items).map(|item| work(item)).buffered(PARALLEL).zip(stream::iter(1..));
        results.inspect(|(_, done)| self.tell(unit, *done, total)).map(|(it, _)| it).collect().await
    }

    /// The broker to read from: the master, or a slave while there is none.
    fn readable<'a>(&'a self, group: &'a BrokerGroup) -> Result<Broker<'a>, Error> {
        let address = group.any().ok_or_else(|| Error::NoMaster(group.name.clone()))?;
        Ok(self.client.broker(address))
    }

    /// The broker groups of one cluster, or of all.
    async fn brokers_in(&self, cluster: Option<&str>) -> Result<Vec<BrokerGroup>, Error> {
        let mut all = self.client.clusters().await?;
        let Some(cluster) = cluster else { return Ok(all.brokers.into_values().collect()) };
        let Some(names) = all.clusters.remove(cluster) else {
            return Err(Error::NoCluster {
                name: cluster.into(),
                known: all.clusters.into_keys().collect(),
            });
        };
        Ok(names.iter().filter_map(|name| all.brokers.remove(name)).collect())
    }

    /// All broker groups, for a list that would else look complete and empty.
    async fn some_brokers(&self) -> Result<Vec<BrokerGroup>, Error> {
        Some(self.brokers_in(None).await?).filter(|all| !all.is_empty()).ok_or(Error::NoBrokers)
    }

    /// The broker groups that hold a topic, within one cluster if that is given.
    async fn brokers_of(
        &self,
        topic: &TopicName,
        cluster: Option<&str>,
    ) -> Result<Vec<BrokerGroup>, Error> {
        let mut holders = self.route(topic).await?.brokers;
        holders.sort_by(|a, b| a.name.cmp(&b.name));
        holders.retain(|group| cluster.is_none_or(|cluster| cluster == group.cluster));
        if holders.is_empty() { Err(Error::NoQueue(topic.clone())) } else { Ok(holders) }
    }
}
