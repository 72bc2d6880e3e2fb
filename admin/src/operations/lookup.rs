//! Finding single messages, and what has become of them.

use apogee_client::Stored;
use apogee_common::{GroupName, MessageId, QueueOffset, Timestamp, TopicName, properties};
use apogee_remoting::protocol::{
    MessageQueue,
    lookup::FindByKey,
    members::{ConsumeType, MessageModel},
    route::BrokerGroup,
    running::{ConsumeDirectly, Consumed},
};
use futures_util::{StreamExt, future::join_all, stream::FuturesUnordered};
use serde::Serialize;

use super::{Admin, Error, Failures, Partial, TOOLS_GROUP, gather, masters::named_by};

/// A message is stored again with each retry, under the same unique key.
const MAX_COPIES: u16 = 32;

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

/// What one group has done with a message.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Track {
    pub consumer_group: GroupName,
    /// By RocketMQ's name.
    pub track_type: &'static str,
    pub error: Option<String>,
}

impl Admin {
    /// Finds a message by its offset id or, given its topic, by the id that its producer gave it.
    pub async fn find(
        &self,
        id: &str,
        topic: Option<&TopicName>,
        cluster: Option<&str>,
    ) -> Result<Partial<Stored>, Error> {
        let absent = || Error::NoMessage(id.into());
        match (id.parse(), topic) {
            (Ok(offset_id), _) => self
                .find_by_id(offset_id, topic, cluster)
                .await?
                .map(Partial::whole)
                .ok_or_else(absent),
            (Err(_), Some(topic)) => {
                let Partial { value: copies, failures } =
                    self.find_copies(id, topic, cluster).await?;
                Ok(Partial { value: copies.into_iter().next().ok_or_else(absent)?, failures })
            }
            (Err(_), None) => Err(Error::NoOffsetId(id.into())),
        }
    }

    /// The messages with the id that a producer gave, oldest first. There is at least one.
    pub async fn find_copies(
        &self,
        id: &str,
        topic: &TopicName,
        cluster: Option<&str>,
    ) -> Result<Partial<Vec<Stored>>, Error> {
        let query = KeyQuery { cluster: cluster.map(Into::into), ..KeyQuery::unique(topic, id) };
        self.find_by_key(&query).await
    }

    pub async fn find_in_queue(
        &self,
        queue: &MessageQueue,
        offset: QueueOffset,
    ) -> Result<Stored, Error> {
        let groups = self.brokers_of(&queue.topic, None).await?;
        let holder =
            groups.iter().find(|group| group.name == queue.broker_name).ok_or_else(|| {
                Error::NotHeld { topic: queue.topic.clone(), broker: queue.broker_name.clone() }
            })?;
        let pulled = self.readable(holder)?.pull(TOOLS_GROUP, queue, "*", offset, 1).await?;
        let found = pulled.messages.into_iter().find(|it| it.record().queue_offset == offset);
        found.ok_or_else(|| Error::NoMessage(format!("offset {offset}")))
    }

    /// The host in an id is the broker's own address. The name servers do not list that through
    /// another listener, under a host name or while the broker is down, and from outside it may
    /// be unreachable or somebody else's. So unless they list it, it is tried last.
    async fn find_by_id(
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

    /// The newest messages with the key, oldest first. There is at least one.
    pub async fn find_by_key(&self, query: &KeyQuery) -> Result<Partial<Vec<Stored>>, Error> {
        let request = query.request();
        let groups = self.brokers_of(&query.topic, query.cluster.as_deref()).await?;
        let calls = groups
            .iter()
            .map(async |group| Ok(self.readable(group)?.find_by_key(&request).await?));
        let found = gather(calls).await.map(|answers| {
            let mut found: Vec<_> =
                answers.into_iter().flatten().filter(|m| query.matches(m)).collect();
            found.sort_by_key(|message| (message.record().stored_at, message.record().log_offset));
            found.dedup();
            found.split_off(found.len().saturating_sub(query.max_messages.into()))
        });
        if found.value.is_empty() {
            return Err(found.failures.or(Error::NoMessage(query.key.clone())));
        }
        Ok(found)
    }

    /// For each group that consumes the message's topic.
    pub async fn tracks(&self, message: &Stored) -> Result<Vec<Track>, Error> {
        let (holder, topic) = (self.holder_of(message).await?, message.record().topic.parse()?);
        let groups = self.readable(&holder)?.groups_of(&topic).await?;
        let tracks = self.each("groups", groups, async |group| {
            let found = self.track(&holder, &topic, &group, message).await;
            let error = found.as_ref().err().map(Error::to_string);
            Track { consumer_group: group, track_type: found.unwrap_or("UNKNOWN"), error }
        });
        Ok(tracks.await)
    }

    async fn track(
        &self,
        holder: &BrokerGroup,
        topic: &TopicName,
        group: &GroupName,
        message: &Stored,
    ) -> Result<&'static str, Error> {
        let (broker, record) = (self.readable(holder)?, message.record());
        let Some(view) = broker.consumers(group).await? else { return Ok("NOT_ONLINE") };
        if view.consume_type == ConsumeType::Pull {
            return Ok("PULL");
        }
        if view.model == MessageModel::Broadcasting {
            return Ok("CONSUME_BROADCASTING");
        }
        let queues = broker.group_stats(group, Some(topic)).await?.queues;
        let progress = queues.iter().find(|(at, _)| at.queue == record.queue);
        if progress.is_none_or(|(_, progress)| progress.floor() <= record.queue_offset) {
            return Ok("NOT_CONSUME_YET");
        }
        let wanted = view.subscriptions.get(record.topic).map(|it| it.tags()).unwrap_or_default();
        let tag = message.property(properties::TAGS).unwrap_or_default();
        Ok(if wanted.is_empty() || wanted.contains(&*tag) {
            "CONSUMED"
        } else {
            "CONSUMED_BUT_FILTERED"
        })
    }

    /// Has one push consumer run its listener on the message, whatever its offsets say.
    pub async fn hand_over(
        &self,
        message: &Stored,
        group: &GroupName,
        client_id: &str,
    ) -> Result<Consumed, Error> {
        let (holder, record) = (self.holder_of(message).await?, message.record());
        let broker = self.readable(&holder)?;
        let view = broker.consumers(group).await?.ok_or_else(|| Error::Offline(group.clone()))?;
        if view.consume_type == ConsumeType::Pull {
            return Err(Error::NotPush(client_id.into()));
        }
        let request = ConsumeDirectly {
            group: group.clone(),
            client_id: client_id.into(),
            id: record.id(),
            topic: Some(record.topic.into()),
            broker_name: None,
        };
        Ok(broker.consume_directly(&request).await?)
    }

    /// The address in a message's id may be one that the routes do not have: a former master's, or
    /// another listener's. Then it is the group that has this message at its offset.
    async fn holder_of(&self, message: &Stored) -> Result<BrokerGroup, Error> {
        let (id, topic) = (message.record().id(), message.record().topic.parse()?);
        let groups = self.brokers_of(&topic, None).await?;
        if let Some(named) = named_by(id, &groups) {
            return Ok(named.clone());
        }
        let calls = groups.iter().map(async |group| {
            let found =
                self.readable(group).ok()?.find_by_offset(Some(&topic), id.offset).await.ok()?;
            found.contains(message).then(|| group.clone())
        });
        let holder = join_all(calls).await.into_iter().flatten().next();
        holder.ok_or_else(|| Error::NotHeld { topic, broker: id.broker.to_string() })
    }
}

impl KeyQuery {
    pub(super) fn unique(topic: &TopicName, id: &str) -> Self {
        let (topic, key, max_messages) = (topic.clone(), id.into(), MAX_COPIES);
        Self {
            topic,
            cluster: None,
            key,
            unique: true,
            from_time: None,
            to_time: None,
            max_messages,
        }
    }

    pub(super) fn request(&self) -> FindByKey {
        FindByKey {
            topic: self.topic.clone(),
            key: self.key.clone(),
            max_messages: self.max_messages.into(),
            from_millis: self.from_time.map_or(0, |time| time.0.cast_signed()),
            to_millis: self.to_time.map_or(i64::MAX, |time| time.0.cast_signed()),
            unique: self.unique,
            index: Some(if self.unique { "U" } else { "K" }.into()),
        }
    }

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
