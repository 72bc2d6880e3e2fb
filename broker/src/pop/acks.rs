//! What the holder of a message does with it: acks it, or asks for more or less time.

use apogee_common::{GroupName, LogOffset, QueueId, QueueOffset, Timestamp};
use apogee_store::{Appender, Cursor, Lease, Step, WriteError};
use smallvec::SmallVec;

use super::Pops;
use crate::{groups::append_steps, topics::TopicError};

/// One delivery of one message.
#[derive(Clone, Copy)]
pub struct Ack<'a> {
    pub group: &'a str,
    pub topic: &'a str,
    pub queue: QueueId,
    pub offset: QueueOffset,
    pub popped_at: Timestamp,
}

#[derive(Debug, Clone, thiserror::Error)]
pub enum AckError {
    #[error("the handle is stale: the message was popped or extended again, or is no longer out")]
    Stale,
    #[error(transparent)]
    Topic(#[from] TopicError),
    #[error(transparent)]
    Write(#[from] WriteError),
}

impl Ack<'_> {
    /// A lease that has run out still counts, until the message is lent again.
    fn lease<'a>(&self, cursor: &'a Cursor) -> Option<&'a Lease> {
        cursor.leases.as_ref()?.get(self.offset).filter(|lease| lease.popped_at == self.popped_at)
    }

    fn group(&self) -> Result<GroupName, TopicError> {
        Ok(self.group.parse()?)
    }
}

impl Pops {
    /// Acks all under one lock, in few records. Returns the result of each, and the end of the
    /// log, which must settle before a client is told.
    pub fn ack(&self, acks: &[Ack<'_>]) -> (Vec<Result<(), AckError>>, LogOffset) {
        let appended = self.store.append(|log| {
            let mut results = Vec::with_capacity(acks.len());
            for run in
                acks.chunk_by(|a, b| (a.queue, a.topic, a.group) == (b.queue, b.topic, b.group))
            {
                let start = results.len();
                if let Err(error) = self.ack_run(log, run, &mut results) {
                    results.truncate(start);
                    results.resize(start + run.len(), Err(error));
                }
            }
            results
        });
        appended.unwrap_or_else(|error| (vec![Err(error.into()); acks.len()], LogOffset(0)))
    }

    /// `run` is for one group on one queue.
    fn ack_run(
        &self,
        log: &mut Appender<'_>,
        run: &[Ack<'_>],
        results: &mut Vec<Result<(), AckError>>,
    ) -> Result<(), AckError> {
        let ((topic, queue), mut steps) =
            (self.topics.queue(run[0].topic, run[0].queue)?, Vec::new());
        let mut pops = SmallVec::<[(Timestamp, u64); 4]>::new();
        let decide = |cursor: &Cursor| {
            for ack in run {
                let is_out = ack.lease(cursor).is_some();
                match steps.last_mut() {
                    _ if !is_out => {}
                    Some(Step::Ack(range)) if range.end == ack.offset => range.end = ack.offset + 1,
                    _ => steps.push(Step::Ack(ack.offset..ack.offset + 1)),
                }
                match pops.last_mut() {
                    _ if !is_out => {}
                    Some((at, count)) if *at == ack.popped_at => *count += 1,
                    _ => pops.push((ack.popped_at, 1)),
                }
                // A client that missed the reply to its ack sends it again.
                let is_done = || cursor.progress.as_ref().is_some_and(|it| it.is_acked(ack.offset));
                results.push(if is_out || is_done() { Ok(()) } else { Err(AckError::Stale) });
            }
        };
        queue.cursor(run[0].group, decide).ok_or(AckError::Stale)?;
        let group = run[0].group()?;
        self.traffic.outflow.acked((&group, &topic.name, queue.id()), &pops, log.now());
        Ok(append_steps(log, (group, topic.name.clone(), queue.id()), steps)?)
    }

    /// Hides a message for `millis` from now. Returns the time for its handle, and the end of
    /// the log.
    pub fn extend(
        &self,
        ack: &Ack<'_>,
        millis: u64,
        keeps_handle: bool,
    ) -> Result<(Timestamp, LogOffset), AckError> {
        let ((topic, queue), group) = (self.topics.queue(ack.topic, ack.queue)?, ack.group()?);
        let now = Timestamp::now().max(ack.popped_at + 1);
        let popped_at = if keeps_handle { ack.popped_at } else { now };
        let (extended, end) = self.store.append(|log| {
            let old = queue.cursor(&group, |cursor| ack.lease(cursor).cloned()).flatten();
            let lease =
                Lease { popped_at, hidden_until: now + millis, ..old.ok_or(AckError::Stale)? };
            let step = Step::Lend(ack.offset..ack.offset + 1, lease);
            Ok(append_steps(log, (group, topic.name.clone(), queue.id()), [step])?)
        })?;
        extended.map(|()| (popped_at, end))
    }
}
