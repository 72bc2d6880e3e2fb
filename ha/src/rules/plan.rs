//! Where two logs part, and what a follower does about it.

use apogee_common::LogOffset;
use apogee_remoting::protocol::roster::Tip;
use apogee_store::{Epoch, Inherited};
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
    /// It travels in a message of its own.
    #[serde(skip)]
    pub inherited: Option<Inherited>,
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
pub enum Mismatch {
    #[error(
        "it has log {theirs} and this broker has log {own}, so one of them has the wrong brokerName or \
         storePathRootDir; nothing was changed here. Empty the directory whose data is not wanted"
    )]
    Log { own: String, theirs: String },
    #[error(
        "RocketMQ left {0} bytes of log here that the master lacks; nothing was changed here. See them \
         with mqadmin inspectStore --dump, then empty this broker's directory"
    )]
    Surplus(u64),
}

impl Outline {
    pub fn tip(&self) -> Tip {
        Tip { epoch: self.epochs.last().map_or(0, |epoch| epoch.number), end: self.end }
    }

    pub fn is_empty(&self) -> bool {
        self.end == LogOffset(0)
    }

    /// Whether it is all RocketMQ's, so that its id says nothing yet.
    fn is_just_inherited(&self) -> bool {
        self.inherited.is_some() && self.epochs.is_empty()
    }

    /// Its segments, if `source` can tell whether they are its own too. A seed then need not bring them.
    pub fn reusable_for(&self, source: &Self) -> Option<Inherited> {
        let is_alike = self.segment_len == source.segment_len && source.inherited.is_some();
        let own = self.inherited.filter(|_| is_alike && self.is_just_inherited());
        own.filter(|own| (source.start..own.end).contains(&own.last))
    }

    /// How this log becomes a copy of `source`.
    pub fn plan(&self, source: &Self) -> Result<Plan, Mismatch> {
        let is_same_log = self.log_id == source.log_id;
        match source.inherited.filter(|_| !is_same_log && self.is_just_inherited()) {
            Some(theirs) if theirs.end < self.end => {
                return Err(Mismatch::Surplus(self.end - theirs.end));
            }
            Some(_) => return Ok(Plan::Seed),
            None if is_same_log || self.is_empty() => {}
            None => {
                return Err(Mismatch::Log {
                    own: self.log_id.clone(),
                    theirs: source.log_id.clone(),
                });
            }
        }
        let shared = self.shared_with(source);
        let can_go_on = shared >= self.checkpoint.max(source.start);
        Ok(match can_go_on && self.segment_len == source.segment_len {
            false => Plan::Seed,
            true if is_same_log => Plan::Follow(shared),
            // Inherited state is in no record.
            true if self.inherited.or(source.inherited).is_some() => Plan::Seed,
            true => Plan::Adopt,
        })
    }

    /// Whether a master with a fixed role, when it starts, should first copy this slave's log. One
    /// that lacks an epoch of the master's is on a branch that was given up, however long it is.
    pub fn is_ahead_of(&self, master: &Self) -> bool {
        let are_heirs = self.is_just_inherited() && master.is_just_inherited();
        (master.is_empty() || self.log_id == master.log_id || are_heirs)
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
            inherited: None,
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
    fn of_logs_that_rocketmq_left_the_shorter_takes_the_longer_ones_state() {
        let heir = |id: &str, epochs, end| {
            let inherited = Some(Inherited { end: LogOffset(end), last: LogOffset(5), digest: 0 });
            Outline { log_id: id.into(), inherited, ..log(epochs, end, end) }
        };
        let master = Outline { end: LogOffset(90), ..heir("master", &[(1, 50)], 50) };
        assert_eq!(heir("slave", &[], 50).plan(&master), Ok(Plan::Seed));
        assert_eq!(heir("slave", &[], 60).plan(&master), Err(Mismatch::Surplus(10)));
        assert_eq!(heir("master", &[], 50).plan(&master), Ok(Plan::Follow(LogOffset(50))));
        assert_eq!(
            Outline { log_id: "new".into(), ..log(&[], 0, 0) }.plan(&master),
            Ok(Plan::Seed)
        );
        assert!(heir("other", &[(2, 40)], 40).plan(&master).is_err());
        assert!(heir("slave", &[], 60).is_ahead_of(&heir("master", &[], 50)));
        assert!(!heir("slave", &[], 99).is_ahead_of(&master));
        assert!(heir("slave", &[], 40).reusable_for(&master).is_some());
        assert!(
            heir("slave", &[], 40)
                .reusable_for(&Outline { start: LogOffset(6), ..master })
                .is_none()
        );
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
