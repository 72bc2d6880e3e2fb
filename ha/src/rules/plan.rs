//! Where two logs part, and what a follower does about it.

use apogee_common::LogOffset;
use apogee_remoting::protocol::roster::Tip;
use apogee_store::Epoch;
use serde::{Deserialize, Serialize};

/// As much of a log as it takes to compare it with another.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outline {
    pub log_id: String,
    pub segment_len: u64,
    pub epochs: Vec<Epoch>,
    /// What is before this has expired.
    pub start: LogOffset,
    /// The log cannot be cut before this.
    pub checkpoint: LogOffset,
    pub end: LogOffset,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Plan {
    /// Cut whatever follows this offset, and copy from there.
    Follow(LogOffset),
    /// Take on the other's log id, and copy all of it.
    Adopt,
    /// Set the data aside, and start from the other's checkpoint.
    Seed,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error(
    "it has log {theirs} and this broker has log {own}, so one of them has the wrong brokerName or \
     storePathRootDir; nothing was changed here. Empty the directory whose data is not wanted"
)]
pub struct Mismatch {
    pub own: String,
    pub theirs: String,
}

impl Outline {
    pub fn tip(&self) -> Tip {
        Tip { epoch: self.epochs.last().map_or(0, |epoch| epoch.number), end: self.end }
    }

    pub fn is_empty(&self) -> bool {
        self.end == LogOffset(0)
    }

    /// How this log becomes a copy of `source`.
    pub fn plan(&self, source: &Self) -> Result<Plan, Mismatch> {
        let is_same_log = self.log_id == source.log_id;
        if !is_same_log && !self.is_empty() {
            return Err(Mismatch { own: self.log_id.clone(), theirs: source.log_id.clone() });
        }
        let shared = self.shared_with(source);
        let can_go_on = shared >= self.checkpoint.max(source.start);
        Ok(match can_go_on && self.segment_len == source.segment_len {
            false => Plan::Seed,
            true if is_same_log => Plan::Follow(shared),
            true => Plan::Adopt,
        })
    }

    /// Whether a master with a fixed role, when it starts, should first copy this slave's log. One
    /// that lacks an epoch of the master's is on a branch that was given up, however long it is.
    pub fn is_ahead_of(&self, master: &Self) -> bool {
        (master.is_empty() || self.log_id == master.log_id)
            && self.epochs.starts_with(&master.epochs)
            && self.tip() > master.tip()
    }

    /// Where the last epoch that both have ends in the shorter of the two.
    fn shared_with(&self, other: &Self) -> LogOffset {
        let count = self.epochs.iter().zip(&other.epochs).take_while(|(a, b)| a == b).count();
        let end = |log: &Self| log.epochs.get(count).map_or(log.end, |next| next.start);
        end(self).min(end(other))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Epochs are given as their ids and starts.
    fn log(epochs: &[(u64, u64)], checkpoint: u64, end: u64) -> Outline {
        let epoch = |(&(id, start), number)| Epoch { number, id, start: LogOffset(start) };
        Outline {
            log_id: "log".into(),
            segment_len: 4096,
            epochs: epochs.iter().zip(1..).map(epoch).collect(),
            start: LogOffset(0),
            checkpoint: LogOffset(checkpoint),
            end: LogOffset(end),
        }
    }

    #[test]
    fn a_follower_goes_on_from_the_last_record_that_both_have() {
        let master = log(&[(1, 0), (2, 50)], 0, 90);
        for (own, plan) in [
            (log(&[(1, 0)], 0, 30), Plan::Follow(LogOffset(30))),
            (log(&[(1, 0)], 50, 70), Plan::Follow(LogOffset(50))),
            (log(&[(1, 0), (2, 50)], 0, 99), Plan::Follow(LogOffset(90))),
            // Two masters opened the same number at the same offset.
            (log(&[(1, 0), (3, 50)], 0, 70), Plan::Follow(LogOffset(50))),
            (log(&[(1, 0), (3, 40)], 0, 70), Plan::Follow(LogOffset(40))),
            (log(&[(1, 0)], 60, 70), Plan::Seed),
        ] {
            assert_eq!(own.plan(&master), Ok(plan), "{own:?}");
        }
    }

    #[test]
    fn a_slave_on_another_branch_is_not_ahead() {
        let master = log(&[(1, 0), (2, 50)], 0, 60);
        assert!(log(&[(1, 0), (2, 50)], 0, 70).is_ahead_of(&master));
        assert!(log(&[(1, 0), (2, 50), (3, 55)], 0, 58).is_ahead_of(&master));
        assert!(!log(&[(1, 0), (4, 70), (5, 80)], 0, 90).is_ahead_of(&master));
    }

    #[test]
    fn only_an_empty_log_takes_on_another_id() {
        let master = log(&[(1, 0)], 0, 90);
        let other = |end| Outline { log_id: "other".into(), ..log(&[], 0, end) };
        assert_eq!(other(0).plan(&master), Ok(Plan::Adopt));
        assert_eq!(Outline { segment_len: 8192, ..other(0) }.plan(&master), Ok(Plan::Seed));
        assert_eq!(
            other(0).plan(&Outline { start: LogOffset(9), ..master.clone() }),
            Ok(Plan::Seed)
        );
        assert!(other(1).plan(&master).is_err());
        assert!(master.is_ahead_of(&other(0)) && !master.is_ahead_of(&other(1)));
    }
}
