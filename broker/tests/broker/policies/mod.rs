//! What the catalog has brokers do.

mod catalog;
pub mod lifetimes;
mod limits;

use apogee_remoting::{
    json,
    protocol::{
        catalog::{CatalogView, ChangeCatalog, EntryChange},
        code,
        offsets::{GetQueueEnd, Offset},
        pull::Pull,
        send::SendMessage,
        stats::{GetGroupStats, GroupStats},
        status,
    },
};

use crate::fixture::*;

/// A broker with a fixed role, which uses the controller for its catalog alone.
pub const FIXED: (&str, &str) = ("enableControllerMode", "false");

fn start(keys: &[(&str, &str)]) -> (Cluster, Replica) {
    let cluster = Cluster::start(1);
    let master = cluster.master(&[&[FIXED], keys].concat());
    (cluster, master)
}

impl Wire {
    #[track_caller]
    pub fn catalog(&mut self) -> CatalogView {
        eventually(|| Some(self.call(code::GET_CATALOG, &(), &[])).filter(|it| it.code == 0)).json()
    }

    pub fn try_change(&mut self, entries: &[(&str, Option<&str>)]) -> Reply {
        let present = self.catalog().entries;
        let changes = entries.iter().map(|&(key, after)| EntryChange {
            key: key.into(),
            before: present.get(key).cloned(),
            after: after.map(Into::into),
        });
        let request = ChangeCatalog { changes: changes.collect(), dry_run: false };
        self.call(code::CHANGE_CATALOG, &(), &json::to_vec(&request))
    }

    #[track_caller]
    pub fn change(&mut self, entries: &[(&str, Option<&str>)]) {
        let is_final = |reply: &Reply| reply.code != status::UNAVAILABLE;
        eventually(|| Some(self.try_change(entries)).filter(is_final)).ok();
    }

    /// Of [`TOPIC`]. `keys` are `key=value`, separated by spaces. An empty value removes its key.
    #[track_caller]
    pub fn set_policy(&mut self, keys: &str) {
        let pairs = keys.split(' ').map(|pair| pair.split_once('=').unwrap());
        let pairs =
            Vec::from_iter(pairs.map(|(key, value)| (format!("topic {TOPIC} {key}"), value)));
        self.change(&Vec::from_iter(
            pairs.iter().map(|(key, it)| (&**key, Some(*it).filter(|it| !it.is_empty()))),
        ));
    }

    #[track_caller]
    fn group_stats(&mut self) -> GroupStats {
        let request =
            GetGroupStats { group: GROUP.parse().unwrap(), topic: None, topic_list: None };
        self.call(code::GET_GROUP_STATS, &request, &[]).json()
    }

    #[track_caller]
    pub fn min_offset(&mut self) -> u64 {
        let request = GetQueueEnd { topic: TOPIC.parse().unwrap(), queue: Default::default() };
        self.call(code::GET_MIN_OFFSET, &request, &[]).header::<Offset>().offset.0
    }

    /// The size of a record with this body, in a topic with a name as long as [`TOPIC`].
    #[track_caller]
    pub fn record_len(&mut self, body: &[u8]) -> usize {
        self.send(&SendMessage { topic: "sample", ..message() }, body).ok();
        self.pull(&Pull { topic: "sample", ..pull(0) }).ok().body.len()
    }
}
