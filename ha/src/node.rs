//! One replica, whatever its role.

use std::{
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use apogee_acl::Guard;
use apogee_common::{Histogram, LogOffset};
use apogee_remoting::protocol::{
    replication::{HaStatus, LinkStatus},
    roster::Tip,
};
use apogee_store::{Store, WriteError};
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, watch},
    task::spawn_blocking,
    time::{sleep, timeout},
};

use crate::{Card, Copies, Leader, LinkError, NoteError, Peers, SideProgress, rules::Outline};

const FAREWELL_LIMIT: Duration = Duration::from_secs(1);
/// A slave that starts, or loses its link, finds a running master within this.
const SEARCH_TIME: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(2);

pub struct Node {
    pub(crate) store: Arc<Store>,
    pub card: Card,
    /// For the HA port.
    pub guard: Option<Arc<Guard>>,
    /// Where the other replicas reach this one.
    pub ha_address: String,
    pub peers: Arc<Peers>,
    pub copies: Arc<Copies>,
    pub side: Arc<SideProgress>,
    /// From sending part of the log until a follower says that it holds it.
    pub copy_times: Arc<Mutex<Histogram>>,
    pub(crate) leader: watch::Sender<Option<Arc<Leader>>>,
    pub(crate) link: Mutex<LinkStatus>,
    /// Since when it has not followed.
    pub(crate) alone_since: Mutex<Option<Instant>>,
    /// The broker id that a controller gave, or 0.
    pub(crate) replica_id: AtomicU64,
    /// Rung when the link to the master ends.
    pub(crate) orphaned: Notify,
    /// Held by a follower's work on the disk, which goes on when its task is dropped.
    disk_work: Arc<tokio::sync::Mutex<()>>,
}

impl Node {
    /// A sync master waits for so many `slaves`.
    pub fn open(
        store: Arc<Store>,
        root: &Path,
        peers: Arc<Peers>,
        guard: Option<Arc<Guard>>,
        ha_address: String,
        slaves: usize,
    ) -> Result<Self, NoteError> {
        Ok(Self {
            store,
            card: peers.card.clone(),
            guard,
            ha_address,
            peers,
            copies: Arc::new(Copies::new(slaves)),
            side: Arc::new(SideProgress::load(root)?),
            copy_times: Arc::default(),
            leader: watch::Sender::new(None),
            link: Mutex::default(),
            alone_since: Some(Instant::now()).into(),
            replica_id: 0.into(),
            orphaned: Notify::new(),
            disk_work: Arc::default(),
        })
    }

    /// Saves the small files as they change, and a last time at `stop`.
    pub fn keep_notes<F: Future>(&self, stop: F) -> impl Future<Output = ()> + use<F> {
        let peers = self.peers.keep_saving(self.store.clone());
        let side = self.side.keep_saving(self.store.clone(), stop);
        async move {
            tokio::select! {
                biased;
                () = peers => {}
                () = side => {}
            }
        }
    }

    /// Makes the store take appends, in the epoch that a controller gave or else the next.
    pub async fn open_epoch(&self, number: Option<u32>) -> Result<(), WriteError> {
        let store = self.store.clone();
        let open =
            move || number.map_or_else(|| store.open_epoch(), |it| store.open_elected_epoch(it));
        self.on_disk(open).await.unwrap_or(Err(WriteError::NotMaster))
    }

    /// For a master that stops: waits briefly until its slaves have all that it has now.
    pub async fn let_slaves_catch_up(&self) {
        let end = self.store.positions().appended.0 as i64;
        let caught_up = async {
            while self.status().slaves.iter().any(|slave| slave.held < end) {
                sleep(POLL).await;
            }
        };
        timeout(FAREWELL_LIMIT, caught_up).await.ok();
    }

    /// Ends leading or following. Whoever followed must have dropped that future.
    pub async fn stand_down(&self) {
        if let Some(leader) = self.leader.send_replace(None) {
            leader.end();
        }
        let store = self.store.clone();
        // It fails only when the runtime is shutting down.
        self.on_disk(move || store.stand_down()).await.ok();
    }

    pub fn is_following(&self) -> bool {
        self.link.lock().is_connected
    }

    /// Whether it has been without a master for longer than it takes to find one.
    pub fn is_alone(&self) -> bool {
        self.alone_since.lock().is_some_and(|since| since.elapsed() >= SEARCH_TIME)
    }

    /// By how many bytes it lagged when it last heard from its master.
    pub fn lag(&self) -> u64 {
        LogOffset(self.link.lock().confirmed as u64) - self.store.positions().appended
    }

    /// Its broker id while it is not the master, once a controller has given it one.
    pub fn replica_id(&self) -> Option<u64> {
        Some(self.replica_id.load(Ordering::Relaxed)).filter(|&id| id > 0)
    }

    /// A seed may have become whole after its follower was dropped. The next start would install it.
    pub async fn discard_seed(&self) {
        let store = self.store.clone();
        if let Ok(Err(error)) = self.on_disk(move || store.discard_seed()).await {
            tracing::error!("{error}");
        }
    }

    pub fn status(&self) -> HaStatus {
        let (log_end, leader) = (self.store.positions().appended, self.leader.borrow().clone());
        let Some(slaves) = leader.map(|leader| leader.slaves()) else {
            return HaStatus {
                link: LinkStatus { log_end, ..self.link.lock().clone() },
                ..HaStatus::default()
            };
        };
        let slaves_in_sync = slaves.iter().filter(|slave| slave.is_in_sync).count() as u32;
        HaStatus { is_master: true, log_end, slaves_in_sync, slaves, link: LinkStatus::default() }
    }

    pub fn tip(&self) -> Tip {
        let epoch = self.store.epochs().last().map_or(0, |epoch| epoch.number);
        Tip { epoch, end: self.store.positions().appended }
    }

    /// The checkpoint moves, so it is left at 0 until a cut is refused for it.
    pub(crate) fn outline(&self) -> Outline {
        let store = &self.store;
        Outline {
            log_id: store.log_id(),
            segment_len: store.segment_len(),
            epochs: store.epochs(),
            start: store.log_start(),
            checkpoint: LogOffset(0),
            end: store.positions().appended,
            inherited: store.inherited(),
        }
    }

    /// Runs `work` off the reactor, after all such work before it.
    pub(crate) async fn on_disk<R: Send + 'static>(
        &self,
        work: impl FnOnce() -> R + Send + 'static,
    ) -> Result<R, LinkError> {
        let turn = self.disk_work.clone().lock_owned().await;
        Ok(spawn_blocking(move || (work(), turn).0).await?)
    }
}
