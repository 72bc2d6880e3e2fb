//! Reading and finding messages, without moving any group's offsets.

use std::{collections::VecDeque, ops::Range};

use apogee_client::{Client, Stored};
use apogee_common::{MessageId, Permission, QueueId, QueueOffset, Timestamp, TopicName};
use apogee_remoting::protocol::{MessageQueue, lookup::FindByKey};
use futures_util::{StreamExt, stream::FuturesUnordered};

use super::{Admin, Error, Failures, Partial, gather, masters::named_by};

const PULL_BATCH: u64 = 32;

/// Which of a topic's messages to read. Both times are inclusive.
#[derive(Debug, Clone)]
pub struct Selection {
    pub topic: TopicName,
    pub group: String,
    pub broker_name: Option<String>,
    pub queue: Option<QueueId>,
    pub from_offset: QueueOffset,
    pub from_time: Option<Timestamp>,
    pub to_time: Option<Timestamp>,
    pub max_messages: u64,
}

#[derive(Debug, Clone)]
pub struct KeyQuery {
    pub topic: TopicName,
    pub cluster: Option<String>,
    pub key: String,
    /// The key is the id that the producer gave the message.
    pub unique: bool,
    pub from_time: Option<Timestamp>,
    pub to_time: Option<Timestamp>,
    pub max_messages: u16,
}

/// Goes through the selected queues one after another, oldest message first.
pub struct Reader<'a> {
    client: &'a Client,
    selection: Selection,
    /// With its broker's address. The first is being read.
    queues: VecDeque<(MessageQueue, String)>,
    /// What is left of the first, once that is known.
    unread: Option<Range<QueueOffset>>,
}

impl Admin {
    pub async fn read(&self, selection: Selection) -> Result<Reader<'_>, Error> {
        let mut route = self.client.route(&selection.topic).await?;
        route.queues.sort_by(|a, b| a.broker_name.cmp(&b.broker_name));
        let mut queues = VecDeque::new();
        for held in route.queues.iter().filter(|held| held.permission.allows(Permission::READ)) {
            let name = &held.broker_name;
            let address = route.broker(name).and_then(|group| group.any());
            let wanted = selection.broker_name.as_ref().is_none_or(|wanted| wanted == name);
            let Some(address) = address.filter(|_| wanted) else { continue };
            let ids =
                (0..held.read_queues.min(apogee_common::TopicSettings::MAX_QUEUES)).map(QueueId);
            queues.extend(ids.filter(|&id| selection.queue.is_none_or(|wanted| wanted == id)).map(
                |queue| {
                    (
                        MessageQueue {
                            topic: selection.topic.clone(),
                            broker_name: name.clone(),
                            queue,
                        },
                        address.into(),
                    )
                },
            ));
        }
        if queues.is_empty() {
            return Err(Error::NoQueue(selection.topic));
        }
        Ok(Reader { client: &self.client, selection, queues, unread: None })
    }

    /// The host in an id is the broker's own address. The name servers do not list that through
    /// another listener, under a host name or while the broker is down, and from outside it may
    /// be unreachable or somebody else's. So unless they list it, it is tried last.
    pub async fn find_by_id(
        &self,
        id: MessageId,
        topic: Option<&TopicName>,
        cluster: Option<&str>,
    ) -> Result<Option<Stored>, Error> {
        let find = async |address: &str| {
            let found = self.client.broker(address).find_by_offset(topic, id.offset).await?;
            Ok::<_, apogee_client::Error>(found.into_iter().next())
        };
        let groups = self.brokers_in(cluster).await.unwrap_or_default();
        let owner = named_by(id, &groups);
        // Replicas have a message at the same offset, and other groups have another there.
        let replicas = owner.map_or(&groups[..], std::slice::from_ref).iter();
        let mut answers: FuturesUnordered<_> =
            replicas.flat_map(|group| group.addresses.values()).map(|at| find(at)).collect();
        let (mut failures, named) = (Vec::new(), id.broker.to_string());
        while let Some(answer) = answers.next().await {
            match answer {
                Ok(Some(message)) if message.record().id() == id => return Ok(Some(message)),
                Ok(_) => {}
                Err(error) => failures.push(error.into()),
            }
        }
        if owner.is_none() {
            match find(&named).await {
                Err(error) if error.is_unanswered() => failures.insert(0, error.into()),
                answer => return Ok(answer?),
            }
        }
        Failures(failures).check().map(|()| None)
    }

    /// The newest messages with the key, oldest first.
    pub async fn find_by_key(&self, query: &KeyQuery) -> Result<Partial<Vec<Stored>>, Error> {
        let request = FindByKey {
            topic: query.topic.clone(),
            key: query.key.clone(),
            max_messages: query.max_messages.into(),
            from_millis: query.from_time.map_or(0, |time| time.0.cast_signed()),
            to_millis: query.to_time.map_or(i64::MAX, |time| time.0.cast_signed()),
            unique: query.unique,
            index: Some(if query.unique { "U" } else { "K" }.into()),
        };
        let groups = self.brokers_of(&query.topic, query.cluster.as_deref()).await?;
        let calls = groups
            .iter()
            .map(async |group| Ok(self.readable(group)?.find_by_key(&request).await?));
        Ok(gather(calls).await.map(|answers| {
            let mut found: Vec<_> =
                answers.into_iter().flatten().filter(|m| query.matches(m)).collect();
            found.sort_by_key(|message| (message.record().stored_at, message.record().log_offset));
            found.dedup();
            found.split_off(found.len().saturating_sub(query.max_messages.into()))
        }))
    }
}

impl KeyQuery {
    /// An index holds hashes, and RocketMQ's only whole seconds.
    fn matches(&self, message: &Stored) -> bool {
        let record = message.record();
        record.topic == self.topic.as_str()
            && record.properties.lookup_keys().any(|key| key == self.key.as_bytes())
            && (!self.unique || message.id() == self.key)
            && self.from_time.is_none_or(|time| time <= record.stored_at)
            && self.to_time.is_none_or(|time| record.stored_at <= time)
    }
}

impl Reader<'_> {
    /// Some more messages, all of one queue, or None at the end.
    pub async fn next(&mut self) -> Result<Option<(MessageQueue, Vec<Stored>)>, Error> {
        while self.selection.max_messages > 0
            && let Some((queue, address)) = self.queues.front()
        {
            let unread = match self.unread.take() {
                Some(unread) => unread,
                None => self.range(queue, address).await?,
            };
            if unread.is_empty() {
                self.queues.pop_front();
                continue;
            }
            let count = PULL_BATCH.min(unread.end - unread.start).min(self.selection.max_messages);
            let broker = self.client.broker(address);
            let mut pulled =
                broker.pull(&self.selection.group, queue, "*", unread.start, count as i32).await?;
            // A broker that does not move on has nothing more.
            let next =
                if pulled.next_offset > unread.start { pulled.next_offset } else { unread.end };
            self.unread = Some(next..unread.end);
            pulled.messages.truncate(count as usize);
            pulled.messages.retain(|message| unread.contains(&message.record().queue_offset));
            if !pulled.messages.is_empty() {
                self.selection.max_messages -= pulled.messages.len() as u64;
                return Ok(Some((queue.clone(), pulled.messages)));
            }
        }
        Ok(None)
    }

    async fn range(
        &self,
        queue: &MessageQueue,
        address: &str,
    ) -> Result<Range<QueueOffset>, Error> {
        let broker = self.client.broker(address);
        let mut range = broker.range(queue).await?;
        range.start = range.start.max(self.selection.from_offset);
        if let Some(time) = self.selection.from_time {
            range.start = range.start.max(broker.search(queue, time).await?);
        }
        if let Some(time) = self.selection.to_time {
            range.end = range.end.min(broker.search(queue, time + 1).await?);
        }
        Ok(range)
    }
}
