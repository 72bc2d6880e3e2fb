//! Creating, deleting and inspecting topics.

use std::collections::{BTreeMap, BTreeSet};

use apogee_common::{GroupName, Permission, QueueId, TopicName, TopicSettings};
use apogee_remoting::protocol::{
    MessageQueue,
    kv::ORDERED_TOPICS,
    links::GetLinks,
    lookup::{GetQueueEntries, QueueEntries},
    route::Route,
    stats::QueueStats,
    status,
    topics::{TopicConfig, UpdateTopic},
};
use serde::Serialize;

use super::{Admin, Answers, Changed, Error, Named, Partial, Scope, answers::by_queue, gather};

/// So many with the longest names and attributes still fit into a request.
pub(super) const LIST_BATCH: usize = 128;

#[derive(Debug, Clone, Serialize)]
pub struct PermissionChange {
    #[serde(rename = "oldPerm")]
    pub old: Permission,
    /// As it is now, but for the attributes.
    #[serde(flatten)]
    pub config: TopicConfig,
}

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TopicStatus {
    #[serde(serialize_with = "by_queue")]
    pub queues: BTreeMap<MessageQueue, QueueStats>,
    pub sends_per_second: f64,
}

/// A topic in one cluster, and the groups that consume it there.
#[derive(Debug, Clone, Serialize)]
pub struct TopicUse {
    pub cluster: String,
    pub topic: TopicName,
    pub groups: BTreeSet<GroupName>,
}

impl Admin {
    /// Creates or changes a topic.
    pub async fn update_topic(
        &self,
        scope: &Scope,
        request: &UpdateTopic,
    ) -> Result<Partial<Changed>, Error> {
        let mut updated =
            self.change(scope, async |broker| broker.update_topic(request).await).await?;
        if request.ordered && !updated.value.servers.is_empty() {
            updated.failures.note(self.pin_queues(request, &updated.value.servers).await);
        }
        Ok(updated)
    }

    /// Creates or changes many.
    pub async fn update_topics(
        &self,
        scope: &Scope,
        topics: &[TopicConfig],
    ) -> Result<Partial<Changed>, Error> {
        self.change(scope, async |broker| {
            for (batch, done) in topics.chunks(LIST_BATCH).zip((0..).step_by(LIST_BATCH)) {
                self.tell("topics", done, topics.len() as u64);
                broker.update_topics(batch).await?;
            }
            Ok(())
        })
        .await
    }

    /// Records an ordered topic's queues on the name servers, so that a key keeps its queue while
    /// a broker is away.
    async fn pin_queues(
        &self,
        request: &UpdateTopic,
        masters: &[String],
    ) -> Result<Changed, Error> {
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
            let settings = TopicSettings { permission, ..old.without_attributes() };
            master.update_topic(&UpdateTopic::new(topic.clone(), &settings)).await?;
            let config = TopicConfig::new(topic, &settings);
            Ok((master.address().into(), PermissionChange { old: old.permission, config }))
        });
        Ok(gather(calls).await.map(Named))
    }

    /// The route stays if a master could not delete the topic.
    pub async fn delete_topic(&self, cluster: &str, topic: &TopicName) -> Result<Changed, Error> {
        let (scope, request) =
            (Scope::Masters(cluster.into()), GetLinks { topic: Some(topic.clone()) });
        // Only the masters that a link comes to refuse, and they must before the others have deleted.
        let linked = self.change(&scope, async |broker| match broker.links(&request).await {
            Ok(links) if links.iter().any(|it| it.inbound) => broker.delete_topic(topic).await,
            _ => Ok(()),
        });
        let mut refusals = linked.await?.failures;
        refusals.0.retain(|error| matches!(error, Error::Client(it) if it.code().is_some()));
        refusals.check()?;
        let Partial { value: mut deleted, failures } =
            self.change(&scope, async |broker| broker.delete_topic(topic).await).await?;
        failures.check()?;
        deleted.servers.extend(self.delete_route(topic, cluster).await?);
        self.forget_topic(topic).await.map(|()| deleted)
    }

    /// Returns the name servers' addresses.
    pub(super) async fn delete_route(
        &self,
        topic: &TopicName,
        cluster: &str,
    ) -> Result<Vec<String>, Error> {
        let routes =
            self.on_name_servers(async |server| match server.delete_route(topic, cluster).await {
                // A tenant's admin is nobody to a name server. Our brokers take their routes back themselves.
                Err(error)
                    if error.code() == Some(status::NO_PERMISSION)
                        && self.is_unrouted(topic).await =>
                {
                    Ok(())
                }
                deleted => deleted,
            });
        Ok(routes.await?.servers)
    }

    pub(super) async fn is_unrouted(&self, topic: &str) -> bool {
        self.client.route(topic).await.is_err_and(|error| error.code() == Some(status::NO_TOPIC))
    }

    /// A name server shows its list to admins of the cluster alone, and brokers show a tenant's
    /// admin its own.
    pub async fn topic_names(&self) -> Result<BTreeSet<String>, Error> {
        match self.client.topics().await {
            Err(error) if error.code() == Some(status::NO_PERMISSION) => {
                let held = self.holdings().await.map_err(|_| error)?;
                Ok(held.iter().flat_map(|it| &it.topics).map(TopicName::to_string).collect())
            }
            listed => Ok(listed?.topics),
        }
    }

    pub async fn topic_status(
        &self,
        topic: &TopicName,
        cluster: Option<&str>,
    ) -> Result<Partial<TopicStatus>, Error> {
        let groups = self.brokers_of(topic, cluster).await?;
        let calls =
            groups.iter().map(async |group| Ok(self.readable(group)?.topic_stats(topic).await?));
        Ok(gather(calls).await.map(|parts| TopicStatus {
            sends_per_second: parts.iter().fold(0.0, |sum, part| sum + part.sends_per_second),
            queues: parts.into_iter().flat_map(|part| part.queues).collect(),
        }))
    }

    pub async fn clusters_of(&self, topic: &TopicName) -> Result<BTreeSet<String>, Error> {
        Ok(self.brokers_of(topic, None).await?.into_iter().map(|group| group.cluster).collect())
    }

    /// Asks the broker at `address`, or else the first that holds the topic.
    pub async fn queue_entries(
        &self,
        request: &GetQueueEntries,
        address: Option<&str>,
    ) -> Result<QueueEntries, Error> {
        if let Some(address) = address {
            return Ok(self.client.broker(address).queue_entries(request).await?);
        }
        let groups = self.brokers_of(&request.topic, None).await?;
        let first = groups.first().ok_or_else(|| Error::NoQueue(request.topic.clone()))?;
        Ok(self.readable(first)?.queue_entries(request).await?)
    }

    /// How clients' default strategy would divide the topic's queues among these members.
    pub async fn allocate(
        &self,
        topic: &TopicName,
        members: &[String],
    ) -> Result<Named<Vec<MessageQueue>>, Error> {
        let mut queues = readable_queues(topic, &self.route(topic).await?).into_iter();
        let shares = members.iter().zip((1..=members.len()).rev()).map(|(member, left)| {
            let share = queues.len().div_ceil(left);
            (member.clone(), queues.by_ref().take(share).collect())
        });
        Ok(Named(shares.collect()))
    }

    /// All but retry and dead-letter topics.
    pub(super) async fn ordinary_topics(&self) -> Result<Vec<TopicName>, Error> {
        let names = self.topic_names().await?.into_iter().filter_map(|name| name.parse().ok());
        Ok(names.filter(|topic| !TopicName::belongs_to_a_group(topic)).collect())
    }

    pub async fn topic_uses(&self) -> Result<Partial<Vec<TopicUse>>, Error> {
        let uses =
            self.each("topics", self.ordinary_topics().await?, async |it| self.uses_of(&it).await);
        let mut all = Partial::<Vec<_>>::default();
        for uses in uses.await {
            let uses = all.failures.note(uses).map(|uses| all.failures.take(uses));
            all.value.extend(uses.unwrap_or_default());
        }
        Ok(all)
    }

    pub(super) async fn uses_of(&self, topic: &TopicName) -> Result<Partial<Vec<TopicUse>>, Error> {
        let brokers = self.brokers_of(topic, None).await?;
        let calls = brokers.iter().map(async |broker| {
            Ok((broker.cluster.clone(), self.readable(broker)?.groups_of(topic).await?))
        });
        Ok(gather(calls).await.map(|answers| {
            let mut clusters = BTreeMap::<_, BTreeSet<_>>::new();
            for (cluster, groups) in answers {
                clusters.entry(cluster).or_default().extend(groups);
            }
            let uses = clusters.into_iter();
            uses.map(|(cluster, groups)| TopicUse { cluster, topic: topic.clone(), groups })
                .collect()
        }))
    }
}

/// In the order in which consumers sort them.
pub(super) fn readable_queues(topic: &TopicName, route: &Route) -> Vec<MessageQueue> {
    let readable = route.queues.iter().filter(|held| held.permission.allows(Permission::READ));
    let queues = readable.flat_map(|held| {
        let ids = (0..held.read_queues.min(TopicSettings::MAX_QUEUES)).map(QueueId);
        ids.map(|queue| MessageQueue {
            topic: topic.clone(),
            broker_name: held.broker_name.clone(),
            queue,
        })
    });
    BTreeSet::from_iter(queues).into_iter().collect()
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
