//! Acks, changes of invisibility, and the holes between acks.

use apogee_common::Timestamp;
use apogee_remoting::protocol::{
    code,
    pop::{Pop, Popped},
    send::SendMessage,
    stats::GroupStats,
    status::{INVALID_PARAMETER, NO_GROUP, STALE_HANDLE},
};

use crate::fixture::*;

/// Acks the messages at these distances from the first, as Java's `BitSet` names them.
fn batch_ack(wire: &mut Wire, first: &Lent, bits: &[u8]) -> Reply {
    let Lent { queue, offset, popped_at, .. } = first;
    let bits: Vec<_> = bits.iter().map(|byte| byte.cast_signed()).collect();
    let place = format!(r#""c":"{GROUP}","t":"{TOPIC}","r":"0","q":{queue}"#);
    let body = format!(r#"{{"acks":[{{{place},"pt":{popped_at},"so":{offset},"b":{bits:?}}}]}}"#);
    wire.call(code::BATCH_ACK, &(), body.as_bytes())
}

#[test]
fn only_the_newest_handle_acks_and_then_for_good() {
    for restart in [Fixture::restart, Fixture::crash] {
        let mut broker = Fixture::start();
        let mut wire = broker.connect();
        wire.store(&["a"]);
        let old = wire.pop(&Pop { invisible_millis: 0, ..pop() }).remove(0);
        let new = wire.extend(&old, HOUR);
        wire.ack(&old).refused(STALE_HANDLE, "stale");
        restart(&mut broker);
        let mut wire = broker.connect();
        wire.ack(&old).refused(STALE_HANDLE, "stale");
        assert_eq!((wire.pop(&pop()).len(), wire.lag()), (0, 1));
        wire.ack(&new).ok();
        restart(&mut broker);
        let mut wire = broker.connect();
        wire.ack(&new).ok();
        let ticket = wire.post_about(code::EXTEND, &new, 0);
        wire.reply(ticket).refused(STALE_HANDLE, "stale");
        assert_eq!((wire.pop(&pop()).len(), wire.holes(9).total, wire.lag()), (0, 0, 0));
    }
}

#[test]
fn a_message_that_was_never_lent_cannot_be_acked() {
    let broker = Fixture::start();
    let mut wire = broker.connect();
    wire.store(&["a", "b"]);
    let lent = wire.pop(&Pop { max_messages: 1, ..pop() }).remove(0);
    for (queue, offset) in [(0, 1), (0, 2), (0, u64::MAX / 2), (1, 0)] {
        wire.ack(&Lent { queue, offset, ..lent.clone() }).refused(STALE_HANDLE, "stale");
    }
    assert_eq!(bodies(&wire.pop_all()), ["b"]);
}

#[test]
fn a_batch_acks_exactly_its_bits() {
    let broker = Fixture::start();
    let mut wire = broker.connect();
    wire.store_numbers(0, 10);
    let lent = wire.pop(&pop());
    let left = |wire: &mut Wire| Vec::from_iter(wire.holes(99).oldest.iter().map(|it| it.offset.0));
    batch_ack(&mut wire, &lent[1], &[0b1000_0101, 1]).ok();
    assert_eq!(left(&mut wire), [0, 2, 4, 5, 6, 7]);
    wire.extend(&lent[4], HOUR);
    batch_ack(&mut wire, &lent[4], &[0b111]).refused(STALE_HANDLE, "stale");
    assert_eq!(left(&mut wire), [0, 2, 4, 7]);
    for bits in [&[0][..], &[0xFF; 8193]] {
        batch_ack(&mut wire, &lent[0], bits).refused(INVALID_PARAMETER, "1 to 65536");
    }
    assert_eq!(wire.lag(), 4);
}

#[test]
fn progress_counts_acks_past_a_hole_and_what_is_out_also_after_a_restart() {
    let mut broker = Fixture::start();
    let mut wire = broker.connect();
    wire.store_numbers(0, 10);
    let lent = wire.pop(&Pop { max_messages: 7, ..pop() });
    wire.ack_all(&[0, 2, 3].map(|n| lent[n].clone()));
    broker.restart();
    let mut wire = broker.connect();
    let reply = wire.call(code::GET_GROUP_STATS, &Fields(&[("consumerGroup", GROUP)]), &[]);
    let (_, queue) = reply.json::<GroupStats>().queues.pop_first().unwrap();
    assert_eq!((queue.committed.0, queue.acked_ahead, queue.pulled.0), (3, 2, 7));
    assert_eq!(wire.committed(0), Some(1));
}

#[test]
fn a_pops_start_offset_is_its_least() {
    let broker = Fixture::start();
    let mut wire = broker.connect();
    wire.store_numbers(0, 2);
    let lent = wire.pop(&pop());
    wire.extend(&lent[1], 0);
    let visible_at = wire.extend(&lent[0], 5).popped_at + 5;
    until(|| Timestamp::now() > visible_at);
    let Popped { starts, offsets, .. } = wire.call(code::POP, &pop(), &[]).header();
    assert_eq!((starts.as_deref(), offsets.as_deref()), (Some("0 0 0"), Some("0 0 1,0")));
}

#[test]
fn with_every_other_one_of_200_000_acked_exactly_the_others_are_left_after_a_crash() {
    const COUNT: u64 = 200_000;
    let mut broker = Fixture::start();
    let mut wire = broker.connect();
    wire.store_numbers(0, COUNT as usize);
    let lent = wire.pop_all();
    for pop in lent.chunks(32) {
        batch_ack(&mut wire, &pop[0], &[0b0101_0101; 4]).ok();
    }
    broker.crash();
    let mut wire = broker.connect();
    assert_eq!((wire.holes(1).total, wire.lag()), (COUNT / 2, COUNT / 2));
    assert!(wire.pop(&pop()).is_empty());

    let others: Vec<_> = lent.into_iter().skip(1).step_by(2).collect();
    // A pull passes over what is acked, and is much quicker than waking each of the others.
    let (mut pulled, mut next) = (Vec::new(), 1);
    while next < COUNT {
        let reply = wire.pull(&pull(next.cast_signed())).ok();
        pulled.extend(reply.bodies().into_iter().map(String::from));
        next = reply.outcome().1;
    }
    assert!(wire.committed(0) == Some(1) && pulled == bodies(&others));

    let woken: Vec<_> = others.iter().step_by(97).map(|lent| wire.extend(lent, 0)).collect();
    let mut returned = Vec::new();
    while returned.len() < woken.len() {
        returned.extend(wire.pop(&long_pop()));
    }
    returned.sort_by_key(|lent| lent.offset);
    assert!(bodies(&returned) == bodies(&woken) && wire.pop(&pop()).is_empty());
}

#[test]
fn holes_are_listed_oldest_first_with_their_holders() {
    let broker = Fixture::start();
    let (mut member, mut stranger) = (broker.connect(), broker.connect());
    let unknown = Fields(&[("consumerGroup", GROUP), ("topic", TOPIC), ("limit", "1")]);
    member.call(code::LIST_HOLES, &unknown, &[]).refused(NO_GROUP, GROUP);
    member.join("worker-7", consumer(GROUP, &[(TOPIC, "*")]));
    for (queue, key) in [(1, "A"), (0, "B"), (1, "C"), (0, "D"), (0, "E")] {
        let properties = &properties(&[("UNIQ_KEY", key)]);
        member.send(&SendMessage { queue, properties, ..message() }, key).ok();
    }
    let lent = member.pop(&Pop { queue: 0, max_messages: 2, ..pop() });
    stranger.pop(&Pop { queue: 1, ..pop() });
    member.ack(&lent[1]).ok();
    let holes = member.holes(2);
    let [a, b] = &holes.oldest[..] else { panic!("{holes:?}") };
    assert_eq!((holes.total, &*a.unique_key, &*b.unique_key), (3, "A", "B"));
    assert_eq!((a.queue.0, b.queue.0, &*b.holder), (1, 0, "worker-7"));
    assert!(a.holder.starts_with("127.0.0.1:"), "{a:?}");
    assert_eq!(member.lag(), 4);
}

#[test]
fn skipping_20_of_50_holes_takes_exactly_the_oldest_20() {
    let mut broker = Fixture::start();
    let mut wire = broker.connect();
    for n in 0..100 {
        wire.send(&SendMessage { queue: i32::from(n % 3 == 0), ..message() }, n.to_string()).ok();
    }
    let number = |lent: &Lent| lent.body.parse::<u32>().unwrap();
    let (acked, holes): (Vec<_>, _) =
        wire.pop_all().into_iter().partition(|it| number(it) % 2 == 0);
    wire.ack_all(&acked);
    assert_eq!((wire.skip(0), wire.skip(20)), (0, 20));
    broker.crash();
    let mut wire = broker.connect();
    assert_eq!((wire.holes(0).total, wire.lag()), (30, 30));
    for lent in &holes {
        let ticket = wire.post_about(code::EXTEND, lent, HOUR);
        assert_eq!(wire.reply(ticket).code == STALE_HANDLE, number(lent) < 40, "{lent:?}");
    }
    // Those that were never popped count too.
    wire.store(&["a", "b"]);
    assert_eq!(wire.skip(31), 31);
    assert_eq!(bodies(&wire.pop_all()), ["b"]);
    assert_eq!((wire.skip(u64::MAX / 2), wire.lag()), (1, 0));
}
