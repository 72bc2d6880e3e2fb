//! What brokers tell name servers.

use std::{collections::BTreeMap, io::Read};

use apogee_common::{Permission, config::listeners::Listeners, record::crc};
use flate2::read::ZlibDecoder;
use serde::{Deserialize, Serialize};

use super::{
    route::BrokerGroup,
    topics::{AllTopics, TopicConfig},
};
use crate::{
    frame::MAX_FRAME_LEN,
    json::{self, BodyError},
};

/// A compressed topic takes about 40 bytes, so this is some 400,000 of them.
const MAX_INFLATED_LEN: usize = MAX_FRAME_LEN;

crate::header! {
    /// 103. The body is a [`Registration`].
    pub struct RegisterBroker {
        cluster: String = "clusterName",
        broker_name: String = "brokerName",
        broker_id: u64 = "brokerId",
        address: String = "brokerAddr",
        ha_address: String = "haServerAddr",
        /// How long a silence means that the broker is gone.
        timeout_millis: Option<u64> = "heartbeatTimeoutMillis",
        compressed: bool = "compressed" or false,
        /// 0 if there is none.
        body_crc: u32 = "bodyCrc32" or 0,
        /// Ours alone: the body lists every topic. RocketMQ's brokers also send partial lists,
        /// which look the same.
        complete: bool = "completeTopicTable" or false,
        /// Ours alone, and passed over by RocketMQ's name server. `address` is the first of them.
        listeners: Listeners<String> = "advertisedListeners" or Listeners::default(),
    }

    /// Tells a slave where its master is. The body is the
    /// [`ORDERED_TOPICS`](super::kv::ORDERED_TOPICS) as a [`Table`](super::Table), if there are any.
    pub struct Registered {
        master_address: Option<String> = "masterAddr",
        master_ha_address: Option<String> = "haServerAddr",
    }

    /// 104; 904; and 322, whose body is a [`DataVersion`](super::DataVersion).
    pub struct BrokerIdentity {
        cluster: String = "clusterName",
        broker_name: String = "brokerName",
        broker_id: Option<u64> = "brokerId",
        address: String = "brokerAddr",
    }

    /// The reply to 322. The body is the version that the name server has, if any.
    pub struct VersionChecked {
        changed: bool = "changed",
    }

    /// 901, answered with [`Replicas`].
    pub struct GetReplicas {
        cluster: String = "clusterName",
        broker_name: String = "brokerName",
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Replicas {
    #[serde(rename = "brokerMemberGroup")]
    pub group: BrokerGroup,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Registration {
    #[serde(rename = "topicConfigSerializeWrapper")]
    pub topics: AllTopics,
}

impl Registration {
    pub fn decode(header: &RegisterBroker, body: &[u8]) -> Result<Self, BodyError> {
        if header.body_crc != 0 && header.body_crc != crc(body) {
            return Err(BodyError::Malformed("it does not match bodyCrc32".into()));
        }
        if !header.compressed {
            return json::from_slice(body);
        }
        let mut inflated = Vec::new();
        ZlibDecoder::new(body)
            .take(MAX_INFLATED_LEN as u64 + 1)
            .read_to_end(&mut inflated)
            .map_err(|error| BodyError::Malformed(error.to_string()))?;
        if inflated.len() > MAX_INFLATED_LEN {
            let cause = format!("it inflates to more than {MAX_INFLATED_LEN} bytes");
            return Err(BodyError::Malformed(cause));
        }
        let topics = unpack(&inflated)
            .ok_or_else(|| BodyError::Malformed("it inflates to no topic table".into()))?;
        Ok(Self { topics })
    }
}

/// Reads `4+version count:4 (4+topic)*`. Filter servers and static topics follow, unread.
fn unpack(mut bytes: &[u8]) -> Option<AllTopics> {
    fn number(bytes: &mut &[u8]) -> Option<usize> {
        Some(u32::from_be_bytes(bytes.split_off(..4)?.try_into().ok()?) as usize)
    }
    fn sized<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
        let len = number(bytes)?;
        bytes.split_off(..len)
    }

    let version = json::from_slice(sized(&mut bytes)?).ok()?;
    let mut topics = BTreeMap::new();
    for _ in 0..number(&mut bytes)? {
        // The filter type and the attributes come next; routes need neither.
        let mut words = str::from_utf8(sized(&mut bytes)?).ok()?.split(' ');
        let config = TopicConfig {
            topic: words.next()?.into(),
            read_queues: words.next()?.parse().ok()?,
            write_queues: words.next()?.parse().ok()?,
            permission: Permission(words.next()?.parse().ok()?),
            sys_flag: 0,
            ordered: false,
            attributes: BTreeMap::new(),
        };
        topics.insert(config.topic.clone(), config);
    }
    Some(AllTopics { version, topics })
}
