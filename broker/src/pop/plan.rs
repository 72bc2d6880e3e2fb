//! Which messages of a queue a pop may take. It reads no clock and changes nothing.

use std::ops::Range;

use apogee_common::{QueueOffset, Timestamp};
use apogee_store::{Cursor, Lease, Leases};

/// What decides, apart from the group's cursor.
#[derive(Clone, Copy)]
pub struct Terms<'a> {
    pub now: Timestamp,
    /// The end of the queue.
    pub end: QueueOffset,
    pub room: u64,
    pub max_retries: i32,
    /// `Some` for an ordered pop.
    pub attempt: Option<&'a str>,
}

#[derive(Debug, Default, PartialEq)]
pub struct Plan {
    /// Messages to deliver again, each with the number that this delivery will have.
    pub again: Vec<(Range<QueueOffset>, u32)>,
    /// Where the messages start that were never delivered, if there is room for any.
    pub fresh: Option<QueueOffset>,
    /// Whether some have had their last delivery, and are yet to be dead-lettered.
    pub has_dead: bool,
}

pub fn is_last(lease: &Lease, max_retries: i32) -> bool {
    i64::from(lease.deliveries) > i64::from(max_retries)
}

impl Plan {
    pub fn is_empty(&self) -> bool {
        self.again.is_empty() && self.fresh.is_none()
    }

    /// `None` if the group has no place on the queue yet.
    pub fn new(cursor: &Cursor, terms: Terms<'_>) -> Option<Self> {
        let (progress, mut plan) = (cursor.progress.as_ref()?, Self::default());
        let room = match (&cursor.leases, terms.attempt) {
            (None, _) => terms.room,
            (Some(leases), None) => plan.any_order(leases, terms),
            (Some(leases), Some(attempt)) => plan.in_order(leases, attempt, terms),
        };
        let next = cursor.leases.as_ref().map(Leases::next).unwrap_or_default();
        let fresh = progress.unacked_from(next.max(progress.floor())).start;
        plan.fresh = Some(fresh).filter(|&fresh| room > 0 && fresh < terms.end);
        Some(plan)
    }

    /// This and the next return the room that is left for new messages.
    fn any_order(&mut self, leases: &Leases, terms: Terms<'_>) -> u64 {
        let ended = leases.by_time().take_while(|(_, lease)| lease.hidden_until < terms.now);
        self.fill(ended, terms, 1)
    }

    /// A queue goes to one pop at a time. That pop's own retry gets the same messages.
    fn in_order(&mut self, leases: &Leases, attempt: &str, terms: Terms<'_>) -> u64 {
        let Some((_, latest)) = leases.by_time().next_back() else { return terms.room };
        if latest.hidden_until < terms.now {
            let room = self.fill(leases.by_offset(), terms, 1);
            if !self.has_dead {
                return room;
            }
            self.again.clear();
        } else if !attempt.is_empty() {
            let is_own = |(_, lease): &(_, &Lease)| lease.attempt.as_deref() == Some(attempt);
            self.fill(leases.by_offset().take_while(is_own), terms, 0);
        }
        0
    }

    fn fill<'a>(
        &mut self,
        leases: impl Iterator<Item = (Range<QueueOffset>, &'a Lease)>,
        terms: Terms<'_>,
        added: u32,
    ) -> u64 {
        let mut room = terms.room;
        for (range, lease) in leases {
            if room == 0 {
                break;
            } else if added > 0 && is_last(lease, terms.max_retries) {
                self.has_dead = true;
            } else {
                let range = range.start..range.end.min(range.start + room);
                room -= range.end - range.start;
                self.again.push((range, lease.deliveries.saturating_add(added)));
            }
        }
        room
    }
}
