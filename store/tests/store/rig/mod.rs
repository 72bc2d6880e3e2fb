//! What the tests share: a folder for a store, a disk that misbehaves, and a model to compare with.

mod archive;
mod disk;
mod history;
mod ledger;
mod platter;
mod site;

use std::{
    pin::Pin,
    task::{Context, Poll, Waker},
    thread,
    time::{Duration, Instant, SystemTime},
};

use apogee_common::{QueueId, QueueOffset, record::Record};
use apogee_store::{KeyQuery, Queue, ReadError, Store, Wait};
pub use archive::Shelf;
pub use disk::{Op, TestDisk};
pub use history::{History, Sent};
pub use ledger::{LEASED, Ledger, Outcome, draft, held_record, pending};
pub use platter::Image;
pub use site::{HARMS, SEGMENT, Site};

pub const GROUP: &str = "billing";

pub fn queue(store: &Store, topic: &str, id: u32) -> std::sync::Arc<Queue> {
    store.topic(topic).unwrap().queue(QueueId(id)).unwrap().clone()
}

pub fn span(store: &Store, topic: &str, id: u32) -> std::ops::Range<u64> {
    let span = store.span(&queue(store, topic, id));
    span.start.0..span.end.0
}

pub fn body(record: &[u8]) -> Vec<u8> {
    Record::parse(record).unwrap().body.to_vec()
}

/// The body of one message, read as a pull reads it.
pub fn pull(store: &Store, queue: &Queue, offset: u64, wait: Wait) -> Result<Vec<u8>, ReadError> {
    let mut entries = Vec::new();
    store.entries(queue, QueueOffset(offset)..QueueOffset(offset + 1), wait, &mut entries)?;
    store.records(&entries, wait, |records, error| error.map_or_else(|| Ok(body(records[0])), Err))
}

/// A lookup with no limits.
pub fn query<'a>(topic: &'a str, key: &'a str) -> KeyQuery<'a> {
    use apogee_common::Timestamp;
    let stored = Timestamp(0)..=Timestamp(u64::MAX);
    KeyQuery { topic, key: key.as_bytes(), stored, max_messages: 1000, max_bytes: usize::MAX }
}

pub fn find(store: &Store, query: &KeyQuery<'_>) -> Vec<Vec<u8>> {
    store.find(query).unwrap().iter().map(|record| body(record)).collect()
}

/// Removes every segment that the checkpoint lets go.
pub fn expire_all(store: &Store) {
    store.expire(far_future(), 4).unwrap();
}

pub fn far_future() -> SystemTime {
    SystemTime::now() + Duration::from_secs(365 * 24 * 3600)
}

/// The result of a future that needs no more waiting.
pub fn ready<F: Future>(future: &mut Pin<Box<F>>) -> Option<F::Output> {
    match future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(output) => Some(output),
        Poll::Pending => None,
    }
}

/// Waits for another thread's work. The limit only turns a hang into a failure.
#[track_caller]
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < Duration::from_secs(60), "the condition never held");
        thread::sleep(Duration::from_millis(1));
    }
}
