//! Pulls: 11 and 361. One that memory can answer is answered in place; the others are deferred.

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use apogee_acl::Caller;
use apogee_common::{QueueOffset, record::claimed_offset};
use apogee_remoting::{
    frame::{Frame, Head},
    protocol::{
        members::CheckFilter,
        pull::{Pull as Request, Pulled},
        route::MASTER_ID,
        status,
    },
    server::{Replies, Reply},
};
use apogee_store::{ReadError, Wait};
use tokio::{
    sync::Semaphore,
    time::{Instant, sleep_until, timeout_at},
};

use super::{
    Capabilities, Session,
    access::require_still,
    answer::{Answered, done, encode, off_reactor},
    refusal::Refused,
};
use crate::{
    config::BrokerConfig,
    members::SubscriptionError,
    pull::{Batch, Filter, FilterError, Outcome, Pull, Source, Wanted},
};

const LONG_HOLD: Duration = Duration::from_secs(10);
/// Well below the time after which a silent connection is closed.
pub const MAX_HOLD: Duration = Duration::from_secs(60);
/// How long a rate limit holds up a pull that would not wait for messages.
const MAX_THROTTLE: Duration = Duration::from_secs(2);

impl Session {
    pub(super) fn pull(&self, frame: &Frame<'_>, replies: &mut Replies) -> Result<(), Refused> {
        let (head, parts, request) = (frame.head(), &self.parts, frame.header::<Request>()?);
        let pull = parts.pulls.allow(
            self.connection(),
            request.group.parse()?,
            request.topic,
            request.queue,
        )?;
        let wanted = self.wanted(&request)?;
        let commit = request.commit_offset.try_into().ok().map(QueueOffset);
        let commit = commit.filter(|_| request.has(Request::COMMIT));
        if let Some(offset) = commit {
            parts.holders.commit(&pull.group, &pull.topic, &pull.queue, offset);
        }
        let wait =
            u64::try_from(request.wait_millis).ok().filter(|_| request.has(Request::MAY_WAIT));
        let hold = wait.map_or(Duration::ZERO, Duration::from_millis).min(MAX_HOLD);
        let answered = parts.pulls.pull(&pull, &wanted, commit, Wait::Never, |batch| {
            let waiting =
                Waiting::of(&batch, batch.outcome == Outcome::NothingNew && !hold.is_zero());
            if waiting.is_none() {
                answer(parts, &pull, &batch, replies.to(head));
            }
            waiting
        });
        match answered {
            Ok(None) => {}
            Ok(Some(_)) | Err(ReadError::WouldBlock | ReadError::Expired) => {
                let (parts, turns, deadline) = (parts.clone(), self.blocking.clone(), end_of(hold));
                let subscribed = (!request.has(Request::HAS_SUBSCRIPTION))
                    .then_some(request.subscription_version);
                let caller = self.access.caller.clone();
                let held =
                    Held { parts, turns, caller, head, pull, wanted, commit, subscribed, deadline };
                replies.defer(
                    request.expression.map_or(0, str::len),
                    held.reply(answered.ok().flatten()),
                );
            }
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    fn wanted(&self, request: &Request<'_>) -> Result<Wanted, Refused> {
        let positive = |number: i32| usize::try_from(number).ok().filter(|&number| number > 0);
        let filter = if request.has(Request::CLASS_FILTER) {
            return Err(Refused::new(status::UNSUPPORTED, "class filters are not supported"));
        } else if request.has(Request::HAS_SUBSCRIPTION) {
            Filter::parse(
                request.expression_type.unwrap_or_default(),
                request.expression.unwrap_or_default(),
            )?
        } else {
            self.parts.members.filter(
                request.group,
                self.connection(),
                request.topic,
                request.subscription_version,
            )?
        };
        let is_sql = matches!(filter, Filter::Sql(_));
        if request.expression_type == Some(Filter::SQL) && !is_sql {
            return Err(SubscriptionError::Stale.into());
        }
        Ok(Wanted {
            from: request.offset.try_into().ok().map(QueueOffset),
            // Go's pull consumer asks for 0 by default, and RocketMQ gives it one.
            max_messages: positive(request.max_messages).unwrap_or(1),
            max_bytes: request.max_bytes.and_then(positive).unwrap_or(usize::MAX),
            filter: allowed(&self.parts.config, filter)?,
            source: source(&self.parts),
        })
    }
}

#[inline]
pub fn allowed(config: &BrokerConfig, filter: Filter) -> Result<Filter, FilterError> {
    let is_off = matches!(filter, Filter::Sql(_)) && !config.enable_property_filter;
    if is_off { Err(FilterError::SqlOff) } else { Ok(filter) }
}

/// 46.
pub fn check_filter(config: &BrokerConfig, CheckFilter { subscription }: CheckFilter) -> Answered {
    let kind = subscription.expression_type.unwrap_or_default();
    allowed(config, Filter::parse(&kind, &subscription.expression)?)?;
    done()
}

#[inline]
fn source(parts: &Capabilities) -> Source {
    match parts.role.is_master() {
        true => Source::Master,
        false if parts.node.is_alone() => Source::SlaveAlone,
        false => Source::Slave,
    }
}

/// The replica for the next pull: the group's slow one, while what it reads is not in memory.
#[inline]
fn next_replica(parts: &Capabilities, pull: &Pull, batch: &Batch<'_>) -> u64 {
    if !parts.live.read().slave_read_enable || batch.outcome == Outcome::NotHere {
        return MASTER_ID;
    }
    let last = batch.records.last().and_then(|record| claimed_offset(record));
    let is_slow = last.is_some_and(|last| !parts.store.is_recent(last));
    if is_slow { pull.settings.broker_id_when_slow } else { pull.settings.broker_id }
}

#[inline]
fn answer(parts: &Capabilities, pull: &Pull, batch: &Batch<'_>, reply: Reply<'_>) {
    let code = match batch.outcome {
        Outcome::Found => status::SUCCESS,
        Outcome::NothingNew | Outcome::Throttled(_) => status::PULL_NOTHING_NEW,
        Outcome::NoMatch | Outcome::NotHere => status::PULL_NO_MATCH,
        Outcome::Moved => status::PULL_OFFSET_MOVED,
    };
    let header = Pulled {
        next_offset: batch.next,
        min_offset: batch.span.start,
        max_offset: batch.span.end,
        broker_id: next_replica(parts, pull, batch),
    };
    reply.send(code, "", &header, batch.records);
}

/// Long holds end early, on a whole second, so that idle consumers share their wake-ups.
fn end_of(hold: Duration) -> Instant {
    static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
    let (origin, end) = (*ORIGIN, Instant::now() + hold);
    if hold < LONG_HOLD { end } else { origin + Duration::from_secs((end - origin).as_secs()) }
}

/// A pull that waits for a message, for a rate limit or for the disk.
#[derive(Clone)]
struct Held {
    parts: Arc<Capabilities>,
    turns: Arc<Semaphore>,
    caller: Option<Caller>,
    head: Head,
    pull: Pull,
    wanted: Wanted,
    commit: Option<QueueOffset>,
    /// The version that the pull named, if its filter comes from heartbeats.
    subscribed: Option<i64>,
    deadline: Instant,
}

/// Why a pull is not answered yet. It goes on from `next`.
#[derive(Clone, Copy)]
struct Waiting {
    next: QueueOffset,
    /// For a rate limit. Without one, it waits for a message.
    pause: Option<Duration>,
}

impl Waiting {
    #[inline]
    fn of(batch: &Batch<'_>, wants_news: bool) -> Option<Self> {
        let pause = if let Outcome::Throttled(pause) = batch.outcome { Some(pause) } else { None };
        (wants_news || pause.is_some()).then_some(Self { next: batch.next, pause })
    }
}

/// What a pull may still wait for.
#[derive(Clone, Copy)]
struct Patience {
    for_news: bool,
    for_rate: bool,
}

/// The reply's frame, unless there is nothing to say before the deadline.
type Attempt = Result<Vec<u8>, Waiting>;

impl Held {
    async fn reply(mut self, waiting: Option<Waiting>) -> Vec<u8> {
        self.run(waiting).await.unwrap_or_else(|refused| encode::<()>(self.head, Err(refused)))
    }

    async fn run(&mut self, mut waiting: Option<Waiting>) -> Result<Vec<u8>, Refused> {
        // To a client that does not wait, "nothing new" would mean the end of the queue.
        let gives_up_at = (self.deadline <= Instant::now()).then(|| Instant::now() + MAX_THROTTLE);
        loop {
            if let Some(Waiting { next, pause }) = waiting {
                self.wanted.from = Some(next);
                let Self { parts, pull, caller, deadline, .. } = &*self;
                match pause {
                    Some(_) if gives_up_at.is_some_and(|at| at <= Instant::now()) => {
                        return Err(Refused::new(
                            status::FLOW_CONTROL,
                            "the dispatchRate is exceeded",
                        ));
                    }
                    Some(pause) => {
                        sleep_until(gives_up_at.unwrap_or(*deadline).min(Instant::now() + pause))
                            .await
                    }
                    // At the deadline the read below answers with whatever there is.
                    None => drop(timeout_at(*deadline, parts.pulls.news(pull, next)).await),
                }
                require_still(&parts.store, caller.as_ref(), &pull.group, &pull.topic.name)?;
                self.pull = parts.pulls.allow(
                    pull.connection,
                    pull.group.clone(),
                    &pull.topic.name,
                    pull.queue.id(),
                )?;
                self.wanted.source = source(&self.parts);
                // The old filter would pass over messages that the group has asked for since.
                if let Some(version) = self.subscribed {
                    let Pull { group, connection, topic, .. } = &self.pull;
                    let filter =
                        self.parts.members.filter(group, *connection, &topic.name, version);
                    self.wanted.filter = allowed(&self.parts.config, filter?)?;
                }
            }
            let has_time = Instant::now() < self.deadline;
            let patience = Patience {
                for_news: has_time && waiting.is_some_and(|it| it.pause.is_none()),
                for_rate: has_time || gives_up_at.is_some(),
            };
            match self.attempt(patience).await? {
                Ok(frame) => return Ok(frame),
                // Only unwanted messages came; the client need not hear of each.
                Err(again) => waiting = Some(again),
            }
        }
    }

    async fn attempt(&self, patience: Patience) -> Result<Attempt, Refused> {
        match self.read(Wait::Never, patience) {
            Err(ReadError::WouldBlock | ReadError::Expired) => {
                let this = self.clone();
                let read = move || match this.read(Wait::ForDisk, patience) {
                    // The queue's start moved under the read; the next one reports that.
                    Err(ReadError::Expired) => this.read(Wait::ForDisk, patience),
                    other => other,
                };
                off_reactor(&self.turns, move || Ok(read()?)).await
            }
            other => Ok(other?),
        }
    }

    fn read(&self, wait: Wait, patience: Patience) -> Result<Attempt, ReadError> {
        self.parts.pulls.pull(&self.pull, &self.wanted, self.commit, wait, |batch| {
            let is_empty = matches!(batch.outcome, Outcome::NothingNew | Outcome::NoMatch);
            let waiting = Waiting::of(&batch, patience.for_news && is_empty);
            waiting.filter(|it| it.pause.is_none() || patience.for_rate).map_or(Ok(()), Err)?;
            let mut frame = Vec::new();
            answer(&self.parts, &self.pull, &batch, Reply::new(self.head, &mut frame));
            Ok(frame)
        })
    }
}
