//! The backlog of a link, and the limits on both sides.

use super::*;
use crate::policies::lifetimes::expire_log;

#[test]
fn a_backlog_outlives_the_log_and_retention_and_goes_once_it_is_copied() {
    for policy in ["", "retentionTime=0s"] {
        let [mut east, mut west] =
            [Region::start("east", 1, &SHORT_RETENTION), Region::start("west", 0, &[])];
        west.broker.stop();
        east.copy_to(&[&west], policy);
        east.connect().store_numbers(0, 200);
        crate::timers::schedule(&mut east.connect(), "timer", 1);
        east.connect().pull(&long_poll(200)).ok();
        expire_log(&[&east.broker]);
        east.broker.restart();
        let figures = east.connect().figures();
        assert!(
            !figures.connected
                && figures.replication_backlog > 200
                && figures.replication_delay_in_seconds > 0.0
        );
        west.broker.start();
        east.connect().await_copied();
        until(|| west.connect().max_offset() == 201);
        let mut all = west.connect().all_in(0);
        all.retain(|it| it != "timer");
        assert_eq!(all, numbers(0..200));
        until(|| std::fs::read_dir(east.broker.root().join("remnants")).unwrap().count() == 0);
    }
}

#[test]
fn a_backlog_counts_toward_the_quota_until_the_link_is_removed_or_it_is_dropped() {
    let [east, mut west] = pair("");
    west.broker.stop();
    let mut wire = east.connect();
    let quota = 3 * wire.record_len(b"0");
    wire.set_policy(&format!("backlogQuota={quota}B"));
    let send = |wire: &mut Wire, n: usize| wire.send(&message(), n.to_string());
    (0..3).for_each(|n| drop(send(&mut wire, n).ok()));
    send(&mut wire, 3).refused(status::UNAVAILABLE, "the link to cluster west has");
    wire.set_policy("replicationClusters=none");
    send(&mut wire, 3).ok();
    wire.set_policy("replicationClusters=west backlogPolicy=consumer_backlog_eviction");
    send(&mut wire, 4).ok();
    until(|| wire.figures().replication_backlog == 3);
    assert!(wire.figures().msg_rate_expired > 0.0);
    west.broker.start();
    wire.await_copied();
    assert_eq!((wire.all_in(0), west.connect().all_in(0)), (numbers(0..5), numbers(2..5)));

    west.broker.stop();
    wire.set_policy("ttl=1ms");
    send(&mut wire, 5).ok();
    until(|| wire.figures().replication_backlog == 0);
}

/// The second Geo row of the failure cases.
#[test]
fn a_link_that_a_full_quota_has_stopped_drains_once_that_is_lifted() {
    let [east, west] = pair("replicatorRate=2000/s");
    let (mut wire, mut there) = (east.connect(), west.connect());
    there.commit(0, 0).ok();
    there.set_policy("backlogQuota=4KB");
    wire.store_numbers(0, 1000);
    wire.await_error("backlogQuota");
    assert!((1..30).contains(&there.max_offset()));
    west.door.cut();
    until(|| west.door.has_lost());
    there.set_policy("backlogQuota=");
    west.door.heal();
    wire.await_copied();
    assert_eq!(there.all_in(0), numbers(0..1000));
}

#[test]
fn two_links_that_fill_each_others_quota_do_not_block_each_other() {
    let regions = [Region::start("east", 1, &[]), Region::start("west", 1, &[])];
    regions.iter().for_each(|it| it.connect().store_numbers(0, 100));
    regions.iter().for_each(|it| it.door.cut());
    regions[0].copy_to(&[&regions[1]], "backlogQuota=1KB");
    regions[1].copy_to(&[&regions[0]], "backlogQuota=1KB");
    regions.iter().for_each(|it| it.door.heal());
    until(|| regions.iter().all(|it| it.connect().max_offset() == 200));
}

#[test]
fn a_link_says_what_is_wrong_with_its_remote() {
    let [east, west] = [Region::start("east", 1, &[]), Region::start("west", 0, &[])];
    let mut wire = east.connect();
    wire.copy_to(&[("north", &west.cluster)], "");
    wire.await_error("no cluster called north, only: west");
    wire.try_change(&[("remote east", Some("127.0.0.1:1"))])
        .refused(status::INVALID_PARAMETER, "name of this cluster");
    wire.change(&[
        ("remote north accessKey", Some("copier")),
        ("remote north secretKey", Some("hush-hush")),
    ]);
    assert_eq!(wire.catalog().entries["remote north secretKey"], "(hidden)");
    wire.change(&[
        ("tenant acme", Some("")),
        ("tenant acme allowedClusters", Some("east")),
        ("namespace shop", Some("acme")),
    ]);
    wire.try_change(&[("namespace shop replicationClusters", Some("north"))])
        .refused(status::INVALID_PARAMETER, "allowedClusters");
    let reply = wire.pull(&Pull { group: "apogee_sys_link|north", ..pull(0) });
    reply.refused(status::NO_GROUP, "reserved");
}

#[test]
fn nothing_is_copied_into_the_namespace_of_another_tenant() {
    let [east, west] = pair("");
    let (mut wire, mut there) = (east.connect(), west.connect());
    there.change(&[("tenant bank", Some("")), ("namespace pay", Some("bank"))]);
    wire.change(&[
        ("tenant acme", Some("")),
        ("namespace pay", Some("acme")),
        ("namespace pay replicationClusters", Some("west")),
    ]);
    wire.send(&SendMessage { topic: "pay%orders", ..message() }, "forged").ok();
    wire.await_error("belongs to the tenant bank");
    assert_eq!(there.pull(&Pull { topic: "pay%orders", ..pull(0) }).code, status::NO_TOPIC);
}
