//! How far a group has come on one queue.

use std::{collections::BTreeMap, ops::Range};

use apogee_common::QueueOffset;
use serde::{Deserialize, Serialize};

/// Everything below a floor is done, and so are some ranges above it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Progress {
    floor: QueueOffset,
    /// Start to end. They neither overlap nor touch, and none starts below the floor.
    acked: BTreeMap<QueueOffset, QueueOffset>,
}

impl Progress {
    pub(crate) fn at(floor: QueueOffset) -> Self {
        Self { floor, acked: BTreeMap::new() }
    }

    /// The next message that the group will read.
    pub fn floor(&self) -> QueueOffset {
        self.floor
    }

    pub fn acked(&self) -> impl Iterator<Item = Range<QueueOffset>> {
        self.acked.iter().map(|(&start, &end)| start..end)
    }

    #[inline]
    pub fn is_acked(&self, offset: QueueOffset) -> bool {
        offset < self.floor || self.unacked_from(offset).start != offset
    }

    /// How many of the messages in `range` are not done.
    pub fn unacked_in(&self, range: Range<QueueOffset>) -> u64 {
        let start = range.start.max(self.floor);
        let acked =
            self.acked.range(..range.end).map(|(&from, &to)| to.min(range.end) - from.max(start));
        (range.end - start) - acked.sum::<u64>()
    }

    /// The first run of messages from `from` on that a pull delivers. A pull below the floor is
    /// a client that seeks, and is served in full.
    pub fn unacked_from(&self, from: QueueOffset) -> Range<QueueOffset> {
        let no_end = QueueOffset(u64::MAX);
        if from < self.floor {
            return from..no_end;
        }
        let start = self.acked.range(..=from).next_back().map_or(from, |(_, &end)| end.max(from));
        start..self.acked.range(start..).next().map_or(no_end, |(&next, _)| next)
    }

    /// A client's own word on where it is. Going back means that it wants everything again.
    pub(crate) fn commit(&mut self, floor: QueueOffset) {
        if floor < self.floor {
            self.acked.clear();
        }
        let passed = self.acked.extract_if(..floor, |_, _| true).last();
        // The rest of a range stays a range: were the floor to jump over it, the client's next
        // commit of the same offset would look like going back.
        self.acked.extend(passed.map(|(_, end)| (floor, end)).filter(|&(_, end)| end > floor));
        self.floor = floor;
    }

    pub(crate) fn ack(&mut self, range: Range<QueueOffset>) {
        match self.joined(range) {
            Some(Range { start, end }) if start == self.floor => self.floor = end,
            range => self.acked.extend(range.map(|it| (it.start, it.end))),
        }
    }

    /// The same, but the floor stays.
    pub(crate) fn pass(&mut self, range: Range<QueueOffset>) {
        let range = self.joined(range);
        self.acked.extend(range.map(|it| (it.start, it.end)));
    }

    /// Takes out the ranges that touch this one, and returns all as one.
    fn joined(&mut self, range: Range<QueueOffset>) -> Option<Range<QueueOffset>> {
        let (mut start, mut end) = (range.start.max(self.floor), range.end);
        if start >= end {
            return None;
        }
        if let Some((&before, _)) =
            self.acked.range(..start).next_back().filter(|(_, e)| **e >= start)
        {
            start = before;
        }
        end =
            self.acked.extract_if(start..=end, |_, _| true).last().map_or(end, |(_, e)| e.max(end));
        Some(start..end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_a_flag_per_message() {
        const LEN: u64 = 48;
        let mut random = fastrand::Rng::with_seed(1);
        let (mut progress, mut done) = (Progress::default(), [false; LEN as usize + 1]);
        for _ in 0..20_000 {
            let start = random.u64(..LEN);
            if random.u8(..8) == 0 {
                if start < progress.floor.0 {
                    done.fill(false);
                }
                done[..start as usize].fill(true);
                progress.commit(QueueOffset(start));
                assert_eq!(progress.floor.0, start);
            } else {
                let end = (start + random.u64(..4)).min(LEN);
                done[start as usize..end as usize].fill(true);
                let step = if random.bool() { Progress::ack } else { Progress::pass };
                step(&mut progress, QueueOffset(start)..QueueOffset(end));
            }
            assert!(done[..progress.floor.0 as usize].iter().all(|&done| done));
            for from in progress.floor.0..LEN {
                let start = (from..).find(|&at| !done[at as usize]).unwrap();
                let end = (start..LEN).find(|&at| done[at as usize]).unwrap_or(u64::MAX);
                let left = done[from as usize..LEN as usize - 1].iter().filter(|&&done| !done);
                let range = QueueOffset(from)..QueueOffset(LEN - 1);
                assert_eq!(progress.unacked_in(range), left.count() as u64);
                let run = progress.unacked_from(QueueOffset(from));
                assert_eq!(run, QueueOffset(start)..QueueOffset(end));
            }
        }
    }

    #[test]
    fn a_pull_below_the_floor_skips_nothing() {
        let mut progress = Progress::at(QueueOffset(5));
        progress.ack(QueueOffset(7)..QueueOffset(9));
        assert_eq!(progress.unacked_from(QueueOffset(4)), QueueOffset(4)..QueueOffset(u64::MAX));
    }
}
