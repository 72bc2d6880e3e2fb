//! A master's record of its followers, for one epoch.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::{Duration, Instant},
};

use apogee_common::{Histogram, LogOffset};
use apogee_remoting::protocol::{
    replication::SlaveStatus,
    roster::{Member, Roster, Wish},
};
use apogee_store::{Change, Store, WriteError};
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::{Commit, Copies, Node, Peers, Shortfall, rate::Rate, rules::InSync, wire::Hello};

const TICK: Duration = Duration::from_millis(100);

#[allow(clippy::large_enum_variant, reason = "a master has one")]
pub enum Quorum {
    /// A slave that is further behind than this is not waited for.
    Fixed {
        max_lag: u64,
    },
    Elected {
        epoch: u32,
        in_sync: InSync,
        min_size: usize,
    },
}

type Merge = Box<dyn Fn(Vec<Commit>) -> Result<(), WriteError> + Send + Sync>;

pub struct Leader {
    store: Arc<Store>,
    copies: Arc<Copies>,
    peers: Arc<Peers>,
    copy_times: Arc<Mutex<Histogram>>,
    table: Mutex<Table>,
    wish: watch::Sender<Option<Wish>>,
    /// Takes in what was committed to a slave.
    pub(crate) merge: Merge,
}

struct Table {
    /// `None` once the epoch is over.
    quorum: Option<Quorum>,
    links: BTreeMap<u64, Link>,
    last_link: u64,
}

struct Link {
    hello: Hello,
    held: LogOffset,
    sent: LogOffset,
    rate: Rate,
    /// The end of the one write that is being timed, and when it was made.
    timed: Option<(LogOffset, Instant)>,
}

impl Leader {
    /// The epoch must be open. Followers are served from now on.
    pub fn start(
        node: &Node,
        quorum: Quorum,
        merge: impl Fn(Vec<Commit>) -> Result<(), WriteError> + Send + Sync + 'static,
    ) -> Arc<Self> {
        let leader = Arc::new(Self {
            store: node.store.clone(),
            copies: node.copies.clone(),
            peers: node.peers.clone(),
            copy_times: node.copy_times.clone(),
            table: Table { quorum: Some(quorum), links: BTreeMap::new(), last_link: 0 }.into(),
            wish: watch::Sender::new(None),
            merge: Box::new(merge),
        });
        leader.change(|_| ());
        leader.raise_format();
        node.leader.send_replace(Some(leader.clone()));
        leader
    }

    /// No ack has any effect after this.
    pub(crate) fn end(&self) {
        let mut table = self.table.lock();
        table.quorum = None;
        self.copies.set_shortfall(None);
    }

    /// Takes in a roster of this epoch.
    pub fn hear(&self, roster: &Roster, absent: &BTreeSet<Member>) {
        self.change(|table| table.in_sync().map(|in_sync| in_sync.hear(roster, absent)));
        self.raise_format();
    }

    /// Notices followers that make no progress, in controller mode.
    pub async fn keep_watching(&self) {
        loop {
            tokio::time::sleep(TICK).await;
            self.change(|table| table.in_sync().map(|in_sync| in_sync.tick(TICK)));
        }
    }

    /// What to ask of the controller.
    pub fn wishes(&self) -> watch::Receiver<Option<Wish>> {
        self.wish.subscribe()
    }

    pub fn slaves(&self) -> Vec<SlaveStatus> {
        let (table, end) = (self.table.lock(), self.store.positions().appended);
        let status = |link: &Link| SlaveStatus {
            address: link.hello.ha_address.clone(),
            held: link.held.0 as i64,
            lag: (end - link.held) as i64,
            is_in_sync: match &table.quorum {
                Some(Quorum::Fixed { max_lag }) => end - link.held <= *max_lag,
                Some(Quorum::Elected { in_sync, .. }) => {
                    link.hello.member.is_some_and(|member| in_sync.is_member(&member))
                }
                None => false,
            },
            bytes_per_second: link.rate.per_second,
            sent: link.sent.0 as i64,
        };
        table.links.values().map(status).collect()
    }

    /// The epoch that followers must name, in controller mode.
    pub(crate) fn epoch(&self) -> Option<u32> {
        match self.table.lock().quorum {
            Some(Quorum::Elected { epoch, .. }) => Some(epoch),
            _ => None,
        }
    }

    /// Returns the link's number. It takes the place of the follower's earlier links, so that no
    /// slave counts twice.
    pub(crate) fn connected(&self, hello: Hello, held: LogOffset) -> u64 {
        if hello.epoch.is_none() {
            self.peers.add(&hello.ha_address, hello.format);
            self.raise_format();
        }
        let link = Link { hello, held, sent: held, rate: Rate::default(), timed: None };
        self.change(|table| {
            let older =
                table.links.iter().find(|(_, it)| it.hello.ha_address == link.hello.ha_address);
            if let Some((&number, _)) = older {
                table.remove(number);
            }
            if let Some((in_sync, member)) = table.in_sync().zip(link.hello.member) {
                in_sync.connected(member, held);
            }
            table.last_link += 1;
            table.links.insert(table.last_link, link);
            table.last_link
        })
    }

    /// Returns whether the link still counts.
    pub(crate) fn sent(&self, link: u64, end: LogOffset, bytes: usize) -> bool {
        let mut table = self.table.lock();
        let link = table.links.get_mut(&link).map(|link| {
            let now = Instant::now();
            link.sent = end;
            link.rate.count(bytes, now);
            link.timed = link.timed.or((bytes > 0).then_some((end, now)));
        });
        link.is_some() && table.quorum.is_some()
    }

    pub(crate) fn acked(&self, link: u64, held: LogOffset) {
        self.change(|table| {
            let link = table.links.get_mut(&link)?;
            link.held = held.min(link.sent);
            if let Some((_, sent_at)) = link.timed.take_if(|(end, _)| *end <= held) {
                self.copy_times.lock().record(sent_at.elapsed(), 1);
            }
            let (member, held, sent) = (link.hello.member?, link.held, link.sent);
            table.in_sync().map(|in_sync| in_sync.acked(member, held, sent))
        });
    }

    pub(crate) fn disconnected(&self, link: u64) {
        self.change(|table| table.remove(link));
    }

    /// Makes a change, and has the store and the clients' replies follow it.
    fn change<R>(&self, change: impl FnOnce(&mut Table) -> R) -> R {
        let table = &mut *self.table.lock();
        let (result, end) = (change(table), self.store.positions().appended);
        match &mut table.quorum {
            Some(Quorum::Elected { in_sync, min_size, .. }) => {
                in_sync.review(end);
                // First, so that a send which a smaller set confirms is still refused.
                let too_few = (in_sync.size() < *min_size).then_some(Shortfall::TooFew);
                self.copies
                    .set_shortfall(in_sync.is_blocked().then_some(Shortfall::Blocked).or(too_few));
                self.store.confirm(in_sync.limit().unwrap_or(LogOffset(u64::MAX)));
                if self.wish.borrow().as_ref() != in_sync.wish() {
                    self.wish.send_replace(in_sync.wish().cloned());
                }
            }
            Some(Quorum::Fixed { max_lag }) if self.copies.slaves > 0 => {
                let mut held: Vec<_> = table.links.values().map(|link| link.held).collect();
                held.sort_unstable_by(|a, b| b.cmp(a));
                let copied = held.get(self.copies.slaves - 1).copied();
                self.copies.copied.advance(copied.unwrap_or_default());
                let is_short = copied.is_none_or(|copied| end - copied > *max_lag);
                self.copies.set_shortfall(is_short.then_some(Shortfall::NoSlave));
            }
            _ => {}
        }
        result
    }

    /// Lets the log use a newer format once every known replica can apply it.
    fn raise_format(&self) {
        let own = self.store.known_format();
        let shared = self.peers.format().map_or(own, |others| others.min(own));
        if shared > self.store.format()
            && self.store.change(vec![Change::UseFormat(shared)]).is_ok()
        {
            tracing::info!("all replicas know format {shared}, so it is used from now on");
        }
    }
}

impl Table {
    fn in_sync(&mut self) -> Option<&mut InSync> {
        match &mut self.quorum {
            Some(Quorum::Elected { in_sync, .. }) => Some(in_sync),
            _ => None,
        }
    }

    fn remove(&mut self, link: u64) {
        let member = self.links.remove(&link).and_then(|link| link.hello.member);
        if let Some((in_sync, member)) = self.in_sync().zip(member) {
            in_sync.disconnected(member);
        }
    }
}
