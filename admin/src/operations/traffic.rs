//! How many messages go into each topic, and out to each of its groups.

use std::collections::BTreeSet;

use apogee_common::{GroupName, TopicName};
use apogee_remoting::protocol::route::BrokerGroup;
use serde::Serialize;

use super::{Admin, Error, Failures, Partial, gather};

/// The rate of the last minute, and the count of the last 24 hours.
#[derive(Debug, Clone, Copy, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Flow {
    pub per_second: f64,
    pub last_day: u64,
}

#[derive(Debug, Clone, Serialize)]
pub struct Traffic {
    pub topic: TopicName,
    pub sent: Flow,
    pub groups: Vec<GroupTraffic>,
}

#[derive(Debug, Clone, Serialize)]
pub struct GroupTraffic {
    pub group: GroupName,
    pub delivered: Flow,
    pub lag: u64,
}

impl Admin {
    /// Of one topic, or of all but retry and dead-letter topics.
    pub async fn traffic(&self, topic: Option<TopicName>) -> Result<Partial<Vec<Traffic>>, Error> {
        let topics = match topic {
            Some(topic) => return Ok(self.traffic_of(topic).await?.map(|it| vec![it])),
            None => self.ordinary_topics().await?,
        };
        let mut all = Partial::<Vec<_>>::default();
        for traffic in self.each("topics", topics, async |topic| self.traffic_of(topic).await).await
        {
            all.value.extend(all.failures.note(traffic).map(|it| all.failures.take(it)));
        }
        Ok(all)
    }

    async fn traffic_of(&self, topic: TopicName) -> Result<Partial<Traffic>, Error> {
        let (holders, mut failures) = (self.brokers_of(&topic, None).await?, Failures::default());
        let sent = failures.take(self.flow(&holders, "TOPIC_PUT_NUMS", &topic).await);
        let uses = failures.take(self.uses_of(&topic).await?);
        let mut groups = Vec::new();
        for group in BTreeSet::from_iter(uses.into_iter().flat_map(|it| it.groups)) {
            let delivered =
                self.flow(&holders, "GROUP_GET_NUMS", &format!("{topic}@{group}")).await;
            let used = failures.take(self.use_of(&topic, group.clone(), &holders).await);
            let lag = used.map_or(0, |it| it.lag);
            groups.push(GroupTraffic { group, delivered: failures.take(delivered), lag });
        }
        Ok(Partial { value: Traffic { topic, sent, groups }, failures })
    }

    async fn flow(&self, holders: &[BrokerGroup], name: &str, key: &str) -> Partial<Flow> {
        let calls = holders
            .iter()
            .map(async |holder| Ok(self.readable(holder)?.counter(name, key).await?));
        gather(calls).await.map(|parts| {
            parts.into_iter().fold(Flow::default(), |sum, (rate, count)| Flow {
                per_second: sum.per_second + rate,
                last_day: sum.last_day.saturating_add(count),
            })
        })
    }
}
