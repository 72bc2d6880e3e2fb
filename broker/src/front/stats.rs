//! The figures that tools show for a topic or a group.

use std::{collections::BTreeSet, sync::Arc};

use apogee_acl::{Caller, Need};
use apogee_common::{Histogram, QueueId, QueueOffset, TopicName};
use apogee_remoting::protocol::{
    MessageQueue,
    groups::{GetGroupsOfTopic, GroupList},
    members::MessageModel,
    stats::{
        AckTimes, GetGroupStats, GetTopicStats, GroupStats, QueueProgress, QueueStats, TopicStats,
    },
};
use apogee_store::{Queue, ReadError, Store, Topic};

use super::answer::{Answered, json};
use crate::{
    config::BrokerConfig,
    groups::{Offsets, Standing},
    members::Members,
    topics::Topics,
    traffic::Traffic,
};

fn name(config: &BrokerConfig, topic: &Topic, queue: &Queue) -> MessageQueue {
    MessageQueue {
        topic: topic.name.clone(),
        broker_name: config.broker_name.clone(),
        queue: queue.id(),
    }
}

/// When the message before `offset` was stored, or 0 if there is none.
fn stored_before(store: &Store, queue: &Queue, offset: QueueOffset) -> Result<i64, ReadError> {
    let entry =
        offset.0.checked_sub(1).map(|last| store.entry(queue, QueueOffset(last))).transpose()?;
    Ok(entry.flatten().map_or(0, |entry| entry.stored_at.0 as i64))
}

pub fn topic(
    config: &BrokerConfig,
    topics: &Topics,
    store: &Store,
    traffic: &Traffic,
    request: GetTopicStats,
) -> Answered {
    let Some(topic) = store.topic(&request.topic) else {
        return unstored_topic(config, topics, request.topic);
    };
    let mut stats = TopicStats {
        sends_per_second: traffic.inflow.topic(topic.id).meter.rate(),
        ..TopicStats::default()
    };
    for queue in topic.queues().iter().take(topic.settings.queues() as usize) {
        let span = store.span(queue);
        let last_stored_millis = stored_before(store, queue, span.end)?;
        let figures =
            QueueStats { min_offset: span.start, max_offset: span.end, last_stored_millis };
        stats.queues.insert(name(config, &topic, queue), figures);
    }
    json(&stats)
}

/// The template is in the routes without being in the store, and scripts ask about every topic.
fn unstored_topic(config: &BrokerConfig, topics: &Topics, topic: TopicName) -> Answered {
    let queues = match topics.settings(&topic) {
        Some(settings) => settings.queues(),
        None => topics.get(&topic)?.settings.queues(),
    };
    let (min_offset, max_offset) = Default::default();
    let empty = |id| {
        let (topic, broker_name) = (topic.clone(), config.broker_name.clone());
        let figures = QueueStats { min_offset, max_offset, last_stored_millis: 0 };
        (MessageQueue { topic, broker_name, queue: QueueId(id) }, figures)
    };
    json(&TopicStats { queues: (0..queues).map(empty).collect(), ..TopicStats::default() })
}

pub fn group(
    config: &BrokerConfig,
    store: &Store,
    offsets: &Offsets,
    members: &Members,
    traffic: &Traffic,
    request: GetGroupStats,
) -> Answered {
    let (group, asked) = (&request.group, request.topics().collect::<BTreeSet<_>>());
    let online = members.group(group).unwrap_or_default();
    let is_listed = |topic: &Arc<Topic>| match asked.is_empty() {
        false => asked.contains(topic.name.as_str()),
        true => {
            // Java's admin library knows a broadcasting group by its empty table.
            let mut clustering =
                online.members.values().filter(|it| it.model == MessageModel::Clustering);
            clustering.any(|member| member.subscriptions.contains_key(topic.name.as_str()))
                || topic
                    .queues()
                    .iter()
                    .any(|queue| offsets.committed(group, topic, queue).is_some())
        }
    };
    let mut stats = GroupStats::default();
    for topic in store.topics().into_iter().filter(is_listed) {
        let flow = traffic.outflow.group(group, &topic.name);
        stats.pulls_per_second += flow.delivered.rate();
        (stats.expired, stats.evicted) =
            (stats.expired + flow.expired, stats.evicted + flow.evicted);
        let buckets = flow.ack_times.iter().flat_map(Histogram::buckets).map(|(bound, count)| {
            AckTimes { up_to_millis: bound.map(|it| it.as_millis() as u64), count }
        });
        AckTimes::add(&mut stats.ack_times, buckets);
        for queue in topic.queues().iter().take(topic.settings.read_queues as usize) {
            let standing = Standing::of((store, offsets, traffic), (group, &topic, queue));
            let progress = QueueProgress {
                max_offset: standing.end,
                committed: standing.committed(),
                acked_ahead: standing.acked_ahead,
                pulled: standing.pulled(),
                last_consumed_millis: stored_before(store, queue, standing.floor)?,
            };
            stats.queues.insert(name(config, &topic, queue), progress);
        }
    }
    json(&stats)
}

pub fn groups_of_topic(
    store: &Store,
    members: &Members,
    caller: Option<&Caller>,
    GetGroupsOfTopic { topic }: GetGroupsOfTopic,
) -> Answered {
    let mut groups = BTreeSet::from_iter(members.subscribers(&topic));
    groups.extend(
        store
            .topic(&topic)
            .iter()
            .flat_map(|topic| topic.queues())
            .flat_map(|queue| queue.groups()),
    );
    groups.retain(|group| caller.is_none_or(|caller| caller.may(Need::Group(group))));
    json(&GroupList { groups: groups.into_iter().collect() })
}
