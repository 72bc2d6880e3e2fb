//! Sending the queues that are pinned to one remote broker group, many batches at a time.

use std::{
    collections::{BTreeMap, VecDeque},
    convert::Infallible,
    mem,
    ops::Range,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use apogee_common::{QueueId, QueueOffset};
use apogee_remoting::{
    client::Call,
    protocol::code::{COPY_MESSAGES, OPEN_LINK},
};
use apogee_store::{Inlet, Lane, Pin, Step, Stream, Topic};
use futures_util::{
    StreamExt,
    stream::{FuturesOrdered, FuturesUnordered},
};
use tokio::time::{Instant, sleep_until};

use crate::{
    Fault, Link,
    batch::{Batch, Reader, Stretch},
    link::BackOff,
    origins::Epochs,
    pins::LANES,
    places,
    remote::Line,
    wire::{self, Open, Opened, Part},
};

/// Full ones make 64 MiB, which is what a broker takes from one connection before it answers.
const MAX_IN_FLIGHT: usize = 256;
/// After a small batch, so that a steady trickle shares requests.
const LINGER: Duration = Duration::from_millis(1);
const SAVE_GAP: Duration = Duration::from_millis(10);
/// An idle feed asks this often whether the remote is there, and still has all.
const QUIET: Duration = Duration::from_secs(2);

pub struct Feed {
    pub link: Arc<Link>,
    pub journal: Arc<Topic>,
    pub broker: String,
    pub pins: Vec<(QueueId, Pin)>,
}

/// What a feed keeps from one try to the next.
struct Tries {
    count: usize,
    /// So that a refusal costs no new connection.
    line: Option<Arc<Line>>,
    /// If they have moved, the last try got some messages through.
    inlets: Vec<Inlet>,
    back_off: BackOff,
}

/// One connection's worth of a feed.
struct Flow<'a> {
    feed: &'a Feed,
    line: &'a Line,
    ready: VecDeque<Reader>,
    /// Where each lane will be there, as a part that brings nothing.
    marks: BTreeMap<Stream, Part>,
    /// What the remote has stored, and the log here does not say yet.
    unsaved: BTreeMap<Stream, Range<QueueOffset>>,
    send_at: Instant,
}

async fn until(time: Instant) {
    // A timer would wait for the next millisecond.
    if time > Instant::now() {
        sleep_until(time).await;
    }
}

impl Feed {
    /// Returns once any of its queues is pinned elsewhere.
    pub async fn run(self) {
        let (queues, feed) = (Vec::from_iter(self.pins.iter().map(|it| it.0)), Arc::new(self));
        let mut tries =
            Tries { count: 0, line: None, inlets: Vec::new(), back_off: BackOff::new() };
        while let Err(fault) = feed.attempt(&mut tries, &queues).await {
            feed.link.owner.failed(&queues, &fault);
            tries.back_off.pause().await;
            tries.count += 1;
        }
    }

    async fn attempt(
        self: &Arc<Self>,
        Tries { count, line, inlets, back_off }: &mut Tries,
        queues: &[QueueId],
    ) -> Result<(), Fault> {
        let (link, feed) = (&self.link, self.clone());
        let line = line.insert(link.remote.line(&self.broker).await?);
        let open = Open { create: Some(link.remote_settings()), source: Some(link.source) };
        let opened: Opened = line.ask(OPEN_LINK, &link.header, &wire::encode(&open, &[])).await?;
        if mem::replace(inlets, opened.inlets.clone()) != opened.inlets {
            *back_off = BackOff::new();
        }
        let mut readers = link.blocking(move |_| feed.resume(&opened.inlets)).await?;
        let closed =
            readers.as_chunks().0.iter().filter(|[it, _]| Some(it.target.0) >= opened.queues);
        let closed = Vec::from_iter(
            closed.map(|lanes @ [it, _]| (it.stream.queue, lanes.each_ref().map(|it| it.next))),
        );
        if !closed.is_empty() {
            return link.pin(closed).await.map(drop);
        }
        // A full quota there refuses a part and all after it. It must not hold up recalls, nor
        // always the same queues.
        readers.rotate_left(*count % queues.len().max(1) * LANES.len());
        readers.sort_by_key(|it| it.stream.lane != Lane::Timers);
        link.owner.connected(queues);
        link.openings.fetch_add(1, Ordering::Relaxed);
        let marks = readers
            .iter()
            .filter_map(|it| Some((it.stream, mark(it.stream, it.target, it.after?))));
        let (marks, unsaved, send_at) = (marks.collect(), BTreeMap::new(), Instant::now());
        let flow = Flow { feed: self, line, ready: readers.into(), marks, unsaved, send_at };
        flow.run(back_off).await.map(|never| match never {})
    }

    /// Both lanes of each queue, where the remote says that they are. May block.
    fn resume(&self, inlets: &[Inlet]) -> Result<Vec<Reader>, Fault> {
        let (link, epochs) = (&self.link, Epochs::of(&self.link.store));
        let inlets = BTreeMap::from_iter(inlets.iter().map(|it| ((it.stream, it.queue), it.last)));
        let (mut readers, mut acks) = (Vec::new(), Vec::new());
        for (id, pin) in &self.pins {
            for (lane, from) in LANES.into_iter().zip(pin.from) {
                let (topic, queue) = link.lane(&self.journal, *id, lane)?;
                let stream = Stream { source: link.source, queue: *id, lane };
                let (after, left) = (
                    inlets.get(&(stream, pin.queue)).copied(),
                    places::first_left(queue, &link.name),
                );
                let reached =
                    after.map(|last| epochs.after(&link.store, queue, last)).transpose()?;
                // A remote that has lost messages gets them again, as far as they are still here.
                let next = reached.map_or(from, |reached| reached.unwrap_or(left).max(from));
                // Timers that have left the journal then count as missed, and travel when they fire.
                let is_lost = after.is_none() && from == QueueOffset(0) && lane == Lane::Timers;
                if is_lost && places::progress(queue, &link.name).is_some() {
                    acks.push(places::step(&link.name, &topic.name, queue, Step::Forget));
                }
                if next > left {
                    acks.push(places::ack(
                        &link.name,
                        &topic.name,
                        queue,
                        acked(stream, left..next),
                    ));
                }
                readers.push(Reader::new(queue.clone(), stream, (pin.queue, from), next, after));
            }
        }
        Ok(link.write(&acks).map(|()| readers)?)
    }
}

fn mark(stream: Stream, queue: QueueId, last: apogee_store::Serial) -> Part {
    Part { stream, queue, after: Some(last), last, records: 0, timings: Vec::new() }
}

/// What a journal lost uncopied stays unacked, for [`Link::missed`].
fn acked(stream: Stream, offsets: Range<QueueOffset>) -> Range<QueueOffset> {
    if stream.lane == Lane::Timers { offsets } else { QueueOffset(0)..offsets.end }
}

impl Flow<'_> {
    async fn run(mut self, back_off: &mut BackOff) -> Result<Infallible, Fault> {
        let (link, line) = (&self.feed.link, self.line);
        let wait = async |reader: Reader| {
            link.store.arrival(&reader.queue, reader.next).await;
            reader
        };
        let finish =
            async |call, stretches: Vec<Stretch>| line.finish(call).await.map(|_| stretches);
        let (mut idle, mut flying) = (FuturesUnordered::new(), FuturesOrdered::new());
        // A remote that refuses the first batch is spared the rest.
        let (mut window, mut saved_at, mut answered_at) = (1, Instant::now(), Instant::now());
        loop {
            tokio::select! {
                biased;
                Some(stretches) = flying.next() => {
                    self.note(stretches?);
                    (window, *back_off, answered_at) = (MAX_IN_FLIGHT, BackOff::new(), Instant::now());
                }
                fault = line.closed() => return Err(fault),
                () = until(saved_at + SAVE_GAP), if !self.unsaved.is_empty() => {
                    self.save()?;
                    saved_at = Instant::now();
                }
                Some(reader) = idle.next() => self.ready.push_back(reader),
                () = until(self.send_at), if !self.ready.is_empty() && flying.len() < window => {
                    let (sent, served) = self.send().await?;
                    flying.extend(sent.map(|(call, stretches)| finish(call, stretches)));
                    idle.extend(served.into_iter().map(&wait));
                }
                () = until(answered_at + QUIET), if flying.is_empty() => {
                    let body = wire::encode(&Vec::from_iter(self.marks.values()), &[]);
                    flying.push_back(finish(line.start(COPY_MESSAGES, &link.header, &body).await?, Vec::new()));
                }
            }
        }
    }

    /// Also returns the readers that had their turn.
    async fn send(&mut self) -> Result<(Option<(Call, Vec<Stretch>)>, Vec<Reader>), Fault> {
        let (link, journal) = (&self.feed.link, self.feed.journal.clone());
        let _making = self.line.making.acquire().await;
        let allowed = match link.owner.allowance() {
            Ok(allowed) => allowed,
            Err(pause) => {
                self.send_at = Instant::now() + pause;
                return Ok((None, Vec::new()));
            }
        };
        let mut ready = mem::take(&mut self.ready);
        let read = link
            .blocking(move |link| Ok((Batch::read(link, &journal, &mut ready, allowed)?, ready)));
        let (batch, served);
        ((batch, served), self.ready) = read.await?;
        // A message may already fit a schema that the remote lacks.
        if !link.owner.stands_by(&link.plan) || served.iter().any(|it| it.queue.is_retired()) {
            return Err(Fault::Superseded);
        }
        if batch.parts.is_empty() {
            return Ok((None, served));
        }
        if !batch.strays.is_empty() {
            link.recall_from_others(&self.feed.broker, &batch.strays).await?;
        }
        link.owner.charge(batch.sent);
        self.marks
            .extend(batch.parts.iter().map(|it| (it.stream, mark(it.stream, it.queue, it.last))));
        let call = self.line.start(COPY_MESSAGES, &link.header, &batch.body).await?;
        self.send_at = Instant::now() + if batch.is_full() { Duration::ZERO } else { LINGER };
        Ok((Some((call, batch.stretches)), served))
    }

    fn note(&mut self, stretches: Vec<Stretch>) {
        for Stretch { stream, offsets, sent } in stretches {
            self.feed.link.owner.copied(stream.queue, sent);
            self.unsaved.entry(stream).or_insert(offsets.clone()).end = offsets.end;
        }
    }

    fn save(&mut self) -> Result<(), Fault> {
        let Feed { link, journal, .. } = self.feed;
        let acks = mem::take(&mut self.unsaved).into_iter().map(|(stream, offsets)| {
            let (topic, queue) = link.lane(journal, stream.queue, stream.lane)?;
            Ok(places::ack(&link.name, &topic.name, queue, acked(stream, offsets)))
        });
        Ok(link.write(&acks.collect::<Result<Vec<_>, Fault>>()?)?)
    }
}
