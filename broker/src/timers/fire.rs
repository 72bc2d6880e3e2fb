//! Delivering the timers that are due.

use std::{
    cell::LazyCell,
    collections::BTreeSet,
    fmt::Display,
    ops::Range,
    sync::Arc,
    time::{Duration, Instant},
};

use apogee_common::{
    Timestamp, properties,
    record::{Draft, Record},
};
use apogee_replicator::origin_of_timer;
use apogee_store::{Appender, Change, Timer, TimerKey, Topic, Wait, WriteError, held_for};
use smallvec::SmallVec;
use tokio::{task::spawn_blocking, time::timeout};

use super::{
    TimerError, Timers,
    delay::{DELAY_MILLIS, DELAY_SECONDS, DELIVER_AT, FIRED_AT, LEVEL},
};
use crate::{copies, topics::queue_for_copy, traffic::Event};

/// What one hold of the append lock delivers, so that sends get their turns in between.
const BATCH_TIMERS: usize = 256;
const BATCH_BYTES: usize = 1 << 20;
/// A message that cannot be read or copied must neither be lost nor hold up the others.
const UNREADABLE_RETRY_MILLIS: u64 = 60_000;
const ERROR_RETRY_MILLIS: u64 = 1000;
const CONGESTION_POLL_MILLIS: u64 = 2;

#[expect(clippy::large_enum_variant, reason = "nearly every timer is delivered")]
enum Fate<'a> {
    /// With the place of the copy's properties.
    Deliver(Record<'a>, Arc<Topic>, Range<usize>),
    Postpone,
    /// Its topic was deleted.
    Drop,
}

impl Timers {
    pub async fn keep_firing(self: Arc<Self>) {
        let mut last_error = None;
        loop {
            let timers = self.clone();
            let Ok(round) = spawn_blocking(move || timers.fire_some()).await else { return };
            let error = round.as_ref().err().map(ToString::to_string);
            if let Some(error) = error.as_ref().filter(|_| error != last_error) {
                tracing::error!("delayed messages are held up: {error}");
            }
            last_error = error;
            let pause = round.map_or(ERROR_RETRY_MILLIS, |next| next - Timestamp::now());
            if pause > 0 {
                timeout(Duration::from_millis(pause), self.store.sooner_timer()).await.ok();
            }
        }
    }

    /// Fires a few batches, so that a stop need not wait long. Returns when to go on. May block.
    fn fire_some(&self) -> Result<Timestamp, TimerError> {
        for _ in 0..16 {
            let (_deciding, now) = (self.deciding.lock(), Timestamp::now());
            if self.store.is_congested() {
                return Ok(now + CONGESTION_POLL_MILLIS);
            }
            let page = self.store.due_timers(now, BATCH_TIMERS)?;
            let Some(last) = page.last else { return Ok(self.store.next_timer(now)?) };
            self.fire(&page.timers, last, now)?;
        }
        Ok(Timestamp(0))
    }

    /// Delivers as many of `timers` as make a batch, and if that is all, passes up to `last`.
    fn fire(&self, timers: &[Timer], last: TimerKey, now: Timestamp) -> Result<(), WriteError> {
        let (mut bytes, mut places) = (Vec::new(), Vec::new());
        for &timer in timers {
            let start = bytes.len();
            let read = self.store.record(timer, Wait::ForDisk, &mut bytes);
            places.push(read.map(|()| start..bytes.len()));
            if bytes.len() >= BATCH_BYTES {
                break;
            }
        }
        let live: LazyCell<BTreeSet<_>, _> =
            LazyCell::new(|| self.store.topics().iter().map(|topic| topic.id).collect());
        let mut properties = Vec::new();
        let fates = timers.iter().zip(places).map(|(timer, place)| {
            match place.and_then(|place| copies::parse(&bytes[place])) {
                Ok(record) => self.fate(timer, record, &mut properties),
                Err(_) if !live.contains(&timer.topic) => Fate::Drop,
                Err(error) => self.postpone(timer, error),
            }
        });
        let fates: Vec<_> = fates.collect();
        let (fired, _) = self.store.append(|log| {
            let mut passed = None;
            for (timer, fate) in timers.iter().zip(&fates) {
                let is_passed = self.carry_out(log, timer, fate, &properties, now)?;
                passed = if is_passed { Some(timer.key) } else { passed };
            }
            let reached =
                if fates.len() == timers.len() { last } else { timers[fates.len() - 1].key };
            let rest = (passed != Some(reached)).then_some(Change::PassTimers(reached));
            log.changes(rest.into_iter().collect())
        })?;
        fired.inspect(|()| self.count(&fates, now))
    }

    fn count(&self, fates: &[Fate<'_>], now: Timestamp) {
        let topic = |fate: &Fate<'_>| match fate {
            Fate::Deliver(_, topic, _) => Some(topic.id),
            Fate::Postpone | Fate::Drop => None,
        };
        for run in fates.chunk_by(|a, b| topic(a) == topic(b)) {
            topic(&run[0])
                .inspect(|&id| self.traffic.inflow.note(id, Event::Fired, run.len(), now));
        }
    }

    fn fate<'a>(&self, timer: &Timer, record: Record<'a>, out: &mut Vec<u8>) -> Fate<'a> {
        let topic = held_for(&record).and_then(|name| self.store.topic(name));
        let Some(topic) = topic.filter(|topic| topic.id == timer.topic) else { return Fate::Drop };
        let (start, mut is_timer) = (out.len(), false);
        let kept = |key: &[u8]| {
            is_timer |= matches!(key, DELAY_SECONDS | DELAY_MILLIS | DELIVER_AT);
            !matches!(key, LEVEL | FIRED_AT)
        };
        copies::properties(&record, kept, out);
        // The mark would void a delay that a client adds to a retry or a level's copy.
        if is_timer {
            properties::push(out, FIRED_AT, itoa::Buffer::new().format(timer.key.due.0).as_bytes());
        }
        Fate::Deliver(record, topic, start..out.len())
    }

    fn postpone(&self, timer: &Timer, error: impl Display) -> Fate<'static> {
        if let Some(count) = self.postponed.count(Instant::now()) {
            let offset = timer.key.offset;
            tracing::error!(count, %offset, "delayed messages are put off by a minute: {error}");
        }
        Fate::Postpone
    }

    /// Returns whether that wrote a record which passes the timer.
    fn carry_out(
        &self,
        log: &mut Appender<'_>,
        timer: &Timer,
        fate: &Fate<'_>,
        properties: &[u8],
        now: Timestamp,
    ) -> Result<bool, WriteError> {
        let pass = Change::PassTimers(timer.key);
        match fate {
            Fate::Deliver(record, topic, place) => {
                let queue = queue_for_copy(topic, record.queue)?;
                let (topic, properties) = (&*topic.name, &properties[place.clone()]);
                let draft = Draft { topic, queue: queue.id(), properties, ..record.draft() };
                let fire = origin_of_timer(&self.store, timer, record).map(Change::Fire);
                let changes = SmallVec::<[_; 2]>::from_iter([pass].into_iter().chain(fire));
                match log.copy(timer.key.offset, queue, &draft, changes) {
                    // A copy is a little larger than a held record that may just have fitted.
                    Err(error @ WriteError::TooLarge { .. }) => {
                        self.carry_out(log, timer, &self.postpone(timer, error), properties, now)
                    }
                    copied => copied.map(|_| true),
                }
            }
            Fate::Postpone => {
                let key = TimerKey { due: log.due(now + UNREADABLE_RETRY_MILLIS), ..timer.key };
                log.changes(vec![pass, Change::RenewTimer(Timer { key, ..*timer })]).map(|()| true)
            }
            Fate::Drop => Ok(false),
        }
    }
}
