//! The calls that concern one broker.

use std::collections::BTreeMap;

use apogee_common::{GroupName, LogOffset, QueueOffset, Timestamp, TopicName};
use apogee_remoting::{
    json,
    protocol::{
        MessageQueue, Table, code,
        groups::{
            AllGroups, DeleteGroup, GetGroupsOfTopic, GroupConfig, GroupDeleted, GroupList,
            UpdateGroups,
        },
        lookup::{FindByKey, FindByOffset},
        members::{Consumers, GetConsumers},
        offsets::{
            Boundary, CommitOffset, GetQueueEnd, NewOffsets, Offset, ResetOffsets, SearchOffset,
        },
        pop::SetConsumeMode,
        pull::{Pull, Pulled},
        replication::{BrokerEpochs, HaAddress, HaStatus},
        stats::{GetGroupStats, GetTopicStats, GroupStats, TopicStats},
        status::{self, PULL_NO_MATCH, PULL_NOTHING_NEW, PULL_OFFSET_MOVED, SUCCESS},
        topics::{AllTopics, DeleteTopic, GetTopic, TopicConfig, UpdateTopic, UpdateTopics},
    },
};

use crate::{
    Error, Stored,
    server::{Server, none_if, refusal, success},
};

#[derive(Clone, Copy)]
pub struct Broker<'a>(pub(crate) Server<'a>);

#[derive(Debug, Clone)]
pub struct PullOutcome {
    pub messages: Vec<Stored>,
    /// Where to go on. It jumps if the offset asked for is outside the queue.
    pub next_offset: QueueOffset,
}

impl<'a> Broker<'a> {
    pub fn address(self) -> &'a str {
        self.0.address
    }

    pub async fn topic(self, topic: &TopicName) -> Result<TopicConfig, Error> {
        self.0.json(code::GET_TOPIC, &GetTopic { topic: topic.clone() }).await
    }

    pub async fn update_topic(self, request: &UpdateTopic) -> Result<(), Error> {
        self.0.order(code::UPDATE_TOPIC, request, &[]).await
    }

    pub async fn update_topics(self, topics: &[TopicConfig]) -> Result<(), Error> {
        let body = json::to_vec(&UpdateTopics { topics: topics.into() });
        self.0.order(code::UPDATE_TOPICS, &(), &body).await
    }

    pub async fn topics(self) -> Result<AllTopics, Error> {
        self.0.json(code::GET_ALL_TOPICS, &()).await
    }

    pub async fn delete_topic(self, topic: &TopicName) -> Result<(), Error> {
        self.0.order(code::DELETE_TOPIC, &DeleteTopic { topic: topic.clone() }, &[]).await
    }

    pub async fn update_group(self, config: &GroupConfig) -> Result<(), Error> {
        self.0.order(code::UPDATE_GROUP, &(), &json::to_vec(config)).await
    }

    pub async fn update_groups(self, groups: &[GroupConfig]) -> Result<(), Error> {
        let body = json::to_vec(&UpdateGroups { groups: groups.into() });
        self.0.order(code::UPDATE_GROUPS, &(), &body).await
    }

    /// Returns how many connections it closed, if it is a broker that can.
    pub async fn delete_group(self, request: &DeleteGroup) -> Result<Option<u64>, Error> {
        Ok(self.0.fields::<GroupDeleted>(code::DELETE_GROUP, request).await?.disconnected)
    }

    pub async fn commit(
        self,
        group: &GroupName,
        queue: &MessageQueue,
        offset: QueueOffset,
    ) -> Result<(), Error> {
        let (group, topic, offset) = (group.clone(), queue.topic.clone(), offset.0.cast_signed());
        let request = CommitOffset { group, topic, queue: queue.queue, offset };
        self.0.order(code::COMMIT_OFFSET, &request, &[]).await
    }

    pub async fn set_consume_mode(self, request: &SetConsumeMode) -> Result<(), Error> {
        self.0.order(code::SET_CONSUME_MODE, &(), &json::to_vec(request)).await
    }

    pub async fn reset_offsets(self, request: &ResetOffsets) -> Result<NewOffsets, Error> {
        self.0.json(code::RESET_OFFSETS, request).await
    }

    pub async fn update_config(self, key: &str, value: &str) -> Result<(), Error> {
        self.0.set_property(code::UPDATE_BROKER_CONFIG, key, value).await
    }

    pub async fn config(self) -> Result<BTreeMap<String, String>, Error> {
        self.0.properties(code::GET_BROKER_CONFIG).await
    }

    pub async fn stats(self) -> Result<BTreeMap<String, String>, Error> {
        Ok(self.0.json::<Table>(code::GET_BROKER_STATS, &()).await?.table)
    }

    pub async fn ha_status(self) -> Result<HaStatus, Error> {
        self.0.json(code::GET_HA_STATUS, &()).await
    }

    pub async fn ha_address(self) -> Result<String, Error> {
        Ok(self.0.fields::<HaAddress>(code::GET_HA_ADDRESS, &()).await?.address)
    }

    pub async fn epochs(self) -> Result<BrokerEpochs, Error> {
        self.0.json(code::GET_EPOCHS, &()).await
    }

    pub async fn topic_stats(self, topic: &TopicName) -> Result<TopicStats, Error> {
        self.0.json(code::GET_TOPIC_STATS, &GetTopicStats { topic: topic.clone() }).await
    }

    /// The group's progress on one topic, or on all that it has committed on.
    pub async fn group_stats(
        self,
        group: &GroupName,
        topic: Option<&TopicName>,
    ) -> Result<GroupStats, Error> {
        let topic = topic.map(TopicName::to_string);
        let request = GetGroupStats { group: group.clone(), topic, topic_list: None };
        self.0.json(code::GET_GROUP_STATS, &request).await
    }

    pub async fn groups(self) -> Result<AllGroups, Error> {
        self.0.json(code::GET_ALL_GROUPS, &()).await
    }

    pub async fn groups_of(self, topic: &TopicName) -> Result<Vec<GroupName>, Error> {
        let request = GetGroupsOfTopic { topic: topic.clone() };
        Ok(self.0.json::<GroupList>(code::GET_GROUPS_OF_TOPIC, &request).await?.groups)
    }

    /// None if no member of the group is connected.
    pub async fn consumers(self, group: &GroupName) -> Result<Option<Consumers>, Error> {
        let request = GetConsumers { group: group.clone() };
        none_if(status::CONSUMER_OFFLINE, self.0.json(code::GET_CONSUMERS, &request).await)
    }

    /// The offsets that a queue holds.
    pub async fn range(self, queue: &MessageQueue) -> Result<std::ops::Range<QueueOffset>, Error> {
        let request = GetQueueEnd { topic: queue.topic.clone(), queue: queue.queue };
        let min: Offset = self.0.fields(code::GET_MIN_OFFSET, &request).await?;
        let max: Offset = self.0.fields(code::GET_MAX_OFFSET, &request).await?;
        Ok(min.offset..max.offset)
    }

    /// The offset of the first message stored at or after `time`.
    pub async fn search(self, queue: &MessageQueue, time: Timestamp) -> Result<QueueOffset, Error> {
        let request = SearchOffset {
            topic: queue.topic.clone(),
            queue: queue.queue,
            millis: time.0.cast_signed(),
            boundary: Boundary::Lower,
        };
        Ok(self.0.fields::<Offset>(code::SEARCH_OFFSET, &request).await?.offset)
    }

    /// Reads the messages that match a tag expression. It neither waits nor commits.
    pub async fn pull(
        self,
        group: &str,
        queue: &MessageQueue,
        tags: &str,
        offset: QueueOffset,
        max_messages: i32,
    ) -> Result<PullOutcome, Error> {
        let request = Pull {
            group,
            topic: &queue.topic,
            queue: queue.queue,
            offset: offset.0.cast_signed(),
            max_messages,
            max_bytes: None,
            flags: Pull::HAS_SUBSCRIPTION,
            commit_offset: 0,
            wait_millis: 0,
            expression: Some(tags),
            expression_type: Some("TAG"),
            subscription_version: 0,
        };
        let call = self.0.exchange(code::PULL, &request, &[], |response| match response.code {
            SUCCESS | PULL_NOTHING_NEW | PULL_NO_MATCH | PULL_OFFSET_MOVED => Ok(PullOutcome {
                messages: Stored::all(&response.body)?,
                next_offset: response.header::<Pulled>()?.next_offset,
            }),
            _ => Err(refusal(response)),
        });
        call.await
    }

    /// The index holds hashes, so messages with other keys may be among those returned.
    pub async fn find_by_key(self, request: &FindByKey) -> Result<Vec<Stored>, Error> {
        let read = |response| Ok(Stored::all(&success(response)?.body)?);
        let found = self.0.exchange(code::FIND_BY_KEY, request, &[], read).await;
        none_if(status::NOT_FOUND, found).map(Option::unwrap_or_default)
    }

    pub async fn find_by_offset(
        self,
        topic: Option<&TopicName>,
        offset: LogOffset,
    ) -> Result<Vec<Stored>, Error> {
        let request = FindByOffset { topic: topic.map(TopicName::to_string), offset };
        let read = |response| Ok(Stored::all(&success(response)?.body)?);
        self.0.exchange(code::FIND_BY_OFFSET, &request, &[], read).await
    }
}
