//! Clients that hold the route from before a switch.

use std::thread;

use apogee_remoting::protocol::{
    pull::Pull,
    status::{NO_TOPIC, SUCCESS},
};

use super::*;

/// Runs `switch` while numbers are sent to `address`, several at a time, and returns them.
fn while_sending(address: &str, switch: impl FnOnce() + Send) -> Vec<String> {
    let (mut wire, mut sent) = (Wire::open(address), Vec::new());
    let mut send = || {
        let bodies: Vec<_> = (sent.len()..sent.len() + 8).map(|n| n.to_string()).collect();
        let post =
            |wire: &mut Wire, it: &String| wire.post(code::SEND_SHORT, &message(), it.as_bytes());
        wire.each(&bodies, post).into_iter().for_each(|reply| drop(reply.ok()));
        sent.extend(bodies);
    };
    thread::scope(|scope| {
        send();
        let switching = scope.spawn(switch);
        while !switching.is_finished() {
            send();
        }
    });
    sent
}

#[test]
fn planned_switches_fail_no_send_and_keep_the_order() {
    let cluster = Cluster::start(1);
    let [a, b, c] = cluster.group(&[("maxTransferCountOnMessageInMemory", "1000")]);
    let sent = while_sending(&a.address(), || {
        for order in [[&b, &a, &c], [&c, &a, &b], [&a, &b, &c], [&b, &a, &c]] {
            cluster.elect(cluster.id_of(order[0])).ok();
            cluster.await_set(&order);
        }
    });
    assert_eq!(b.bodies(), sent);
    until(|| cluster.route().len() == 3 && cluster.route().get(&0) == Some(&b.address()));
}

#[test]
fn a_consumer_on_the_old_route_stays_a_member_and_gets_its_messages() {
    let cluster = Cluster::start(1);
    let [a, b] = cluster.group(&[]);
    let mut old = a.connect();
    old.join("old", consumer(GROUP, &[(TOPIC, "wanted")]));
    cluster.elect(cluster.id_of(&b)).ok();
    cluster.await_set(&[&b, &a]);

    // It sends no further heartbeat, and hears of the next member through the relay.
    let mut new = b.connect();
    until(|| new.members() == ["old"]);
    let waiting = old.post(
        code::PULL,
        &Pull { flags: Pull::MAY_WAIT, expression: None, ..long_poll(0) },
        &[],
    );
    assert!(old.is_unanswered(waiting));
    new.store(&["other", "wanted"]);
    assert_eq!(old.reply(waiting).bodies(), ["wanted"]);
    old.commit(0, 2).ok();
    assert_eq!(new.committed(0), Some(2));

    let mut second = a.connect();
    second.join("second", consumer(GROUP, &[(TOPIC, "wanted")]));
    assert_eq!(new.members(), ["old", "second"]);
    drop(old);
    second.notice_of(code::MEMBERS_CHANGED);
    until(|| new.members() == ["second"]);
}

#[test]
fn a_master_that_stops_hands_over_first_and_forwards_when_it_is_back() {
    let cluster = Cluster::start(1);
    let [mut a, b] = cluster.group(&[("maxTransferCountOnMessageInMemory", "1000")]);
    a.connect().commit(1, 3).ok();
    let mut sent = while_sending(&b.address(), || {
        a.stop();
        assert_eq!(cluster.set().master_address, Some(b.address()));
    });
    assert_eq!(b.connect().committed(1), Some(3));

    a.start();
    assert_eq!(a.connect().send(&message(), "forwarded").code, SUCCESS);
    sent.push("forwarded".into());
    assert_eq!(b.bodies(), sent);
}

#[test]
fn a_lone_master_that_returns_on_a_new_disk_does_not_relay_to_itself() {
    let mut cluster = Cluster::start(1);
    let [mut a] = cluster.group(&[]);
    a.stop();
    std::fs::remove_dir_all(a.root()).unwrap();
    a.start();
    until(|| cluster.set().behind.iter().any(|it| it.is_alive));
    cluster.crash_controller(0);
    a.connect().pull(&pull(0)).refused(NO_TOPIC, TOPIC);
}
