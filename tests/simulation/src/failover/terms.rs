//! When controller mode may lose a record that was acknowledged or shown.
//!
//! Only once it has been *taken* from every member of the in-sync set. A wiped disk takes all that
//! it held. Under `ASYNC_FLUSH` a power cut takes the records that it drops. Nothing else takes
//! anything: no kill, cut or seed, and no power cut under `SYNC_FLUSH`.
//!
//! The set is the one that Raft has stored, except that an election never narrows it: a member that
//! an election leaves out is still in, until a master or an operator changes the set.

use std::collections::{BTreeMap, BTreeSet};

use apogee_remoting::protocol::roster::{Member, Roster};

use crate::{log::Record, run::Run};

#[derive(Default)]
pub struct Terms {
    /// That of the newest roster.
    pub epoch: u32,
    keepers: BTreeSet<Member>,
    /// For each run, what has been taken from its replica since the run began.
    taken: BTreeMap<Member, BTreeSet<Record>>,
    /// The group has had no member left, so it may have begun another log.
    pub has_begun_anew: bool,
}

impl Terms {
    pub fn started(&mut self, member: Member) {
        self.taken.insert(member, BTreeSet::new());
    }

    pub fn take(&mut self, replica: u64, records: &[Record], run: &mut Run) {
        let runs = self.taken.iter_mut().filter(|(member, _)| member.replica == replica);
        runs.for_each(|(_, taken)| taken.extend(records));
        self.excuse(run);
    }

    pub fn stored(&mut self, old: Option<&Roster>, new: &Roster, run: &mut Run) {
        if new.epoch != self.epoch {
            self.keepers.retain(|it| new.master.is_none_or(|master| master.replica != it.replica));
            self.keepers.extend(&new.in_sync);
        } else if old.is_none_or(|old| old.in_sync != new.in_sync) {
            self.keepers = new.in_sync.clone();
            self.has_begun_anew |= old.is_some() && new.in_sync.is_empty();
        }
        self.epoch = new.epoch;
        self.excuse(run);
    }

    pub fn is_keeper(&self, replica: u64) -> bool {
        self.keepers.iter().any(|member| member.replica == replica)
    }

    fn excuse(&self, run: &mut Run) {
        let mut sets = self.keepers.iter().map(|member| &self.taken[member]);
        let Some(first) = sets.next().filter(|first| !first.is_empty()) else { return };
        let from_all = first.iter().filter(|it| sets.clone().all(|taken| taken.contains(it)));
        let excused = run.ledger.excuse(from_all.copied());
        run.tally.add("losses within the terms", excused);
    }
}
