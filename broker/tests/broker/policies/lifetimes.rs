//! TTL, retention and the archive.

use std::{fs, path::Path};

use apogee_common::Timestamp;
use apogee_remoting::protocol::{
    offsets::{Boundary, SearchOffset},
    orphans::Orphans,
    pop::Pop,
    resources::Resources,
    retries::SendBack,
    send::Sent,
};

use super::*;
use crate::retries::{back, send_back};

pub fn await_age(millis: u64) {
    let since = Timestamp::now();
    until(|| Timestamp::now() - since > millis);
}

#[test]
fn an_expired_message_reaches_no_consumer_and_is_counted_once() {
    let (_cluster, master) = start(&[]);
    let mut wire = master.connect();
    wire.store(&["done", "old", "older"]);
    wire.commit(0, 1).ok();
    await_age(200);
    wire.set_policy("ttl=200ms");
    assert_eq!(wire.pull(&pull(1)).outcome(), (status::PULL_NOTHING_NEW, 3));
    assert_eq!(
        wire.pull(&Pull { group: "newcomer", ..pull(0) }).outcome(),
        (status::PULL_NOTHING_NEW, 3)
    );
    assert!(wire.pop(&Pop { group: "popper", ..pop() }).is_empty());
    assert_eq!(wire.pull(&Pull { group: "TOOLS_CONSUMER", ..pull(0) }).ok().bodies().len(), 3);

    wire.store(&["unasked"]);
    until(|| wire.committed(0) == Some(4));
    wire.commit(0, 1).ok();
    wire.pull(&pull(1));
    assert_eq!((wire.group_stats().expired, wire.lag()), (3, 0));
}

#[test]
fn ttl_and_retention_count_from_the_due_time() {
    let (_cluster, master) = start(&[]);
    let mut wire = master.connect();
    wire.set_policy("ttl=1500ms retentionTime=1500ms");
    wire.send_with(&[("TIMER_DELAY_MS", "2200")], "due").ok();
    assert_eq!(wire.pull(&long_poll(0)).ok().bodies(), ["due"]);
}

#[test]
fn retention_spares_what_a_group_needs_until_the_ttl() {
    let (_cluster, master) = start(&[]);
    let mut wire = master.connect();
    wire.store_numbers(0, 10);
    wire.commit(0, 4).ok();
    wire.set_policy("retentionTime=0s");
    until(|| wire.min_offset() > 0);
    assert_eq!((wire.min_offset(), wire.pull(&pull(4)).ok().bodies().len()), (4, 6));
    wire.set_policy("ttl=1ms");
    until(|| wire.min_offset() == 10);
}

#[test]
fn retention_by_size_keeps_the_newest_of_all_queues() {
    let (_cluster, master) = start(&[]);
    let mut wire = master.connect();
    let bytes = 7 * wire.record_len(b"x");
    (0..20).for_each(|n| drop(wire.send(&SendMessage { queue: n % 2, ..message() }, "x").ok()));
    wire.set_policy(&format!("retentionSize={bytes}B"));
    until(|| wire.min_offset() > 0);
    assert_eq!(wire.min_offset(), 7);
}

fn files_in(folder: &Path) -> usize {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|it| if it.path().is_dir() { files_in(&it.path()) } else { 1 }).sum()
}

/// Sends until the segments that hold the messages so far are gone on all these replicas.
pub fn expire_log(replicas: &[&Replica]) {
    let (end, mut wire) = (replicas[0].log_end().0, replicas[0].connect());
    (0..8).for_each(|_| {
        drop(wire.send(&SendMessage { topic: "filler", ..message() }, [0; 20_000]).ok())
    });
    until(|| {
        replicas.iter().all(|it| it.segments().keys().next().is_some_and(|&first| first >= end))
    });
}

#[test]
fn every_replica_serves_the_archive_by_offset_and_by_time_and_empties_it() {
    let cluster = Cluster::start(1);
    let archive = cluster.path("archive");
    let keys = [
        &SHORT_RETENTION[..],
        &[("archiveUrl", archive.to_str().unwrap()), ("slaveReadEnable", "true")],
    ]
    .concat();
    let [mut master, slave] = cluster.group(&keys);
    let mut wire = master.connect();
    wire.set_policy("retentionTime=30d");
    slave.connect().catalog();
    wire.store_numbers(0, 100);
    await_age(2);
    let between = Timestamp::now();
    (0..300).for_each(|n| drop(wire.send(&message(), format!("{n:0>500}")).ok()));
    let all = master.bodies();
    expire_log(&[&master, &slave]);
    let seeded = cluster.replica(&keys).started();
    cluster.await_set(&[&master, &slave, &seeded]);
    master.crash();
    for replica in [&slave, &seeded] {
        let is_body = |it: fs::DirEntry| it.path().extension().is_none();
        until(|| !fs::read_dir(replica.root().join("remnants")).unwrap().flatten().any(is_body));
        assert_eq!(replica.bodies(), all);
    }
    cluster.await_set(&[&slave, &seeded]);
    let (mut wire, topic, millis) = (slave.connect(), TOPIC.parse().unwrap(), between.0 as i64);
    let search =
        SearchOffset { topic, queue: Default::default(), millis, boundary: Boundary::Lower };
    assert_eq!(wire.call(code::SEARCH_OFFSET, &search, &[]).header::<Offset>().offset.0, 100);

    master.start();
    wire.set_policy("retentionTime=1ms");
    until(|| files_in(&archive) == 0);
}

#[test]
fn without_its_archive_a_broker_keeps_the_remnants_and_says_so() {
    let cluster = Cluster::start(1);
    let archive = cluster.path("archive");
    fs::write(&archive, "not a folder").unwrap();
    let master = cluster
        .master(&[&SHORT_RETENTION[..], &[("archiveUrl", archive.to_str().unwrap())]].concat());
    let mut wire = master.connect();
    wire.set_policy("retentionTime=unlimited");
    wire.store(&["kept"]);
    expire_log(&[&master]);
    let mut trouble =
        || wire.call(code::GET_RESOURCES, &(), &[]).json::<Resources>().archive_trouble;
    until(|| trouble().is_some());
    assert_eq!(master.bodies(), ["kept"]);
    fs::remove_file(&archive).unwrap();
    until(|| trouble().is_none() && files_in(&archive) == 1);
}

/// The Catalog row of the failure cases.
#[test]
fn policies_that_change_during_restarts_delete_nothing() {
    let (mut cluster, mut master) = start(&SHORT_RETENTION);
    let (tenant, namespace) = (("tenant acme", Some("")), ("namespace shop", Some("acme")));
    master.connect().change(&[tenant, namespace, ("namespace shop retentionTime", Some("1d"))]);
    let (own, mut sent) = (SendMessage { topic: "shop%orders", ..message() }, Vec::new());
    for round in 0..6 {
        let (mut wire, time) = (master.connect(), format!("{}d", round + 2));
        wire.send(&own, &time).ok();
        let clusters = Some(["DefaultCluster", "elsewhere"][round % 2]);
        wire.change(&[
            ("namespace shop retentionTime", Some(&time)),
            ("tenant acme allowedClusters", clusters),
        ]);
        sent.push(time);
        (0..4).for_each(|_| drop(wire.send(&message(), [0; 20_000]).ok()));
        master.crash();
        cluster.crash_controller(0);
        match round % 3 {
            0 => fs::remove_file(master.root().join("catalog.json")).unwrap(),
            1 => fs::remove_dir_all(cluster.path("controller")).unwrap(),
            _ => {}
        }
        master.start();
        await_age(50);
        cluster.start_controller(0);
    }
    expire_log(&[&master]);
    assert_eq!(master.connect().pull(&Pull { topic: own.topic, ..pull(0) }).ok().bodies(), sent);
}

#[test]
fn a_slave_keeps_what_its_master_does_without_a_catalog_of_its_own() {
    let (cluster, master) = start(&SHORT_RETENTION);
    let keys =
        [&SHORT_RETENTION[..], &[FIXED, ("controllerAddr", ""), ("slaveReadEnable", "true")]];
    let (slave, mut wire) = (cluster.slave(1, &keys.concat()).started(), master.connect());
    wire.set_policy("retentionTime=0s");
    wire.commit(0, 0).ok();
    wire.store(&["done", "kept"]);
    wire.commit(0, 1).ok();
    until(|| wire.min_offset() == 1);
    until(|| master.status().slaves.len() == 1 && slave.status().link.log_end == master.log_end());
    expire_log(&[&master, &slave]);
    until(|| slave.connect().min_offset() == 1);
    assert_eq!(slave.connect().pull(&pull(1)).ok().bodies(), ["kept"]);
}

#[test]
fn what_has_outlived_the_log_survives_a_policy_that_is_lifted_or_briefly_missing() {
    let (_cluster, master) = start(&SHORT_RETENTION);
    let mut wire = master.connect();
    wire.change(&[("namespace default retentionSize", Some("1GiB"))]);
    wire.store(&["kept"]);
    wire.change(&[("topic filler retentionTime", Some("0s"))]);
    wire.set_policy("retentionSize=unlimited");
    expire_log(&[&master]);
    wire.change(&[("namespace default retentionSize", None)]);
    wire.set_policy("retentionSize=");
    expire_log(&[&master]);
    wire.set_policy("retentionTime=1d");
    assert_eq!(master.bodies(), ["kept"]);
}

#[test]
fn a_namespaces_short_limits_take_no_retry_or_dead_letter() {
    let (_cluster, master) = start(&[("messageDelayLevel", "1s")]);
    let mut wire = master.connect();
    wire.change(&[
        ("namespace default retentionTime", Some("0s")),
        ("namespace default ttl", Some("1ms")),
    ]);
    wire.set_policy("ttl=unlimited");
    wire.commit(0, 0).ok();
    for delay_level in [-1, 1] {
        let offset = wire.send(&message(), "failed").header::<Sent>().id.offset;
        send_back(&mut wire, &SendBack { delay_level, ..back(offset) }).ok();
    }
    let retry = Pull { topic: "%RETRY%billing", ..long_poll(0) };
    wire.pull(&retry).ok();
    wire.commit(0, 2).ok();
    until(|| wire.min_offset() == 2);
    assert_eq!(wire.pull(&retry).ok().bodies(), ["failed"]);
    assert_eq!(wire.dead_letters(&all_dead_letters()).total, 1);
    assert_eq!(wire.replay(&all_dead_letters()), 1);
    let orphans: Orphans = wire.call(code::FIND_ORPHANS, &(), &[]).json();
    assert_eq!(orphans.found, []);
}
