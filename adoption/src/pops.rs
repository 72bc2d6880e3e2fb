//! The messages that were popped and not acked.
//!
//! RocketMQ commits past a message as it hands it out. What is out, it notes in *checkpoints*, and
//! those and the acks go through its timers to a revive topic. Once it has read a checkpoint there,
//! it has copied the unacked messages to a retry topic.

use std::collections::BTreeMap;

use apogee_common::{QueueId, QueueOffset, Timestamp, properties::TAGS, record::Record};
use apogee_remoting::json;
use serde::Deserialize;

use crate::{config::Config, delays::DEQUEUED, survey::number};

pub const REVIVE_PREFIX: &str = "rmq_sys_REVIVE_LOG_";
const REVIVER: &str = "CID_RMQ_SYS_REVIVE_GROUP";
/// When the timer's record was stored.
const ENQUEUED: &[u8] = b"TIMER_ENQUEUE_MS";

/// A checkpoint, an ack or a batch of acks.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Note {
    #[serde(rename = "t", alias = "topic")]
    topic: String,
    #[serde(rename = "c", alias = "consumerGroup")]
    group: String,
    #[serde(rename = "q", alias = "queueId")]
    queue: u32,
    #[serde(rename = "pt", alias = "popTime")]
    popped_at: u64,
    #[serde(rename = "so", alias = "startOffset")]
    start: u64,
    #[serde(rename = "n")]
    count: u8,
    /// Each message's distance from the start. Without them, the messages follow each other.
    #[serde(rename = "d")]
    steps: Option<Vec<u64>>,
    #[serde(rename = "bm")]
    acked_bits: i32,
    #[serde(rename = "ao", alias = "ackOffset")]
    acked: Option<i64>,
    #[serde(rename = "aol", alias = "ackOffsetList")]
    all_acked: Vec<u64>,
}

impl Note {
    fn unacked(&self) -> impl Iterator<Item = u64> {
        let step = |n: u8| {
            self.steps.as_ref().and_then(|it| it.get(usize::from(n)).copied()).unwrap_or(n.into())
        };
        let is_acked =
            |n: &u8| self.acked_bits.checked_shr((*n).into()).is_some_and(|bits| bits & 1 == 1);
        (0..self.count)
            .filter(move |n| !is_acked(n))
            .map(move |n| self.start.saturating_add(step(n)))
    }
}

/// A topic, a group and a queue.
pub type Place = (String, String, QueueId);

/// A message's latest checkpoint.
pub struct Out {
    popped_at: u64,
    /// It has two of that millisecond, so an ack does not tell which it ends.
    is_ambiguous: bool,
}

#[derive(Default)]
pub struct Pops(pub BTreeMap<Place, BTreeMap<QueueOffset, Out>>);

impl Pops {
    /// For a record on its way to a revive topic, or in one. The log's first record is from `since`.
    pub fn see(
        &mut self,
        record: &Record<'_>,
        config: &Config,
        since: Timestamp,
    ) -> Result<(), json::BodyError> {
        let [tag, dequeued, enqueued] = record.properties.pick([TAGS, DEQUEUED, ENQUEUED]);
        let note: Note = json::from_slice(record.body)?;
        let out = self
            .0
            .entry((note.topic.clone(), note.group.clone(), QueueId(note.queue)))
            .or_default();
        let is_revived = record.topic.starts_with(REVIVE_PREFIX)
            && config.offset(record.topic, REVIVER, record.queue) >= Some(record.queue_offset);
        let is_checkpoint = tag == Some(b"ck");
        if is_checkpoint && !is_revived {
            // Else its first record has been seen, and perhaps acks since.
            if dequeued.is_none() || number(enqueued) < Some(since.0) {
                for offset in note.unacked() {
                    let (offset, popped_at) = (QueueOffset(offset), note.popped_at);
                    let earlier = out.get(&offset).map(|it| it.popped_at);
                    if earlier <= Some(popped_at) {
                        let is_ambiguous = earlier == Some(popped_at);
                        out.insert(offset, Out { popped_at, is_ambiguous });
                    }
                }
            }
            return Ok(());
        }
        // A batch has a meaningless value in place of the single offset.
        let single = note.acked.filter(|_| note.all_acked.is_empty());
        let single = single.and_then(|it| u64::try_from(it).ok());
        let acks = single.into_iter().chain(note.all_acked.iter().copied());
        for offset in note.unacked().filter(|_| is_checkpoint).chain(acks).map(QueueOffset) {
            // A change of the invisible time is a new checkpoint, and an ack of the old.
            if out.get(&offset).is_some_and(|it| it.popped_at == note.popped_at && !it.is_ambiguous)
            {
                out.remove(&offset);
            }
        }
        Ok(())
    }
}
