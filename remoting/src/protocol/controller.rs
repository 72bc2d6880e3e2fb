//! What operators ask of a controller.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

crate::header! {
    /// The reply to 1005, which any node answers. The others are for the leader.
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    pub struct ControllerMetadata {
        group: String = "group",
        leader_id: Option<String> = "controllerLeaderId",
        leader_address: Option<String> = "controllerLeaderAddress",
        is_leader: bool = "isLeader" or false,
        /// Each as `id:host:port;`.
        peers: String = "peers",
    }

    /// 1002, answered with [`Elected`] and a [`BrokerGroup`](super::route::BrokerGroup).
    pub struct ElectMaster {
        cluster: String = "clusterName",
        broker_name: String = "brokerName",
        broker_id: i64 = "brokerId",
        is_designated: bool = "designateElect" or false,
    }

    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    pub struct Elected {
        master_id: u64 = "masterBrokerId",
        master_address: String = "masterAddress",
        epoch: u32 = "masterEpoch",
        in_sync_epoch: u32 = "syncStateSetEpoch",
    }

    /// 1011.
    pub struct RetireReplicas {
        cluster: Option<String> = "clusterName",
        broker_name: String = "brokerName",
        /// Joined by `;`. None means all.
        ids: Option<String> = "brokerControllerIdsToClean",
        even_if_alive: bool = "isCleanLivingBroker" or false,
    }

    /// 7202: the nodes that the controller is to consist of, in the form of `controllerDLegerPeers`.
    pub struct SetControllerPeers {
        peers: String = "peers",
    }
}

/// The reply to 1006, whose body is a list of broker names.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct InSyncSets {
    #[serde(rename = "replicasInfoTable")]
    pub groups: BTreeMap<String, InSyncSet>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct InSyncSet {
    #[serde(rename = "masterBrokerId")]
    pub master_id: Option<u64>,
    #[serde(rename = "masterAddress")]
    pub master_address: Option<String>,
    #[serde(rename = "masterEpoch")]
    pub epoch: u32,
    #[serde(rename = "syncStateSetEpoch")]
    pub in_sync_epoch: u32,
    #[serde(rename = "inSyncReplicas")]
    pub in_sync: Vec<ReplicaState>,
    #[serde(rename = "notInSyncReplicas")]
    pub behind: Vec<ReplicaState>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ReplicaState {
    #[serde(rename = "brokerName")]
    pub broker_name: String,
    #[serde(rename = "brokerId")]
    pub id: u64,
    #[serde(rename = "brokerAddress")]
    pub address: String,
    #[serde(rename = "alive")]
    pub is_alive: bool,
}
