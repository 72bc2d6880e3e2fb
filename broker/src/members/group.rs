//! The members of one consumer group. Each keeps its own subscriptions, so none erases another's.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use apogee_remoting::protocol::members::{
    ConflictSide, ConsumeFrom, ConsumeType, MessageModel, Subscription, SubscriptionConflict,
};
use tokio::time::Instant;

use super::{Client, ConnectionId, SubscriptionError};
use crate::pull::{Filter, FilterError};

/// Java 5.5 sometimes drops the heartbeat that follows a rebalance, and would stall for 30 s.
const STALE_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Member {
    pub client: Arc<Client>,
    pub consume_type: ConsumeType,
    pub model: MessageModel,
    pub consume_from: ConsumeFrom,
    /// By topic.
    pub subscriptions: Arc<BTreeMap<String, Subscribed>>,
    pub(super) heard_at: Instant,
}

pub struct Subscribed {
    pub subscription: Subscription,
    pub filter: Result<Filter, FilterError>,
}

impl Subscribed {
    pub(super) fn new(subscription: Subscription) -> Self {
        let kind = subscription.expression_type.as_deref().unwrap_or_default();
        Self { filter: Filter::parse(kind, &subscription.expression), subscription }
    }
}

impl Member {
    fn subscribed(&self, topic: &str) -> Option<(&Self, &Subscribed)> {
        self.subscriptions.get(topic).map(|subscribed| (self, subscribed))
    }

    /// Whether the two would divide queues and filter messages alike.
    pub(super) fn agrees_with(&self, other: &Self) -> bool {
        let filters = |(topic, subscribed): (&String, &Subscribed)| {
            (topic.clone(), subscribed.filter.clone())
        };
        self.subscriptions.iter().map(filters).eq(other.subscriptions.iter().map(filters))
    }
}

#[derive(Clone, Default)]
pub struct Group {
    pub members: BTreeMap<ConnectionId, Member>,
}

impl Group {
    /// Each client once, though it may be here on two connections.
    pub fn client_ids(&self) -> Vec<String> {
        let mut ids: Vec<_> =
            self.members.values().map(|member| member.client.id.clone()).collect();
        ids.sort_unstable();
        ids.dedup();
        ids
    }

    /// The filter for a pull that carries none, and has heard of subscription `version`.
    /// Clients check tags again, so where those are not known for sure, it admits everything.
    pub(super) fn filter(
        &self,
        connection: ConnectionId,
        topic: &str,
        version: i64,
    ) -> Result<Filter, SubscriptionError> {
        let (member, found) = match self.members.get(&connection) {
            Some(own) => own.subscribed(topic),
            // A client may pull on another connection than it sends heartbeats on.
            None => {
                let all = || self.members.values().filter_map(|member| member.subscribed(topic));
                let newest = all().max_by_key(|(_, it)| it.subscription.version);
                let is_sql = |it: &Subscribed| matches!(it.filter, Ok(Filter::Sql(_)));
                if newest.is_some_and(|(_, newest)| {
                    !is_sql(newest) && all().any(|(_, it)| it.filter != newest.filter)
                }) {
                    return Ok(Filter::All);
                }
                newest
            }
        }
        .ok_or(SubscriptionError::Missing)?;
        let filter = found.filter.clone()?;
        if found.subscription.version >= version {
            Ok(filter)
        } else if member.heard_at.elapsed() < STALE_PATIENCE || matches!(filter, Filter::Sql(_)) {
            Err(SubscriptionError::Stale)
        } else {
            Ok(Filter::All)
        }
    }

    /// The topics on which members disagree. Queues are divided among all members, so a message
    /// waits for ever at one that does not subscribe, and is skipped by one that filters it out.
    pub fn conflicts(&self) -> Vec<SubscriptionConflict> {
        let clustering =
            || self.members.values().filter(|member| member.model == MessageModel::Clustering);
        let topics: BTreeSet<_> =
            clustering().flat_map(|member| member.subscriptions.keys()).collect();
        let conflict = |topic: &String| {
            let mut sides: Vec<(_, ConflictSide)> = Vec::new();
            for member in clustering() {
                let subscribed = member.subscriptions.get(topic);
                let (filter, id) = (subscribed.map(|it| &it.filter), member.client.id.clone());
                match sides.iter_mut().find(|(known, _)| *known == filter) {
                    Some((_, side)) => side.client_ids.push(id),
                    None => {
                        let expression = subscribed.map(|it| it.subscription.expression.clone());
                        sides.push((filter, ConflictSide { expression, client_ids: vec![id] }));
                    }
                }
            }
            let sides: Vec<_> = sides.into_iter().map(|(_, side)| side).collect();
            (sides.len() > 1).then(|| SubscriptionConflict { topic: topic.clone(), sides })
        };
        topics.into_iter().filter_map(conflict).collect()
    }
}
