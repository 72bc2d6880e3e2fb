//! Delayed messages, which travel when they are scheduled.

use apogee_common::Timestamp;
use apogee_remoting::protocol::{timers::Rescheduled, transactions::Verdict};

use super::*;
use crate::{
    policies::lifetimes::{await_age, expire_log},
    timers::{list, recall, reschedule, schedule},
    transactions::{end, prepare},
};

const HOUR: u64 = 3_600_000;

#[test]
fn a_timer_fires_once_in_each_cluster_and_a_recall_or_a_new_time_follows_it() {
    let [east, west] = pair("");
    west.copy_to(&[&east], "");
    let (mut wire, mut there) = (east.connect(), west.connect());
    let [recalled, moved] = ["r", "m"].map(|name| schedule(&mut wire, name, HOUR));
    let half = prepare(&mut wire, "t", &[("TIMER_DELAY_SEC", "7200"), ("KEYS", "t")]);
    end(&mut wire, half, Verdict::Commit).ok();
    wire.await_copied();
    assert_eq!(list(&mut there, None, 9), (3, "rmt".into()));
    recall(&mut wire, &recalled).ok();
    let moved =
        reschedule(&mut wire, &moved, Timestamp::now() + 3 * HOUR).header::<Rescheduled>().handle;
    wire.await_copied();
    assert_eq!(list(&mut there, None, 9), (2, "tm".into()));
    assert_eq!(list(&mut wire, Some("m"), 9), (1, "m".into()));
    reschedule(&mut wire, &moved, Timestamp::now() + 50).ok();
    for wire in [&mut wire, &mut there] {
        wire.pull(&long_poll(0)).ok();
        wire.await_copied();
    }
    assert_eq!([wire.all_in(0), there.all_in(0)], [["m"], ["m"]]);
}

#[test]
fn what_was_recalled_during_an_outage_never_fires_there() {
    let [mut east, mut west] = pair("");
    west.broker.stop();
    let mut wire = east.connect();
    let recalled = schedule(&mut wire, "recalled", 1000);
    recall(&mut wire, &recalled).ok();
    schedule(&mut wire, "kept", 1000);
    wire.pull(&long_poll(0)).ok();
    // So that the two cannot come in one batch.
    wire.set_policy("replicatorRate=5/s");
    east.broker.restart();
    west.broker.start();
    east.connect().await_copied();
    west.connect().pull(&long_poll(0)).ok();
    assert_eq!(west.connect().all_in(0), ["kept"]);
}

#[test]
fn a_timer_that_the_link_never_saw_travels_when_it_fires() {
    let [east, west] =
        [Region::start("east", 1, &SHORT_RETENTION), Region::start("west", 0, &SHORT_RETENTION)];
    let mut wire = east.connect();
    let before = schedule(&mut wire, "before", HOUR);
    east.copy_to(&[&west], "");
    let [old, _] =
        [("old", HOUR), ("sent", 4000)].map(|(name, millis)| schedule(&mut wire, name, millis));
    wire.await_copied();
    wire.set_policy("replicationClusters=none");
    schedule(&mut wire, "between", 4000);
    await_age(1);
    expire_log(&[&east.broker]);
    expire_log(&[&west.broker]);
    east.copy_to(&[&west], "");
    recall(&mut wire, &old).ok();
    reschedule(&mut wire, &before, Timestamp::now()).ok();
    until(|| list(&mut wire, None, 0).0 == 0);
    wire.await_copied();
    until(|| list(&mut west.connect(), None, 0).0 == 0);
    let mut all = west.connect().all_in(0);
    all.sort();
    assert_eq!(all, ["before", "between", "sent"]);
}

#[test]
fn a_ttl_or_an_eviction_takes_fired_timers_from_a_link_and_leaves_it_the_pending() {
    for policy in ["ttl=1ms", "backlogQuota=1ms backlogPolicy=consumer_backlog_eviction"] {
        let [east, mut west] = pair("");
        west.broker.stop();
        let mut wire = east.connect();
        for (name, millis) in [("a", 1), ("p", HOUR), ("b", 1)] {
            schedule(&mut wire, name, millis);
        }
        until(|| wire.max_offset() == 2);
        wire.set_policy(policy);
        until(|| wire.figures().replication_backlog == 2);
        west.broker.start();
        wire.await_copied();
        let mut there = west.connect();
        assert_eq!((list(&mut there, None, 9), there.max_offset()), ((1, "p".into()), 0));
    }
}

#[test]
fn a_recall_finds_its_timer_on_a_broker_that_takes_no_more_copies() {
    let [east, west] = pair("");
    let mut wire = east.connect();
    let [recalled, moved, _] = ["r", "m", "k"].map(|name| schedule(&mut wire, name, HOUR));
    wire.await_copied();
    let keys = [FIXED, ("brokerClusterName", "west"), ("brokerName", "broker-b")];
    let other = west.cluster.replica(&keys).started();
    west.connect().set_config("brokerPermission=4").ok();
    recall(&mut wire, &recalled).ok();
    reschedule(&mut wire, &moved, Timestamp::now() + 2 * HOUR).ok();
    wire.await_copied();
    assert_eq!(list(&mut west.connect(), None, 9), (1, "k".into()));
    assert_eq!(list(&mut other.connect(), None, 9), (1, "m".into()));
}

#[test]
fn a_remote_that_has_lost_a_timer_gets_it_when_it_fires() {
    let [east, mut west] =
        [Region::start("east", 1, &SHORT_RETENTION), Region::start("west", 0, &[])];
    east.copy_to(&[&west], "");
    let mut wire = east.connect();
    let handle = schedule(&mut wire, "pending", HOUR);
    schedule(&mut wire, "soon", 3000);
    wire.await_copied();
    expire_log(&[&east.broker]);
    west.broker.stop();
    std::fs::remove_dir_all(west.broker.root()).unwrap();
    reschedule(&mut wire, &handle, Timestamp::now()).ok();
    until(|| wire.max_offset() == 2);
    west.broker.start();
    wire.await_copied();
    until(|| west.connect().max_offset() == 2);
}

#[test]
fn a_full_quota_there_holds_up_no_recall_and_starves_no_queue() {
    let [east, west] = pair("");
    let (mut wire, mut there) = (east.connect(), west.connect());
    let handle = schedule(&mut wire, "r", HOUR);
    wire.await_copied();
    there.commit(0, 0).ok();
    there.set_policy("backlogQuota=1B");
    wire.store_numbers(0, 1000);
    wire.send(&SendMessage { queue: 1, ..message() }, "other").ok();
    wire.await_error("backlogQuota");
    recall(&mut wire, &handle).ok();
    until(|| list(&mut there, None, 0).0 == 0);
    until(|| {
        let end = there.max_offset();
        there.commit(0, end as i64).ok();
        !there.all_in(1).is_empty()
    });
    assert!(there.max_offset() < 1000);
}
