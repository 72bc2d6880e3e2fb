//! The controller: finding its leader, and what operators ask of it.

use std::{collections::BTreeMap, time::Duration};

use apogee_client::{Client, Controller};
use apogee_remoting::protocol::{
    controller::{ControllerMetadata, ElectMaster, Elected, InSyncSet, RetireReplicas},
    status,
};
use futures_util::{StreamExt, stream::FuturesUnordered};

use super::{Admin, Answers, Changed, Error, Named, Partial, gather};

/// The leader answers only once each new node has caught up, or has failed to.
const PEERS_LIMIT: Duration = Duration::from_secs(60);

/// A controller, known by some of its nodes.
pub struct Controllers<'a> {
    client: &'a Client,
    addresses: &'a [String],
}

impl Admin {
    pub fn controllers<'a>(&'a self, addresses: &'a [String]) -> Controllers<'a> {
        Controllers { client: &self.client, addresses }
    }
}

impl Controllers<'_> {
    /// The view of the first node that answers.
    pub async fn metadata(&self) -> Result<ControllerMetadata, Error> {
        let mut failures = Vec::new();
        for address in self.addresses {
            match self.client.controller(address).metadata().await {
                Ok(metadata) => return Ok(metadata),
                Err(error) => failures.push(error.into()),
            }
        }
        Err(Error::Several(failures))
    }

    pub async fn configs(&self) -> Answers<BTreeMap<String, String>> {
        let calls = self.addresses.iter().map(async |address| {
            Ok((address.clone(), self.client.controller(address).config().await?))
        });
        gather(calls).await.map(Named)
    }

    pub async fn update_config(&self, key: &str, value: &str) -> Partial<Changed> {
        let calls = self.addresses.iter().map(async |address| {
            self.client.controller(address).update_config(key, value).await?;
            Ok(address.clone())
        });
        gather(calls).await.map(|servers| Changed { servers })
    }

    /// By broker name. A cluster may also have brokers with fixed roles, which are left out.
    pub async fn in_sync_sets(
        &self,
        broker_names: Vec<String>,
    ) -> Result<BTreeMap<String, InSyncSet>, Error> {
        let sets = self.on_leader(async |leader| leader.in_sync_sets(&broker_names).await).await?;
        if sets.groups.is_empty() {
            return Err(Error::NotControlled(broker_names));
        }
        Ok(sets.groups)
    }

    /// Also returns the addresses of the group's replicas, by id.
    pub async fn elect_master(
        &self,
        request: &ElectMaster,
    ) -> Result<(Elected, BTreeMap<u64, String>), Error> {
        self.on_leader(async |leader| leader.elect_master(request).await).await
    }

    pub async fn retire(&self, request: &RetireReplicas) -> Result<(), Error> {
        self.on_leader(async |leader| leader.retire(request).await).await
    }

    pub async fn set_peers(&self, peers: &str) -> Result<(), Error> {
        let patient =
            Client::new(Vec::new(), PEERS_LIMIT).with_dialer(self.client.dialer().clone());
        self.on_leader(async |leader| patient.controller(leader.address()).set_peers(peers).await)
            .await
    }

    /// Asks all nodes at once who leads, so that one that hangs costs no time. The call is made
    /// again only if it was refused for want of leadership: any other may have taken effect.
    async fn on_leader<T>(
        &self,
        call: impl AsyncFn(Controller<'_>) -> Result<T, apogee_client::Error>,
    ) -> Result<T, Error> {
        let mut leaders: FuturesUnordered<_> =
            self.addresses.iter().map(|address| self.leader_known_to(address)).collect();
        let mut failures = Vec::new();
        while let Some(leader) = leaders.next().await {
            match leader {
                Ok(address) => match call(self.client.controller(&address)).await {
                    Err(error) if error.code() == Some(status::NOT_LEADER) => {
                        failures.push(error.into());
                    }
                    outcome => return Ok(outcome?),
                },
                Err(error) => failures.push(error),
            }
        }
        Err(Error::Several(failures))
    }

    async fn leader_known_to(&self, address: &str) -> Result<String, Error> {
        let metadata = self.client.controller(address).metadata().await?;
        if metadata.is_leader {
            return Ok(address.into());
        }
        let named = metadata.leader_address.filter(|named| !named.is_empty());
        let named = named.ok_or_else(|| Error::NoLeader(address.into()))?;
        // For a while, followers go on naming a leader that has died.
        self.client.controller(&named).metadata().await?;
        Ok(named)
    }
}
