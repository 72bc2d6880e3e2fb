//! Lending from one queue: plan, read, and then record the loan if the plan still holds.

use std::{iter, ops::Range};

use apogee_common::{
    QueueOffset,
    record::{Record, Records},
};
use apogee_remoting::protocol::back_off::BackOff;
use apogee_store::{Lease, ReadError, Step, Wait, WriteError};

use super::{
    Lent, Loan, PopError, Pops, Want,
    plan::{self, Plan},
};
use crate::{
    copies,
    groups::{self, append_steps},
    pull::{Batch, Filter, Outcome, Pull, Source, Wanted},
};

/// One queue's part of a loan, while it is being put together.
struct Taking<'a> {
    source: &'a Pull,
    is_retry: bool,
    want: &'a Want,
    loan: &'a mut Loan,
    steps: Vec<Step>,
}

impl Pops {
    /// Adds up to `room` messages to `loan`. After an error it is as it was.
    pub(super) fn lend(
        &self,
        source: &Pull,
        want: &Want,
        room: u64,
        wait: Wait,
        loan: &mut Loan,
    ) -> Result<(), PopError> {
        let is_retry = source.topic.name != want.topic;
        if source.rules.is_some() {
            let floor = groups::stored(&source.queue, &source.group).unwrap_or_default();
            self.pulls.pass_expired(
                source,
                floor.max(self.store.span(&source.queue).start),
                wait,
            )?;
        }
        let before = (loan.records.len(), loan.messages.len());
        loop {
            let taking = Taking { source, is_retry, want, loan, steps: Vec::new() };
            let outcome = self.try_lend(taking, room, wait);
            if !matches!(outcome, Ok(true)) {
                loan.records.truncate(before.0);
                loan.messages.truncate(before.1);
            }
            if outcome? {
                break;
            }
        }
        if let Some(last) = loan.messages[before.1..].last() {
            let records =
                Vec::from_iter(Records(&loan.records[before.0..]).flatten().map(|it| it.bytes));
            source.charge(&records);
            let place = (&source.group, &source.topic.name, source.queue.id());
            self.traffic.outflow.delivered(place, &records, last.offset + 1);
        }
        Ok(())
    }

    /// Returns false if the cursor changed meanwhile, so that it must be tried again.
    fn try_lend(&self, mut taking: Taking<'_>, room: u64, wait: Wait) -> Result<bool, PopError> {
        let (source @ Pull { group, topic, queue, .. }, want) = (taking.source, taking.want);
        let end = self.store.span(queue).end;
        let terms = self.terms(source, want, taking.loan.popped_at, end, room);
        let plan_now = || queue.cursor(group, |cursor| Plan::new(cursor, terms)).flatten();
        let Some(plan) = plan_now() else { return self.start(source, want, wait).map(|()| false) };
        let place = || (group.clone(), topic.name.clone(), queue.id());
        if plan.has_dead {
            self.last_tries.lock().insert(place());
        }
        if plan.is_empty() {
            return Ok(true);
        }

        let (first, mut is_whole) = (taking.loan.messages.len(), true);
        for (range, deliveries) in &plan.again {
            let count = range.end - range.start;
            let reached =
                self.take(&mut taking, range.start, count, *deliveries, Filter::All, wait)?;
            is_whole = reached >= range.end && taking.loan.records.len() < super::MAX_BYTES;
            if !is_whole {
                break;
            }
        }
        // In an ordered pop nothing may overtake what did not fit.
        if let Some(from) = plan.fresh.filter(|_| is_whole) {
            let room = room - (taking.loan.messages.len() - first) as u64;
            self.take(&mut taking, from, room, 1, want.filter.clone(), wait)?;
        }

        let is_last = |step: &Step| matches!(step, Step::Lend(_, lease) if plan::is_last(lease, terms.max_retries));
        let has_last = taking.steps.iter().any(is_last);
        let (lent, end) = self.store.append(|log| {
            let holds = !queue.is_retired() && plan_now().as_ref() == Some(&plan);
            holds.then(|| append_steps(log, place(), taking.steps))
        })?;
        if has_last {
            self.last_tries.lock().insert(place());
        }
        taking.loan.end = end;
        match lent {
            None if queue.is_retired() => Err(WriteError::NoQueue.into()),
            lent => Ok(lent.transpose()?.is_some()),
        }
    }

    /// Gives the group its first place on the queue, unless it has one.
    pub(super) fn start(&self, source: &Pull, want: &Want, wait: Wait) -> Result<(), PopError> {
        let Pull { group, topic, queue, .. } = source;
        let is_new = || groups::stored(queue, group).is_none();
        if !is_new() {
            return Ok(());
        }
        let span = self.store.span(queue);
        let from_first = want.from_first || topic.name != want.topic || span.is_empty();
        let floor = match wait {
            _ if from_first => span.start,
            Wait::Never => return Err(ReadError::WouldBlock.into()),
            Wait::ForDisk if self.offsets.is_young(queue) => span.start,
            // As in RocketMQ, the newest message is included.
            Wait::ForDisk => QueueOffset(span.end.0 - 1),
        };
        let (started, _) = self.store.append(|log| {
            if queue.is_retired() {
                return Err(WriteError::NoQueue);
            }
            let place = (group.clone(), topic.name.clone(), queue.id());
            append_steps(log, place, is_new().then_some(Step::Commit(floor)))
        })?;
        Ok(started?)
    }

    /// Reads up to `count` messages for their `deliveries`th delivery, and returns where that ended.
    fn take(
        &self,
        taking: &mut Taking<'_>,
        from: QueueOffset,
        count: u64,
        deliveries: u32,
        filter: Filter,
        wait: Wait,
    ) -> Result<QueueOffset, ReadError> {
        let max_messages = count as usize;
        let (max_bytes, source) =
            (taking.source.allowance().map_or(1, |it| it.bytes), Source::Master);
        let wanted = Wanted { from: Some(from), max_messages, max_bytes, filter, source };
        let lease = self.lease(taking, deliveries);
        self.pulls.read(taking.source, &wanted, wait, |batch| taking.add(from, &batch, &lease))
    }

    fn lease(&self, Taking { source, want, loan, .. }: &Taking<'_>, deliveries: u32) -> Lease {
        let mut lease = Lease {
            popped_at: loan.popped_at,
            hidden_until: loan.popped_at + want.invisible_millis,
            deliveries,
            holder: want.holder.clone(),
            attempt: want.attempt.clone(),
        };
        // One timeout may be a consumer's crash, so the back-off starts with the second.
        if let Some(retries) = deliveries.checked_sub(2)
            && want.backs_off
            && !plan::is_last(&lease, source.settings.max_retries)
        {
            lease.hidden_until = lease.hidden_until
                + BackOff::of(&source.settings).map_or_else(
                    || self.delays.level(u64::from(retries) + 1),
                    |it| it.millis(retries),
                );
        }
        lease
    }
}

impl Taking<'_> {
    /// Lends the batch's messages, and acks those that it passed over.
    fn add(&mut self, from: QueueOffset, batch: &Batch<'_>, lease: &Lease) -> QueueOffset {
        if batch.outcome == Outcome::Moved {
            // They expired, whether or not they were out.
            self.steps.push(Step::Ack(QueueOffset(0)..batch.span.start));
            return from;
        }
        let mut at = from;
        let records = batch.records.iter().flat_map(|bytes| Records(bytes).flatten());
        for record in records {
            self.pass(at..record.queue_offset);
            at = record.queue_offset + 1;
            match self.steps.last_mut() {
                Some(Step::Lend(range, own))
                    if range.end == record.queue_offset && own == lease =>
                {
                    range.end = at;
                }
                _ => self.steps.push(Step::Lend(record.queue_offset..at, lease.clone())),
            }
            self.hand_over(&record, lease.deliveries);
        }
        self.pass(at..batch.next);
        batch.next
    }

    fn pass(&mut self, unwanted: Range<QueueOffset>) {
        self.steps.extend(iter::once(unwanted).filter(|it| !it.is_empty()).map(Step::Ack));
    }

    fn hand_over(&mut self, record: &Record<'_>, deliveries: u32) {
        match deliveries {
            1 => self.loan.records.extend_from_slice(record.bytes),
            _ => copies::show(record, deliveries - 1, &mut self.loan.records),
        }
        let (queue, offset) = (record.queue, record.queue_offset);
        self.loan.messages.push(Lent { is_retry: self.is_retry, queue, offset, deliveries });
    }
}
