//! Raft as its user sees it: a compare-and-swap of rosters that needs a majority.

use apogee_remoting::protocol::roster::{Roster, Stamp};

use super::world::{Event, Node, World};

pub struct Proposal {
    pub term: u64,
    /// What it is to replace.
    pub base: Option<Stamp>,
    pub roster: Roster,
}

#[derive(Default)]
pub struct Raft {
    /// Each controller has applied some prefix of these.
    pub history: Vec<Roster>,
    pub term: u64,
    pub leader: Option<Node>,
}

impl Raft {
    pub fn has_majority(node: Node, world: &World) -> bool {
        let peers = world.setup.controller_nodes();
        let votes = peers.filter(|&peer| world.is_running(peer) && world.can_talk(node, peer));
        world.is_running(node) && votes.count() * 2 > world.setup.controllers
    }

    pub fn working_leader(&self, world: &World) -> Option<Node> {
        self.leader.filter(|&leader| Self::has_majority(leader, world))
    }

    pub fn elect(&mut self, node: Node, world: &mut World) -> u64 {
        world.run.note(node, "raft: leaders");
        (self.term, self.leader) = (self.term + 1, Some(node));
        self.term
    }

    /// Returns whether the roster was stored. An entry waits for a majority, and may outlive the
    /// leader that proposed it.
    pub fn commit(&mut self, proposal: Box<Proposal>, world: &mut World) -> bool {
        let Some(leader) = self.working_leader(world) else {
            world.after(100, Event::Commit(proposal));
            return false;
        };
        let old = self.history.last();
        if old.map(|old| old.stamp) != proposal.base {
            world.run.note(leader, "raft: proposals from a stale roster");
            return false;
        }
        if proposal.term < self.term {
            if world.run.chance(50) {
                return false;
            }
            world.run.note(leader, "raft: proposals that outlived their leader");
        }
        let new = proposal.roster;
        let Roster { stamp, epoch, master, in_sync, .. } = &new;
        trace!(world.run, "stored v{} epoch {epoch}: {master:x?} of {in_sync:x?}", stamp.version);
        let size = |roster: Option<&Roster>| roster.map_or(0, |it| it.in_sync.len());
        if *epoch != world.terms.epoch {
            world.run.note(leader, "elections");
        } else if in_sync.len() > size(old) {
            world.run.note(leader, "members added");
        } else if in_sync.len() < size(old) {
            world.run.note(leader, "members dropped");
        }
        world.terms.stored(old, &new, world.run);
        world.tender = new.master_replica().and_then(|it| it.address.parse().ok());
        self.history.push(new);
        true
    }
}
