//! The remote clusters, and the links that copy topics to them.

use std::collections::{BTreeMap, BTreeSet};

use apogee_catalog::{Remote, Secret};
use apogee_common::{ClusterName, TopicName};
use apogee_remoting::protocol::{
    links::{GetLinks, LinkError, LinkFigures, LinkStatus, QueueStatus},
    status,
};
use serde::Serialize;

use super::{Admin, Error, Partial, answers::gather};

/// What is not named stays. Empty text removes a value.
#[derive(Debug, Clone, Default)]
pub struct RemoteChange {
    pub namesrv: Option<String>,
    pub access_key: Option<String>,
    pub secret_key: Option<Secret>,
    pub tls: Option<bool>,
    pub trust_cert_path: Option<String>,
    pub gone_brokers: Option<BTreeSet<String>>,
}

impl RemoteChange {
    fn apply(self, remote: &mut Remote) {
        let unless_empty = |text: String| Some(text).filter(|it| !it.is_empty());
        if let Some(key) = self.access_key.map(unless_empty).filter(|key| *key != remote.access_key)
        {
            (remote.access_key, remote.secret_key) = (key, None);
        }
        let old = remote.clone();
        *remote = Remote {
            namesrv: self.namesrv.unwrap_or(old.namesrv),
            access_key: old.access_key,
            secret_key: self.secret_key.filter(|it| !it.0.is_empty()).or(old.secret_key),
            tls: self.tls.unwrap_or(old.tls),
            trust_cert_path: self.trust_cert_path.map_or(old.trust_cert_path, unless_empty),
            gone_brokers: self.gone_brokers.unwrap_or(old.gone_brokers),
        };
    }
}

/// Between one topic, on all brokers, and one other cluster.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct LinkReport {
    pub topic: TopicName,
    pub remote: ClusterName,
    pub outbound: bool,
    pub inbound: bool,
    #[serde(flatten)]
    pub figures: LinkFigures,
    pub last_error: Option<LinkError>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub queues: Vec<QueueReport>,
}

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct QueueReport {
    pub broker_name: String,
    #[serde(flatten)]
    pub status: QueueStatus,
}

impl LinkReport {
    /// `None` if there are no parts. Each comes with the name of its broker.
    fn of(parts: Vec<(String, LinkStatus)>) -> Option<Self> {
        let any = |is: fn(&LinkStatus) -> bool| parts.iter().any(|(_, it)| is(it));
        let (outbound, inbound) = (any(|it| it.outbound), any(|it| it.inbound));
        let last_error = parts.iter().filter_map(|(_, it)| it.last_error.clone()).max();
        let LinkStatus { topic, remote, .. } = parts.first()?.1.clone();
        let queues = Vec::from_iter(parts.into_iter().flat_map(|(broker, link)| {
            link.queues
                .into_iter()
                .map(move |status| QueueReport { broker_name: broker.clone(), status })
        }));
        let figures = LinkFigures::total(queues.iter().map(|it| &it.status.figures));
        Some(Self { topic, remote, outbound, inbound, figures, last_error, queues })
    }
}

impl Admin {
    pub async fn update_remote(
        &self,
        name: &ClusterName,
        change: &RemoteChange,
    ) -> Result<Remote, Error> {
        let updated = self.edit(|catalog| {
            let remote = catalog.remotes.entry(name.clone()).or_default();
            change.clone().apply(remote);
            Ok(remote.clone())
        });
        Ok(updated.await?.1)
    }

    pub async fn delete_remote(&self, name: &ClusterName) -> Result<(), Error> {
        let deleted = self.edit(|catalog| {
            let users = Vec::from_iter(
                catalog.listings().filter(|it| it.cluster == name).map(|it| it.level),
            );
            catalog.remotes.remove(name).ok_or_else(|| Error::NoRemote(name.clone()))?;
            if users.is_empty() {
                Ok(())
            } else {
                Err(Error::RemoteInUse(name.clone(), users.join(", ")))
            }
        });
        deleted.await.map(drop)
    }

    /// Of one topic, or of all that this account manages.
    pub async fn links(
        &self,
        topic: Option<&TopicName>,
    ) -> Result<Partial<Vec<LinkReport>>, Error> {
        let groups = match topic {
            Some(topic) => self.brokers_of(topic, None).await?,
            None => self.brokers_in(None).await?,
        };
        let request = GetLinks { topic: topic.cloned() };
        let answers = gather(groups.iter().map(async |group| {
            let master = group.master().ok_or_else(|| Error::NoMaster(group.name.clone()))?;
            match self.client.broker(master).links(&request).await {
                // RocketMQ's brokers copy nothing.
                Err(error) if error.code() == Some(status::UNSUPPORTED) => {
                    Ok((&group.name, Vec::new()))
                }
                links => Ok((&group.name, links?)),
            }
        }));
        Ok(answers.await.map(|answers| {
            let mut links = BTreeMap::<_, Vec<_>>::new();
            for (broker, link) in answers
                .into_iter()
                .flat_map(|(name, all)| all.into_iter().map(move |it| (name, it)))
            {
                links
                    .entry((link.topic.clone(), link.remote.clone()))
                    .or_default()
                    .push((broker.clone(), link));
            }
            links.into_values().filter_map(LinkReport::of).collect()
        }))
    }
}
