//! Keeping the catalog, and what namespaces may create.

use apogee_common::{Permission, TopicSettings};
use apogee_remoting::protocol::topics::UpdateTopic;

use super::*;

const SHOP: [(&str, Option<&str>); 2] =
    [("tenant acme", Some("")), ("namespace shop", Some("acme"))];

fn send_to(wire: &mut Wire, topic: &str) -> Reply {
    wire.send(&SendMessage { topic, ..message() }, "")
}

fn create(wire: &mut Wire, topic: &str) -> Reply {
    let settings = TopicSettings::new(1, Permission::READ_WRITE);
    wire.call(code::UPDATE_TOPIC, &UpdateTopic::new(topic.parse().unwrap(), &settings), &[])
}

#[test]
fn a_broker_without_a_controller_says_that_it_has_no_catalog() {
    let fixture = Fixture::start();
    fixture
        .connect()
        .call(code::GET_CATALOG, &(), &[])
        .refused(status::UNSUPPORTED, "controllerAddr");
}

#[test]
fn a_change_is_checked_whole_and_against_what_it_replaces() {
    let (_cluster, master) = start(&[]);
    let mut wire = master.connect();
    let before = wire.catalog().entries;
    for (entry, cause) in [
        (("namespace shop", Some("nobody")), "no tenant nobody"),
        (("namespace default", None), "always exist"),
        (("topic orders ttl", Some("soon")), "expected a time"),
        (("topic orders ttl", Some("24h")), "malformed"),
        (("galaxy far", Some("")), "malformed"),
        (("schema orders 002", Some("json {}")), "malformed"),
        (("schema orders 001", Some("avro {}")), "not valid as avro"),
    ] {
        wire.try_change(&[SHOP[0], entry]).refused(status::INVALID_PARAMETER, cause);
    }
    let stale =
        EntryChange { key: "topic orders ttl".into(), before: Some("1d".into()), after: None };
    let request = json::to_vec(&ChangeCatalog { changes: vec![stale], dry_run: false });
    assert_eq!(wire.call(code::CHANGE_CATALOG, &(), &request).code, status::OUTDATED);
    assert_eq!(wire.catalog().entries, before);
}

#[test]
fn policies_outlast_the_controllers_leader_and_hold_without_any() {
    let mut cluster = Cluster::start(3);
    let mut master = cluster.master(&[FIXED]);
    let other = cluster.master(&[FIXED, ("brokerName", "broker-b")]);
    master.connect().change(&SHOP);
    cluster.crash_controller(cluster.leader());
    other.connect().change(&[("namespace shop autoCreateGroup", Some("false"))]);
    let mut groups = (0..).map(|n| format!("shop%g{n}"));
    let mut is_closed = |it: &Replica| {
        it.connect().pull(&Pull { group: &groups.next().unwrap(), ..pull(0) }).code
            == status::NO_GROUP
    };
    until(|| is_closed(&master));
    master.connect().catalog();
    (0..3).for_each(|node| cluster.crash_controller(node));
    master.restart();
    assert!(is_closed(&master) && master.connect().catalog().stale.is_some());
    assert_eq!(
        master.connect().try_change(&[("tenant other", Some(""))]).code,
        status::UNAVAILABLE
    );
}

#[test]
fn a_namespace_decides_on_auto_creation_whatever_the_broker_says() {
    let off = [("autoCreateTopicEnable", "false"), ("autoCreateSubscriptionGroup", "false")];
    let (_cluster, master) = start(&off);
    let mut wire = master.connect();
    let on = ["namespace shop autoCreateTopic", "namespace shop autoCreateGroup"]
        .map(|it| (it, Some("true")));
    wire.change(&[SHOP, on].concat());
    send_to(&mut wire, "shop%new").ok();
    wire.pull(&Pull { group: "shop%new", topic: "shop%new", ..pull(0) }).ok();
    assert_eq!(
        [send_to(&mut wire, "new").code, wire.pull(&pull(0)).code],
        [status::NO_TOPIC, status::NO_GROUP]
    );

    wire.change(&[("tenant acme allowedClusters", Some("west"))]);
    create(&mut wire, "shop%other").refused(status::NO_PERMISSION, "allowedClusters");
    send_to(&mut wire, "shop%new").ok();
}

#[test]
fn max_topics_counts_each_topic_of_the_cluster_once() {
    let (cluster, master) = start(&[]);
    let other = cluster.master(&[FIXED, ("brokerName", "broker-b")]);
    let (mut a, mut b) = (master.connect(), other.connect());
    a.change(&[SHOP[0], SHOP[1], ("namespace shop maxTopics", Some("2"))]);
    b.catalog();
    create(&mut a, "shop%first").ok();
    create(&mut b, "shop%second").ok();
    create(&mut a, "shop%third").refused(status::NO_PERMISSION, "maxTopics, 2");
    send_to(&mut a, "shop%third").refused(status::NO_PERMISSION, "maxTopics, 2");
    send_to(&mut a, "shop%second").ok();
    create(&mut a, "%RETRY%shop%g").refused(status::NO_PERMISSION, "maxTopics, 2");
    a.pull(&Pull { group: "shop%g", topic: "shop%first", ..pull(0) });
    create(&mut a, "%RETRY%shop%g").ok();
    a.delete_topic("shop%first").ok();
    until(|| send_to(&mut b, "shop%third").code == status::SUCCESS);
}
