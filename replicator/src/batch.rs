//! Reading the next messages of some lanes into one request. Everything here may block.

use std::{
    collections::{BTreeSet, VecDeque},
    ops::{ControlFlow, Range},
    sync::Arc,
};

use apogee_common::{LogOffset, QueueId, QueueOffset, properties::UNIQUE_KEY, record::Record};
use apogee_store::{Lane, Origin, Queue, ReadError, Serial, Stream, Topic, origin_of};

use crate::{
    Amount, Link,
    origins::{self, Epochs},
    wire::{self, Part, Recall, Timing},
};

/// Of the records that one batch looks at, sent or not. The first may be larger.
const BATCH_LEN: usize = 256 << 10;
const MAX_LOOK_AHEAD: u64 = 64 << 10;

/// Where a lane stands, counting what is on its way.
pub struct Reader {
    pub queue: Arc<Queue>,
    pub stream: Stream,
    pub target: QueueId,
    /// How far it went to earlier targets.
    moved_at: QueueOffset,
    pub next: QueueOffset,
    pub after: Option<Serial>,
    /// The timers that are recalled further on in a journal, as far as it has been read.
    recalled: BTreeSet<LogOffset>,
    looked_to: QueueOffset,
}

impl Reader {
    pub fn new(
        queue: Arc<Queue>,
        stream: Stream,
        (target, moved_at): (QueueId, QueueOffset),
        next: QueueOffset,
        after: Option<Serial>,
    ) -> Self {
        let (recalled, looked_to) = (BTreeSet::new(), next);
        Self { queue, stream, target, moved_at, next, after, recalled, looked_to }
    }

    /// A timer that is overdue would fire there before its recall came. So recalls are looked for
    /// first. Returns whether all are known.
    fn look_ahead(&mut self, link: &Link, rest: &Range<QueueOffset>) -> Result<bool, ReadError> {
        let from = self.looked_to.max(rest.start);
        let to = rest.end.min(from + MAX_LOOK_AHEAD);
        origins::each_record(&link.store, &self.queue, from..to, |record| {
            self.recalled.extend(Timing::of(record).recalls.map(|key| key.offset));
            ControlFlow::<()>::Continue(())
        })?;
        self.looked_to = to;
        Ok(to == rest.end)
    }

    /// Each of those comes before its recall.
    fn timing_to_send(&mut self, record: &Record<'_>) -> Timing {
        let Timing { recalls, due } = Timing::of(record);
        recalls.inspect(|key| _ = self.recalled.remove(&key.offset));
        Timing { recalls, due: due.filter(|_| !self.recalled.contains(&record.log_offset)) }
    }
}

/// What a part covers of its lane.
pub struct Stretch {
    pub stream: Stream,
    pub offsets: Range<QueueOffset>,
    pub sent: Amount,
}

#[derive(Default)]
pub struct Batch {
    pub parts: Vec<Part>,
    pub stretches: Vec<Stretch>,
    pub sent: Amount,
    pub body: Vec<u8>,
    /// Of timers that went to an earlier target.
    pub strays: Vec<Recall>,
    records: Vec<u8>,
    seen_len: usize,
}

impl Batch {
    /// Takes readers from the front of `ready` until it is full, and returns them.
    pub fn read(
        link: &Link,
        journal: &Topic,
        ready: &mut VecDeque<Reader>,
        allowed: Amount,
    ) -> Result<(Self, Vec<Reader>), ReadError> {
        let (mut batch, mut served) = (Self::default(), Vec::new());
        while batch.has_room(allowed, 0)
            && let Some(mut reader) = ready.pop_front()
        {
            match batch.add(link, journal, &mut reader, allowed) {
                // The next look starts after what has gone.
                Err(ReadError::Expired) if !reader.queue.is_retired() => {}
                added => added?,
            }
            served.push(reader);
        }
        batch.body = wire::encode(&batch.parts, &std::mem::take(&mut batch.records));
        Ok((batch, served))
    }

    pub fn is_full(&self) -> bool {
        self.seen_len >= BATCH_LEN / 2
    }

    fn has_room(&self, allowed: Amount, len: usize) -> bool {
        self.seen_len == 0
            || self.seen_len + len <= BATCH_LEN
                && self.sent.messages < allowed.messages
                && self.sent.bytes + len <= allowed.bytes
    }

    fn add(
        &mut self,
        link: &Link,
        journal: &Topic,
        reader: &mut Reader,
        allowed: Amount,
    ) -> Result<(), ReadError> {
        let (store, queue) = (&link.store, reader.queue.clone());
        let (span, skipped_to) = (store.span(&queue), queue.cursor(&link.name, |it| it.skipped_to));
        reader.next = reader.next.max(span.start).max(skipped_to.unwrap_or_default());
        let (rest, is_journal) = (reader.next..span.end, reader.stream.lane == Lane::Timers);
        if is_journal && !reader.look_ahead(link, &rest)? {
            return Ok(());
        }
        let horizon = store.horizon(link.topic.id, &link.remote.name, queue.id());
        let has_moved = is_journal && reader.moved_at > QueueOffset(0);
        let since_move = has_moved.then(|| store.entry(&queue, reader.moved_at.max(span.start)));
        let since_move = since_move.transpose()?.flatten().map(|it| it.log_offset);
        let (epochs, before) = (Epochs::of(store), self.sent);
        let (mut last, mut timings) = (None::<Serial>, Vec::new());
        let walked = origins::each_entry(store, &queue, rest.clone(), |offset, entry| {
            let (serial, len) = (epochs.serial(offset, entry.log_offset), entry.len as usize);
            if !self.has_room(allowed, len) || last.is_some_and(|last| last.epoch != serial.epoch) {
                return Ok(ControlFlow::Break(()));
            }
            let start = self.records.len();
            let is_sent = match origins::read(store, entry, &mut self.records) {
                Err(error @ ReadError::Record(_)) if link.plan.skips_damage => {
                    tracing::error!(topic = %link.topic.name, remote = %link.remote.name, "{error}; skipped it");
                    false
                }
                Ok(record) if is_journal => {
                    let timing = reader.timing_to_send(&record).after(horizon);
                    if let Some(key) = timing.recalls.filter(|it| Some(it.offset) < since_move) {
                        let unique_key =
                            record.properties.get(UNIQUE_KEY).unwrap_or_default().into();
                        self.strays.push(Recall { stream: reader.stream, key, unique_key });
                    }
                    let timing = Some(timing).filter(|it| *it != Timing::default());
                    timings.extend(timing);
                    timing.is_some()
                }
                record => origin_of(&record?).is_none_or(|it| link.missed(journal, it)),
            };
            match is_sent {
                true => {
                    self.sent =
                        Amount { messages: self.sent.messages + 1, bytes: self.sent.bytes + len }
                }
                false => self.records.truncate(start),
            }
            (last, self.seen_len) = (Some(serial), self.seen_len + len.max(1));
            Ok(ControlFlow::Continue(()))
        });
        // What came before an error goes, and the next batch meets it again.
        let Some(last) = last else { return walked.map(drop) };
        let sent = Amount {
            messages: self.sent.messages - before.messages,
            bytes: self.sent.bytes - before.bytes,
        };
        let (stream, after, records) =
            (reader.stream, reader.after.replace(last), sent.messages as u32);
        self.parts.push(Part { stream, queue: reader.target, after, last, records, timings });
        reader.next = last.offset + 1;
        self.stretches.push(Stretch { stream, offsets: rest.start..reader.next, sent });
        Ok(())
    }
}

impl Link {
    /// Whether a message with an origin is a timer of ours that had left the journal before this
    /// link could send it. It then travels as it was delivered.
    pub(crate) fn missed(&self, journal: &Topic, Origin { stream, serial, .. }: Origin) -> bool {
        let is_missed = |queue: &Arc<Queue>| {
            let is_copied = |it: &apogee_store::Cursor| {
                it.progress.as_ref().is_some_and(|it| it.is_acked(serial.offset))
            };
            serial.offset < queue.edges().start.offset
                && queue.cursor(&self.name, is_copied) != Some(true)
        };
        stream.source == self.source && journal.queue(stream.queue).is_some_and(is_missed)
    }
}
