//! Calls that come in through other brokers than the one that they concern.

use apogee_common::{Permission, TopicSettings};
use apogee_grpc::proto::*;

use crate::fixture::{self, Cluster, TOPIC, eventually, sdk::*, until};

#[test]
fn each_step_of_a_message_may_take_another_entry_point() {
    let cluster = Cluster::start(0);
    let master = cluster.master(&[PORT]);
    let slave = cluster.slave(1, &[PORT]).started();
    let stranger = cluster.replica(&[PORT, ("brokerName", "broker-b")]).started();
    until(|| cluster.route().len() == 2);
    let [own, by_slave, by_stranger] = [&master, &slave, &stranger].map(|it| it.sdk());
    own.try_receive(&receive());

    let mut half = message("paid");
    half.system.set_kind(MessageType::Transaction);
    let SentEntry { id, transaction_id, .. } = by_slave.send(&[half]).entries.remove(0);
    assert_eq!(own.try_receive(&receive()).0, Code::MessageNotFound);
    let resolution = Resolution::Commit.into();
    let commit = EndTransaction { topic: named(TOPIC), id, transaction_id, resolution };
    assert_eq!(by_stranger.call::<Outcome>("EndTransaction", &commit), Outcome::OK);

    let taken = by_slave.take(Receive { renews: true, ..receive() });
    assert_eq!(taken.body, "paid");
    assert_eq!(by_stranger.ack(taken.system.receipt_handle()), Code::Ok);
    assert_eq!(master.connect().lag(), 0);
}

#[test]
fn entry_points_follow_a_failover_and_handles_outlive_it() {
    let cluster = Cluster::start(1);
    let [mut old, heir, third] = cluster.group(&[PORT]);
    let stranger = cluster.replica(&[PORT, ("brokerName", "broker-b")]).started();
    until(|| cluster.route().len() == 3);
    let entries = [&heir, &third, &stranger].map(|it| it.sdk());
    entries[0].try_receive(&receive());
    let held = entries.each_ref().map(|sdk| {
        sdk.store("before");
        sdk.take(receive())
    });
    // Once this is acknowledged, so are the loans before it.
    entries[0].store("before");
    old.crash();
    for (sdk, held) in entries.iter().zip(held) {
        until(|| sdk.send(&[message("after")]).status == Status::OK);
        assert_eq!(sdk.ack(held.system.receipt_handle()), Code::Ok);
    }
    let master = eventually(|| [&heir, &third].into_iter().find(|it| it.status().is_master));
    let left = master.connect().pop_all();
    let count = |body| fixture::bodies(&left).iter().filter(|it| **it == body).count();
    assert!(count("before") == 1 && count("after") >= 3, "{left:?}");
}

#[test]
fn a_waiting_receive_leaves_a_master_that_hangs() {
    let cluster = Cluster::start(1);
    let mut old = cluster.replica(&[]);
    let door = cluster.door(&mut old);
    old.start();
    until(|| old.status().is_master);
    old.connect().set_topic(TOPIC, &TopicSettings::new(2, Permission::READ_WRITE));
    let heir = cluster.replica(&[]).started();
    cluster.await_set(&[&old, &heir]);
    let entry = cluster.replica(&[PORT, ("brokerName", "broker-b")]).started();
    until(|| cluster.route().len() == 2);
    let sdk = entry.sdk();
    let waiting = sdk.post("ReceiveMessage", framed(&long_receive()));
    until(|| old.connect().members() == ["sdk"]);
    sdk.try_receive(&receive());
    heir.await_copy_of(&old);

    door.lose(|_, _| true);
    cluster.elect(cluster.id_of(&heir)).ok();
    until(|| heir.connect().send(&fixture::message(), "after").code == 0);
    assert_eq!(sdk.received(waiting).1[0].body, "after");
}

#[test]
fn a_new_group_starts_on_all_brokers_at_its_first_receive() {
    let cluster = Cluster::start(0);
    // No queue counts as young enough to be read from its start.
    let keys = [PORT, ("accessMessageInMemoryMaxRatio", "0"), ("brokerName", "broker-b")];
    let (first, second) = (cluster.master(&keys[..2]), cluster.master(&keys));
    second.connect().store(&["old", "older"]);
    let (sdk, mut request) = (first.sdk(), receive());
    let query = QueryRoute { topic: named(TOPIC), endpoints: vec![8, 1].into() };
    until(|| sdk.call::<Route>("QueryRoute", &query).queues.len() == 4);
    sdk.try_receive(&request);
    second.connect().store(&["new", "newer"]);
    request.queue.broker.name = "broker-b".into();
    let bodies = Vec::from_iter(sdk.try_receive(&request).1.into_iter().map(|it| it.body));
    assert!(bodies.ends_with(&["new".into(), "newer".into()]) && bodies[0] != "old", "{bodies:?}");
}
