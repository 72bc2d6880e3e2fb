//! Turning the properties that a client sent into those that are stored.

use std::{
    io::Write,
    sync::atomic::{AtomicU64, Ordering},
};

use apogee_common::properties::{
    self, CLUSTER, Properties, RECORD_CRC, RESERVED_PREFIX, UNIQUE_KEY, WAIT,
};

use super::SendError;
use crate::{
    config::BrokerConfig,
    timers::delay::{DELAY_MILLIS, DELAY_SECONDS, DELIVER_AT, LEVEL},
    transactions::IS_HALF,
};

const REGION: &[u8] = b"MSG_REGION";
const SHARDING_KEY: &[u8] = b"__SHARDINGKEY";
const TRACE_ON: &[u8] = b"TRACE_ON";
/// Less than a record can hold, so that later copies of a message have room for more.
const MAX_LEN: usize = 31 << 10;
/// Of the pair that we add to a message without a unique key.
const UNIQUE_KEY_LEN: usize = UNIQUE_KEY.len() + 34;

/// What a message's properties speak of.
#[derive(Default)]
pub(super) struct Hints {
    /// A delay or a transaction.
    pub may_be_held: bool,
    pub is_ordered: bool,
}

pub(super) struct Stamper {
    /// The pairs that every message gets.
    suffix: Vec<u8>,
    /// With `count`, the unique key of a message that came without one.
    run: u64,
    count: AtomicU64,
}

impl Stamper {
    pub fn new(config: &BrokerConfig) -> Self {
        let mut suffix = Vec::new();
        properties::push(&mut suffix, CLUSTER, config.broker_cluster_name.as_bytes());
        // Java's consumers trace only a message with a region, and take a missing switch for on.
        properties::push(&mut suffix, REGION, config.region_id.as_bytes());
        if !config.trace_on {
            properties::push(&mut suffix, TRACE_ON, b"false");
        }
        Self { suffix, run: fastrand::u64(..), count: 0.into() }
    }

    /// Appends a message's `own` properties to `out`, after those `shared` by its batch.
    #[inline]
    pub fn write(&self, shared: &[u8], own: &[u8], out: &mut Vec<u8>) -> Result<Hints, SendError> {
        let too_large =
            |len| SendError::TooLarge { what: "the properties have", len, limit: MAX_LEN };
        if shared.len() + own.len() > i16::MAX as usize {
            return Err(too_large(shared.len() + own.len()));
        }
        let (start, mut unique_key_len, mut hints) = (out.len(), 0, Hints::default());
        let shared = Properties(shared).filter(|(key, _)| *key != UNIQUE_KEY);
        for (key, value) in shared.chain(Properties(own)) {
            match key {
                // A client that sends a received message again copies all of these.
                CLUSTER | REGION | TRACE_ON | RECORD_CRC | WAIT | b"POP_CK" => continue,
                _ if key.starts_with(RESERVED_PREFIX) || value.is_empty() => continue,
                UNIQUE_KEY => unique_key_len = key.len() + value.len() + 2,
                LEVEL | DELAY_SECONDS | DELAY_MILLIS | DELIVER_AT | IS_HALF => {
                    hints.may_be_held = true
                }
                SHARDING_KEY => hints.is_ordered = true,
                _ => {}
            }
            properties::push(out, key, value);
        }
        // What a broker adds does not count, so that a received message can be sent again.
        let len = out.len() - start - unique_key_len.min(UNIQUE_KEY_LEN);
        if len > MAX_LEN {
            return Err(too_large(len));
        }
        if unique_key_len == 0 {
            let (mut key, count) = ([0; 32], self.count.fetch_add(1, Ordering::Relaxed));
            // It fits exactly.
            write!(&mut key[..], "{:016X}{count:016X}", self.run).ok();
            properties::push(out, UNIQUE_KEY, &key);
        }
        out.extend_from_slice(&self.suffix);
        Ok(hints)
    }
}
