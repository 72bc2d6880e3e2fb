//! Who is connected, as told by heartbeats. None of it is stored: clients repeat it.

mod group;
mod notices;

use std::{collections::BTreeMap, net::SocketAddr, sync::Arc, time::Duration};

use apogee_common::{GroupName, record::Record};
use apogee_remoting::protocol::members::{ConsumeType, ConsumerBeat, MessageModel};
use foldhash::{HashMap, HashSet};
use group::Member;
pub use group::{Group, Subscribed};
use notices::Notices;
use parking_lot::{Mutex, RwLock};
use tokio::{
    sync::Notify,
    time::{Instant, sleep_until},
};

use crate::pull::{Filter, FilterError};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ConnectionId(pub u64);

/// A client on one connection.
pub struct Client {
    pub connection: ConnectionId,
    pub id: String,
    pub address: SocketAddr,
    pub language: &'static str,
    pub version: i32,
    pub is_grpc: bool,
    /// Returns whether the notice is on its way.
    pub notify: Box<dyn Fn(Notice<'_>) -> bool + Send + Sync>,
}

pub enum Notice<'a> {
    /// The group should divide its queues again.
    MembersChanged(&'a GroupName),
    /// The producer should give its verdict on this half message.
    Check(&'a Record<'a>),
}

#[derive(Debug, thiserror::Error)]
pub enum SubscriptionError {
    #[error("the consumer's heartbeat has not named this topic yet")]
    Missing,
    #[error("the consumer's latest subscription has not arrived yet")]
    Stale,
    #[error(transparent)]
    Filter(#[from] FilterError),
}

#[derive(Default)]
struct Table {
    groups: HashMap<GroupName, Group>,
    /// What to undo when a connection closes.
    connections: HashMap<ConnectionId, Roles>,
}

#[derive(Default)]
struct Roles {
    consumes: HashSet<GroupName>,
    produces: BTreeMap<String, (Arc<Client>, Instant)>,
}

pub struct Members {
    table: RwLock<Table>,
    notices: Mutex<Notices>,
    has_notices: Notify,
    max_silence: Duration,
}

impl Members {
    pub fn new(max_silence: Duration) -> Self {
        Self {
            table: RwLock::default(),
            notices: Mutex::default(),
            has_notices: Notify::new(),
            max_silence,
        }
    }

    pub fn heard_consumer(&self, client: &Arc<Client>, beat: ConsumerBeat) {
        let subscriptions =
            beat.subscriptions.into_iter().map(|it| (it.topic.clone(), Subscribed::new(it)));
        let member = Member {
            client: client.clone(),
            consume_type: beat.consume_type,
            model: beat.model,
            consume_from: beat.consume_from,
            subscriptions: Arc::new(subscriptions.collect()),
            heard_at: Instant::now(),
        };
        let mut table = self.table.write();
        table.connections.entry(client.connection).or_default().consumes.insert(beat.group.clone());
        let members = &mut table.groups.entry(beat.group.clone()).or_default().members;
        let old = members.insert(client.connection, member.clone());
        drop(table);
        if !old.is_some_and(|old| old.client.id == client.id && old.agrees_with(&member)) {
            self.changed(beat.group);
        }
    }

    pub fn heard_producer(&self, client: &Arc<Client>, group: String) {
        let mut table = self.table.write();
        let roles = table.connections.entry(client.connection).or_default();
        roles.produces.insert(group, (client.clone(), Instant::now()));
    }

    /// Takes a client out of a group, on whichever connections it is there.
    pub fn consumer_left(&self, group: &str, client_id: &str) {
        self.remove(&mut self.table.write(), group, |member| member.client.id == client_id);
    }

    pub fn producer_left(&self, connection: ConnectionId, group: &str) {
        if let Some(roles) = self.table.write().connections.get_mut(&connection) {
            roles.produces.remove(group);
        }
    }

    pub fn disconnected(&self, connection: ConnectionId) {
        let mut table = self.table.write();
        for group in
            table.connections.remove(&connection).into_iter().flat_map(|roles| roles.consumes)
        {
            self.remove(&mut table, &group, |member| member.client.connection == connection);
        }
    }

    /// Forgets those whose heartbeats have stopped.
    pub fn expire(&self) {
        let now = Instant::now();
        let is_silent =
            |heard_at: Instant| now.saturating_duration_since(heard_at) > self.max_silence;
        let mut table = self.table.write();
        let has_silent =
            |group: &Group| group.members.values().any(|member| is_silent(member.heard_at));
        let groups = table.groups.iter().filter(|(_, group)| has_silent(group));
        for group in groups.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            self.remove(&mut table, &group, |member| is_silent(member.heard_at));
        }
        for roles in table.connections.values_mut() {
            roles.produces.retain(|_, (_, heard_at)| !is_silent(*heard_at));
        }
    }

    fn remove(&self, table: &mut Table, name: &str, has_left: impl Fn(&Member) -> bool) {
        let Some((name, mut group)) = table.groups.remove_entry(name) else { return };
        for (connection, _) in group.members.extract_if(.., |_, member| has_left(member)) {
            if let Some(roles) = table.connections.get_mut(&connection) {
                roles.consumes.remove(&name);
            }
            self.changed(name.clone());
        }
        if !group.members.is_empty() {
            table.groups.insert(name, group);
        }
    }

    /// Has the group divide its queues again.
    pub fn changed(&self, group: GroupName) {
        self.notices.lock().changed(group, Instant::now());
        self.has_notices.notify_one();
    }

    /// Tells groups of their changes, if `wants_notices`, and logs those that disagree.
    pub async fn keep_notifying(self: Arc<Self>, wants_notices: impl Fn(&GroupName) -> bool) {
        loop {
            let due = self.notices.lock().next_due();
            match due {
                Some(due) => sleep_until(due).await,
                None => self.has_notices.notified().await,
            }
            let names = self.notices.lock().take_due(Instant::now());
            for (group, name) in names.iter().filter_map(|name| Some((self.group(name)?, name))) {
                if wants_notices(name) {
                    for member in group.members.values() {
                        (member.client.notify)(Notice::MembersChanged(name));
                    }
                }
                for conflict in group.conflicts() {
                    let (topic, sides) = (conflict.topic, conflict.sides);
                    tracing::warn!(group = %name, ?topic, ?sides, "subscription conflict between members");
                }
            }
        }
    }

    /// Of the groups that have members.
    pub fn group_names(&self) -> Vec<GroupName> {
        self.table.read().groups.keys().cloned().collect()
    }

    /// A copy of a group that has members.
    pub fn group(&self, name: &str) -> Option<Group> {
        self.table.read().groups.get(name).cloned()
    }

    #[inline]
    pub fn filter(
        &self,
        group: &str,
        connection: ConnectionId,
        topic: &str,
        version: i64,
    ) -> Result<Filter, SubscriptionError> {
        self.table
            .read()
            .groups
            .get(group)
            .ok_or(SubscriptionError::Missing)?
            .filter(connection, topic, version)
    }

    pub fn pushes(&self, group: &str, connection: ConnectionId) -> bool {
        let table = self.table.read();
        let member = table.groups.get(group).and_then(|group| group.members.get(&connection));
        member.is_some_and(|member| member.consume_type == ConsumeType::Push)
    }

    pub fn broadcasts(&self, group: &str, connection: ConnectionId) -> bool {
        let table = self.table.read();
        let members = table.groups.get(group).map(|group| &group.members);
        let member =
            members.and_then(|members| members.get(&connection).or(members.values().next()));
        member.is_some_and(|member| member.model == MessageModel::Broadcasting)
    }

    /// Whether the group has members, and they all keep their own offsets.
    pub fn all_broadcast(&self, group: &str) -> bool {
        let broadcasts = |member: &Member| member.model == MessageModel::Broadcasting;
        self.table.read().groups.get(group).is_some_and(|it| it.members.values().all(broadcasts))
    }

    /// The groups with a member that subscribes to `topic`.
    pub fn subscribers(&self, topic: &str) -> Vec<GroupName> {
        let subscribes =
            |group: &Group| group.members.values().any(|it| it.subscriptions.contains_key(topic));
        // One lookup at a time: a heartbeat that waited for the whole walk would hold up pulls.
        let mut names = self.group_names();
        names.retain(|name| self.table.read().groups.get(name).is_some_and(subscribes));
        names
    }

    /// Whether the group has members, and none is on this connection.
    pub fn is_outsider(&self, group: &str, connection: ConnectionId) -> bool {
        self.table.read().groups.get(group).is_some_and(|it| !it.members.contains_key(&connection))
    }

    /// The id of the client that consumes for `group` on this connection.
    pub fn consumer_id(&self, group: &str, connection: ConnectionId) -> Option<Arc<str>> {
        let table = self.table.read();
        Some(table.groups.get(group)?.members.get(&connection)?.client.id.as_str().into())
    }

    /// Where the producer with this client id was heard last.
    pub fn producer_connection(&self, id: &[u8]) -> Option<ConnectionId> {
        let table = self.table.read();
        let all = table.connections.values().flat_map(|roles| roles.produces.values());
        let own = all.filter(|(client, _)| client.id.as_bytes() == id);
        own.max_by_key(|(_, heard_at)| *heard_at).map(|(client, _)| client.connection)
    }

    pub fn producers(&self, group: &str) -> Vec<Arc<Client>> {
        self.on_each_connection(|roles| Some(roles.produces.get(group)?.0.clone()))
    }

    /// Each with its group, and when it was last heard.
    pub fn all_producers(&self) -> Vec<(String, Arc<Client>, Instant)> {
        let all = self.on_each_connection(|roles| Some(roles.produces.clone()));
        all.into_iter().flatten().map(|(group, (client, at))| (group, client, at)).collect()
    }

    /// Takes the lock anew for each.
    fn on_each_connection<T>(&self, pick: impl Fn(&Roles) -> Option<T>) -> Vec<T> {
        let connections: Vec<_> = self.table.read().connections.keys().copied().collect();
        connections.iter().filter_map(|it| pick(self.table.read().connections.get(it)?)).collect()
    }
}
