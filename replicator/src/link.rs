//! One topic on its way to one other cluster.

use std::{
    collections::BTreeMap,
    sync::{Arc, atomic::AtomicU64},
    time::Duration,
};

use apogee_catalog::Schema;
use apogee_common::{ClusterName, GroupName, QueueId, TenantName};
use apogee_remoting::protocol::links::OnLink;
use apogee_store::{Change, Lane, Pin, Queue, Store, Topic, WriteError};
use futures_util::future::{join, select_all};
use tokio::{task::spawn_blocking, time::sleep};

use crate::{Fault, Remote, feed::Feed, places, progress::Teller};

const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// What a link goes by. A change to it takes a new link.
#[derive(Debug, Clone, PartialEq)]
pub struct Plan {
    pub tenant: TenantName,
    pub schemas: Vec<Schema>,
    pub carries_progress: bool,
    pub skips_damage: bool,
    /// Any number, but best one that differs by one from the next broker's.
    pub rank: usize,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Amount {
    pub messages: usize,
    pub bytes: usize,
}

/// What a link asks of its broker, and tells it.
pub trait Owner: Send + Sync {
    /// Whether the plan still holds.
    fn stands_by(&self, plan: &Plan) -> bool;
    /// How much may be sent now, or else when to ask again. The first message may be larger.
    fn allowance(&self) -> Result<Amount, Duration>;
    fn charge(&self, sent: Amount);
    /// The groups whose progress counts.
    fn groups(&self) -> Vec<GroupName>;
    fn has_members(&self, group: &GroupName) -> bool;

    fn connected(&self, queues: &[QueueId]);
    fn copied(&self, queue: QueueId, amount: Amount);
    /// No queue is named if the messages flow all the same.
    fn failed(&self, queues: &[QueueId], fault: &Fault);
}

pub struct Link {
    pub(crate) store: Arc<Store>,
    pub(crate) topic: Arc<Topic>,
    pub(crate) remote: Arc<Remote>,
    pub(crate) plan: Plan,
    pub(crate) owner: Box<dyn Owner>,
    pub(crate) header: OnLink,
    pub(crate) source: u64,
    /// The name of its place in each queue.
    pub(crate) name: GroupName,
    /// Counts the times that a feed has connected.
    pub(crate) openings: AtomicU64,
}

/// The pauses between tries.
pub(crate) struct BackOff(Duration);

impl BackOff {
    pub fn new() -> Self {
        Self(FIRST_PAUSE)
    }

    pub async fn pause(&mut self) {
        sleep(self.0).await;
        self.0 = LONGEST_PAUSE.min(self.0 * 2);
    }
}

impl Link {
    /// It covers the queues that `topic` has now, which must be at least one.
    pub fn new(
        store: Arc<Store>,
        topic: Arc<Topic>,
        (from, remote): (ClusterName, Arc<Remote>),
        plan: Plan,
        owner: Box<dyn Owner>,
    ) -> Self {
        let (to, tenant) = (remote.name.clone(), plan.tenant.clone());
        let header = OnLink { topic: topic.name.clone(), tenant, from, to };
        let (source, name) = (store.source(topic.id), places::copied(&remote.name));
        Self { store, topic, remote, plan, owner, header, source, name, openings: 0.into() }
    }

    /// Goes on until it is dropped.
    pub async fn run(self) {
        let link = Arc::new(self);
        let teller = link.plan.carries_progress.then(|| Teller::new(link.clone()));
        let telling = async {
            if let Some(teller) = teller {
                teller.run().await;
            }
        };
        join(link.keep_copying(), telling).await;
    }

    async fn keep_copying(self: &Arc<Self>) {
        let (all, mut back_off) =
            (Vec::from_iter(self.topic.queues().iter().map(|it| it.id())), BackOff::new());
        loop {
            match self.prepare().await {
                Ok(feeds) => drop(select_all(feeds.into_iter().map(|it| Box::pin(it.run()))).await),
                Err(fault) => self.owner.failed(&all, &fault),
            }
            back_off.pause().await;
        }
    }

    async fn prepare(self: &Arc<Self>) -> Result<Vec<Feed>, Fault> {
        self.store.open_journal(&self.topic.name)?;
        let journal = self.store.journal(&self.topic.name).ok_or(WriteError::NoQueue)?;
        self.copy_schemas().await.map_err(|fault| Fault::Schemas(fault.into()))?;
        let mut pinned = BTreeMap::<_, Vec<(QueueId, Pin)>>::new();
        for (queue, pin) in self.pins(&journal).await? {
            pinned.entry(pin.broker.clone()).or_default().push((queue, pin));
        }
        // A next master must find the same pins, and all that an earlier one sent must be seen.
        self.store.settled(self.store.positions().appended).await?;
        let feed =
            |(broker, pins)| Feed { link: self.clone(), journal: journal.clone(), broker, pins };
        Ok(pinned.into_iter().map(feed).collect())
    }

    /// The topic or its journal, with one of its queues.
    pub(crate) fn lane<'a>(
        &'a self,
        journal: &'a Topic,
        queue: QueueId,
        lane: Lane,
    ) -> Result<(&'a Topic, &'a Arc<Queue>), WriteError> {
        let topic = if lane == Lane::Timers { journal } else { &self.topic };
        Ok((topic, topic.queue(queue).ok_or(WriteError::NoQueue)?))
    }

    pub(crate) fn write(&self, changes: &[Change]) -> Result<(), WriteError> {
        let any = self.topic.queues().first().ok_or(WriteError::NoQueue)?;
        places::write(&self.store, any, changes)
    }

    /// Runs `work` on a thread that may block.
    pub(crate) async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, Fault> {
        let link = self.clone();
        spawn_blocking(move || work(&link)).await?
    }
}
