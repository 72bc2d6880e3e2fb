//! Lists and single topics, in the forms that a page shows. Their cost hardly grows with the cluster.

use std::{cmp::Reverse, collections::BTreeMap};

use apogee_common::{GroupName, Permission, QueueOffset, Timestamp, TopicName};
use apogee_remoting::protocol::{route::BrokerGroup, topics::TopicConfig};
use serde::Serialize;

use super::{
    Admin, Error, Failures, GroupReport, GroupSummary, KeyQuery, MessageView, Partial, Selection,
    TOOLS_GROUP, TopicStatus, gather, lag,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum TopicKind {
    Ordinary,
    BuiltIn,
    Retry,
    DeadLetter,
}

/// A topic on all brokers together.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TopicRow {
    pub topic: String,
    pub kind: TopicKind,
    pub brokers: Vec<String>,
    pub read_queue_nums: u64,
    pub write_queue_nums: u64,
    /// What any of them allows.
    pub perm: Permission,
}

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TopicDetail {
    #[serde(flatten)]
    pub status: TopicStatus,
    pub brokers: Vec<TopicOnBroker>,
    pub groups: Vec<GroupOnTopic>,
}

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TopicOnBroker {
    pub cluster: String,
    pub broker_name: String,
    #[serde(flatten)]
    pub config: TopicConfig,
}

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct GroupOnTopic {
    pub group: GroupName,
    pub lag: u64,
    pub pulls_per_second: f64,
}

/// Both times are inclusive.
#[derive(Debug, Clone)]
pub struct Search {
    pub topic: TopicName,
    pub key: Option<String>,
    pub from: Option<Timestamp>,
    pub to: Option<Timestamp>,
    pub limit: u16,
}

impl Admin {
    /// By name. A tenant's admin gets its own.
    pub async fn topic_rows(&self) -> Result<Partial<Vec<TopicRow>>, Error> {
        let holders = self.brokers_in(None).await?;
        let calls = holders.iter().map(async |holder| {
            let broker = self.readable(holder)?;
            // Only admins of the cluster are told, and only they see any.
            let built_in = broker.built_in_topics().await.unwrap_or_default();
            Ok((holder, broker.topics().await?.topics, built_in))
        });
        Ok(gather(calls).await.map(|answers| {
            let mut rows = BTreeMap::new();
            for (holder, topics, built_in) in answers {
                for (name, config) in topics {
                    let row = rows.entry(name).or_insert_with_key(|name| TopicRow {
                        topic: name.clone(),
                        kind: kind_of(name, built_in.contains(name)),
                        brokers: Vec::new(),
                        read_queue_nums: 0,
                        write_queue_nums: 0,
                        perm: config.permission,
                    });
                    row.brokers.push(holder.name.clone());
                    row.read_queue_nums += u64::from(config.read_queues);
                    row.write_queue_nums += u64::from(config.write_queues);
                    row.perm.0 |= config.permission.0;
                }
            }
            rows.into_values().collect()
        }))
    }

    pub async fn topic_detail(&self, topic: &TopicName) -> Result<Partial<TopicDetail>, Error> {
        let holders = self.brokers_of(topic, None).await?;
        let configs = gather(holders.iter().map(async |holder| {
            let (cluster, broker_name) = (holder.cluster.clone(), holder.name.clone());
            Ok(TopicOnBroker {
                cluster,
                broker_name,
                config: self.readable(holder)?.topic(topic).await?,
            })
        }));
        let Partial { value: brokers, mut failures } = configs.await.unless_none(Vec::is_empty)?;
        let status = failures.take(self.topic_status(topic, None).await?);
        let uses = failures.take(self.uses_of(topic).await?).into_iter().flat_map(|it| it.groups);
        let uses =
            self.each("groups", uses.collect(), async |it| self.use_of(topic, it, &holders).await);
        let mut groups = Vec::new();
        for used in uses.await {
            groups.extend(failures.take(used));
        }
        groups.sort_by(|a, b| a.group.cmp(&b.group));
        groups.dedup_by(|a, b| a.group == b.group);
        Ok(Partial { value: TopicDetail { status, brokers, groups }, failures })
    }

    /// `None` if no broker tells.
    pub(super) async fn use_of(
        &self,
        topic: &TopicName,
        group: GroupName,
        holders: &[BrokerGroup],
    ) -> Partial<Option<GroupOnTopic>> {
        let calls = holders
            .iter()
            .map(async |it| Ok(self.readable(it)?.group_stats(&group, Some(topic)).await?));
        gather(calls).await.map(|stats| {
            let lags = stats.iter().flat_map(|it| it.queues.values()).map(lag);
            let pulls_per_second =
                stats.iter().map(|it| it.pulls_per_second).reduce(|a, b| a + b)?;
            Some(GroupOnTopic { group, lag: lags.fold(0, u64::saturating_add), pulls_per_second })
        })
    }

    /// Also of those that have never consumed.
    pub async fn summaries_of(&self, groups: Vec<GroupName>) -> Partial<Vec<GroupSummary>> {
        let reports = self.each("groups", groups, async |group| {
            let report = self.report_if_any(&group, None, None).await;
            (group, report)
        });
        let (mut value, mut failures) = (Vec::new(), Failures::default());
        for (group, report) in reports.await {
            let report = report.and_then(|it| it.unless_none(Option::is_none));
            let report = failures.note(report).map(|it| failures.take(it).unwrap_or_default());
            value.extend(report.map(|it: GroupReport| GroupSummary::new(group, &it)));
        }
        Partial { value, failures }
    }

    /// The newest that match, newest first and without their bodies.
    pub async fn search(&self, search: Search) -> Result<Partial<Vec<MessageView>>, Error> {
        let Some(key) = search.key else { return self.newest(search).await };
        let Search { topic, from: from_time, to: to_time, limit: max_messages, .. } = search;
        let query =
            KeyQuery { topic, cluster: None, key, unique: false, from_time, to_time, max_messages };
        let found = match self.find_by_key(&query).await {
            Err(Error::NoMessage(_)) => Partial::default(),
            found => found?,
        };
        Ok(found.map(|all| all.iter().rev().map(|it| MessageView::new(it, None, None)).collect()))
    }

    /// Reads the queues with the latest messages first, and of each only what could still make the list.
    async fn newest(&self, search: Search) -> Result<Partial<Vec<MessageView>>, Error> {
        let status = self.topic_status(&search.topic, None).await?;
        let Partial { value: status, mut failures } =
            status.unless_none(|it| it.queues.is_empty())?;
        let mut queues = Vec::from_iter(
            status.queues.into_iter().filter(|(_, it)| it.min_offset < it.max_offset),
        );
        queues.sort_by_key(|(_, it)| Reverse(it.last_stored_millis));
        let (mut found, limit) = (Vec::<MessageView>::new(), usize::from(search.limit));
        let mut reader = self
            .read(Selection {
                topic: search.topic,
                group: TOOLS_GROUP.into(),
                tags: "*".into(),
                broker_name: None,
                queue: None,
                from_offset: QueueOffset(0),
                from_time: search.from,
                to_time: search.to,
                max_messages: u64::MAX,
            })
            .await?;
        for (queue, stats) in queues {
            let last = found.get(limit.saturating_sub(1)).map(|it| it.store_timestamp + 1);
            let from = last.max(search.from);
            if from.is_some_and(|from| stats.last_stored_millis < from.0.cast_signed()) {
                break;
            }
            reader.open_end_of(&queue, from, limit as u64).await;
            while let Some(messages) = reader.next_messages().await {
                found.extend(
                    messages.iter().map(|it| MessageView::new(it, Some(&queue.broker_name), None)),
                );
            }
            found.sort_by_key(|it| Reverse((it.store_timestamp, it.commit_log_offset)));
            found.truncate(limit);
        }
        failures.note(reader.finish());
        Partial { value: found, failures }.unless_none(Vec::is_empty)
    }
}

fn kind_of(name: &str, is_built_in: bool) -> TopicKind {
    match name.parse::<TopicName>() {
        Ok(name) if name.is_dead_letter() => TopicKind::DeadLetter,
        Ok(name) if name.belongs_to_a_group() => TopicKind::Retry,
        _ if is_built_in || name.starts_with("rmq_sys_") => TopicKind::BuiltIn,
        _ => TopicKind::Ordinary,
    }
}
