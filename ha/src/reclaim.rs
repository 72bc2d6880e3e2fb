//! A master with a fixed role starts by taking what its slaves have and it lacks.

use std::time::Duration;

use apogee_store::ReplicateError;
use futures_util::future::join_all;
use tokio::{
    sync::Notify,
    time::{Instant, sleep, timeout_at},
};

use crate::{
    Commit, LinkError, NameServers, Node, Seeded, follow,
    rules::Outline,
    wire::{self, MAX_SILENCE, Message, Reader, Request, Writer},
};

const PATIENCE: Duration = Duration::from_secs(10);
const RETRY_PAUSE: Duration = Duration::from_millis(100);

pub enum Reclaimed {
    /// With what was committed to the slaves, and how many of them answered.
    Log { commits: Vec<Commit>, slaves: usize },
    /// The store must be opened again, and this be done once more.
    Seeded,
}

struct Offer {
    address: String,
    log: Outline,
    format: u32,
    commits: Vec<Commit>,
}

impl Node {
    pub async fn reclaim(&self, name_servers: &NameServers) -> Result<Reclaimed, LinkError> {
        let (mut offers, own) = (self.survey(name_servers).await, self.outline());
        let ahead = offers.iter().filter(|offer| offer.log.is_ahead_of(&own));
        if let Some(best) = ahead.max_by_key(|offer| offer.log.tip()) {
            tracing::warn!(slave = best.address, from = %own.end, to = %best.log.end, "taking back a slave's log");
            // If this is cut short, the next start waits for that slave.
            self.peers.add(&best.address, best.format);
            // A seed is all or nothing. With half of its log, this master would make the slave cut.
            let needs_seed = best.log.log_id != own.log_id;
            let seeded = match self.take_back(&best.address, needs_seed).await {
                // A seed carries the slave's damage over as it is, and all that follows it.
                Err(LinkError::Replicate(error @ ReplicateError::Damaged { .. })) => {
                    tracing::error!(slave = best.address, "{error}");
                    self.take_back(&best.address, true).await?
                }
                taken => taken?,
            };
            if let Some(Seeded) = seeded {
                return Ok(Reclaimed::Seeded);
            }
        }
        let log_id = self.store.log_id();
        offers.retain(|offer| offer.log.log_id == log_id || offer.log.is_empty());
        // One that stayed away is not waited for again, until it has been back.
        self.peers.set(offers.iter().map(|offer| (offer.address.clone(), offer.format)));
        let slaves = self.peers.addresses().len();
        Ok(Reclaimed::Log {
            commits: offers.into_iter().flat_map(|it| it.commits).collect(),
            slaves,
        })
    }

    async fn take_back(&self, slave: &str, needs_seed: bool) -> Result<Option<Seeded>, LinkError> {
        let (offer, mut reader, mut writer) = self.visit(slave).await?;
        match self.line_up(&offer.log, needs_seed, &mut reader, &mut writer).await? {
            Some(_) => self.receive(&mut reader, &Notify::new()).await.map(|()| None),
            None => Ok(Some(Seeded)),
        }
    }

    /// Asks every slave that this broker or a name server knows of. One may be listed twice.
    async fn survey(&self, name_servers: &NameServers) -> Vec<Offer> {
        let deadline = Instant::now() + PATIENCE;
        let listed = name_servers.replicas(|id| id != 0).await.into_iter().map(|it| (it, false));
        let known = self.peers.addresses().into_iter().map(|it| (it, true));
        let asks = listed.chain(known).map(|(address, is_ha)| async move {
            let offer = timeout_at(deadline, self.keep_asking(name_servers, &address, is_ha)).await;
            if offer.is_err() {
                tracing::warn!(
                    slave = address,
                    "no answer in {PATIENCE:?}; starting without this slave"
                );
            }
            offer.ok().flatten()
        });
        join_all(asks).await.into_iter().flatten().collect()
    }

    async fn keep_asking(
        &self,
        name_servers: &NameServers,
        address: &str,
        is_ha: bool,
    ) -> Option<Offer> {
        loop {
            let ha =
                if is_ha { Some(address.into()) } else { name_servers.ha_address(address).await };
            match ha {
                // It was a slave here before it became this master.
                Some(ha) if ha == self.ha_address => return None,
                Some(ha) => match self.visit(&ha).await {
                    Ok((offer, ..)) => return Some(offer),
                    Err(LinkError::Refused(_)) => return None,
                    Err(_) => {}
                },
                None => {}
            }
            sleep(RETRY_PAUSE).await;
        }
    }

    async fn visit(&self, address: &str) -> Result<(Offer, Reader, Writer), LinkError> {
        let (mut reader, writer) = wire::connect(address, &self.card, Request::Reclaim).await?;
        let commits = match reader.next(MAX_SILENCE).await?.0 {
            Message::Progress { commits, .. } => Commit::flip_times(commits),
            other => return Err(other.unexpected()),
        };
        let (log, format) = follow::outline(&mut reader).await?;
        Ok((Offer { address: address.into(), log, format, commits }, reader, writer))
    }
}
