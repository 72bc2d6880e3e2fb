//! Finding single messages.

use apogee_acl::{Caller, Need};
use apogee_common::Timestamp;
use apogee_remoting::protocol::{
    lookup::{FindByKey, FindByOffset, FoundByKey, GetQueueEntries, QueueEntries, QueueEntry},
    status,
    story::Explain,
};
use apogee_store::{KeyQuery, Store, Wait};

use super::{
    Capabilities,
    access::require_reader,
    answer::{Answer, Answered, json, list_limit},
    refusal::Refused,
};
use crate::{config::BrokerConfig, copies, story::Narrator};

/// RocketMQ's `maxMsgsNumBatch`.
const MAX_MESSAGES: usize = 64;
const MAX_BYTES: usize = 8 << 20;

pub fn by_key(store: &Store, config: &BrokerConfig, request: FindByKey) -> Answered<FoundByKey> {
    if request.index.as_deref() == Some("T") {
        return Err(Refused::new(status::UNSUPPORTED, "lookup by tag is not supported"));
    }
    let time = |millis: i64| Timestamp(millis.try_into().unwrap_or(0));
    let asked = usize::try_from(request.max_messages).unwrap_or(0).clamp(1, MAX_MESSAGES);
    // The lookup first indexes all that has been appended.
    let header =
        FoundByKey { indexed_at: Timestamp::now(), indexed_offset: store.positions().appended };
    let found = store.find(&KeyQuery {
        topic: &request.topic,
        key: request.key.as_bytes(),
        stored: time(request.from_millis)..=time(request.to_millis),
        max_messages: if request.unique { config.default_query_max_num } else { asked },
        max_bytes: MAX_BYTES,
    })?;
    if found.is_empty() {
        return Err(Refused::new(
            status::NOT_FOUND,
            "no message has this key in this range of time",
        ));
    }
    Ok(Answer { header, body: found.concat() })
}

pub fn by_offset(
    store: &Store,
    caller: Option<&Caller>,
    FindByOffset { offset, .. }: FindByOffset,
) -> Answered {
    let none = || {
        Refused::new(status::SYSTEM_ERROR, format_args!("no message starts at log offset {offset}"))
    };
    let mut body = store.message_at(offset)?.unwrap_or_default();
    if body.is_empty() {
        // The id that a delayed or half message's sender was given.
        copies::show(&copies::parse(&store.held_at(offset)?.ok_or_else(none)?)?, 0, &mut body);
    }
    require_reader(store, caller, &body)?;
    Ok(Answer { header: (), body })
}

pub fn explain(p: &Capabilities, caller: Option<&Caller>, request: Explain) -> Answered {
    let Capabilities { store, node, catalog, holders, timers, traffic, .. } = p;
    let narrator = Narrator { store, node, catalog, holders, timers, traffic };
    let story = narrator.tell(&*p.topics.get(&request.topic)?, &request.id)?;
    let none = || Refused::new(status::NOT_FOUND, "no message of the topic has this id");
    let mut story = story.ok_or_else(none)?;
    story.groups.retain(|it| caller.is_none_or(|caller| caller.may(Need::Group(&it.group))));
    json(&story)
}

pub fn queue_entries(p: &Capabilities, request: GetQueueEntries) -> Answered {
    let GetQueueEntries { topic, queue, from, count, group } = request;
    let (_, queue) = p.topics.queue(&topic, queue)?;
    let span = p.store.span(&queue);
    if !(span.start..=span.end).contains(&from) {
        let cause = format_args!("offset {from} is outside {} to {}", span.start, span.end);
        return Err(Refused::new(status::INVALID_PARAMETER, cause));
    }
    let (mut entries, end) = (Vec::new(), span.end.min(from + list_limit(count) as u64));
    p.store.entries(&queue, from..end, Wait::ForDisk, &mut entries)?;

    let members =
        group.as_ref().and_then(|group| p.members.group(group)).unwrap_or_default().members;
    let subscribed = members.values().find_map(|member| member.subscriptions.get(topic.as_str()));
    let filter = subscribed.and_then(|it| it.filter.as_ref().ok());
    let entries = entries.iter().map(|entry| QueueEntry {
        log_offset: entry.log_offset,
        len: entry.len,
        tag_hash: entry.tag_hash.into(),
        is_wanted: filter.is_some_and(|filter| filter.admits(entry.tag_hash)),
    });
    let absent = group.filter(|_| subscribed.is_none());
    json(&QueueEntries {
        subscription: subscribed.map(|it| it.subscription.clone()),
        filter: absent.map(|group| format!("{group}@{topic} is not online!")),
        entries: entries.collect(),
        min_offset: span.start,
        max_offset: span.end,
    })
}
