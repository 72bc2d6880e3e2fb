//! A group whose replicas get a newer version one by one.

use apogee_store::FORMAT;

use super::*;

/// Once all know the newer format the log uses it, and an older replica is turned away.
fn assert_raised(master: &Replica, upgraded: &mut Replica, mut old: Replica) {
    upgraded.await_copy_of(master);
    old.start();
    old.await_trouble("upgrade this");
    upgraded.stop();
    upgraded.known_format = FORMAT;
    assert!(upgraded.try_start().unwrap_err().to_string().contains("newer"));
}

#[test]
fn an_elected_master_that_is_ahead_writes_nothing_that_a_replica_cannot_apply() {
    let cluster = Cluster::start(1);
    let [mut a, mut b, mut c] = cluster.group(&[]);
    a.connect().store(&["1"]);
    b.known_format += 1;
    b.restart();
    cluster.await_set(&[&a, &b, &c]);

    // The one that is behind counts even while it is away.
    c.stop();
    a.known_format += 1;
    a.restart();
    cluster.await_set(&[&b, &a]);
    b.connect().store(&["2"]);
    c.start();
    cluster.await_set(&[&b, &a, &c]);

    c.known_format += 1;
    c.restart();
    cluster.await_set(&[&b, &a, &c]);
    b.connect().store(&["3"]);
    assert_raised(&b, &mut c, cluster.replica(&[]));
    assert_eq!(b.bodies(), ["1", "2", "3"]);
}

#[test]
fn a_fixed_master_that_is_ahead_writes_nothing_that_its_slave_cannot_apply() {
    let cluster = Cluster::start(0);
    let (mut master, mut slave) = pair(&cluster, &[]);
    master.known_format += 1;
    master.restart();
    slave.await_copy_of(&master);
    master.connect().store(&["1"]);

    slave.known_format += 1;
    slave.restart();
    slave.await_copy_of(&master);
    master.connect().store(&["2"]);
    assert_eq!(slave.bodies(), ["1", "2"]);
    assert_raised(&master, &mut slave, cluster.slave(2, &[]));
}
