//! Spreading masters evenly over hosts.

use std::collections::{BTreeMap, VecDeque};

use apogee_remoting::protocol::placement::Placement;
use serde::Serialize;

use super::{Admin, Error, GroupOverview, Partial, ReplicaOverview, brokers::listed, gather};

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Switch {
    pub broker_name: String,
    pub from: String,
    pub to: String,
    pub broker_id: u64,
}

/// A broker group's master, and the replicas that it may have as one.
struct Seat<'a> {
    name: &'a str,
    first: &'a ReplicaOverview,
    master: &'a ReplicaOverview,
    candidates: Vec<&'a ReplicaOverview>,
}

fn host(replica: &ReplicaOverview) -> &str {
    replica.address.rsplit_once(':').map_or(&replica.address, |(host, _)| host)
}

impl Admin {
    /// The masters of other clusters and those with fixed roles stay, but count.
    pub async fn plan_switches(
        &self,
        cluster: Option<&str>,
    ) -> Result<Partial<Vec<Switch>>, Error> {
        self.brokers_in(cluster).await?;
        Ok(self.overview().await?.map(|groups| plan(&groups, cluster)))
    }

    /// What the nodes of the brokers' controller remember having decided, the oldest first.
    pub async fn placements(&self) -> Result<Partial<Vec<Placement>>, Error> {
        let groups = self.some_brokers().await?;
        let configs = groups.iter().map(async |it| Ok(self.readable(it)?.config().await?));
        let Partial { value: configs, mut failures } = gather(configs).await;
        let mut nodes = Vec::from_iter(configs.iter().flat_map(|it| listed(it, "controllerAddr")));
        nodes.sort_unstable();
        nodes.dedup();
        if nodes.is_empty() {
            return Err(failures.check().err().unwrap_or(Error::NoCatalog));
        }
        let lists =
            nodes.iter().map(async |it| Ok(self.client.controller(it).placements().await?));
        let mut value = failures.take(gather(lists).await).concat();
        value.sort_by(|a, b| {
            (a.at, &a.topic, &a.broker_name).cmp(&(b.at, &b.topic, &b.broker_name))
        });
        // A node may be listed under two addresses.
        value.dedup();
        Ok(Partial { value, failures })
    }
}

fn plan(groups: &[GroupOverview], cluster: Option<&str>) -> Vec<Switch> {
    let mut seats = Vec::from_iter(groups.iter().filter_map(|group| {
        let master = group.replicas.iter().find(|it| it.is_master)?;
        let may_move =
            group.epoch.is_some() && master.is_up && cluster.is_none_or(|it| it == group.cluster);
        let fit =
            group.replicas.iter().filter(|it| may_move && it.is_up && it.in_sync == Some(true));
        Some(Seat { name: &group.broker_name, first: master, master, candidates: fit.collect() })
    }));
    while relieve(&mut seats) {}
    let moved = seats.into_iter().filter(|seat| host(seat.master) != host(seat.first));
    let switches = moved.map(|Seat { name, first, master, .. }| Switch {
        broker_name: name.into(),
        from: first.address.clone(),
        to: master.address.clone(),
        broker_id: master.id,
    });
    switches.collect()
}

/// Takes one master off a host, by the shortest chain of switches that ends on a host with at least
/// two fewer. When there is no such chain, the spread is the most even that there is.
fn relieve(seats: &mut [Seat<'_>]) -> bool {
    let mut held = BTreeMap::<_, Vec<_>>::new();
    seats
        .iter()
        .enumerate()
        .for_each(|(at, seat)| held.entry(host(seat.master)).or_default().push(at));
    let load = |host| held.get(host).map_or(0, Vec::len);
    let mut hosts = Vec::from_iter(held.keys().copied());
    hosts.sort_by_key(|&host| std::cmp::Reverse(load(host)));
    for start in hosts {
        let (mut reached_by, mut next) = (BTreeMap::new(), VecDeque::from([start]));
        while let Some(mut at) = next.pop_front() {
            if load(at) + 2 <= load(start) {
                while let Some(&(seat, replica)) = reached_by.get(at) {
                    let seat: &mut Seat<'_> = &mut seats[seat];
                    at = host(std::mem::replace(&mut seat.master, replica));
                }
                return true;
            }
            for &seat in held.get(at).into_iter().flatten() {
                for &replica in &seats[seat].candidates {
                    if host(replica) != start && !reached_by.contains_key(host(replica)) {
                        reached_by.insert(host(replica), (seat, replica));
                        next.push_back(host(replica));
                    }
                }
            }
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each word is a group, and each letter a host: the master's first, a capital if out of sync.
    fn planned(groups: &str) -> String {
        let replica = |(id, host): (usize, char)| ReplicaOverview {
            address: format!("{}:1", host.to_ascii_lowercase()),
            id: id as u64,
            is_master: id == 0,
            is_up: true,
            in_sync: Some(host.is_lowercase()),
            ..ReplicaOverview::default()
        };
        let groups = groups.split(' ').enumerate().map(|(number, hosts)| GroupOverview {
            cluster: "c".into(),
            broker_name: number.to_string(),
            epoch: Some(1),
            replicas: hosts.chars().enumerate().map(replica).collect(),
        });
        let switches = plan(&Vec::from_iter(groups), None).into_iter();
        Vec::from_iter(switches.map(|it| format!("{}{}", it.broker_name, &it.to[..1]))).join(" ")
    }

    #[test]
    fn masters_end_up_as_even_as_the_replicas_in_sync_allow() {
        assert_eq!(planned("abc abc abc"), "0b 1c");
        assert_eq!(planned("ab ab ba"), "");
        assert_eq!(planned("aB aB ab"), "2b");
        assert_eq!(planned("a ab bc"), "1b 2c");
    }
}
