//! Sends: 10, 310 and 320.

use apogee_common::QueueId;
use apogee_remoting::{
    frame::{Frame, Head},
    protocol::{
        code,
        send::{BatchSent, SendMessage, Sent},
        status,
    },
    server::{Replies, Reply},
};
use apogee_store::WriteError;
use tokio::time::timeout;

use super::{Session, refusal::Refused};
use crate::{
    config::BrokerConfig,
    produce::{Message, Receipt, Sends},
};

impl Session {
    #[inline]
    pub(super) fn add_send<'a>(
        &self,
        frame: &Frame<'a>,
        sends: &mut Sends<'a, Head>,
    ) -> Result<(), Refused> {
        let request: SendMessage = frame.header()?;
        let message = Message {
            topic: request.topic,
            template: (request.template, request.template_queues.try_into().unwrap_or(0)),
            queue: request.queue.try_into().ok().map(QueueId),
            flag: request.flag,
            sys_flag: request.sys_flag,
            born_at: request.born_at,
            born_host: self.peer.address(),
            reconsume_times: request.reconsume_times,
            properties: request.properties,
            body: frame.body,
            is_batch: request.batch || frame.head().code == code::SEND_BATCH,
        };
        Ok(self.parts.produce.add(sends, frame.head(), &message)?)
    }

    pub(super) fn store_sends(&self, sends: Sends<'_, Head>, replies: &mut Replies) {
        let (results, end) = self.parts.produce.store(sends);
        if self.parts.store.is_settled(end) {
            for (head, result) in &results {
                answer(&self.parts.config, status::SUCCESS, result.as_ref(), replies.to(*head));
            }
            return;
        }
        let config = self.parts.config.clone();
        let settled = timeout(config.sync_flush_timeout, self.parts.store.settled(end));
        replies.defer(size_of_val(&results[..]), async move {
            let (code, settled) =
                settled.await.map_or((status::FLUSH_TIMEOUT, Ok(())), |it| (status::SUCCESS, it));
            let mut frames = Vec::with_capacity(results.len() * 256);
            for (head, result) in &results {
                answer(
                    &config,
                    code,
                    settled.as_ref().and(result.as_ref()),
                    Reply::new(*head, &mut frames),
                );
            }
            frames
        });
    }
}

#[inline]
fn answer(
    config: &BrokerConfig,
    code: i32,
    result: Result<&Receipt, &WriteError>,
    reply: Reply<'_>,
) {
    let (region, trace) = (&*config.region_id, config.trace_on);
    match result {
        Ok(&Receipt { queue, offset, ref ids }) => match ids[..] {
            [id] => reply.send(code, "", &Sent { id, queue, offset, region, trace }, &[]),
            _ => reply.send(
                code,
                "",
                &BatchSent { ids: ids.to_vec(), queue, offset, region, trace },
                &[],
            ),
        },
        Err(error) => reply.refuse(&Refused::from(error.clone()).0),
    }
}
