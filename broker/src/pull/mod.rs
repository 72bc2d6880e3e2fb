//! Reading a queue for a consumer.

mod filter;
mod policies;
mod sql;

use std::{
    ops::Range,
    sync::Arc,
    time::{Duration, Instant},
};

use apogee_common::{GroupName, GroupSettings, QueueId, QueueOffset};
use apogee_store::{Entry, Queue, ReadError, Store, Topic, Wait};
pub use filter::{Filter, FilterError};
use smallvec::SmallVec;

use crate::{
    catalog::Rules,
    config::BrokerConfig,
    groups::{GroupError, Groups, Holders, Offsets},
    lifetimes::Lifetimes,
    members::{ConnectionId, Members},
    topics::{TopicError, Topics, queue_within},
    traffic::Traffic,
};

/// A filtered pull reads entries this many at a time, and answers after so many without a match.
const FILTER_STEP: u64 = 512;
const MAX_FILTERED: u64 = 16 * FILTER_STEP;

type Selected = SmallVec<[QueueOffset; 32]>;

#[derive(Debug, thiserror::Error)]
pub enum PullError {
    #[error(transparent)]
    Topic(#[from] TopicError),
    #[error(transparent)]
    Group(#[from] GroupError),
    #[error("group {0} may not consume: its consumeEnable is false")]
    Disabled(GroupName),
    #[error("group {0} may not consume by broadcast: its consumeBroadcastEnable is false")]
    NoBroadcast(GroupName),
}

/// A pull that has been allowed.
#[derive(Clone)]
pub struct Pull {
    pub connection: ConnectionId,
    pub group: GroupName,
    pub settings: Arc<GroupSettings>,
    pub topic: Arc<Topic>,
    pub queue: Arc<Queue>,
    pub rules: Option<Arc<Rules>>,
}

/// What a pull asks for.
#[derive(Clone)]
pub struct Wanted {
    /// `None` is before every offset.
    pub from: Option<QueueOffset>,
    pub max_messages: usize,
    pub max_bytes: usize,
    pub filter: Filter,
    pub source: Source,
}

/// How far this broker's ends of a queue can be trusted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Master,
    /// It may lag, and its retention may be shorter.
    Slave,
    SlaveAlone,
}

#[derive(Clone, Copy)]
struct Limits {
    messages: usize,
    /// The first message is taken even if it is larger.
    bytes: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Found,
    /// The pull starts at the end of the queue.
    NothingNew,
    /// Messages were passed over, and none was wanted.
    NoMatch,
    /// The pull starts outside the queue, or an operator has moved the group.
    Moved,
    /// What the pull wants has expired on this slave, but perhaps not on its master.
    NotHere,
    /// There are messages, but a rate limit allows none for so long.
    Throttled(Duration),
}

pub struct Batch<'a> {
    pub outcome: Outcome,
    pub next: QueueOffset,
    pub span: Range<QueueOffset>,
    pub records: &'a [&'a [u8]],
}

pub struct Pulls {
    store: Arc<Store>,
    topics: Arc<Topics>,
    groups: Arc<Groups>,
    offsets: Arc<Offsets>,
    members: Arc<Members>,
    lifetimes: Arc<Lifetimes>,
    traffic: Arc<Traffic>,
    max_messages: usize,
    max_bytes: usize,
    skip_damaged: bool,
}

impl Pulls {
    pub fn new(
        store: Arc<Store>,
        topics: Arc<Topics>,
        groups: Arc<Groups>,
        Holders { offsets, members }: &Holders,
        lifetimes: Arc<Lifetimes>,
        traffic: Arc<Traffic>,
        config: &BrokerConfig,
    ) -> Self {
        let max_messages = config.max_transfer_count_on_message_in_memory;
        let max_bytes = config.max_transfer_bytes_on_message_in_memory;
        let skip_damaged = config.skip_damaged_messages;
        Self {
            store,
            topics,
            groups,
            offsets: offsets.clone(),
            members: members.clone(),
            lifetimes,
            traffic,
            max_messages,
            max_bytes,
            skip_damaged,
        }
    }

    /// Checks that a group may read a queue. A held pull is checked again when it wakes.
    #[inline]
    pub fn allow(
        &self,
        connection: ConnectionId,
        group: GroupName,
        topic: &str,
        queue: QueueId,
    ) -> Result<Pull, PullError> {
        let settings = self.groups.admit(&group)?;
        if !settings.consume {
            return Err(PullError::Disabled(group));
        }
        if !settings.broadcast && self.members.broadcasts(&group, connection) {
            return Err(PullError::NoBroadcast(group));
        }
        let topic = self.topics.readable(topic)?;
        let queue = queue_within(&topic, queue, topic.settings.read_queues)?.clone();
        let rules = self.topics.catalog.rules(&topic);
        Ok(Pull { connection, group, settings, topic, queue, rules })
    }

    /// [`read`](Self::read), unless an operator has moved the group and this consumer, which last
    /// said that it had come to `commit`, has yet to hear of it.
    #[inline]
    pub fn pull<R>(
        &self,
        pull: &Pull,
        wanted: &Wanted,
        commit: Option<QueueOffset>,
        wait: Wait,
        answer: impl FnOnce(Batch<'_>) -> R,
    ) -> Result<R, ReadError> {
        // A tool that reads in the group's name must not pass for the consumer.
        let is_tool = || commit.is_none() && self.members.is_outsider(&pull.group, pull.connection);
        if let Some(next) =
            self.offsets.moved_to(&pull.group, &pull.topic, &pull.queue).filter(|_| !is_tool())
        {
            // A floor that a policy keeps moving could never be caught up with.
            let skipped_to = pull.queue.cursor(&pull.group, |it| it.skipped_to).unwrap_or_default();
            let is_there = |offset: QueueOffset| offset.max(skipped_to) == next;
            // A push consumer that is stuck at offset 0 names no commit, and may have read up to the floor.
            let is_unaware = || {
                commit.is_none()
                    && next > QueueOffset(0)
                    && self.members.pushes(&pull.group, pull.connection)
            };
            let is_told = self.offsets.tell_of_move(&pull.group, &pull.topic, &pull.queue, next);
            if !wanted.from.is_some_and(is_there)
                || !commit.is_none_or(is_there)
                || !is_told && is_unaware()
            {
                let span = self.store.span(&pull.queue);
                return Ok(answer(Batch { outcome: Outcome::Moved, next, span, records: &[] }));
            }
            self.offsets.followed(&pull.group, &pull.topic, &pull.queue, next);
        }
        let ruled = pull.rules.as_ref().map(|_| self.ruled(pull, wanted, wait)).transpose()?;
        if let Some((Wanted { from: Some(next), .. }, Some(pause))) = ruled {
            let (outcome, span) = (Outcome::Throttled(pause), self.store.span(&pull.queue));
            return Ok(answer(Batch { outcome, next, span, records: &[] }));
        }
        self.read(pull, ruled.as_ref().map_or(wanted, |(ruled, _)| ruled), wait, |batch| {
            if matches!(batch.outcome, Outcome::Found | Outcome::NoMatch) {
                pull.charge(batch.records);
                let place = (&pull.group, &pull.topic.name, pull.queue.id());
                self.traffic.outflow.delivered(place, batch.records, batch.next);
            }
            answer(batch)
        })
    }

    /// Waits for a message at `offset`, or for an operator to move the group.
    pub async fn news(
        &self,
        Pull { topic, queue, group, connection, .. }: &Pull,
        offset: QueueOffset,
    ) {
        let stirred = queue.stirred();
        if self.offsets.moved_to(group, topic, queue).is_none_or(|floor| floor == offset)
            || self.members.is_outsider(group, *connection)
        {
            tokio::select! {
                biased;
                () = self.store.arrival(queue, offset) => {}
                () = stirred => {}
            }
        }
    }

    /// Shows `answer` the next batch.
    #[inline]
    pub fn read<R>(
        &self,
        pull: &Pull,
        wanted: &Wanted,
        wait: Wait,
        answer: impl FnOnce(Batch<'_>) -> R,
    ) -> Result<R, ReadError> {
        let span = self.store.span(&pull.queue);
        let empty = |outcome, next| Batch { outcome, next, span: span.clone(), records: &[] };
        let from = match wanted.from {
            Some(from)
                if from == span.end || from > span.end && wanted.source != Source::Master =>
            {
                self.traffic.outflow.missed();
                return Ok(answer(empty(Outcome::NothingNew, from)));
            }
            Some(from) if from > span.end => return Ok(answer(empty(Outcome::Moved, span.end))),
            Some(from) if from >= span.start => from,
            Some(from) if wanted.source == Source::Slave => {
                return Ok(answer(empty(Outcome::NotHere, from)));
            }
            _ => return Ok(answer(empty(Outcome::Moved, span.start))),
        };
        let start = matches!(wait, Wait::ForDisk).then(Instant::now);
        let deliver = |records: &[&[u8]], next| {
            start.inspect(|start| self.traffic.outflow.read_from_disk(start.elapsed()));
            let outcome = if records.is_empty() { Outcome::NoMatch } else { Outcome::Found };
            answer(Batch { records, ..empty(outcome, next) })
        };
        let limits = Limits {
            messages: wanted.max_messages.min(self.max_messages),
            bytes: wanted.max_bytes.min(self.max_bytes),
        };
        match &wanted.filter {
            Filter::Sql(sql) => self.sift(pull, sql, limits, from..span.end, wait, deliver),
            filter => self.fetch(pull, filter, limits, from..span.end, wait, deliver),
        }
    }

    /// Shows `deliver` the records whose tags pass, and the first offset that was not looked at.
    #[inline]
    fn fetch<R>(
        &self,
        pull: &Pull,
        filter: &Filter,
        limits: Limits,
        available: Range<QueueOffset>,
        wait: Wait,
        deliver: impl FnOnce(&[&[u8]], QueueOffset) -> R,
    ) -> Result<R, ReadError> {
        let (entries, offsets, scanned) = self.select(pull, filter, limits, available, wait)?;
        self.store.records(&entries, wait, |records, error| {
            let next = match (error, offsets.get(records.len())) {
                (None, _) | (_, None) => scanned,
                (Some(ReadError::WouldBlock), _) => return Err(ReadError::WouldBlock),
                // The next pull meets the error first.
                (Some(_), Some(&unread)) if !records.is_empty() => unread,
                (Some(error @ ReadError::Record(_)), Some(&unread)) => {
                    self.report(pull, unread, error)?;
                    unread + 1
                }
                (Some(error), _) => return Err(error),
            };
            Ok(deliver(records, next))
        })
    }

    /// The entries to deliver, their offsets, and the first offset that was not looked at.
    #[inline]
    fn select(
        &self,
        pull: &Pull,
        filter: &Filter,
        Limits { messages: max_messages, bytes: max_bytes }: Limits,
        available: Range<QueueOffset>,
        wait: Wait,
    ) -> Result<(Vec<Entry>, Selected, QueueOffset), ReadError> {
        let step = if *filter == Filter::All { max_messages as u64 } else { FILTER_STEP };
        let (mut entries, mut offsets, mut bytes) = (Vec::new(), Selected::new(), 0);
        let (mut at, end) = (available.start, available.end.min(available.start + MAX_FILTERED));
        let mut is_full = false;
        while at < end && !is_full {
            let unacked = pull.queue.cursor(&pull.group, |cursor| {
                // A client that seeks below the floor is served in full, up to and past it.
                let (start, at) =
                    (available.start.max(cursor.skipped_to), at.max(cursor.skipped_to));
                let progress = cursor.progress.as_ref().filter(|it| it.floor() <= start);
                progress.map_or(at..end, |progress| progress.unacked_from(at))
            });
            let run = unacked.unwrap_or(at..end);
            at = run.start.min(available.end);
            let (kept, candidates) = (entries.len(), at..run.end.min(end).min(at + step));
            self.store.entries(&pull.queue, candidates, wait, &mut entries)?;
            is_full = entries.len() == kept;
            for n in kept..entries.len() {
                let entry = entries[n];
                // The tag of a lost message is unknown, so everyone hears of it.
                if entry.len == 0 || filter.admits(entry.tag_hash) {
                    bytes += entry.len as usize;
                    is_full = bytes > max_bytes && !offsets.is_empty();
                    if is_full {
                        break;
                    }
                    entries[offsets.len()] = entry;
                    offsets.push(at);
                }
                at = at + 1;
                is_full = offsets.len() == max_messages;
                if is_full {
                    break;
                }
            }
            entries.truncate(offsets.len());
        }
        Ok((entries, offsets, at))
    }

    /// Logs a damaged message, and fails unless it is to be skipped.
    #[cold]
    fn report(&self, pull: &Pull, offset: QueueOffset, error: ReadError) -> Result<(), ReadError> {
        let (group, topic, queue) = (&pull.group, &pull.topic.name, pull.queue.id());
        let effect = match self.skip_damaged {
            true => "skipped it",
            false => "the group waits there until it is restored or skipDamagedMessages is true",
        };
        tracing::error!(%group, %topic, %queue, %offset, "{error}; {effect}");
        if self.skip_damaged { Ok(()) } else { Err(error) }
    }
}
