//! Quotas, rates and schemas.

use std::{
    io::Write,
    time::{Duration, Instant},
};

use apogee_common::{QueueId, record::sys_flag};
use apogee_remoting::protocol::{members::MessageModel, pop::Pop};
use flate2::write::ZlibEncoder;

use super::*;

const BODY: [u8; 100] = [b'x'; 100];

/// With a quota of so many messages, and [`GROUP`] at the start of the topic.
fn with_quota(messages: usize, policy: &str, keys: &[(&str, &str)]) -> (Cluster, Replica, Wire) {
    let (cluster, master) = start(keys);
    let mut wire = master.connect();
    let bytes = messages * wire.record_len(&BODY);
    wire.set_policy(&format!("backlogQuota={bytes}B backlogPolicy={policy}"));
    wire.commit(0, 0).ok();
    (cluster, master, wire)
}

fn to_queue(queue: usize) -> SendMessage<'static> {
    SendMessage { queue: queue as i32 % 2, ..message() }
}

#[test]
fn the_quota_is_exact_over_queues_and_connections_and_follows_commits() {
    let (_cluster, master, mut wire) = with_quota(11, "producer_exception", &[]);
    let flood = || {
        let mut wire = master.connect();
        let tickets =
            Vec::from_iter((0..50).map(|n| wire.post(code::SEND_SHORT, &to_queue(n), &BODY)));
        tickets.into_iter().filter(|&it| wire.reply(it).code == status::SUCCESS).count()
    };
    let flooded = std::thread::scope(|scope| {
        [(); 3].map(|()| scope.spawn(flood)).map(|it| it.join().unwrap())
    });
    let mut fill =
        || (0..20).filter(|_| wire.send(&message(), BODY).code == status::SUCCESS).count();
    assert_eq!(flooded.iter().sum::<usize>() + fill(), 11);

    wire.send(&message(), BODY).refused(status::UNAVAILABLE, "backlogQuota: group billing has");
    wire.send_with(&[("TIMER_DELAY_SEC", "3600")], BODY).ok();
    wire.commit(0, 2).ok();
    assert_eq!([(); 3].map(|()| wire.send(&message(), BODY).code), [0, 0, status::UNAVAILABLE]);
}

#[test]
fn acked_holes_are_no_backlog() {
    let (_cluster, _master, mut wire) = with_quota(200, "producer_exception", &[]);
    (0..200).for_each(|_| drop(wire.send(&message(), BODY).ok()));
    let odd = Vec::from_iter(wire.pop_all().into_iter().filter(|lent| lent.offset % 2 == 1));
    wire.ack_all(&odd);
    assert_eq!((0..120).filter(|_| wire.send(&message(), BODY).code == 0).count(), 100);
}

#[test]
fn only_a_clustering_group_that_exists_has_a_backlog() {
    let (_cluster, master, mut wire) = with_quota(1, "producer_exception", &[]);
    wire.send(&message(), [0; 5000]).ok();
    assert_eq!(wire.send(&message(), BODY).code, status::UNAVAILABLE);
    let (mut member, mut beat) = (master.connect(), consumer(GROUP, &[(TOPIC, "*")]));
    beat.model = MessageModel::Broadcasting;
    member.join("listener", beat);
    assert_eq!(wire.send(&message(), BODY).code, status::UNAVAILABLE, "it has committed as one");
    let delete = |clean| [("groupName", GROUP), ("cleanOffset", clean)];
    wire.call(code::DELETE_GROUP, &Fields(&delete("false")), &[]).ok();
    wire.send(&message(), BODY).ok();
    wire.call(code::DELETE_GROUP, &Fields(&delete("true")), &[]).ok();
    member.commit(0, 0).ok();
    wire.send(&message(), BODY).ok();
}

#[test]
fn a_quota_of_age_refuses_until_the_old_message_is_consumed() {
    let (_cluster, master) = start(&[]);
    let mut wire = master.connect();
    wire.set_policy("backlogQuota=300ms");
    wire.commit(0, 0).ok();
    let started = Instant::now();
    let refusal = eventually(|| Some(wire.send(&message(), "").remark).filter(|it| !it.is_empty()));
    assert!(refusal.contains("ms old") && started.elapsed() >= Duration::from_millis(300));
    let end = wire.max_offset();
    wire.commit(0, end as i64).ok();
    wire.send(&message(), "").ok();
}

#[test]
fn held_sends_keep_their_order_and_let_the_commit_on_their_connection_through() {
    let keys = [("backlogHoldMillis", "60000")];
    let (_cluster, master, mut wire) = with_quota(2, "producer_request_hold", &keys);
    let bodies = Vec::from_iter((0..6).map(|n| format!("{n:0>100}")));
    let tickets = Vec::from_iter(
        bodies.iter().map(|it| wire.post(code::SEND_SHORT, &message(), it.as_bytes())),
    );
    for (n, pair) in tickets.chunks(2).enumerate() {
        pair.iter().for_each(|&ticket| drop(wire.reply(ticket).ok()));
        assert_eq!(wire.max_offset(), 2 * n as u64 + 2);
        wire.commit(0, 2 * n as i64 + 2).ok();
    }
    assert_eq!(master.bodies(), bodies);
}

#[test]
fn a_held_send_that_times_out_is_not_stored() {
    let keys = [("backlogHoldMillis", "200")];
    let (_cluster, _master, mut wire) = with_quota(1, "producer_request_hold", &keys);
    wire.send(&message(), BODY).ok();
    let started = Instant::now();
    wire.send(&message(), BODY).refused(status::UNAVAILABLE, "backlogQuota");
    assert!(started.elapsed() >= Duration::from_millis(200));
    assert_eq!(wire.max_offset(), 1);
}

#[test]
fn eviction_takes_the_oldest_from_the_slow_group_alone_and_for_good() {
    let (_cluster, mut master, mut wire) = with_quota(5, "consumer_backlog_eviction", &[]);
    (0..20).for_each(|n| drop(wire.send(&to_queue(n), BODY).ok()));
    until(|| wire.group_stats().evicted == 15);
    assert_eq!([wire.committed(0), wire.committed(1)], [Some(8), Some(7)]);
    wire.set_policy("backlogQuota=");
    master.restart();
    let mut wire = master.connect();
    wire.commit(0, 1).ok();
    assert_eq!((wire.committed(0), wire.pull(&pull(1)).ok().bodies().len()), (Some(8), 2));
    assert_eq!(wire.pull(&Pull { group: "newcomer", ..pull(0) }).ok().bodies().len(), 10);
}

#[test]
fn sends_over_the_rate_are_slowed_and_then_refused_and_other_topics_are_not() {
    let (_cluster, master) = start(&[]);
    let mut wire = master.connect();
    wire.set_policy("publishRate=100/s");
    let started = Instant::now();
    (0..50).for_each(|n| drop(wire.send(&to_queue(n), "").ok()));
    assert!(started.elapsed() >= Duration::from_millis(290));
    let tickets = Vec::from_iter((0..5000).map(|n| wire.post(code::SEND_SHORT, &to_queue(n), b"")));
    let replies = Vec::from_iter(tickets.into_iter().map(|ticket| wire.reply(ticket)));
    let stored = replies.iter().filter(|reply| reply.code == status::SUCCESS).count() + 50;
    assert!(stored as f64 <= 100.0 * started.elapsed().as_secs_f64() + 122.0, "{stored}");
    let refusal = replies.iter().find(|reply| reply.code != status::SUCCESS).unwrap();
    refusal.refused(status::UNAVAILABLE, "the publishRate of topic orders is exceeded");
    (0..500).for_each(|_| drop(wire.send(&SendMessage { topic: "free", ..message() }, "").ok()));
}

#[test]
fn pulls_and_pops_of_all_queues_share_the_dispatch_rate() {
    let (_cluster, master) = start(&[]);
    let mut wire = master.connect();
    (0..2).for_each(|queue| wire.store_numbers(queue, 20));
    wire.set_config("brokerDispatchRate=100/s").ok();
    let (started, mut next, mut popped) = (Instant::now(), [0; 2], 0);
    while next != [20; 2] {
        for (next, queue) in next.iter_mut().zip(0..).filter(|(next, _)| **next < 20) {
            let request = [pull, long_poll][queue as usize](*next as i64);
            *next = wire.pull(&Pull { queue: QueueId(queue), ..request }).ok().outcome().1;
        }
    }
    while popped < 40 {
        popped += wire.pop(&Pop { group: "popper", ..long_pop() }).len();
    }
    // All but the burst of 20.
    assert!(started.elapsed() >= Duration::from_millis(590));
}

#[test]
fn a_body_that_does_not_fit_is_refused_with_its_field_however_it_is_sent() {
    let (_cluster, master) = start(&[]);
    let mut wire = master.connect();
    wire.change(&[("schema orders 001", Some(r#"json {"properties":{"id":{"type":"integer"}}}"#))]);
    wire.send(&message(), "unchecked").ok();
    wire.set_policy("schemaValidation=true");
    for (id, expected) in [("1", status::SUCCESS), ("\"one\"", status::ILLEGAL_MESSAGE)] {
        let [short, long] = [0, 50_000].map(|len| format!(r#"{{"id":{id}}}{}"#, " ".repeat(len)));
        let mut zlib = ZlibEncoder::new(Vec::new(), Default::default());
        zlib.write_all(long.as_bytes()).unwrap();
        for reply in [
            wire.send(&message(), &short),
            wire.send(&message(), &long),
            wire.send(
                &SendMessage { sys_flag: sys_flag::COMPRESSED, ..message() },
                zlib.finish().unwrap(),
            ),
            wire.call(code::SEND_BATCH, &message(), &batch(&[("{}", &[]), (&short, &[])])),
            wire.send_with(&[("DELAY", "18")], &short),
        ] {
            assert_eq!(
                (reply.code, reply.remark.contains("schema at /id")),
                (expected, expected != 0)
            );
        }
    }
    assert_eq!(wire.max_offset(), 6);
}
