//! Sending back, dead letters and holes.

use apogee_acl::Caller;
use apogee_remoting::protocol::retries::{
    Count, DeadLetter, DeadLetters, Hole, Holes, ListHoles, SelectDeadLetters, SendBack,
};

use super::{
    Capabilities,
    access::require_reader,
    answer::{Answered, Changed, changed, json, list_limit},
    refusal::Refused,
};
use crate::{
    copies::Names,
    groups::GroupError,
    retries::{self, Retries, RetryError, Selection},
};

pub fn send_back(
    p: &Capabilities,
    caller: Option<&Caller>,
    request: SendBack,
) -> Result<Changed, Refused> {
    let SendBack { group, offset, delay_level, max_retries } = request;
    // Otherwise any message could be read through a retry topic.
    if caller.is_some() {
        let record = p.store.message_at(offset)?.ok_or(RetryError::NoMessage(offset))?;
        require_reader(&p.store, caller, &record)?;
    }
    Ok(changed(p.retries.send_back(&group, offset, delay_level, max_retries)?, ()))
}

fn selection(request: &SelectDeadLetters) -> Selection<'_> {
    let (topic, name) = (request.topic.as_deref(), request.id.as_deref());
    Selection { group: &request.group, topic, name, limit: list_limit(request.limit) }
}

pub fn dead_letters(retries: &Retries, request: SelectDeadLetters) -> Answered {
    let (oldest, total) = retries.dead_letters(&selection(&request))?;
    let show = |letter| {
        let retries::DeadLetter { names, topic, died_at, deliveries } = letter;
        let Names { id, unique_key, keys } = names;
        DeadLetter { id, unique_key, keys, topic, died_at, deliveries }
    };
    json(&DeadLetters { total, oldest: oldest.into_iter().map(show).collect() })
}

pub fn replay(retries: &Retries, request: SelectDeadLetters) -> Result<Changed<Count>, Refused> {
    let (count, end) = retries.replay(&selection(&request))?;
    tracing::info!(group = %request.group, count, "replayed dead letters");
    Ok(changed(end, Count { count }))
}

pub fn holes(p: &Capabilities, ListHoles { group, topic, limit }: ListHoles) -> Answered {
    let topic = p.topics.get(&topic)?;
    p.store.group(&group).ok_or_else(|| GroupError::Missing(group.clone()))?;
    let (oldest, total) = p.pops.holes(&group, &topic, list_limit(limit))?;
    let oldest = oldest.into_iter().map(|hole| Hole {
        topic: hole.topic,
        queue: hole.queue,
        offset: hole.offset,
        unique_key: hole.unique_key,
        stored_at: hole.stored_at,
        deliveries: hole.lease.deliveries,
        holder: hole.lease.holder.to_string(),
        visible_at: hole.lease.hidden_until,
    });
    json(&Holes { total, oldest: oldest.collect() })
}
