//! Moving a group on an operator's word: 222 and 7032.

use std::time::Duration;

use apogee_common::{GroupName, QueueId, QueueOffset, Timestamp, TopicName};
use apogee_remoting::{
    json::to_vec,
    protocol::{
        MessageQueue, code,
        members::MessageModel,
        offsets::{NewOffsets, ResetOffsets},
        retries::{Count, SkipMessages},
        status,
    },
};
use apogee_store::{Queue, Step};

use super::{
    Capabilities,
    answer::{Answer, Changed, changed},
    refusal::Refused,
};
use crate::{groups::GroupError, members::ConnectionId, topics::queue_within};

/// Clients send a heartbeat this often, so until then a new master may not know of them.
const HEARTBEAT_PERIOD: Duration = Duration::from_secs(30);

enum Consumers {
    Offline,
    /// They go by the offsets that the broker keeps, and must be made to follow.
    Clustered,
    /// Each keeps its own offsets, and can only be told.
    Broadcast(Vec<ConnectionId>),
}

fn consumers(p: &Capabilities, group: &GroupName, topic: &TopicName) -> Result<Consumers, Refused> {
    p.store.group(group).ok_or_else(|| GroupError::Missing(group.clone()))?;
    let members = p.members.group(group).unwrap_or_default().members;
    let is_restarted =
        p.store.epochs().len() > 1 && p.role.standing().since.elapsed() < HEARTBEAT_PERIOD;
    Ok(if members.values().any(|member| member.model == MessageModel::Broadcasting) {
        Consumers::Broadcast(members.into_keys().collect())
    } else if !members.is_empty() || p.traffic.outflow.is_pulling(group, topic) || is_restarted {
        Consumers::Clustered
    } else {
        Consumers::Offline
    })
}

pub fn reset(p: &Capabilities, request: ResetOffsets) -> Result<Changed, Refused> {
    let (topic, group) = (p.topics.get(&request.topic)?, &request.group);
    let (consumers, readable) = (consumers(p, group, &topic.name)?, topic.settings.read_queues);
    if !request.force && matches!(consumers, Consumers::Broadcast(_)) {
        let cause = "broadcast members keep their own offsets, so a reset must be forced";
        return Err(Refused::new(status::ILLEGAL_OPERATION, cause));
    }
    let ids = u32::try_from(request.queue).map_or(0..readable, |id| id..id + 1);
    let (mut moves, mut offsets) = (Vec::new(), NewOffsets::default());
    for id in ids.map(QueueId) {
        let queue = queue_within(&topic, id, readable)?;
        let target = target(p, &request, queue)?;
        let offset = match p.offsets.committed(group, &topic, queue) {
            None if !request.force => continue,
            Some(committed) if !request.force && committed <= target => committed,
            _ => {
                moves.push((&*topic, queue, target));
                target
            }
        };
        let (topic, broker_name) = (topic.name.clone(), p.config.broker_name.clone());
        offsets.queues.insert(MessageQueue { topic, broker_name, queue: id }, offset);
    }
    let is_online = matches!(consumers, Consumers::Clustered);
    let end =
        p.offsets.overrule(group, moves.into_iter(), is_online, |_, to| Some(Step::Reset(to)))?;
    tracing::info!(%group, topic = %topic.name, millis = request.millis, "reset offsets");
    let body = to_vec(&offsets);
    if let Consumers::Broadcast(connections) = consumers {
        let peers = p.peers.lock();
        for peer in connections.iter().filter_map(|connection| peers.get(connection)) {
            peer.notify(code::OFFSETS_RESET, &request, &body);
        }
    }
    Ok((end, Answer { header: (), body }))
}

fn target(p: &Capabilities, request: &ResetOffsets, queue: &Queue) -> Result<QueueOffset, Refused> {
    let span = p.store.span(queue);
    let offset = request.offset.filter(|_| request.queue >= 0).and_then(|it| it.try_into().ok());
    match (offset.map(QueueOffset), request.millis.try_into().map(Timestamp)) {
        (Some(offset), _) if (span.start..=span.end).contains(&offset) => Ok(offset),
        (Some(offset), _) => {
            let cause = format_args!("offset {offset} is outside {} to {}", span.start, span.end);
            Err(Refused::new(status::INVALID_PARAMETER, cause))
        }
        (None, Ok(time)) => Ok(p.store.search(queue, |entry| entry.stored_at < time)?),
        (None, Err(_)) => Ok(span.end),
    }
}

pub fn skip(p: &Capabilities, request: SkipMessages) -> Result<Changed<Count>, Refused> {
    let (topic, group) = (p.topics.get(&request.topic)?, &request.group);
    let is_online = match consumers(p, group, &topic.name)? {
        Consumers::Broadcast(_) => {
            let cause = "the members of a broadcast group keep their own offsets";
            return Err(Refused::new(status::ILLEGAL_OPERATION, cause));
        }
        consumers => matches!(consumers, Consumers::Clustered),
    };
    let (count, end) = match request.queue.zip(request.offset) {
        Some((id, offset)) => {
            let queue = queue_within(&topic, id, topic.settings.read_queues)?;
            let end = p.pops.skip_first(group, (&topic, queue, offset), is_online)?;
            let cause = format_args!(
                "the group is no longer waiting at offset {offset}, so nothing was skipped"
            );
            (1, end.ok_or_else(|| Refused::new(status::ILLEGAL_OPERATION, cause))?)
        }
        None => p.pops.skip(group, &topic, request.count, is_online)?,
    };
    tracing::info!(%group, topic = %topic.name, count, "skipped messages");
    Ok(changed(end, Count { count }))
}
