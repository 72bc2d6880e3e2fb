//! What a replica does, by the newest roster that it has heard of.

use apogee_remoting::protocol::roster::{Advice, Member, Replica, Roster, Stamp, View};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Duty {
    Wait,
    /// It must have stopped following before it opens the epoch.
    Lead {
        epoch: u32,
    },
    /// Only if the master has opened this very epoch.
    Follow {
        epoch: u32,
        master: Replica,
    },
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error(
    "the controller's state for this group is older than what this broker has seen, so it is \
     ignored; restore the controller's data, or name the master with mqadmin electMaster"
)]
pub struct Outdated;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Seat {
    me: Member,
    pub known: Option<Stamp>,
    pub roster: Option<Roster>,
    pub advice: Advice,
}

impl Seat {
    pub fn new(me: Member, known: Option<Stamp>) -> Self {
        Self { me, known, roster: None, advice: Advice::default() }
    }

    /// An error is passing if the controller merely lags behind its leader.
    pub fn hear(&mut self, View { roster, advice, .. }: View) -> Result<(), Outdated> {
        let Some(roster) = roster else { return self.known.map_or(Ok(()), |_| Err(Outdated)) };
        let Stamp { origin, version } = roster.stamp;
        if self.known.is_some_and(|known| known.origin != origin || known.version > version) {
            return Err(Outdated);
        }
        let is_same_epoch = self.roster.as_ref().is_some_and(|old| old.epoch == roster.epoch);
        match advice {
            Some(advice) => self.advice = advice,
            None if !is_same_epoch => self.advice = Advice::default(),
            None => {}
        }
        (self.known, self.roster) = (Some(roster.stamp), Some(roster));
        Ok(())
    }

    /// `last_epoch` is that of this replica's log. A roster from before it is stale, and following
    /// its master would cut what a later one confirmed.
    pub fn duty(&self, last_epoch: u32) -> Duty {
        let Some(roster) = self.roster.as_ref().filter(|it| it.epoch >= last_epoch) else {
            return Duty::Wait;
        };
        match (roster.master, roster.master_replica()) {
            (Some(master), _) if master == self.me => Duty::Lead { epoch: roster.epoch },
            // Its master would ask in vain, again and again, to have it made a member.
            _ if self.id().is_none() => Duty::Wait,
            (Some(master), Some(replica)) if master.replica != self.me.replica => {
                Duty::Follow { epoch: roster.epoch, master: replica.clone() }
            }
            _ => Duty::Wait,
        }
    }

    pub fn is_master_absent(&self) -> bool {
        let master = self.roster.as_ref().and_then(|roster| roster.master);
        master.is_none_or(|master| self.advice.absent.contains(&master))
    }

    /// This replica's broker id, once it has one.
    pub fn id(&self) -> Option<u64> {
        Some(self.roster.as_ref()?.replicas.get(&self.me.replica)?.id)
    }
}
