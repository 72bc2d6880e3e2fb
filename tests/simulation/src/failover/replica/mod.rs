//! One broker process, around the real [`Identity`] and [`Seat`].

mod follow;
mod lead;

use std::rc::Rc;

use apogee_ha::rules::{Duty, Identity, Seat};
use apogee_remoting::protocol::roster::{self, Condition, Member, Report, Stamp, View, Wish};
use follow::Follow;
use lead::Lead;

use super::{
    TICK, controller,
    world::{self, Frame, LinkId, Node, Process, World},
};
use crate::{
    log::Log,
    run::{Bug, Millis, Run},
};

const BEAT: Millis = 250;
const TIMEOUT: Millis = 2500;
/// Either end closes a link that has been silent for so long.
const LINK_PATIENCE: Millis = 3000;
const HANDOVER_PATIENCE: Millis = 2000;

#[derive(Debug, Clone)]
pub enum Input {
    Tick,
    Beat,
    Flushed,
    View(Box<View>),
    Frame(LinkId, Frame),
    Sends(usize),
    Terminate,
}

pub struct Disk {
    pub log: Log,
    pub identity: Option<Identity>,
}

impl Disk {
    pub fn new(run: &mut Run) -> Self {
        Self { log: Log::new(run), identity: None }
    }

    pub fn replica(&self) -> Option<u64> {
        self.identity.as_ref().map(|identity| identity.member.replica)
    }
}

/// Why a process ends of its own accord.
pub enum Exit {
    Clean,
    Seed(Log),
}

enum Role {
    Wait,
    Lead(Box<Lead>),
    Follow(Follow),
}

/// What a role works on.
struct Store<'a> {
    node: Node,
    log: &'a mut Log,
    confirmed: &'a mut usize,
}

impl Store<'_> {
    /// How much this replica vouches for.
    fn own(&self, world: &World) -> usize {
        if world.setup.syncs { self.log.flushed } else { self.log.end() }
    }

    fn confirm(&mut self, limit: usize, world: &mut World) {
        for position in *self.confirmed..limit.min(self.own(world)) {
            world.run.ledger.show(position, self.log.records[position]);
            *self.confirmed = position + 1;
        }
    }
}

pub struct Broker {
    me: Process,
    pub identity: Identity,
    priority: i32,
    seat: Seat,
    duty: Duty,
    role: Role,
    pub confirmed: usize,
    is_flushing: bool,
    leaves_by: Option<Millis>,
    /// To each controller.
    connections: Vec<Option<(Process, u64)>>,
    reported: Option<(Option<Stamp>, Condition, Option<Wish>)>,
}

impl Broker {
    pub fn start(node: Node, disk: &mut Disk, world: &mut World) -> Self {
        let me = world.toggle(node);
        disk.log.sync();
        let is_durable = world.setup.syncs || world.run.bug == Some(Bug::TrustPowerLoss);
        let identity = Identity::next(disk.identity.take(), world.run.rng.u64(..), is_durable);
        disk.identity = Some(identity.clone());
        world.terms.started(identity.member);
        trace!(world.run, "n{node} starts as {:x?} with {:?}", identity.member, disk.log);
        for input in [Input::Tick, Input::Beat] {
            world.remind(me, 0, input);
        }
        Self {
            me,
            seat: Seat::new(identity.member, identity.known),
            identity,
            priority: world.run.pick(&[0, 0, 1]),
            duty: Duty::Wait,
            role: Role::Wait,
            confirmed: disk.log.checkpoint,
            is_flushing: false,
            leaves_by: None,
            connections: vec![None; world.setup.controllers],
            reported: None,
        }
    }

    pub fn member(&self) -> Member {
        self.identity.member
    }

    pub fn leads(&self) -> Option<u32> {
        if let Duty::Lead { epoch } = self.duty { Some(epoch) } else { None }
    }

    pub fn handle(&mut self, input: Input, disk: &mut Disk, world: &mut World) -> Option<Exit> {
        self.serve(&input, disk, world);
        let store =
            &mut Store { node: self.me.node, log: &mut disk.log, confirmed: &mut self.confirmed };
        match (&mut self.role, input) {
            (Role::Lead(lead), input) => {
                lead.handle(input, &self.seat, self.leaves_by.is_some(), store, world);
            }
            (Role::Follow(follow), input) => {
                if let Some(seed) = follow.handle(input, store, world) {
                    return Some(Exit::Seed(seed));
                }
            }
            (Role::Wait, Input::Frame(link, frame)) => refuse(link, &frame, self.me.node, world),
            (Role::Wait, _) => {}
        }
        self.take_up_duty(&mut disk.log, world);
        self.flush(&disk.log, world);
        self.report(&disk.log, world);
        let has_left = |by| self.leads().is_none() || world.run.now >= by;
        self.leaves_by.is_some_and(has_left).then_some(Exit::Clean)
    }

    /// What is done in every role.
    fn serve(&mut self, input: &Input, disk: &mut Disk, world: &mut World) {
        match input {
            Input::Tick => {
                world.remind(self.me, TICK, Input::Tick);
                if world.run.chance(20) {
                    disk.log.take_checkpoint(self.confirmed);
                }
                if world.run.chance(world.setup.diligence) {
                    disk.identity = Some(self.identity.clone());
                }
            }
            Input::Beat => {
                world.remind(self.me, BEAT, Input::Beat);
                self.reported = None;
            }
            Input::Flushed => {
                self.is_flushing = false;
                disk.log.sync();
            }
            Input::View(view) => {
                if self.seat.hear(View::clone(view)).is_err() {
                    world.run.tally.add("outdated views refused", 1);
                }
                self.identity.known = self.seat.known;
                self.identity.id = self.seat.id().unwrap_or(self.identity.id);
                self.take_up_duty(&mut disk.log, world);
            }
            Input::Terminate => {
                self.leaves_by.get_or_insert(world.run.now + HANDOVER_PATIENCE);
            }
            Input::Frame(..) | Input::Sends(_) => {}
        }
    }

    fn take_up_duty(&mut self, log: &mut Log, world: &mut World) {
        let duty = self.seat.duty(log.tip().epoch);
        if duty == self.duty {
            return;
        }
        trace!(world.run, "n{} {duty:?} with {log:?}", self.me.node);
        self.close_links(world);
        self.role = match (&duty, &self.seat.roster) {
            (Duty::Lead { .. }, Some(roster)) => {
                Role::Lead(Box::new(Lead::open(self.member(), roster, log, world)))
            }
            (Duty::Follow { epoch, master }, _) => {
                let master = master.ha_address.parse().expect("an address is a node");
                Role::Follow(Follow::new(self.me, self.member(), master, *epoch, world))
            }
            _ => Role::Wait,
        };
        self.duty = duty;
        world.tender = Some(self.me.node);
    }

    fn flush(&mut self, log: &Log, world: &mut World) {
        if !self.is_flushing && log.flushed < log.end() {
            self.is_flushing = true;
            let delay = if world.setup.syncs { world.latency() } else { world.run.rng.u64(..2000) };
            world.remind(self.me, delay, Input::Flushed);
        }
    }

    fn report(&mut self, log: &Log, world: &mut World) {
        let (condition, wish) = match &self.role {
            Role::Lead(lead) => (lead.condition, lead.wish().cloned()),
            _ if self.leaves_by.is_some() => (Condition::Leaving, None),
            _ => (Condition::Fit, None),
        };
        let news = (self.seat.known, condition, wish);
        if self.reported.as_ref() == Some(&news) {
            return;
        }
        let address = self.me.node.to_string();
        let (id, ha_address) = (self.identity.id, address.clone());
        let report = Rc::new(Report {
            cluster: String::new(),
            broker_name: String::new(),
            member: self.member(),
            heir_of: self.identity.heir_of.clone(),
            replica: roster::Replica { id, address, ha_address, format: 1 },
            tip: log.tip(),
            known: self.seat.known,
            condition,
            wish: news.2.clone(),
            priority: self.priority,
            is_learner: false,
            allows_unclean: false,
            timeout_millis: TIMEOUT,
            wait_millis: 0,
            seen: None,
        });
        self.reported = Some(news);
        for (slot, node) in self.connections.iter_mut().zip(world.setup.controller_nodes()) {
            slot.take_if(|(controller, _)| !world.is_alive(*controller));
            if slot.is_none() && world.can_talk(self.me.node, node) {
                *slot = Some((world.process(node), world.serial()));
            }
            if let Some((controller, connection)) = *slot {
                let (from, report) = (self.me, Rc::clone(&report));
                let input = controller::Input::Report { from, connection, report };
                world.post(from.node, controller, world::Input::Controller(input));
            }
        }
    }

    pub fn close_connections(&mut self, world: &mut World) {
        for (controller, connection) in self.connections.iter_mut().filter_map(Option::take) {
            let input = world::Input::Controller(controller::Input::Disconnect(connection));
            world.post(self.me.node, controller, input);
        }
    }

    pub fn close_links(&self, world: &mut World) {
        let links = match &self.role {
            Role::Wait => Vec::new(),
            Role::Lead(lead) => lead.links(),
            Role::Follow(follow) => follow.link.into_iter().collect(),
        };
        links.into_iter().for_each(|link| world.send(link, self.me.node, Frame::Closed));
    }
}

/// Answers a frame on a link that this end does not have. Any but the first goes unanswered, so
/// that the other end has to notice by itself.
fn refuse(link: LinkId, frame: &Frame, node: Node, world: &mut World) {
    if matches!(frame, Frame::Hello { .. }) {
        world.send(link, node, Frame::Closed);
    }
}
