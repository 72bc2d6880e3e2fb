//! Where topics and brokers are, as the name servers last said. No message waits for a renewal.

use std::{sync::Arc, time::Duration};

use apogee_client::{Client, Error, Failure};
use apogee_common::{Permission, TopicName};
use apogee_remoting::protocol::{
    route::{BrokerGroup, RouteQueues},
    status,
};
use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{
    Entry,
    proto::{Code, Status},
};

const RENEWAL_PERIOD: Duration = Duration::from_secs(2);
/// SDKs ask for the routes that they use every 30 s.
const MAX_DISUSE: Duration = Duration::from_secs(300);

/// A topic's queues, in the order of the brokers' names.
pub type Route = Arc<[RouteQueues]>;

#[derive(Default)]
pub struct Routes {
    /// Each with when it was last asked for.
    topics: Mutex<HashMap<TopicName, (Route, Instant)>>,
    groups: Mutex<HashMap<String, Arc<BrokerGroup>>>,
}

impl Entry {
    pub async fn route(&self, topic: &TopicName) -> Result<Route, Status> {
        if let Some((route, asked_at)) = self.routes.topics.lock().get_mut(topic) {
            if asked_at.elapsed() >= RENEWAL_PERIOD {
                *asked_at = Instant::now();
                let (routes, cluster) = (self.routes.clone(), self.host.cluster());
                let topic = topic.clone();
                tokio::spawn(async move { routes.fetch(&cluster, &topic).await });
            }
            return Ok(route.clone());
        }
        Box::pin(self.fresh_route(topic)).await
    }

    /// The last one, if no name server answers.
    pub async fn fresh_route(&self, topic: &TopicName) -> Result<Route, Status> {
        self.routes.fetch(&self.host.cluster(), topic).await
    }

    /// The replicas of a broker that has this topic.
    pub async fn group(&self, topic: &TopicName, name: &str) -> Result<Arc<BrokerGroup>, Status> {
        self.route(topic).await?;
        self.routes.groups.lock().get(name).cloned().ok_or_else(|| {
            Status::new(Code::HaNotAvailable, format_args!("no route has the broker {name:.255}"))
        })
    }

    /// The names of a route's brokers, this one first.
    pub fn nearest_first<'a>(&self, route: &'a Route) -> Vec<&'a str> {
        let mut names = Vec::from_iter(route.iter().map(|it| &*it.broker_name));
        names.sort_by_key(|&name| Some(name) != self.config.own_group.as_deref());
        names
    }
}

impl Routes {
    async fn fetch(&self, cluster: &Client, topic: &TopicName) -> Result<Route, Status> {
        let mut route = match cluster.route(topic).await {
            Ok(route) => route,
            Err(Error::Server {
                failure: Failure::Refused { code: status::NO_TOPIC, .. }, ..
            }) => {
                self.topics.lock().remove(topic);
                let cause =
                    format_args!("no broker has the topic {topic}; see mqadmin updateTopic");
                return Err(Status::new(Code::TopicNotFound, cause));
            }
            Err(error) => {
                let last = self.topics.lock().get(topic).map(|(route, _)| route.clone());
                return last.ok_or_else(|| Status::new(Code::HaNotAvailable, error));
            }
        };
        self.groups.lock().extend(route.brokers.into_iter().map(|it| (it.name.clone(), it.into())));
        route.queues.sort_by(|a, b| a.broker_name.cmp(&b.broker_name));
        let (route, mut topics) = (Route::from(route.queues), self.topics.lock());
        if topics.len() == topics.capacity() {
            topics.retain(|_, (_, asked_at)| asked_at.elapsed() < MAX_DISUSE);
        }
        topics.insert(topic.clone(), (route.clone(), Instant::now()));
        Ok(route)
    }
}

pub fn readable(queues: &RouteQueues) -> u32 {
    if queues.permission.allows(Permission::READ) { queues.read_queues } else { 0 }
}

pub fn writable(queues: &RouteQueues) -> u32 {
    if queues.permission.allows(Permission::WRITE) { queues.write_queues } else { 0 }
}
