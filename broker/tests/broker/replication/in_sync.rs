//! Whom an elected master waits for.

use apogee_remoting::protocol::{
    send::SendMessage,
    status::{CANNOT_ELECT, UNAVAILABLE},
    transactions::Verdict,
};

use super::*;
use crate::transactions;

#[test]
fn neither_the_death_nor_the_silence_of_a_slave_fails_a_send() {
    let cluster = Cluster::start(1);
    let [a, mut b, c] = cluster.group(&[("haMaxTimeSlaveNotCatchup", "1000")]);
    let mut wire = a.connect();
    b.crash();
    wire.store(&["dead"]);
    cluster.await_set(&[&a, &c]);
    a.ha.cut();
    wire.store(&["silent"]);
    cluster.await_set(&[&a]);

    a.ha.heal();
    b.start();
    cluster.await_set(&[&a, &b, &c]);
    [&b, &c].into_iter().for_each(|slave| slave.await_copy_of(&a));
}

#[test]
fn without_a_controller_sends_go_on_until_a_slave_is_lost_too() {
    let mut cluster = Cluster::start(1);
    let [a, mut b] = cluster.group(&[("slaveTimeout", "2000")]);
    let mut wire = a.connect();
    cluster.crash_controller(0);
    wire.store(&["confirmed"]);

    b.crash();
    assert_eq!(wire.send_with(&[("KEYS", "unconfirmed")], "unconfirmed").code, UNAVAILABLE);
    until(|| wire.send(&message(), "refused").remark.contains("no controller has agreed"));
    assert_eq!((a.bodies(), wire.max_offset()), (vec!["confirmed".into()], 1));
    assert!(wire.call(code::FIND_BY_KEY, &by_key(TOPIC, "unconfirmed"), &[]).body.is_empty());

    cluster.start_controller(0);
    cluster.await_set(&[&a]);
    until(|| wire.send(&message(), "again").code == 0);
}

#[test]
fn with_too_few_in_sync_sends_are_refused_and_consumers_go_on() {
    let cluster = Cluster::start(1);
    let [a, mut b] = cluster.group(&[("minInSyncReplicas", "2")]);
    let mut wire = a.connect();
    wire.store(&["two copies"]);
    a.ha.cut();
    let (mut waiting, ticket) = send_unconfirmed(&a, "one copy");
    b.crash();
    a.ha.heal();
    waiting.reply(ticket).refused(UNAVAILABLE, "minInSyncReplicas");
    wire.send(&message(), "refused").refused(UNAVAILABLE, "minInSyncReplicas");
    let lent = wire.pop(&pop());
    wire.ack(&lent[0]).ok();

    b.start();
    cluster.await_set(&[&a, &b]);
    wire.store(&["two again"]);
}

#[test]
fn by_choice_a_send_waits_for_only_some_of_the_set() {
    let cluster = Cluster::start(1);
    let keys = [("allAckInSyncStateSet", "false"), ("inSyncReplicas", "2")];
    let [a, b, c] = cluster.group(&[&keys[..], &[("flushDiskType", "SYNC_FLUSH")]].concat());
    [&b, &c].into_iter().for_each(|slave| slave.disk.stall(true));
    let (mut wire, ticket) = send_unconfirmed(&a, "two copies");
    assert!(a.bodies().is_empty() && wire.is_unanswered(ticket));
    c.disk.stall(false);
    wire.reply(ticket).ok();
}

#[test]
fn a_replica_with_a_new_disk_joins_by_a_seed_and_can_be_elected() {
    let cluster = Cluster::start(1);
    let [mut a, mut b] = cluster.group(&SHORT_RETENTION);
    let mut wire = a.connect();
    let half = transactions::prepare(&mut wire, "half", &[]);
    let filler = SendMessage { topic: "filler", ..message() };
    (0..8).for_each(|_| drop(wire.send(&filler, [1; 20_000]).ok()));
    wire.store(&["kept"]);
    // Only what a checkpoint covers can go, and stopping takes one.
    b.restart();
    until(|| !b.segments().contains_key(&0));
    cluster.await_set(&[&a, &b]);

    a.crash();
    std::fs::remove_dir_all(a.root()).unwrap();
    a.start();
    until(|| a.status().link.is_connected);
    cluster.await_set(&[&b, &a]);
    b.crash();
    cluster.await_set(&[&a]);
    transactions::end(&mut a.connect(), half, Verdict::Commit).ok();
    assert_eq!(a.bodies(), ["kept", "half"]);
}

#[test]
fn after_an_unclean_election_the_former_master_sets_its_data_aside() {
    let cluster = Cluster::start(1);
    let [mut a, mut b] = cluster.group(&[("enableElectUncleanMaster", "true")]);
    a.connect().store(&["shared"]);
    b.stop();
    cluster.await_set(&[&a]);
    a.connect().store(&["given up"]);
    a.stop();
    b.start();
    cluster.await_set(&[&b]);
    b.connect().store(&["new"]);

    a.start();
    a.await_copy_of(&b);
    cluster.await_set(&[&b, &a]);
    assert_eq!(b.bodies(), ["shared", "new"]);
    let mut folders = std::fs::read_dir(a.config.commit_log_path()).unwrap().flatten();
    let aside = folders.find_map(|it| std::fs::read(it.path().join(format!("{:020}", 0))).ok());
    assert!(aside.unwrap().windows(8).any(|bytes| bytes == b"given up"));
}

#[test]
fn a_learner_copies_the_log_but_is_neither_waited_for_nor_elected() {
    let cluster = Cluster::start(1);
    let [mut a, b] = cluster.group(&[("flushDiskType", "SYNC_FLUSH")]);
    let keys = [("asyncLearner", "true"), ("brokerElectionPriority", "-1")];
    let learner =
        cluster.replica(&[&keys[..], &[("flushDiskType", "SYNC_FLUSH")]].concat()).started();
    learner.await_copy_of(&a);
    learner.disk.stall(true);
    a.connect().store(&["a"]);
    learner.disk.stall(false);
    cluster.elect(cluster.id_of(&learner)).refused(CANNOT_ELECT, "asyncLearner");

    a.crash();
    cluster.await_set(&[&b]);
    learner.await_copy_of(&b);
    b.connect().store(&["b"]);
    learner.await_copy_of(&b);
    assert_eq!(cluster.set().in_sync.len(), 1);
}
