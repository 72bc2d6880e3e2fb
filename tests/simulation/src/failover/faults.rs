//! What goes wrong, and when.

use apogee_remoting::protocol::roster::Roster;

use super::{
    Cluster, controller,
    replica::{self, Disk},
    world::{Event, Input, Node},
};
use crate::run::{Millis, Run};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Kill,
    PowerCut,
    /// Of every replica at once.
    Blackout,
    Terminate,
    Wipe,
    Pause,
    Isolate,
    /// Two sides, each of any nodes.
    Split,
    OneWay,
    /// A replica loses the controllers but not its peers.
    Strand,
    Stall,
    Sever,
    Reconnect,
    Expire,
    ElectMaster,
    Retire,
}

#[derive(Debug, Clone, Copy)]
pub enum Fault {
    /// One at random, and then the next.
    Next,
    /// One aimed at this node.
    At(Node),
    Restart(Node),
}

/// Each run has its own mix, because some kinds of fault hide what others would show.
#[derive(Debug)]
pub struct Mix {
    kinds: Vec<Kind>,
    /// The longest time between two.
    gap: Millis,
    /// How many tender moments in a hundred draw one.
    pub malice: u32,
}

impl Mix {
    pub fn new(run: &mut Run) -> Self {
        use Kind::*;
        let common = [Kill, PowerCut, Terminate, Pause, Isolate, Split, OneWay, Strand];
        let rare = [Blackout, Wipe, Stall, Sever, Reconnect, Expire, ElectMaster, Retire];
        let mut kinds = vec![run.pick(&common)];
        for (among, weights) in [(common, [0, 1, 2, 4]), (rare, [0, 0, 1, 1])] {
            among.into_iter().for_each(|kind| kinds.extend(vec![kind; run.pick(&weights)]));
        }
        Self { kinds, gap: run.pick(&[600, 1500, 4000]), malice: run.pick(&[0, 10, 25]) }
    }
}

impl Cluster<'_> {
    pub(super) fn inflict(&mut self, fault: Fault) {
        let node = match fault {
            Fault::Restart(node) => return self.start(node),
            _ if self.world.is_calm => return,
            Fault::At(node) if self.world.run.chance(60) => node,
            _ if self.world.run.chance(70) => self.world.run.below(self.world.setup.replicas),
            _ => self.world.run.below(self.nodes()),
        };
        if let Fault::Next = fault {
            let gap = self.world.run.rng.u64(..self.mix.gap);
            self.world.after(gap, Event::Fault(Fault::Next));
        }
        let kind = self.world.run.pick(&self.mix.kinds);
        let most = self.world.run.pick(&[50, 1000, 4000, 8000]);
        let span = self.world.run.rng.u64(..most);
        trace!(self.world.run, "n{node} FAULT {kind:?} for {span} ms");
        self.world.run.tally.add("faults", 1);
        self.strike(kind, node, span);
    }

    fn strike(&mut self, kind: Kind, node: Node, span: Millis) {
        let (replicas, nodes) = (self.world.setup.replicas, self.nodes());
        let (replica, other) = (node % replicas, self.world.run.below(nodes));
        match kind {
            Kind::Kill => self.stop(node, span),
            Kind::PowerCut => self.cut_power(node, span),
            Kind::Blackout => (0..replicas).for_each(|node| self.cut_power(node, span)),
            Kind::Terminate => {
                self.world.remind(self.world.process(replica), 0, replica::Input::Terminate);
            }
            Kind::Wipe => self.wipe(replica, span),
            Kind::Pause => self.world.paused_until[node] = self.world.run.now + span,
            Kind::Isolate => self.partition(span, |a, b| (a == node) != (b == node)),
            Kind::Split => {
                let sides = self.world.run.rng.u8(..);
                self.partition(span, |a, b| (sides >> a) & 1 != (sides >> b) & 1);
            }
            Kind::OneWay => match self.world.run.below(3) {
                0 => self.partition(span, |from, _| from == node),
                1 => self.partition(span, |_, to| to == node),
                _ => self.partition(span, |from, to| (from, to) == (node, other)),
            },
            Kind::Strand => {
                self.partition(span, |a, b| a.min(b) == replica && a.max(b) >= replicas);
            }
            Kind::Stall => {
                self.world.recent_link().into_iter().for_each(|it| self.world.stall(it, span))
            }
            Kind::Sever => self.world.recent_link().into_iter().for_each(|it| self.world.sever(it)),
            Kind::Reconnect => {
                self.brokers[replica]
                    .iter_mut()
                    .for_each(|it| it.close_connections(&mut self.world));
            }
            Kind::Expire => self.disks.iter_mut().for_each(|disk| disk.log.expire()),
            Kind::ElectMaster => self.order(controller::Input::Designate(replica as u64 + 1)),
            Kind::Retire => self.retire_wiped(),
        }
    }

    fn partition(&mut self, span: Millis, is_cut: impl Fn(Node, Node) -> bool) {
        for from in 0..self.nodes() {
            for to in (0..self.nodes()).filter(|&to| to != from && is_cut(from, to)) {
                self.world.cut_until[from][to] = self.world.run.now + span;
            }
        }
    }

    /// Nobody is told. It also strikes the page cache of a process that was killed before.
    fn cut_power(&mut self, node: Node, span: Millis) {
        self.brokers.get_mut(node).map(Option::take);
        self.stop(node, span);
        let Some(Disk { log, identity: Some(identity) }) = self.disks.get_mut(node) else { return };
        let lost = log.lose_power(self.world.run);
        if !lost.is_empty() {
            self.world.run.note(node, "power cuts that dropped records");
        }
        if !self.world.setup.syncs {
            self.world.terms.take(identity.member.replica, &lost, self.world.run);
        }
    }

    fn wipe(&mut self, node: Node, span: Millis) {
        self.stop(node, span);
        let Disk { log, identity } =
            std::mem::replace(&mut self.disks[node], Disk::new(self.world.run));
        if let Some(identity) = identity {
            self.world.run.note(node, "disks wiped");
            self.world.terms.take(identity.member.replica, &log.records, self.world.run);
        }
    }

    /// Only what the product's messages ask of an operator: to retire a member whose disk has gone,
    /// and to empty a replica that has another log.
    pub(super) fn operate(&mut self) {
        self.retire_wiped();
        let Some(master) = self.master().filter(|_| self.world.terms.has_begun_anew) else {
            return;
        };
        let outline = self.disks[master].log.outline();
        for node in 0..self.disks.len() {
            if self.disks[node].log.outline().plan(&outline).is_err() {
                self.wipe(node, 0);
            }
        }
    }

    fn retire_wiped(&mut self) {
        let Some(Roster { in_sync, .. }) = self.raft.history.last() else { return };
        let exists = |replica| self.disks.iter().any(|disk| disk.replica() == Some(replica));
        if let Some(member) = in_sync.iter().find(|member| !exists(member.replica)) {
            self.order(controller::Input::Retire(member.replica));
        }
    }

    fn order(&mut self, order: controller::Input) {
        if let Some(leader) = self.raft.leader {
            self.world.after(0, Event::Input(self.world.process(leader), Input::Controller(order)));
        }
    }
}
