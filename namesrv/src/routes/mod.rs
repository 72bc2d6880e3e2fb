//! Which brokers are alive, and which topics they hold.

mod holders;
mod queries;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::{Duration, Instant},
};

use apogee_common::{Permission, config::listeners::Listeners};
use apogee_remoting::{
    protocol::{
        DataVersion,
        registration::{BrokerIdentity, RegisterBroker, Registered},
        route::{MASTER_ID, RouteQueues},
        topics::AllTopics,
    },
    server::PeerId,
};
use holders::Holders;
pub use queries::encode;

/// How long a broker may be silent if it does not say.
const USUAL_SILENCE: Duration = Duration::from_secs(120);
const MAX_NAME_LEN: usize = 255;
const MAX_BROKERS: usize = 4096;
/// About as many as one registration can carry.
const MAX_TOPICS_PER_BROKER: usize = 400_000;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum RegisterError {
    #[error("{0} must have 1 to {MAX_NAME_LEN} bytes and no control characters")]
    Name(&'static str),
    #[error("brokerAddr must be host:port")]
    Address,
    #[error("{holder} holds this broker name and id, with a higher stateVersion")]
    Superseded { holder: String },
    #[error("the name server has its limit of {MAX_BROKERS} brokers")]
    TooManyBrokers,
    #[error("a broker may have up to {MAX_TOPICS_PER_BROKER} topics")]
    TooManyTopics,
    #[error("no broker is registered under one of the names in the route")]
    UnknownBroker,
}

/// A broker that has left the table.
#[derive(Debug, PartialEq, Eq)]
pub struct Departure {
    pub broker_name: String,
    pub address: String,
}

#[derive(Default)]
pub struct Routes {
    /// By broker name. A group has at least one member.
    groups: BTreeMap<String, Group>,
    /// In step with the groups' topics.
    holders: Holders,
}

#[derive(Default)]
struct Group {
    cluster: String,
    /// By broker id.
    members: BTreeMap<u64, Member>,
    topics: HashMap<String, Queues>,
    /// Kept apart from the topics' permissions, so that no registration undoes it.
    write_wiped: bool,
}

struct Member {
    address: String,
    listeners: Listeners<String>,
    ha_address: String,
    connection: PeerId,
    version: DataVersion,
    /// False while all that it has sent may have been single additions to an unseen table.
    sent_table: bool,
    heard: Instant,
    max_silence: Duration,
}

#[derive(Clone, Copy, PartialEq)]
struct Queues {
    read: u32,
    write: u32,
    permission: Permission,
    sys_flag: i32,
}

impl Routes {
    /// Returns whether the broker is new here.
    pub fn register(
        &mut self,
        broker: &RegisterBroker,
        table: AllTopics,
        connection: PeerId,
        now: Instant,
    ) -> Result<bool, RegisterError> {
        self.admit(broker, &table)?;
        let group = self.groups.entry(broker.broker_name.clone()).or_default();
        let earlier = group.members.get(&broker.broker_id).filter(|m| m.address == broker.address);
        let is_new = earlier.is_none();
        let member = Member {
            address: broker.address.clone(),
            listeners: broker.listeners.clone(),
            ha_address: broker.ha_address.clone(),
            connection,
            version: table.version,
            sent_table: broker.complete
                || table.topics.len() > 1
                || earlier.is_some_and(|m| m.sent_table),
            heard: now,
            max_silence: broker.timeout_millis.map_or(USUAL_SILENCE, Duration::from_millis),
        };
        if is_new || group.cluster != broker.cluster {
            self.holders.outdate(group.topics.keys());
        }
        group.cluster.clone_from(&broker.cluster);
        // A slave that becomes the master gives up its old id.
        group.members.retain(|_, member| member.address != broker.address);
        group.members.insert(broker.broker_id, member);

        let is_master = broker.broker_id == MASTER_ID;
        if is_master && is_new {
            // The restart that the broker was drained for is over.
            group.write_wiped = false;
        }
        if is_master && broker.complete {
            group.topics.retain(|topic, _| {
                let stays = table.topics.contains_key(topic);
                if !stays {
                    self.holders.remove(topic, &broker.broker_name);
                }
                stays
            });
        }
        // Without a master the first slave speaks for the group, so that consumers can go on.
        if group.members.keys().next() == Some(&broker.broker_id) {
            let holder = Arc::from(&*broker.broker_name);
            for (name, topic) in table.topics {
                let (read, write) = (topic.read_queues, topic.write_queues);
                let queues =
                    Queues { read, write, permission: topic.permission, sys_flag: topic.sys_flag };
                if group.topics.get(&name) != Some(&queues) {
                    self.holders.add(&name, &holder);
                    group.topics.insert(name, queues);
                }
            }
        }
        Ok(is_new)
    }

    fn admit(&self, broker: &RegisterBroker, table: &AllTopics) -> Result<(), RegisterError> {
        check_name("clusterName", &broker.cluster)?;
        check_name("brokerName", &broker.broker_name)?;
        table.topics.keys().try_for_each(|topic| check_name("a topic's name", topic))?;
        // Go clients cut the text of a route at these characters.
        let misread = |c: char| !c.is_ascii_graphic() || ",\"{}\\".contains(c);
        if !broker.address.contains(':')
            || broker.address.contains(misread)
            || broker.address.len().max(broker.ha_address.len()) > MAX_NAME_LEN + ":65535".len()
        {
            return Err(RegisterError::Address);
        }

        let group = self.groups.get(&broker.broker_name);
        let kept = group.filter(|_| !(broker.complete && broker.broker_id == MASTER_ID));
        let others = kept.map_or(0, |g| {
            g.topics.len() - table.topics.keys().filter(|t| g.topics.contains_key(*t)).count()
        });
        if others + table.topics.len() > MAX_TOPICS_PER_BROKER {
            return Err(RegisterError::TooManyTopics);
        }
        match group.and_then(|group| group.members.get(&broker.broker_id)) {
            Some(holder)
                if holder.address != broker.address
                    && holder.version.state_version > table.version.state_version =>
            {
                Err(RegisterError::Superseded { holder: holder.address.clone() })
            }
            None if self.groups.values().map(|g| g.members.len()).sum::<usize>() >= MAX_BROKERS => {
                Err(RegisterError::TooManyBrokers)
            }
            _ => Ok(()),
        }
    }

    /// The address that now has this broker's name and id.
    pub fn holder(&self, broker: &RegisterBroker) -> Option<String> {
        Some(self.groups.get(&broker.broker_name)?.members.get(&broker.broker_id)?.address.clone())
    }

    /// What a registering slave is told.
    pub fn master_of(&self, broker: &RegisterBroker) -> Registered {
        let group = self.groups.get(&broker.broker_name).filter(|_| broker.broker_id != MASTER_ID);
        let master = group.and_then(|group| group.members.get(&MASTER_ID));
        Registered {
            master_address: master.map(|master| master.address.clone()),
            master_ha_address: master.map(|master| master.ha_address.clone()),
        }
    }

    /// Notes that a broker is alive. Returns the version of its topic table, if that is here.
    pub fn hear(&mut self, broker: &BrokerIdentity, now: Instant) -> Option<DataVersion> {
        let members = &mut self.groups.get_mut(&broker.broker_name)?.members;
        let member = members.values_mut().find(|member| member.address == broker.address)?;
        member.heard = now;
        member.sent_table.then_some(member.version)
    }

    pub fn unregister(&mut self, broker: &BrokerIdentity) -> Vec<Departure> {
        self.remove(|name, member| name == broker.broker_name && member.address == broker.address)
    }

    /// Drops the brokers that last registered over this connection.
    pub fn disconnect(&mut self, connection: PeerId) -> Vec<Departure> {
        self.remove(|_, member| member.connection == connection)
    }

    pub fn expire(&mut self, now: Instant) -> Vec<Departure> {
        self.remove(|_, member| now.duration_since(member.heard) > member.max_silence)
    }

    fn remove(&mut self, gone: impl Fn(&str, &Member) -> bool) -> Vec<Departure> {
        let mut departures = Vec::new();
        self.groups.retain(|name, group| {
            group.members.retain(|_, member| {
                let gone = gone(name, member);
                if gone {
                    self.holders.outdate(group.topics.keys());
                    departures.push(Departure {
                        broker_name: name.clone(),
                        address: member.address.clone(),
                    });
                }
                !gone
            });
            if group.members.is_empty() {
                group.topics.keys().for_each(|topic| self.holders.remove(topic, name));
            }
            !group.members.is_empty()
        });
        departures
    }

    /// Hides a group's write permission from routes, or shows it again. Returns how many topics
    /// the group has.
    pub fn set_write_wiped(&mut self, broker_name: &str, wiped: bool) -> usize {
        self.groups.get_mut(broker_name).map_or(0, |group| {
            group.write_wiped = wiped;
            self.holders.outdate(group.topics.keys());
            group.topics.len()
        })
    }

    /// Adds one topic to brokers that are registered, or changes nothing.
    pub fn add_topic(&mut self, topic: &str, all: &[RouteQueues]) -> Result<(), RegisterError> {
        check_name("a topic's name", topic)?;
        for queues in all {
            let group = self.groups.get(&queues.broker_name).ok_or(RegisterError::UnknownBroker)?;
            if group.topics.len() >= MAX_TOPICS_PER_BROKER {
                return Err(RegisterError::TooManyTopics);
            }
        }
        for &RouteQueues { ref broker_name, permission, read_queues, sys_flag, write_queues } in all
        {
            if let Some(group) = self.groups.get_mut(broker_name) {
                let queues =
                    Queues { read: read_queues, write: write_queues, permission, sys_flag };
                group.topics.insert(topic.into(), queues);
                self.holders.add(topic, &Arc::from(&**broker_name));
            }
        }
        Ok(())
    }

    /// A broker that still has the topic brings it back with its next registration.
    pub fn delete_topic(&mut self, topic: &str, cluster: Option<&str>) {
        for (name, group) in self.groups.iter_mut().filter(|(_, group)| group.is_in(cluster)) {
            if group.topics.remove(topic).is_some() {
                self.holders.remove(topic, name);
            }
        }
    }
}

impl Group {
    /// None stands for every cluster.
    fn is_in(&self, cluster: Option<&str>) -> bool {
        cluster.is_none_or(|cluster| cluster == self.cluster)
    }
}

fn check_name(what: &'static str, name: &str) -> Result<(), RegisterError> {
    let fits = (1..=MAX_NAME_LEN).contains(&name.len()) && !name.contains(char::is_control);
    if fits { Ok(()) } else { Err(RegisterError::Name(what)) }
}
