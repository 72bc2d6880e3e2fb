//! In controller mode the master fails, and nothing that was acknowledged is lost.

use std::collections::{BTreeMap, BTreeSet};

use apogee_common::{GroupSettings, Permission, Timestamp, TopicSettings};
use apogee_remoting::protocol::{
    replication::BrokerEpochs,
    send::SendMessage,
    status::{CANNOT_ELECT, ILLEGAL_OPERATION, NO_PERMISSION, SUCCESS, UNAVAILABLE},
    transactions::Verdict::{Commit, Rollback},
};

use super::*;
use crate::{locks, timers, transactions};

#[test]
fn the_new_master_knows_all_that_the_old_one_confirmed() {
    let cluster = Cluster::start(1);
    let [mut a, b] = cluster.group(&[("autoCreateTopicEnable", "false")]);
    let mut wire = a.connect();
    wire.store(&["acked", "lent"]);
    wire.commit(1, 7).ok();
    let lent = wire.pop(&pop());
    wire.ack(&lent[0]).ok();
    wire.store(&["free"]);
    assert_eq!(locks::lock(&mut wire, "holder", &[0]), [0]);
    let timer = timers::schedule(&mut wire, "timer", HOUR);
    // A commit is not confirmed to its client, but a change to the topic writes it first.
    wire.set_topic(TOPIC, &TopicSettings::new(3, Permission::READ_WRITE));
    wire.set_topic("new", &TopicSettings::new(1, Permission::READ_WRITE));
    wire.set_group(&GroupSettings { consume: false, ..GroupSettings::default() });
    a.crash();

    cluster.await_set(&[&b]);
    until(|| cluster.route() == [(0, b.address())].into());
    let mut wire = b.connect();
    wire.send(&SendMessage { topic: "new", ..message() }, "x").ok();
    wire.pull(&pull(0)).refused(NO_PERMISSION, "consumeEnable");
    wire.set_group(&GroupSettings::default());
    assert_eq!(wire.committed(1), Some(7));
    assert_eq!(locks::lock(&mut wire, "rival", &[0, 1]), [1]);
    assert_eq!(bodies(&wire.pop_all()), ["free"]);
    wire.ack(&lent[1]).ok();
    timers::reschedule(&mut wire, &timer, Timestamp::now()).ok();
    assert_eq!(bodies(&wire.pop(&long_pop())), ["timer"]);
}

#[test]
fn the_first_verdict_stands_and_the_new_master_checks_only_what_is_open() {
    let cluster = Cluster::start(1);
    let keys = [("transactionTimeOut", "40"), ("transactionCheckInterval", "30")];
    let [mut a, b] = cluster.group(&[&keys[..], &[("transactionCheckMax", "100000")]].concat());
    let mut wire = a.connect();
    let [yes, no, open] = ["yes", "no", "open"].map(|it| transactions::prepare(&mut wire, it, &[]));
    transactions::end(&mut wire, yes, Commit).ok();
    transactions::end(&mut wire, no, Rollback).ok();
    a.crash();

    cluster.await_set(&[&b]);
    let mut wire = b.connect();
    wire.join_producers("producer", "shop");
    assert_eq!(wire.notice_of(code::CHECK_TRANSACTION).bodies(), ["open"]);
    transactions::end(&mut wire, yes, Commit).ok();
    transactions::end(&mut wire, yes, Rollback).refused(ILLEGAL_OPERATION, "already committed");
    transactions::end(&mut wire, no, Commit).refused(ILLEGAL_OPERATION, "already rolled back");
    transactions::end(&mut wire, open, Commit).ok();
    assert_eq!(b.bodies(), ["yes", "open"]);
    assert!(transactions::checks(&mut wire).is_empty());
}

#[test]
fn timers_fire_once_though_the_master_dies_among_them() {
    let cluster = Cluster::start(1);
    let [mut a, b] = cluster.group(&[("maxTransferCountOnMessageInMemory", "1000")]);
    let mut wire = a.connect();
    // Those to be recalled are too far off to fire first, however slow the machine is.
    let sent = wire.each(&Vec::from_iter(0..1000), |wire, &n| {
        let millis = if n % 2 == 0 { HOUR } else { n };
        let properties = &properties(&[("TIMER_DELAY_MS", &millis.to_string())]);
        wire.post(
            code::SEND_SHORT,
            &SendMessage { properties, ..message() },
            n.to_string().as_bytes(),
        )
    });
    let handles: Vec<_> = sent.into_iter().map(timers::handle).collect();
    let mut dues: BTreeMap<_, _> =
        (1..1000).step_by(2).map(|n| (n.to_string(), handles[n].due)).collect();
    let recalls: Vec<_> = handles.iter().step_by(2).map(timers::recall_of).collect();
    for reply in wire.each(&recalls, |wire, recall| wire.post(code::RECALL, recall, &[])) {
        reply.ok();
    }
    let seen = a.bodies();
    a.crash();

    cluster.await_set(&[&b]);
    let mut wire = b.connect();
    for (body, arrived_at) in timers::arrivals(&mut wire, 500) {
        assert!(dues.remove(&body).is_some_and(|due| due <= arrived_at), "{body}");
    }
    assert_eq!((timers::list(&mut wire, None, 0).0, wire.max_offset()), (0, 500));
    assert!(b.bodies().starts_with(&seen));
}

#[test]
fn a_master_that_is_cut_off_with_the_leading_controller_acknowledges_nothing() {
    let cluster = Cluster::start(3);
    let keys = [("controllerHeartBeatTimeoutMills", "2500"), ("haMaxTimeSlaveNotCatchup", "1500")];
    let [a, b] = cluster.group(&keys);
    a.connect().store(&["before"]);

    let leader = cluster.leader();
    let mut wire = Wire::open(&cluster.controllers[leader].address.to_string());
    let group = Fields(&[("group", "DefaultControllerGroup")]);
    let id =
        wire.call(code::RAFT_INTRODUCE, &group, &[]).json::<serde_json::Value>()["id"].to_string();
    for (n, node) in cluster.controllers.iter().enumerate() {
        let id = id.clone();
        // A call between nodes starts with the vote of its sender.
        node.door.lose(move |way, bytes| {
            let text = String::from_utf8_lossy(bytes);
            let vote = text.split_once("\"vote\"").and_then(|(_, rest)| rest.split('}').next());
            n == leader || way == Way::In && vote.is_some_and(|vote| vote.contains(&id))
        });
        if n == leader { &b.uplinks[n] } else { &a.uplinks[n] }.cut();
    }
    [&a.ha, &b.ha].into_iter().for_each(Proxy::cut);

    let (mut wire, ticket) = send_unconfirmed(&a, "lost");
    until(|| b.status().is_master);
    until(|| b.connect().send(&message(), "after").code == 0);
    until(|| a.connect().send(&message(), "refused").code == UNAVAILABLE);
    assert_eq!(a.bodies(), ["before"]);

    let doors = cluster.controllers.iter().map(|node| &node.door);
    doors.chain(&a.uplinks).chain(&b.uplinks).chain([&a.ha, &b.ha]).for_each(Proxy::heal);
    assert_eq!(wire.reply(ticket).code, UNAVAILABLE);
    cluster.await_set(&[&b, &a]);
    a.await_copy_of(&b);
    assert_eq!(BTreeSet::from_iter(b.bodies()), ["before".into(), "after".into()].into());
}

#[test]
fn a_replica_is_waited_for_though_the_reply_that_adds_it_is_lost() {
    let cluster = Cluster::start(1);
    let mut a = cluster.master(&[]);
    a.ha.cut();
    let b = cluster.replica(&[]).started();
    a.await_note_of(&b);
    // The first two rosters listed the replicas.
    let is_third = |bytes: &[u8]| String::from_utf8_lossy(bytes).contains(r#""version":3"#);
    a.uplinks[0].lose(move |way, bytes| way == Way::Out && is_third(bytes));
    a.ha.heal();
    until(|| cluster.set().in_sync.len() == 2);
    assert_eq!(a.status().slaves_in_sync, 0);

    a.connect().store(&["acknowledged"]);
    a.ha.cut();
    send_unconfirmed(&a, "waiting");
    a.crash();
    a.uplinks[0].heal();
    cluster.await_set(&[&b]);
    assert_eq!(b.bodies(), ["acknowledged"]);
}

#[test]
fn an_offset_names_one_message_after_master_and_controller_die_together() {
    let mut cluster = Cluster::start(1);
    let [mut a, b, c] = cluster.group(&[]);
    a.connect().store(&["before"]);
    a.ha.cut();
    send_unconfirmed(&a, "unconfirmed");
    cluster.crash_controller(0);
    a.crash();
    a.ha.heal();

    a.start();
    let mut wire = a.connect();
    let at_once = wire.post(code::SEND_SHORT, &message(), b"at once");
    wire.write(&[]);
    // On a slow machine the controller might give up on `b`, and take `c`.
    c.uplinks[0].cut();
    cluster.start_controller(0);
    until(|| b.status().is_master);
    c.uplinks[0].heal();
    let code = wire.reply(at_once).code;
    cluster.await_set(&[&b, &a, &c]);
    wire.store(&["after"]);
    [&a, &c].into_iter().for_each(|replica| replica.await_copy_of(&b));
    match code {
        UNAVAILABLE => assert_eq!(b.bodies(), ["before", "after"]),
        _ => assert_eq!(b.bodies(), ["before", "at once", "after"]),
    }
}

#[test]
fn a_slave_that_lost_its_unsynced_tail_is_not_elected() {
    let cluster = Cluster::start(1);
    let [mut a, mut b] = cluster.group(&[]);
    let end = b.log_end();
    b.disk.stall(true);
    a.connect().store(&["tail"]);
    // The master can neither have it dropped from the set, nor give it the tail again.
    [&a.ha, &a.uplinks[0]].into_iter().for_each(Proxy::cut);
    b.crash();
    b.overwrite(end, &[0; 4096]);
    b.start();
    assert_eq!(b.log_end(), end);
    a.crash();
    [&a.ha, &a.uplinks[0]].into_iter().for_each(Proxy::heal);

    until(|| cluster.set().in_sync.iter().all(|member| !member.is_alive));
    cluster.elect(cluster.id_of(&b)).refused(CANNOT_ELECT, "not in sync");
    assert_eq!(b.connect().send(&message(), "refused").code, UNAVAILABLE);
    a.start();
    cluster.await_set(&[&a, &b]);
    assert_eq!(a.bodies(), ["tail"]);
}

#[test]
fn the_tail_that_a_former_master_has_cut_never_appears() {
    let cluster = Cluster::start(1);
    let [mut a, mut b] = cluster.group(&[]);
    a.connect().store(&["shared"]);
    let shared = a.log_end();
    a.ha.cut();
    send_unconfirmed(&a, "dropped");
    a.crash();
    a.ha.heal();
    cluster.await_set(&[&b]);
    b.connect().store(&["new"]);

    // What follows the greeting is the request for the log, once the cut is made.
    b.ha.lose(|way, bytes| way == Way::In && !bytes.starts_with(b"APOGEEHA"));
    a.start();
    until(|| b.ha.has_lost());
    a.crash();
    a.start();
    assert_eq!(a.log_end(), shared);
    b.ha.heal();
    cluster.await_set(&[&b, &a]);
    b.crash();
    cluster.await_set(&[&a]);
    assert_eq!(a.bodies(), ["shared", "new"]);
}

#[test]
fn a_master_whose_log_is_stuck_resigns() {
    let cluster = Cluster::start(1);
    let [a, b] =
        cluster.group(&[("flushDiskType", "SYNC_FLUSH"), ("haMaxTimeSlaveNotCatchup", "1500")]);
    a.connect().store(&["before"]);
    a.disk.stall(true);
    let (mut wire, ticket) = send_unconfirmed(&a, "stuck");
    cluster.await_set(&[&b]);
    b.connect().store(&["after"]);
    a.disk.stall(false);
    assert!([0, UNAVAILABLE].contains(&wire.reply(ticket).code));
    cluster.await_set(&[&b, &a]);
    assert_eq!(b.bodies(), ["before", "stuck", "after"]);
}

#[test]
fn a_controller_with_older_state_is_ignored_until_an_operator_names_the_master() {
    let mut cluster = Cluster::start(1);
    let [mut a, b] = cluster.group(&[]);
    let (ids, state, backup) =
        ([&a, &b].map(|it| cluster.id_of(it)), cluster.path("controller"), cluster.path("backup"));
    cluster.crash_controller(0);
    copy_folder(&state, &backup);
    cluster.start_controller(0);
    a.stop();
    cluster.await_set(&[&b]);
    b.connect().store(&["only on b"]);

    // By this state `a` is the master, and it lacks a message.
    cluster.crash_controller(0);
    copy_folder(&backup, &state);
    a.start();
    cluster.start_controller(0);
    assert_eq!([&a, &b].map(|it| cluster.id_of(it)), ids);
    assert_eq!(a.connect().send(&message(), "refused").code, UNAVAILABLE);
    b.connect().store(&["meanwhile"]);
    assert!(!a.status().is_master);

    cluster.elect(ids[1]).ok();
    cluster.await_set(&[&b, &a]);
    assert_eq!(a.bodies(), ["only on b", "meanwhile"]);
}

#[test]
fn after_the_loss_of_the_controller_the_replicas_show_which_id_to_elect() {
    let mut cluster = Cluster::start(1);
    let [mut a, mut b] = cluster.group(&[]);
    a.connect().store(&["kept"]);
    let id_of = |it: &Replica| {
        it.connect().call(code::GET_EPOCHS, &(), &[]).json::<BrokerEpochs>().replica_id.unwrap()
    };
    let ids = [&a, &b].map(id_of);
    cluster.crash_controller(0);
    std::fs::remove_dir_all(cluster.path("controller")).unwrap();
    b.restart();
    a.restart();
    until(|| cluster.route() == [(ids[0], a.address()), (ids[1], b.address())].into());

    let empty = cluster.replica(&[]).started();
    cluster.start_controller(0);
    until(|| cluster.elect(ids[0] as i64).code == SUCCESS);
    cluster.elect(0).refused(CANNOT_ELECT, "ids start at 1");
    cluster.await_set(&[&a, &b, &empty]);
    assert_eq!(a.bodies(), ["kept"]);
}
