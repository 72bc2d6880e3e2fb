//! Request-reply: a consumer's 324 or 325 is stored as a send is, and pushed on to the producer.

use std::time::Duration;

use apogee_common::{LogOffset, Timestamp, properties::Properties};
use apogee_remoting::{
    frame::Frame,
    protocol::{
        code,
        send::{PushReply, SendMessage},
        status,
    },
    server::{Replies, Reply},
};
use apogee_store::Wait;
use tokio::time::timeout;

use super::{Session, refusal::Refused, send};
use crate::produce::{Message, Sends};

const REPLY_TO: &[u8] = b"REPLY_TO_CLIENT";
/// As long as RocketMQ waits for the producer.
const PATIENCE: Duration = Duration::from_secs(10);

impl Session {
    pub(super) fn reply(&self, frame: &Frame<'_>, replies: &mut Replies) -> Result<(), Refused> {
        let (head, parts, request) = (frame.head(), &self.parts, frame.header::<SendMessage>()?);
        let failed = |cause| Refused::new(status::SYSTEM_ERROR, cause);
        let asker = Properties(request.properties).get(REPLY_TO);
        let asker = asker.ok_or_else(|| failed("the reply lacks the property REPLY_TO_CLIENT"))?;
        let asker = parts.members.producer_connection(asker);
        let asker = asker.and_then(|connection| parts.peers.lock().get(&connection).cloned());
        let asker = asker.ok_or_else(|| failed("the producer that asked is not connected"))?;

        let mut sends = Sends::default();
        let message =
            Message { is_immediate: true, is_batch: false, ..self.message(frame, &request) };
        parts.produce.add(&mut sends, (), &message, Wait::Never)?;
        let (mut results, end) = parts.produce.store(sends);
        let receipt = results.remove(0).1?;
        let push = PushReply {
            producer_group: request.producer_group,
            topic: request.topic,
            template: request.template,
            template_queues: request.template_queues,
            queue: receipt.queue.0.cast_signed(),
            sys_flag: request.sys_flag,
            born_at: request.born_at,
            flag: request.flag,
            properties: request.properties,
            reconsume_times: request.reconsume_times,
            unit_mode: false,
            born_host: self.address.to_string(),
            store_host: parts.store.id_of(LogOffset(0)).broker.to_string(),
            stored_at: Timestamp::now(),
        };
        let pushed = timeout(PATIENCE, asker.call(code::PUSH_REPLY, &push, frame.body));
        let (settled, config) = (parts.settled(self.tenure, end), parts.config.clone());
        replies.defer(0, async move {
            let outcome = match pushed.await {
                Ok(Some(reply)) if reply.code == status::SUCCESS => settled.await,
                _ => Err(failed("the producer that asked did not take the reply")),
            };
            let mut frame = Vec::new();
            match (outcome, Reply::new(head, &mut frame)) {
                (Ok(()), reply) => send::answer(&config, status::SUCCESS, Ok(&receipt), reply),
                (Err(Refused(refusal)), reply) => reply.refuse(&refusal),
            }
            frame
        });
        Ok(())
    }
}
