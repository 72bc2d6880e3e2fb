//! Pulling with an SQL filter, which unlike a tag needs every message's record.

use std::ops::Range;

use apogee_common::{QueueOffset, record::Record, sql::Expression};
use apogee_store::{ReadError, Wait};

use super::{Filter, Limits, Pull, Pulls};

/// A pull is answered after the first round with a match, or after so many without.
const ROUND: Limits = Limits { messages: 128, bytes: 256 << 10 };
const MAX_ROUNDS: usize = 8;

impl Pulls {
    pub(super) fn sift<R>(
        &self,
        pull: &Pull,
        sql: &Expression,
        limits: Limits,
        Range { start: mut next, end }: Range<QueueOffset>,
        wait: Wait,
        deliver: impl FnOnce(&[&[u8]], QueueOffset) -> R,
    ) -> Result<R, ReadError> {
        let (mut bytes, mut lens) = (Vec::new(), Vec::new());
        for _ in 0..MAX_ROUNDS {
            next = self.fetch(pull, &Filter::All, ROUND, next..end, wait, |records, scanned| {
                let records = records.iter().flat_map(|bytes| Record::parse(bytes));
                for record in records.filter(|record| sql.matches(record.properties)) {
                    let is_too_large = bytes.len() + record.bytes.len() > limits.bytes;
                    if lens.len() == limits.messages || is_too_large && !lens.is_empty() {
                        return record.queue_offset;
                    }
                    bytes.extend_from_slice(record.bytes);
                    lens.push(record.bytes.len());
                }
                scanned
            })?;
            if !lens.is_empty() || next >= end {
                break;
            }
        }
        let mut rest = &bytes[..];
        let records: Vec<_> = lens.into_iter().filter_map(|len| rest.split_off(..len)).collect();
        Ok(deliver(&records, next))
    }
}
