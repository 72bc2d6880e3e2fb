//! Half messages that await their verdict. `produce` stores them.

mod checks;

use std::sync::Arc;

use apogee_common::{
    LogOffset, MessageId, Timestamp, TopicName,
    properties::{Properties, UNIQUE_KEY},
    record::{Draft, sys_flag},
};
use apogee_store::{
    Change, KeyQuery, ReadError, Store, TopicId, Transaction, Wait, WriteError, held_for,
};
use foldhash::HashMap;

use crate::{
    config::BrokerConfig,
    copies::{self, Names},
    members::Members,
    throttle::Throttle,
    timers::delay::{self, Delays},
    topics::queue_for_copy,
    traffic::{Event, Traffic},
};

pub const IS_HALF: &[u8] = b"TRAN_MSG";
pub const PRODUCER_GROUP: &[u8] = b"PGROUP";
pub const IMMUNITY_SECONDS: &[u8] = b"CHECK_IMMUNITY_TIME_IN_SECONDS";

#[derive(Debug, thiserror::Error)]
pub enum TransactionError {
    #[error("no undecided transaction has its half message at log offset {0}")]
    NotOpen(LogOffset),
    #[error("no undecided transaction has the id {0}, which is another broker's")]
    OtherBroker(MessageId),
    #[error("the transaction belongs to another producer group")]
    OtherGroup,
    #[error("the transaction was already {0}, and the first verdict stands")]
    Decided(&'static str),
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error(transparent)]
    Write(#[from] WriteError),
}

pub struct Undecided {
    pub transaction: Transaction,
    pub topic: TopicName,
    pub names: Names,
    pub stored_at: Timestamp,
}

pub struct Transactions {
    store: Arc<Store>,
    members: Arc<Members>,
    traffic: Arc<Traffic>,
    config: Arc<BrokerConfig>,
    delays: Delays,
    unreadable: Throttle,
}

impl Transactions {
    pub fn new(
        store: Arc<Store>,
        members: Arc<Members>,
        traffic: Arc<Traffic>,
        config: Arc<BrokerConfig>,
    ) -> Self {
        Self {
            store,
            members,
            traffic,
            delays: Delays::new(&config),
            config,
            unreadable: Throttle::default(),
        }
    }

    /// Gives the verdict of a producer group, or with none that of an operator. Returns the end of
    /// the log, which must settle before either is told.
    #[inline]
    pub fn settle(
        &self,
        half: LogOffset,
        group: Option<&str>,
        commit: bool,
        wait: Wait,
    ) -> Result<LogOffset, TransactionError> {
        let open = self.store.transaction(half).ok_or(TransactionError::NotOpen(half))?;
        if group.is_some_and(|group| group != &*open.producer_group) {
            return Err(TransactionError::OtherGroup);
        }
        let (settled, end) = match commit {
            true => self.commit(half, &open, wait)?,
            false => self.store.append(|log| {
                self.store.transaction(half).map(|_| log.changes(vec![Change::Settle(half)]))
            })?,
        };
        settled.ok_or(TransactionError::NotOpen(half))??;
        let event = if commit { Event::Committed } else { Event::RolledBack };
        self.traffic.inflow.note(open.topic, event, 1, open.touched_at);
        Ok(end)
    }

    /// Gives an operator's verdict. May block.
    pub fn overrule(&self, id: MessageId, commit: bool) -> Result<LogOffset, TransactionError> {
        let open = self.store.transaction(id.offset).ok_or(TransactionError::NotOpen(id.offset))?;
        // Another broker's id may have the offset of one of ours.
        let mut bytes = Vec::new();
        let read = self.store.record((id.offset, open.len), Wait::ForDisk, &mut bytes);
        let is_recorded = read.and_then(|()| copies::parse(&bytes)).is_ok_and(|it| it.id() == id);
        if !is_recorded && id != self.store.id_of(id.offset) {
            return Err(TransactionError::OtherBroker(id));
        }
        self.settle(id.offset, None, commit, Wait::ForDisk)
    }

    /// `None` if another verdict came first.
    #[inline]
    fn commit(
        &self,
        half: LogOffset,
        open: &Transaction,
        wait: Wait,
    ) -> Result<(Option<Result<(), WriteError>>, LogOffset), TransactionError> {
        let mut bytes = Vec::with_capacity(open.len as usize);
        self.store.record((half, open.len), wait, &mut bytes)?;
        let record = copies::parse(&bytes)?;
        let topic = held_for(&record).and_then(|name| self.store.topic(name));
        let topic = topic.ok_or(TransactionError::NotOpen(half))?;
        let queue = queue_for_copy(&topic, record.queue)?;
        let mut properties = Vec::with_capacity(record.properties.0.len());
        let mut has_delay = false;
        let kept = |key: &[u8]| {
            has_delay |= delay::KEYS.contains(&key);
            key != IS_HALF
        };
        copies::properties(&record, kept, &mut properties);
        let delay = has_delay.then(|| Properties(&properties).pick(delay::KEYS));
        let draft = Draft {
            topic: &topic.name,
            queue: queue.id(),
            sys_flag: record.sys_flag & !sys_flag::TRANSACTION | sys_flag::COMMITTED,
            prepared_offset: half,
            properties: &properties,
            ..record.draft()
        };
        Ok(self.store.append(|log| {
            self.store.transaction(half)?;
            // A delay counts from the commit. It was checked when the message was sent.
            let placed = match delay.and_then(|it| self.delays.due(it, log.now()).ok()?) {
                None => log.copy(half, queue, &draft, [Change::Settle(half)]),
                Some(due) => {
                    let schedule = Change::Schedule { topic: topic.id, due: log.due(due) };
                    log.hold_openly(&topic.name, &draft, [Change::Settle(half), schedule]).inspect(
                        |at| {
                            self.traffic.inflow.note(topic.id, Event::Scheduled, 1, at.stored_at);
                        },
                    )
                }
            };
            Some(placed.map(drop))
        })?)
    }

    /// Checks a verdict that came after the first against what the log shows, which must have
    /// settled since. May block.
    pub fn confirm(&self, half: LogOffset, commit: bool) -> Result<(), TransactionError> {
        let bytes = self.store.held_at(half)?.ok_or(TransactionError::NotOpen(half))?;
        let record = copies::parse(&bytes)?;
        let is_half = record.sys_flag & sys_flag::TRANSACTION == sys_flag::PREPARED;
        let topic = held_for(&record).filter(|_| is_half).ok_or(TransactionError::NotOpen(half))?;
        let key = record.properties.get(UNIQUE_KEY).unwrap_or_default();
        let stored = record.stored_at..=Timestamp(u64::MAX);
        let query = KeyQuery { topic, key, stored, max_messages: 64, max_bytes: 32 << 20 };
        let mut copies = self.store.find(&query)?;
        // A delayed message's commit is held in its turn.
        for offset in self.store.held_with_key(key)?.range(half + 1..).take(query.max_messages) {
            copies.extend(self.store.held_at(*offset)?);
        }
        let is_commit =
            |copy: &Vec<u8>| copies::parse(copy).is_ok_and(|it| it.prepared_offset == half);
        match (copies.iter().any(is_commit), commit) {
            (true, false) => Err(TransactionError::Decided("committed")),
            (false, true) => Err(TransactionError::Decided("rolled back")),
            _ => Ok(()),
        }
    }

    /// The oldest `limit` that match, and how many do. May block.
    pub fn list(
        &self,
        topic: Option<&TopicName>,
        group: Option<&str>,
        limit: usize,
    ) -> (Vec<Undecided>, u64) {
        let topics = self.store.topics().into_iter();
        let topics = topics.filter(|it| topic.is_none_or(|topic| *topic == it.name));
        let topics: HashMap<TopicId, _> = topics.map(|it| (it.id, it.name.clone())).collect();
        let mut matching = self.store.transactions().filter_map(|(half, open)| {
            let topic = topics.get(&open.topic)?;
            group.is_none_or(|group| group == &*open.producer_group).then_some((half, open, topic))
        });
        let describe = |(half, transaction, topic): (_, Transaction, &TopicName)| {
            let mut bytes = Vec::new();
            let read = self.store.record((half, transaction.len), Wait::ForDisk, &mut bytes);
            // One that cannot be read is listed all the same, so that it can be rolled back.
            let (names, stored_at) = match read.and_then(|()| copies::parse(&bytes)) {
                Ok(record) => (Names::of(&record), record.stored_at),
                Err(_) => {
                    let id = self.store.id_of(half).to_string();
                    (Names { id, ..Names::default() }, transaction.touched_at)
                }
            };
            Undecided { transaction, topic: topic.clone(), names, stored_at }
        };
        let oldest: Vec<_> = matching.by_ref().take(limit).map(describe).collect();
        let total = oldest.len() + matching.count();
        (oldest, total as u64)
    }
}
