//! A broker's topics.

use std::collections::BTreeMap;

use apogee_common::{Permission, TopicName, TopicSettings};
use serde::{Deserialize, Serialize};

use super::{DataVersion, attributes, lenient, status};
use crate::server::Refusal;

/// The only filter type that has ever had an effect.
const SINGLE_TAG: &str = "SINGLE_TAG";

crate::header! {
    /// 17, which also creates.
    pub struct UpdateTopic {
        topic: TopicName = "topic",
        read_queues: u32 = "readQueueNums",
        write_queues: u32 = "writeQueueNums",
        permission: Permission = "perm",
        sys_flag: i32 = "topicSysFlag" or 0,
        ordered: bool = "order" or false,
        /// `+key=value,-key`.
        attribute_changes: String = "attributes" or String::new(),
        /// Unused, but RocketMQ requires it.
        template: String = "defaultTopic" or String::new(),
        /// Unused, but RocketMQ requires it.
        filter_type: String = "topicFilterType" or String::new(),
    }

    /// 215.
    pub struct DeleteTopic {
        topic: TopicName = "topic",
    }

    /// 351, answered with [`TopicConfig`].
    pub struct GetTopic {
        topic: TopicName = "topic",
    }
}

impl UpdateTopic {
    /// The request for these settings. It sets their attributes and leaves any others alone.
    pub fn new(topic: TopicName, settings: &TopicSettings) -> Self {
        let changes = settings.attributes.iter().map(|(key, value)| format!("+{key}={value}"));
        Self {
            topic,
            read_queues: settings.read_queues,
            write_queues: settings.write_queues,
            permission: settings.permission,
            sys_flag: settings.sys_flag,
            ordered: settings.ordered,
            attribute_changes: changes.collect::<Vec<_>>().join(","),
            template: TopicName::TEMPLATE.into(),
            filter_type: SINGLE_TAG.into(),
        }
    }

    /// What the topic's settings become, given those that it has.
    pub fn settings(&self, current: Option<&TopicSettings>) -> Result<TopicSettings, Refusal> {
        let changes = self.attribute_changes.split(',').filter(|change| !change.is_empty());
        checked(TopicSettings {
            read_queues: self.read_queues,
            write_queues: self.write_queues,
            permission: self.permission,
            sys_flag: self.sys_flag,
            ordered: self.ordered,
            attributes: attributes::change(
                current.map(|current| current.attributes.clone()).unwrap_or_default(),
                changes.map(|change| change.split_once('=').unwrap_or((change, ""))),
            )?,
        })
    }
}

fn checked(settings: TopicSettings) -> Result<TopicSettings, Refusal> {
    let cause = if settings.queues() > TopicSettings::MAX_QUEUES {
        format!("a topic may have up to {} queues", TopicSettings::MAX_QUEUES)
    } else if !Permission::ALL.allows(settings.permission) {
        format!("perm is {}; it must be a sum of 4 (read), 2 (write) and 1", settings.permission)
    } else {
        return Ok(settings);
    };
    Err(Refusal::new(status::INVALID_PARAMETER, cause))
}

/// 18. The keys of each topic's attributes must start with `+` or `-`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct UpdateTopics {
    #[serde(rename = "topicConfigList")]
    pub topics: Vec<TopicConfig>,
}

/// What Java takes where a file of topics gives no number.
fn usual_queues() -> u32 {
    16
}

fn usual_permission() -> Permission {
    Permission::READ_WRITE
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TopicConfig {
    /// RocketMQ has topics named after the broker and the cluster, whatever those names hold.
    #[serde(rename = "topicName")]
    pub topic: String,
    #[serde(rename = "readQueueNums", default = "usual_queues")]
    pub read_queues: u32,
    #[serde(rename = "writeQueueNums", default = "usual_queues")]
    pub write_queues: u32,
    #[serde(rename = "perm", default = "usual_permission")]
    pub permission: Permission,
    #[serde(rename = "topicSysFlag", default)]
    pub sys_flag: i32,
    #[serde(rename = "order", default)]
    pub ordered: bool,
    #[serde(default, deserialize_with = "lenient::or_default")]
    pub attributes: BTreeMap<String, String>,
}

impl TopicConfig {
    pub fn new(topic: &str, settings: &TopicSettings) -> Self {
        Self {
            topic: topic.into(),
            read_queues: settings.read_queues,
            write_queues: settings.write_queues,
            permission: settings.permission,
            sys_flag: settings.sys_flag,
            ordered: settings.ordered,
            attributes: settings.attributes.clone(),
        }
    }

    /// A request made of these leaves the attributes as they are.
    pub fn without_attributes(&self) -> TopicSettings {
        let Self { read_queues, write_queues, permission, sys_flag, ordered, .. } = *self;
        let attributes = BTreeMap::new();
        TopicSettings { read_queues, write_queues, permission, sys_flag, ordered, attributes }
    }

    /// As part of [`UpdateTopics`]: what the topic's settings become, given those that it has.
    pub fn settings(&self, current: Option<&TopicSettings>) -> Result<TopicSettings, Refusal> {
        let attributes = attributes::change(
            current.map(|current| current.attributes.clone()).unwrap_or_default(),
            self.attributes.iter().map(|(key, value)| (key.as_str(), value.as_str())),
        )?;
        checked(TopicSettings { attributes, ..self.without_attributes() })
    }
}

/// The reply to 21, and part of a registration.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct AllTopics {
    #[serde(rename = "dataVersion", default)]
    pub version: DataVersion,
    #[serde(rename = "topicConfigTable")]
    pub topics: BTreeMap<String, TopicConfig>,
}

impl AllTopics {
    pub fn new<'a>(
        version: DataVersion,
        topics: impl IntoIterator<Item = (&'a TopicName, &'a TopicSettings)>,
    ) -> Self {
        let entry = |(name, settings): (&TopicName, _)| {
            (name.to_string(), TopicConfig::new(name, settings))
        };
        Self { version, topics: topics.into_iter().map(entry).collect() }
    }
}
