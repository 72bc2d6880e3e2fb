//! Each message once and in order, whatever happens to the link and its ends.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use apogee_common::{QueueId, QueueOffset, properties::RESERVED_PREFIX, record::Record};
use apogee_remoting::protocol::{links::OnLink, transactions::Verdict};
use apogee_replicator::wire::{self, Part};
use apogee_store::{Lane, Serial, Stream};

use super::*;
use crate::transactions::{end, prepare};

#[test]
fn a_copy_has_all_that_the_sender_gave_and_its_topic_and_schema_come_first() {
    let [east, west] = [Region::start("east", 2, &[]), Region::start("west", 0, &[])];
    let mut wire = east.connect();
    let pairs = properties(&[("UNIQ_KEY", "U"), ("KEYS", "k"), ("TAGS", "t"), ("own", "ü")]);
    wire.send(&SendMessage { properties: &pairs, flag: 7, queue: 1, ..message() }, "{}").ok();
    wire.change(&[("schema orders 001", Some("json {}"))]);
    east.copy_to(&[&west], "");
    wire.await_copied();
    let request = Pull { queue: QueueId(1), expression: Some("t"), ..pull(0) };
    let [own, copy] = [&east, &west].map(|it| it.connect().pull(&request).ok());
    let given = |record: Record<'_>| {
        let own = record
            .properties
            .filter(|(key, _)| !key.starts_with(RESERVED_PREFIX) && !key.starts_with(b"__CRC"));
        format!(
            "{:?}",
            (record.flag, record.born_at, record.born_host, record.body, Vec::from_iter(own))
        )
    };
    assert_eq!(given(own.records()[0]), given(copy.records()[0]));
    assert_eq!(
        west.connect().call(code::FIND_BY_KEY, &by_key(TOPIC, "k"), &[]).ok().bodies(),
        ["{}"]
    );

    wire.change(&[("schema orders 002", Some("json true"))]);
    wire.store(&["later"]);
    assert_eq!(west.connect().pull(&long_poll(0)).ok().bodies(), ["later"]);
    let entries = west.connect().catalog().entries;
    assert_eq!(
        [&entries["schema orders 001"], &entries["schema orders 002"]],
        ["json {}", "json true"]
    );
}

#[test]
fn a_mesh_of_three_has_each_message_once_everywhere() {
    let all = [("a", 1), ("b", 2), ("c", 1)].map(|(name, queues)| Region::start(name, queues, &[]));
    for region in &all {
        region.copy_to(&Vec::from_iter(all.iter().filter(|it| it.name != region.name)), "");
    }
    let mut wires = all.each_ref().map(Region::connect);
    for n in 0..50 {
        all.iter().zip(&mut wires).for_each(|(it, wire)| wire.store(&[&format!("{}{n}", it.name)]));
    }
    (0..6).for_each(|n| wires[n % 3].await_copied());
    for (wire, origin) in (0..3).flat_map(|n| all.iter().map(move |it| (n, it.name))) {
        let own = wires[wire]
            .all_in(0)
            .into_iter()
            .filter_map(|it| Some(it.strip_prefix(origin)?.to_owned()));
        assert_eq!(Vec::from_iter(own), numbers(0..50));
    }
}

#[test]
fn only_committed_transactions_travel() {
    let [east, west] = pair("");
    let mut wire = east.connect();
    let [_open, undone, done] =
        ["open", "undone", "done"].map(|name| prepare(&mut wire, name, &[]));
    end(&mut wire, undone, Verdict::Rollback).ok();
    end(&mut wire, done, Verdict::Commit).ok();
    wire.await_copied();
    assert_eq!(west.connect().all_in(0), ["done"]);
}

/// The first Geo row of the failure cases.
#[test]
fn batches_after_one_that_failed_are_refused() {
    let (west, mut random) = (Region::start("west", 1, &[]), fastrand::Rng::with_seed(1));
    let east = Region::start("east", 1, &[]);
    east.connect().store(&["0", "1", "2"]);
    let (pulled, mut wire) = (east.connect().pull(&pull(0)), west.connect());
    let link = OnLink {
        topic: TOPIC.parse().unwrap(),
        tenant: "default".parse().unwrap(),
        from: "east".parse().unwrap(),
        to: "west".parse().unwrap(),
    };
    let mut send = |n: u64, is_damaged: bool| {
        let (stream, serial) =
            (Stream { source: 1, queue: QueueId(0), lane: Lane::Messages }, |n| Serial {
                epoch: 1,
                offset: QueueOffset(n),
            });
        let (after, mut record) =
            (n.checked_sub(1).map(serial), pulled.records()[n as usize].bytes.to_vec());
        let at = random.usize(..record.len());
        record[at] ^= u8::from(is_damaged);
        let part = Part {
            stream,
            queue: QueueId(0),
            after,
            last: serial(n),
            records: 1,
            timings: Vec::new(),
        };
        wire.call(code::COPY_MESSAGES, &link, &wire::encode(&vec![part], &record)).code
    };
    let (ok, bad, stale) = (status::SUCCESS, status::INVALID_PARAMETER, status::OUTDATED);
    assert_eq!(
        [send(0, false), send(1, true), send(2, false), send(0, false)],
        [ok, bad, stale, stale]
    );
    assert_eq!([send(1, false), send(2, false), send(2, false)], [ok, ok, stale]);
    assert_eq!(west.connect().all_in(0), numbers(0..3));
}

#[test]
fn lost_requests_lost_replies_and_crashes_repeat_and_lose_nothing() {
    let [mut east, mut west] = pair("");
    let (mut random, mut sent) = (fastrand::Rng::with_seed(8), 0);
    for round in 0..12 {
        let (way, count, limit) =
            ([Way::In, Way::Out][round % 2], AtomicUsize::new(0), random.usize(..600));
        west.door
            .lose(move |own, bytes| own == way && count.fetch_add(bytes.len(), SeqCst) > limit);
        let mut wire = east.connect();
        until(|| {
            wire.store(&[&sent.to_string()]);
            sent += 1;
            west.door.has_lost() && sent % 10 == 0
        });
        west.door.heal();
        for broker in
            [&mut east.broker, &mut west.broker].into_iter().filter(|_| random.u8(..3) == 0)
        {
            broker.crash();
            broker.start();
        }
    }
    east.connect().await_copied();
    assert_eq!(west.connect().all_in(0), numbers(0..sent));
}

#[test]
fn failovers_on_both_sides_repeat_and_lose_nothing() {
    let clusters = [Cluster::start(1), Cluster::start(1)];
    let keys = |name| [("brokerClusterName", name), ("slaveReadEnable", "true")];
    let [mut east, mut west] =
        [clusters[0].group::<2>(&keys("east")), clusters[1].group::<2>(&keys("west"))];
    east[0].connect().copy_to(&[("west", &clusters[1])], "replicatorRate=2000/s");
    let mut send = (0..).map(|n| numbers(n * 300..(n + 1) * 300));
    for (side, group) in [(1, 0), (0, 1), (1, 1)] {
        let mut wire = east[usize::from(side == 1) * group].connect();
        send.next().unwrap().iter().for_each(|body| wire.store(&[body]));
        let replicas = if side == 0 { &mut east } else { &mut west };
        let gone = if side == 0 { 0 } else { group };
        replicas[gone].crash();
        clusters[side].await_set(&[&replicas[1 - gone]]);
        replicas[gone].start();
        clusters[side].await_set(&[&replicas[1 - gone], &replicas[gone]]);
    }
    east[1].connect().await_copied();
    assert_eq!(west[0].connect().all_in(0), numbers(0..900));
}

#[test]
fn offsets_that_a_source_gives_out_again_are_new_messages() {
    let [mut east, west] = pair("");
    let backup = east.cluster.path("backup");
    east.connect().store(&["early"]);
    east.broker.stop();
    copy_folder(east.broker.root(), &backup);
    for body in ["lost", "new"] {
        copy_folder(&backup, east.broker.root());
        east.broker.start();
        east.connect().store(&[body]);
        east.connect().await_copied();
        east.broker.stop();
    }
    assert_eq!(
        west.connect().all_in(0).iter().filter(|it| *it != "early").collect::<Vec<_>>(),
        ["lost", "new"]
    );
}

#[test]
fn a_remote_that_has_lost_the_topic_gets_it_again() {
    let [east, mut west] = pair("");
    east.connect().store_numbers(0, 5);
    east.connect().await_copied();
    west.connect().delete_topic(TOPIC).refused(status::ILLEGAL_OPERATION, "stop that there");
    west.broker.stop();
    std::fs::remove_dir_all(west.broker.root()).unwrap();
    west.broker.start();
    until(|| west.connect().pull(&pull(0)).bodies().len() == 5);
}

#[test]
fn queues_wait_for_their_own_target_and_move_only_when_it_says_so_or_is_gone() {
    let [east, west] = [Region::start("east", 4, &[]), Region::start("west", 1, &[])];
    let mut other = west
        .cluster
        .replica(&[FIXED, ("brokerClusterName", "west"), ("brokerName", "broker-b")])
        .started();
    other.connect().set_topic(TOPIC, &TopicSettings::new(2, Permission::READ));
    east.copy_to(&[&west], "");
    let mut wire = east.connect();
    let send = |wire: &mut Wire, round: usize| {
        (0..4).for_each(|queue| {
            drop(wire.send(&SendMessage { queue, ..message() }, format!("{queue}.{round}")).ok())
        });
    };
    send(&mut wire, 0);
    wire.await_copied();
    assert_eq!(
        [west.connect().all_in(0), other.connect().all_in(0), other.connect().all_in(1)].concat(),
        ["2.0", "0.0", "3.0", "1.0"]
    );

    other.stop();
    send(&mut wire, 1);
    until(|| wire.figures().replication_backlog == 3);
    assert!(!wire.figures().connected);
    other.start();
    wire.await_copied();
    other.connect().set_config("brokerPermission=4").ok();
    send(&mut wire, 2);
    wire.await_copied();
    assert_eq!(other.connect().all_in(1), ["1.0", "1.1"]);
    assert_eq!(west.connect().all_in(0).len(), 6);

    other.connect().set_config("brokerPermission=6").ok();
    west.door.cut();
    send(&mut wire, 3);
    wire.change(&[("remote west goneBrokers", Some(BROKER))]);
    wire.await_copied();
    assert_eq!(other.connect().all_in(1)[2..], ["1.3", "3.3"]);
}

#[test]
fn leaving_the_list_stops_the_link_and_joining_again_goes_on_from_there() {
    let [east, west] = pair("");
    let mut wire = east.connect();
    wire.store(&["0"]);
    wire.await_copied();
    wire.delete_topic(TOPIC).refused(status::ILLEGAL_OPERATION, "replicationClusters=none");
    wire.try_change(&[("remote west", None)]).refused(status::INVALID_PARAMETER, "topic orders");
    wire.set_policy("replicationClusters=east");
    wire.store(&["1"]);
    until(|| wire.links().is_empty() && !west.connect().links()[0].inbound);
    assert_eq!((wire.all_in(0), west.connect().all_in(0)), (numbers(0..2), numbers(0..1)));
    wire.set_policy("replicationClusters=west");
    wire.await_copied();
    assert_eq!(west.connect().all_in(0), numbers(0..2));
}

#[test]
fn a_namespaces_list_covers_new_topics_and_new_queues_but_not_the_brokers_own() {
    let [east, west] = [Region::start("east", 1, &[]), Region::start("west", 0, &[])];
    let mut wire = east.connect();
    let listed = ("namespace default replicationClusters", Some("east,west"));
    wire.try_change(&[listed]).refused(status::INVALID_PARAMETER, "updateRemoteCluster");
    wire.change(&[
        ("remote west", Some(&west.cluster.name_server())),
        listed,
        ("topic local replicationClusters", Some("none")),
    ]);
    ["fresh", "local"]
        .into_iter()
        .for_each(|topic| drop(wire.send(&SendMessage { topic, ..message() }, topic).ok()));
    wire.await_copied();
    wire.set_topic(TOPIC, &TopicSettings::new(2, Permission::READ_WRITE));
    wire.send(&SendMessage { queue: 1, ..message() }, "grown").ok();
    wire.await_copied();
    let mut topics =
        Vec::from_iter(west.connect().links().into_iter().map(|it| it.topic.to_string()));
    topics.sort();
    assert_eq!(
        (topics, west.connect().all_in(0)),
        (vec!["fresh".into(), TOPIC.to_owned()], vec!["grown".to_owned()])
    );
}

#[test]
fn a_story_says_whether_the_other_cluster_has_the_message() {
    let [east, west] = pair("");
    let mut wire = east.connect();
    west.door.cut();
    wire.send_with(&[("UNIQ_KEY", "now")], "a").ok();
    wire.send_with(&[("UNIQ_KEY", "later"), ("TIMER_DELAY_SEC", "3600")], "b").ok();
    let mut copied = || {
        ["now", "later"].map(|id| {
            let [remote] = &crate::stories::story(&mut wire, id).remotes[..] else {
                panic!("{id}")
            };
            remote.has_it && remote.name == "west"
        })
    };
    assert_eq!(copied(), [false; 2]);
    west.door.heal();
    until(|| copied() == [true; 2]);
}
