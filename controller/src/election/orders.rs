//! What an operator can order: a master, or the retirement of replicas.

use std::time::Duration;

use apogee_remoting::protocol::roster::{Report, Roster, Stamp};

use super::{Attendance, Rules, attendance::Handover, blank};

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum OrderError {
    #[error("the group has no replica {0}")]
    Unknown(u64),
    #[error("a controller's ids start at 1; getSyncStateSet and getBrokerEpoch show them")]
    NoId,
    #[error("replica {0} is the master")]
    IsMaster(u64),
    #[error("replica {0} is not running, is stuck, or is an asyncLearner")]
    Unfit(u64),
    #[error(
        "replica {0} is not in sync, so it may lack acknowledged messages; wait for it, or accept \
         their loss with enableElectUncleanMaster or by retiring the members that have gone"
    )]
    NotInSync(u64),
    #[error("replica {0} is running; stop it first")]
    Alive(u64),
}

impl Attendance {
    /// Has the replica with this broker id made master. Returns the roster to store, or `None` if
    /// the present master is first to hand over, after which [`decide`](Self::decide) gives it.
    pub fn designate(
        &mut self,
        old: Option<&Roster>,
        id: u64,
        rules: Rules,
    ) -> Result<Option<Roster>, OrderError> {
        // Routes give the master this id, and a replica that has yet to get one reports it.
        if id == 0 {
            return Err(OrderError::NoId);
        }
        let Some(old) = old.filter(|_| !self.knows_better(old) && !self.is_disowned(old)) else {
            let report = self.alive().find(|report| report.replica.id == id && !report.is_learner);
            return Ok(Some(self.start_over(old, report.ok_or(OrderError::Unfit(id))?)));
        };
        let replica = key_of(old, id)?;
        if self.report_of(old, replica).is_some_and(|report| Some(report.member) == old.master) {
            return Err(OrderError::IsMaster(id));
        }
        let winner = self.candidates(old).find(|report| report.member.replica == replica);
        let winner = winner.ok_or(OrderError::Unfit(id))?;
        if !winner.is_in_sync(old) && !rules.admit(winner) {
            return Err(OrderError::NotInSync(id));
        }
        if old.master.is_some_and(|master| !self.has_gone(old, master)) {
            let (epoch, age) = (old.epoch, Duration::ZERO);
            self.handover = Some(Handover { successor: replica, epoch, age, is_answered: false });
            return Ok(None);
        }
        let mut new = self.successor_of(Some(old)).ok_or(OrderError::Unknown(id))?;
        self.crown(&mut new, winner);
        Ok(Some(new))
    }

    /// Whether brokers run, and all of them follow a roster that began elsewhere.
    fn is_disowned(&self, roster: Option<&Roster>) -> bool {
        let accepts = |report: &Report| roster.is_some_and(|roster| report.accepts(roster));
        self.alive().next().is_some() && !self.alive().any(accepts)
    }

    /// A roster that is newer than any that the running brokers have seen.
    fn start_over(&self, old: Option<&Roster>, winner: &Report) -> Roster {
        let mut new = blank(winner);
        let stamps = self.alive().filter_map(|report| report.known).chain(old.map(|it| it.stamp));
        new.stamp = Stamp {
            origin: winner.known.unwrap_or(new.stamp).origin,
            version: stamps.map(|stamp| stamp.version).max().unwrap_or(0).saturating_add(1),
        };
        new.epoch = old.map_or(0, |old| old.epoch);
        self.enrol(&mut new);
        self.crown(&mut new, winner);
        new
    }

    /// The roster without the replicas that have these broker ids, or without any if none is given.
    pub fn retire(
        &self,
        old: &Roster,
        ids: &[u64],
        even_if_alive: bool,
    ) -> Result<Roster, OrderError> {
        let all: Vec<_> = old.replicas.values().map(|replica| replica.id).collect();
        let mut new = old.clone();
        new.stamp.version = new.stamp.version.saturating_add(1);
        for &id in if ids.is_empty() { &all } else { ids } {
            let replica = key_of(old, id)?;
            let master = old.master.filter(|master| master.replica == replica);
            if master.is_some_and(|master| !self.has_gone(old, master)) {
                return Err(OrderError::IsMaster(id));
            }
            if !even_if_alive && self.report_of(old, replica).is_some() {
                return Err(OrderError::Alive(id));
            }
            new.replicas.remove(&replica);
            new.master = new.master.filter(|_| master.is_none());
        }
        let members = old.in_sync.iter().filter(|it| new.replicas.contains_key(&it.replica));
        new.set_in_sync(members.copied().collect());
        Ok(new)
    }
}

fn key_of(roster: &Roster, id: u64) -> Result<u64, OrderError> {
    let mut replicas = roster.replicas.iter();
    replicas.find(|(_, it)| it.id == id).map(|(&key, _)| key).ok_or(OrderError::Unknown(id))
}
