//! A follower, around the real `Outline::plan`.

use apogee_ha::rules::{Outline, Plan};
use apogee_remoting::protocol::roster::Member;

use super::{Input, LINK_PATIENCE, Store, refuse};
use crate::{
    failover::world::{Frame, LinkId, Node, Process, World},
    ledger::Violation,
    log::Log,
    run::Millis,
};

pub struct Follow {
    me: Process,
    member: Member,
    master: Node,
    epoch: u32,
    pub link: Option<LinkId>,
    heard_at: Millis,
    /// How far the master has confirmed, once this link carries data.
    limit: Option<usize>,
}

impl Follow {
    pub fn new(me: Process, member: Member, master: Node, epoch: u32, world: &mut World) -> Self {
        let mut new = Self { me, member, master, epoch, link: None, heard_at: 0, limit: None };
        new.connect(world);
        new
    }

    /// Returns the log to restart with, if it has to be seeded.
    pub fn handle(&mut self, input: Input, store: &mut Store, world: &mut World) -> Option<Log> {
        match input {
            Input::Tick if self.link.is_none() || world.run.now > self.heard_at + LINK_PATIENCE => {
                self.send(Frame::Closed, world);
                self.connect(world);
            }
            Input::Flushed if world.setup.syncs => self.acknowledge(store, world),
            Input::Frame(link, frame) if Some(link) == self.link => {
                self.heard_at = world.run.now;
                match frame {
                    Frame::Outline(outline) => self.align(&outline, store, world),
                    Frame::Seed(log) => return Some(log),
                    Frame::Data { records, confirmed } => {
                        records.into_iter().for_each(|record| store.log.append(record));
                        self.limit = Some(confirmed);
                        self.acknowledge(store, world);
                    }
                    _ => (self.link, self.limit) = (None, None),
                }
            }
            Input::Frame(link, frame) => refuse(link, &frame, self.me.node, world),
            _ => {}
        }
        None
    }

    fn connect(&mut self, world: &mut World) {
        // The replica that replaces a wiped master has the master's address.
        let is_other = self.master != self.me.node;
        self.link = is_other.then(|| world.connect(self.me, self.master)).flatten();
        (self.heard_at, self.limit) = (world.run.now, None);
        self.send(Frame::Hello { member: self.member, epoch: self.epoch }, world);
    }

    fn align(&mut self, master: &Outline, store: &mut Store, world: &mut World) {
        match store.log.outline().plan(master) {
            Ok(Plan::Seed) => self.send(Frame::WantSeed, world),
            Ok(plan) => {
                if store.log.prepare(plan, master) > 0 {
                    world.run.note(self.me.node, "truncations");
                    world.tender = Some(self.me.node);
                }
                *store.confirmed = store.log.end().min(*store.confirmed);
                if world.setup.syncs {
                    store.log.sync();
                }
                self.send(Frame::Start { held: store.log.end() }, world);
            }
            Err(_) if world.terms.has_begun_anew => {
                world.run.note(self.me.node, "other logs refused");
            }
            Err(_) => world.run.ledger.fail(Violation::Mismatch),
        }
    }

    fn acknowledge(&self, store: &mut Store, world: &mut World) {
        if let Some(limit) = self.limit {
            store.confirm(limit, world);
            self.send(Frame::Ack { held: store.own(world) }, world);
        }
    }

    fn send(&self, frame: Frame, world: &mut World) {
        if let Some(link) = self.link {
            world.send(link, self.me.node, frame);
        }
    }
}
