//! Acking here what a group has consumed in another cluster. May block.

use std::{
    collections::BTreeMap,
    ops::{ControlFlow, Range},
    sync::Arc,
};

use apogee_common::{QueueId, QueueOffset, Timestamp, record::Record};
use apogee_store::{
    Change, Inlet, Lane, Queue, ReadError, Serial, Step, Store, Stream, TimerKey, Topic, origin_of,
};

use super::Ranges;
use crate::{
    Fault,
    origins::{Epochs, each_record},
    places,
    wire::{Claim, Heard, Report, Verdict},
};

/// `expects` says whether a cluster's messages may yet come to this one.
pub fn hear(
    store: &Store,
    topic: &Topic,
    report: &Report,
    has_members: bool,
    expects: impl Fn(&str) -> bool,
) -> Result<Heard, Fault> {
    let Report { group, settings, claims } = report;
    let mut ear = Ear::new(store, topic, report)?;
    let mut verdicts = Vec::from_iter(
        claims
            .iter()
            .map(|it| if expects(&it.cluster) { Verdict::Early } else { Verdict::Foreign }),
    );
    let mut by_stream = BTreeMap::<_, Vec<_>>::new();
    for (claim, verdict) in claims.iter().zip(&mut verdicts) {
        by_stream.entry(claim.stream).or_default().push((claim, verdict));
    }
    for (stream, mut claims) in by_stream {
        claims.sort_by_key(|(claim, _)| *claim.serials.start());
        for (queue, last) in ear.homes(stream) {
            match stream.lane {
                Lane::Messages => ear.take_messages(queue, last, &mut claims)?,
                Lane::Timers => ear.take_timers(queue, last, &mut claims)?,
            }
        }
    }
    let missing =
        store.group(group).is_none().then(|| Change::SetGroup(group.clone(), settings.clone()));
    let (mut changes, mut is_new) = (Vec::from_iter(missing), false);
    for queue in topic.queues() {
        let (floor, start) =
            (queue.cursor(group, |it| it.floor()).flatten(), store.span(queue).start);
        is_new |= floor.is_none();
        // Without a place on every queue, a consumer that starts here may start at the end.
        let begin = (floor < Some(start)).then_some(Step::Skip(start));
        let found = ear.found.remove(&queue.id()).unwrap_or_default().into_iter();
        let steps =
            begin.into_iter().chain(found.map(if has_members { Step::Pass } else { Step::Ack }));
        changes.extend(steps.map(|step| places::step(group, &topic.name, queue, step)));
    }
    topic.queues().iter().take(1).try_for_each(|any| places::write(store, any, &changes))?;
    Ok(Heard { is_new, verdicts, refusal: None })
}

struct Ear<'a> {
    store: &'a Store,
    topic: &'a Topic,
    report: &'a Report,
    source: u64,
    epochs: Epochs,
    inlets: Vec<Inlet>,
    /// The latest time at which a timer of those inlets is due for having come late.
    now: Timestamp,
    next_timer: Option<TimerKey>,
    found: BTreeMap<QueueId, Ranges>,
}

type Judged<'a, 'b> = [(&'a Claim, &'b mut Verdict)];

impl<'a> Ear<'a> {
    fn new(store: &'a Store, topic: &'a Topic, report: &'a Report) -> Result<Self, Fault> {
        let (inlets, now) = (store.inlets(topic.id), Timestamp::now() + 1);
        let next_timer = store.timers_after(TimerKey::default(), 1)?.last;
        let (source, epochs) = (store.source(topic.id), Epochs::of(store));
        Ok(Self {
            store,
            topic,
            report,
            source,
            epochs,
            inlets,
            now,
            next_timer,
            found: BTreeMap::new(),
        })
    }

    /// The queues that have messages of a stream, each with how far that has come.
    fn homes(&self, stream: Stream) -> Vec<(&'a Arc<Queue>, Serial)> {
        let own = (stream.source == self.source)
            .then_some((stream.queue, Serial { epoch: u64::MAX, offset: QueueOffset(0) }));
        let inlets =
            self.inlets.iter().filter(|it| it.stream == stream).map(|it| (it.queue, it.last));
        inlets.chain(own).filter_map(|(id, last)| Some((self.topic.queue(id)?, last))).collect()
    }

    /// A timer of ours is in our stream of messages too, for the clusters that got it only as that.
    fn serial_in(&self, stream: Stream, record: &Record<'_>) -> Option<Serial> {
        match origin_of(record) {
            Some(origin) if origin.stream.source != self.source => {
                (origin.stream == stream).then_some(origin.serial)
            }
            _ => (stream.source == self.source)
                .then(|| self.epochs.serial(record.queue_offset, record.log_offset)),
        }
    }

    fn take_messages(
        &mut self,
        queue: &Queue,
        last: Serial,
        claims: &mut Judged<'_, '_>,
    ) -> Result<(), ReadError> {
        let mut rest = places::first_left(queue, &self.report.group)..self.store.span(queue).end;
        // An inlet may be ahead of what can be read.
        let is_confirmed = rest.end == queue.edges().end.offset;
        let (mut seen, mut found) = (None, Vec::new());
        for (Claim { stream, serials, .. }, verdict) in
            claims.iter_mut().map(|(claim, it)| (*claim, it))
        {
            if *serials.start() <= last {
                rest.start = self.first_from(queue, *stream, *serials.start(), rest.clone())?;
                let end = each_record(self.store, queue, rest.clone(), |record| {
                    let Some(serial) = self.serial_in(*stream, record) else {
                        return ControlFlow::Continue(());
                    };
                    seen = seen.max(Some(serial));
                    found.extend(
                        serials
                            .contains(&serial)
                            .then_some(record.queue_offset)
                            .filter(|_| !self.is_other_timer(record)),
                    );
                    if serial >= last.min(*serials.end()) {
                        ControlFlow::Break(record.queue_offset)
                    } else {
                        ControlFlow::Continue(())
                    }
                })?;
                rest.start = end.unwrap_or(rest.end);
            }
            let is_there = *serials.end() <= last && (is_confirmed || seen >= Some(*serials.end()));
            **verdict = (**verdict).max(if is_there { Verdict::Taken } else { Verdict::Early });
        }
        self.note(queue, found);
        Ok(())
    }

    /// A range of our own stream spans the timers that fired in between, which are claimed by themselves.
    fn is_other_timer(&self, record: &Record<'_>) -> bool {
        origin_of(record).is_some_and(|it| it.stream.lane == Lane::Timers)
    }

    /// An offset before which the stream has nothing from `serial` on.
    fn first_from(
        &self,
        queue: &Queue,
        stream: Stream,
        serial: Serial,
        mut range: Range<QueueOffset>,
    ) -> Result<QueueOffset, ReadError> {
        // Most claims go on where the last ended.
        let mut middle = range.start;
        while !range.is_empty() {
            let next = each_record(self.store, queue, middle..range.end, |record| {
                self.serial_in(stream, record).map_or(ControlFlow::Continue(()), |it| {
                    ControlFlow::Break((record.queue_offset, it))
                })
            })?;
            range = match next {
                Some((offset, found)) if found < serial => offset + 1..range.end,
                _ => range.start..middle,
            };
            middle = range.start + (range.end - range.start) / 2;
        }
        Ok(range.start)
    }

    fn take_timers(
        &mut self,
        queue: &Queue,
        last: Serial,
        claims: &mut Judged<'_, '_>,
    ) -> Result<(), ReadError> {
        let due = |claim: &Claim| claim.due.unwrap_or_default();
        let arrived = claims.iter().filter(|(claim, _)| *claim.serials.start() <= last);
        let mut wanted =
            BTreeMap::from_iter(arrived.map(|(claim, _)| (*claim.serials.start(), due(claim))));
        let (Some(stream), Some(&first_due), Some(&last_due), Some((&last_wanted, _))) = (
            claims.first().map(|(claim, _)| claim.stream),
            wanted.values().min(),
            wanted.values().max(),
            wanted.last_key_value(),
        ) else {
            claims.iter_mut().for_each(|(_, verdict)| **verdict = Verdict::Early.max(**verdict));
            return Ok(());
        };
        let from = self.store.search(queue, |entry| entry.stored_at < first_due)?;
        let (end, mut found) = (self.store.span(queue).end, Vec::new());
        let is_confirmed = end == queue.edges().end.offset;
        each_record(self.store, queue, from..end, |record| {
            let origin = origin_of(record).filter(|it| it.stream == stream);
            found.extend(
                origin.and_then(|it| wanted.remove(&it.serial)).map(|_| record.queue_offset),
            );
            // One that came later and is due later fires later.
            let is_past =
                origin.is_some_and(|it| it.serial > last_wanted && it.due > Some(last_due));
            if wanted.is_empty() || is_past {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        })?;
        for (claim, verdict) in claims {
            let may_fire = !is_confirmed
                || self.next_timer.is_some_and(|next| next.due <= due(claim).max(self.now));
            let is_early = *claim.serials.start() > last
                || wanted.contains_key(claim.serials.start()) && may_fire;
            **verdict = (**verdict).max(if is_early { Verdict::Early } else { Verdict::Taken });
        }
        self.note(queue, found);
        Ok(())
    }

    /// What is acked already is left out, so that an echo writes nothing.
    fn note(&mut self, queue: &Queue, mut offsets: Vec<QueueOffset>) {
        let progress = places::progress(queue, &self.report.group).unwrap_or_default();
        offsets.retain(|&offset| !progress.is_acked(offset));
        let runs =
            offsets.chunk_by(|a, b| *a + 1 == *b).map(|run| run[0]..run[0] + run.len() as u64);
        self.found.entry(queue.id()).or_default().extend(runs);
    }
}
