//! What a topic's policy does to its consumers: `ttl`, and the rates.

use std::time::{Duration, Instant};

use apogee_common::{GroupName, QueueOffset};
use apogee_store::{ReadError, Wait};

use super::{Pull, Pulls, Wanted};
use crate::limits::Allowance;

impl Pull {
    /// Or else how long to wait for one.
    pub fn allowance(&self) -> Result<Allowance, Duration> {
        let unlimited = Ok(Allowance { messages: usize::MAX, bytes: usize::MAX });
        self.rules.as_ref().map_or(unlimited, |rules| rules.dispatch.allowance(Instant::now()))
    }

    #[inline]
    pub fn charge(&self, records: &[&[u8]]) {
        if let Some(rules) = &self.rules {
            let bytes = records.iter().map(|record| record.len()).sum();
            rules.dispatch.charge(records.len(), bytes, Instant::now());
        }
    }
}

impl Pulls {
    /// Where a consumer that is at `from` goes on. Tools are shown whatever is still stored.
    pub fn pass_expired(
        &self,
        pull: &Pull,
        from: QueueOffset,
        wait: Wait,
    ) -> Result<QueueOffset, ReadError> {
        let Pull { group, topic, queue, rules, .. } = pull;
        let ttl =
            rules.as_ref().and_then(|rules| rules.ttl).filter(|_| **group != *GroupName::TOOLS);
        ttl.map_or(Ok(from), |ttl| {
            self.lifetimes.pass_expired((group, topic, queue), from, ttl, wait)
        })
    }

    /// What the rules leave of a pull, and how long it must wait first.
    #[inline(never)]
    pub(super) fn ruled(
        &self,
        pull: &Pull,
        wanted: &Wanted,
        wait: Wait,
    ) -> Result<(Wanted, Option<Duration>), ReadError> {
        let from = wanted.from.map(|from| self.pass_expired(pull, from, wait)).transpose()?;
        let mut wanted = Wanted { from, ..wanted.clone() };
        if from.is_some_and(|from| self.store.span(&pull.queue).contains(&from)) {
            match pull.allowance() {
                Ok(Allowance { messages, bytes }) => {
                    wanted.max_messages = wanted.max_messages.min(messages);
                    wanted.max_bytes = wanted.max_bytes.min(bytes);
                }
                Err(pause) => return Ok((wanted, Some(pause))),
            }
        }
        Ok((wanted, None))
    }
}
