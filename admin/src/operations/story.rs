//! One message's story: where it is, and what each group has done with it.

use apogee_client::Stored;
use apogee_common::{GroupName, TopicName, record::sys_flag};
use apogee_remoting::protocol::{
    MessageQueue,
    route::BrokerGroup,
    status,
    story::{Explain, Fate, State, Story},
};
use encoding_rs::UTF_8;
use serde::Serialize;

use super::{Admin, Error, KeyQuery, MessageView, Partial, Track, gather, masters::named_by};

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    pub message: MessageView,
    pub broker_name: String,
    /// RocketMQ's brokers tell nothing of delays, transactions, retries or dead letters.
    pub is_limited: bool,
    #[serde(flatten)]
    pub story: Story,
}

impl Admin {
    /// `id` is an offset id, or the id that the producer gave. Of several, the first stored is told.
    pub async fn explain(
        &self,
        topic: &TopicName,
        id: &str,
        cluster: Option<&str>,
    ) -> Result<Partial<Explanation>, Error> {
        let groups = self.brokers_of(topic, cluster).await?;
        let request = Explain { topic: topic.clone(), id: id.trim().into() };
        let Partial { value: told, mut failures } =
            gather(groups.iter().map(|group| self.story_at(group, &request))).await;
        let mut told = Vec::from_iter(told.into_iter().flatten());
        told.sort_by_key(|(_, _, story)| story.stored_at);
        let mut told = told.into_iter();
        let Some((holder, message, mut story)) = told.next() else {
            return Err(failures.or(Error::NoMessage(request.id)));
        };
        failures.0.retain(|error| !matches!(error, Error::NotQueued(..)));
        for (_, other, theirs) in told {
            story.duplicates.push(other.record().id().to_string());
            story.duplicates.extend(theirs.duplicates);
        }
        let (broker_name, queue) = (holder.name.clone(), message.record().queue);
        let queue = MessageQueue { topic: topic.clone(), broker_name, queue };
        story.groups.sort_by(|a, b| a.group.cmp(&b.group));
        // A message is in these once for each of its failures.
        story.duplicates.retain(|_| !topic.belongs_to_a_group());
        let unheld = story.groups.iter_mut().filter(|it| it.state == State::InFlight);
        self.each("groups", unheld.filter(|it| it.holder.is_none()).collect(), async |fate| {
            fate.holder = self.puller(&fate.group, &queue).await;
        })
        .await;
        let message = MessageView::new(&message, Some(&holder.name), Some(UTF_8));
        Ok(Partial {
            value: Explanation {
                message,
                broker_name: queue.broker_name,
                is_limited: story.is_flushed.is_none(),
                story,
            },
            failures,
        })
    }

    async fn puller(&self, group: &GroupName, queue: &MessageQueue) -> Option<String> {
        let report = self.group_report(group, Some(&queue.topic), None).await.ok()?.value;
        Some(self.willing_owners(group, &report).await.remove(queue)?.client_id)
    }

    async fn story_at<'a>(
        &self,
        holder: &'a BrokerGroup,
        request: &Explain,
    ) -> Result<Option<(&'a BrokerGroup, Stored, Story)>, Error> {
        let broker = self.readable(holder)?;
        let found = match broker.explain(request).await {
            Err(error) if error.code() == Some(status::UNSUPPORTED) => {
                Some(self.story_by_tracks(holder, request).await?)
            }
            Err(error) => return Err(error.into()),
            Ok(None) => None,
            Ok(Some(story)) => {
                let found = broker.find_by_offset(Some(&request.topic), story.log_offset).await?;
                found.into_iter().next().map(|message| (message, story))
            }
        };
        Ok(found.map(|(message, story)| (holder, message, story)))
    }

    /// As much as RocketMQ's brokers tell.
    async fn story_by_tracks(
        &self,
        holder: &BrokerGroup,
        Explain { topic, id }: &Explain,
    ) -> Result<(Stored, Story), Error> {
        let broker = self.readable(holder)?;
        let mut found = broker.find_by_key(&KeyQuery::unique(topic, id).request()).await?;
        found.retain(|it| it.id() == *id);
        if let (None, Ok(id)) = (found.first(), id.parse())
            && named_by(id, std::slice::from_ref(holder)).is_some()
        {
            found = broker.find_by_offset(Some(topic), id.offset).await?;
        }
        found.retain(|it| it.record().topic == topic.as_str());
        found.sort_by_key(|it| it.record().log_offset);
        let Some((message, others)) = found.split_first() else {
            return Err(Error::NotQueued(holder.name.clone(), id.clone()));
        };
        let fate = |Track { consumer_group, track_type, .. }| {
            let state = match track_type {
                "CONSUMED" => State::Consumed,
                "CONSUMED_BUT_FILTERED" => State::Filtered,
                "NOT_CONSUME_YET" => State::Waiting,
                _ => State::Unknown,
            };
            Fate::new(consumer_group, state, track_type != "NOT_ONLINE")
        };
        let record = message.record();
        let story = Story {
            log_offset: record.log_offset,
            stored_at: record.stored_at,
            queued_at: Some(record.stored_at),
            is_transactional: record.sys_flag & sys_flag::TRANSACTION != 0,
            duplicates: others.iter().map(|it| it.record().id().to_string()).collect(),
            groups: self.tracks(message).await?.into_iter().map(fate).collect(),
            ..Story::default()
        };
        Ok((message.clone(), story))
    }
}
