//! Heartbeats, members and queue locks, and the end of a group.

use std::sync::Arc;

use apogee_common::{LogOffset, QueueId, Timestamp, TopicName};
use apogee_remoting::{
    frame::Frame,
    protocol::{
        code,
        groups::{DeleteGroup, GroupDeleted},
        locks::{LockQueues, Locked},
        members::{
            AllProducers, ClientConnection, Consumers, GetConsumers, GetMembers, GetProducers,
            Heartbeat, Members as MemberIds, MembersChanged, Producer, Producers, QueueLock,
            UnregisterClient,
        },
        status,
        translated::Translated,
    },
    server::Peer,
};

use super::{
    Capabilities, Session,
    answer::{Answered, Changed, changed, done, json},
    refusal::Refused,
    transactions,
};
use crate::{
    groups::{Groups, Locks},
    members::{Client, ConnectionId, Members, Notice},
    topics::Topics,
};

const MAX_CLIENT_ID_LEN: usize = 1024;
/// Clients make up some of these names, from their own id among other things.
const MAX_PRODUCER_GROUP_LEN: usize = 1024;
/// Each may cost two records, which are appended while other connections wait.
const MAX_GROUPS_PER_BEAT: usize = 4096;

fn check_client_id(id: &str) -> Result<(), Refused> {
    if (1..=MAX_CLIENT_ID_LEN).contains(&id.len()) {
        return Ok(());
    }
    let cause = format_args!("a client id must have 1 to {MAX_CLIENT_ID_LEN} bytes");
    Err(Refused::new(status::INVALID_PARAMETER, cause))
}

fn check_heartbeat(beat: &Heartbeat) -> Result<(), Refused> {
    let cause = if beat.producers.len() + beat.consumers.len() > MAX_GROUPS_PER_BEAT {
        format!("a heartbeat may name up to {MAX_GROUPS_PER_BEAT} groups")
    } else if beat.producers.iter().any(|it| it.group.len() > MAX_PRODUCER_GROUP_LEN) {
        format!("a producer group's name may have up to {MAX_PRODUCER_GROUP_LEN} bytes")
    } else {
        return check_client_id(&beat.client_id);
    };
    Err(Refused::new(status::INVALID_PARAMETER, cause))
}

impl Session {
    /// The client behind this connection, given its id.
    pub(super) fn client(&self, request: &Frame<'_>) -> impl FnOnce(String) -> Client + use<> {
        let (connection, peer) = (self.connection(), self.peer.clone());
        let (address, head) = (self.address, request.head());
        let is_grpc = request.header().is_ok_and(|it: Translated| it.is_grpc);
        move |id| Client {
            connection,
            id,
            address,
            language: head.language.name(),
            version: head.version,
            is_grpc,
            notify: Box::new(move |notice| match notice {
                Notice::MembersChanged(group) => peer.notify(
                    code::MEMBERS_CHANGED,
                    &MembersChanged { group: group.clone() },
                    &[],
                ),
                Notice::Check(half) => {
                    peer.notify(code::CHECK_TRANSACTION, &transactions::check(half), half.bytes)
                }
            }),
        }
    }
}

pub fn heartbeat(
    members: &Members,
    groups: &Groups,
    topics: &Topics,
    client: impl FnOnce(String) -> Client,
    beat: Heartbeat,
) -> Answered {
    check_heartbeat(&beat)?;
    let client = Arc::new(client(beat.client_id));
    beat.producers.into_iter().for_each(|producer| members.heard_producer(&client, producer.group));
    for consumer in beat.consumers {
        match groups.admit(&consumer.group) {
            Ok(settings) => {
                // Tools find a group's brokers through the route of this topic. Consumers must get
                // in even while the store takes no writes; the next beat tries again.
                if settings.retry_queues > 0 {
                    topics.own(consumer.group.retry_topic(), settings.retry_queues).ok();
                }
                members.heard_consumer(&client, consumer);
            }
            // The client's other groups are in the same beat, so only this one's pulls fail.
            Err(error) => {
                tracing::warn!(client = ?client.id, "{error}");
            }
        }
    }
    done()
}

pub fn unregister(
    members: &Members,
    connection: ConnectionId,
    request: UnregisterClient,
) -> Answered {
    if let Some(group) = &request.consumer_group {
        members.consumer_left(group, &request.client_id);
    }
    if let Some(group) = &request.producer_group {
        members.producer_left(connection, group);
    }
    done()
}

pub fn member_ids(members: &Members, GetMembers { group }: GetMembers) -> Answered {
    // An empty list would make a consumer give up all its queues.
    let no_members =
        || Refused::new(status::SYSTEM_ERROR, format_args!("group {group} has no members"));
    json(&MemberIds { client_ids: members.group(&group).ok_or_else(no_members)?.client_ids() })
}

fn connection(client: &Client) -> ClientConnection {
    ClientConnection {
        client_id: client.id.clone(),
        address: client.address.to_string(),
        language: client.language.into(),
        version: client.version,
    }
}

pub fn describe(
    members: &Members,
    locks: &Locks,
    GetConsumers { group: name }: GetConsumers,
) -> Answered {
    let group = members.group(&name).unwrap_or_default();
    let Some(first) = group.members.values().next() else {
        return Err(Refused::new(
            status::CONSUMER_OFFLINE,
            format_args!("group {name} is not online"),
        ));
    };
    let subscriptions = group.members.values().flat_map(|member| member.subscriptions.iter());
    let locks = locks.held(&name).into_iter().map(|(topic, queue, lock)| QueueLock {
        topic,
        queue,
        client_id: lock.client,
        held_millis: Timestamp::now() - lock.since,
    });
    json(&Consumers {
        connections: group.members.values().map(|member| connection(&member.client)).collect(),
        subscriptions: subscriptions
            .map(|(topic, it)| (topic.clone(), it.subscription.clone()))
            .collect(),
        consume_type: first.consume_type,
        model: first.model,
        consume_from: first.consume_from,
        conflicts: group.conflicts(),
        locks: locks.collect(),
    })
}

pub fn producers(members: &Members, GetProducers { group }: GetProducers) -> Answered {
    let connections: Vec<_> =
        members.producers(&group).iter().map(|client| connection(client)).collect();
    if connections.is_empty() {
        return Err(Refused::new(status::SYSTEM_ERROR, "the producer group is not online"));
    }
    json(&Producers { connections })
}

pub fn all_producers(members: &Members) -> Answered {
    let (mut all, now) = (AllProducers::default(), Timestamp::now());
    for (group, client, heard_at) in members.all_producers() {
        let ClientConnection { client_id, address, language, version } = connection(&client);
        let heard_at = Timestamp(now.0.saturating_sub(heard_at.elapsed().as_millis() as u64));
        let producer = Producer { client_id, address, language, version, heard_at };
        all.groups.entry(group).or_default().push(producer);
    }
    json(&all)
}

pub fn delete_group(
    p: &Capabilities,
    request: DeleteGroup,
) -> Result<Changed<GroupDeleted>, Refused> {
    // Or commits that were answered before the deletion would land after it.
    p.offsets.write()?;
    let members = p.members.group(&request.group).filter(|_| request.disconnect);
    let members = members.unwrap_or_default().members;
    for &connection in members.keys() {
        p.peers.lock().get(&connection).into_iter().for_each(Peer::close);
        p.members.disconnected(connection);
    }
    let end = p.groups.delete(request.group, request.clean_offsets)?;
    Ok(changed(end, GroupDeleted { disconnected: Some(members.len() as u64) }))
}

fn places(request: &LockQueues) -> impl Iterator<Item = (TopicName, QueueId)> {
    request.queues.iter().map(|queue| (queue.topic.clone(), queue.queue))
}

pub fn lock(locks: &Locks, groups: &Groups, request: LockQueues) -> Result<Changed, Refused> {
    check_client_id(&request.client_id)?;
    groups.admit(&request.group)?;
    let (held, end) = locks.lock(&request.group, &request.client_id, places(&request))?;
    let queues =
        request.queues.into_iter().zip(held).filter_map(|(queue, held)| held.then_some(queue));
    Ok((end, json(&Locked { queues: queues.collect() })?))
}

pub fn unlock(locks: &Locks, request: LockQueues) -> Result<LogOffset, Refused> {
    Ok(locks.unlock(&request.group, &request.client_id, places(&request))?)
}
