//! Telling brokers about a client, by the heartbeat that a remoting client would send.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use apogee_common::{GroupName, TopicName};
use apogee_remoting::{
    json,
    protocol::{
        code,
        members::{
            ConsumeFrom, ConsumeType, ConsumerBeat, Heartbeat, MessageModel, ProducerBeat,
            Subscription, UnregisterClient,
        },
    },
};
use futures_util::future::join_all;
use tokio::time::timeout;

use crate::{
    caller::Caller,
    lines::{Line, Target},
    proto::{self, ClientType, Code, Filter, FilterType, Outcome, Status},
};

/// One broker that does not answer must not fail an SDK's heartbeat, which gets 3 s.
pub const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Presence {
    /// It is asked about the transactions of these. As upstream, each is its own producer group.
    pub publishes: BTreeSet<TopicName>,
    pub group: Option<GroupName>,
    pub subscriptions: BTreeMap<TopicName, Filter>,
    /// The topics that it has received from.
    pub started: BTreeSet<TopicName>,
}

impl Filter {
    pub fn kind_name(&self) -> &'static str {
        if self.kind() == FilterType::Sql { "SQL92" } else { "TAG" }
    }
}

impl Presence {
    pub fn receives(&self, topic: &TopicName, filter: &Filter) -> bool {
        self.subscriptions.get(topic) == Some(filter) && self.started.contains(topic)
    }

    fn heartbeat(&self, client_id: &str) -> Option<Vec<u8>> {
        let subscription = |(topic, filter): (&TopicName, &Filter)| Subscription {
            topic: topic.to_string(),
            expression: filter.expression.clone(),
            expression_type: Some(filter.kind_name().into()),
            version: 0,
        };
        let consumer = self.group.clone().map(|group| ConsumerBeat {
            group,
            consume_type: ConsumeType::Pop,
            model: MessageModel::Clustering,
            consume_from: ConsumeFrom::Last,
            subscriptions: self.subscriptions.iter().map(subscription).collect(),
        });
        let beat = Heartbeat {
            client_id: client_id.into(),
            producers: self
                .publishes
                .iter()
                .map(|it| ProducerBeat { group: it.to_string() })
                .collect(),
            consumers: consumer.into_iter().collect(),
        };
        (beat.producers.len() + beat.consumers.len() > 0).then(|| json::to_vec(&beat))
    }
}

impl Caller {
    /// A new one starts with the client's heartbeat.
    pub async fn line(&self, target: Target<'_>) -> Result<Arc<Line>, Status> {
        let line = self.client.lines.get(target).await?;
        if !line.is_introduced.swap(true, Ordering::Relaxed) {
            Box::pin(self.introduce(&line)).await?;
        }
        Ok(line)
    }

    async fn introduce(&self, line: &Line) -> Result<(), Status> {
        let Some(beat) = self.client.presence.lock().heartbeat(&self.client.id) else {
            return Ok(());
        };
        Ok(line.connection.start(code::HEARTBEAT, &self.signed(()), &beat).await.map(drop)?)
    }

    /// Tells the brokers of the client's topics. One that misses it gets the next.
    pub async fn announce(&self) {
        let (beat, topics) = {
            let presence = self.client.presence.lock();
            let topics = presence.publishes.iter().chain(presence.subscriptions.keys());
            (presence.heartbeat(&self.client.id), Vec::from_iter(topics.cloned()))
        };
        let Some(beat) = &beat else { return };
        let tell = async |(broker, topic): (String, &TopicName)| {
            let line = self.client.lines.get(Target { topic, broker: &broker }).await?;
            line.is_introduced.store(true, Ordering::Relaxed);
            self.call(&line, (code::HEARTBEAT, (), beat), PATIENCE).await
        };
        let tell_all = async {
            let mut brokers = BTreeMap::new();
            for topic in &topics {
                let Ok(route) = self.client.entry.route(topic).await else { continue };
                brokers.extend(route.queues.iter().map(|it| (it.broker_name.clone(), topic)));
            }
            let mut calls = Vec::new();
            brokers.into_iter().for_each(|broker| calls.push(tell(broker)));
            join_all(calls).await
        };
        timeout(PATIENCE, tell_all).await.ok();
    }

    pub async fn heartbeat(&self, request: proto::Heartbeat) -> Result<Outcome, Status> {
        if request.client_type() == ClientType::Unspecified && request.client_type != 0 {
            return Err(unknown_client_type());
        }
        self.announce().await;
        Ok(Outcome::OK)
    }

    pub async fn farewell(&self, _: proto::Farewell) -> Result<Outcome, Status> {
        let Presence { group, .. } = std::mem::take(&mut *self.client.presence.lock());
        self.client.farewell.notify_waiters();
        timeout(PATIENCE, self.client.return_loans()).await.ok();
        let request = UnregisterClient {
            client_id: self.client.id.clone(),
            producer_group: None,
            consumer_group: group.map(|it| it.to_string()),
        };
        // A call that is still open keeps its line, so closing them is not enough.
        let (lines, mut calls) = (self.client.lines.take_all(), Vec::new());
        for line in &lines {
            calls.push(self.call(line, (code::UNREGISTER_CLIENT, request.clone(), &[]), PATIENCE));
        }
        join_all(calls).await;
        Ok(Outcome::OK)
    }
}

pub fn unknown_client_type() -> Status {
    let cause = "only producers, simple consumers and push consumers are supported";
    Status::new(Code::UnrecognizedClientType, cause)
}
