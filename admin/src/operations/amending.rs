//! Changing some settings of a topic or group and keeping the rest, where a broker replaces them all.

use std::collections::BTreeSet;

use apogee_common::{GroupName, GroupSettings, Permission, TopicName, TopicSettings};
use apogee_remoting::protocol::{
    groups::GroupConfig, route::BrokerGroup, status, topics::UpdateTopic,
};
use serde::Deserialize;

use super::{Admin, Changed, Error, Partial, Scope, gather};

/// As `updateTopic` gives.
const USUAL_QUEUES: u32 = 8;

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct TopicAmendment {
    pub topic: TopicName,
    pub cluster: Option<String>,
    pub broker_name: Option<String>,
    pub read_queue_nums: Option<u32>,
    pub write_queue_nums: Option<u32>,
    pub perm: Option<Permission>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct GroupAmendment {
    pub group: GroupName,
    pub cluster: Option<String>,
    pub consume_enable: Option<bool>,
    pub consume_broadcast_enable: Option<bool>,
    pub consume_message_orderly: Option<bool>,
    pub retry_max_times: Option<u16>,
}

impl Admin {
    /// A topic that exists changes where it is. A new one is created on every master.
    pub async fn amend_topic(&self, change: &TopicAmendment) -> Result<Partial<Changed>, Error> {
        let cluster = change.cluster.as_deref();
        let holders = match (&change.broker_name, self.brokers_of(&change.topic, cluster).await) {
            (Some(name), _) => {
                let named = self.brokers_in(cluster).await?.into_iter().find(|it| it.name == *name);
                let name_server =
                    cluster.map_or("the name server".into(), |it| format!("the cluster {it}"));
                vec![named.ok_or_else(|| Error::NoBroker { name_server, broker: name.clone() })?]
            }
            (None, Err(Error::NoTopic(..) | Error::NoQueue(_))) => {
                self.one_cluster(cluster).await?
            }
            (None, holders) => holders?,
        };
        let mut all = Partial::whole(Changed { servers: Vec::new() });
        // One after another, because each may rewrite the order conf.
        for holder in &holders {
            let changed = all.failures.note(self.amend_topic_at(holder, change).await);
            all.value
                .servers
                .extend(changed.into_iter().flat_map(|it| all.failures.take(it).servers));
        }
        Ok(all)
    }

    async fn amend_topic_at(
        &self,
        holder: &BrokerGroup,
        change: &TopicAmendment,
    ) -> Result<Partial<Changed>, Error> {
        let master = self.master(holder)?;
        let mut settings = match master.topic(&change.topic).await {
            Err(error) if error.code() == Some(status::NO_TOPIC) => {
                TopicSettings::new(USUAL_QUEUES, Permission::READ_WRITE)
            }
            old => old?.without_attributes(),
        };
        settings.read_queues = change.read_queue_nums.unwrap_or(settings.read_queues);
        settings.write_queues = change.write_queue_nums.unwrap_or(settings.write_queues);
        settings.permission = change.perm.unwrap_or(settings.permission);
        let request = UpdateTopic::new(change.topic.clone(), &settings);
        self.update_topic(&Scope::Address(master.address().into()), &request).await
    }

    /// On every master, where it is created if need be.
    pub async fn amend_group(&self, change: &GroupAmendment) -> Result<Partial<Changed>, Error> {
        let holders = self.one_cluster(change.cluster.as_deref()).await?;
        let calls = holders.iter().map(async |holder| {
            let master = self.master(holder)?;
            let old = master.groups().await?.groups.remove(&change.group);
            let old = old.map(|it| it.as_written().clone()).unwrap_or_default();
            let new = GroupSettings {
                consume: change.consume_enable.unwrap_or(old.consume),
                broadcast: change.consume_broadcast_enable.unwrap_or(old.broadcast),
                ordered: change.consume_message_orderly.unwrap_or(old.ordered),
                max_retries: change.retry_max_times.map_or(old.max_retries, i32::from),
                // In a request these are changes.
                attributes: Default::default(),
                ..old
            };
            master.update_group(&GroupConfig::new(change.group.clone(), &new)).await?;
            Ok(master.address().into())
        });
        Ok(gather(calls).await.map(|servers| Changed { servers }))
    }

    /// The broker groups of this cluster, or of the only one.
    async fn one_cluster(&self, cluster: Option<&str>) -> Result<Vec<BrokerGroup>, Error> {
        let groups = self.brokers_in(cluster).await?;
        let clusters = BTreeSet::from_iter(groups.iter().map(|group| group.cluster.clone()));
        match clusters.len() {
            0 => Err(Error::NoBrokers),
            1 => Ok(groups),
            _ => Err(Error::WhichCluster(Vec::from_iter(clusters))),
        }
    }
}
