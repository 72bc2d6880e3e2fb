//! The delayed messages that RocketMQ has yet to deliver: those of which the log has no later copy.

use std::time::Duration;

use apogee_common::{
    Timestamp, TopicName,
    properties::{REAL_TOPIC, UNIQUE_KEY},
    record::Record,
};
use apogee_store::{Timer, TimerKey, TopicId};
use foldhash::{HashMap, HashSet};
use smallvec::SmallVec;

use crate::{
    config::Config,
    survey::{fingerprint, number},
};

/// The start of the second in which a timer is due.
const SLOT: &[u8] = b"TIMER_OUT_MS";
const SLOT_MILLIS: u64 = 1000;
const ASKED_FOR: &[u8] = b"TIMER_DELIVER_MS";
/// On a delivered timer, and on one that was stored again because its time was far off.
pub const DEQUEUED: &[u8] = b"TIMER_DEQUEUE_MS";
/// On a recall: the message's unique key, from 5.3.2 on behind its topic and a `+`.
const RECALLS: &[u8] = b"TIMER_DEL_UNIQKEY";

struct Waiting {
    timer: Timer,
    /// By RocketMQ's own account, which may lag.
    is_delivered: bool,
    /// What a recall of it would say, in both forms.
    names: [u64; 2],
}

#[derive(Default)]
pub struct Delays {
    /// By what a message and its copy share.
    waiting: HashMap<u128, SmallVec<[Waiting; 1]>>,
    recalls: HashSet<u64>,
}

fn identity(record: &Record<'_>, topic: &[u8]) -> u128 {
    let [key, slot] = record.properties.pick([UNIQUE_KEY, SLOT]).map(Option::unwrap_or_default);
    let numbers = [record.born_at.0, record.body_crc.into(), record.reconsume_times as u64];
    fingerprint(&[topic, key, slot, numbers.map(u64::to_be_bytes).as_flattened()])
}

impl Delays {
    /// For a record on [`TopicName::LEVELS`] or [`TopicName::WHEEL`].
    pub fn hold(&mut self, record: &Record<'_>, topic: &str, config: &Config, levels: &[Duration]) {
        let [key, slot, asked_for, dequeued, recalls] =
            record.properties.pick([UNIQUE_KEY, SLOT, ASKED_FOR, DEQUEUED, RECALLS]);
        let name = |key: &[u8]| fingerprint(&[key, slot.unwrap_or_default()]) as u64;
        let (due, is_delivered, names);
        if record.topic == TopicName::LEVELS {
            let delay =
                levels.get(record.queue.0 as usize).or(levels.last()).copied().unwrap_or_default();
            let next = config.levels.get(&record.queue.0.saturating_add(1));
            due = record.stored_at + delay.as_millis() as u64;
            (is_delivered, names) =
                (next.is_some_and(|&it| it > record.queue_offset.0.cast_signed()), [0; 2]);
        } else if let Some(recalled) = recalls {
            self.recalls.insert(name(recalled));
            return;
        } else {
            if dequeued.is_some() {
                self.end(record, topic);
            }
            let second = number(slot).map_or(0..=0, |slot| slot..=slot.saturating_add(SLOT_MILLIS));
            due = Timestamp(
                number(asked_for).filter(|it| second.contains(it)).unwrap_or(*second.end()),
            );
            let key = key.unwrap_or_default();
            (is_delivered, names) =
                (false, [name(key), name(&[topic.as_bytes(), b"+", key].concat())]);
        }
        let key = TimerKey { due: due.max(Timestamp(1)), offset: record.log_offset };
        let timer = Timer { key, len: record.bytes.len() as u32, topic: TopicId::inherited(topic) };
        let waiting = self.waiting.entry(identity(record, topic.as_bytes())).or_default();
        waiting.push(Waiting { timer, is_delivered, names });
    }

    /// For a record on any other topic.
    pub fn see(&mut self, record: &Record<'_>) {
        if !self.waiting.is_empty() && record.properties.pick([REAL_TOPIC, DEQUEUED]) != [None; 2] {
            self.end(record, record.topic);
        }
    }

    fn end(&mut self, copy: &Record<'_>, topic: &str) {
        let identity = identity(copy, topic.as_bytes());
        if let Some(mut waiting) = self.waiting.remove(&identity).filter(|it| it.len() > 1) {
            // One message may have been sent twice, with different delays.
            let likeliest = (0..waiting.len())
                .min_by_key(|&at| (!waiting[at].is_delivered, waiting[at].timer.key));
            waiting.remove(likeliest.unwrap_or(0));
            self.waiting.insert(identity, waiting);
        }
    }

    pub fn pending(self) -> impl Iterator<Item = Timer> {
        let is_pending = move |it: &Waiting| {
            !it.is_delivered && !it.names.iter().any(|it| self.recalls.contains(it))
        };
        self.waiting.into_values().flatten().filter(is_pending).map(|it| it.timer)
    }
}
