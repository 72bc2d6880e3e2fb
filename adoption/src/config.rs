//! The files in RocketMQ's `config/`.

use std::{collections::BTreeMap, fs, path::Path};

use apogee_common::{GroupName, GroupSettings, QueueId, QueueOffset, TopicSettings};
use apogee_remoting::{
    json,
    protocol::{groups::GroupConfig, pop::SetConsumeMode, topics::TopicConfig},
};
use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};

use crate::{Error, error::found};

pub struct Config {
    pub topics: BTreeMap<String, TopicSettings>,
    pub groups: BTreeMap<GroupName, GroupSettings>,
    /// By `topic@group`.
    pub offsets: BTreeMap<String, BTreeMap<u32, i64>>,
    pub modes: Vec<SetConsumeMode>,
    /// For each delay level, the offset of the first message that is yet to be delivered.
    pub levels: BTreeMap<u32, i64>,
    /// How many groups are forbidden some topic.
    pub forbidden: usize,
}

/// Each file has one or two of these.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Tables<Offset: Default = IgnoredAny> {
    topic_config_table: BTreeMap<String, TopicConfig>,
    subscription_group_table: BTreeMap<String, GroupConfig>,
    forbidden_table: BTreeMap<String, IgnoredAny>,
    message_request_mode_map: BTreeMap<String, BTreeMap<String, SetConsumeMode>>,
    topic_queue_mapping_info_map: BTreeMap<String, IgnoredAny>,
    topic_queue_mapping_table: BTreeMap<String, IgnoredAny>,
    offset_table: Offset,
}

impl Config {
    pub fn read(folder: &Path) -> Result<Self, Error> {
        let mappings: Tables = read(folder, "topicQueueMapping")?;
        let mut mapped = mappings
            .topic_queue_mapping_info_map
            .keys()
            .chain(mappings.topic_queue_mapping_table.keys());
        if let Some(topic) = mapped.next() {
            return Err(Error::Unsupported(format!("{topic} is a static topic")));
        }
        let topics = read::<Tables>(folder, "topics")?.topic_config_table;
        let groups: Tables = read(folder, "subscriptionGroup")?;
        let own = groups
            .subscription_group_table
            .into_values()
            .filter(|it| !GroupName::is_rocketmqs(&it.group));
        let modes = read::<Tables>(folder, "messageRequestMode")?.message_request_mode_map;
        Ok(Self {
            topics: topics.into_iter().map(settings_of).collect::<Result<_, _>>()?,
            groups: own.map(|it| (it.group.clone(), it.as_written().clone())).collect(),
            offsets: read::<Tables<_>>(folder, "consumerOffset")?.offset_table,
            modes: modes.into_values().flat_map(BTreeMap::into_values).collect(),
            levels: read::<Tables<_>>(folder, "delayOffset")?.offset_table,
            forbidden: groups.forbidden_table.len(),
        })
    }

    pub fn offset(&self, topic: &str, group: &str, queue: QueueId) -> Option<QueueOffset> {
        let offset = self.offsets.get(&format!("{topic}@{group}"))?.get(&queue.0)?;
        u64::try_from(*offset).ok().map(QueueOffset)
    }
}

fn settings_of((name, config): (String, TopicConfig)) -> Result<(String, TopicSettings), Error> {
    let has = |key, value: &str| {
        config.attributes.get(key).is_some_and(|it| it.eq_ignore_ascii_case(value))
    };
    let settings =
        TopicSettings { attributes: config.attributes.clone(), ..config.without_attributes() };
    let flaw = if has("cleanup.policy", "COMPACTION") {
        "is a compacted topic".into()
    } else if has("queue.type", "BatchCQ") {
        "has batch queues".into()
    } else if settings.queues() > TopicSettings::MAX_QUEUES {
        format!("has more than {} queues", TopicSettings::MAX_QUEUES)
    } else {
        return Ok((name, settings));
    };
    Err(Error::Unsupported(format!("{name} {flaw}")))
}

/// RocketMQ renames a file to `.bak` before it writes the next, and reads that if the other is empty.
fn read<T: DeserializeOwned + Default>(folder: &Path, name: &str) -> Result<T, Error> {
    for path in ["json", "json.bak"].map(|extension| folder.join(format!("{name}.{extension}"))) {
        if let Some(bytes) = found(&path, fs::read(&path))?.filter(|it| !it.is_empty()) {
            let text = bytes.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(&bytes);
            return json::from_slice(text).map_err(|error| Error::unreadable(&path, error));
        }
    }
    Ok(T::default())
}
