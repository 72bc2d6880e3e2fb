//! A master takes up the topics with `placement=elastic` that it lacks, if the controller agrees.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use apogee_client::Client;
use apogee_common::{Permission, TopicName};
use apogee_remoting::protocol::{
    placement::{Bid, Blueprint, Holding},
    route::Route,
};
use apogee_store::{Change, Step, WriteError};
use futures_util::future::join_all;
use tokio::time::sleep;

use crate::{
    catalog::FollowError,
    groups::{self, append_all, change},
    parts::Capabilities,
    pop::assign,
    topics::{TopicError, usable},
};

/// A topic must be missing in two rounds, since tools create it on one broker after the other.
const ROUND: Duration = Duration::from_secs(2);
/// They delete it so too, and it must not come back from a broker that has it a moment longer.
const AFTER_DELETION: Duration = Duration::from_secs(30);
const AFTER_FAILURE: Duration = Duration::from_secs(10);
const AFTER_REFUSAL: Duration = Duration::from_secs(600);

#[derive(Debug, thiserror::Error)]
enum SpreadError {
    #[error(transparent)]
    Client(#[from] apogee_client::Error),
    #[error(transparent)]
    Controller(#[from] FollowError),
    #[error(transparent)]
    Topic(#[from] TopicError),
    #[error(transparent)]
    Write(#[from] WriteError),
}

pub struct Spread {
    parts: Arc<Capabilities>,
    /// For each elastic topic, when it may be asked for if it is missing.
    not_before: BTreeMap<TopicName, Instant>,
}

impl Spread {
    pub async fn keep_up(parts: Arc<Capabilities>) {
        let mut this = Self { parts, not_before: BTreeMap::new() };
        loop {
            let p = &this.parts;
            if p.catalog.is_trusted()
                && p.catalog.book().has_elastic_topics()
                && p.topics.permission().allows(Permission::READ_WRITE)
            {
                this.round().await;
            }
            sleep(ROUND).await;
        }
    }

    async fn round(&mut self) {
        let (cluster, book) = (self.parts.cluster.lock().clone(), self.parts.catalog.book());
        // The registrar tells of name servers that do not answer.
        let Ok(list) = cluster.topics().await else { return };
        let mut earlier = std::mem::take(&mut self.not_before);
        for name in list.topics.iter().flat_map(|name| usable(name)) {
            if name.belongs_to_a_group()
                || book.is_built_in(&name)
                || !book.policy(&name).is_elastic()
            {
                continue;
            }
            let next = match earlier.remove(&name) {
                _ if self.parts.store.topic(&name).is_some() => Instant::now() + AFTER_DELETION,
                None => Instant::now(),
                Some(later) if later > Instant::now() => later,
                Some(_) => {
                    let pause = self.bid(&cluster, &name).await.unwrap_or_else(|error| {
                        tracing::warn!(topic = %name, "cannot take up an elastic topic: {error}");
                        AFTER_FAILURE
                    });
                    Instant::now() + pause
                }
            };
            self.not_before.insert(name, next);
        }
    }

    /// Returns how long to leave the topic alone.
    async fn bid(&self, cluster: &Client, topic: &TopicName) -> Result<Duration, SpreadError> {
        let (p, route) = (&self.parts, cluster.route(topic).await?);
        let has_order_conf = cluster.order_conf(topic).await?.is_some();
        let (mut holders, mut blueprints) = (BTreeMap::new(), BTreeMap::new());
        for (name, answer) in self.ask_holders(cluster, topic, &route).await {
            let holding = match answer {
                Ok(None) => return Ok(AFTER_REFUSAL),
                Ok(Some(blueprint)) => {
                    holding(blueprints.entry(name).or_insert(blueprint), has_order_conf)
                }
                Err(why) => Holding::Unknown(why),
            };
            holders.insert(name.to_owned(), holding);
        }
        if holders.is_empty() {
            return Ok(AFTER_DELETION);
        }
        let will_last =
            holders.values().any(|it| matches!(it, Holding::Ordered(_) | Holding::Broadcast(_)));
        let bid = Bid { topic: topic.clone(), broker_name: p.config.broker_name.clone(), holders };
        let like = p.catalog.place(&bid).await?.like;
        let Some(model) = like.and_then(|name| blueprints.get(&*name)) else {
            return Ok(if will_last { AFTER_REFUSAL } else { AFTER_FAILURE });
        };
        if p.catalog.book().counts_topics {
            p.count_topics().await;
        }
        self.take_up(topic, model, &Vec::from_iter(blueprints.values()))?;
        Ok(AFTER_DELETION)
    }

    /// Those of this cluster.
    async fn ask_holders<'a>(
        &self,
        cluster: &Client,
        topic: &TopicName,
        route: &'a Route,
    ) -> Vec<(&'a str, Result<Option<Blueprint>, String>)> {
        let config = &self.parts.config;
        let holders = route.brokers.iter().filter(|group| {
            group.cluster == config.broker_cluster_name && group.name != config.broker_name
        });
        let answers = holders.map(|group| async move {
            let Some(master) = group.master() else {
                return (&*group.name, Err("it has no master".into()));
            };
            let blueprint = cluster.broker(master).blueprint(topic.clone()).await;
            (&*group.name, blueprint.map_err(|error| error.to_string()))
        });
        join_all(answers).await
    }

    fn take_up(
        &self,
        name: &TopicName,
        model: &Blueprint,
        all: &[&Blueprint],
    ) -> Result<(), SpreadError> {
        let p = &self.parts;
        let consumers = all.iter().flat_map(|it| &it.groups);
        let consumers = consumers.filter(|it| p.groups.check_name(&it.group).is_ok());
        for new in consumers.clone().filter(|it| p.store.group(&it.group).is_none()) {
            p.groups.update(new.group.clone(), new.settings.clone())?;
        }
        let modes = all.iter().flat_map(|it| &it.modes);
        for new in modes.filter(|it| p.store.mode(&it.group, name).is_none()) {
            p.groups.set_mode(
                new.group.clone(),
                name.clone(),
                assign::mode(new.mode, new.share),
            )?;
        }
        let topic = p.topics.create_like(name, model.settings.clone())?;
        // Else a group that starts at the end of new queues would miss what comes before it looks.
        let mut starts = Vec::<Change>::new();
        for group in consumers.filter(|it| it.has_progress).map(|it| &it.group) {
            let new = topic.queues().iter().filter(|queue| groups::stored(queue, group).is_none());
            starts.extend(new.map(|queue| {
                change((group.clone(), name.clone(), queue.id()), Step::Commit(Default::default()))
            }));
        }
        append_all(&p.store, &starts)?;
        Ok(())
    }
}

fn holding(blueprint: &Blueprint, has_order_conf: bool) -> Holding {
    let Blueprint { settings, order, broadcast, .. } = blueprint;
    match (order, broadcast) {
        (Some(how), _) => Holding::Ordered(how.clone()),
        _ if has_order_conf => Holding::Ordered("it has an order conf".into()),
        (_, Some(group)) => Holding::Broadcast(group.clone()),
        _ if settings.permission.allows(Permission::WRITE) => {
            Holding::Queues(settings.write_queues)
        }
        _ => Holding::Queues(0),
    }
}
