//! Operations on a cluster, as methods of [`Admin`].

mod brokers;
mod controllers;
mod groups;
mod masters;
mod messages;
mod name_servers;
mod offsets;
mod retries;
mod timers;
mod topics;
mod transactions;

use std::time::Duration;

use apogee_client::{Broker, Client};
use apogee_common::{GroupName, TopicName};
use apogee_remoting::protocol::route::BrokerGroup;
pub use brokers::{BrokerReport, Scope};
pub use controllers::Controllers;
use futures_util::future::join_all;
pub use groups::{GroupReport, Oldest, in_flight, lag};
pub use masters::{Listing, MAX_LISTED};
pub use messages::{KeyQuery, Reader, Selection};
pub use timers::TimerChange;
pub use topics::PermissionChange;

/// The group that every broker has for tools to read with.
pub const TOOLS_GROUP: &str = "TOOLS_CONSUMER";
const CALL_LIMIT: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Client(#[from] apogee_client::Error),
    #[error("there is no cluster {name:?}; the name server knows {known:?}")]
    NoCluster { name: String, known: Vec<String> },
    #[error("the broker {0} has no master")]
    NoMaster(String),
    #[error("{address} is not a master that holds the topic {topic}")]
    NotMaster { address: String, topic: TopicName },
    #[error("{0}: this node of the controller knows no leader")]
    NoLeader(String),
    #[error("the controller knows none of the brokers {0:?}")]
    NotControlled(Vec<String>),
    #[error("{name_server} knows no broker {broker:?}")]
    NoBroker { name_server: String, broker: String },
    #[error("the topic {0} has no readable queue that fits")]
    NoQueue(TopicName),
    #[error("the group {0} has no progress and no connected member")]
    NoGroup(GroupName),
    #[error("no broker named {broker:?} holds the topic {topic}")]
    NotHeld { topic: TopicName, broker: String },
    #[error("no pending message matches {0:?}")]
    NoTimer(String),
    #[error("{0} had fired or been cancelled meanwhile")]
    TimersGone(u64),
    #[error("{0} more match and are unchanged; a broker lists at most {MAX_LISTED} at a time")]
    TimersLeft(u64),
    #[error("no undecided transaction has the id {0:?}")]
    NoTransaction(String),
    #[error("{0:?} is not among the oldest {MAX_LISTED} transactions; give its offset id")]
    TransactionUnlisted(String),
    #[error("several transactions have that id; give one of the offset ids {}", .0.join(", "))]
    SeveralTransactions(Vec<String>),
    #[error("{}", .0.iter().map(Self::to_string).collect::<Vec<_>>().join("; "))]
    Several(Vec<Self>),
}

/// What several servers answered. One that fails does not hide the others.
#[must_use]
#[derive(Debug, Default)]
pub struct Partial<T> {
    pub value: T,
    pub failures: Failures,
}

/// Each with the address of the server that gave it.
pub type Answers<T> = Partial<Vec<(String, T)>>;

#[must_use]
#[derive(Debug, Default)]
pub struct Failures(Vec<Error>);

impl Failures {
    pub fn append(&mut self, more: Self) {
        self.0.extend(more.0);
    }

    pub fn check(self) -> Result<(), Error> {
        if self.0.is_empty() { Ok(()) } else { Err(Error::Several(self.0)) }
    }
}

impl<T> Partial<T> {
    fn map<U>(self, change: impl FnOnce(T) -> U) -> Partial<U> {
        Partial { value: change(self.value), failures: self.failures }
    }
}

/// Runs the calls side by side. The answers keep the calls' order.
async fn gather<T>(
    calls: impl IntoIterator<Item: Future<Output = Result<T, Error>>>,
) -> Partial<Vec<T>> {
    let mut all = Partial { value: Vec::new(), failures: Failures::default() };
    for outcome in join_all(calls).await {
        match outcome {
            Ok(answer) => all.value.push(answer),
            Err(error) => all.failures.0.push(error),
        }
    }
    all
}

pub struct Admin {
    client: Client,
}

impl Admin {
    pub fn new(name_servers: Vec<String>) -> Self {
        Self { client: Client::new(name_servers, CALL_LIMIT) }
    }

    pub fn with_dialer(self, dialer: apogee_remoting::Dialer) -> Self {
        Self { client: self.client.with_dialer(dialer) }
    }

    /// For what takes a single call: routes, topic lists, sends.
    pub fn client(&self) -> &Client {
        &self.client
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

    /// The broker groups that hold a topic, within one cluster if that is given.
    async fn brokers_of(
        &self,
        topic: &TopicName,
        cluster: Option<&str>,
    ) -> Result<Vec<BrokerGroup>, Error> {
        let mut holders = self.client.route(topic).await?.brokers;
        holders.retain(|group| cluster.is_none_or(|cluster| cluster == group.cluster));
        if holders.is_empty() { Err(Error::NoQueue(topic.clone())) } else { Ok(holders) }
    }
}
