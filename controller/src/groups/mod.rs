//! Runs the rules of election for every broker group.
//!
//! Each node listens to all brokers, so a new leader already knows who is alive. Only the leader
//! decides, and it has one proposal in flight for a group at most.

mod group;
mod journal;
mod probe;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use apogee_common::config::Live;
use apogee_remoting::{
    protocol::{
        roster::{Report, Roster, View},
        status,
    },
    server::{PeerId, Refusal},
};
pub use group::Group;
use parking_lot::Mutex;
pub use probe::GroupsProbe;
use tokio::{
    sync::{OwnedMutexGuard, watch},
    task::JoinHandle,
    time::{Instant, MissedTickBehavior, interval},
};

use crate::{
    ControllerConfig,
    election::{Attendance, Rules},
    limits::MAX_GROUPS,
    raft::Consensus,
    store::{Command, Outcome},
};

const TICK: Duration = Duration::from_millis(50);

/// The right to propose a roster for one group.
pub type Turn = OwnedMutexGuard<()>;

pub struct Groups {
    pub consensus: Arc<Consensus>,
    pub config: Live<ControllerConfig>,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    /// By broker name. One is forgotten some time after its last report.
    groups: BTreeMap<String, Group>,
    /// The sum of all ticks.
    age: Duration,
}

impl Groups {
    pub fn new(consensus: Arc<Consensus>, config: Live<ControllerConfig>) -> Self {
        Self { consensus, config, table: Mutex::default() }
    }

    pub async fn run(self: &Arc<Self>) {
        let (mut state, mut ticks) = (self.consensus.state.clone(), interval(TICK));
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut last_tick = Instant::now();
        loop {
            tokio::select! {
                _ = ticks.tick() => {
                    // Time in which this thread did not run is not the brokers' silence.
                    self.table.lock().tick(last_tick.elapsed().min(2 * TICK));
                    last_tick = Instant::now();
                }
                Ok(()) = state.changed() => {}
            }
            let leads = self.consensus.leads();
            for (name, group) in &mut self.table.lock().groups {
                self.step(name, group, leads);
            }
        }
    }

    /// Takes a report, and returns the views of its group.
    pub fn hear(
        self: &Arc<Self>,
        connection: PeerId,
        report: Report,
    ) -> Result<watch::Receiver<Arc<View>>, Refusal> {
        self.consensus.audience.hear(Duration::from_millis(report.timeout_millis));
        let (name, mut table) = (report.broker_name.clone(), self.table.lock());
        let roster = self.roster(&name);
        let count = table.groups.len().max(self.consensus.state.borrow().rosters.len());
        if count >= MAX_GROUPS && roster.is_none() && !table.groups.contains_key(&name) {
            let cause = format_args!("a controller serves up to {MAX_GROUPS} broker groups");
            return Err(Refusal::new(status::SYSTEM_ERROR, cause));
        }
        let group = table.group(&name);
        group.hear(connection, report, roster.as_deref())?;
        self.step(&name, group, self.consensus.leads());
        Ok(group.views())
    }

    pub fn disconnect(&self, name: &str, connection: PeerId) {
        if let Some(group) = self.table.lock().groups.get_mut(name) {
            group.attendance.disconnect(connection.0);
        }
    }

    /// Shows a group and its roster to `look`, and acts on what that changes. A group that is
    /// neither stored nor heard from is refused.
    pub fn with<T>(
        self: &Arc<Self>,
        name: &str,
        look: impl FnOnce(&mut Group, Option<&Arc<Roster>>) -> T,
    ) -> Result<T, Refusal> {
        let (mut table, roster) = (self.table.lock(), self.roster(name));
        if roster.is_none() && !table.groups.contains_key(name) {
            let cause = format_args!("the controller knows no broker group {name:.127?}");
            return Err(Refusal::new(status::NO_BROKER_GROUP, cause));
        }
        let group = table.group(name);
        let seen = look(group, roster.as_ref());
        self.step(name, group, self.consensus.leads());
        Ok(seen)
    }

    pub fn rules(&self) -> Rules {
        Rules { allows_unclean: self.config.read().allows_unclean }
    }

    fn roster(&self, name: &str) -> Option<Arc<Roster>> {
        self.consensus.state.borrow().rosters.get(name).cloned()
    }

    fn step(self: &Arc<Self>, name: &str, group: &mut Group, leads: bool) {
        let old = self.roster(name);
        group.publish(old.as_deref(), leads);
        group.check_standing(name, old.as_deref(), leads);
        if leads
            && let Ok(turn) = group.turn.clone().try_lock_owned()
            && let Some(new) = group.attendance.decide(old.as_deref(), self.rules())
        {
            self.propose(name, old, new, turn);
        }
    }

    /// The proposal goes on, and keeps the turn, whether or not anyone waits for it.
    pub fn propose(
        self: &Arc<Self>,
        name: &str,
        old: Option<Arc<Roster>>,
        new: Roster,
        turn: Turn,
    ) -> JoinHandle<Result<Outcome, Refusal>> {
        let (groups, name, new) = (self.clone(), name.to_owned(), Arc::new(new));
        tokio::spawn(async move {
            let (broker_name, replaces) = (name.clone(), old.as_ref().map(|old| old.stamp));
            let command = Command::PutRoster { broker_name, replaces, roster: new.clone() };
            // A failure waits for the next tick, so that it cannot spin.
            let outcome = groups.consensus.propose(command).await?;
            if outcome == Outcome::Done {
                journal::log_change(&name, old.as_deref(), &new);
            }
            let is_election = outcome == Outcome::Done && old.map_or(0, |it| it.epoch) != new.epoch;
            drop(turn);
            groups.with(&name, |group, _| {
                group.elections += u64::from(is_election);
                outcome
            })
        })
    }
}

impl Table {
    fn group(&mut self, name: &str) -> &mut Group {
        self.groups.entry(name.into()).or_insert_with(|| Group::new(Attendance::new(self.age)))
    }

    fn tick(&mut self, elapsed: Duration) {
        self.age += elapsed;
        self.groups.retain(|_, group| {
            group.tick(elapsed);
            group.is_in_use()
        });
    }
}
