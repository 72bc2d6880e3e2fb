//! Sends: 10, 310 and 320.

use std::time::{Duration, Instant};

use apogee_common::{GroupName, LogOffset, QueueId, TopicName, properties::Properties};
use apogee_ha::Shortfall;
use apogee_remoting::{
    frame::{Frame, Head},
    protocol::{
        code,
        send::{BatchSent, HeldSent, RetryLimit, SendMessage, Sent},
        status,
        timers::RecallHandle,
    },
    server::{Replies, Reply},
};
use apogee_store::{Tenure, Wait, WriteError};
use tokio::time::sleep_until;

use super::{Capabilities, Session, parked::may_pass_later, refusal::Refused, settle::send_code};
use crate::{
    config::BrokerConfig,
    produce::{Message, Receipt, SendError, Sends, Stored},
    traffic::{Failure, SendTimes},
};

impl Session {
    #[inline]
    pub(super) fn add_send<'a>(
        &mut self,
        frame: &Frame<'a>,
        sends: &mut Sends<'a, Head>,
        replies: &mut Replies,
    ) -> Result<(), Refused> {
        self.admit_send(frame, sends, replies).inspect_err(|Refused(refusal)| {
            self.parts.traffic.sends.record((frame.head().code, refusal.code), Duration::ZERO, 1);
        })
    }

    #[inline]
    fn admit_send<'a>(
        &mut self,
        frame: &Frame<'a>,
        sends: &mut Sends<'a, Head>,
        replies: &mut Replies,
    ) -> Result<(), Refused> {
        if let Some(shortfall @ (Shortfall::TooFew | Shortfall::Blocked)) =
            self.parts.node.copies.shortfall()
        {
            return Err(shortfall.into());
        }
        let message = self.message(frame, &frame.header()?);
        if let Some(group) = TopicName::retry_group_of(message.topic)
            && let Some(topic) = self.dead_end(group, frame, &message)?
        {
            let letter = Message { topic: &topic, queue: None, is_immediate: true, ..message };
            let mut own = Sends::default();
            self.parts.produce.add(&mut own, frame.head(), &letter, Wait::Never)?;
            if self.store_sends(own, replies) {
                let (group, properties) = (group.parse()?, Properties(message.properties));
                self.parts.retries.count(&group, message.topic, properties, Failure::Dead);
            }
            return Ok(());
        }
        if !self.lines.has(message.topic) {
            match self.parts.produce.add(sends, frame.head(), &message, Wait::Never) {
                Ok(()) => return Ok(()),
                Err(error) if may_pass_later(&error) => {}
                Err(error) => return Err(self.refuse_send(message.topic, error)),
            }
        }
        self.park(frame.head(), &message, replies);
        Ok(())
    }

    #[cold]
    fn refuse_send(&mut self, topic: &str, error: SendError) -> Refused {
        self.parts.produce.count_refusal(topic, &error);
        if matches!(error, SendError::OverRate(_)) {
            self.brake.refused();
        }
        error.into()
    }

    #[inline]
    pub(super) fn message<'a>(&self, frame: &Frame<'a>, request: &SendMessage<'a>) -> Message<'a> {
        Message {
            topic: request.topic,
            template: (request.template, request.template_queues.try_into().unwrap_or(0)),
            queue: request.queue.try_into().ok().map(QueueId),
            flag: request.flag,
            sys_flag: request.sys_flag,
            born_at: request.born_at,
            born_host: self.address,
            reconsume_times: request.reconsume_times,
            properties: request.properties,
            body: frame.body,
            is_batch: request.batch || frame.head().code == code::SEND_BATCH,
            is_immediate: false,
        }
    }

    /// Consumers send to their retry topic if sending back fails, and ordered ones to give up on a
    /// message. This is the dead-letter topic, if that is where the message belongs.
    #[cold]
    fn dead_end(
        &self,
        group: &str,
        frame: &Frame<'_>,
        message: &Message<'_>,
    ) -> Result<Option<TopicName>, Refused> {
        let (parts, limit) = (&self.parts, frame.header::<RetryLimit>()?.max_retries);
        let Some(settings) = parts.store.group(group).filter(|_| !message.is_batch) else {
            return Ok(None);
        };
        let limit = limit.unwrap_or(settings.max_retries);
        // A 4.x ordered consumer does not count this last try.
        let is_last = message.reconsume_times == limit && parts.locks.is_ordered(group);
        if message.reconsume_times <= limit && !is_last {
            return Ok(None);
        }
        let topic = parts.topics.own(group.parse::<GroupName>()?.dead_letter_topic(), 1)?;
        Ok(Some(topic.name.clone()))
    }

    /// Returns whether the first of them is in the log.
    pub(super) fn store_sends(&self, sends: Sends<'_, Head>, replies: &mut Replies) -> bool {
        let mut appended = Appended::new(&self.parts, self.tenure, sends);
        let is_stored = appended.results.first().is_some_and(|(_, result)| result.is_ok());
        let Appended { ref mut results, tenure, end, start } = appended;
        let late = Vec::from_iter(results.extract_if(.., |(_, result)| !delay(result).is_zero()));
        if !late.is_empty() {
            let late = Appended { results: late, tenure, end, start };
            replies.defer(size_of_val(&late.results[..]), late.answer(&self.parts));
        }
        if self.parts.is_settled(tenure, end) {
            time(&self.parts.traffic.sends, results, Ok(status::SUCCESS), start);
            for (head, result) in results {
                answer(&self.parts.config, status::SUCCESS, result.as_ref(), replies.to(*head));
            }
        } else if !results.is_empty() {
            replies.defer(size_of_val(&results[..]), appended.answer(&self.parts));
        }
        is_stored
    }
}

/// Sends that have been to the log, and await their replies.
pub struct Appended {
    results: Vec<(Head, Stored)>,
    tenure: Tenure,
    end: LogOffset,
    start: Instant,
}

#[inline]
fn delay(result: &Stored) -> Duration {
    result.as_ref().map_or(Duration::ZERO, |receipt| receipt.delay)
}

impl Appended {
    #[inline]
    pub fn new(parts: &Capabilities, tenure: Tenure, sends: Sends<'_, Head>) -> Self {
        let start = Instant::now();
        let (results, end) = parts.produce.store(sends);
        Self { results, tenure, end, start }
    }

    /// The replies, once the log has settled and the rate limits allow.
    pub fn answer(self, parts: &Capabilities) -> impl Future<Output = Vec<u8>> + use<> {
        let Self { results, tenure, end, start } = self;
        let (config, traffic) = (parts.config.clone(), parts.traffic.clone());
        let outcome = parts.outcome(tenure, end);
        async move {
            let code = outcome.await.and_then(send_code);
            time(&traffic.sends, &results, code.as_ref().copied(), start);
            let longest = results.iter().map(|(_, result)| delay(result)).max();
            if let Some(delay) = longest.filter(|delay| !delay.is_zero()) {
                sleep_until((start + delay).into()).await;
            }
            let mut frames = Vec::with_capacity(results.len() * 256);
            for (head, result) in &results {
                match (&code, Reply::new(*head, &mut frames)) {
                    (Ok(code), reply) => answer(&config, *code, result.as_ref(), reply),
                    (Err(Refused(refusal)), reply) => reply.refuse(refusal),
                }
            }
            frames
        }
    }
}

/// Sends that are stored together take equally long, so the clock is read once for all.
#[inline]
fn time(
    times: &SendTimes,
    results: &[(Head, Stored)],
    code: Result<i32, &Refused>,
    start: Instant,
) {
    let took = start.elapsed();
    for run in results.chunk_by(|a, b| a.0.code == b.0.code && a.1.is_ok() && b.1.is_ok()) {
        let code = match (code, &run[0].1) {
            (Ok(code), Ok(_)) => code,
            (Ok(_), Err(error)) => Refused::from(error.clone()).0.code,
            (Err(Refused(refusal)), _) => refusal.code,
        };
        times.record((run[0].0.code, code), took, run.len());
    }
}

#[inline]
pub fn answer(
    config: &BrokerConfig,
    code: i32,
    result: Result<&Receipt, &WriteError>,
    reply: Reply<'_>,
) {
    let (region, trace) = (&*config.region_id, config.trace_on);
    match result {
        Ok(&Receipt { queue, offset, ref ids, ref held, .. }) => match (&ids[..], held) {
            (&[id], Some(held)) => {
                let transaction_id = held.due.is_none().then_some(&*held.unique_key);
                let recall_handle = held.due.map(|due| RecallHandle {
                    topic: held.topic.clone(),
                    broker_name: config.broker_name.clone(),
                    due,
                    unique_key: held.unique_key.clone(),
                    offset: id.offset,
                });
                let sent =
                    HeldSent { id, queue, offset, region, trace, transaction_id, recall_handle };
                reply.send(code, "", &sent, &[]);
            }
            (&[id], None) => reply.send(code, "", &Sent { id, queue, offset, region, trace }, &[]),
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
