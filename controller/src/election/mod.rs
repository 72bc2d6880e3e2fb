//! Who is a group's master. There is no I/O, clock or chance here, so the simulation runs it too.
//!
//! Each decision is a new [`Roster`], one version on. It counts once Raft has stored it in the place
//! of the version that it was made from.
//!
//! An election leaves the in-sync set as it is. Only a master that has synced its log asks to drop
//! members, so one that is elected and dies at once takes no other candidate with it.

mod attendance;
mod orders;
#[cfg(test)]
mod tests;

use std::{cmp::Reverse, collections::BTreeSet};

use apogee_remoting::protocol::roster::{Condition, Member, Replica, Report, Roster, Stamp};
pub use attendance::{Attendance, TooManyReplicas};
pub use orders::OrderError;

#[derive(Debug, Clone, Copy, Default)]
pub struct Rules {
    /// Whether a replica that may lack acknowledged messages is better than no master.
    pub allows_unclean: bool,
}

impl Attendance {
    /// The roster that should follow `old`, if any should.
    pub fn decide(&self, old: Option<&Roster>, rules: Rules) -> Option<Roster> {
        let may_miss_some = old.is_none() && self.is_new() && !rules.allows_unclean;
        if may_miss_some || self.knows_better(old) {
            return None;
        }
        let mut new = self.successor_of(old)?;
        self.enrol(&mut new);
        if let Some(winner) = self.winner(&new, rules) {
            self.crown(&mut new, winner);
        } else if let Some(members) = old.and_then(|old| self.wish(old)) {
            // Even an unchanged set gets a new version, which voids the master's earlier wishes.
            // A joiner whose disk has since been replaced is unlisted, and nobody could retire it.
            let listed = members.iter().filter(|it| new.replicas.contains_key(&it.replica));
            new.set_in_sync(listed.copied().collect());
        } else if old.is_some_and(|old| old.replicas == new.replicas) {
            return None;
        }
        Some(new)
    }

    /// Whether a broker has seen a newer roster: this controller was restored, or lost its disk.
    pub fn knows_better(&self, roster: Option<&Roster>) -> bool {
        self.alive().filter_map(|report| report.known).any(|known| {
            roster.is_none_or(|it| {
                known.origin == it.stamp.origin && known.version > it.stamp.version
            })
        })
    }

    /// If the group has no master, the ids of the members that it waits for.
    pub fn awaited(&self, roster: &Roster) -> Option<Vec<u64>> {
        let away = roster.in_sync.iter().filter(|it| self.report_of(roster, it.replica).is_none());
        let ids = away.filter_map(|member| Some(roster.replicas.get(&member.replica)?.id));
        let is_masterless = roster.master.is_some_and(|master| self.has_gone(roster, master));
        (is_masterless || roster.master.is_none()).then(|| ids.collect())
    }

    fn successor_of(&self, old: Option<&Roster>) -> Option<Roster> {
        let mut new = old.cloned().or_else(|| self.alive().next().map(blank))?;
        new.stamp.version = new.stamp.version.saturating_add(1);
        Some(new)
    }

    /// Lists new replicas, and follows changes of address and format.
    fn enrol(&self, roster: &mut Roster) {
        for replica in self.alive().map(|report| report.member.replica) {
            let Some(report) = self.report_of(roster, replica) else { continue };
            // A replica whose disk was replaced comes back as another, at the same address.
            let is_member = |key| roster.in_sync.iter().any(|member| member.replica == key);
            roster.replicas.retain(|&key, other| {
                key == replica || other.address != report.replica.address || is_member(key)
            });
            let is_free = |&id: &u64| roster.replicas.values().all(|other| other.id != id);
            let id = roster.replicas.get(&replica).map(|own| own.id);
            let id =
                id.or_else(|| (report.replica.id.max(1)..=u64::MAX).find(is_free)).unwrap_or(1);
            roster.replicas.insert(replica, Replica { id, ..report.replica.clone() });
        }
    }

    fn wish(&self, roster: &Roster) -> Option<&BTreeSet<Member>> {
        let master = self.alive().find(|report| Some(report.member) == roster.master)?;
        let wish = master.wish.as_ref().filter(|wish| wish.version == roster.stamp.version)?;
        wish.members.contains(&master.member).then_some(&wish.members)
    }

    fn winner(&self, roster: &Roster, rules: Rules) -> Option<&Report> {
        let master = self.alive().find(|report| Some(report.member) == roster.master);
        let clean = || self.candidates(roster).filter(|report| report.is_in_sync(roster));
        let preferred = || {
            let punctual = clean().filter(|report| self.is_punctual(report));
            punctual.max_by_key(|report| (Reverse(report.priority), report.tip))
        };
        if let Some(master) = master {
            let handover =
                self.handover.as_ref().filter(|it| it.epoch == roster.epoch && it.is_answered);
            let is_due =
                handover.filter(|it| it.is_overdue() || master.condition != Condition::Fit);
            let successor = is_due.and_then(|it| {
                self.candidates(roster).find(|report| {
                    report.member.replica == it.successor
                        && (report.is_in_sync(roster) || rules.admit(report))
                })
            });
            let resigns = matches!(master.condition, Condition::Stuck | Condition::Leaving);
            return successor.or_else(|| preferred().filter(|_| resigns));
        }
        if roster.master.is_some_and(|master| !self.has_gone(roster, master)) {
            return None;
        }
        if clean().next().is_some() {
            // Or whichever found this controller first would win, whatever its priority.
            let is_unheard = |it: &Member| self.report_of(roster, it.replica).is_none();
            return preferred()
                .filter(|_| !(self.is_new() && roster.in_sync.iter().any(is_unheard)));
        }
        let unclean = || self.candidates(roster).filter(|report| rules.admit(report));
        self.longest_once_all_are_back(roster).or_else(|| unclean().max_by_key(|report| report.tip))
    }

    /// Every member may have lost bytes, but if one has not, the longest log has all that it has.
    fn longest_once_all_are_back(&self, roster: &Roster) -> Option<&Report> {
        let is_member = |report: &&Report| {
            roster.in_sync.iter().any(|member| member.replica == report.member.replica)
        };
        let members =
            self.candidates(roster).filter(|it| roster.in_sync.is_empty() || is_member(it));
        let members: Vec<_> = members.collect();
        // A late report of an earlier run would understate its log. `roster` is one version on.
        let is_fresh =
            |it: &Report| it.known.is_some_and(|known| known.version >= roster.stamp.version - 1);
        let is_back = |member: &Member| {
            members.iter().any(|it| it.member.replica == member.replica && is_fresh(it))
        };
        let longest = members.iter().max_by_key(|report| (report.tip, Reverse(report.priority)));
        longest.copied().filter(|_| roster.in_sync.iter().all(is_back))
    }

    /// The replicas that could be made master at all, apart from the present one.
    fn candidates<'a>(&'a self, roster: &Roster) -> impl Iterator<Item = &'a Report> {
        let running = roster.replicas.keys().filter_map(|&key| self.report_of(roster, key));
        running.filter(|report| {
            report.condition == Condition::Fit
                && !report.is_learner
                && Some(report.member) != roster.master
        })
    }

    fn crown(&self, roster: &mut Roster, winner: &Report) {
        let others = roster.in_sync.iter().filter(|it| it.replica != winner.member.replica);
        roster.set_in_sync(others.copied().chain([winner.member]).collect());
        // A log may have had epochs before it had this controller.
        let highest = self.alive().map(|report| report.tip.epoch).fold(roster.epoch, u32::max);
        (roster.master, roster.epoch) = (Some(winner.member), highest.saturating_add(1));
    }
}

impl Rules {
    fn admit(self, report: &Report) -> bool {
        self.allows_unclean || report.allows_unclean
    }
}

/// The roster of a group before its first version.
fn blank(first: &Report) -> Roster {
    let (in_sync, replicas) = Default::default();
    Roster {
        stamp: Stamp { origin: first.member.run, version: 0 },
        cluster: first.cluster.clone(),
        epoch: 0,
        master: None,
        in_sync,
        in_sync_epoch: 0,
        replicas,
    }
}
