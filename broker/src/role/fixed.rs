//! A master or a slave by its config.

use std::{sync::Arc, time::Duration};

use apogee_ha::{Leader, NameServers, Quorum, Reclaimed, Seeded};
use apogee_remoting::protocol::{registration::GetReplicas, route::MASTER_ID};
use tokio::time::{sleep, timeout};

use super::{Ending, Post, office::Office};
use crate::{StartError, parts::Capabilities};

/// The slaves that answered a starting master get this long to follow it, so that the first sends
/// find them.
const RETURN_PATIENCE: Duration = Duration::from_millis(1500);
const POLL: Duration = Duration::from_millis(5);

fn name_servers(parts: &Capabilities) -> NameServers {
    let config = &parts.config;
    let (cluster, broker_name) = (config.broker_cluster_name.clone(), config.broker_name.clone());
    NameServers {
        addresses: parts.live.read().namesrv_addr.clone(),
        group: GetReplicas { cluster, broker_name },
        dialer: parts.node.card.dialer.clone(),
    }
}

/// Takes back what the slaves have, and then becomes the master. `None` if a slave gave a seed.
pub async fn become_master(parts: &Arc<Capabilities>) -> Result<Option<Office>, StartError> {
    let reclaimed = parts.node.reclaim(&name_servers(parts)).await.map_err(StartError::Reclaim)?;
    let Reclaimed::Log { commits, slaves } = reclaimed else { return Ok(None) };
    parts.node.open_epoch(None).await?;
    // A directory that was a slave's has commits of its own.
    parts.offsets.merge(commits.into_iter().chain(parts.node.side.all().1).collect())?;
    let office = Office::take(parts)?;
    let (quorum, offsets) =
        (Quorum::Fixed { max_lag: parts.config.ha_max_gap_not_in_sync }, parts.offsets.clone());
    let leader = Leader::start(&parts.node, quorum, move |commits| offsets.merge(commits));
    let returned = async {
        while leader.slaves().len() < slaves.min(parts.config.awaited_slaves()) {
            sleep(POLL).await;
        }
    };
    timeout(RETURN_PATIENCE, returned).await.ok();
    parts.stand(Post::Master, 0);
    parts.list_as(MASTER_ID, 0);
    Ok(Some(office))
}

pub fn become_slave(parts: &Capabilities) {
    parts.stand(Post::Slave, 0);
    parts.list_as(parts.config.broker_id.unsigned_abs(), 0);
}

pub async fn follow(parts: &Capabilities) -> Ending {
    // A starting master is in no route yet, so the last one is worth a try.
    let locate = || async {
        match &parts.config.ha_master_address {
            Some(address) => Some(address.clone()),
            None => {
                name_servers(parts).master().await.or_else(|| parts.node.peers.addresses().pop())
            }
        }
    };
    let Seeded = parts.node.follow(locate, None, None).await;
    Ending::Seeded
}
