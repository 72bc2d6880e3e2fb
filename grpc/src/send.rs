//! A producer's calls: sending, deciding a transaction and recalling.

use std::sync::atomic::Ordering;

use apogee_common::{LogOffset, Timestamp, TopicName, properties::tag_hash};
use apogee_remoting::{
    header::Value,
    protocol::{
        code,
        send::{HeldSent, SendMessage},
        status,
        timers::{self, RecallHandle},
        transactions::{self, Verdict},
    },
};
use futures_util::future::join_all;
use prost::Message as _;

use crate::{
    caller::{CALL_LIMIT, Caller},
    lines::Target,
    proto::{
        Code, EndTransaction, Message, MessageType, Outcome, Recall, Recalled, Resolution,
        SendMessages, Sent, SentEntry, Status,
    },
    routes::{Route, writable},
    status::checked,
    wire,
};

const MAX_MESSAGES: usize = 1024;

pub fn transaction_id(half: LogOffset, broker: &str) -> String {
    format!("{half}@{broker}")
}

impl Caller {
    pub async fn send(&self, SendMessages { messages }: SendMessages) -> Result<Sent, Status> {
        if !(1..=MAX_MESSAGES).contains(&messages.len()) {
            let cause = format_args!("a request must have 1 to {MAX_MESSAGES} messages");
            return Err(Status::new(Code::BadRequest, cause));
        }
        let messages = messages.into_iter().map(Message::decode);
        let (mut messages, entry) = (messages.collect::<Result<Vec<_>, _>>()?, &self.client.entry);
        let (limit, mut len, mut inflated) = (entry.config.max_body_len, 0, 0);
        for message in &mut messages {
            inflated += message.inflate(limit - len)?;
            len += message.body.len();
            if len > limit {
                let cause = format_args!("the bodies have more than maxMessageSize, {limit} bytes");
                return Err(Status::new(Code::MessageBodyTooLarge, cause));
            }
        }
        let _held = wire::hold(&entry.memory, inflated)?;
        let entries = match &messages[..] {
            [one] => vec![self.send_one(one).await?],
            all => Box::pin(self.send_each(all)).await,
        };
        Ok(Sent { status: Status::of_all(entries.iter().map(|it| &it.status)), entries })
    }

    /// Those with a message group go in turn, and none overtakes one that has failed.
    async fn send_each(&self, messages: &[Message]) -> Vec<SentEntry> {
        let failed = |status| SentEntry { status, ..SentEntry::default() };
        if messages.iter().all(|it| it.system.group().is_none()) {
            let sent = join_all(Vec::from_iter(messages.iter().map(|it| self.send_one(it)))).await;
            return sent.into_iter().map(|sent| sent.unwrap_or_else(failed)).collect();
        }
        let mut entries = Vec::new();
        for message in messages {
            match self.send_one(message).await {
                Ok(entry) => entries.push(entry),
                Err(status) => entries.resize(messages.len(), failed(status)),
            }
            if entries.len() == messages.len() {
                break;
            }
        }
        entries
    }

    async fn send_one(&self, message: &Message) -> Result<SentEntry, Status> {
        let (topic, kind, client) = (&message.topic.topic()?, message.kind()?, &*self.client);
        let properties = message.stored_properties(topic)?;
        let route = client.entry.route(topic).await?;
        if let Some(only) = self.message_type(topic).await?.filter(|&only| only != kind) {
            let cause = format_args!("{topic} is for {only:?} messages, and this one is {kind:?}");
            return Err(Status::new(Code::MessagePropertyConflictWithType, cause));
        }
        // The topic may have no type, and Java names a new one in its settings only minutes later.
        if kind == MessageType::Transaction
            && client.checks.are_heard()
            && client.presence.lock().publishes.insert(topic.clone())
        {
            Box::pin(self.announce()).await;
        }
        let (broker, queue) = self.choose(topic, &route, message.system.group())?;
        let request = SendMessage {
            producer_group: topic,
            topic,
            template: "",
            template_queues: 0,
            queue: queue.cast_signed(),
            sys_flag: 0,
            born_at: message
                .system
                .born_at
                .as_ref()
                .map_or_else(Timestamp::now, |it| Timestamp(it.millis())),
            flag: 0,
            properties: &properties,
            reconsume_times: 0,
            batch: false,
        };
        let sent = async {
            let line = self.line(Target { topic, broker }).await?;
            let reply =
                self.call(&line, (code::SEND_SHORT, request, &message.body), CALL_LIMIT).await?;
            // Rates, quotas and overload: this has SDKs wait before they try again.
            if reply.code == status::UNAVAILABLE {
                return Err(Status::new(Code::TooManyRequests, &reply.remark));
            }
            checked(reply)
        };
        let reply = sent.await.inspect_err(|status| {
            if status.is_outage() || status.code() == Code::TooManyRequests {
                client.lines.note_failure(broker);
            }
        })?;
        let HeldSent { id, offset, transaction_id: half, recall_handle, .. } = reply.header()?;
        Ok(SentEntry {
            status: Status::OK,
            id: message.system.id.clone(),
            transaction_id: half.map(|_| transaction_id(id.offset, broker)).unwrap_or_default(),
            offset: offset.0.cast_signed(),
            recall_handle: recall_handle.map(|it| it.to_string()).unwrap_or_default(),
        })
    }

    /// A message group has its queue. Other messages take turns, on the brokers that are well.
    fn choose<'a>(
        &self,
        topic: &TopicName,
        route: &'a Route,
        group: Option<&str>,
    ) -> Result<(&'a str, u32), Status> {
        let client = &self.client;
        let among = |is_choosy: bool| {
            let is_open = |name: &str| !is_choosy || !client.lines.has_failed_lately(name);
            let open = if group.is_some() && !route.fixed.is_empty() {
                Vec::from_iter(route.fixed.iter().map(|(name, count)| (&**name, *count)))
            } else {
                let all = route.queues.iter().map(|it| (&*it.broker_name, writable(it)));
                all.filter(|(name, _)| is_open(name)).collect()
            };
            let count = open.iter().map(|(_, count)| count).sum();
            let mut place = match group {
                Some(group) => bucket(group, count),
                None => (client.turn.fetch_add(1, Ordering::Relaxed) as u32).checked_rem(count)?,
            };
            open.into_iter().find_map(|(name, count)| {
                let found = (place < count).then_some((name, place));
                place = place.saturating_sub(count);
                found
            })
        };
        among(group.is_none()).or_else(|| among(false)).ok_or_else(|| {
            Status::new(Code::Forbidden, format_args!("{topic} has no writable queue"))
        })
    }

    pub async fn end_transaction(&self, request: EndTransaction) -> Result<Outcome, Status> {
        let (topic, id) = (&request.topic.topic()?, request.transaction_id.split_once('@'));
        let Some((Ok(half), broker)) = id.map(|(half, broker)| (half.parse(), broker)) else {
            return Err(Status::new(
                Code::InvalidTransactionId,
                "no send gave this transaction id",
            ));
        };
        let header = transactions::EndTransaction {
            producer_group: topic,
            queue_offset: 0,
            half: LogOffset(half),
            verdict: match request.resolution() {
                Resolution::Commit => Verdict::Commit,
                Resolution::Rollback => Verdict::Rollback,
                Resolution::Unspecified => Verdict::Unknown,
            },
            unique_key: &request.id,
        };
        self.ask(Target { topic, broker }, code::END_TRANSACTION, header).await.map(|_| Outcome::OK)
    }

    pub async fn recall(&self, request: Recall) -> Result<Recalled, Status> {
        let topic = &request.topic.topic()?;
        let handle = RecallHandle::parse(request.handle.as_bytes());
        let handle = handle
            .ok_or_else(|| Status::new(Code::BadRequest, "no send gave this recall handle"))?;
        let line = self.line(Target { topic, broker: &handle.broker_name }).await?;
        let header = timers::Recall { topic: topic.clone(), handle };
        let reply = checked(self.call(&line, (code::RECALL, header, &[]), CALL_LIMIT).await?)?;
        Ok(Recalled { status: Status::OK, id: reply.header::<timers::Recalled>()?.unique_key })
    }
}

/// The jump consistent hash, with the generator and seed that RocketMQ's proxy has. So a message
/// group keeps its queue in a move from there.
fn bucket(group: &str, count: u32) -> u32 {
    let (mut state, mut bucket) = (i64::from(tag_hash(group.as_bytes())).cast_unsigned(), 0);
    loop {
        state = state.wrapping_mul(2_862_933_555_777_941_757).wrapping_add(1);
        let fraction = ((state >> 33) + 1) as f64 / f64::from(1_u32 << 31);
        match (f64::from(bucket + 1) / fraction) as u32 {
            next if next < count => bucket = next,
            _ => return bucket,
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_message_group_has_the_queue_that_guava_gives_it() {
        for (group, expected) in [
            ("order-1", [0, 3, 3]),
            ("order-2", [0, 2, 46]),
            ("customer:4711", [0, 6, 76]),
            ("订单", [0, 7, 50]),
            ("a", [0, 0, 29]),
        ] {
            assert_eq!([1, 8, 100].map(|count| super::bucket(group, count)), expected, "{group}");
        }
    }
}
