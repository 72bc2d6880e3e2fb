//! What a broker says about its replicas, and the relaying of clients between them.

use apogee_common::{LogOffset, Timestamp};
use serde::{Deserialize, Serialize};

crate::header! {
    /// The reply to 7102.
    pub struct HaAddress {
        address: String = "haServerAddr",
    }

    /// 7101, one-way: all that follows on this connection is this client's.
    pub struct Relayed {
        client: String = "clientAddr",
        /// In which the sender takes the receiver for the master.
        epoch: u32 = "masterEpoch",
        /// Whether the sender was itself told the address, by someone whom it did not check.
        is_hearsay: bool = "hearsay" or false,
    }
}

/// The reply to 907.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct HaStatus {
    #[serde(rename = "master")]
    pub is_master: bool,
    #[serde(rename = "masterCommitLogMaxOffset")]
    pub log_end: LogOffset,
    #[serde(rename = "inSyncSlaveNums")]
    pub slaves_in_sync: u32,
    #[serde(rename = "haConnectionInfo")]
    pub slaves: Vec<SlaveStatus>,
    /// Of a slave. The official tool needs it even while there is no master.
    #[serde(rename = "haClientRuntimeInfo")]
    pub link: LinkStatus,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct SlaveStatus {
    #[serde(rename = "addr")]
    pub address: String,
    #[serde(rename = "slaveAckOffset")]
    pub held: i64,
    #[serde(rename = "diff")]
    pub lag: i64,
    #[serde(rename = "inSync")]
    pub is_in_sync: bool,
    #[serde(rename = "transferredByteInSecond")]
    pub bytes_per_second: u64,
    #[serde(rename = "transferFromWhere")]
    pub sent: i64,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct LinkStatus {
    /// The master's HA address.
    #[serde(rename = "masterAddr")]
    pub master: Option<String>,
    #[serde(rename = "activated")]
    pub is_connected: bool,
    #[serde(rename = "maxOffset")]
    pub log_end: LogOffset,
    #[serde(rename = "transferredByteInSecond")]
    pub bytes_per_second: u64,
    #[serde(rename = "lastReadTimestamp")]
    pub read_at: Timestamp,
    #[serde(rename = "lastWriteTimestamp")]
    pub written_at: Timestamp,
    /// How far the master has confirmed.
    #[serde(rename = "masterFlushOffset")]
    pub confirmed: i64,
    /// Ours alone: why it does not follow.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trouble: Option<String>,
}

/// The reply to 1007.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct BrokerEpochs {
    #[serde(rename = "clusterName")]
    pub cluster: String,
    #[serde(rename = "brokerName")]
    pub broker_name: String,
    #[serde(rename = "brokerId")]
    pub broker_id: u64,
    /// Ours alone: the id by which a controller knows it, also while it is the master.
    #[serde(rename = "brokerControllerId", skip_serializing_if = "Option::is_none")]
    pub replica_id: Option<u64>,
    #[serde(rename = "epochList")]
    pub epochs: Vec<EpochSpan>,
    #[serde(rename = "maxOffset")]
    pub log_end: LogOffset,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct EpochSpan {
    pub epoch: u32,
    #[serde(rename = "startOffset")]
    pub start: LogOffset,
    #[serde(rename = "endOffset")]
    pub end: LogOffset,
}
