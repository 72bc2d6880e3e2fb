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
