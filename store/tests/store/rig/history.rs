//! A plain model: what was appended, in order, and so what a store must show.

use std::collections::BTreeMap;

use apogee_common::{
    LogOffset, Permission, QueueId, QueueOffset, Timestamp, TopicSettings, properties,
    record::Draft,
};
use apogee_store::{Change, ReadError, Step, Store, Wait, WriteError};

use super::{GROUP, find, pull, query, queue};

#[derive(Debug, Clone)]
pub struct Sent {
    pub topic: &'static str,
    pub queue: u32,
    pub offset: u64,
    pub at: LogOffset,
    pub end: LogOffset,
    pub stored_at: Timestamp,
    pub key: String,
    pub body: Vec<u8>,
}

#[derive(Clone)]
enum Fact {
    Create(&'static str, u32),
    Delete(&'static str),
    Commit(&'static str, u32, u64),
    Message(Sent),
}

#[derive(Default, Clone)]
struct Expected<'a> {
    messages: Vec<&'a Sent>,
    floor: Option<u64>,
}

#[derive(Default, Clone)]
pub struct History {
    /// Each with the end of its record.
    facts: Vec<(LogOffset, Fact)>,
    /// Never goes back, so that a message that was cut differs from the one in its place.
    serial: u32,
}

impl History {
    /// Starts with the topic `orders`, of two queues.
    pub fn begin(store: &Store) -> Self {
        let mut history = Self::default();
        history.create(store, "orders", 2).unwrap();
        history
    }

    pub fn create(
        &mut self,
        store: &Store,
        topic: &'static str,
        queues: u32,
    ) -> Result<LogOffset, WriteError> {
        let settings = TopicSettings::new(queues, Permission::READ_WRITE);
        let change = Change::SetTopic(topic.parse().unwrap(), settings);
        self.change(store, change, Fact::Create(topic, queues))
    }

    pub fn delete(&mut self, store: &Store, topic: &'static str) -> Result<LogOffset, WriteError> {
        self.change(store, Change::DeleteTopic(topic.parse().unwrap()), Fact::Delete(topic))
    }

    pub fn commit(
        &mut self,
        store: &Store,
        topic: &'static str,
        queue: u32,
        floor: u64,
    ) -> Result<LogOffset, WriteError> {
        let change = Change::Consume {
            group: GROUP.parse().unwrap(),
            topic: topic.parse().unwrap(),
            queue: QueueId(queue),
            step: Step::Commit(QueueOffset(floor)),
        };
        self.change(store, change, Fact::Commit(topic, queue, floor))
    }

    fn change(
        &mut self,
        store: &Store,
        change: Change,
        fact: Fact,
    ) -> Result<LogOffset, WriteError> {
        store.change(vec![change]).inspect(|&end| self.facts.push((end, fact)))
    }

    /// Sends a message with a key of its own and a body of at least `len` bytes.
    pub fn send(
        &mut self,
        store: &Store,
        topic: &'static str,
        id: u32,
        len: usize,
    ) -> Result<Sent, WriteError> {
        self.serial += 1;
        let key = format!("k{:05}", self.serial);
        let body = key.repeat(len.div_ceil(key.len())).into_bytes();
        let mut pairs = Vec::new();
        properties::push(&mut pairs, properties::KEYS, key.as_bytes());
        let host = "127.0.0.1:5000".parse().unwrap();
        let draft = Draft { properties: &pairs, ..Draft::new(topic, QueueId(id), &body, host) };
        let (queue, mut placed) = (queue(store, topic, id), None);
        let (result, end) =
            store.append(|log| log.messages(&queue, &[draft], |at| placed = Some(at)))?;
        let placed = result.map(|()| placed.unwrap())?;
        let (offset, at, stored_at) = (placed.queue_offset.0, placed.log_offset, placed.stored_at);
        let sent = Sent { topic, queue: id, offset, at, end, stored_at, key, body };
        self.facts.push((end, Fact::Message(sent.clone())));
        Ok(sent)
    }

    /// Sends to the two queues of `orders` in turn. About 14 messages fill a segment.
    pub fn send_many(&mut self, store: &Store, count: u32) -> Vec<Sent> {
        (0..count).map(|n| self.send(store, "orders", n % 2, 150).unwrap()).collect()
    }

    pub fn ends(&self) -> impl Iterator<Item = LogOffset> {
        self.facts.iter().map(|&(end, _)| end)
    }

    /// Forgets the records that end after `end`.
    pub fn cut(&mut self, end: LogOffset) {
        self.facts.retain(|fact| fact.0 <= end);
    }

    /// Asserts that the store shows all that was appended and has not expired, and nothing else.
    #[track_caller]
    pub fn check(&self, store: &Store) {
        assert_eq!(self.damage(store), [], "damaged records");
    }

    /// Like [`check`](Self::check), but returns the offsets of the messages that read as damaged.
    #[track_caller]
    pub fn damage(&self, store: &Store) -> Vec<LogOffset> {
        let (expected, mut damaged) = (self.expected(), Vec::new());
        let mut names: Vec<_> = store.topics().iter().map(|topic| topic.name.to_string()).collect();
        names.sort();
        assert_eq!(names, expected.keys().copied().collect::<Vec<_>>());
        for (topic, queues) in expected {
            assert_eq!(store.topic(topic).unwrap().queues().len(), queues.len());
            for (Expected { messages, floor }, id) in queues.into_iter().zip(0..) {
                let queue = queue(store, topic, id);
                let progress = queue.cursor(GROUP, |cursor| cursor.progress.clone()).flatten();
                assert_eq!(progress.map(|it| it.floor().0), floor, "progress on {topic}/{id}");
                let first = messages.partition_point(|sent| sent.at < store.log_start());
                let span = QueueOffset(first as u64)..QueueOffset(messages.len() as u64);
                assert_eq!(store.span(&queue), span, "span of {topic}/{id}");
                damaged.extend(messages[first..].iter().filter_map(|sent| sent.damage(store)));
            }
        }
        damaged.sort();
        damaged
    }

    fn expected(&self) -> BTreeMap<&'static str, Vec<Expected<'_>>> {
        let mut topics = BTreeMap::<_, Vec<Expected>>::new();
        for (_, fact) in &self.facts {
            match *fact {
                Fact::Create(topic, queues) => {
                    topics.entry(topic).or_default().resize(queues as usize, Expected::default())
                }
                Fact::Delete(topic) => drop(topics.remove(topic)),
                Fact::Commit(topic, id, floor) => {
                    topics.get_mut(topic).unwrap()[id as usize].floor = Some(floor)
                }
                Fact::Message(ref sent) => {
                    let queue = &mut topics.get_mut(sent.topic).unwrap()[sent.queue as usize];
                    assert_eq!(sent.offset, queue.messages.len() as u64, "{sent:?}");
                    queue.messages.push(sent);
                }
            }
        }
        topics
    }
}

impl Sent {
    /// Asserts that the message is found by its place and by its key, unless it reads as damaged.
    #[track_caller]
    pub fn damage(&self, store: &Store) -> Option<LogOffset> {
        let queue = queue(store, self.topic, self.queue);
        match pull(store, &queue, self.offset, Wait::ForDisk) {
            Err(ReadError::Record(damage)) => return Some(damage.offset),
            body => assert!(body.unwrap() == self.body, "the body of {}", self.key),
        }
        let entry = store.entry(&queue, QueueOffset(self.offset)).unwrap().unwrap();
        assert_eq!((entry.log_offset, entry.log_end()), (self.at, self.end));
        assert_eq!(entry.stored_at, self.stored_at);
        let found = find(store, &query(self.topic, &self.key));
        assert!(found == [self.body.clone()], "{} found {} times", self.key, found.len());
        None
    }
}
