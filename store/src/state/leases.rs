//! The messages of one queue that a group has popped and not acked.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    sync::Arc,
};

use apogee_common::{QueueOffset, Timestamp};
use serde::{Deserialize, Serialize};

/// The latest delivery of a message.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lease {
    /// Clients return it with their ack, so it tells this delivery from earlier ones.
    pub popped_at: Timestamp,
    /// After this the message may be delivered again.
    pub hidden_until: Timestamp,
    pub deliveries: u32,
    pub holder: Arc<str>,
    /// For an ordered pop: its attempt id, which may be empty.
    pub attempt: Option<Arc<str>>,
}

/// Every message before `next` is either leased or acked.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Leases {
    next: QueueOffset,
    /// By the start of each range, with its end. No two overlap.
    ranges: BTreeMap<QueueOffset, (QueueOffset, Lease)>,
    /// When each range's lease ends, with its start.
    ends: BTreeSet<(Timestamp, QueueOffset)>,
}

impl Leases {
    /// The offset after the last that was ever lent.
    pub fn next(&self) -> QueueOffset {
        self.next
    }

    pub fn get(&self, offset: QueueOffset) -> Option<&Lease> {
        let (_, (end, lease)) = self.ranges.range(..=offset).next_back()?;
        (offset < *end).then_some(lease)
    }

    pub fn by_offset(&self) -> impl Iterator<Item = (Range<QueueOffset>, &Lease)> {
        self.ranges.iter().map(|(&start, (end, lease))| (start..*end, lease))
    }

    /// The first to end comes first.
    pub fn by_time(&self) -> impl DoubleEndedIterator<Item = (Range<QueueOffset>, &Lease)> {
        let range = |(_, start): &(_, QueueOffset)| {
            self.ranges.get(start).map(|(end, lease)| (*start..*end, lease))
        };
        self.ends.iter().filter_map(range)
    }

    /// Returns whether that took the place of another lease.
    pub(crate) fn lend(&mut self, range: Range<QueueOffset>, lease: Lease) -> bool {
        let replaced = self.release(range.clone()).is_some();
        self.next = self.next.max(range.end);
        self.insert(range, lease);
        replaced
    }

    /// Ends the leases on `range`, and returns one of them.
    pub(crate) fn release(&mut self, range: Range<QueueOffset>) -> Option<Lease> {
        let mut released = None;
        while !range.is_empty()
            && let Some((&start, &(end, _))) = self.ranges.range(..range.end).next_back()
            && end > range.start
            && let Some((_, lease)) = self.ranges.remove(&start)
        {
            self.ends.remove(&(lease.hidden_until, start));
            for rest in [start..range.start, range.end..end].into_iter().filter(|it| !it.is_empty())
            {
                self.insert(rest, lease.clone());
            }
            released = Some(lease);
        }
        released
    }

    fn insert(&mut self, range: Range<QueueOffset>, lease: Lease) {
        if !range.is_empty() {
            self.ends.insert((lease.hidden_until, range.start));
            self.ranges.insert(range.start, (range.end, lease));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_a_lease_per_message() {
        const LEN: u64 = 40;
        let mut random = fastrand::Rng::with_seed(2);
        let (mut leases, mut model) = (Leases::default(), vec![None; LEN as usize]);
        for step in 0..10_000 {
            let start = random.u64(..LEN);
            let end = (start + random.u64(..6)).min(LEN);
            let lease = random.bool().then(|| Lease {
                popped_at: Timestamp(step),
                hidden_until: Timestamp(random.u64(..9)),
                deliveries: 1,
                holder: "c".into(),
                attempt: None,
            });
            let range = QueueOffset(start)..QueueOffset(end);
            let overlapped = match lease.clone() {
                Some(lease) => leases.lend(range, lease),
                None => leases.release(range).is_some(),
            };
            let covered = &mut model[start as usize..end as usize];
            assert_eq!(overlapped, covered.iter().any(Option::is_some));
            covered.fill(lease);
            let found: Vec<_> = (0..LEN).map(|n| leases.get(QueueOffset(n)).cloned()).collect();
            assert_eq!(found, model);
            assert!(leases.by_time().map(|(_, lease)| lease.hidden_until).is_sorted());
            assert_eq!(leases.ends.len(), leases.by_offset().count());
        }
    }
}
