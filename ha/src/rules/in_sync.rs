//! A master's view of its in-sync set, for one epoch.
//!
//! The master *counts* a replica, and so confirms nothing that it lacks, from before it asks the
//! controller to add it until the controller has agreed to drop it. So whoever the controller can
//! elect is counted, and a deposed master confirms nothing, whatever the clocks say.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use apogee_common::LogOffset;
use apogee_remoting::protocol::roster::{Member, Roster, Wish};

/// A replica that has come this near is counted, which holds sends up until it has the rest.
const JOIN_LAG: u64 = 1 << 20;
/// How long sends wait for the controller to drop a member, before they are refused.
const CONTROLLER_PATIENCE: Duration = Duration::from_millis(1000);

/// Time passes only through [`tick`](Self::tick), so a master that was itself held up blames
/// nobody for the silence.
pub struct InSync {
    me: Member,
    max_stall: Duration,
    /// How many copies confirm a record, if not those of all members.
    copies: Option<usize>,
    /// The end of the log at the first review, which takes in the epoch's record.
    opened: Option<LogOffset>,
    version: u64,
    agreed: BTreeSet<Member>,
    /// All that were in any wish for this version. The controller may have granted any of those.
    asked: BTreeSet<Member>,
    wish: Option<Wish>,
    followers: BTreeMap<Member, Follower>,
    /// For how long a member has been lost.
    lost_for: Duration,
}

#[derive(Default)]
struct Follower {
    held: LogOffset,
    stalled: Duration,
    link: Link,
    joining: Joining,
}

#[derive(Default, PartialEq)]
enum Link {
    /// A member that has yet to connect in this epoch.
    #[default]
    Awaited,
    Up,
    Down,
}

#[derive(Default, Clone, Copy, PartialEq)]
enum Joining {
    #[default]
    No,
    Counted,
    /// Nothing after this was confirmed without it.
    Until(LogOffset),
}

impl InSync {
    pub fn new(me: Member, roster: &Roster, max_stall: Duration, copies: Option<usize>) -> Self {
        let (opened, version, agreed, asked, wish, followers, lost_for) = Default::default();
        let mut new = Self {
            me,
            max_stall,
            copies,
            opened,
            version,
            agreed,
            asked,
            wish,
            followers,
            lost_for,
        };
        new.hear(roster, &BTreeSet::new());
        new
    }

    /// Takes in a roster of this epoch, and which of its members are said to have gone.
    pub fn hear(&mut self, roster: &Roster, absent: &BTreeSet<Member>) {
        if roster.stamp.version > self.version {
            (self.version, self.wish) = (roster.stamp.version, None);
            self.agreed = roster.in_sync.iter().copied().filter(|&it| it != self.me).collect();
            self.asked.clear();
        }
        for member in &self.agreed {
            let follower = self.followers.entry(*member).or_default();
            if follower.link == Link::Awaited && absent.contains(member) {
                follower.link = Link::Down;
            }
        }
    }

    /// It holds the log up to `held`, and nothing that this master lacks.
    pub fn connected(&mut self, member: Member, held: LogOffset) {
        self.followers.insert(member, Follower { held, link: Link::Up, ..Follower::default() });
    }

    /// `sent` is how far it had been sent the log. Having all of that counts as progress too.
    pub fn acked(&mut self, member: Member, held: LogOffset, sent: LogOffset) {
        if let Some(follower) = self.followers.get_mut(&member) {
            if held > follower.held || held >= sent {
                follower.stalled = Duration::ZERO;
            }
            follower.held = follower.held.max(held);
        }
    }

    pub fn disconnected(&mut self, member: Member) {
        if let Some(follower) = self.followers.get_mut(&member) {
            follower.link = Link::Down;
        }
    }

    pub fn tick(&mut self, elapsed: Duration) {
        self.followers.values_mut().for_each(|follower| follower.stalled += elapsed);
        let is_lost =
            |member| !self.followers.get(member).is_some_and(|it| it.is_well(self.max_stall));
        let has_lost = self.agreed.union(&self.asked).any(is_lost);
        self.lost_for = if has_lost { self.lost_for + elapsed } else { Duration::ZERO };
    }

    /// Must follow every other change. `end` is that of the log, read after the last
    /// [`limit`](Self::limit) took effect.
    pub fn review(&mut self, end: LogOffset) {
        self.opened.get_or_insert(end);
        let mut members = BTreeSet::new();
        self.followers.retain(|member, follower| {
            let is_well = follower.is_well(self.max_stall);
            let is_agreed = self.agreed.contains(member);
            follower.joining = match follower.joining {
                _ if !is_well || is_agreed => Joining::No,
                Joining::No if end - follower.held <= JOIN_LAG => Joining::Counted,
                Joining::Counted => Joining::Until(end),
                joining => joining,
            };
            let has_joined =
                matches!(follower.joining, Joining::Until(end) if follower.held >= end);
            if is_well && (is_agreed || has_joined) {
                members.insert(*member);
            }
            follower.link == Link::Up || is_agreed || self.asked.contains(member)
        });
        if members != self.agreed || self.wish.is_some() {
            self.asked.extend(&members);
            members.insert(self.me);
            self.wish = Some(Wish { version: self.version, members });
        }
    }

    /// How far the other replicas let the log be confirmed. `None` if they set no limit.
    pub fn limit(&self) -> Option<LogOffset> {
        let counted = self.followers.iter().filter(|(member, follower)| {
            follower.joining != Joining::No || self.is_member(member) || self.asked.contains(member)
        });
        // Until it has this epoch's record, a restart may still take it back to an earlier master.
        let has_epoch = |held: &LogOffset| Some(*held) >= self.opened;
        let held = counted.map(|(_, it)| Some(it.held).filter(has_epoch).unwrap_or_default());
        let Some(copies) = self.copies else { return held.min() };
        let mut held: Vec<_> = held.collect();
        held.sort_unstable_by(|a, b| b.cmp(a));
        held.into_iter().take(copies.saturating_sub(1)).next_back()
    }

    /// What to ask of the controller.
    pub fn wish(&self) -> Option<&Wish> {
        self.wish.as_ref()
    }

    pub fn is_member(&self, member: &Member) -> bool {
        self.agreed.contains(member)
    }

    /// The number of members, with the master.
    pub fn size(&self) -> usize {
        self.agreed.len() + 1
    }

    /// Whether a member is lost and the controller does not answer. This master may be deposed.
    pub fn is_blocked(&self) -> bool {
        self.copies.is_none() && self.lost_for >= CONTROLLER_PATIENCE
    }
}

impl Follower {
    fn is_well(&self, max_stall: Duration) -> bool {
        self.link != Link::Down && self.stalled < max_stall
    }
}

#[cfg(test)]
mod tests {
    use apogee_remoting::protocol::roster::Stamp;

    use super::*;

    #[test]
    fn older_records_are_confirmed_only_with_the_record_of_the_epoch() {
        let [me, other] = [1, 2].map(|replica| Member { replica, run: 1 });
        let roster = Roster {
            stamp: Stamp { origin: 1, version: 1 },
            cluster: String::new(),
            epoch: 3,
            master: Some(me),
            in_sync: BTreeSet::from([me, other]),
            in_sync_epoch: 1,
            replicas: BTreeMap::new(),
        };
        let mut in_sync = InSync::new(me, &roster, Duration::from_secs(1), None);
        in_sync.connected(other, LogOffset(100));
        in_sync.review(LogOffset(110));
        assert_eq!(in_sync.limit(), Some(LogOffset(0)));

        in_sync.acked(other, LogOffset(110), LogOffset(110));
        in_sync.review(LogOffset(120));
        assert_eq!(in_sync.limit(), Some(LogOffset(110)));
    }
}
