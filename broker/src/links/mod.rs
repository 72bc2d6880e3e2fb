//! This broker's end of the links between clusters. `apogee-replicator` has the mechanism.
//!
//! - `outbound`: keeping a link running for each topic and remote that the policies name.
//! - `inbound`: taking what other clusters send.
//! - `status`: what operators are shown.

mod inbound;
mod outbound;
mod status;

use std::sync::Arc;

use apogee_common::{ClusterName, Timestamp, TopicName, namespace_of};
use apogee_replicator::{Fault, wire::WireError};
use apogee_store::{Store, WriteError};

use crate::{
    config::BrokerConfig,
    groups::{GroupError, Groups, Holders},
    lifetimes::Lifetimes,
    produce::{Produce, SendError},
    timers::{TimerError, Timers},
    topics::{TopicError, Topics},
    traffic::Traffic,
};

#[derive(Debug, thiserror::Error)]
pub enum LinkError {
    #[error("this is cluster {0}, and a link must come to it from another")]
    Misdirected(String),
    #[error("the batch does not follow on what this broker has of its queue")]
    OutOfOrder,
    #[error("the queue takes no copies")]
    Closed,
    #[error(
        "topic {0} is being copied to cluster {1}; stop that first with mqadmin setPolicy -t {0} replicationClusters=none"
    )]
    Outbound(TopicName, ClusterName),
    #[error(
        "cluster {1} is copying topic {0} here and would create it again; stop that there with mqadmin setPolicy -t {0} \
         replicationClusters=none, and wait 5 s"
    )]
    Inbound(TopicName, ClusterName),
    #[error(transparent)]
    Wire(#[from] WireError),
    #[error(transparent)]
    Fault(#[from] Fault),
    #[error(transparent)]
    Topic(#[from] TopicError),
    #[error(transparent)]
    Group(#[from] GroupError),
    #[error(transparent)]
    Send(#[from] SendError),
    #[error(transparent)]
    Timer(#[from] TimerError),
    #[error(transparent)]
    Write(#[from] WriteError),
}

pub struct Links {
    pub store: Arc<Store>,
    pub config: Arc<BrokerConfig>,
    pub topics: Arc<Topics>,
    pub groups: Arc<Groups>,
    pub holders: Arc<Holders>,
    pub produce: Arc<Produce>,
    pub timers: Arc<Timers>,
    pub lifetimes: Arc<Lifetimes>,
    pub traffic: Arc<Traffic>,
}

impl Links {
    pub fn check_deletable(&self, name: &str) -> Result<(), LinkError> {
        let is_doomed = self.topics.catalog.book().catalog.deleted.contains(namespace_of(name));
        let Some(topic) = self.store.topic(name).filter(|_| !is_doomed) else { return Ok(()) };
        if let Some(outlet) =
            self.topics.catalog.rules(&topic).as_ref().and_then(|it| it.outlets.first())
        {
            return Err(LinkError::Outbound(topic.name.clone(), outlet.remote.clone()));
        }
        let mut flows = self.traffic.links.of(topic.id).into_iter();
        let inbound = flows.find(|(_, flow)| flow.inbound_since(Timestamp::now()).is_some());
        inbound.map_or(Ok(()), |(remote, _)| Err(LinkError::Inbound(topic.name.clone(), remote)))
    }
}
