//! A cluster's topics, groups and main settings, in the form of RocketMQ's exports. An export is
//! whole or fails: one that lacked a broker would look the same.

use std::collections::BTreeMap;

use apogee_client::Broker;
use apogee_common::{GroupName, GroupSettings, Timestamp, TopicName};
use apogee_remoting::protocol::{groups::GroupConfig, topics::TopicConfig};
use serde::Serialize;

use super::{Admin, Error, Scope};

/// Those that RocketMQ's brokers and tools use for themselves.
const BUILT_IN_GROUPS: &str = "DEFAULT_CONSUMER DEFAULT_PRODUCER TOOLS_CONSUMER SCHEDULE_CONSUMER \
    FILTERSRV_CONSUMER __MONITOR_CONSUMER CLIENT_INNER_PRODUCER SELF_TEST_P_GROUP SELF_TEST_C_GROUP \
    CID_ONS-HTTP-PROXY CID_ONSAPI_PERMISSION CID_ONSAPI_OWNER CID_ONSAPI_PULL";
const EXPORTED_KEYS: &str = "brokerClusterName brokerId brokerName brokerRole fileReservedTime \
    filterServerNums flushDiskType maxMessageSize messageDelayLevel msgTraceTopicName slaveReadEnable \
    traceOn traceTopicEnable useTLS autoCreateTopicEnable autoCreateSubscriptionGroup";

#[derive(Debug, Clone, Copy)]
pub struct MetadataParts {
    pub topics: bool,
    /// Retry and dead-letter topics too.
    pub group_topics: bool,
    pub groups: bool,
}

/// Numbers of queues are summed over the brokers.
#[derive(Debug, Clone, Serialize)]
pub struct Metadata {
    #[serde(rename = "exportTime")]
    pub exported_at: Timestamp,
    #[serde(rename = "topicConfigTable", skip_serializing_if = "Option::is_none")]
    pub topics: Option<BTreeMap<String, TopicConfig>>,
    #[serde(rename = "subscriptionGroupTable", skip_serializing_if = "Option::is_none")]
    pub groups: Option<BTreeMap<GroupName, GroupConfig>>,
}

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Configs {
    /// Of the masters, by broker name.
    pub broker_configs: BTreeMap<String, BTreeMap<String, String>>,
    pub cluster_scale: BTreeMap<&'static str, usize>,
}

/// All but those that the broker made for itself.
pub(super) async fn users_topics(
    broker: Broker<'_>,
    group_topics: bool,
) -> Result<BTreeMap<String, TopicConfig>, apogee_client::Error> {
    let (mut topics, built_in) = (broker.topics().await?.topics, broker.built_in_topics().await?);
    topics.retain(|name, _| {
        let is_of_group = name.parse::<TopicName>().is_ok_and(|name| name.belongs_to_a_group());
        !built_in.contains(name) && !name.starts_with("rmq_sys_") && (group_topics || !is_of_group)
    });
    Ok(topics)
}

impl Admin {
    pub async fn export_metadata(
        &self,
        scope: &Scope,
        parts: MetadataParts,
    ) -> Result<Metadata, Error> {
        let answers = self.ask(scope, async |broker| {
            Ok((users_topics(broker, parts.group_topics).await?, broker.groups().await?.groups))
        });
        let answers = answers.await?;
        answers.failures.check()?;
        let (mut topics, mut groups) =
            (BTreeMap::<_, TopicConfig>::new(), BTreeMap::<_, GroupConfig>::new());
        for (_, (own_topics, own_groups)) in answers.value.0 {
            for (name, mut config) in own_topics {
                if let Some(others) = topics.get(&name) {
                    config.read_queues = config.read_queues.saturating_add(others.read_queues);
                    config.write_queues = config.write_queues.saturating_add(others.write_queues);
                }
                topics.insert(name, config);
            }
            for (name, config) in own_groups {
                let others = groups.get(&name).map_or(0, |it| it.as_written().retry_queues);
                let retry_queues = config.as_written().retry_queues.saturating_add(others);
                let settings = GroupSettings { retry_queues, ..config.as_written().clone() };
                groups.insert(name.clone(), GroupConfig::new(name, &settings));
            }
        }
        groups.retain(|name, _| {
            !name.starts_with("CID_RMQ_SYS_")
                && !BUILT_IN_GROUPS.split(' ').any(|it| it == name.as_str())
        });
        let (topics, groups) = (parts.topics.then_some(topics), parts.groups.then_some(groups));
        Ok(Metadata { exported_at: Timestamp::now(), topics, groups })
    }

    pub async fn export_configs(&self, cluster: &str) -> Result<Configs, Error> {
        let groups = self.brokers_in(Some(cluster)).await?;
        let mut broker_configs = BTreeMap::new();
        for group in &groups {
            let mut config = self.master(group)?.config().await?;
            config.retain(|key, _| EXPORTED_KEYS.split(' ').any(|it| it == key));
            broker_configs.insert(group.name.clone(), config);
        }
        let cluster_scale = [
            ("namesrvSize", self.client.name_servers()?.len()),
            ("masterBrokerSize", groups.len()),
            ("slaveBrokerSize", groups.iter().map(|group| group.addresses.len() - 1).sum()),
        ];
        Ok(Configs { broker_configs, cluster_scale: cluster_scale.into() })
    }
}
