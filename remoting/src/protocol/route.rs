//! What a name server knows: which brokers there are, and which of them hold a topic.

use std::collections::{BTreeMap, BTreeSet};

use apogee_common::Permission;
use serde::{Deserialize, Serialize};

use super::lenient;

/// The broker id of a master.
pub const MASTER_ID: u64 = 0;
/// From this version (4.9.4) on, clients get routes in standard JSON.
pub const STANDARD_JSON_VERSION: i32 = 401;

crate::header! {
    /// 105, answered with [`Route`].
    pub struct GetRoute<'a> {
        topic: &'a str = "topic",
        standard_json: bool = "acceptStandardJsonOnly" or false,
    }

    /// 216.
    pub struct DeleteRoute {
        topic: String = "topic",
        /// Absent or empty for all clusters.
        cluster: Option<String> = "clusterName",
    }

    /// 217. The body is a [`Route`], of which only the queues count.
    pub struct AddRoute {
        topic: String = "topic",
    }

    /// 224, answered with [`TopicList`].
    pub struct ListClusterTopics {
        cluster: String = "cluster",
    }

    /// 205, answered with [`WriteWiped`]; 327, answered with [`WriteAdded`].
    pub struct ChangeWritePermission {
        broker_name: String = "brokerName",
    }

    pub struct WriteWiped {
        topics: u64 = "wipeTopicCount",
    }

    pub struct WriteAdded {
        topics: u64 = "addTopicCount",
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Route {
    #[serde(rename = "brokerDatas", deserialize_with = "lenient::or_default")]
    pub brokers: Vec<BrokerGroup>,
    /// Long obsolete, but 4.x clients dereference it.
    #[serde(rename = "filterServerTable", skip_deserializing)]
    pub filter_servers: BTreeMap<String, Vec<String>>,
    /// Overrides the queues that producers use; see [`ORDERED_TOPICS`](super::kv::ORDERED_TOPICS).
    #[serde(rename = "orderTopicConf", skip_serializing_if = "Option::is_none")]
    pub ordered_queues: Option<String>,
    #[serde(rename = "queueDatas", deserialize_with = "lenient::or_default")]
    pub queues: Vec<RouteQueues>,
}

impl Route {
    pub fn broker(&self, name: &str) -> Option<&BrokerGroup> {
        self.brokers.iter().find(|group| group.name == name)
    }
}

/// A master and its slaves, which share a broker name.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct BrokerGroup {
    /// By broker id.
    #[serde(rename = "brokerAddrs")]
    pub addresses: BTreeMap<u64, String>,
    #[serde(rename = "brokerName")]
    pub name: String,
    pub cluster: String,
}

impl BrokerGroup {
    pub fn master(&self) -> Option<&str> {
        self.addresses.get(&MASTER_ID).map(String::as_str)
    }

    /// The master, or else a slave.
    pub fn any(&self) -> Option<&str> {
        self.addresses.values().next().map(String::as_str)
    }
}

/// A topic's queues on one broker group.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RouteQueues {
    #[serde(rename = "brokerName")]
    pub broker_name: String,
    #[serde(rename = "perm")]
    pub permission: Permission,
    #[serde(rename = "readQueueNums")]
    pub read_queues: u32,
    #[serde(rename = "topicSysFlag", default)]
    pub sys_flag: i32,
    #[serde(rename = "writeQueueNums")]
    pub write_queues: u32,
}

/// The reply to 106.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Clusters {
    /// By broker name.
    #[serde(rename = "brokerAddrTable")]
    pub brokers: BTreeMap<String, BrokerGroup>,
    /// The broker names in each cluster.
    #[serde(rename = "clusterAddrTable")]
    pub clusters: BTreeMap<String, BTreeSet<String>>,
}

/// The reply to 206, 224 and 304, and a broker's to 305.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TopicList {
    /// In 304, a broker to ask for more.
    #[serde(rename = "brokerAddr", default, skip_serializing_if = "Option::is_none")]
    pub broker_address: Option<String>,
    #[serde(rename = "topicList")]
    pub topics: BTreeSet<String>,
}
