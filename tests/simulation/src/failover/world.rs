//! The clock and the network.

use std::{
    collections::{BTreeMap, VecDeque},
    ops::Range,
};

use apogee_ha::rules::Outline;
use apogee_remoting::protocol::roster::Member;

use super::{controller, faults::Fault, raft::Proposal, replica, terms::Terms};
use crate::{
    log::{Log, Record},
    run::{Millis, Run},
};

/// Replicas come first, then controllers.
pub type Node = usize;
/// A later one has a higher number.
pub type LinkId = usize;

const MAX_NODES: usize = 6;

#[derive(Debug, Clone, Copy)]
pub struct Setup {
    pub replicas: usize,
    pub controllers: usize,
    /// `SYNC_FLUSH`.
    pub syncs: bool,
    pub min_in_sync: usize,
    /// How many messages in a hundred are late, and how many are lost or repeated.
    pub lateness: u32,
    /// How many ticks in a hundred write a changed identity.
    pub diligence: u32,
}

impl Setup {
    pub fn controller_nodes(&self) -> Range<Node> {
        self.replicas..self.replicas + self.controllers
    }
}

/// One life of the process on a node. What is meant for it never reaches the next.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Process {
    pub node: Node,
    pub life: u32,
}

#[derive(Debug, Clone)]
pub enum Input {
    Replica(replica::Input),
    Controller(controller::Input),
}

pub enum Event {
    Input(Process, Input),
    /// A report or a view arrives, if the way from this node is open.
    Packet(Node, Process, Input),
    /// The next frame to this end of a link arrives.
    Pump(LinkId, usize),
    Commit(Box<Proposal>),
    Clients,
    Fault(Fault),
}

#[derive(Debug, Clone)]
pub enum Frame {
    Hello {
        member: Member,
        epoch: u32,
    },
    Outline(Outline),
    WantSeed,
    Seed(Log),
    Start {
        held: usize,
    },
    /// Without records it is a ping.
    Data {
        records: Vec<Record>,
        confirmed: usize,
    },
    Ack {
        held: usize,
    },
    Closed,
}

/// A TCP connection from a follower to a master.
struct Link {
    ends: [Process; 2],
    /// On their way to each end.
    frames: [VecDeque<Frame>; 2],
    stalled_until: Millis,
}

pub struct World<'a> {
    pub run: &'a mut Run,
    pub setup: Setup,
    pub terms: Terms,
    /// No more faults are made.
    pub is_calm: bool,
    /// A moment at which a fault would be most awkward has come, at this node.
    pub tender: Option<Node>,
    /// Even while a node is down, odd while it runs.
    lives: [u32; MAX_NODES],
    pub paused_until: [Millis; MAX_NODES],
    /// From one node to another.
    pub cut_until: [[Millis; MAX_NODES]; MAX_NODES],
    events: BTreeMap<(Millis, u64), Event>,
    serial: u64,
    links: Vec<Link>,
}

impl<'a> World<'a> {
    pub fn new(run: &'a mut Run, setup: Setup) -> Self {
        let (terms, is_calm, tender, lives, paused_until, cut_until) = Default::default();
        let (events, serial, links) = Default::default();
        Self {
            run,
            setup,
            terms,
            is_calm,
            tender,
            lives,
            paused_until,
            cut_until,
            events,
            serial,
            links,
        }
    }

    pub fn serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    pub fn after(&mut self, delay: Millis, event: Event) {
        let key = (self.run.now + delay, self.serial());
        self.events.insert(key, event);
    }

    pub fn remind(&mut self, broker: Process, delay: Millis, input: replica::Input) {
        self.after(delay, Event::Input(broker, Input::Replica(input)));
    }

    /// Moves the clock to the next event.
    pub fn advance(&mut self) -> Option<Event> {
        let ((at, _), event) = self.events.pop_first()?;
        self.run.now = at;
        Some(event)
    }

    /// The process on a node starts or ends.
    pub fn toggle(&mut self, node: Node) -> Process {
        self.lives[node] += 1;
        self.paused_until[node] = 0;
        self.process(node)
    }

    pub fn process(&self, node: Node) -> Process {
        Process { node, life: self.lives[node] }
    }

    pub fn is_up(&self, node: Node) -> bool {
        self.lives[node] % 2 == 1
    }

    pub fn is_alive(&self, process: Process) -> bool {
        self.is_up(process.node) && self.process(process.node) == process
    }

    pub fn is_running(&self, node: Node) -> bool {
        self.is_up(node) && self.paused_until[node] <= self.run.now
    }

    fn is_open(&self, from: Node, to: Node) -> bool {
        self.cut_until[from][to] <= self.run.now
    }

    pub fn can_talk(&self, a: Node, b: Node) -> bool {
        self.is_up(a) && self.is_up(b) && self.is_open(a, b) && self.is_open(b, a)
    }

    pub fn is_unlucky(&mut self) -> bool {
        !self.is_calm && self.run.chance(self.setup.lateness)
    }

    pub fn latency(&mut self) -> Millis {
        let most = if self.is_unlucky() { self.run.pick(&[30, 300, 300, 5000]) } else { 3 };
        self.run.rng.u64(1..=most)
    }

    /// Sends a report or a view, which may be delayed, lost, repeated and overtaken.
    pub fn post(&mut self, from: Node, to: Process, input: Input) {
        if self.is_unlucky() {
            if self.run.chance(50) {
                return;
            }
            let delay = self.run.rng.u64(..3000);
            self.after(delay, Event::Packet(from, to, input.clone()));
        }
        let delay = self.latency();
        self.after(delay, Event::Packet(from, to, input));
    }

    /// Most packets die in a partition, but TCP brings some over when it ends.
    pub fn carry(&mut self, from: Node, to: Process, input: Input) -> Option<Input> {
        if self.is_open(from, to.node) {
            return Some(input);
        }
        if self.run.chance(10) {
            let delay = self.cut_until[from][to.node] - self.run.now + self.run.rng.u64(..500);
            self.after(delay, Event::Packet(from, to, input));
        }
        None
    }

    pub fn connect(&mut self, from: Process, to: Node) -> Option<LinkId> {
        self.can_talk(from.node, to).then(|| {
            let ends = [from, self.process(to)];
            self.links.push(Link { ends, frames: Default::default(), stalled_until: 0 });
            self.links.len() - 1
        })
    }

    pub fn send(&mut self, id: LinkId, from: Node, frame: Frame) {
        let link = &mut self.links[id];
        let end = usize::from(link.ends[0].node == from);
        link.frames[end].push_back(frame);
        if link.frames[end].len() == 1 {
            let delay = self.run.rng.u64(1..=3);
            self.after(delay, Event::Pump(id, end));
        }
    }

    /// The next frame for one end of a link, unless it is held up.
    pub fn pump(&mut self, id: LinkId, end: usize) -> Option<(Process, Input)> {
        let Link { ends, stalled_until, .. } = self.links[id];
        let (from, to) = (ends[1 - end].node, ends[end]);
        let ready =
            stalled_until.max(self.cut_until[from][to.node]).max(self.paused_until[to.node]);
        if ready > self.run.now {
            self.after((ready - self.run.now).min(500), Event::Pump(id, end));
            return None;
        }
        let frame = self.links[id].frames[end].pop_front()?;
        if !self.links[id].frames[end].is_empty() {
            let delay = self.run.rng.u64(..=2);
            self.after(delay, Event::Pump(id, end));
        }
        Some((to, Input::Replica(replica::Input::Frame(id, frame))))
    }

    pub fn recent_link(&mut self) -> Option<LinkId> {
        self.links.len().checked_sub(1 + self.run.below(2))
    }

    pub fn stall(&mut self, id: LinkId, span: Millis) {
        self.links[id].stalled_until = self.run.now + span;
    }

    /// One end finds the link closed. The other may not be told.
    pub fn sever(&mut self, id: LinkId) {
        let first = self.run.below(2);
        for end in [first, 1 - first].into_iter().take(self.run.pick(&[1, 2])) {
            self.remind(self.links[id].ends[end], 0, replica::Input::Frame(id, Frame::Closed));
        }
    }
}
