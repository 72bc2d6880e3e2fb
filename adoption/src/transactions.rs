//! The half messages that have no verdict.
//!
//! RocketMQ stores one again at each check, and a verdict may name any of those records.

use std::collections::BTreeMap;

use apogee_common::{LogOffset, QueueOffset, properties::UNIQUE_KEY, record::Record};
use apogee_store::{TopicId, Transaction};
use foldhash::HashMap;

use crate::survey::{fingerprint, number};

const PRODUCER_GROUP: &[u8] = b"PGROUP";
const IMMUNITY_SECONDS: &[u8] = b"CHECK_IMMUNITY_TIME_IN_SECONDS";

struct Open {
    latest: LogOffset,
    transaction: Transaction,
    places: Vec<QueueOffset>,
}

#[derive(Default)]
pub struct Transactions {
    /// By what all records of a message share.
    open: HashMap<u128, Open>,
    by_place: HashMap<QueueOffset, u128>,
}

fn identity(record: &Record<'_>) -> u128 {
    let key = record.properties.get(UNIQUE_KEY).unwrap_or_default();
    fingerprint(&[key, &record.born_at.0.to_be_bytes(), &record.body_crc.to_be_bytes()])
}

impl Transactions {
    pub fn prepare(&mut self, half: &Record<'_>, topic: &str) {
        let [group, immunity] = half.properties.pick([PRODUCER_GROUP, IMMUNITY_SECONDS]);
        let transaction = Transaction {
            len: half.bytes.len() as u32,
            topic: TopicId::inherited(topic),
            producer_group: String::from_utf8_lossy(group.unwrap_or_default()).into(),
            immunity_millis: number(immunity).map(|seconds| seconds.saturating_mul(1000)),
            checks: 0,
            touched_at: half.stored_at,
        };
        let identity = identity(half);
        let mut places = self.open.remove(&identity).map(|it| it.places).unwrap_or_default();
        places.push(half.queue_offset);
        self.by_place.insert(half.queue_offset, identity);
        self.open.insert(identity, Open { latest: half.log_offset, transaction, places });
    }

    /// Its body lists the places of half messages. RocketMQ 5 writes it up to 3 s after the verdicts.
    pub fn note_verdicts(&mut self, record: &Record<'_>) {
        for place in record.body.split(|&byte| byte == b',').filter_map(|it| number(Some(it))) {
            self.by_place
                .get(&QueueOffset(place))
                .copied()
                .into_iter()
                .for_each(|it| self.close(it));
        }
    }

    /// For a committed copy, or one that RocketMQ has given up on.
    pub fn end(&mut self, copy: &Record<'_>) {
        self.close(identity(copy));
    }

    fn close(&mut self, identity: u128) {
        for place in self.open.remove(&identity).into_iter().flat_map(|it| it.places) {
            self.by_place.remove(&place);
        }
    }

    pub fn undecided(self) -> BTreeMap<LogOffset, Transaction> {
        self.open.into_values().map(|it| (it.latest, it.transaction)).collect()
    }
}
