//! One group in full, with the reasons why it does not get on.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use apogee_catalog::{Setting, units::UNLIMITED};
use apogee_common::{GroupName, Permission, QueueOffset, Timestamp, TopicName};
use apogee_remoting::protocol::{
    MessageQueue,
    groups::GroupConfig,
    members::MessageModel,
    retries::{ListHoles, SelectDeadLetters},
    stats::QueueProgress,
};
use futures_util::future::join_all;
use serde::Serialize;
use tokio::time::timeout;

use super::{Admin, Error, GroupProgress, GroupReport, Level, Oldest, Owner, Partial, lag};

/// A member that hangs is a likely cause, so it must not hold up the answer.
const MEMBER_PATIENCE: Duration = Duration::from_secs(2);
const BEHIND_MILLIS: u64 = 60_000;

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Diagnosis {
    #[serde(flatten)]
    pub progress: GroupProgress,
    /// These two are absent where the account or the brokers do not tell.
    pub settings: Option<GroupConfig>,
    pub dead_letters: Option<u64>,
    /// The most likely first.
    pub reasons: Vec<Reason>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Reason {
    Disabled,
    Unreadable {
        topic: TopicName,
        broker_name: String,
    },
    NoMembers,
    Conflict {
        topic: String,
    },
    Unsubscribed {
        topic: TopicName,
        lag: u64,
    },
    /// A member has been given the message, and does not finish it.
    Stuck(Blockage),
    /// No member fetches it.
    Unattended(Blockage),
    Throttled {
        topic: TopicName,
        rate: String,
    },
    Behind {
        lag: u64,
        stored_at: Timestamp,
    },
    Broadcasting,
}

impl Reason {
    /// Then it would mislead to name one queue.
    fn stops_whole_topics(&self) -> bool {
        matches!(
            self,
            Self::Disabled | Self::Unreadable { .. } | Self::NoMembers | Self::Broadcasting
        )
    }
}

/// The oldest of the messages that hold up queues.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Blockage {
    #[serde(flatten)]
    pub queue: MessageQueue,
    pub offset: QueueOffset,
    /// These two are absent if the message cannot be read.
    pub msg_id: Option<String>,
    pub stored_at: Option<Timestamp>,
    pub holder: Option<String>,
    pub deliveries: Option<u32>,
    /// How many are held up in this way.
    pub queues: usize,
}

impl Admin {
    /// `stands_still` says whether the group has had this floor on a queue for a while. A group
    /// that works through a backlog has old messages too.
    pub async fn diagnose(
        &self,
        group: &GroupName,
        stands_still: impl Fn(&MessageQueue, QueueOffset) -> bool,
    ) -> Result<Partial<Diagnosis>, Error> {
        let Partial { value: report, mut failures } =
            match self.group_report(group, None, None).await {
                // It has been created, and never used.
                Err(unused @ Error::NoProgress(..)) => match self.group_configs(group).await {
                    Ok(_) => Partial::default(),
                    Err(_) => return Err(unused),
                },
                report => report?,
            };
        let letters = SelectDeadLetters { group: group.clone(), topic: None, id: None, limit: 1 };
        let (owners, oldest, configs, letters) = tokio::join!(
            self.willing_owners(group, &report),
            self.oldest_unfinished(&report),
            self.group_configs(group),
            self.dead_letters(&letters, None),
        );
        let configs = configs.map(|it| it.value).unwrap_or_default();
        let progress = GroupProgress { report, oldest, owners };

        let is_disabled = configs.iter().any(|it| !it.config.as_written().consume);
        let mut reasons = Vec::from_iter(is_disabled.then_some(Reason::Disabled));
        reasons.extend(failures.note(self.unreadable(&progress.report).await).unwrap_or_default());
        reasons.extend(of_members(&progress.report));
        if !reasons.iter().any(Reason::stops_whole_topics) {
            reasons.extend(self.blockages(group, &progress, stands_still).await);
            reasons.extend(self.throttles(&progress.report).await);
            reasons.extend(
                behind(&progress)
                    .filter(|_| reasons.iter().all(|it| matches!(it, Reason::Throttled { .. }))),
            );
        }
        let dead_letters =
            letters.ok().filter(|it| it.failures.is_empty()).map(|it| it.value.total);
        let settings =
            configs.into_iter().map(|it| it.config).min_by_key(|it| it.as_written().consume);
        Ok(Partial { value: Diagnosis { progress, settings, dead_letters, reasons }, failures })
    }

    /// By the members that answer soon. gRPC SDKs never do.
    pub(super) async fn willing_owners(
        &self,
        group: &GroupName,
        report: &GroupReport,
    ) -> BTreeMap<MessageQueue, Owner> {
        let views = report.consumers.values().flat_map(|view| &view.connections);
        let ids = BTreeSet::from_iter(views.map(|member| &*member.client_id));
        let ask = |id| timeout(MEMBER_PATIENCE, self.owners(group, report, Some(id)));
        let answers = join_all(ids.into_iter().map(ask)).await;
        answers.into_iter().flatten().flat_map(|it| it.value).collect()
    }

    async fn unreadable(&self, report: &GroupReport) -> Result<Vec<Reason>, Error> {
        let mut reasons = Vec::new();
        for topic in lag_by_topic(report).into_keys() {
            let mut queues = self.route(topic).await?.queues;
            queues.retain(|it| !it.permission.allows(Permission::READ));
            let reason = |broker_name| Reason::Unreadable { topic: topic.clone(), broker_name };
            reasons.extend(queues.into_iter().map(|it| reason(it.broker_name)));
        }
        Ok(reasons)
    }

    async fn blockages(
        &self,
        group: &GroupName,
        GroupProgress { report, oldest, owners }: &GroupProgress,
        stands_still: impl Fn(&MessageQueue, QueueOffset) -> bool,
    ) -> Vec<Reason> {
        let still = report.queues.iter().filter(|(queue, progress)| {
            lag(progress) > 0
                && is_subscribed(report, &queue.topic)
                && stands_still(queue, progress.floor())
        });
        let is_handed = |it: &QueueProgress| it.pulled > it.committed || it.acked_ahead > 0;
        let (handed, unfetched): (Vec<_>, Vec<_>) = still.partition(|(_, it)| is_handed(it));
        let first_of = |all: Vec<(&MessageQueue, &QueueProgress)>| {
            let blockages = all.iter().map(|&(queue, progress)| {
                let (msg_id, stored_at) = oldest.get(queue).and_then(Oldest::read).unzip();
                let locks =
                    report.consumers.get(&queue.broker_name).into_iter().flat_map(|it| &it.locks);
                let mut locks =
                    locks.filter(|it| (&it.topic, it.queue) == (&queue.topic, queue.queue));
                let holder = locks.next().map(|it| &it.client_id);
                Blockage {
                    queue: queue.clone(),
                    offset: progress.floor(),
                    msg_id: msg_id.map(Into::into),
                    stored_at,
                    holder: holder.or(owners.get(queue).map(|it| &it.client_id)).cloned(),
                    deliveries: None,
                    queues: all.len(),
                }
            });
            blockages.min_by_key(|it| (it.stored_at.is_none(), it.stored_at))
        };
        let mut stuck = first_of(handed);
        if let Some(it) = &mut stuck {
            self.add_lease(group, it).await;
        }
        stuck
            .map(Reason::Stuck)
            .into_iter()
            .chain(first_of(unfetched).map(Reason::Unattended))
            .collect()
    }

    /// Only a popped message has one.
    async fn add_lease(&self, group: &GroupName, blockage: &mut Blockage) -> Option<()> {
        let MessageQueue { topic, broker_name, queue } = &blockage.queue;
        let request = ListHoles { group: group.clone(), topic: topic.clone(), limit: 64 };
        let holes = self.holes(&request, None).await.ok()?.value.first;
        let (_, hole) = holes.into_iter().find(|(name, hole)| {
            (name, &hole.topic, hole.queue, hole.offset)
                == (broker_name, topic, *queue, blockage.offset)
        })?;
        (blockage.holder, blockage.deliveries) = (Some(hole.holder), Some(hole.deliveries));
        Some(())
    }

    /// A cluster without a catalog has no policies.
    async fn throttles(&self, report: &GroupReport) -> Vec<Reason> {
        let lagging = lag_by_topic(report);
        if lagging.is_empty() {
            return Vec::new();
        }
        let Ok(snapshot) = self.catalog().await else { return Vec::new() };
        let throttle = |topic: &TopicName| {
            let policy = snapshot.policy(&Level::Topic(topic.clone())).ok()?;
            let Setting { value: rate, .. } =
                policy.into_iter().find(|it| it.key == "dispatchRate")?;
            (rate != UNLIMITED).then(|| Reason::Throttled { topic: topic.clone(), rate })
        };
        lagging.into_keys().filter_map(throttle).collect()
    }
}

/// Of the topics that have any.
fn lag_by_topic(report: &GroupReport) -> BTreeMap<&TopicName, u64> {
    let mut topics = BTreeMap::<_, u64>::new();
    for (queue, progress) in report.queues.iter().filter(|(_, it)| lag(it) > 0) {
        let sum = topics.entry(&queue.topic).or_default();
        *sum = sum.saturating_add(lag(progress));
    }
    topics
}

/// A pull consumer need not name its topics, and no client names a retry topic that it pops.
fn is_subscribed(report: &GroupReport, topic: &TopicName) -> bool {
    let mut views = report.consumers.values();
    topic.belongs_to_a_group()
        || views
            .any(|it| it.subscriptions.is_empty() || it.subscriptions.contains_key(topic.as_str()))
}

fn of_members(report: &GroupReport) -> Vec<Reason> {
    if report.consumers.values().any(|view| view.model == MessageModel::Broadcasting) {
        return vec![Reason::Broadcasting];
    }
    if report.consumers.is_empty() {
        return Vec::from_iter((report.lag > 0).then_some(Reason::NoMembers));
    }
    let conflicts = report.consumers.values().flat_map(|view| &view.conflicts);
    let conflicts = BTreeSet::from_iter(conflicts.map(|it| it.topic.clone())).into_iter();
    let left = lag_by_topic(report).into_iter().filter(|(topic, _)| !is_subscribed(report, topic));
    let left = left.map(|(topic, lag)| Reason::Unsubscribed { topic: topic.clone(), lag });
    conflicts.map(|topic| Reason::Conflict { topic }).chain(left).collect()
}

fn behind(GroupProgress { report, oldest, .. }: &GroupProgress) -> Option<Reason> {
    let stored_at = oldest.values().filter_map(|it| Some(it.read()?.1)).min()?;
    (Timestamp::now() - stored_at > BEHIND_MILLIS)
        .then_some(Reason::Behind { lag: report.lag, stored_at })
}
