//! Where topics and brokers are, as the name servers last said. No message waits for a renewal.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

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

pub struct Route {
    /// In the order of the brokers' names.
    pub queues: Vec<RouteQueues>,
    /// The brokers and queue counts of `orderTopicConf`, which hold while a broker is away.
    pub fixed: Vec<(String, u32)>,
}

#[derive(Default)]
pub struct Routes {
    /// Each with when it was last asked for.
    topics: Mutex<HashMap<TopicName, (Arc<Route>, Instant)>>,
    groups: Mutex<HashMap<String, Arc<BrokerGroup>>>,
}

impl Entry {
    pub async fn route(&self, topic: &TopicName) -> Result<Arc<Route>, Status> {
        self.route_renewed_after(RENEWAL_PERIOD, topic).await
    }

    pub async fn route_renewed_after(
        &self,
        age: Duration,
        topic: &TopicName,
    ) -> Result<Arc<Route>, Status> {
        if let Some((route, asked_at)) = self.routes.topics.lock().get_mut(topic) {
            if asked_at.elapsed() >= age {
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
    pub async fn fresh_route(&self, topic: &TopicName) -> Result<Arc<Route>, Status> {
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
        let mut names = Vec::from_iter(route.queues.iter().map(|it| &*it.broker_name));
        names.sort_by_key(|&name| Some(name) != self.config.own_group.as_deref());
        names
    }
}

impl Routes {
    async fn fetch(&self, cluster: &Client, topic: &TopicName) -> Result<Arc<Route>, Status> {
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
        let fixed = fixed_queues(route.ordered_queues.as_deref().unwrap_or_default());
        let (route, mut topics) =
            (Arc::new(Route { queues: route.queues, fixed }), self.topics.lock());
        if topics.len() == topics.capacity() {
            topics.retain(|_, (_, asked_at)| asked_at.elapsed() < MAX_DISUSE);
        }
        topics.insert(topic.clone(), (route.clone(), Instant::now()));
        Ok(route)
    }
}

/// From `broker-a:8;broker-b:8`.
fn fixed_queues(text: &str) -> Vec<(String, u32)> {
    let read = |part: &str| {
        let (broker, count) = part.split_once(':')?;
        Some((broker.trim().into(), count.trim().parse::<u16>().ok()?.into()))
    };
    BTreeMap::from_iter(text.split(';').filter_map(read)).into_iter().collect()
}

pub fn readable(queues: &RouteQueues) -> u32 {
    if queues.permission.allows(Permission::READ) { queues.read_queues } else { 0 }
}

pub fn writable(queues: &RouteQueues) -> u32 {
    if queues.permission.allows(Permission::WRITE) { queues.write_queues } else { 0 }
}

#[cfg(test)]
mod tests {
    #[test]
    fn fixed_queues_are_in_the_order_of_their_brokers() {
        let queues = super::fixed_queues("broker-b:4; broker-a:8;");
        assert_eq!(queues, [("broker-a".into(), 8), ("broker-b".into(), 4)]);
    }
}
