//! Creating, deleting and inspecting topics.

use std::collections::{BTreeMap, BTreeSet};

use apogee_common::{GroupName, Permission, TopicName, TopicSettings};
use apogee_remoting::protocol::{kv::ORDERED_TOPICS, stats::TopicStats, topics::UpdateTopic};

use super::{Admin, Answers, Error, Partial, Scope, gather};

#[derive(Debug, Clone)]
pub struct PermissionChange {
    pub old: Permission,
    /// As they are now, but for the attributes.
    pub settings: TopicSettings,
}

impl Admin {
    /// Creates or changes a topic. Returns the addresses of the brokers that have it now.
    pub async fn update_topic(
        &self,
        scope: &Scope,
        request: &UpdateTopic,
    ) -> Result<Partial<Vec<String>>, Error> {
        let mut updated =
            self.change(scope, async |broker| broker.update_topic(request).await).await?;
        if request.ordered && !updated.value.is_empty() {
            updated.failures.0.extend(self.pin_queues(request, &updated.value).await.err());
        }
        Ok(updated)
    }

    /// Records an ordered topic's queues on the name servers, so that a key keeps its queue while
    /// a broker is away.
    async fn pin_queues(&self, request: &UpdateTopic, masters: &[String]) -> Result<(), Error> {
        let mut groups = self.brokers_in(None).await?;
        groups.retain(|group| masters.iter().any(|master| Some(master.as_str()) == group.master()));
        if groups.len() < masters.len() {
            return Err(Error::NoBroker {
                name_server: "the name server".into(),
                broker: masters.join(" or "),
            });
        }
        let count = request.write_queues.to_string();
        self.on_name_servers(async |server| {
            let old = server.kv(ORDERED_TOPICS, &request.topic).await?.unwrap_or_default();
            server
                .put_kv(
                    ORDERED_TOPICS,
                    &request.topic,
                    &pin(&old, groups.iter().map(|g| &*g.name), &count),
                )
                .await
        })
        .await
    }

    /// Changes the permission alone, on the masters that hold the topic or on the one at `address`.
    pub async fn set_topic_permission(
        &self,
        topic: &TopicName,
        permission: Permission,
        cluster: Option<&str>,
        address: Option<&str>,
    ) -> Result<Answers<PermissionChange>, Error> {
        let mut groups = self.brokers_of(topic, cluster).await?;
        if let Some(address) = address {
            groups.retain(|group| group.master() == Some(address));
            if groups.is_empty() {
                return Err(Error::NotMaster { address: address.into(), topic: topic.clone() });
            }
        }
        let calls = groups.iter().map(async |group| {
            let master = self.master(group)?;
            // The route would not do: it lacks `order`, and its permission may be masked.
            let old = master.topic(topic).await?;
            let settings = TopicSettings {
                write_queues: old.write_queues,
                sys_flag: old.sys_flag,
                ordered: old.ordered,
                ..TopicSettings::new(old.read_queues, permission)
            };
            master.update_topic(&UpdateTopic::new(topic.clone(), &settings)).await?;
            Ok((master.address().into(), PermissionChange { old: old.permission, settings }))
        });
        Ok(gather(calls).await)
    }

    /// The route stays if a master could not delete the topic.
    pub async fn delete_topic(&self, cluster: &str, topic: &TopicName) -> Result<(), Error> {
        let scope = Scope::Masters(cluster.into());
        self.change(&scope, async |broker| broker.delete_topic(topic).await)
            .await?
            .failures
            .check()?;
        self.on_name_servers(async |server| server.delete_route(topic, cluster).await).await
    }

    pub async fn topic_stats(
        &self,
        topic: &TopicName,
        cluster: Option<&str>,
    ) -> Result<Partial<TopicStats>, Error> {
        let groups = self.brokers_of(topic, cluster).await?;
        let calls =
            groups.iter().map(async |group| Ok(self.readable(group)?.topic_stats(topic).await?));
        Ok(gather(calls).await.map(|parts| TopicStats {
            sends_per_second: parts.iter().fold(0.0, |sum, part| sum + part.sends_per_second),
            queues: parts.into_iter().flat_map(|part| part.queues).collect(),
        }))
    }

    /// For each cluster that holds the topic, the groups that consume it there.
    pub async fn groups_of(
        &self,
        topic: &TopicName,
    ) -> Result<Partial<BTreeMap<String, BTreeSet<GroupName>>>, Error> {
        let brokers = self.brokers_of(topic, None).await?;
        let calls = brokers.iter().map(async |broker| {
            Ok((broker.cluster.clone(), self.readable(broker)?.groups_of(topic).await?))
        });
        Ok(gather(calls).await.map(|answers| {
            let mut clusters = BTreeMap::<_, BTreeSet<_>>::new();
            for (cluster, groups) in answers {
                clusters.entry(cluster).or_default().extend(groups);
            }
            clusters
        }))
    }
}

/// Sets these brokers' count in `broker:count;…`. The order of the others stays, because a key's
/// queue depends on it.
fn pin<'a>(old: &'a str, brokers: impl Iterator<Item = &'a str>, count: &'a str) -> String {
    let mut entries: Vec<_> = old.split(';').filter_map(|entry| entry.split_once(':')).collect();
    for broker in brokers {
        match entries.iter_mut().find(|(name, _)| *name == broker) {
            Some(entry) => entry.1 = count,
            None => entries.push((broker, count)),
        }
    }
    entries.iter().map(|(name, count)| format!("{name}:{count}")).collect::<Vec<_>>().join(";")
}

#[test]
fn pinning_keeps_the_order_of_brokers() {
    assert_eq!(pin("", ["a"].into_iter(), "4"), "a:4");
    assert_eq!(pin("c:2;b:2", ["a", "b"].into_iter(), "4"), "c:2;b:4;a:4");
}
