//! Several replicas of one broker group.

mod failover;
mod fixed_roles;
mod ha_port;
mod in_sync;
mod relays;
mod repairs;
mod slave_reads;
mod upgrades;

use apogee_remoting::protocol::code;

use crate::fixture::*;

const SYNC: (&str, &str) = ("brokerRole", "SYNC_MASTER");

/// A sync master, and a slave that follows it.
fn pair(cluster: &Cluster, keys: &[(&str, &str)]) -> (Replica, Replica) {
    let master = cluster.master(&[keys, &[SYNC]].concat());
    let slave = cluster.slave(1, keys).started();
    slave.await_copy_of(&master);
    slave.await_note_of(&master);
    master.await_note_of(&slave);
    (master, slave)
}

/// Sends a message, and returns once the master has it in its log and has yet to answer.
#[track_caller]
fn send_unconfirmed(master: &Replica, body: &str) -> (Wire, Ticket) {
    let mut wire = master.connect();
    let (end, ticket) =
        (master.log_end(), wire.post(code::SEND_SHORT, &message(), body.as_bytes()));
    assert!(wire.is_unanswered(ticket) && master.log_end() > end);
    (wire, ticket)
}
