//! Consumer groups: their settings, members and progress.

use std::collections::{BTreeMap, BTreeSet};

use apogee_common::{GroupName, QueueOffset, Timestamp, TopicName, properties};
use apogee_remoting::protocol::{
    MessageQueue, groups::GroupConfig, members::Consumers, pop::SetConsumeMode, route::BrokerGroup,
    stats::QueueProgress, status,
};
use futures_util::{StreamExt, stream};

use super::{Admin, Error, Partial, Scope, TOOLS_GROUP, gather};

/// Each read may bring a message of several megabytes.
const PARALLEL_READS: usize = 8;

#[derive(Debug, Clone, Default)]
pub struct GroupReport {
    pub queues: BTreeMap<MessageQueue, QueueProgress>,
    pub pulls_per_second: f64,
    /// What each broker that has members of the group knows of them, by broker name.
    pub consumers: BTreeMap<String, Consumers>,
    brokers: Vec<BrokerGroup>,
}

impl GroupReport {
    /// How many messages the group has neither committed nor acked.
    pub fn lag(&self) -> u64 {
        self.queues.values().map(lag).fold(0, u64::saturating_add)
    }

    /// How many of those have been handed out.
    pub fn in_flight(&self) -> u64 {
        self.queues.values().map(in_flight).fold(0, u64::saturating_add)
    }
}

/// One queue's part of [`GroupReport::lag`].
pub fn lag(queue: &QueueProgress) -> u64 {
    queue.max_offset - queue.committed
}

/// One queue's part of [`GroupReport::in_flight`].
pub fn in_flight(queue: &QueueProgress) -> u64 {
    queue.pulled - queue.committed
}

/// The message that holds back a group's committed offset.
#[derive(Debug, Clone)]
pub struct Oldest {
    pub offset: QueueOffset,
    pub id: String,
    pub keys: Option<String>,
    pub stored_at: Timestamp,
}

impl Admin {
    /// Creates or changes a group. Returns the addresses of the brokers that have it now.
    pub async fn update_group(
        &self,
        scope: &Scope,
        config: &GroupConfig,
    ) -> Result<Partial<Vec<String>>, Error> {
        self.change(scope, async |broker| broker.update_group(config).await).await
    }

    /// Returns the addresses of the brokers that took the change.
    pub async fn set_consume_mode(
        &self,
        scope: &Scope,
        request: &SetConsumeMode,
    ) -> Result<Partial<Vec<String>>, Error> {
        self.change(scope, async |broker| broker.set_consume_mode(request).await).await
    }

    /// The groups that any broker knows.
    pub async fn groups(
        &self,
        cluster: Option<&str>,
    ) -> Result<Partial<BTreeSet<GroupName>>, Error> {
        let brokers = self.brokers_in(cluster).await?;
        let calls = brokers.iter().map(async |holder| Ok(self.readable(holder)?.groups().await?));
        Ok(gather(calls).await.map(|lists| lists.into_iter().flatten().collect()))
    }

    pub async fn group_report(
        &self,
        group: &GroupName,
        topic: Option<&TopicName>,
        cluster: Option<&str>,
    ) -> Result<Partial<GroupReport>, Error> {
        let (brokers, known) = match self.brokers_of(&group.retry_topic(), cluster).await {
            // A client may commit without ever sending the heartbeat that creates a retry topic.
            Err(Error::Client(error)) if error.code() == Some(status::NO_TOPIC) => {
                (self.brokers_in(cluster).await?, false)
            }
            brokers => (brokers?, true),
        };
        // Asked about a topic, brokers report on it even for a mistyped group.
        let asked = topic.filter(|_| known);
        let calls = brokers.iter().map(async |holder| {
            let broker = self.readable(holder)?;
            Ok((
                holder.name.clone(),
                broker.group_stats(group, asked).await?,
                broker.consumers(group).await?,
            ))
        });
        let Partial { value: answers, failures } = gather(calls).await;
        let mut report = GroupReport { brokers, ..GroupReport::default() };
        for (broker_name, stats, consumers) in answers {
            report.queues.extend(stats.queues);
            report.pulls_per_second += stats.pulls_per_second;
            report.consumers.extend(consumers.map(|consumers| (broker_name, consumers)));
        }
        if !known && report.queues.is_empty() && report.consumers.is_empty() {
            failures.check()?;
            return Err(Error::NoGroup(group.clone()));
        }
        report.queues.retain(|queue, _| topic.is_none_or(|topic| *topic == queue.topic));
        Ok(Partial { value: report, failures })
    }

    /// For each queue with lag, the first message at or after the committed offset.
    pub async fn oldest_unfinished<'a>(
        &self,
        report: &'a GroupReport,
    ) -> Vec<(&'a MessageQueue, Result<Oldest, Error>)> {
        let lagging = report.queues.iter().filter(|(_, queue)| lag(queue) > 0);
        let reads = stream::iter(lagging).map(async |(queue, progress)| {
            let holder = report.brokers.iter().find(|group| group.name == queue.broker_name)?;
            Some((queue, self.first_from(holder, queue, progress.floor()).await.transpose()?))
        });
        reads.buffered(PARALLEL_READS).filter_map(async |found| found).collect().await
    }

    async fn first_from(
        &self,
        holder: &BrokerGroup,
        queue: &MessageQueue,
        offset: QueueOffset,
    ) -> Result<Option<Oldest>, Error> {
        let broker = self.readable(holder)?;
        let mut pulled = broker.pull(TOOLS_GROUP, queue, "*", offset, 1).await?;
        if pulled.messages.is_empty() && pulled.next_offset > offset {
            // The message at the committed offset has expired.
            pulled = broker.pull(TOOLS_GROUP, queue, "*", pulled.next_offset, 1).await?;
        }
        Ok(pulled.messages.first().map(|message| Oldest {
            offset: message.record().queue_offset,
            id: message.id(),
            keys: message.property(properties::KEYS).map(Into::into),
            stored_at: message.record().stored_at,
        }))
    }
}
