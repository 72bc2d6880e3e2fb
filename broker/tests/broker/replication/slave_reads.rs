//! Consuming from a slave with a fixed role.

use apogee_common::GroupSettings;
use apogee_remoting::protocol::{
    pull::{Pull, Pulled},
    status::{PULL_NOTHING_NEW, UNAVAILABLE},
};

use super::*;
use crate::locks;

#[test]
fn consumers_go_on_from_the_slave_and_the_later_commit_wins() {
    let cluster = Cluster::start(0);
    let (mut master, mut slave) = pair(&cluster, &[]);
    let mut wire = master.connect();
    (0..2).for_each(|queue| wire.store_numbers(queue, 10));
    (0..2).for_each(|queue| drop(wire.commit(queue, 5).ok()));
    master.stop();

    let mut wire = slave.connect();
    assert_eq!([wire.committed(0), wire.committed(1)], [Some(5); 2]);
    assert_eq!(wire.pull(&Pull { max_messages: 2, ..pull(5) }).bodies(), ["5", "6"]);
    let flags = Pull::HAS_SUBSCRIPTION | Pull::COMMIT;
    wire.pull(&Pull { flags, commit_offset: 7, ..pull(7) }).ok();
    wire.commit(1, 2).ok();
    // One that had come further on the master than this copy goes is not sent back.
    assert_eq!(wire.pull(&pull(12)).outcome(), (PULL_NOTHING_NEW, 12));
    slave.restart();

    let offsets = |replica: &Replica| [0, 1].map(|queue| replica.connect().committed(queue));
    assert_eq!(offsets(&slave), [Some(7), Some(2)]);
    master.start();
    assert_eq!(offsets(&master), [Some(7), Some(2)]);

    // The slave's commits do not outlast a later one, and those made there now reach the master.
    master.connect().commit(0, 3).ok();
    slave.connect().commit(1, 9).ok();
    until(|| [offsets(&master), offsets(&slave)] == [[Some(3), Some(9)]; 2]);
    slave.restart();
    master.restart();
    assert_eq!([offsets(&master), offsets(&slave)], [[Some(3), Some(9)]; 2]);
}

#[test]
fn a_commit_to_the_master_beats_an_earlier_one_to_a_slave_that_was_cut_off() {
    let cluster = Cluster::start(0);
    let (master, slave) = pair(&cluster, &[]);
    master.connect().store_numbers(0, 10);
    master.ha.cut();
    slave.connect().commit(0, 9).ok();
    let end = master.log_end();
    master.connect().commit(0, 4).ok();
    until(|| master.log_end() > end);
    master.ha.heal();
    until(|| slave.connect().committed(0) == Some(4));
    assert_eq!(master.connect().committed(0), Some(4));
}

#[test]
fn ordered_and_pop_consumers_wait_for_the_master() {
    let cluster = Cluster::start(0);
    let (mut master, slave) = pair(&cluster, &[]);
    let mut wire = master.connect();
    wire.store(&["lent"]);
    let lent = wire.pop(&pop());
    wire.store(&["free"]);
    assert_eq!(locks::lock(&mut wire, "holder", &[0]), [0]);
    master.crash();

    let mut wire = slave.connect();
    wire.call(code::POP, &pop(), &[]).refused(UNAVAILABLE, "not the master");
    wire.ack(&lent[0]).refused(UNAVAILABLE, "not the master");
    for (client, queue) in [("rival", 1), ("holder", 0)] {
        let request = locks::request(GROUP, client, &[queue]);
        wire.call(code::LOCK_QUEUES, &(), &request).refused(UNAVAILABLE, "not the master");
    }
    master.start();
    assert_eq!(bodies(&master.connect().pop_all()), ["free"]);
}

#[test]
fn readers_are_steered_by_their_group_and_by_how_far_behind_they_are() {
    let settings = GroupSettings { broker_id: 1, broker_id_when_slow: 2, ..Default::default() };
    for (is_enabled, ratio, expected) in [("false", "0", 0), ("true", "40", 1), ("true", "0", 2)] {
        let cluster = Cluster::start(0);
        let keys = [("slaveReadEnable", is_enabled), ("accessMessageInMemoryMaxRatio", ratio)];
        let (master, slave) = pair(&cluster, &keys);
        master.connect().set_group(&settings);
        master.connect().store(&["a", "b"]);
        for replica in [&master, &slave] {
            let next = |offset| {
                let reply = replica.connect().pull(&Pull { max_messages: 1, ..pull(offset) });
                (reply.bodies().concat(), reply.header::<Pulled>().broker_id)
            };
            assert_eq!(next(0), ("a".into(), expected), "{keys:?}");
            assert_eq!(next(2), (String::new(), expected.min(1)), "{keys:?}");
        }
    }
}

#[test]
fn of_two_slaves_commits_the_later_wins_though_it_arrives_after_the_other_was_written() {
    let cluster = Cluster::start(0);
    let (master, first) = pair(&cluster, &[]);
    let mut second = cluster.slave(2, &[]).started();
    master.connect().store_numbers(0, 10);
    second.await_copy_of(&master);
    master.ha.cut();
    first.connect().commit(0, 7).ok();
    // Commits travel as ages, so two must be further apart than a delay on the way.
    std::thread::sleep(std::time::Duration::from_secs(1));
    second.connect().commit(0, 4).ok();
    second.stop();
    master.ha.heal();
    until(|| master.connect().committed(0) == Some(7));
    second.start();
    until(|| master.connect().committed(0) == Some(4));
}

#[test]
fn a_slave_that_is_far_behind_tells_no_consumer_its_old_offset() {
    let cluster = Cluster::start(0);
    let master = cluster.master(&[]);
    let mut wire = master.connect();
    wire.store_numbers(0, 10_000);
    master.ha.lose_after(400_000);
    let slave = cluster.slave(1, &[("haMaxGapNotInSync", "1000")]).started();
    until(|| slave.log_end().0 > 0);
    let ask = Fields(&[("consumerGroup", GROUP), ("topic", TOPIC), ("queueId", "0")]);
    assert!(slave.connect().try_call(code::GET_COMMITTED_OFFSET, &ask, &[]).is_none());
    wire.commit(0, 9000).ok();
    until(|| master.ha.has_lost());
    master.ha.heal();
    until(|| slave.log_end() == master.log_end());
    until(|| slave.connect().committed(0) == Some(9000));
}
