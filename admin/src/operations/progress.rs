//! How far consumer groups have come, and what holds them back.

use std::collections::{BTreeMap, BTreeSet};

use apogee_common::{GroupName, QueueOffset, Timestamp, TopicName, properties};
use apogee_remoting::protocol::{
    MessageQueue,
    members::{ConsumeType, Consumers, MessageModel},
    route::BrokerGroup,
    stats::{AckTimes, QueueProgress},
    status,
};
use serde::Serialize;

use super::{Admin, Error, MemberStatus, Partial, TOOLS_GROUP, answers::by_queue, gather};

#[derive(Debug, Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct GroupReport {
    #[serde(serialize_with = "by_queue")]
    pub queues: BTreeMap<MessageQueue, QueueProgress>,
    pub pulls_per_second: f64,
    /// How many messages the group has neither committed nor acked.
    pub lag: u64,
    /// How many of those have been handed out.
    pub in_flight: u64,
    /// How many `ttl` and eviction have taken from it since the brokers started.
    pub expired: u64,
    pub evicted: u64,
    pub ack_times: Vec<AckTimes>,
    /// What each broker that has members of the group knows of them, by broker name.
    pub consumers: BTreeMap<String, Consumers>,
    #[serde(skip)]
    pub(super) brokers: Vec<BrokerGroup>,
}

impl GroupReport {
    fn keep_only(&mut self, topic: Option<&TopicName>) {
        self.queues.retain(|queue, _| topic.is_none_or(|topic| *topic == queue.topic));
        self.lag = self.queues.values().map(lag).fold(0, u64::saturating_add);
        self.in_flight = self.queues.values().map(in_flight).fold(0, u64::saturating_add);
    }

    pub(super) fn holder(&self, queue: &MessageQueue) -> Option<&BrokerGroup> {
        self.brokers.iter().find(|group| group.name == queue.broker_name)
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

#[derive(Debug, Clone, Serialize)]
pub struct GroupProgress {
    #[serde(flatten)]
    pub report: GroupReport,
    /// For each queue with lag.
    #[serde(serialize_with = "by_queue")]
    pub oldest: BTreeMap<MessageQueue, Oldest>,
    #[serde(serialize_with = "by_queue")]
    pub owners: BTreeMap<MessageQueue, Owner>,
}

/// The member that says that it pulls a queue.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Owner {
    pub client_id: String,
}

/// The message that holds back a group's committed offset.
#[derive(Debug, Clone, Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
pub enum Oldest {
    Read {
        offset: QueueOffset,
        msg_id: String,
        keys: Option<String>,
        stored_at: Timestamp,
    },
    /// A topic may well be unreadable, and the group's figures still stand.
    Unreadable {
        error: String,
    },
}

impl Oldest {
    /// Its id, and when it was stored.
    pub(super) fn read(&self) -> Option<(&str, Timestamp)> {
        match self {
            Self::Read { msg_id, stored_at, .. } => Some((msg_id, *stored_at)),
            Self::Unreadable { .. } => None,
        }
    }
}

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct GroupSummary {
    pub group: GroupName,
    pub members: usize,
    /// That of the member with the oldest release.
    pub version: Option<i32>,
    pub consume_type: Option<ConsumeType>,
    pub message_model: Option<MessageModel>,
    pub pulls_per_second: f64,
    pub lag: u64,
}

impl GroupSummary {
    pub(super) fn new(group: GroupName, report: &GroupReport) -> Self {
        let members = report.consumers.values().flat_map(|view| &view.connections);
        let view = report.consumers.values().next();
        Self {
            group,
            members: members.clone().map(|it| &it.client_id).collect::<BTreeSet<_>>().len(),
            version: members.map(|member| member.version).min(),
            consume_type: view.map(|view| view.consume_type),
            message_model: view.map(|view| view.model),
            pulls_per_second: report.pulls_per_second,
            lag: report.lag,
        }
    }
}

impl Admin {
    /// With `ask_members`, each member is asked for its queues.
    pub async fn group_progress(
        &self,
        group: &GroupName,
        topic: Option<&TopicName>,
        cluster: Option<&str>,
        ask_members: bool,
    ) -> Result<Partial<GroupProgress>, Error> {
        if let Some(topic) = topic {
            self.route(topic).await?;
        }
        let Partial { value: report, mut failures } =
            self.group_report(group, topic, cluster).await?;
        let owners = match ask_members {
            true => failures.take(self.owners(group, &report, None).await),
            false => BTreeMap::new(),
        };
        let oldest = self.oldest_unfinished(&report).await;
        Ok(Partial { value: GroupProgress { report, oldest, owners }, failures })
    }

    /// The queues that all members pull, or the one with this client id.
    pub(super) async fn owners(
        &self,
        group: &GroupName,
        report: &GroupReport,
        only: Option<&str>,
    ) -> Partial<BTreeMap<MessageQueue, Owner>> {
        let owned = |member: MemberStatus| {
            let owner = Owner { client_id: member.client_id };
            member.pulled.into_keys().map(move |queue| (queue, owner.clone()))
        };
        let members = self.ask_members(group, report, only, false).await;
        members.map(|all| all.into_iter().flat_map(owned).collect())
    }

    /// Of all groups, or of those that consume the topic.
    pub async fn group_summaries(
        &self,
        topic: Option<&TopicName>,
        cluster: Option<&str>,
    ) -> Result<Partial<Vec<GroupSummary>>, Error> {
        if let Some(topic) = topic {
            self.route(topic).await?;
        }
        let summary = |(group, mut report): (_, GroupReport)| {
            report.keep_only(topic);
            (topic.is_none() || !report.queues.is_empty())
                .then(|| GroupSummary::new(group, &report))
        };
        Ok(self
            .group_reports(cluster)
            .await?
            .map(|all| all.into_iter().filter_map(summary).collect()))
    }

    pub async fn group_reports(
        &self,
        cluster: Option<&str>,
    ) -> Result<Partial<Vec<(GroupName, GroupReport)>>, Error> {
        let Partial { value: groups, mut failures } = self.groups(cluster).await?;
        let reports = self.each("groups", Vec::from_iter(groups), async |group| {
            let report = self.report_if_any(&group, None, cluster).await;
            (group, report)
        });
        let mut value = Vec::new();
        for (group, report) in reports.await {
            // It lives in another cluster.
            if !matches!(report, Err(Error::NoQueue(_))) {
                let report = failures.note(report).and_then(|report| failures.take(report));
                value.extend(report.map(|report| (group, report)));
            }
        }
        Ok(Partial { value, failures })
    }

    pub async fn group_report(
        &self,
        group: &GroupName,
        topic: Option<&TopicName>,
        cluster: Option<&str>,
    ) -> Result<Partial<GroupReport>, Error> {
        match self.report_if_any(group, topic, cluster).await? {
            Partial { value: Some(value), failures } => Ok(Partial { value, failures }),
            Partial { failures, .. } => {
                Err(failures.or(Error::NoProgress(group.clone(), self.group_like(group).await)))
            }
        }
    }

    /// None for a group that has never consumed.
    pub(super) async fn report_if_any(
        &self,
        group: &GroupName,
        topic: Option<&TopicName>,
        cluster: Option<&str>,
    ) -> Result<Partial<Option<GroupReport>>, Error> {
        let (mut brokers, known) = match self.client.route(&group.retry_topic()).await {
            // A client may commit without ever sending the heartbeat that creates a retry topic.
            Err(error) if error.code() == Some(status::NO_TOPIC) => {
                (self.brokers_in(cluster).await?, false)
            }
            route => (route?.brokers, true),
        };
        brokers.retain(|holder| cluster.is_none_or(|cluster| cluster == holder.cluster));
        if known && brokers.is_empty() {
            return Err(Error::NoQueue(group.retry_topic()));
        }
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
            report.expired = report.expired.saturating_add(stats.expired);
            report.evicted = report.evicted.saturating_add(stats.evicted);
            AckTimes::add(&mut report.ack_times, stats.ack_times);
            report.consumers.extend(consumers.map(|consumers| (broker_name, consumers)));
        }
        let exists = known || !report.queues.is_empty() || !report.consumers.is_empty();
        report.keep_only(topic);
        Ok(Partial { value: exists.then_some(report), failures })
    }

    /// For each queue with lag, the first message at or after the committed offset.
    pub(super) async fn oldest_unfinished(
        &self,
        report: &GroupReport,
    ) -> BTreeMap<MessageQueue, Oldest> {
        let lagging = report.queues.iter().filter(|(_, queue)| lag(queue) > 0).collect();
        let reads = self.each(
            "queues",
            lagging,
            async |(queue, progress): (&MessageQueue, &QueueProgress)| {
                let read = self
                    .first_from(report.holder(queue)?, queue, progress.floor())
                    .await
                    .transpose()?;
                Some((
                    queue.clone(),
                    read.unwrap_or_else(|it| Oldest::Unreadable { error: it.to_string() }),
                ))
            },
        );
        reads.await.into_iter().flatten().collect()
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
        Ok(pulled.messages.first().map(|message| Oldest::Read {
            offset: message.record().queue_offset,
            msg_id: message.id(),
            keys: message.property(properties::KEYS).map(Into::into),
            stored_at: message.record().stored_at,
        }))
    }
}
