//! A group's progress, carried over to another cluster.
//!
//! Offsets differ there, so progress travels as *claims* on messages by their origins. Claims only
//! ever add acks, so one that is late, lost or repeated can never make a group skip a message.
//!
//! - `claims`: what a stretch of a queue is known by.
//! - `owings`: which passed messages are not consumed after all.
//! - `tell`, `hear`: the two ends.

mod claims;
mod hear;
mod owings;
mod tell;

use std::ops::Range;

use apogee_common::QueueOffset;
use apogee_store::Progress;
pub use hear::hear;
pub(crate) use tell::Teller;

/// In order, and apart.
type Ranges = Vec<Range<QueueOffset>>;

fn acked(progress: &Progress) -> Ranges {
    [QueueOffset(0)..progress.floor()].into_iter().chain(progress.acked()).collect()
}

fn without(ranges: Ranges, removed: &[Range<QueueOffset>]) -> Ranges {
    let mut left = Ranges::new();
    for Range { mut start, end } in ranges {
        let first = removed.partition_point(|it| it.end <= start);
        for gap in removed[first..].iter().take_while(|it| it.start < end) {
            left.push(start..gap.start);
            start = gap.end;
        }
        left.push(start..end);
    }
    left.retain(|range| !range.is_empty());
    left
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_left_agrees_with_a_flag_per_message() {
        let ranges = |bits: u32| {
            let offsets = Vec::from_iter((0..7).filter(|n| bits >> n & 1 == 1));
            let runs = offsets.chunk_by(|a, b| a + 1 == *b);
            Vec::from_iter(runs.map(|run| QueueOffset(run[0])..QueueOffset(run[run.len() - 1] + 1)))
        };
        for (all, removed) in (0..128).flat_map(|a| (0..128).map(move |b| (a, b))) {
            assert_eq!(without(ranges(all), &ranges(removed)), ranges(all & !removed));
        }
    }
}
