//! A record that is damaged on one replica.

use apogee_common::LogOffset;
use apogee_remoting::protocol::status::SYSTEM_ERROR;

use super::*;

const BODIES: [&str; 3] = ["before", "victim", "after"];

/// Where the victim's body is.
fn victim(replica: &Replica) -> LogOffset {
    let at = replica.segments()[&0].windows(6).position(|bytes| bytes == b"victim");
    LogOffset(at.unwrap() as u64)
}

#[test]
fn a_read_repairs_a_record_from_the_other_replica() {
    let cluster = Cluster::start(0);
    let (master, slave) = pair(&cluster, &[]);
    master.connect().store(&BODIES);
    let at = victim(&master);
    for replica in [&master, &slave] {
        replica.overwrite(at, b"V");
        assert_eq!(replica.bodies(), BODIES);
        assert_eq!(victim(replica), at);
    }
    [&master, &slave].into_iter().for_each(|replica| replica.overwrite(at, b"V"));
    master.connect().pull(&pull(1)).refused(SYSTEM_ERROR, "is damaged");
}

#[test]
fn recovery_repairs_a_record_from_the_other_replica() {
    let cluster = Cluster::start(0);
    let (mut master, mut slave) = pair(&cluster, &[("flushDiskType", "SYNC_FLUSH")]);
    master.connect().store(&BODIES);
    let at = victim(&master);
    for replica in [&mut slave, &mut master] {
        replica.crash();
        replica.overwrite(at, b"V");
        // Without a checkpoint all of the log is applied again.
        std::fs::remove_file(replica.config.checkpoint_path()).ok();
        std::fs::remove_file(replica.root().join("checkpoint.copy")).ok();
        replica.start();
        assert_eq!(victim(replica), at);
        assert_eq!(replica.bodies(), BODIES);
    }
}

#[test]
fn a_new_slave_gets_past_a_record_that_is_damaged_on_its_master() {
    let cluster = Cluster::start(0);
    let master = cluster.master(&[]);
    master.connect().store(&BODIES);
    master.overwrite(victim(&master), b"V");
    let slave = cluster.slave(1, &[]).started();
    slave.await_copy_of(&master);
    let mut wire = slave.connect();
    assert_eq!(wire.pull(&pull(0)).bodies(), ["before"]);
    wire.pull(&pull(1)).refused(SYSTEM_ERROR, "is damaged");
    assert_eq!(wire.pull(&pull(2)).bodies(), ["after"]);
}

#[test]
fn a_master_on_an_empty_disk_gets_past_a_record_that_is_damaged_on_its_slave() {
    let cluster = Cluster::start(0);
    let (mut master, slave) = pair(&cluster, &[]);
    master.connect().store(&BODIES);
    master.crash();
    std::fs::remove_dir_all(master.root()).unwrap();
    slave.overwrite(victim(&slave), b"V");
    master.start();
    let mut wire = master.connect();
    assert_eq!(wire.pull(&pull(0)).bodies(), ["before"]);
    assert_eq!(wire.pull(&pull(2)).bodies(), ["after"]);
}
