//! Tells operators what a new roster has changed.

use apogee_remoting::protocol::roster::{Replica, Roster};

pub fn log_change(broker_name: &str, old: Option<&Roster>, new: &Roster) {
    let before = |key| old.and_then(|old| old.replicas.get(key));
    for (key, Replica { id, address, .. }) in &new.replicas {
        if before(key).is_none_or(|it| it.address != *address) {
            tracing::info!(broker_name, id, address, "a replica is listed");
        }
    }
    for (key, Replica { id, address, .. }) in old.iter().flat_map(|old| &old.replicas) {
        if !new.replicas.contains_key(key) {
            tracing::info!(broker_name, id, address, "a replica is retired");
        }
    }
    let members = new.in_sync.iter().filter_map(|member| new.replicas.get(&member.replica));
    let mut in_sync: Vec<_> = members.map(|replica| replica.id).collect();
    in_sync.sort_unstable();
    if let Some(Replica { id, address, .. }) = new.master_replica()
        && old.is_none_or(|old| old.epoch != new.epoch)
    {
        tracing::info!(
            broker_name,
            id,
            address,
            epoch = new.epoch,
            ?in_sync,
            "a master is elected"
        );
    } else if old.is_some_and(|old| old.in_sync != new.in_sync) {
        tracing::info!(broker_name, ?in_sync, "the in-sync set has changed");
    }
}
