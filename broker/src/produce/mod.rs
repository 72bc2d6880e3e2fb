//! Storing messages. A connection's sends are checked one by one, then appended together.

mod hold;
mod policies;
mod properties;

use std::{net::SocketAddr, ops::Range, sync::Arc, time::Duration};

use apogee_catalog::Misfit;
use apogee_common::{
    LogOffset, MessageId, QueueId, QueueOffset, Timestamp, TopicName,
    properties::Properties,
    record::{Draft, InflateError, batch, sys_flag},
};
use apogee_store::{Appender, Queue, ReadError, Store, Topic, Wait, WriteError};
use hold::Hold;
use policies::{Gate, Terms};
use properties::Stamper;
use smallvec::SmallVec;

use crate::{
    config::BrokerConfig,
    groups::Holders,
    lifetimes::Lifetimes,
    limits::Excess,
    timers::delay::{DelayError, Delays},
    topics::{TopicError, Topics, queue_within},
    traffic::{Kind, Tally, Traffic},
};

/// Each message of a batch gets a header and the batch's properties, which must not multiply a
/// small request without bound.
const MAX_BATCH_BYTES: usize = 16 << 20;
const CLIENT_FLAGS: i32 = sys_flag::COMPRESSED | sys_flag::MULTI_TAGS | sys_flag::CODEC;

#[derive(Debug, thiserror::Error)]
pub enum SendError {
    #[error(transparent)]
    Topic(#[from] TopicError),
    #[error("{what} {len} bytes; the limit is {limit}")]
    TooLarge { what: &'static str, len: usize, limit: usize },
    #[error("the batch {0}")]
    Batch(&'static str),
    #[error(transparent)]
    Delay(#[from] DelayError),
    #[error("a half message needs the property {0}")]
    Half(&'static str),
    #[error("transactions are off: rejectTransactionMessage is true")]
    NoTransactions,
    #[error("{0} transactions are undecided, which is the limit; see mqadmin transactions")]
    TooManyTransactions(usize),
    #[error("the body does not fit the topic's schema {0}")]
    Misfit(#[from] Misfit),
    #[error(transparent)]
    Inflate(#[from] InflateError),
    #[error("topic {topic} has reached its backlogQuota: {excess}")]
    OverQuota { topic: TopicName, excess: Excess, holds: bool },
    #[error("the {0} is exceeded; send more slowly")]
    OverRate(String),
    /// Ask again on a thread that may block.
    #[error("the topic's policy cannot be checked just now")]
    WouldBlock,
    #[error(transparent)]
    Read(#[from] ReadError),
}

/// One message, or one batch of them, as a client sent it.
#[derive(Clone, Copy)]
pub struct Message<'a> {
    pub topic: &'a str,
    /// The topic to copy if this one does not exist, and the most queues to give the copy.
    pub template: (&'a str, u32),
    /// `None` leaves the choice to the broker.
    pub queue: Option<QueueId>,
    pub flag: i32,
    pub sys_flag: i32,
    pub born_at: Timestamp,
    pub born_host: SocketAddr,
    pub reconsume_times: i32,
    pub properties: &'a [u8],
    pub body: &'a [u8],
    pub is_batch: bool,
    /// Whether to pass over what its properties say of delays and transactions.
    pub is_immediate: bool,
}

/// Where a [`Message`] went.
pub struct Receipt {
    pub queue: QueueId,
    /// Of the first, for a batch.
    pub offset: QueueOffset,
    pub ids: SmallVec<[MessageId; 1]>,
    pub held: Option<Box<Held>>,
    /// How long a rate limit has the reply wait.
    pub delay: Duration,
}

/// A message that was stored, but has not joined its queue.
pub struct Held {
    pub topic: TopicName,
    pub unique_key: String,
    /// `None` for a half message.
    pub due: Option<Timestamp>,
}

struct Send<T> {
    tag: T,
    queue: Arc<Queue>,
    drafts: Range<usize>,
    /// Its place in [`Sends::topics`].
    topic: usize,
    kind: Kind,
    hold: Option<Hold>,
    terms: Option<Box<Terms>>,
}

pub type Stored = Result<Receipt, WriteError>;

/// Sends that have passed their checks. `T` is whatever the caller needs to answer one.
pub struct Sends<'a, T> {
    sends: Vec<Send<T>>,
    /// Their properties are still in `properties`, up to the matching one of `ends`.
    drafts: Vec<Draft<'a>>,
    properties: Vec<u8>,
    ends: Vec<usize>,
    /// The topic of each run of sends.
    topics: SmallVec<[Arc<Topic>; 1]>,
    /// Of the last of them, if it has rules.
    gate: Option<Gate>,
}

impl<T> Default for Sends<'_, T> {
    fn default() -> Self {
        let (sends, drafts, properties, ends, topics, gate) = Default::default();
        Self { sends, drafts, properties, ends, topics, gate }
    }
}

impl<T> Sends<'_, T> {
    pub fn is_empty(&self) -> bool {
        self.sends.is_empty()
    }

    /// Whether to store these before adding more, to keep the append lock's hold short.
    pub fn is_full(&self) -> bool {
        self.drafts.len() >= 256
    }
}

pub struct Produce {
    store: Arc<Store>,
    topics: Arc<Topics>,
    holders: Arc<Holders>,
    lifetimes: Arc<Lifetimes>,
    traffic: Arc<Traffic>,
    stamper: Stamper,
    max_body_len: usize,
    delays: Delays,
    rejects_transactions: bool,
}

impl Produce {
    pub fn new(
        store: Arc<Store>,
        topics: Arc<Topics>,
        holders: Arc<Holders>,
        lifetimes: Arc<Lifetimes>,
        traffic: Arc<Traffic>,
        config: &BrokerConfig,
    ) -> Self {
        let stamper = Stamper::new(config);
        Self {
            store,
            topics,
            holders,
            lifetimes,
            traffic,
            stamper,
            max_body_len: config.max_message_size,
            delays: Delays::new(config),
            rejects_transactions: config.reject_transaction_message,
        }
    }

    /// Checks a message and adds it to `sends`. After an error they are as they were.
    #[inline]
    pub fn add<'a, T>(
        &self,
        sends: &mut Sends<'a, T>,
        tag: T,
        message: &Message<'a>,
        wait: Wait,
    ) -> Result<(), SendError> {
        let (first, properties_len) = (sends.drafts.len(), sends.properties.len());
        let checked = self.draft(sends, message).and_then(|(kind, hold)| {
            let queue = self.route(sends, message, first)?;
            let terms = sends.gate.as_mut().zip(sends.topics.last()).map(|(gate, topic)| {
                let added = sends.properties.len() - properties_len;
                self.admit(gate, (topic, kind), &sends.drafts[first..], added, wait)
            });
            Ok((queue, kind, hold, terms.transpose()?))
        });
        let (queue, kind, hold, terms) = checked.inspect_err(|_| {
            sends.drafts.truncate(first);
            sends.ends.truncate(first);
            sends.properties.truncate(properties_len);
        })?;
        let (drafts, topic) = (first..sends.drafts.len(), sends.topics.len() - 1);
        sends.sends.push(Send { tag, queue, drafts, topic, kind, hold, terms });
        Ok(())
    }

    #[inline]
    fn draft<'a, T>(
        &self,
        sends: &mut Sends<'a, T>,
        message: &Message<'a>,
    ) -> Result<(Kind, Option<Hold>), SendError> {
        if message.body.len() > self.max_body_len {
            let (len, limit) = (message.body.len(), self.max_body_len);
            return Err(SendError::TooLarge { what: "the body has", len, limit });
        }
        let (mut kind, mut hold) = (Kind::Normal, None);
        let mut push = |flag, body, shared, own| {
            let start = sends.properties.len();
            let hints = self.stamper.write(shared, own, &mut sends.properties)?;
            if hints.is_ordered {
                kind = Kind::Ordered;
            }
            if hints.may_be_held {
                let properties = Properties(&sends.properties[start..]);
                hold = self.hold(properties, message)?.or(hold.take());
            } else if message.sys_flag & sys_flag::TRANSACTION == sys_flag::PREPARED {
                return Err(SendError::Half("TRAN_MSG"));
            }
            sends.ends.push(sends.properties.len());
            let draft = Draft {
                flag,
                sys_flag: message.sys_flag & CLIENT_FLAGS,
                born_at: message.born_at,
                reconsume_times: message.reconsume_times,
                ..Draft::new(message.topic, QueueId(0), body, message.born_host)
            };
            sends.drafts.push(draft);
            Ok(draft.size(message.born_host) + shared.len().max(sends.properties.len() - start))
        };
        if !message.is_batch {
            push(message.flag, message.body, &[], message.properties)?;
            return Ok((hold.as_ref().map_or(kind, Hold::kind), hold));
        }
        let mut len = 0;
        for item in batch::items(message.body) {
            let item = item.map_err(|_| SendError::Batch("is malformed"))?;
            len += push(item.flag, item.body, message.properties, item.properties)?;
            if len > MAX_BATCH_BYTES {
                return Err(SendError::TooLarge {
                    what: "the batch's records pass",
                    len,
                    limit: MAX_BATCH_BYTES,
                });
            }
        }
        match (len, hold) {
            (0, _) => Err(SendError::Batch("is empty")),
            (_, Some(_)) => Err(SendError::Batch("holds a delayed or half message")),
            (_, None) => Ok((kind, None)),
        }
    }

    /// Finds the queue for the drafts from `first` on. It comes last because it may create a topic.
    #[inline]
    fn route<T>(
        &self,
        sends: &mut Sends<'_, T>,
        message: &Message<'_>,
        first: usize,
    ) -> Result<Arc<Queue>, SendError> {
        let last = match sends.topics.last() {
            Some(topic) if *topic.name == *message.topic => sends.topics.len() - 1,
            _ => {
                let (template, queues) = message.template;
                let topic = self.topics.writable(message.topic, template, queues)?;
                sends.gate = self.topics.catalog.rules(&topic).map(Gate::new);
                sends.topics.push(topic);
                sends.topics.len() - 1
            }
        };
        let topic = &sends.topics[last];
        if message.is_batch && topic.name.retry_group().is_some() {
            return Err(SendError::Batch("is for a retry topic"));
        }
        let id = message
            .queue
            .unwrap_or_else(|| QueueId(fastrand::u32(..topic.settings.write_queues.max(1))));
        // Read queues count too: clients go on using a route from before write queues were cut.
        let queue = queue_within(topic, id, topic.settings.queues())?.clone();
        sends.drafts[first..].iter_mut().for_each(|draft| draft.queue = id);
        Ok(queue)
    }

    /// Appends under one lock, with one write. Returns each send's result, and the end of the log,
    /// which must settle before a client is told that its message is stored.
    #[inline]
    pub fn store<T: Copy>(&self, sends: Sends<'_, T>) -> (Vec<(T, Stored)>, LogOffset) {
        let Sends { sends, mut drafts, properties, ends, topics, .. } = sends;
        let mut start = 0;
        for (draft, end) in drafts.iter_mut().zip(ends) {
            (draft.properties, start) = (&properties[start..end], end);
        }
        let appended = self.store.append(|log| {
            let append = |send: &Send<T>| {
                let drafts = &drafts[send.drafts.clone()];
                let stored = match &send.hold {
                    None => enqueue(log, &send.queue, drafts),
                    Some(_) if send.queue.is_retired() => Err(WriteError::NoQueue),
                    Some(hold) => hold.store(log, &topics[send.topic], &drafts[0]),
                };
                (send.tag, stored)
            };
            (sends.iter().map(append).collect::<Vec<_>>(), log.now())
        });
        match appended {
            Ok(((mut results, now), end)) => {
                for (send, (_, stored)) in sends.iter().zip(&mut results) {
                    if let (Some(terms), Ok(receipt)) = (&send.terms, stored) {
                        receipt.delay = terms.delay;
                        terms.evicts.then(|| self.lifetimes.grew(&topics[send.topic]));
                    }
                }
                self.count(&sends, &results, &drafts, &topics, now);
                (results, end)
            }
            Err(error) => {
                (sends.iter().map(|send| (send.tag, Err(error.clone()))).collect(), LogOffset(0))
            }
        }
    }

    /// Adds the sends that were stored to the traffic, a run at a time.
    #[inline]
    fn count<T>(
        &self,
        sends: &[Send<T>],
        results: &[(T, Stored)],
        drafts: &[Draft<'_>],
        topics: &[Arc<Topic>],
        now: Timestamp,
    ) {
        let (mut results, host) = (results.iter(), self.store.id_of(LogOffset(0)).broker);
        for run in sends.chunk_by(|a, b| (a.topic, a.kind) == (b.topic, b.kind)) {
            let mut tally = Tally::default();
            for (send, _) in run.iter().zip(&mut results).filter(|(_, (_, it))| it.is_ok()) {
                let bytes = drafts[send.drafts.clone()].iter().map(|it| it.size(host) as u64).sum();
                tally += Tally { requests: 1, messages: send.drafts.len() as u64, bytes };
            }
            self.traffic.inflow.stored(topics[run[0].topic].id, run[0].kind, tally, now);
        }
    }
}

#[inline]
fn enqueue(log: &mut Appender<'_>, queue: &Arc<Queue>, drafts: &[Draft<'_>]) -> Stored {
    let (mut offset, mut ids) = (QueueOffset(u64::MAX), SmallVec::new());
    log.messages(queue, drafts, |at| {
        offset = offset.min(at.queue_offset);
        ids.push(MessageId { broker: at.store_host, offset: at.log_offset });
    })?;
    Ok(Receipt { queue: queue.id(), offset, ids, held: None, delay: Duration::ZERO })
}
