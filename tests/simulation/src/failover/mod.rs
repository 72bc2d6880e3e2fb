//! Controller mode: replicas and controllers under faults, and then left in peace to recover.

mod controller;
mod faults;
mod raft;
mod replica;
mod terms;
mod world;

use apogee_ha::rules::Identity;
use controller::Controller;
use faults::{Fault, Mix};
use raft::Raft;
use replica::{Broker, Disk, Exit};
use world::{Event, Input, Node, Process, Setup, World};

use crate::{
    ledger::Violation,
    run::{Millis, Run},
};

const TICK: Millis = 100;
const STORM: Millis = 20_000;
/// The last faults and late messages take up to 10 s of this.
const RECOVERY: Millis = 30_000;
/// Longer than every timeout, so that a group that still flaps is not taken for settled.
const SETTLED: Millis = 3500;
const ACKNOWLEDGED: &str = "sends acknowledged";

struct Cluster<'a> {
    world: World<'a>,
    mix: Mix,
    raft: Raft,
    disks: Vec<Disk>,
    brokers: Vec<Option<Broker>>,
    controllers: Vec<Option<Controller>>,
    has_clients: bool,
}

pub fn play(run: &mut Run) -> Result<(), Violation> {
    let mut cluster = Cluster::new(run);
    cluster.run_for(STORM)?;
    cluster.recover()
}

impl<'a> Cluster<'a> {
    fn new(run: &'a mut Run) -> Self {
        let setup = Setup {
            replicas: run.pick(&[2, 3]),
            controllers: run.pick(&[1, 3]),
            syncs: run.chance(40),
            min_in_sync: run.pick(&[1, 1, 1, 2]),
            lateness: run.pick(&[0, 2, 10, 30]),
            diligence: run.pick(&[2, 50]),
        };
        let mix = Mix::new(run);
        trace!(run, "{setup:?} {mix:?}");
        let mut new = Self {
            mix,
            raft: Raft::default(),
            disks: (0..setup.replicas).map(|_| Disk::new(run)).collect(),
            brokers: (0..setup.replicas).map(|_| None).collect(),
            controllers: (0..setup.controllers).map(|_| None).collect(),
            has_clients: true,
            world: World::new(run, setup),
        };
        (0..new.nodes()).for_each(|node| new.start(node));
        new.world.after(0, Event::Clients);
        new.world.after(500, Event::Fault(Fault::Next));
        new
    }

    fn nodes(&self) -> usize {
        self.world.setup.controller_nodes().end
    }

    /// The node that has opened the newest epoch, while it runs.
    fn master(&self) -> Option<Node> {
        let leads = |broker: &Broker| broker.leads() == Some(self.world.terms.epoch);
        self.brokers.iter().position(|broker| broker.as_ref().is_some_and(leads))
    }

    fn run_for(&mut self, span: Millis) -> Result<(), Violation> {
        let end = self.world.run.now + span;
        while self.world.run.now < end
            && let Some(event) = self.world.advance()
        {
            self.step(event);
            self.check()?;
            if let Some(node) = self.world.tender.take()
                && self.world.run.chance(self.mix.malice)
            {
                let delay = self.world.run.pick(&[0, 2, 5, 10, 100]);
                self.world.after(delay, Event::Fault(Fault::At(node)));
            }
        }
        Ok(())
    }

    fn step(&mut self, event: Event) {
        let world = &mut self.world;
        let arrival = match event {
            Event::Input(to, input) => Some((to, input)),
            Event::Packet(from, to, input) => world.carry(from, to, input).map(|input| (to, input)),
            Event::Pump(link, end) => world.pump(link, end),
            Event::Commit(proposal) => {
                if self.raft.commit(proposal, world) {
                    self.announce();
                }
                None
            }
            Event::Clients => return self.send(),
            Event::Fault(fault) => return self.inflict(fault),
        };
        if let Some((to, input)) = arrival {
            self.deliver(to, input);
        }
    }

    /// What was promised is with the master, and with a member of the in-sync set.
    fn check(&mut self) -> Result<(), Violation> {
        let master = self.master().map(|node| &self.disks[node].log);
        let World { run, terms, .. } = &mut self.world;
        run.ledger.require_last(|position, record| {
            let mut holders = self.disks.iter().filter(|disk| disk.log.holds(position, record));
            holders.any(|disk| disk.replica().is_some_and(|replica| terms.is_keeper(replica)))
                && master.is_none_or(|log| log.holds(position, record))
        });
        run.ledger.verdict()
    }

    fn deliver(&mut self, to: Process, input: Input) {
        let world = &mut self.world;
        if !world.is_alive(to) {
            return;
        }
        if !world.is_running(to.node) {
            let wait = world.paused_until[to.node] - world.run.now + world.run.rng.u64(..20);
            return world.after(wait, Event::Input(to, input));
        }
        match input {
            Input::Controller(input) => {
                if let Some(controller) = &mut self.controllers[to.node - world.setup.replicas] {
                    controller.handle(input, &mut self.raft, world);
                }
            }
            Input::Replica(input) => {
                let (broker, disk) = (self.brokers[to.node].as_mut(), &mut self.disks[to.node]);
                if let Some(exit) = broker.and_then(|it| it.handle(input, disk, world)) {
                    self.exit(to.node, exit);
                }
            }
        }
    }

    /// Tells the controllers of a commit. One that misses this, even the leader, catches up later.
    fn announce(&mut self) {
        let Some(leader) = self.raft.leader else { return };
        for node in self.world.setup.controller_nodes() {
            let input = Input::Controller(controller::Input::Apply(self.raft.history.len()));
            self.world.post(leader, self.world.process(node), input);
        }
    }

    /// Clients send to all that take themselves for the master.
    fn send(&mut self) {
        let world = &mut self.world;
        for (node, broker) in self.brokers.iter().enumerate() {
            if self.has_clients
                && world.is_running(node)
                && broker.as_ref().is_some_and(|it| it.leads().is_some())
            {
                let count = world.run.pick(&[1, 1, 1, 1, 1, 2, 3, 10]);
                world.remind(world.process(node), 0, replica::Input::Sends(count));
            }
        }
        let most = world.run.pick(&[10, 400]);
        let gap = world.run.rng.u64(1..most);
        world.after(gap, Event::Clients);
    }

    fn start(&mut self, node: Node) {
        let world = &mut self.world;
        match node.checked_sub(world.setup.replicas) {
            Some(index) => {
                self.controllers[index] = Some(Controller::start(node, &self.raft, world))
            }
            None => self.brokers[node] = Some(Broker::start(node, &mut self.disks[node], world)),
        }
    }

    /// The process ends, its sockets close, and it is started again after `span`.
    fn stop(&mut self, node: Node, span: Millis) {
        if let Some(mut broker) = self.brokers.get_mut(node).and_then(Option::take) {
            broker.close_links(&mut self.world);
            broker.close_connections(&mut self.world);
        }
        if self.world.is_up(node) {
            self.world.toggle(node);
            self.world.after(span, Event::Fault(Fault::Restart(node)));
        }
    }

    fn exit(&mut self, node: Node, exit: Exit) {
        let (disk, run) = (&mut self.disks[node], &mut self.world.run);
        let is_durable = matches!(exit, Exit::Clean);
        let identity = self.brokers[node].as_ref().map(|broker| broker.identity.clone());
        disk.identity = identity.map(|identity| Identity { is_durable, ..identity });
        let span = match exit {
            Exit::Clean => {
                disk.log.sync();
                run.note(node, "clean stops");
                run.pick(&[10, 300, 3000])
            }
            Exit::Seed(log) => {
                disk.log = log;
                run.note(node, "seeds");
                0
            }
        };
        self.stop(node, span);
    }

    /// Without faults the group must become whole, take a send, and stay as it is.
    fn recover(&mut self) -> Result<(), Violation> {
        trace!(self.world.run, "the faults end");
        self.world.is_calm = true;
        let deadline = self.world.run.now + RECOVERY;
        loop {
            self.operate();
            let Some(complaint) = self.try_to_settle()? else { break };
            if self.world.run.now > deadline {
                return Err(Violation::Stuck(complaint));
            }
        }
        self.disks.iter().for_each(|disk| self.world.run.ledger.require_all(&disk.log));
        self.world.run.ledger.verdict()
    }

    fn try_to_settle(&mut self) -> Result<Option<&'static str>, Violation> {
        let acknowledged = self.world.run.tally.get(ACKNOWLEDGED);
        self.has_clients = true;
        self.run_for(500)?;
        if let Some(complaint) = self.complaint() {
            return Ok(Some(complaint));
        }
        if self.world.run.tally.get(ACKNOWLEDGED) == acknowledged {
            return Ok(Some("no send succeeds"));
        }
        let version = self.raft.history.len();
        self.has_clients = false;
        self.run_for(SETTLED)?;
        let records = &self.disks[0].log.records;
        let is_equal = self.disks.iter().all(|disk| disk.log.records == *records)
            && self.brokers.iter().flatten().all(|broker| broker.confirmed == records.len());
        let flaps = (self.raft.history.len() != version).then_some("the roster keeps changing");
        Ok(self.complaint().or(flaps).or((!is_equal).then_some("the logs differ")))
    }

    fn complaint(&self) -> Option<&'static str> {
        let Some(roster) = self.master().and(self.raft.history.last()) else {
            return Some("there is no master");
        };
        let running = self.brokers.iter().flatten().map(Broker::member);
        let is_whole =
            roster.in_sync.len() == self.disks.len() && roster.in_sync == running.collect();
        (!is_whole).then_some("not all replicas are in sync")
    }
}
