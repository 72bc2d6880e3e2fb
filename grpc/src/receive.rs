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
use tokio::{
    sync::SemaphorePermit,
    time::{Instant, timeout},
};

use crate::{
    acks::{Handle, Source, invisible_millis},
    caller::Caller,
    lines::Target,
    presence::PATIENCE,
    proto::{Code, Filter, FilterType, Message, Receive, Received, Status, Time},
    routes::Route,
    wire::Writer,
};

pub const MAX_BATCH: i32 = 32;
pub const USUAL_WAIT: Duration = Duration::from_secs(20);
const MAX_WAIT: Duration = Duration::from_secs(60);
/// For the reply to reach the client before it gives up.
const MARGIN: Duration = Duration::from_millis(500);
/// Past this, no further body is inflated until the client has read on.
const MAX_UNSENT_LEN: usize = 1 << 20;

/// The records of one pop.
#[derive(Default)]
struct Taken<'a> {
    records: Bytes,
    /// One for each record, unless the filter rejects it.
    handles: Vec<Option<String>>,
    _turn: Option<SemaphorePermit<'a>>,
}

impl Taken<'_> {
    fn is_empty(&self) -> bool {
        self.handles.iter().all(Option::is_none)
    }
}

impl Caller {
    pub async fn receive(&self, request: Receive, out: &mut Writer) -> Result<(), Status> {
        let source = Arc::new(Source::new(&request.group, &request.queue.topic)?);
        let taken = tokio::select! {
            taken = self.take(&request, &source) => taken?,
            () = self.client.farewell.notified() => Taken::default(),
            () = out.cancelled() => return Ok(()),
        };
        // To renew what the client never got would hide it for hours.
        if self.deliver(&request, &taken, out).await.is_some() && request.renews {
            taken
                .handles
                .into_iter()
                .flatten()
                .for_each(|it| self.client.loans.add(self, &source, it));
        }
        Ok(())
    }

    async fn deliver(&self, request: &Receive, taken: &Taken<'_>, out: &mut Writer) -> Option<()> {
        let status = match taken.is_empty() {
            true => Status::new(Code::MessageNotFound, "no new message"),
            false => Status::OK,
        };
        out.push(&Received { status: Some(status), ..Received::default() });
        for (record, handle) in Records(&taken.records).zip(&taken.handles) {
            let (Ok(record), Some(_)) = (record, handle) else { continue };
            let topic = request.queue.topic.clone();
            let mut message = Message::shown(self.client.language, &taken.records, &record, topic);
            message.system.receipt_handle.clone_from(handle);
            out.push(&Received { message: Some(message), ..Received::default() });
            if out.unsent_len() > MAX_UNSENT_LEN {
                out.flush().await?;
            }
        }
        let sent_at = Some(Time::from_millis(Timestamp::now().0));
        out.push(&Received { sent_at, ..Received::default() });
        out.flush().await
    }

    /// No pop waits at the broker, so a call that is given up hides no message from others.
    async fn take(&self, request: &Receive, source: &Source) -> Result<Taken<'_>, Status> {
        let (Source { group, topic }, config) = (source, &self.client.entry.config);
        let wait =
            request.wait.as_ref().map_or(USUAL_WAIT, |it| Duration::from_millis(it.millis()));
        let patience = self.patience.map_or(MAX_WAIT, |it| it.saturating_sub(MARGIN).min(MAX_WAIT));
        let deadline = Instant::now() + wait.min(patience);
        let invisible_millis = match request.renews {
            true => config.renewed_invisible.as_millis() as u64,
            false => invisible_millis(&request.invisible.clone().unwrap_or_default(), 1)?,
        };
        let ordered = self.group(group, topic).await?.ordered;
        let route = self.client.entry.route(topic).await?;
        let broker = match (&*request.queue.broker.name, route.queues.len()) {
            ("", count @ 1..) => &route.queues[fastrand::usize(..count)].broker_name,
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
        if !self.client.presence.lock().receives(topic, &request.filter) {
            Box::pin(self.subscribe(source, &request.filter, (&route, broker), &pop)).await?;
        }
        loop {
            let turn = self.client.deliveries.acquire().await.ok();
            let popped = self.ask(target, code::POP, pop.clone()).await?;
            let taken = Taken { _turn: turn, ..self.sift(request, source, broker, popped).await? };
            let wait = deadline.saturating_duration_since(Instant::now());
            if !taken.is_empty() || wait.is_zero() {
                return Ok(taken);
            }
            drop(taken);
            let wait_millis = wait.as_millis() as i64 + 1;
            let header = AwaitAvailable { group, topic, queue, wait_millis, ordered, attempt };
            let line = self.line(target).await?;
            // After a failover, the next pop finds the master or tells what is wrong.
            match self.wait(&line, (code::AWAIT_AVAILABLE, header), wait).await {
                Err(status) if !status.is_outage() => return Err(status),
                _ => {}
            }
        }
    }

    /// A consumer may subscribe, or come to this entry point, long before its settings say so.
    ///
    /// A pop of nothing shows that it may, and gives a new group its start. That goes to all brokers,
    /// since a simple consumer can take minutes to name the last.
    async fn subscribe(
        &self,
        Source { group, topic }: &Source,
        filter: &Filter,
        (route, named): (&Route, &str),
        pop: &Pop<'_>,
    ) -> Result<(), Status> {
        let nothing = Pop { max_messages: 0, queue: -1, attempt: None, ..pop.clone() };
        let start = |broker| self.ask(Target { topic, broker }, code::POP, nothing.clone());
        start(named).await?;
        let others = route.queues.iter().map(|it| &*it.broker_name).filter(|&it| it != named);
        timeout(PATIENCE, join_all(Vec::from_iter(others.map(start)))).await.ok();
        {
            let mut presence = self.client.presence.lock();
            presence.group = Some(group.clone());
            presence.subscriptions.insert(topic.clone(), filter.clone());
            presence.started.insert(topic.clone());
        }
        self.announce().await;
        Ok(())
    }

    /// Brokers compare the hashes of tags, and unlike remoting clients, SDKs do not look again.
    async fn sift(
        &self,
        request: &Receive,
        source: &Source,
        broker: &str,
        popped: Response,
    ) -> Result<Taken<'static>, Status> {
        if popped.body.is_empty() {
            return Ok(Taken::default());
        }
        let Popped { popped_at, offsets, .. } = popped.header()?;
        let parts = offsets.iter().flat_map(|it| it.split(';'));
        let marks = parts.flat_map(|it| iter::repeat_n(it.starts_with('1'), it.split(',').count()));
        let (records, marks) = (Bytes::from(popped.body), Vec::from_iter(marks));
        let tags = match request.filter.kind() {
            FilterType::Sql => BTreeSet::new(),
            _ => members::tags(&request.filter.expression),
        };
        let (mut handles, mut unwanted) = (Vec::new(), Vec::new());
        for (record, is_retry) in Records(&records).zip(marks) {
            let record = record.map_err(|error| Status::new(Code::InternalServerError, error))?;
            let mut handle = Some(Handle::write(&record, popped_at, is_retry, broker));
            let is_wanted = |tag| tags.iter().any(|it| it.as_bytes() == tag);
            if !tags.is_empty() && !record.properties.get(TAGS).is_some_and(is_wanted) {
                unwanted.extend(handle.take());
            }
            handles.push(handle);
        }
        join_all(Vec::from_iter(unwanted.iter().map(|it| self.ack_one(source, it)))).await;
        Ok(Taken { records, handles, _turn: None })
    }
}
