//! Receiving: a pop, and waiting until there is something to pop.

use std::{collections::BTreeSet, iter, sync::Arc, time::Duration};

use apogee_common::{Timestamp, properties::TAGS, record::Records};
use apogee_remoting::{
    client::Response,
    protocol::{
        code, members,
        pop::{AwaitAvailable, Pop, Popped},
    },
};
use bytes::Bytes;
use futures_util::future::join_all;
use tokio::{sync::SemaphorePermit, time::Instant};

use crate::{
    acks::{Handle, Source, invisible_millis},
    caller::{CALL_LIMIT, Caller},
    lines::Target,
    message::Showing,
    proto::{Code, FilterType, Message, Receive, Received, Status, Time},
    status::checked,
    wire::Writer,
};

pub const MAX_BATCH: i32 = 32;
pub const USUAL_WAIT: Duration = Duration::from_secs(20);
const MAX_WAIT: Duration = Duration::from_secs(60);
/// For the reply to reach the client before it gives up.
const MARGIN: Duration = Duration::from_millis(500);

impl Caller {
    pub async fn receive(&self, request: Receive, out: &mut Writer) -> Result<(), Status> {
        let source = Arc::new(Source::new(&request.group, &request.queue.topic)?);
        let (messages, _turn) = tokio::select! {
            taken = self.take(&request, &source) => taken?,
            () = out.cancelled() => return Ok(()),
        };
        let status = match messages.is_empty() {
            true => Status::new(Code::MessageNotFound, "no new message"),
            false => Status::OK,
        };
        out.push(&Received { status: Some(status), ..Received::default() });
        for message in messages {
            out.push(&Received { message: Some(message), ..Received::default() });
        }
        let sent_at = Some(Time::from_millis(Timestamp::now().0));
        out.push(&Received { sent_at, ..Received::default() });
        out.flush().await;
        Ok(())
    }

    /// No pop waits at the broker, so a call that is given up hides no message from others.
    async fn take(
        &self,
        request: &Receive,
        source: &Arc<Source>,
    ) -> Result<(Vec<Message>, Option<SemaphorePermit<'_>>), Status> {
        let (Source { group, topic }, config) = (&**source, &self.client.entry.config);
        let wait =
            request.wait.as_ref().map_or(USUAL_WAIT, |it| Duration::from_millis(it.millis()));
        let patience = self.patience.map_or(MAX_WAIT, |it| it.saturating_sub(MARGIN).min(MAX_WAIT));
        let deadline = Instant::now() + wait.min(patience);
        let invisible_millis = match request.renews {
            true => config.renewed_invisible.as_millis() as u64,
            false => invisible_millis(&request.invisible.clone().unwrap_or_default(), 1)?,
        };
        let ordered = self.group(group, topic).await?.ordered;
        self.subscribe(source, request).await;
        let route = self.client.entry.route(topic).await?;
        let broker = match (&*request.queue.broker.name, route.len()) {
            ("", count @ 1..) => &route[fastrand::usize(..count)].broker_name,
            (name, _) => name,
        };
        let (target, attempt) = (Target { topic, broker }, request.attempt_id.as_deref());
        // A simple consumer names one queue after the other, and would wait on empty ones.
        let queue = if request.renews && ordered { request.queue.id } else { -1 };
        let pop = Pop {
            group,
            topic,
            queue,
            max_messages: request.batch_size.clamp(1, MAX_BATCH),
            invisible_millis,
            wait_millis: 0,
            born_at: Timestamp::now(),
            init_mode: Pop::FROM_LAST,
            expression_type: Some(request.filter.kind_name()),
            expression: Some(&request.filter.expression),
            ordered,
            attempt,
        };
        loop {
            let turn = self.client.deliveries.acquire().await.ok();
            let popped = self.ask(target, code::POP, pop.clone()).await?;
            let messages = self.hand_over(request, source, broker, popped).await?;
            let wait = deadline.saturating_duration_since(Instant::now());
            if !messages.is_empty() || wait.is_zero() {
                return Ok((messages, turn));
            }
            drop(turn);
            let wait_millis = wait.as_millis() as i64 + 1;
            let header = AwaitAvailable { group, topic, queue, wait_millis, ordered, attempt };
            let (line, limit) = (self.line(target).await?, wait + CALL_LIMIT);
            // After a failover, the next pop finds the master or tells what is wrong.
            match self
                .call(&line, (code::AWAIT_AVAILABLE, header, &[]), limit)
                .await
                .and_then(checked)
            {
                Err(status) if !status.is_outage() => return Err(status),
                _ => {}
            }
        }
    }

    /// A consumer may subscribe, or come to this entry point, long before its settings say so.
    async fn subscribe(&self, Source { group, topic }: &Source, request: &Receive) {
        let is_new = {
            let mut presence = self.client.presence.lock();
            let is_new = presence.subscriptions.get(topic) != Some(&request.filter);
            if is_new {
                presence.group = Some(group.clone());
                presence.subscriptions.insert(topic.clone(), request.filter.clone());
            }
            is_new
        };
        if is_new {
            Box::pin(self.announce()).await;
        }
    }

    async fn hand_over(
        &self,
        request: &Receive,
        source: &Arc<Source>,
        broker: &str,
        popped: Response,
    ) -> Result<Vec<Message>, Status> {
        if popped.body.is_empty() {
            return Ok(Vec::new());
        }
        let Popped { popped_at, offsets, .. } = popped.header()?;
        let parts = offsets.iter().flat_map(|it| it.split(';'));
        let marks = parts.flat_map(|it| iter::repeat_n(it.starts_with('1'), it.split(',').count()));
        let (records, marks) = (Bytes::from(popped.body), Vec::from_iter(marks));
        let tags = match request.filter.kind() {
            FilterType::Sql => BTreeSet::new(),
            _ => members::tags(&request.filter.expression),
        };
        let mut showing = Showing::new(self.client.language, &records);
        let (mut messages, mut unwanted) = (Vec::new(), Vec::new());
        for (record, is_retry) in Records(&records).zip(marks) {
            let record = record.map_err(|error| Status::new(Code::InternalServerError, error))?;
            let handle = Handle::write(&record, popped_at, is_retry, broker);
            // Brokers compare hashes, and unlike remoting clients, SDKs do not look again.
            let is_wanted = |tag| tags.iter().any(|it| it.as_bytes() == tag);
            if !tags.is_empty() && !record.properties.get(TAGS).is_some_and(is_wanted) {
                unwanted.push(handle);
                continue;
            }
            let mut message = showing.show(&record, request.queue.topic.clone());
            if request.renews {
                self.client.loans.add(self, source, handle.clone());
            }
            message.system.receipt_handle = Some(handle);
            messages.push(message);
        }
        join_all(Vec::from_iter(unwanted.iter().map(|it| self.ack_one(source, it)))).await;
        Ok(messages)
    }
}
