//! Whom an elected master waits for.

use apogee_remoting::protocol::status::{CANNOT_ELECT, UNAVAILABLE};

use super::*;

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
    assert_eq!(wire.send(&message(), "unconfirmed").code, UNAVAILABLE);
    until(|| wire.send(&message(), "refused").remark.contains("no controller has agreed"));
    assert_eq!((a.bodies(), wire.max_offset()), (vec!["confirmed".into()], 1));
    assert_eq!(wire.call(code::FIND_BY_KEY, &by_key(TOPIC, "confirmed"), &[]).bodies().len(), 1);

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
