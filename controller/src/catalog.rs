//! Keeps the catalog for the brokers, which alone understand it, and passes on what each wants of
//! the limits that they share.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use apogee_remoting::{
    json,
    protocol::{
        catalog::{CatalogNews, PutCatalog, WatchCatalog},
        status,
    },
    server::{PeerId, Refusal},
};
use parking_lot::Mutex;
use tokio::{
    task::spawn_blocking,
    time::{Instant, timeout},
};

use crate::{
    placement::Placements,
    raft::Consensus,
    store::{Command, Outcome},
};

/// A broker that is silent for so long gets no share.
const DEMAND_LIFE: Duration = Duration::from_secs(3);
/// Leaves room in a frame for what Raft adds.
const MAX_PUT_LEN: usize = 15 << 20;

type Demands = BTreeMap<String, f64>;

pub struct Catalog {
    consensus: Arc<Consensus>,
    demands: Mutex<BTreeMap<u64, (Instant, Demands)>>,
    pub placements: Placements,
}

impl Catalog {
    pub fn new(consensus: Arc<Consensus>) -> Self {
        Self { consensus, demands: Mutex::default(), placements: Placements::default() }
    }

    pub async fn watch(
        self: Arc<Self>,
        connection: PeerId,
        WatchCatalog { known, wait_millis, demands }: WatchCatalog,
    ) -> Result<Vec<u8>, Refusal> {
        self.consensus.require_lead()?;
        if wait_millis > 0 {
            self.demands.lock().insert(connection.0, (Instant::now(), demands.clone()));
        }
        let (mut state, wait) = (self.consensus.state.clone(), Duration::from_millis(wait_millis));
        _ = timeout(wait.min(DEMAND_LIFE), state.wait_for(|it| it.catalog.stamp != known)).await;
        self.consensus.require_lead()?;
        let edition = Some(state.borrow().catalog.clone()).filter(|it| it.stamp != known);
        let news = CatalogNews { edition, rivals: self.rivals(connection, demands) };
        match news.edition {
            None => Ok(json::to_standard_vec(&news)),
            Some(_) => aside(move || Ok(json::to_standard_vec(&news))).await,
        }
    }

    fn rivals(&self, connection: PeerId, own: Demands) -> BTreeMap<String, Vec<f64>> {
        let mut all = self.demands.lock();
        all.retain(|_, (heard_at, _)| heard_at.elapsed() < DEMAND_LIFE);
        let others = || all.iter().filter(|(id, _)| **id != connection.0).map(|(_, it)| &it.1);
        let rivals = |limit: &String| others().filter_map(|it| it.get(limit).copied()).collect();
        own.into_keys().map(|limit| (limit.clone(), rivals(&limit))).collect()
    }

    pub fn disconnect(&self, connection: PeerId) {
        self.demands.lock().remove(&connection.0);
    }

    pub async fn put(self: Arc<Self>, body: Vec<u8>) -> Result<(), Refusal> {
        self.consensus.require_lead()?;
        if body.len() > MAX_PUT_LEN {
            let cause = format_args!("a change may have up to {MAX_PUT_LEN} bytes");
            return Err(Refusal::new(status::INVALID_PARAMETER, cause));
        }
        let put: PutCatalog = aside(move || Ok(json::from_slice(&body)?)).await?;
        let entries = put.entries.len();
        match self.consensus.propose(Command::PutCatalog(put.into())).await? {
            Outcome::Outdated => Err(Refusal::new(status::OUTDATED, "the catalog has changed")),
            Outcome::Done => {
                tracing::info!(entries, "the catalog is changed");
                Ok(())
            }
        }
    }
}

/// This thread also sends heartbeats, and a catalog may have megabytes.
async fn aside<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Refusal> + Send + 'static,
) -> Result<T, Refusal> {
    spawn_blocking(work).await.map_err(|error| Refusal::new(status::SYSTEM_ERROR, error))?
}
