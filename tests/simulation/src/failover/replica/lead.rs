//! A master, around the real [`InSync`].

use std::{collections::BTreeMap, time::Duration};

use apogee_ha::rules::InSync;
use apogee_remoting::protocol::roster::{Condition, Member, Roster, Wish};

use super::{HANDOVER_PATIENCE, Input, LINK_PATIENCE, Seat, Store, refuse};
use crate::{
    failover::{
        TICK,
        world::{Frame, LinkId, World},
    },
    log::{Log, offset, position},
    run::{Bug, Millis},
};

const MAX_STALL: Duration = Duration::from_millis(1500);
const RECORDS_PER_FRAME: usize = 8;
/// How many records a follower is sent beyond those that it has acknowledged.
const WINDOW: usize = 24;

pub struct Lead {
    epoch: u32,
    /// The end of the epoch's record.
    opened: usize,
    is_serving: bool,
    in_sync: InSync,
    /// With the newest link of each.
    followers: BTreeMap<Member, Follower>,
    /// Sends before this position have had their answer.
    answered: usize,
    /// When the advice to hand over came, while it stands.
    advised_at: Option<Millis>,
    pub condition: Condition,
}

#[derive(Default)]
struct Follower {
    link: LinkId,
    is_open: bool,
    heard_at: Millis,
    held: usize,
    /// `None` until it has said where it starts.
    sent: Option<usize>,
    /// The confirmed position that it was last sent.
    told: Option<usize>,
}

impl Lead {
    pub fn open(me: Member, roster: &Roster, log: &mut Log, world: &mut World) -> Self {
        log.open_epoch(roster.epoch, world.run);
        if roster.epoch == world.terms.epoch {
            world.run.ledger.require_all(log);
        }
        let others = roster.in_sync.iter().filter(|&&member| member != me);
        Self {
            epoch: roster.epoch,
            opened: log.end(),
            is_serving: false,
            in_sync: InSync::new(me, roster, MAX_STALL, None),
            followers: others.map(|&member| (member, Follower::default())).collect(),
            answered: log.end(),
            advised_at: None,
            condition: Condition::Fit,
        }
    }

    pub fn wish(&self) -> Option<&Wish> {
        self.in_sync.wish()
    }

    pub fn links(&self) -> Vec<LinkId> {
        self.followers.values().filter(|it| it.is_open).map(|it| it.link).collect()
    }

    pub fn handle(
        &mut self,
        input: Input,
        seat: &Seat,
        is_leaving: bool,
        store: &mut Store,
        world: &mut World,
    ) {
        let now = world.run.now;
        self.advised_at = seat.advice.hand_over.then(|| self.advised_at.unwrap_or(now));
        let yields = self.advised_at.is_some_and(|at| now < at + HANDOVER_PATIENCE);
        let had_wish = self.wish().is_some();
        match input {
            Input::Sends(count) if !yields && !is_leaving => self.accept(count, store, world),
            Input::Beat => self.followers.values_mut().for_each(|it| it.told = None),
            Input::Tick => {
                self.in_sync.tick(Duration::from_millis(TICK));
                self.review(store);
            }
            Input::View(_) => {
                seat.roster.iter().for_each(|it| self.in_sync.hear(it, &seat.advice.absent));
                self.review(store);
            }
            Input::Frame(link, frame) => self.receive(link, frame, store, world),
            _ => {}
        }
        self.confirm(store, world);
        self.ship(store, world);
        let condition = match *store.confirmed == store.log.end() {
            true if is_leaving => Condition::Leaving,
            true if yields => Condition::Yielding,
            _ => Condition::Fit,
        };
        if condition != self.condition && condition != Condition::Fit {
            world.run.note(store.node, "masters that offered to hand over");
        }
        self.condition = condition;
        if !had_wish && self.wish().is_some() {
            trace!(world.run, "n{} {:x?}", store.node, self.wish());
            world.tender = Some(store.node);
        }
    }

    fn review(&mut self, store: &Store) {
        self.in_sync.review(offset(store.log.end()));
    }

    fn accept(&mut self, count: usize, store: &mut Store, world: &mut World) {
        if self.in_sync.is_blocked() || self.in_sync.size() < world.setup.min_in_sync {
            world.run.tally.add("sends refused", count as u64);
        } else if self.is_serving {
            (0..count).for_each(|_| store.log.write(world.run));
        }
    }

    fn receive(&mut self, link: LinkId, frame: Frame, store: &Store, world: &mut World) {
        if let Frame::Hello { member, epoch } = frame
            && epoch == self.epoch
            && self.followers.get(&member).is_none_or(|known| known.link <= link)
        {
            let follower = self.followers.entry(member).or_default();
            *follower =
                Follower { link, is_open: true, held: follower.held, ..Follower::default() };
        }
        let own = self.followers.iter_mut().find(|(_, it)| it.link == link && it.is_open);
        let Some((&member, follower)) = own else { return refuse(link, &frame, store.node, world) };
        follower.heard_at = world.run.now;
        match frame {
            Frame::Hello { .. } => {
                return world.send(link, store.node, Frame::Outline(store.log.outline()));
            }
            Frame::WantSeed => return world.send(link, store.node, Frame::Seed(store.log.seed())),
            Frame::Start { held } => {
                (follower.held, follower.sent) = (held, Some(held));
                self.in_sync.connected(member, offset(held));
            }
            Frame::Ack { held } => {
                follower.held = held;
                self.in_sync.acked(member, offset(held), offset(follower.sent.unwrap_or(held)));
            }
            _ => {
                follower.is_open = false;
                self.in_sync.disconnected(member);
            }
        }
        self.review(store);
    }

    fn limit(&self, bug: Option<Bug>) -> Option<usize> {
        let least = |counts: &dyn Fn(&Member) -> bool| {
            self.followers.iter().filter(|(it, _)| counts(it)).map(|(_, it)| it.held).min()
        };
        match (bug, self.wish()) {
            (Some(Bug::DropEarly), Some(wish)) if wish.members.len() < self.in_sync.size() => {
                least(&|it| wish.members.contains(it))
            }
            (Some(Bug::CountLate), _) => least(&|it| self.in_sync.is_member(it)),
            _ => self.in_sync.limit().map(position),
        }
    }

    fn confirm(&mut self, store: &mut Store, world: &mut World) {
        store.confirm(self.limit(world.run.bug).unwrap_or(usize::MAX), world);
        if !self.is_serving && *store.confirmed >= self.opened {
            self.is_serving = true;
            if self.epoch == world.terms.epoch {
                for (position, &record) in store.log.records[..self.opened].iter().enumerate() {
                    world.run.ledger.reinstate(record);
                    world.run.ledger.show(position, record);
                }
            }
        }
        let is_early = world.run.bug == Some(Bug::AckEarly);
        while self.answered < if is_early { store.log.end() } else { *store.confirmed } {
            world.run.ledger.acknowledge(self.answered, store.log.records[self.answered]);
            world.run.tally.add(crate::failover::ACKNOWLEDGED, 1);
            self.answered += 1;
        }
    }

    fn ship(&mut self, store: &Store, world: &mut World) {
        let (log, confirmed) = (&store.log, *store.confirmed);
        for follower in self.followers.values_mut().filter(|it| it.is_open) {
            let has_expired = follower.sent.is_some_and(|sent| sent < log.start);
            if has_expired || world.run.now > follower.heard_at + LINK_PATIENCE {
                world.send(follower.link, store.node, Frame::Closed);
                let closed = Input::Frame(follower.link, Frame::Closed);
                world.remind(world.process(store.node), 0, closed);
                follower.sent = None;
                follower.heard_at = world.run.now;
            }
            let Some(sent) = &mut follower.sent else { continue };
            let end = log.end().min(follower.held + WINDOW);
            while *sent < end || follower.told != Some(confirmed) {
                let records =
                    log.records[*sent..end.clamp(*sent, *sent + RECORDS_PER_FRAME)].to_vec();
                *sent += records.len();
                follower.told = Some(confirmed);
                world.send(follower.link, store.node, Frame::Data { records, confirmed });
            }
        }
    }
}
