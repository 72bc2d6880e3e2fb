//! A broker's consumer groups.

use std::collections::BTreeMap;

use apogee_common::{GroupName, GroupSettings, TopicName, TopicSettings};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{DataVersion, attributes, lenient, status};
use crate::server::Refusal;

const MAX_RETRY_POLICY_LEN: usize = 4096;

crate::header! {
    /// 207, answered with [`GroupDeleted`].
    pub struct DeleteGroup {
        group: GroupName = "groupName",
        /// Whether its committed offsets go too.
        clean_offsets: bool = "cleanOffset" | "removeOffset" or false,
        /// Ours alone: whether its members lose their connections.
        disconnect: bool = "disconnectMembers" or false,
    }

    pub struct GroupDeleted {
        /// Ours alone: how many connections were closed.
        disconnected: Option<u64> = "disconnectedMembers",
    }

    /// 352, answered with [`GroupConfig`]. It creates the group where a consumer would.
    pub struct GetGroup {
        group: GroupName = "group",
    }

    /// 300, answered with [`GroupList`].
    pub struct GetGroupsOfTopic {
        topic: TopicName = "topic",
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct GroupList {
    #[serde(rename = "groupList")]
    pub groups: Vec<GroupName>,
}

/// The reply to 201.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct AllGroups {
    #[serde(rename = "dataVersion", default)]
    pub version: DataVersion,
    #[serde(rename = "subscriptionGroupTable")]
    pub groups: BTreeMap<GroupName, GroupConfig>,
}

impl AllGroups {
    pub fn new<'a>(
        version: DataVersion,
        groups: impl IntoIterator<Item = (&'a GroupName, &'a GroupSettings)>,
    ) -> Self {
        let entry = |(name, settings): (&GroupName, _)| {
            (name.clone(), GroupConfig::new(name.clone(), settings))
        };
        Self { version, groups: groups.into_iter().map(entry).collect() }
    }
}

/// 225.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct UpdateGroups {
    #[serde(rename = "groupConfigList")]
    pub groups: Vec<GroupConfig>,
}

/// 200, which also creates.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct GroupConfig {
    #[serde(rename = "groupName")]
    pub group: GroupName,
    /// In a request its attributes are changes, so a broker reads it through [`Self::settings`].
    #[serde(flatten, with = "Fields")]
    written: GroupSettings,
}

impl GroupConfig {
    /// In a request, the keys of the attributes must start with `+` or `-`.
    pub fn new(group: GroupName, settings: &GroupSettings) -> Self {
        Self { group, written: settings.clone() }
    }

    /// As a broker lists them.
    pub fn as_written(&self) -> &GroupSettings {
        &self.written
    }

    /// What the group's settings become, given those that it has.
    pub fn settings(&self, current: Option<&GroupSettings>) -> Result<GroupSettings, Refusal> {
        let written = &self.written;
        let cause = if written.retry_queues > TopicSettings::MAX_QUEUES {
            format!("retryQueueNums may be up to {}", TopicSettings::MAX_QUEUES)
        } else if written.retry_policy.as_ref().is_some_and(|p| p.len() > MAX_RETRY_POLICY_LEN) {
            format!("groupRetryPolicy may have up to {MAX_RETRY_POLICY_LEN} bytes")
        } else {
            let attributes = attributes::change(
                current.map(|current| current.attributes.clone()).unwrap_or_default(),
                written.attributes.iter().map(|(key, value)| (key.as_str(), value.as_str())),
            )?;
            return Ok(GroupSettings { attributes, ..written.clone() });
        };
        Err(Refusal::new(status::INVALID_PARAMETER, cause))
    }
}

/// Java's names for the settings. 4.x leaves out the later ones.
#[derive(Serialize, Deserialize)]
#[serde(remote = "GroupSettings", default = "GroupSettings::default")]
struct Fields {
    #[serde(rename = "consumeEnable")]
    consume: bool,
    #[serde(rename = "consumeFromMinEnable")]
    consume_from_min: bool,
    #[serde(rename = "consumeBroadcastEnable")]
    broadcast: bool,
    #[serde(rename = "consumeMessageOrderly")]
    ordered: bool,
    #[serde(rename = "notifyConsumerIdsChangedEnable")]
    notify_members: bool,
    #[serde(rename = "retryQueueNums")]
    retry_queues: u32,
    #[serde(rename = "retryMaxTimes")]
    max_retries: i32,
    #[serde(rename = "groupRetryPolicy", with = "json_text")]
    #[serde(skip_serializing_if = "Option::is_none")]
    retry_policy: Option<String>,
    #[serde(rename = "consumeTimeoutMinute")]
    consume_timeout_minutes: u32,
    #[serde(rename = "brokerId")]
    broker_id: u64,
    #[serde(rename = "whichBrokerWhenConsumeSlowly")]
    broker_id_when_slow: u64,
    #[serde(rename = "groupSysFlag")]
    sys_flag: i32,
    #[serde(deserialize_with = "lenient::or_default")]
    attributes: BTreeMap<String, String>,
}

/// A JSON value that is kept as its text.
mod json_text {
    use serde::{Deserializer, Serializer};

    use super::{Deserialize, Serialize, Value};

    pub fn serialize<S: Serializer>(text: &Option<String>, out: S) -> Result<S::Ok, S::Error> {
        text.as_ref().and_then(|text| text.parse::<Value>().ok()).serialize(out)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
        Ok(Option::<Value>::deserialize(input)?.map(|value| value.to_string()))
    }
}
