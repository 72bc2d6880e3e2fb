//! Sending: a new message, one that is stored already, or many to time the brokers.

use std::time::Instant;

use apogee_client::{Message, Receipt, SendStatus, Stored};
use apogee_common::{Permission, QueueId, QueueOffset, TopicName, TopicSettings, properties};
use apogee_remoting::protocol::{MessageQueue, route::Route};
use serde::Serialize;

use super::{Admin, Error, Failures, Partial};

/// They tell of a message's first way through a broker, or would make it take that way again.
const SPENT_PROPERTIES: &str = "TAGS KEYS UNIQ_KEY WAIT CLUSTER MSG_REGION TRACE_ON DELAY TRAN_MSG \
                                PGROUP REAL_TOPIC REAL_QID POP_CK __CRC32#";

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Sent {
    /// By RocketMQ's name.
    pub send_status: &'static str,
    #[serde(flatten)]
    pub queue: MessageQueue,
    pub queue_offset: QueueOffset,
    pub msg_id: String,
    pub offset_msg_id: String,
    pub recall_handle: Option<String>,
    pub millis: f64,
}

fn outcome(receipt: Receipt, since: Instant) -> Partial<Sent> {
    let value = Sent {
        send_status: match receipt.status {
            SendStatus::Ok => "SEND_OK",
            SendStatus::FlushTimeout => "FLUSH_DISK_TIMEOUT",
            SendStatus::NoSlave => "SLAVE_NOT_AVAILABLE",
            SendStatus::SlaveTimeout => "FLUSH_SLAVE_TIMEOUT",
        },
        queue: receipt.queue,
        queue_offset: receipt.offset,
        msg_id: receipt.unique_key,
        offset_msg_id: receipt.id.to_string(),
        recall_handle: receipt.recall_handle,
        millis: since.elapsed().as_secs_f64() * 1000.0,
    };
    let doubt = (receipt.status != SendStatus::Ok).then_some(Error::Unconfirmed);
    Partial { value, failures: Failures(doubt.into_iter().collect()) }
}

/// One timed send.
#[derive(Debug, Clone, Serialize)]
pub struct Probe {
    #[serde(flatten)]
    pub queue: MessageQueue,
    pub millis: f64,
    /// None if it failed.
    pub sent: Option<Sent>,
}

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Probes {
    pub sends: Vec<Probe>,
    /// Without the first, which opens a connection, unless there is no other.
    pub mean_millis: f64,
}

impl Admin {
    /// Sends to a random queue, or to one on the broker and with the id given.
    pub async fn send(
        &self,
        message: &Message,
        broker_name: Option<&str>,
        queue: Option<QueueId>,
        is_traced: bool,
    ) -> Result<Partial<Sent>, Error> {
        let since = Instant::now();
        let receipt = self.client.send(message, broker_name, queue).await?;
        let mut sent = outcome(receipt.clone(), since);
        if is_traced {
            sent.failures.note(self.trace_send(message, &receipt, since.elapsed()).await);
        }
        Ok(sent)
    }

    /// Sends it to its topic again, with the id that it has. Every group gets it.
    pub async fn resend(&self, stored: &Stored) -> Result<Partial<Sent>, Error> {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let all = stored.record().properties.map(|(key, value)| (text(key), text(value)));
        let is_spent = |key: &str| {
            key.starts_with("TIMER_") || SPENT_PROPERTIES.split(' ').any(|it| it == key)
        };
        let message = Message {
            topic: stored.record().topic.parse()?,
            id: Some(stored.id()),
            tag: stored.property(properties::TAGS).map(Into::into),
            keys: stored.property(properties::KEYS).map(Into::into),
            properties: all.filter(|(key, _)| !is_spent(key)).collect(),
            body: stored.body()?.into(),
        };
        self.send(&message, None, None, false).await
    }

    /// Sends `count` messages of `len` bytes, one at a time, to each writable queue in turn.
    pub async fn probe(
        &self,
        topic: &TopicName,
        len: usize,
        count: u32,
    ) -> Result<Partial<Probes>, Error> {
        let (route, message) =
            (self.route(topic).await?, Message::new(topic.clone(), vec![b'a'; len]));
        let (mut sends, mut failures) = (Vec::new(), Failures::default());
        for (queue, done) in writable_queues(topic, &route)?.into_iter().cycle().zip(0..count) {
            self.tell("messages", done.into(), count.into());
            let since = Instant::now();
            let receipt = self
                .client
                .send_on(&route, &message, Some(&queue.broker_name), Some(queue.queue))
                .await;
            let sent = failures.note(receipt).map(|receipt| failures.take(outcome(receipt, since)));
            sends.push(Probe { queue, sent, millis: since.elapsed().as_secs_f64() * 1000.0 });
        }
        let timed = sends.get(1..).filter(|rest| !rest.is_empty()).unwrap_or(&sends);
        let mean_millis = timed.iter().map(|it| it.millis).sum::<f64>() / timed.len() as f64;
        Ok(Partial { value: Probes { sends, mean_millis }, failures })
    }
}

fn writable_queues(topic: &TopicName, route: &Route) -> Result<Vec<MessageQueue>, Error> {
    let mut queues = Vec::new();
    for held in route.queues.iter().filter(|held| held.permission.allows(Permission::WRITE)) {
        let ids = (0..held.write_queues.min(TopicSettings::MAX_QUEUES)).map(QueueId);
        queues.extend(ids.map(|queue| MessageQueue {
            topic: topic.clone(),
            broker_name: held.broker_name.clone(),
            queue,
        }));
    }
    queues.sort();
    if queues.is_empty() {
        return Err(apogee_client::Error::NoWritableQueue(topic.clone()).into());
    }
    Ok(queues)
}
