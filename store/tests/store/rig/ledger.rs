//! A plain model of what is owed: timers, open transactions and leases, after each record.

use std::{
    collections::{BTreeMap, BTreeSet},
    error::Error,
    ops::Range,
};

use apogee_common::{
    LogOffset, Permission, QueueId, QueueOffset, Timestamp, TopicSettings,
    record::{Draft, Record},
};
use apogee_store::{
    Appender, Change, Lease, Located, ReadError, Step, Store, Timer, TimerKey, TopicId,
    Transaction, Wait, WriteError, held_for,
};

use super::{GROUP, pull, queue};

pub type Outcome<T = ()> = Result<T, Box<dyn Error>>;

/// Leases and acks stay below this offset.
pub const LEASED: u64 = 24;

#[derive(Clone, Default)]
pub struct Book {
    pub topics: BTreeMap<&'static str, TopicId>,
    pub timers: BTreeMap<TimerKey, Timer>,
    pub halves: BTreeMap<LogOffset, Transaction>,
    /// The copies in the one queue of `orders`: where each is, and where its source was.
    pub delivered: Vec<(LogOffset, LogOffset)>,
    /// The topic and body of each held record.
    held: BTreeMap<LogOffset, (&'static str, Vec<u8>)>,
    leases: BTreeMap<u64, Lease>,
    acked: BTreeSet<u64>,
    is_moved: bool,
}

#[derive(Clone, Default)]
pub struct Ledger {
    pub book: Book,
    /// The book at the end of each record.
    pages: Vec<(LogOffset, Book)>,
    /// Never goes back, so that a message that was cut differs from the one in its place.
    serial: u32,
}

pub fn draft<'a>(topic: &'a str, body: &'a [u8]) -> Draft<'a> {
    Draft::new(topic, QueueId(0), body, "127.0.0.1:5000".parse().unwrap())
}

pub fn held_record(store: &Store, at: impl Located) -> Result<Vec<u8>, ReadError> {
    let mut bytes = Vec::new();
    store.record(at, Wait::ForDisk, &mut bytes).map(|()| bytes)
}

/// All pending timers, read in pages of `limit`.
pub fn pending(store: &Store, limit: usize) -> Vec<Timer> {
    let (mut timers, mut after) = (Vec::new(), Some(TimerKey::default()));
    while let Some(key) = after {
        let page = store.timers_after(key, limit).unwrap();
        timers.extend(page.timers);
        after = page.last;
    }
    timers
}

fn consume(step: Step) -> Change {
    let (group, topic) = (GROUP.parse().unwrap(), "orders".parse().unwrap());
    Change::Consume { group, topic, queue: QueueId(0), step }
}

fn offsets(range: &Range<u64>) -> Range<QueueOffset> {
    QueueOffset(range.start)..QueueOffset(range.end)
}

impl Ledger {
    pub fn begin(store: &Store) -> Self {
        let mut ledger = Self::default();
        ledger.create(store, "orders").unwrap();
        ledger
    }

    /// Appends one record, and enters it if that worked.
    fn enter<R: Copy>(
        &mut self,
        store: &Store,
        write: impl FnOnce(&mut Appender<'_>) -> Result<R, WriteError>,
        note: impl FnOnce(&mut Book, R, LogOffset),
    ) -> Outcome<R> {
        let (result, end) = store.append(write)?;
        let result = result?;
        note(&mut self.book, result, end);
        self.pages.push((end, self.book.clone()));
        Ok(result)
    }

    fn change(&mut self, store: &Store, change: Change, note: impl FnOnce(&mut Book)) -> Outcome {
        self.enter(store, |log| log.changes(vec![change]), |book, (), _| note(book))
    }

    fn body(&mut self, len: usize) -> Vec<u8> {
        self.serial += 1;
        format!("m{:05}", self.serial).repeat(len.div_ceil(6)).into_bytes()
    }

    pub fn create(&mut self, store: &Store, name: &'static str) -> Outcome {
        let settings = TopicSettings::new(1, Permission::READ_WRITE);
        self.change(store, Change::SetTopic(name.parse()?, settings), |book| {
            book.topics.insert(name, store.topic(name).unwrap().id);
        })
    }

    pub fn delete(&mut self, store: &Store, name: &'static str) -> Outcome {
        self.change(store, Change::DeleteTopic(name.parse()?), |book| {
            let id = book.topics.remove(name).unwrap();
            book.halves.retain(|_, open| open.topic != id);
        })
    }

    /// Appends records that nobody needs, up to the next segment.
    pub fn fill_segment(&mut self, store: &Store) {
        let segment = || store.positions().appended.0 / super::SEGMENT;
        let first = segment();
        while segment() == first {
            self.change(store, Change::DeleteTopic("x".repeat(100).parse().unwrap()), |_| ())
                .unwrap();
        }
    }

    pub fn schedule(
        &mut self,
        store: &Store,
        name: &'static str,
        due: u64,
        len: usize,
    ) -> Outcome<TimerKey> {
        let (topic, body) = (self.book.topics[name], self.body(len));
        let write = |log: &mut Appender<'_>| {
            let due = log.due(Timestamp(due));
            let at = log.hold(&draft(name, &body), [Change::Schedule { topic, due }])?;
            Ok(TimerKey { due, offset: at.log_offset })
        };
        self.enter(store, write, |book, key, end| {
            book.timers.insert(key, Timer { key, len: (end - key.offset) as u32, topic });
            book.held.insert(key.offset, (name, body.clone()));
        })
    }

    pub fn cancel(&mut self, store: &Store, key: TimerKey) -> Outcome {
        let timer = store.timer(key)?.unwrap();
        self.change(store, Change::CancelTimer(timer), |book| _ = book.timers.remove(&key))?;
        assert_eq!(store.timer(key)?, None);
        Ok(())
    }

    pub fn renew(&mut self, store: &Store, key: TimerKey, due: u64) -> Outcome<Timer> {
        let old = store.timer(key)?.unwrap();
        let write = |log: &mut Appender<'_>| {
            let new = Timer { key: TimerKey { due: log.due(Timestamp(due)), ..key }, ..old };
            log.changes(vec![Change::CancelTimer(old), Change::RenewTimer(new)]).map(|()| new)
        };
        self.enter(store, write, |book, new, _| {
            book.timers.remove(&key);
            book.timers.insert(new.key, new);
        })
    }

    /// Fires what is due among the next `limit` keys, as the broker does.
    pub fn fire(&mut self, store: &Store, now: u64, limit: usize) -> Outcome {
        let page = store.due_timers(Timestamp(now), limit)?;
        let Some(last) = page.last else {
            assert!(self.book.timers.keys().all(|key| key.due.0 > now), "a timer was missed");
            return Ok(());
        };
        assert!(last.due.0 <= now, "a timer is early");
        assert!(page.timers.iter().eq(self.book.timers.range(..=last).map(|(_, timer)| timer)));
        let pass = |book: &mut Book, last| book.timers.retain(|&key, _| key > last);
        for timer in page.timers {
            if self.book.is_live(timer.topic) {
                let change = Change::PassTimers(timer.key);
                self.deliver(store, timer, change, |book| pass(book, timer.key))?;
            }
        }
        self.change(store, Change::PassTimers(last), |book| pass(book, last))
    }

    fn deliver(
        &mut self,
        store: &Store,
        held: impl Located,
        change: Change,
        note: impl FnOnce(&mut Book),
    ) -> Outcome {
        let (source, queue) = (held.location().0, queue(store, "orders", 0));
        let body = super::body(&held_record(store, held)?);
        let write =
            |log: &mut Appender<'_>| log.copy(source, &queue, &draft("orders", &body), [change]);
        self.enter(store, write, |book, at, _| {
            assert!(book.delivered.iter().all(|&(_, own)| own != source), "delivered twice");
            book.delivered.push((at.log_offset, source));
            note(book);
        })?;
        Ok(())
    }

    pub fn prepare(&mut self, store: &Store, name: &'static str, len: usize) -> Outcome<LogOffset> {
        let (topic, body) = (self.book.topics[name], self.body(len));
        let immunity_millis = (self.serial % 2 == 1).then_some(self.serial.into());
        let change = Change::Prepare { topic, producer_group: "shop".into(), immunity_millis };
        let write = |log: &mut Appender<'_>| log.hold(&draft(name, &body), [change]);
        let at = self.enter(store, write, |book, at, end| {
            let (len, touched_at) = ((end - at.log_offset) as u32, at.stored_at);
            let (producer_group, checks) = ("shop".into(), 0);
            let open =
                Transaction { len, topic, producer_group, immunity_millis, checks, touched_at };
            book.halves.insert(at.log_offset, open);
            book.held.insert(at.log_offset, (name, body.clone()));
        })?;
        Ok(at.log_offset)
    }

    pub fn ask(&mut self, store: &Store, half: LogOffset) -> Outcome<Timestamp> {
        let write =
            |log: &mut Appender<'_>| log.changes(vec![Change::Checked(half)]).map(|()| log.now());
        self.enter(store, write, |book, now, _| {
            let open = book.halves.get_mut(&half).unwrap();
            (open.checks, open.touched_at) = (open.checks + 1, now);
        })
    }

    pub fn settle(&mut self, store: &Store, half: LogOffset, commit: bool) -> Outcome {
        let (len, note) = (self.book.halves[&half].len, |book: &mut Book| {
            book.halves.remove(&half);
        });
        match commit {
            true => self.deliver(store, (half, len), Change::Settle(half), note),
            false => self.change(store, Change::Settle(half), note),
        }
    }

    pub fn lend(&mut self, store: &Store, range: Range<u64>, until: u64) -> Outcome {
        self.serial += 1;
        let lease = Lease {
            popped_at: Timestamp(self.serial.into()),
            hidden_until: Timestamp(until),
            deliveries: self.serial % 5,
            holder: "client".into(),
            attempt: (self.serial % 2 == 1).then(|| "attempt".into()),
        };
        self.change(store, consume(Step::Lend(offsets(&range), lease.clone())), |book| {
            book.leases.extend(range.map(|offset| (offset, lease.clone())));
            book.is_moved = false;
        })
    }

    pub fn ack(&mut self, store: &Store, range: Range<u64>) -> Outcome {
        self.change(store, consume(Step::Ack(offsets(&range))), |book| {
            book.leases.retain(|offset, _| !range.contains(offset));
            book.acked.extend(range);
        })
    }

    pub fn reset(&mut self, store: &Store, floor: u64) -> Outcome {
        self.change(store, consume(Step::Reset(QueueOffset(floor))), |book| {
            (book.leases, book.acked) = (BTreeMap::new(), (0..floor).collect());
        })
    }

    pub fn set_moved(&mut self, store: &Store, is_moved: bool) -> Outcome {
        self.change(store, consume(Step::Moved(is_moved)), |book| book.is_moved = is_moved)
    }

    pub fn ends(&self) -> impl DoubleEndedIterator<Item = LogOffset> {
        self.pages.iter().map(|&(end, _)| end)
    }

    /// Forgets the records that end after `end`.
    pub fn cut(&mut self, end: LogOffset) {
        self.pages.retain(|page| page.0 <= end);
        self.book = self.at(end);
    }

    pub fn at(&self, end: LogOffset) -> Book {
        self.pages.iter().rfind(|page| page.0 <= end).map(|page| page.1.clone()).unwrap_or_default()
    }

    #[track_caller]
    pub fn check(&self, store: &Store) {
        self.book.check(store);
    }
}

impl Book {
    fn is_live(&self, topic: TopicId) -> bool {
        self.topics.values().any(|&id| id == topic)
    }

    /// Asserts that the store owes and has delivered just this, and can read all that it owes.
    #[track_caller]
    pub fn check(&self, store: &Store) {
        assert_eq!(pending(store, 3), Vec::from_iter(self.timers.values().copied()));
        assert_eq!(store.transactions().collect::<BTreeMap<_, _>>(), self.halves);
        let timers = self.timers.values().filter(|timer| self.is_live(timer.topic));
        let halves = self.halves.iter().map(|(&half, open)| (half, open.len));
        for at in timers.map(Located::location).chain(halves) {
            let (bytes, (topic, body)) = (held_record(store, at).unwrap(), &self.held[&at.0]);
            let record = Record::parse(&bytes).unwrap();
            assert_eq!((held_for(&record), record.body), (Some(*topic), &body[..]));
        }
        if self.topics.contains_key("orders") {
            self.check_queue(store);
        }
    }

    #[track_caller]
    fn check_queue(&self, store: &Store) {
        let queue = queue(store, "orders", 0);
        let first = self.delivered.partition_point(|&(at, _)| at < store.log_start());
        let span = first as u64..self.delivered.len() as u64;
        assert_eq!(store.span(&queue), offsets(&span));
        for (offset, (_, source)) in span.zip(&self.delivered[first..]) {
            assert!(pull(store, &queue, offset, Wait::ForDisk).unwrap() == self.held[source].1);
        }
        let cursor = queue.cursor(GROUP, Clone::clone).unwrap_or_default();
        assert_eq!(cursor.is_moved, self.is_moved);
        let (progress, leases) =
            (cursor.progress.unwrap_or_default(), cursor.leases.unwrap_or_default());
        for offset in 0..LEASED {
            assert_eq!(progress.is_acked(QueueOffset(offset)), self.acked.contains(&offset));
            assert_eq!(leases.get(QueueOffset(offset)), self.leases.get(&offset));
        }
        let by_time = leases.by_time().map(|(range, _)| range.end - range.start);
        assert_eq!(by_time.sum::<u64>(), self.leases.len() as u64);
    }
}
