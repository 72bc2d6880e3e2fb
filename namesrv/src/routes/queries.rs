//! The table as clients see it. `listener` is that of the port which they ask at, if it has one.

use apogee_common::Permission;
use apogee_remoting::{
    json,
    protocol::route::{BrokerGroup, Clusters, Route, RouteQueues, TopicList},
};

use super::{Group, Member, Routes};

pub fn encode(route: &Route, is_standard: bool) -> Vec<u8> {
    if is_standard { json::to_standard_vec(route) } else { json::to_vec(route) }
}

impl Routes {
    pub fn route(&self, topic: &str, listener: Option<&str>) -> Option<Route> {
        let mut route = Route::default();
        for name in &self.holders.of(topic)?.groups {
            let group = self.groups.get(&**name)?;
            let queues = group.topics.get(topic)?;
            let hidden = if group.write_wiped { Permission::WRITE } else { Permission(0) };
            route.brokers.push(group.describe(name, listener));
            route.queues.push(RouteQueues {
                broker_name: name.to_string(),
                permission: queues.permission.without(hidden),
                read_queues: queues.read,
                write_queues: queues.write,
                sys_flag: queues.sys_flag,
            });
        }
        Some(route)
    }

    /// The route without a listener. Clients ask for it far more often than it changes.
    pub fn encoded(&self, topic: &str, is_standard: bool) -> Option<&[u8]> {
        let kept = &self.holders.of(topic)?.encoded[usize::from(is_standard)];
        Some(kept.get_or_init(|| {
            encode(&self.route(topic, None).unwrap_or_default(), is_standard).into()
        }))
    }

    pub fn group(&self, broker_name: &str, listener: Option<&str>) -> Option<BrokerGroup> {
        self.groups.get(broker_name).map(|group| group.describe(broker_name, listener))
    }

    pub fn clusters(&self, listener: Option<&str>) -> Clusters {
        let mut all = Clusters::default();
        for (name, group) in &self.groups {
            all.brokers.insert(name.clone(), group.describe(name, listener));
            all.clusters.entry(group.cluster.clone()).or_default().insert(name.clone());
        }
        all
    }

    /// The topics of one cluster, or of all.
    pub fn topics(&self, cluster: Option<&str>) -> TopicList {
        let groups = self.groups.values().filter(|group| group.is_in(cluster));
        let topics = groups.flat_map(|group| group.topics.keys().cloned()).collect();
        TopicList { topics, broker_address: None }
    }

    /// The topics that are named after clusters and brokers.
    pub fn system_topics(&self, listener: Option<&str>) -> TopicList {
        let names = self.groups.iter().flat_map(|(name, group)| [name, &group.cluster]);
        let member = self.groups.values().flat_map(|group| group.members.values()).next();
        TopicList {
            topics: names.cloned().collect(),
            broker_address: member.map(|member| member.address_for(listener)),
        }
    }
}

impl Group {
    fn describe(&self, name: &str, listener: Option<&str>) -> BrokerGroup {
        let addresses = self.members.iter().map(|(id, member)| (*id, member.address_for(listener)));
        BrokerGroup {
            addresses: addresses.collect(),
            name: name.into(),
            cluster: self.cluster.clone(),
        }
    }
}

impl Member {
    /// Without that listener it is still listed. Otherwise the members of a consumer group would
    /// divide different sets of queues, and nobody would see an error.
    fn address_for(&self, listener: Option<&str>) -> String {
        listener.and_then(|name| self.listeners.get(name)).unwrap_or(&self.address).clone()
    }
}
