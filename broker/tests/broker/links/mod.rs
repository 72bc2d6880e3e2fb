//! Copying between clusters.

mod limits;
mod messages;
mod progress;
mod timers;

use apogee_common::{Permission, TopicSettings};
use apogee_remoting::protocol::{
    code,
    links::{GetLinks, LinkFigures, LinkStatus},
    pull::Pull,
    send::SendMessage,
    status,
};

use crate::{fixture::*, policies::FIXED};

type Keys<'a> = &'a [(&'a str, &'a str)];

/// A cluster with one broker, which other clusters reach through `door`.
struct Region {
    name: &'static str,
    broker: Replica,
    door: Proxy,
    cluster: Cluster,
}

impl Region {
    /// With so many queues of [`TOPIC`], or with none without it.
    fn start(name: &'static str, queues: u32, keys: Keys<'_>) -> Self {
        let cluster = Cluster::start(1);
        let mut broker = cluster.replica(&[&[FIXED, ("brokerClusterName", name)], keys].concat());
        let door = cluster.door(&mut broker);
        broker.start();
        if queues > 0 {
            broker.connect().set_topic(TOPIC, &TopicSettings::new(queues, Permission::READ_WRITE));
        }
        Self { name, broker, door, cluster }
    }

    fn connect(&self) -> Wire {
        self.broker.connect()
    }

    /// `policy` has further keys.
    fn copy_to(&self, others: &[&Self], policy: &str) {
        let others = Vec::from_iter(others.iter().map(|it| (it.name, &it.cluster)));
        self.connect().copy_to(&others, policy);
    }
}

/// East has two queues, and copies them to west.
fn pair(policy: &str) -> [Region; 2] {
    let [east, west] = [Region::start("east", 2, &[]), Region::start("west", 0, &[])];
    east.copy_to(&[&west], policy);
    east.connect().await_copied();
    [east, west]
}

impl Wire {
    #[track_caller]
    fn copy_to(&mut self, others: &[(&str, &Cluster)], policy: &str) {
        for (name, cluster) in others {
            self.change(&[(&format!("remote {name}"), Some(&cluster.name_server()))]);
        }
        let names = Vec::from_iter(others.iter().map(|(name, _)| *name)).join(",");
        self.set_policy(format!("replicationClusters={names} {policy}").trim());
    }

    #[track_caller]
    fn links(&mut self) -> Vec<LinkStatus> {
        self.call(code::GET_LINKS, &GetLinks { topic: None }, &[]).json()
    }

    /// Of all its outbound links.
    #[track_caller]
    fn figures(&mut self) -> LinkFigures {
        let links = self.links().into_iter().filter(|it| it.outbound);
        LinkFigures::total(&Vec::from_iter(links.flat_map(|it| it.queues).map(|it| it.figures)))
    }

    #[track_caller]
    fn await_copied(&mut self) {
        until(|| {
            matches!(self.figures(), LinkFigures { connected: true, replication_backlog: 0, .. })
        });
    }

    #[track_caller]
    fn await_error(&mut self, cause: &str) {
        until(|| {
            self.links().iter().flat_map(|it| &it.last_error).any(|it| it.cause.contains(cause))
        });
    }

    /// What a group gets from a queue, from its committed offset on.
    #[track_caller]
    fn left_in(&mut self, group: &str, queue: u32) -> Vec<String> {
        let from = if group == GROUP { self.committed(queue).unwrap_or_default() } else { 0 };
        let (mut next, mut bodies) = (from as i64, Vec::new());
        loop {
            let request = Pull {
                group,
                queue: apogee_common::QueueId(queue),
                max_messages: 1000,
                ..pull(next)
            };
            let reply = self.pull(&request);
            match reply.outcome() {
                (status::PULL_NOTHING_NEW, _) => return bodies,
                (_, offset) => next = offset as i64,
            }
            bodies.extend(reply.bodies().into_iter().map(String::from));
        }
    }

    #[track_caller]
    fn all_in(&mut self, queue: u32) -> Vec<String> {
        self.left_in("TOOLS_CONSUMER", queue)
    }
}

fn numbers(range: std::ops::Range<usize>) -> Vec<String> {
    range.map(|n| n.to_string()).collect()
}
