//! A master and its slaves: what a send waits for, and how each catches up with the other.

use std::{fs, time::Duration};

use apogee_common::Timestamp;
use apogee_remoting::protocol::{
    send::SendMessage,
    status::{NO_SLAVE, SLAVE_TIMEOUT, UNAVAILABLE},
    transactions::Verdict,
};

use super::*;
use crate::{timers, transactions};

#[test]
fn a_sync_master_acknowledges_only_what_its_slave_has() {
    let cluster = Cluster::start(0);
    let mut master = cluster.master(&[SYNC]);
    assert_eq!(master.connect().send(&message(), "alone").code, NO_SLAVE);

    let mut slave = cluster.slave(1, &[]).started();
    slave.await_copy_of(&master);
    let mut wire = master.connect();
    for n in 1..50 {
        wire.store(&["copied"]);
        assert_eq!(slave.connect().max_offset(), n + 1);
    }
    slave.connect().send(&message(), "astray").refused(UNAVAILABLE, "not the master");
    assert_eq!(cluster.route(), [(0, master.address()), (1, slave.address())].into());

    master.ha.cut();
    let (mut wire, ticket) = send_unconfirmed(&master, "waiting");
    slave.crash();
    master.ha.heal();
    assert_eq!(wire.reply(ticket).code, NO_SLAVE);
    assert_eq!(wire.send(&message(), "alone").code, NO_SLAVE);

    slave.start();
    master.config.slave_timeout = Duration::from_millis(100);
    master.restart();
    slave.await_copy_of(&master);
    master.ha.cut();
    assert_eq!(master.connect().send(&message(), "stalled").code, SLAVE_TIMEOUT);
    master.ha.heal();
    slave.await_copy_of(&master);
    assert_eq!(slave.bodies().len(), 53);
}

#[test]
fn with_three_in_sync_replicas_a_send_waits_for_the_disks_of_both_slaves() {
    let cluster = Cluster::start(0);
    let keys = [("totalReplicas", "3"), ("inSyncReplicas", "3"), ("flushDiskType", "SYNC_FLUSH")];
    let (master, first) = pair(&cluster, &keys);
    assert_eq!(master.connect().send(&message(), "short").code, NO_SLAVE);
    let second = cluster.slave(2, &keys).started();
    second.await_copy_of(&master);

    for (stalled, other) in [(&first, &second), (&second, &first)] {
        stalled.disk.stall(true);
        let (mut wire, ticket) = send_unconfirmed(&master, "slow");
        other.await_copy_of(&master);
        assert!(wire.is_unanswered(ticket));
        stalled.disk.stall(false);
        wire.reply(ticket).ok();
    }
}

#[test]
fn a_slave_that_is_too_far_behind_is_not_waited_for() {
    let cluster = Cluster::start(0);
    let keys = [("haMaxGapNotInSync", "5000"), ("flushDiskType", "SYNC_FLUSH")];
    let (master, slave) = pair(&cluster, &keys);
    let mut wire = master.connect();
    slave.disk.stall(true);
    assert_eq!(wire.send(&message(), [1; 6000]).code, NO_SLAVE);
    slave.disk.stall(false);
    until(|| master.status().slaves_in_sync == 1);
    wire.store(&["near"]);
}

#[test]
fn an_async_master_waits_for_nobody_and_a_slave_needs_no_name_server_to_find_it() {
    let cluster = Cluster::start(0);
    let keys = ("mappedFileSizeCommitLog", "262144");
    let master = cluster.master(&[keys]);
    master.connect().store_numbers(0, 3000);
    let mut slave = cluster.slave(1, &[keys, ("haMasterAddress", &master.config.ha_address())]);
    slave.config.namesrv_addr.clear();
    slave.start();
    slave.await_copy_of(&master);

    master.ha.cut();
    master.connect().store(&["last"]);
    assert_eq!(slave.connect().max_offset(), 3000);
    master.ha.heal();
    slave.await_copy_of(&master);
    assert_eq!(slave.connect().pull(&pull(2999)).bodies(), ["2999", "last"]);
}

#[test]
fn slaves_catch_up_though_the_start_of_the_log_is_gone() {
    let cluster = Cluster::start(0);
    let mut master = cluster.master(&SHORT_RETENTION);
    let mut behind = cluster.slave(1, &SHORT_RETENTION[..1]).started();
    behind.await_copy_of(&master);
    behind.stop();

    let mut wire = master.connect();
    wire.store(&["expired"]);
    wire.commit(0, 1).ok();
    let timer = timers::schedule(&mut wire, "timer", HOUR);
    let half = transactions::prepare(&mut wire, "half", &[]);
    let filler = SendMessage { topic: "filler", ..message() };
    (0..8).for_each(|_| drop(wire.send(&filler, [1; 20_000]).ok()));
    wire.store(&["kept"]);
    master.stop();
    // It would wait for the slave that it knows.
    fs::remove_file(master.root().join("replicas.json")).unwrap();
    master.start();
    until(|| !master.segments().contains_key(&0));

    behind.start();
    // Its own segment size gives way to the master's.
    let mut new = cluster.slave(2, &[]).started();
    master.connect().store(&["later"]);
    for slave in [&behind, &new] {
        slave.await_copy_of(&master);
        let mut wire = slave.connect();
        assert_eq!(wire.committed(0), Some(1));
        assert_eq!(wire.call(code::FIND_BY_KEY, &by_key(TOPIC, "kept"), &[]).bodies(), ["kept"]);
        assert_eq!(wire.pull(&pull(1)).bodies(), ["kept", "later"]);
    }

    // What was owed has come along, as a master that starts from such a slave shows.
    new.restart();
    master.crash();
    fs::remove_dir_all(master.root()).unwrap();
    master.start();
    let mut wire = master.connect();
    transactions::end(&mut wire, half, Verdict::Commit).ok();
    timers::reschedule(&mut wire, &timer, Timestamp::now()).ok();
    until(|| wire.max_offset() == 5);
    assert_eq!(wire.pull(&pull(1)).bodies(), ["kept", "later", "half", "timer"]);
    new.await_copy_of(&master);
}

#[test]
fn a_master_takes_back_from_its_slave_a_lost_tail_or_a_whole_disk() {
    let cluster = Cluster::start(0);
    let (mut master, slave) = pair(&cluster, &[]);
    master.connect().store(&["a"]);
    master.disk.stall(true);
    let end = master.log_end();
    master.connect().store(&["b"]);
    master.crash();
    master.overwrite(end, &[0; 4096]);
    master.start();
    slave.await_copy_of(&master);
    master.connect().store(&["c"]);

    master.crash();
    slave.connect().commit(0, 2).ok();
    fs::remove_dir_all(master.root()).unwrap();
    master.start();
    assert_eq!(master.connect().committed(0), Some(2));
    slave.await_copy_of(&master);
    master.connect().store(&["d"]);
    assert_eq!([master.bodies(), slave.bodies()], [["a", "b", "c", "d"]; 2]);
}

#[test]
fn a_slave_of_another_log_is_left_untouched_and_says_so() {
    let cluster = Cluster::start(0);
    let (mut master, mut slave) = pair(&cluster, &[]);
    master.connect().store(&["precious"]);
    slave.stop();
    master.stop();
    let before = slave.segments();

    let mut stranger = cluster.master(&[SYNC]);
    slave.start();
    slave.await_trouble("wrong brokerName or storePathRootDir");
    // Nor does a starting master take that log.
    stranger.restart();
    assert_eq!(stranger.connect().send(&message(), "other").code, NO_SLAVE);
    assert_eq!([slave.bodies(), stranger.bodies()], [["precious"], ["other"]]);
    assert!(slave.segments()[&0] == before[&0]);
}

#[test]
fn a_copy_of_a_slaves_folder_starts_as_the_master() {
    let cluster = Cluster::start(0);
    let (mut master, mut slave) = pair(&cluster, &[]);
    master.connect().store(&["a", "b"]);
    master.crash();
    slave.connect().commit(0, 1).ok();
    slave.stop();

    copy_folder(slave.root(), master.root());
    master.config.listen_port = 0;
    master.start();
    assert_eq!(master.connect().committed(0), Some(1));
    slave.start();
    slave.await_copy_of(&master);
    master.connect().store(&["c"]);
    assert_eq!([master.bodies(), slave.bodies()], [["a", "b", "c"]; 2]);
    assert_eq!(cluster.route()[&0], master.address());
}

#[test]
fn a_master_that_got_half_of_its_log_back_takes_nothing_from_its_slave() {
    let cluster = Cluster::start(0);
    let (mut master, mut slave) = pair(&cluster, &[]);
    master.connect().store_numbers(0, 10_000);
    master.stop();
    slave.restart();
    fs::remove_dir_all(master.root()).unwrap();
    slave.ha.lose_after(400_000);
    std::thread::scope(|scope| {
        let start = scope.spawn(|| master.try_start());
        until(|| slave.ha.has_lost());
        slave.crash();
        slave.ha.heal();
        assert!(start.join().unwrap().is_err());
    });
    // Spares the wait for that slave.
    fs::remove_file(master.root().join("replicas.json")).ok();
    until(|| cluster.route().is_empty());
    master.start();
    slave.start();
    slave.await_trouble("wrong brokerName or storePathRootDir");
    assert_eq!(slave.connect().max_offset(), 10_000);
}
