//! Sending one message: finding a queue for it, and trying another broker if one fails.

use apogee_common::{MessageId, Permission, QueueId, QueueOffset, Timestamp, TopicName};
use apogee_remoting::protocol::{
    MessageQueue, code,
    route::Route,
    send::{SendMessage, Sent, UnitMode},
    status,
};

use crate::{Client, Error, Message, server::refusal};

pub const PRODUCER_GROUP: &str = "APOGEE_PRODUCER";
/// How many queues a topic gets when a send creates it, as with Java's producer.
const NEW_TOPIC_QUEUES: u32 = 4;
const MAX_BROKERS_TRIED: usize = 3;

/// The master has stored the message in every case.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SendStatus {
    Ok,
    FlushTimeout,
    NoSlave,
    SlaveTimeout,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Receipt {
    pub status: SendStatus,
    pub queue: MessageQueue,
    pub offset: QueueOffset,
    /// The id that consumers will see.
    pub unique_key: String,
    pub id: MessageId,
    /// For a delayed message. It stays text because RocketMQ's has fewer fields than ours.
    pub recall_handle: Option<String>,
}

apogee_remoting::header! {
    /// What the reply to a delayed send has besides [`Sent`].
    struct Recallable {
        recall_handle: Option<String> = "recallHandle",
    }
}

/// A master that takes the topic's messages.
struct Target<'a> {
    name: &'a str,
    address: &'a str,
    queues: u32,
}

impl Client {
    /// Sends to a random queue, or to one on the broker and with the id given.
    pub async fn send(
        &self,
        message: &Message,
        broker_name: Option<&str>,
        queue: Option<QueueId>,
    ) -> Result<Receipt, Error> {
        self.send_on(&self.route_for_sending(&message.topic).await?, message, broker_name, queue)
            .await
    }

    /// The same with a route that is at hand.
    pub async fn send_on(
        &self,
        route: &Route,
        message: &Message,
        broker_name: Option<&str>,
        queue: Option<QueueId>,
    ) -> Result<Receipt, Error> {
        let mut targets: Vec<_> = targets(route)
            .filter(|target| broker_name.is_none_or(|name| name == target.name))
            .filter(|target| queue.unwrap_or_default().0 < target.queues)
            .collect();
        fastrand::shuffle(&mut targets);
        // One key for all tries, so that consumers can recognise a duplicate.
        let unique_key = message.id.clone().unwrap_or_else(unique_key);
        let mut last_error = Error::NoWritableQueue(message.topic.clone());
        for target in targets.iter().take(MAX_BROKERS_TRIED) {
            let queue = queue.unwrap_or_else(|| QueueId(fastrand::u32(..target.queues)));
            match self.send_to(target, queue, message, &unique_key).await {
                Err(error) if may_succeed_elsewhere(&error) => last_error = error,
                outcome => return outcome,
            }
        }
        Err(last_error)
    }

    /// A topic without a route borrows that of the template, on which brokers create it.
    pub async fn route_for_sending(&self, topic: &TopicName) -> Result<Route, Error> {
        match self.route(topic).await {
            Err(error) if error.code() == Some(status::NO_TOPIC) => {
                let mut route = self.route(TopicName::TEMPLATE).await.map_err(|_| error)?;
                for queues in &mut route.queues {
                    queues.write_queues = queues.write_queues.min(NEW_TOPIC_QUEUES);
                }
                Ok(route)
            }
            route => route,
        }
    }

    async fn send_to(
        &self,
        target: &Target<'_>,
        queue: QueueId,
        message: &Message,
        unique_key: &str,
    ) -> Result<Receipt, Error> {
        let request = SendMessage {
            producer_group: PRODUCER_GROUP,
            topic: &message.topic,
            template: TopicName::TEMPLATE,
            template_queues: NEW_TOPIC_QUEUES.cast_signed(),
            queue: queue.0.cast_signed(),
            sys_flag: 0,
            born_at: Timestamp::now(),
            flag: 0,
            properties: &message.encode_properties(unique_key)?,
            reconsume_times: 0,
            batch: false,
        };
        let (server, request) =
            (self.broker(target.address).0, (request, UnitMode { is_on: false }));
        let call = server.exchange(code::SEND_SHORT, &request, &message.body, |response| {
            let status = match response.code {
                status::SUCCESS => SendStatus::Ok,
                status::FLUSH_TIMEOUT => SendStatus::FlushTimeout,
                status::NO_SLAVE => SendStatus::NoSlave,
                status::SLAVE_TIMEOUT => SendStatus::SlaveTimeout,
                _ => return Err(refusal(response)),
            };
            let Sent { id, queue, offset, .. } = response.header()?;
            let Recallable { recall_handle } = response.header()?;
            let queue = MessageQueue {
                topic: message.topic.clone(),
                broker_name: target.name.into(),
                queue,
            };
            Ok(Receipt { status, queue, offset, unique_key: unique_key.into(), id, recall_handle })
        });
        call.await
    }
}

fn targets(route: &Route) -> impl Iterator<Item = Target<'_>> {
    let writable = route.queues.iter().filter(|queues| queues.permission.allows(Permission::WRITE));
    writable.filter_map(|queues| {
        let group = route.broker(&queues.broker_name)?;
        Some(Target { name: &group.name, address: group.master()?, queues: queues.write_queues })
    })
}

fn may_succeed_elsewhere(error: &Error) -> bool {
    use status::{NO_PERMISSION, NO_TOPIC, SYSTEM_ERROR, UNAVAILABLE};
    error.is_unanswered()
        || matches!(error.code(), Some(SYSTEM_ERROR | UNAVAILABLE | NO_PERMISSION | NO_TOPIC))
}

/// 32 hex digits, like Java's. Java's tools read digits 20 to 27 as the milliseconds into the month
/// at which to start searching, so those are zero. They also try the key as an offset id first;
/// that fails at once, without dialling anything, because the digits of the port are out of range.
fn unique_key() -> String {
    format!(
        "{:08X}{:04X}{:08X}00000000{:04X}",
        fastrand::u32(..),
        fastrand::u16(1..),
        fastrand::u32(..),
        fastrand::u16(..)
    )
}
