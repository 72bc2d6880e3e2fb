//! Whether a namespace may have another topic.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use apogee_client::Client;
use apogee_common::{TopicName, namespace_of};
use futures_util::future::try_join;

use super::{TopicError, Topics};

/// A send that would create a topic has a census taken that is older.
const CENSUS_LIFE: Duration = Duration::from_millis(200);

/// The topics of the whole cluster, as the name servers know them.
pub(super) struct Census {
    taken_at: Instant,
    /// `None` if no name server answered.
    topics: Option<BTreeSet<TopicName>>,
    /// Clusters and brokers have topics named after them.
    servers: BTreeSet<String>,
}

impl Topics {
    pub async fn take_census(&self, cluster: &Client) {
        let (list, all) = try_join(cluster.topics(), cluster.clusters()).await.ok().unzip();
        let topics = list.map(|it| it.topics.iter().filter_map(|name| name.parse().ok()).collect());
        let servers =
            all.into_iter().flat_map(|it| it.clusters.into_keys().chain(it.brokers.into_keys()));
        *self.census.lock() =
            Some(Census { taken_at: Instant::now(), topics, servers: servers.collect() });
    }

    /// The namespaces that have groups here or had topics at the last census, if that succeeded.
    pub fn prefixes(&self) -> Option<BTreeSet<String>> {
        let elsewhere = self.census.lock().as_ref()?.topics.clone()?;
        let own = self.store.topics().into_iter().map(|topic| topic.name.clone());
        let groups = self.store.groups().into_iter().map(|(name, _)| namespace_of(&name).into());
        Some(own.chain(elsewhere).map(|name| namespace_of(&name).into()).chain(groups).collect())
    }

    /// Whether it is named as a retry or dead-letter topic of a group that exists.
    pub(super) fn is_a_groups(&self, name: &TopicName) -> bool {
        name.group_part().is_some_and(|rest| {
            // That of a pop has a topic's name after the group's.
            let ends = rest.match_indices('_').map(|(at, _)| at).chain([rest.len()]);
            ends.map(|end| &rest[..end]).any(|group| self.store.group(group).is_some())
        })
    }

    pub(super) fn has_fresh_census(&self) -> bool {
        self.census.lock().as_ref().is_some_and(|it| it.taken_at.elapsed() < CENSUS_LIFE)
    }

    /// A topic that another broker has already is no new one.
    pub(super) fn check_room(&self, name: &TopicName) -> Result<(), TopicError> {
        let (book, namespace) = (self.catalog.book(), namespace_of(name));
        let (catalog, config) = (&book.catalog, &self.config.configured);
        if catalog.deleted.contains(namespace) {
            return Err(TopicError::NoNamespace(namespace.into()));
        }
        let Some(own) = catalog.namespaces.get(namespace).filter(|_| !self.is_a_groups(name))
        else {
            return Ok(());
        };
        if catalog
            .tenants
            .get(&own.tenant)
            .is_some_and(|it| !it.allows(&config.broker_cluster_name))
        {
            return Err(TopicError::NotAllowed(
                own.tenant.clone(),
                config.broker_cluster_name.clone(),
            ));
        }
        let Some(limit) = own.policy.max_topics.flatten() else { return Ok(()) };
        let (census, here) = (self.census.lock(), self.store.topics());
        let is_built_in = |name: &str| {
            let server = name.strip_suffix("_REPLY_TOPIC").unwrap_or(name);
            [TopicName::TEMPLATE, &config.msg_trace_topic_name].contains(&name)
                || [&*config.broker_cluster_name, &config.broker_name].contains(&server)
                || census.as_ref().is_some_and(|census| census.servers.contains(server))
        };
        // Only the broker that has a group's topic knows whether that group exists.
        let all = census
            .iter()
            .flat_map(|it| it.topics.iter().flatten())
            .filter(|it| it.group_part().is_none())
            .chain(here.iter().map(|it| &it.name));
        let counted: BTreeSet<_> = all
            .filter(|it| namespace_of(it) == namespace && !self.is_a_groups(it) && !is_built_in(it))
            .collect();
        match counted.len() < limit as usize || counted.contains(name) || is_built_in(name) {
            true => Ok(()),
            false => Err(TopicError::TooMany(namespace.into(), limit)),
        }
    }
}
