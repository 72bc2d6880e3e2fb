//! Keeping up with the controller's catalog, and trading shares of rate limits through it.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use apogee_catalog::CatalogError;
use apogee_client::Client;
use apogee_remoting::{
    Dialer,
    protocol::{
        catalog::{Edition, PutCatalog, WatchCatalog, changes},
        placement::{Bid, Placement},
        status,
    },
};
use futures_util::future::select_ok;
use parking_lot::Mutex;
use tokio::{
    task::{JoinError, spawn_blocking},
    time::{Instant, sleep},
};

use super::Catalog;
use crate::role::Role;

/// How often shares are traded. A change to the catalog ends the wait.
const PERIOD: Duration = Duration::from_millis(500);
const CALL_LIMIT: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_millis(200);
/// An election takes less. After this the copy on the disk counts, and shares become equal.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
pub enum FollowError {
    #[error("this broker has no controllerAddr, and the catalog lives in the controller")]
    NoController,
    #[error("the controller has no leader")]
    NoLeader,
    #[error("the controller does not answer: {0}")]
    Controller(#[from] apogee_client::Error),
    #[error(
        "the controller has another catalog than this broker's; correct controllerAddr, or stop the \
         broker and remove its catalog.json to go by the controller's"
    )]
    Foreign,
    #[error("this version cannot read the catalog: {0}")]
    Unreadable(#[from] CatalogError),
    #[error(transparent)]
    Task(#[from] JoinError),
}

impl FollowError {
    pub(super) fn is_outdated(&self) -> bool {
        matches!(self, Self::Controller(error) if error.code() == Some(status::OUTDATED))
    }
}

pub(super) struct Controller {
    client: Client,
    addresses: Vec<String>,
    leader: Mutex<Option<String>>,
}

impl Controller {
    pub fn new(addresses: &[String], dialer: &Dialer) -> Option<Self> {
        let client = Client::new(Vec::new(), CALL_LIMIT).with_dialer(dialer.clone());
        (!addresses.is_empty()).then(|| Self {
            client,
            addresses: addresses.into(),
            leader: None.into(),
        })
    }

    /// Asks all nodes at once, so that one that hangs costs no time.
    async fn leader(&self) -> Result<String, FollowError> {
        if let Some(known) = self.leader.lock().clone() {
            return Ok(known);
        }
        let asked = self.addresses.iter().map(|address| Box::pin(self.leader_known_to(address)));
        let (leader, _) = select_ok(asked).await?;
        Ok(self.leader.lock().insert(leader).clone())
    }

    async fn leader_known_to(&self, address: &str) -> Result<String, FollowError> {
        let metadata = self.client.controller(address).metadata().await?;
        if metadata.is_leader {
            return Ok(address.into());
        }
        // A listed node answers for itself.
        let unlisted = metadata.leader_address.filter(|it| !self.addresses.contains(it));
        let named = unlisted.ok_or(FollowError::NoLeader)?;
        let leads = self.client.controller(&named).metadata().await?.is_leader;
        leads.then_some(named).ok_or(FollowError::NoLeader)
    }

    fn doubting<T>(&self, answer: Result<T, apogee_client::Error>) -> Result<T, FollowError> {
        answer.map_err(FollowError::from).inspect_err(|error| {
            self.leader.lock().take_if(|_| !error.is_outdated());
        })
    }

    pub async fn put(&self, put: &PutCatalog) -> Result<(), FollowError> {
        let leader = self.leader().await?;
        self.doubting(self.client.controller(&leader).put_catalog(put).await)
    }
}

type Figures<T> = BTreeMap<String, T>;

impl Catalog {
    pub async fn place(&self, bid: &Bid) -> Result<Placement, FollowError> {
        let controller = self.controller.as_ref().ok_or(FollowError::NoController)?;
        let leader = controller.leader().await?;
        controller.doubting(controller.client.controller(&leader).place(bid).await)
    }

    pub async fn keep_following(self: Arc<Self>, role: Arc<Role>) {
        let (mut heard_at, mut rivals) = (Instant::now(), Figures::new());
        while self.controller.is_some() {
            let (this, is_master) = (self.clone(), role.is_master());
            let demands = match self.book().limiters.is_empty() {
                true => Figures::new(),
                false => spawn_blocking(move || this.demands(is_master)).await.unwrap_or_default(),
            };
            let news = self.exchange(PERIOD, demands).await;
            let is_away = news.is_err() && heard_at.elapsed() >= PATIENCE;
            match news {
                Ok(news) => {
                    (heard_at, rivals) = (Instant::now(), news);
                    if self.trouble.lock().take().is_some() {
                        tracing::info!("the catalog is current again");
                    }
                }
                Err(error) => {
                    if is_away && self.trouble.lock().replace(error.to_string()).is_none() {
                        tracing::warn!("the catalog cannot be followed: {error}");
                        self.fall_back();
                    }
                    sleep(RETRY).await;
                }
            }
            self.book().limiters.values().for_each(|limiter| limiter.share(&rivals, is_away));
        }
    }

    /// Of each shared limit that it uses, or as a master may be about to.
    fn demands(&self, is_master: bool) -> Figures<f64> {
        let (book, mut demands) = (self.book(), Figures::new());
        let topics = if is_master { self.store.topics() } else { Vec::new() };
        for rules in topics.iter().filter_map(|topic| book.rules(topic)) {
            let all = [&rules.publish, &rules.dispatch]
                .into_iter()
                .chain(rules.outlets.iter().map(|it| &it.rate));
            all.flat_map(|it| &it.0).for_each(|limiter| limiter.claim());
        }
        book.limiters.values().for_each(|limiter| limiter.report(&mut demands));
        demands
    }

    /// Makes this copy as new as the controller's.
    pub(super) async fn refresh(self: &Arc<Self>) -> Result<(), FollowError> {
        let ask = || self.exchange(Duration::ZERO, Figures::new());
        match ask().await {
            // The leader may just have changed.
            Err(FollowError::Controller(_)) => ask().await,
            news => news,
        }
        .map(drop)
    }

    async fn exchange(
        self: &Arc<Self>,
        wait: Duration,
        demands: Figures<f64>,
    ) -> Result<Figures<Vec<f64>>, FollowError> {
        let controller = self.controller.as_ref().ok_or(FollowError::NoController)?;
        let (leader, own) = (controller.leader().await?, self.book().edition.clone());
        // The first answer lets messages expire, so it is not waited for.
        let wait_millis = if self.is_current() { wait.as_millis() as u64 } else { 0 };
        let request = WatchCatalog { known: own.stamp, wait_millis, demands };
        let news = controller
            .doubting(controller.client.controller(&leader).watch_catalog(&request).await)?;
        let theirs = news.edition.unwrap_or_else(|| own.clone());
        if let Some(stamp) = own.stamp {
            if theirs.stamp.is_some_and(|it| it.origin != stamp.origin) {
                return Err(FollowError::Foreign);
            }
            // A controller that has lost its data must not take the policies with it.
            if theirs.stamp.is_none_or(|it| it.version < stamp.version) {
                tracing::warn!(
                    "the controller's catalog is older than this broker's; restoring it"
                );
                let restored =
                    PutCatalog::new(&theirs, stamp, changes(&theirs.entries, &own.entries));
                controller.put(&restored).await?;
            }
        }
        self.take_up(theirs).await.map(|()| news.rivals)
    }

    pub(super) async fn take_up(
        self: &Arc<Self>,
        edition: Arc<Edition>,
    ) -> Result<(), FollowError> {
        let is_settled = self.standing.try_lock().is_some_and(|it| it.is_saved && it.is_current);
        if is_settled && edition.stamp == self.book().edition.stamp {
            return Ok(());
        }
        let this = self.clone();
        Ok(spawn_blocking(move || this.install(edition)).await??)
    }
}
