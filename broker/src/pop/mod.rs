//! POP: lending messages to any member of a group, until each is acked or has had its last try.
//!
//! A message stays in its queue throughout. The group's cursor says which are acked, and has a
//! lease for each that is out.

mod acks;
pub mod assign;
mod dead;
mod holes;
mod lend;
mod plan;

use std::{sync::Arc, time::Duration};

pub use acks::{Ack, AckError};
use apogee_common::{GroupName, LogOffset, QueueId, QueueOffset, Timestamp, TopicName};
use apogee_store::{Queue, ReadError, Store, Topic, Wait, WriteError};
use foldhash::HashSet;
use futures_util::future::select_all;
use parking_lot::Mutex;
use plan::{Plan, Terms};
use tokio::time::{Instant, timeout_at};

use crate::{
    groups::{Offsets, Place},
    members::ConnectionId,
    pull::{Filter, Pull, PullError, Pulls},
    retries::Retries,
    timers::delay::Delays,
    topics::{TopicError, Topics},
    traffic::Traffic,
};

/// RocketMQ's limit, which clients' handles rely on.
const MAX_MESSAGES: u64 = 32;
/// Past this, a pop takes from no further queue.
const MAX_BYTES: usize = 256 << 10;
/// A waiting pop looks again at least this often, for queues that are new to it.
const MAX_SLEEP_MILLIS: u64 = 1000;

#[derive(Debug, thiserror::Error)]
pub enum PopError {
    #[error(transparent)]
    Pull(#[from] PullError),
    #[error(transparent)]
    Topic(#[from] TopicError),
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error(transparent)]
    Write(#[from] WriteError),
}

/// What a pop asks for.
#[derive(Clone)]
pub struct Want {
    pub connection: ConnectionId,
    pub holder: Arc<str>,
    pub group: GroupName,
    pub topic: TopicName,
    /// `None` for any.
    pub queue: Option<QueueId>,
    pub max_messages: u64,
    pub invisible_millis: u64,
    /// Whether a redelivery stays hidden for longer. A gRPC SDK sets its own delays.
    pub backs_off: bool,
    /// Where a group starts that is new to a queue which is not young.
    pub from_first: bool,
    pub filter: Filter,
    /// `Some` for an ordered pop, with its attempt id or else empty.
    pub attempt: Option<Arc<str>>,
}

/// The messages that one pop took.
#[derive(Default)]
pub struct Loan {
    pub popped_at: Timestamp,
    pub records: Vec<u8>,
    /// Of each record, in their order.
    pub messages: Vec<Lent>,
    /// How many others have never been popped.
    pub rest: u64,
    /// Must settle before the client gets the messages.
    pub end: LogOffset,
}

pub struct Lent {
    /// Whether it is from the group's retry topic.
    pub is_retry: bool,
    pub queue: QueueId,
    pub offset: QueueOffset,
    pub deliveries: u32,
}

pub struct Pops {
    store: Arc<Store>,
    topics: Arc<Topics>,
    offsets: Arc<Offsets>,
    pulls: Arc<Pulls>,
    retries: Arc<Retries>,
    traffic: Arc<Traffic>,
    delays: Delays,
    /// Where some message is on its last try.
    last_tries: Mutex<HashSet<Place>>,
}

impl Pops {
    pub fn new(
        store: Arc<Store>,
        topics: Arc<Topics>,
        offsets: Arc<Offsets>,
        pulls: Arc<Pulls>,
        retries: Arc<Retries>,
        traffic: Arc<Traffic>,
        delays: Delays,
    ) -> Self {
        Self {
            store,
            topics,
            offsets,
            pulls,
            retries,
            traffic,
            delays,
            last_tries: Mutex::default(),
        }
    }

    /// Takes what there is now, which may be nothing.
    pub fn pop(&self, want: &Want, wait: Wait) -> Result<Loan, PopError> {
        let sources = self.sources(want)?;
        // On all at once: a queue that got its start later would lose what was sent in between.
        sources.iter().try_for_each(|source| self.start(source, want, wait))?;
        let mut loan = Loan { popped_at: Timestamp::now(), ..Loan::default() };
        let (mut failure, most) = (None, want.max_messages.min(MAX_MESSAGES));
        // No queue may always come first, or a busy one would starve the others.
        let (after, before) = sources.split_at(fastrand::usize(..sources.len().max(1)));
        for source in before.iter().chain(after) {
            let room = most - loan.messages.len() as u64;
            if room == 0 || loan.records.len() >= MAX_BYTES {
                break;
            }
            let Ok(allowance) = source.allowance() else { continue };
            let room = room.min(allowance.messages as u64);
            match self.lend(source, want, room, wait, &mut loan) {
                Err(error @ PopError::Read(ReadError::WouldBlock)) if loan.messages.is_empty() => {
                    return Err(error);
                }
                lent => failure = failure.or(lent.err()),
            }
        }
        loan.rest = sources.iter().map(|source| self.unpopped(source)).sum();
        failure.filter(|_| loan.messages.is_empty()).map_or(Ok(loan), Err)
    }

    /// Waits until a pop may get something, and returns false if `deadline` comes first.
    pub async fn available(&self, want: &Want, deadline: Instant) -> Result<bool, PopError> {
        loop {
            let sources = self.sources(want)?;
            // Before looking, so that nothing happens unseen in between.
            let changes = sources.iter().map(|Pull { queue, .. }| {
                let (stirred, end) = (queue.stirred(), self.store.span(queue).end);
                Box::pin(async move {
                    tokio::select! {
                        () = stirred => {}
                        () = self.store.arrival(queue, end) => {}
                    }
                })
            });
            let changes: Vec<_> = changes.collect();
            let now = Timestamp::now();
            let pauses = sources.iter().map(|source| self.pause(source, want, now));
            let pause = pauses.fold(MAX_SLEEP_MILLIS, u64::min);
            if pause == 0 || Instant::now() >= deadline {
                return Ok(pause == 0);
            }
            let until = deadline.min(Instant::now() + Duration::from_millis(pause));
            match changes.is_empty() {
                true => tokio::time::sleep_until(until).await,
                false => drop(timeout_at(until, select_all(changes)).await),
            }
        }
    }

    /// For how long a queue has nothing for this pop, unless something happens to it.
    fn pause(&self, source: &Pull, want: &Want, now: Timestamp) -> u64 {
        let span = self.store.span(&source.queue);
        let terms = self.terms(source, want, now, span.end, 1);
        let pause = source.queue.cursor(&want.group, |cursor| {
            if !Plan::new(cursor, terms)?.is_empty() {
                return Some(0);
            }
            let mut ends = cursor.leases.iter().flat_map(|leases| leases.by_time());
            let next = ends.find(|(_, lease)| lease.hidden_until >= now);
            Some(next.map_or(u64::MAX, |(_, lease)| lease.hidden_until + 1 - now))
        });
        let pause = pause.flatten().unwrap_or(if span.is_empty() { u64::MAX } else { 0 });
        pause.max(source.allowance().err().map_or(0, |it| it.as_millis() as u64))
    }

    fn terms<'a>(
        &self,
        source: &Pull,
        want: &'a Want,
        now: Timestamp,
        end: QueueOffset,
        room: u64,
    ) -> Terms<'a> {
        let (max_retries, attempt) = (source.settings.max_retries, want.attempt.as_deref());
        Terms { now, end, room, max_retries, attempt }
    }

    fn unpopped(&self, source: &Pull) -> u64 {
        let span = self.store.span(&source.queue);
        let next = source.queue.cursor(&source.group, |cursor| {
            cursor.floor().max(cursor.leases.as_ref().map(|leases| leases.next()))
        });
        span.end - next.flatten().unwrap_or_default().max(span.start)
    }

    /// The queues that a pop may take from.
    fn sources(&self, want: &Want) -> Result<Vec<Pull>, PopError> {
        let first = want.queue.unwrap_or_default();
        let first = self.pulls.allow(want.connection, want.group.clone(), &want.topic, first)?;
        let mut queues = self.queues(&want.group, &first.topic);
        queues.retain(|(topic, queue)| {
            topic.name != want.topic || want.queue.is_none_or(|id| id == queue.id())
        });
        let Pull { connection, group, settings, .. } = first;
        let source = |(topic, queue): (Arc<Topic>, _)| Pull {
            rules: self.topics.catalog.rules(&topic),
            connection,
            group: group.clone(),
            settings: settings.clone(),
            topic,
            queue,
        };
        Ok(queues.into_iter().map(source).collect())
    }

    /// The readable queues of a topic, and of the group's retry topic for it.
    fn queues(&self, group: &GroupName, topic: &Arc<Topic>) -> Vec<(Arc<Topic>, Arc<Queue>)> {
        let retry = group.pop_retry_topic(&topic.name).ok().filter(|name| {
            // Group `a_b` has the same name for its retry topic as group `a` has for topic `b`.
            name.retry_group().is_some_and(|other| self.store.group(other).is_none())
        });
        // Other popping groups may have that name too; a replay gives its own a place there.
        let has_place = |queue: &Arc<Queue>| queue.cursor(group, |_| ()).is_some();
        let retry = retry.and_then(|name| self.store.topic(&name));
        let retry = retry.filter(|topic| topic.queues().iter().any(has_place));
        let topics = [topic].into_iter().chain(&retry);
        let queues = topics.flat_map(|topic| {
            let readable = topic.queues().iter().take(topic.settings.read_queues as usize);
            readable.map(|queue| (topic.clone(), queue.clone()))
        });
        queues.collect()
    }
}
