//! What a queue remembers of one group.

use apogee_common::{QueueOffset, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Leases, Progress, Step};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cursor {
    pub progress: Option<Progress>,
    pub lock: Option<Lock>,
    /// When the floor was last committed or reset. A slave's commit counts only if it is later.
    pub committed_at: Timestamp,
    /// From the group's first pop on. This and the rest have their own place in a checkpoint's row.
    #[serde(skip)]
    pub leases: Option<Leases>,
    /// Whether an operator has moved the floor, and the group's consumer has yet to follow.
    #[serde(skip)]
    pub is_moved: bool,
    /// A policy has taken the messages before this from the group. Only a reset brings them back.
    #[serde(skip)]
    pub skipped_to: QueueOffset,
}

/// The client that consumes a queue in order. When its lease ends is not the store's business.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lock {
    pub client: String,
    pub since: Timestamp,
}

impl Cursor {
    pub fn floor(&self) -> Option<QueueOffset> {
        self.progress.as_ref().map(Progress::floor)
    }

    /// Returns whether consumers that wait on the queue should look again.
    pub(super) fn apply(&mut self, step: Step, time: Timestamp) -> bool {
        match step {
            Step::Commit(floor) => {
                let (progress, floor) =
                    (self.progress.get_or_insert_default(), floor.max(self.skipped_to));
                // Going back starts afresh, and a group that has passed all its leases is pulling.
                self.leases.take_if(|leases| floor < progress.floor() || floor >= leases.next());
                progress.commit(floor);
                self.committed_at = time;
                return self.release(QueueOffset(0)..floor);
            }
            Step::Ack(range) => {
                self.progress.get_or_insert_default().ack(range.clone());
                return self.release(range);
            }
            Step::Pass(range) => {
                self.progress.get_or_insert_default().pass(range.clone());
                return self.release(range);
            }
            Step::Skip(to) => {
                self.skipped_to = self.skipped_to.max(to);
                return self.apply(Step::Ack(QueueOffset(0)..to), time);
            }
            Step::Lend(range, lease) => {
                // A pop has no place of its own, so it always follows the floor.
                self.is_moved = false;
                return self.leases.get_or_insert_default().lend(range, lease);
            }
            Step::Reset(floor) => {
                (self.progress, self.committed_at) = (Some(Progress::at(floor)), time);
                self.skipped_to = QueueOffset(0);
                self.leases = self.leases.take().map(|_| Leases::default());
                return true;
            }
            Step::Moved(is_moved) => {
                self.is_moved = is_moved;
                return is_moved;
            }
            Step::Lock(client) => self.lock = Some(Lock { client, since: time }),
            Step::Unlock => self.lock = None,
            Step::Forget => *self = Self::default(),
        }
        false
    }

    /// Returns whether that may have unblocked an ordered pop.
    fn release(&mut self, range: std::ops::Range<QueueOffset>) -> bool {
        let released = self.leases.as_mut().and_then(|leases| leases.release(range));
        released.is_some_and(|lease| lease.attempt.is_some())
    }
}
