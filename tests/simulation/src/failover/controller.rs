//! One controller process, around the real [`Attendance`].

use std::{collections::BTreeMap, rc::Rc, time::Duration};

use apogee_controller::election::{Attendance, Rules};
use apogee_remoting::protocol::roster::{Advice, Report, Roster, View};

use super::{
    TICK,
    raft::{Proposal, Raft},
    replica,
    world::{self, Event, Node, Process, World},
};
use crate::run::Millis;

const RULES: Rules = Rules { allows_unclean: false };
const PROPOSAL_TIMEOUT: Millis = 500;

#[derive(Debug, Clone)]
pub enum Input {
    Tick,
    Report {
        from: Process,
        connection: u64,
        report: Rc<Report>,
    },
    Disconnect(u64),
    /// Raft has committed this many rosters.
    Apply(usize),
    /// `electMaster`, with a broker id.
    Designate(u64),
    /// `cleanBrokerMetadata`, with the key of a replica.
    Retire(u64),
}

pub struct Controller {
    me: Process,
    attendance: Attendance,
    applied: usize,
    /// The term in which it believes that it leads.
    leads: Option<u64>,
    /// It awaits the outcome of a proposal.
    busy_until: Millis,
    brokers: BTreeMap<Node, Process>,
    /// What the brokers were last told.
    told: (usize, Option<Advice>),
}

impl Controller {
    /// It starts from a snapshot, which may be old.
    pub fn start(node: Node, raft: &Raft, world: &mut World) -> Self {
        let me = world.toggle(node);
        let applied = raft.history.len().saturating_sub(world.run.below(6));
        let (attendance, leads, busy_until, brokers, told) = Default::default();
        world.after(0, Event::Input(me, world::Input::Controller(Input::Tick)));
        Self { me, attendance, applied, leads, busy_until, brokers, told }
    }

    pub fn handle(&mut self, input: Input, raft: &mut Raft, world: &mut World) {
        match input {
            Input::Tick => {
                world.after(TICK, Event::Input(self.me, world::Input::Controller(Input::Tick)));
                self.attendance.tick(Duration::from_millis(TICK));
                self.take_part(raft, world);
            }
            Input::Report { from, connection, report } => {
                let report = Rc::unwrap_or_clone(report);
                self.attendance.hear(connection, report).expect("there are few replicas");
                self.brokers.insert(from.node, from);
                self.tell(from, raft, world);
            }
            Input::Disconnect(connection) => self.attendance.disconnect(connection),
            Input::Apply(count) => self.apply(count),
            Input::Designate(id) => {
                let old = self.roster(raft);
                if let Ok(new) = self.attendance.designate(old, id, RULES) {
                    world.run.note(self.me.node, "electMaster accepted");
                    new.into_iter().for_each(|new| self.propose(old, new, world));
                }
            }
            Input::Retire(replica) => {
                if let Some(old) = self.roster(raft)
                    && let Some(known) = old.replicas.get(&replica)
                    && let Ok(new) = self.attendance.retire(old, &[known.id], false)
                {
                    world.run.note(self.me.node, "cleanBrokerMetadata accepted");
                    self.propose(Some(old), new, world);
                }
            }
        }
        self.decide(raft, world);
        let roster = self.roster(raft).filter(|_| self.leads.is_some());
        let news = (self.applied, roster.map(|roster| self.attendance.advice(roster)));
        if news != self.told {
            self.told = news;
            self.brokers.values().for_each(|&broker| self.tell(broker, raft, world));
        }
    }

    fn roster<'a>(&self, raft: &'a Raft) -> Option<&'a Roster> {
        raft.history[..self.applied].last()
    }

    fn apply(&mut self, count: usize) {
        if count > self.applied {
            (self.applied, self.busy_until) = (count, 0);
        }
    }

    /// A leader that is cut off goes on believing until it hears of another.
    fn take_part(&mut self, raft: &mut Raft, world: &mut World) {
        let node = self.me.node;
        let leader = raft.working_leader(world).filter(|&leader| world.can_talk(node, leader));
        if leader.is_some_and(|leader| leader != node || self.leads.is_some()) {
            self.leads.take_if(|term| *term < raft.term);
            if world.run.chance(50) {
                self.apply((self.applied + raft.history.len()).div_ceil(2));
            }
            if !world.is_calm && world.run.rng.u32(..300) == 0 {
                self.leads = Some(raft.elect(node, world));
            }
        } else if Raft::has_majority(node, world) && world.run.chance(20) {
            self.leads = Some(raft.elect(node, world));
        }
    }

    fn decide(&mut self, raft: &Raft, world: &mut World) {
        if self.leads.is_none() || self.busy_until > world.run.now {
            return;
        }
        let old = self.roster(raft);
        let Some(new) = self.attendance.decide(old, RULES) else { return };
        if let Some(old) = old.filter(|old| old.epoch != new.epoch && !old.in_sync.is_empty())
            && let Some(master) = new.master
            && let Some(winner) = self.attendance.report_of(&new, master.replica)
        {
            let kind = match winner.is_in_sync(old) {
                true if old.in_sync.contains(&master) => "proposed as master: a member",
                true => "proposed as master: a member's heir",
                false => "proposed as master: the longest of all suspects",
            };
            world.run.note(self.me.node, kind);
        }
        self.propose(old, new, world);
    }

    fn propose(&mut self, old: Option<&Roster>, roster: Roster, world: &mut World) {
        let Some(term) = self.leads else { return };
        self.busy_until = world.run.now + PROPOSAL_TIMEOUT;
        let proposal = Proposal { term, base: old.map(|old| old.stamp), roster };
        let delay = world.latency();
        world.after(delay, Event::Commit(Box::new(proposal)));
    }

    fn tell(&self, broker: Process, raft: &Raft, world: &mut World) {
        let (applied, advice) = self.told.clone();
        let view = View { tag: 0, roster: raft.history[..applied].last().cloned(), advice };
        let input = replica::Input::View(Box::new(view));
        world.post(self.me.node, broker, world::Input::Replica(input));
    }
}
