//! Founding a group, and changing its nodes.

use std::time::Duration;

use apogee_remoting::{
    client::Connection,
    json,
    protocol::{
        code,
        controller::InSyncSets,
        roster::{Report, View},
        status,
    },
};
use futures_util::future::join_all;
use redb::{Database, ReadableDatabase, ReadableTableMetadata, TableDefinition};
use tokio::time::timeout;

use crate::{
    broker::{Broker, report},
    electing::view,
    fixture::{Nodes, PATIENCE, assert_refused, call, until},
};

const ALL: [usize; 3] = [0, 1, 2];

/// Longer than a founding or an election takes.
async fn assert_no_leader(nodes: &Nodes) {
    assert!(timeout(Duration::from_millis(2500), nodes.leader()).await.is_err());
}

#[tokio::test]
async fn a_group_is_founded_once_all_of_its_nodes_run() {
    let mut nodes = Nodes::new();
    nodes.start(0, &ALL).await;
    nodes.start(2, &ALL).await;
    assert_no_leader(&nodes).await;
    let response = call(&nodes.addresses[0], code::GET_IN_SYNC_SETS, &(), b"[]").await;
    assert_refused(response, status::NOT_LEADER, "n0 has not joined");
    nodes.start(1, &ALL).await;
    let leader = nodes.leader().await;
    let follower = (leader + 1) % 3;
    let metadata = until("the follower knows the leader", async || {
        Some(nodes.metadata(follower).await).filter(|it| it.leader_id.is_some())
    });
    let metadata = metadata.await;
    assert_eq!((metadata.is_leader, metadata.peers), (false, nodes.peers(&ALL).replace('-', ":")));
    assert_eq!(metadata.leader_address.as_ref(), Some(&nodes.addresses[leader]));
    let response = call(&nodes.addresses[follower], code::GET_IN_SYNC_SETS, &(), b"[]").await;
    assert_refused(response, status::NOT_LEADER, &format!("n{leader}-{}", nodes.addresses[leader]));
    assert_eq!(view(&nodes.addresses[follower], report("a", 1)).await.advice, None);
}

#[tokio::test]
async fn a_node_that_lost_its_disk_has_no_vote_until_it_is_taken_in() {
    let mut nodes = Nodes::of(&ALL).await;
    let [first, second] = Broker::group(&nodes).await;
    // With the vote of the empty 0, node 1 or 2 could lead without what only 0 and the other held.
    nodes.wipe(0);
    nodes.crash(1);
    nodes.crash(2);
    nodes.start(0, &ALL).await;
    nodes.start(2, &ALL).await;
    assert_no_leader(&nodes).await;

    nodes.start(1, &ALL).await;
    assert_eq!(nodes.set_peers(&ALL).await.code, status::SUCCESS);
    nodes.crash(1);
    drop(first);
    assert_eq!(second.crowned().await.replicas.len(), 2);
}

#[tokio::test]
async fn empty_nodes_found_no_second_group_though_they_are_a_majority() {
    let mut nodes = Nodes::of(&ALL).await;
    let _brokers: [_; 1] = Broker::group(&nodes).await;
    nodes.crash(2);
    nodes.wipe(0);
    nodes.wipe(1);
    nodes.start(0, &ALL).await;
    nodes.start(1, &ALL).await;
    assert_no_leader(&nodes).await;
}

#[tokio::test]
async fn the_leader_is_replaced_by_a_node_with_another_name() {
    let mut nodes = Nodes::of(&ALL).await;
    let [first, second] = Broker::group(&nodes).await;
    let old = nodes.leader().await;
    let new: Vec<_> = (0..4).filter(|&node| node != old).collect();
    assert_refused(nodes.set_peers(&new).await, status::SYSTEM_ERROR, "cannot add n3-");
    nodes.start(3, &[3]).await;
    until("it founds its own group", async || nodes.metadata(3).await.leader_id).await;
    assert_refused(nodes.set_peers(&new).await, status::SYSTEM_ERROR, "state of another group");

    nodes.wipe(3);
    nodes.start(3, &new).await;
    assert_eq!(nodes.set_peers(&new).await.code, status::SUCCESS);
    until("it steps down", async || (!nodes.metadata(old).await.is_leader).then_some(())).await;
    nodes.crash(old);
    assert_eq!(nodes.set_peers(&new).await.code, status::SUCCESS);
    assert_eq!(
        nodes.metadata(nodes.leader().await).await.peers,
        nodes.peers(&new).replace('-', ":")
    );
    nodes.crash(new[0]);
    drop(first);
    assert_eq!(second.crowned().await.epoch, 2);
}

#[tokio::test]
async fn a_group_whose_addresses_have_all_changed_finds_itself() {
    let mut nodes = Nodes::of(&ALL).await;
    drop(Broker::group::<1>(&nodes).await);
    ALL.into_iter().for_each(|node| nodes.crash(node));
    nodes.addresses.rotate_left(1);
    for node in ALL {
        nodes.start(node, &ALL).await;
    }
    assert_eq!(nodes.set_peers(&ALL).await.code, status::SUCCESS);
    assert_eq!(
        nodes.metadata(nodes.leader().await).await.peers,
        nodes.peers(&ALL).replace('-', ":")
    );
    assert_eq!(nodes.in_sync_set().await.master_id, Some(1));
}

#[tokio::test]
async fn a_lone_node_purges_its_log_and_grows_to_three_through_a_snapshot() {
    let mut nodes = Nodes::of(&[0]).await;
    // Long names make the snapshot need several parts.
    let names: Vec<_> = (0..700).map(|number| format!("{number:0>127}")).collect();
    nodes.leader().await;
    let connection = Connection::open(&nodes.addresses[0], PATIENCE).await.unwrap();
    let enrol = async |name: &String| {
        let mut report = Report { timeout_millis: 60_000, wait_millis: 10_000, ..report(name, 1) };
        report.replica.ha_address = "h".repeat(250);
        loop {
            let body = json::to_vec(&report);
            let response = connection.call(code::REPORT, &(), &body, PATIENCE).await.unwrap();
            match response.json().unwrap() {
                View { roster: Some(_), .. } => break,
                View { tag, .. } => report.seen = Some(tag),
            }
        }
    };
    for names in names.chunks(50) {
        join_all(names.iter().map(enrol)).await;
    }
    nodes.crash(0);
    let database = Database::open(nodes.folder(0).join("raft.redb")).unwrap();
    let log = TableDefinition::<u64, &[u8]>::new("log");
    let entries = database.begin_read().unwrap().open_table(log).unwrap().len().unwrap();
    assert!((100..400).contains(&entries), "{entries}");
    drop(database);

    for node in ALL {
        nodes.start(node, &ALL).await;
    }
    assert_eq!(nodes.set_peers(&ALL).await.code, status::SUCCESS);
    nodes.wipe(0);
    for node in [1, 2] {
        nodes.crash(node);
        nodes.start(node, &ALL).await;
    }
    let response = nodes.ask(code::GET_IN_SYNC_SETS, &(), &json::to_vec(&names)).await;
    let groups = response.json::<InSyncSets>().unwrap().groups;
    assert!(groups.keys().eq(&names) && groups.values().all(|set| set.master_id == Some(1)));
}
