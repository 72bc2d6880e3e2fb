//! Finding where the messages end that are too old, or too many.

use std::{ops::Range, sync::Arc, time::Duration};

use apogee_common::{LogOffset, QueueOffset, Timestamp};
use apogee_store::{Edge, Entry, Queue, ReadError, Store, Wait};

/// The first message from `from` on that is younger than `age`.
pub fn first_younger(
    store: &Store,
    queue: &Queue,
    from: QueueOffset,
    age: Duration,
    wait: Wait,
) -> Result<QueueOffset, ReadError> {
    let (span, now) = (store.span(queue), Timestamp::now());
    let is_old = |entry: &Entry| entry.stored_at + age.as_millis() as u64 <= now;
    if !span.contains(&from) || !is_old(&store.entry_at(queue, from, wait)?) {
        return Ok(from);
    }
    match wait {
        Wait::Never => Err(ReadError::WouldBlock),
        Wait::ForDisk => store.search_in(queue, from..span.end, is_old),
    }
}

/// The fewest of the oldest messages of some queues without which the rest fits into a limit.
pub struct Cut<'a> {
    /// Each with where it started and where it ended.
    queues: Vec<(&'a Arc<Queue>, QueueOffset, Edge)>,
    /// Cutting each at the end of its range is enough. Cutting each at the start is one too few.
    ranges: Vec<Range<QueueOffset>>,
}

impl<'a> Cut<'a> {
    /// `size` measures a queue from an offset to its end. May block.
    pub fn new(
        store: &Store,
        starts: impl Iterator<Item = (&'a Arc<Queue>, QueueOffset)>,
        limit: u64,
        size: impl Fn(&Queue, QueueOffset, Edge) -> Result<u64, ReadError>,
    ) -> Result<Self, ReadError> {
        let mut queues = Vec::new();
        for (queue, from) in starts {
            let span = store.span(queue);
            let end = store.edge(queue, span.end)?;
            queues.push((queue, from.max(span.start).min(end.offset), end));
        }
        let fits = |cuts: &[QueueOffset]| {
            let sizes = queues.iter().zip(cuts).map(|(&(queue, _, end), &at)| size(queue, at, end));
            sizes.sum::<Result<u64, _>>().map(|total| total <= limit)
        };
        let starts = Vec::from_iter(queues.iter().map(|it| it.1));
        let is_needed = !fits(&starts)?;
        let range =
            |&(_, from, end): &(_, _, Edge)| from..if is_needed { end.offset } else { from };
        let mut ranges = Vec::from_iter(queues.iter().map(range));
        // The log orders the messages of all queues, so the cut is a place in it.
        let mut places = 0..store.positions().appended.0;
        while !places.is_empty() && ranges.iter().map(|it| it.end - it.start).sum::<u64>() > 1 {
            let middle = places.start.midpoint(places.end);
            let cuts = queues.iter().zip(&ranges).map(|((queue, ..), range)| {
                store.search_in(queue, range.clone(), |entry| entry.log_offset < LogOffset(middle))
            });
            let cuts = cuts.collect::<Result<Vec<_>, _>>()?;
            let is_enough = fits(&cuts)?;
            places = if is_enough { places.start..middle } else { middle + 1..places.end };
            for (range, at) in ranges.iter_mut().zip(cuts) {
                *range = if is_enough { range.start..at } else { at..range.end };
            }
        }
        Ok(Self { queues, ranges })
    }

    /// Each queue, with where it started and where to cut it.
    pub fn whole(self) -> impl Iterator<Item = (&'a Arc<Queue>, QueueOffset, QueueOffset)> {
        self.at(|range| range.end)
    }

    /// The same, but a message that is larger than the limit stays until the next comes.
    pub fn sparing_the_newest(
        self,
    ) -> impl Iterator<Item = (&'a Arc<Queue>, QueueOffset, QueueOffset)> {
        let takes_all =
            self.queues.iter().zip(&self.ranges).all(|(it, range)| range.end == it.2.offset);
        self.at(move |range| if takes_all { range.start } else { range.end })
    }

    fn at(
        self,
        pick: impl Fn(Range<QueueOffset>) -> QueueOffset,
    ) -> impl Iterator<Item = (&'a Arc<Queue>, QueueOffset, QueueOffset)> {
        self.queues
            .into_iter()
            .zip(self.ranges)
            .map(move |((queue, from, _), it)| (queue, from, pick(it)))
    }
}
