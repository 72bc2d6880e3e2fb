//! The calls that concern one node of the controller.

use std::collections::BTreeMap;

use apogee_remoting::{
    json,
    protocol::{
        code,
        controller::{
            ControllerMetadata, ElectMaster, Elected, InSyncSets, RetireReplicas,
            SetControllerPeers,
        },
    },
};
use serde::Deserialize;

use crate::{
    Error,
    server::{Server, success},
};

/// Any node answers [`metadata`](Self::metadata) and [`config`](Self::config). The other calls are
/// for the leader.
#[derive(Clone, Copy)]
pub struct Controller<'a>(pub(crate) Server<'a>);

/// What we read of the body of the reply to 1002. RocketMQ's has the addresses one level down.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Replicas {
    #[serde(rename = "brokerAddrs")]
    addresses: BTreeMap<u64, String>,
    #[serde(rename = "brokerMemberGroup")]
    inner: Option<Box<Self>>,
}

impl<'a> Controller<'a> {
    pub fn address(self) -> &'a str {
        self.0.address
    }

    pub async fn metadata(self) -> Result<ControllerMetadata, Error> {
        self.0.fields(code::GET_CONTROLLER_METADATA, &()).await
    }

    /// A name that the controller does not know is left out of the answer.
    pub async fn in_sync_sets(self, broker_names: &[String]) -> Result<InSyncSets, Error> {
        let read = |response| Ok(success(response)?.json()?);
        self.0.exchange(code::GET_IN_SYNC_SETS, &(), &json::to_vec(&broker_names), read).await
    }

    /// Also returns the addresses of the group's replicas, by id.
    pub async fn elect_master(
        self,
        request: &ElectMaster,
    ) -> Result<(Elected, BTreeMap<u64, String>), Error> {
        let call = self.0.exchange(code::ELECT_MASTER, request, &[], |response| {
            let response = success(response)?;
            let replicas: Replicas = response.json()?;
            let addresses = replicas.inner.map_or(replicas.addresses, |inner| inner.addresses);
            Ok((response.header()?, addresses))
        });
        call.await
    }

    pub async fn retire(self, request: &RetireReplicas) -> Result<(), Error> {
        self.0.order(code::RETIRE_REPLICAS, request, &[]).await
    }

    pub async fn config(self) -> Result<BTreeMap<String, String>, Error> {
        self.0.properties(code::GET_CONTROLLER_CONFIG).await
    }

    pub async fn update_config(self, key: &str, value: &str) -> Result<(), Error> {
        self.0.set_property(code::UPDATE_CONTROLLER_CONFIG, key, value).await
    }

    /// `peers` is in the form of `controllerDLegerPeers`.
    pub async fn set_peers(self, peers: &str) -> Result<(), Error> {
        let request = SetControllerPeers { peers: peers.into() };
        self.0.order(code::SET_CONTROLLER_PEERS, &request, &[]).await
    }
}
