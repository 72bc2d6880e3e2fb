//! The calls that look into a broker and its clients, or have it clean up.

use std::collections::BTreeSet;

use apogee_common::TopicName;
use apogee_remoting::json;
use apogee_remoting::protocol::{
    code,
    lookup::{GetQueueEntries, QueueEntries},
    members::{AllProducers, CheckFilter, ClientConnection, GetProducers, Producers, Subscription},
    resources::Resources,
    route::TopicList,
    running::{ConsumeDirectly, Consumed, GetRunningInfo, RunningInfo},
    status,
};
use serde::Deserialize;

use crate::{Broker, Error, server::none_if};

/// What a broker can be told to remove now.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Upkeep {
    ExpiredQueues,
    DeletedTopics,
    ExpiredLog,
}

apogee_remoting::header! {
    struct GetCounter {
        name: String = "statsName",
        key: String = "statsKey",
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Counter {
    stats_minute: Window,
    stats_hour: Window,
    stats_day: Window,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Window {
    sum: u64,
    tps: f64,
}

impl Broker<'_> {
    pub async fn resources(self) -> Result<Resources, Error> {
        self.0.json(code::GET_RESOURCES, &()).await
    }

    /// A counter's rate in the last minute, and its sum over the last day. Zero for one that has
    /// never counted.
    pub async fn counter(self, name: &str, key: &str) -> Result<(f64, u64), Error> {
        let request = GetCounter { name: name.into(), key: key.into() };
        let Counter { stats_minute: minute, stats_hour: hour, stats_day: day } =
            none_if(status::SYSTEM_ERROR, self.0.json(code::GET_RATES, &request).await)?
                .unwrap_or_default();
        // RocketMQ's longer windows stay empty until they have been sampled twice.
        Ok((minute.tps, day.sum.max(hour.sum).max(minute.sum)))
    }

    /// A request that changes nothing, and that every account may make.
    pub async fn knock(self) -> Result<(), Error> {
        let subscription = Subscription {
            topic: TopicName::TEMPLATE.into(),
            expression: "*".into(),
            expression_type: Some("TAG".into()),
            version: 0,
        };
        self.0.order(code::CHECK_FILTER, &(), &json::to_vec(&CheckFilter { subscription })).await
    }

    pub async fn built_in_topics(self) -> Result<BTreeSet<String>, Error> {
        Ok(self.0.json::<TopicList>(code::GET_BUILT_IN_TOPICS, &()).await?.topics)
    }

    pub async fn queue_entries(self, request: &GetQueueEntries) -> Result<QueueEntries, Error> {
        self.0.json(code::GET_QUEUE_ENTRIES, request).await
    }

    /// Empty if no producer of the group is connected.
    pub async fn producers(self, group: &str) -> Result<Vec<ClientConnection>, Error> {
        let request = GetProducers { group: group.into() };
        let found = self.0.json::<Producers>(code::GET_PRODUCERS, &request).await;
        none_if(status::SYSTEM_ERROR, found.map(|it| it.connections)).map(Option::unwrap_or_default)
    }

    pub async fn all_producers(self) -> Result<AllProducers, Error> {
        self.0.json(code::GET_ALL_PRODUCERS, &()).await
    }

    pub async fn running_info(self, request: &GetRunningInfo) -> Result<RunningInfo, Error> {
        self.0.json(code::GET_RUNNING_INFO, request).await
    }

    pub async fn consume_directly(self, request: &ConsumeDirectly) -> Result<Consumed, Error> {
        self.0.json(code::CONSUME_DIRECTLY, request).await
    }

    pub async fn clean(self, what: Upkeep) -> Result<(), Error> {
        let code = match what {
            Upkeep::ExpiredQueues => code::CLEAN_QUEUES,
            Upkeep::DeletedTopics => code::CLEAN_TOPICS,
            Upkeep::ExpiredLog => code::EXPIRE_LOG,
        };
        self.0.order(code, &(), &[]).await
    }
}
