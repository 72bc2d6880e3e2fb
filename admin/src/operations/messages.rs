//! Reading a topic without moving any group's offsets, and the form in which a message is shown.

use std::{collections::VecDeque, net::SocketAddr, ops::Range};

use apogee_client::{Broker, PullOutcome, Stored};
use apogee_common::{LogOffset, QueueId, QueueOffset, Timestamp, TopicName, properties};
use apogee_remoting::protocol::{MessageQueue, members, route::Route};
use base64::prelude::{BASE64_STANDARD, Engine};
use encoding_rs::Encoding;
use serde::Serialize;

use super::{Admin, Error, Failures, Named, topics::readable_queues};

const PULL_BATCH: u64 = 32;

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct MessageView {
    pub msg_id: String,
    pub offset_msg_id: String,
    pub topic: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub broker_name: Option<String>,
    pub queue_id: QueueId,
    pub queue_offset: QueueOffset,
    pub commit_log_offset: LogOffset,
    pub tags: Option<String>,
    pub keys: Option<String>,
    pub reconsume_times: i32,
    pub born_timestamp: Timestamp,
    pub born_host: SocketAddr,
    pub store_timestamp: Timestamp,
    pub store_host: SocketAddr,
    pub sys_flag: i32,
    pub properties: Named<String>,
    /// What is not text in the charset is replaced.
    pub body: Option<String>,
    /// The exact bytes, if any were replaced.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body_base64: Option<String>,
    /// Why there is no body.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body_error: Option<String>,
}

impl MessageView {
    /// Without a charset, the body is left out.
    pub fn new(
        message: &Stored,
        broker_name: Option<&str>,
        charset: Option<&'static Encoding>,
    ) -> Self {
        let (record, text) =
            (message.record(), |bytes| String::from_utf8_lossy(bytes).into_owned());
        let (mut body, mut body_base64, mut body_error) = (None, None, None);
        match charset.map(|charset| (charset, message.body())) {
            Some((charset, Ok(bytes))) => {
                let (decoded, is_lossy) = charset.decode_without_bom_handling(&bytes);
                body = Some(decoded.into_owned());
                body_base64 = is_lossy.then(|| BASE64_STANDARD.encode(&bytes));
            }
            Some((_, Err(error))) => body_error = Some(error.to_string()),
            None => {}
        }
        Self {
            msg_id: message.id(),
            offset_msg_id: record.id().to_string(),
            topic: record.topic.into(),
            broker_name: broker_name.map(Into::into),
            queue_id: record.queue,
            queue_offset: record.queue_offset,
            commit_log_offset: record.log_offset,
            tags: message.property(properties::TAGS).map(Into::into),
            keys: message.property(properties::KEYS).map(Into::into),
            reconsume_times: record.reconsume_times,
            born_timestamp: record.born_at,
            born_host: record.born_host,
            store_timestamp: record.stored_at,
            store_host: record.store_host,
            sys_flag: record.sys_flag,
            properties: Named(
                record.properties.map(|(key, value)| (text(key), text(value))).collect(),
            ),
            body,
            body_base64,
            body_error,
        }
    }
}

/// Which of a topic's messages to read. Both times are inclusive.
#[derive(Debug, Clone)]
pub struct Selection {
    pub topic: TopicName,
    pub group: String,
    /// `*`, or tags joined by `||`.
    pub tags: String,
    pub broker_name: Option<String>,
    pub queue: Option<QueueId>,
    pub from_offset: QueueOffset,
    pub from_time: Option<Timestamp>,
    pub to_time: Option<Timestamp>,
    pub max_messages: u64,
}

/// Goes through the selected queues one after another, oldest message first. It passes over the
/// rest of a broker that fails.
pub struct Reader<'a> {
    admin: &'a Admin,
    selection: Selection,
    route: Route,
    queues: VecDeque<MessageQueue>,
    /// The queue that is being read, what is selected of it, and how far that has come.
    open: Option<(MessageQueue, Range<QueueOffset>, QueueOffset)>,
    failures: Failures,
}

impl Admin {
    pub async fn read(&self, selection: Selection) -> Result<Reader<'_>, Error> {
        let route = self.route(&selection.topic).await?;
        let mut queues = VecDeque::from(readable_queues(&selection.topic, &route));
        queues.retain(|it| {
            selection.broker_name.as_ref().is_none_or(|wanted| *wanted == it.broker_name)
                && selection.queue.is_none_or(|wanted| wanted == it.queue)
        });
        if queues.is_empty() {
            return Err(Error::NoQueue(selection.topic));
        }
        Ok(Reader {
            admin: self,
            selection,
            route,
            queues,
            open: None,
            failures: Failures::default(),
        })
    }
}

impl Reader<'_> {
    /// Moves on to the next queue, and returns it with the offsets that are selected.
    pub async fn next_queue(&mut self) -> Option<(MessageQueue, Range<QueueOffset>)> {
        while self.selection.max_messages > 0 {
            let queue = self.queues.pop_front()?;
            let range = self.range(&queue).await;
            if let Some(range) = self.unless_failed(&queue, range) {
                self.open = Some((queue.clone(), range.clone(), range.start));
                return Some((queue, range));
            }
        }
        None
    }

    /// Moves to the last `count` selected messages of a queue, and to none before `from_time`.
    pub(super) async fn open_end_of(
        &mut self,
        queue: &MessageQueue,
        from_time: Option<Timestamp>,
        count: u64,
    ) {
        self.selection.from_time = from_time;
        self.open = None;
        if self.queues.contains(queue) {
            let range = self.range(queue).await;
            self.open = self.unless_failed(queue, range).map(|range| {
                let start = range.start.max(QueueOffset(range.end.0.saturating_sub(count)));
                (queue.clone(), start..range.end, start)
            });
        }
    }

    /// Some more messages of that queue, or None at its end.
    pub async fn next_messages(&mut self) -> Option<Vec<Stored>> {
        loop {
            let (queue, range, at) = self.open.take()?;
            let count = PULL_BATCH.min(range.end - at).min(self.selection.max_messages);
            self.admin.tell("messages", at - range.start, range.end - range.start);
            if count == 0 {
                return None;
            }
            let pulled = self.pull(&queue, at, count).await;
            let PullOutcome { mut messages, next_offset } = self.unless_failed(&queue, pulled)?;
            messages.truncate(count as usize);
            // Brokers compare only the hashes of tags.
            let tags = members::tags(&self.selection.tags);
            messages.retain(|it| {
                (at..range.end).contains(&it.record().queue_offset)
                    && (tags.is_empty()
                        || it.property(properties::TAGS).is_some_and(|tag| tags.contains(&*tag)))
            });
            // A broker that does not move on has nothing more.
            self.open = (next_offset > at).then_some((queue, range, next_offset));
            if !messages.is_empty() {
                self.selection.max_messages -= messages.len() as u64;
                return Some(messages);
            }
        }
    }

    /// Fails if any broker did.
    pub fn finish(self) -> Result<(), Error> {
        self.failures.check()
    }

    fn unless_failed<T>(&mut self, queue: &MessageQueue, outcome: Result<T, Error>) -> Option<T> {
        if outcome.is_err() {
            self.queues.retain(|other| other.broker_name != queue.broker_name);
        }
        self.failures.note(outcome)
    }

    fn broker(&self, queue: &MessageQueue) -> Result<Broker<'_>, Error> {
        let group = self.route.broker(&queue.broker_name);
        self.admin.readable(group.ok_or_else(|| Error::NoMaster(queue.broker_name.clone()))?)
    }

    async fn pull(
        &self,
        queue: &MessageQueue,
        at: QueueOffset,
        count: u64,
    ) -> Result<PullOutcome, Error> {
        let Selection { group, tags, .. } = &self.selection;
        Ok(self.broker(queue)?.pull(group, queue, tags, at, count as i32).await?)
    }

    async fn range(&self, queue: &MessageQueue) -> Result<Range<QueueOffset>, Error> {
        let broker = self.broker(queue)?;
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
