//! What a topic's policy asks of a send: its schema, the backlog quota and the rates.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use apogee_catalog::{BacklogPolicy, Validator};
use apogee_common::{
    LogOffset, Timestamp,
    record::{Draft, inflate, sys_flag},
};
use apogee_store::{ReadError, Topic, Wait};

use super::{Produce, SendError};
use crate::{
    catalog::{Outlet, Rules},
    limits::{Backlog, Reading, Reservation},
    topics::TopicError,
    traffic::{Event, Kind},
};

/// More than this is not checked on the reactor.
const MAX_QUICK_LEN: usize = 16 << 10;
const MAX_INFLATED_LEN: usize = 16 << 20;

/// The rules for a run of sends to one topic.
pub(super) struct Gate {
    rules: Arc<Rules>,
    reading: Option<Reading>,
}

impl Gate {
    pub fn new(rules: Arc<Rules>) -> Self {
        Self { rules, reading: None }
    }
}

/// What a send that was let in must keep to.
pub(super) struct Terms {
    /// For its reply.
    pub delay: Duration,
    pub evicts: bool,
    _reservation: Option<Reservation>,
}

impl Produce {
    #[inline(never)]
    pub(super) fn admit(
        &self,
        gate: &mut Gate,
        (topic, kind): (&Topic, Kind),
        drafts: &[Draft<'_>],
        properties_len: usize,
        wait: Wait,
    ) -> Result<Box<Terms>, SendError> {
        let Gate { rules, reading } = gate;
        let host = self.store.id_of(LogOffset(0)).broker;
        let bytes = properties_len + drafts.iter().map(|draft| draft.size(host)).sum::<usize>();
        rules.schema.iter().try_for_each(|schema| validate(schema, drafts, wait))?;
        let bounded = rules.backlog.as_ref().filter(|_| !rules.evicts());
        let queued = if kind == Kind::Delayed { 0 } else { bytes as u64 };
        let reservation =
            bounded.map(|it| self.reserve(it, reading, (topic, &rules.outlets), queued, wait));
        let _reservation = reservation.transpose()?;
        let delay = rules.publish.admit(drafts.len(), bytes, Instant::now());
        let delay = delay.map_err(|limiter| SendError::OverRate(limiter.name.clone()))?;
        if matches!(kind, Kind::Delayed | Kind::Half) && !rules.outlets.is_empty() {
            // This send may have created the topic, which then has no link yet.
            self.store.open_journal(&topic.name).map_err(TopicError::from)?;
        }
        Ok(Box::new(Terms { delay, evicts: rules.evicts(), _reservation }))
    }

    /// For a copy from another cluster. Links do not count, or two full ones would block each other.
    pub fn reserve_copy(
        &self,
        backlog: &Arc<Backlog>,
        reading: &mut Option<Reading>,
        topic: &Topic,
        bytes: u64,
    ) -> Result<Reservation, SendError> {
        self.reserve(backlog, reading, (topic, &[]), bytes, Wait::ForDisk)
    }

    fn reserve(
        &self,
        backlog: &Arc<Backlog>,
        reading: &mut Option<Reading>,
        place @ (topic, _): (&Topic, &[Outlet]),
        bytes: u64,
        wait: Wait,
    ) -> Result<Reservation, SendError> {
        let read =
            |is_exact| match backlog.read((&self.store, &self.holders), place, is_exact, wait) {
                Err(ReadError::WouldBlock | ReadError::Expired) => Err(SendError::WouldBlock),
                read => Ok(read?),
            };
        let reading = match reading {
            Some(reading) => reading,
            None => reading.insert(read(false)?),
        };
        let reserved = backlog.reserve(reading, bytes);
        if reserved.is_err() && !reading.is_exact {
            *reading = read(true)?;
        }
        reserved.or_else(|_| backlog.reserve(reading, bytes)).map_err(|excess| {
            let holds = backlog.policy == BacklogPolicy::Hold;
            SendError::OverQuota { topic: topic.name.clone(), excess, holds }
        })
    }

    /// Counts a send that a policy has refused for good.
    pub fn count_refusal(&self, topic: &str, error: &SendError) {
        let event = match error {
            SendError::OverRate(_) => Event::OverRate,
            SendError::OverQuota { .. } => Event::OverQuota,
            SendError::Misfit(_) | SendError::Inflate(_) => Event::Misfit,
            _ => return,
        };
        self.store
            .topic(topic)
            .inspect(|it| self.traffic.inflow.note(it.id, event, 1, Timestamp::now()));
    }
}

fn validate(schema: &Validator, drafts: &[Draft<'_>], wait: Wait) -> Result<(), SendError> {
    let is_compressed = drafts.iter().any(|draft| draft.sys_flag & sys_flag::COMPRESSED != 0);
    let len: usize = drafts.iter().map(|draft| draft.body.len()).sum();
    if wait == Wait::Never && (is_compressed || len > MAX_QUICK_LEN) {
        return Err(SendError::WouldBlock);
    }
    let limit = MAX_INFLATED_LEN / drafts.len().max(1);
    drafts.iter().try_for_each(|it| Ok(schema.check(&inflate(it.body, it.sys_flag, limit)?)?))
}
