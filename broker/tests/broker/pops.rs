//! What a pop gets, and when an unacked message returns.

use std::{collections::BTreeSet, thread};

use apogee_common::{GroupSettings, Permission, Timestamp, TopicSettings};
use apogee_remoting::{
    frame::Form,
    protocol::{
        code,
        pop::{Available, AwaitAvailable, Pop, Popped},
        pull::Pull,
        send::SendMessage,
        status::{INVALID_PARAMETER, NO_PERMISSION, NO_TOPIC, STALE_HANDLE},
    },
};

use crate::fixture::*;

#[test]
fn a_pop_describes_its_messages_and_hides_them_from_its_group_alone() {
    let broker = Fixture::start();
    let mut wire = broker.connect();
    wire.store_numbers(1, 40);
    let reply = wire.call(code::POP, &Pop { max_messages: 3, ..pop() }, &[]);
    let Popped { starts, offsets, redeliveries, rest, invisible_millis, .. } = reply.header();
    assert_eq!((starts.as_deref(), offsets.as_deref()), (Some("0 1 0"), Some("0 1 0,1,2")));
    assert_eq!((redeliveries, rest, invisible_millis), (None, 37, HOUR));
    assert_eq!(reply.bodies(), ["0", "1", "2"]);
    assert!(wire.pop(&Pop { queue: 0, ..pop() }).is_empty());
    assert_eq!(wire.pop(&Pop { max_messages: 99, queue: 1, ..pop() }).len(), 32);
    assert_eq!(bodies(&wire.pop_all()), ["35", "36", "37", "38", "39"]);
    assert_eq!(bodies(&wire.pop(&Pop { group: "other", max_messages: 0, ..pop() })), ["0"]);
}

#[test]
fn a_pop_that_is_not_allowed_says_why() {
    let broker = Fixture::start();
    let mut wire = broker.connect();
    wire.call(code::POP, &Pop { topic: "none", ..pop() }, &[]).refused(NO_TOPIC, "none");
    wire.call(code::POP, &Pop { queue: 2, ..pop() }, &[]).refused(INVALID_PARAMETER, "no queue 2");
    let attempt = Some(&*"a".repeat(256));
    wire.call(code::POP, &Pop { ordered: true, attempt, ..pop() }, &[])
        .refused(INVALID_PARAMETER, "attemptId");
    wire.set_group(&GroupSettings { consume: false, ..GroupSettings::default() });
    wire.call(code::POP, &pop(), &[]).refused(NO_PERMISSION, "consumeEnable");
}

#[test]
fn each_waiting_pop_gets_another_message() {
    let broker = Fixture::start();
    let (mut wire, mut sender) = (broker.connect(), broker.connect());
    let (start, short) = (Timestamp::now(), Pop { wait_millis: 50, ..pop() });
    assert!(wire.pop(&short).is_empty() && Timestamp::now() - start >= 50);
    let tickets =
        [(); 2].map(|()| wire.post(code::POP, &Pop { max_messages: 1, ..long_pop() }, &[]));
    assert!(tickets.into_iter().all(|ticket| wire.is_unanswered(ticket)));
    sender.store(&["a"]);
    sender.send(&SendMessage { queue: 1, ..message() }, "b").ok();
    let mut got = tickets.map(|ticket| wire.reply(ticket).bodies().concat());
    got.sort();
    assert_eq!(got, ["a", "b"]);
}

#[test]
fn a_waiting_pop_learns_of_new_queues_and_of_its_topics_end() {
    let broker = Fixture::start();
    let (mut wire, mut admin) = (broker.connect(), broker.connect());
    let ticket = wire.post(code::POP, &long_pop(), &[]);
    assert!(wire.is_unanswered(ticket));
    admin.set_topic(TOPIC, &TopicSettings::new(3, Permission::READ_WRITE));
    admin.store_numbers(2, 2);
    assert_eq!(wire.reply(ticket).bodies(), ["0", "1"]);
    let ticket = wire.post(code::POP, &long_pop(), &[]);
    assert!(wire.is_unanswered(ticket));
    admin.delete_topic(TOPIC).ok();
    assert_eq!(wire.reply(ticket).code, NO_TOPIC);
}

#[test]
fn awaiting_a_message_takes_none() {
    let broker = Fixture::start();
    let mut wire = broker.connect();
    let (group, topic) = (GROUP, TOPIC);
    let now =
        AwaitAvailable { group, topic, queue: -1, wait_millis: 0, ordered: false, attempt: None };
    let ticket =
        wire.post(code::AWAIT_AVAILABLE, &AwaitAvailable { wait_millis: 60_000, ..now }, &[]);
    assert!(wire.is_unanswered(ticket));
    wire.store(&["a"]);
    assert!(wire.reply(ticket).header::<Available>().any);
    assert_eq!(bodies(&wire.pop(&pop())), ["a"]);
    assert!(!wire.call(code::AWAIT_AVAILABLE, &now, &[]).header::<Available>().any);
}

#[test]
fn a_new_group_gets_its_start_on_all_old_queues_at_its_first_pop() {
    let broker = Fixture::with(&[("accessMessageInMemoryMaxRatio", "0")]);
    let mut wire = broker.connect();
    (0..2).for_each(|queue| wire.store_numbers(queue, 5));
    let mut got = wire.pop(&Pop { init_mode: 1, max_messages: 1, ..pop() });
    (0..2).for_each(|queue| wire.store_numbers(queue, 2));
    got.extend(wire.pop(&Pop { init_mode: 1, ..pop() }));
    let places: BTreeSet<_> = got.iter().map(|it| (it.queue, it.offset)).collect();
    assert_eq!(Vec::from_iter(places), [(0, 4), (0, 5), (0, 6), (1, 4), (1, 5), (1, 6)]);
}

#[test]
fn what_a_tag_filter_passes_over_is_no_lag() {
    let broker = Fixture::start();
    let mut wire = broker.connect();
    // More than one look passes over.
    wire.store_numbers(0, 9000);
    wire.store(&["a", "b", "c", "d"]);
    let lent = wire.pop(&Pop { expression: Some("a || c"), ..long_pop() });
    assert_eq!((bodies(&lent), wire.lag()), (vec!["a", "c"], 2));
    wire.ack_all(&lent);
    assert_eq!((wire.committed(0), wire.lag()), (Some(9004), 0));
}

#[test]
fn an_unacked_message_returns_ever_later_and_then_dies_without_a_pop() {
    let broker = Fixture::start();
    let mut wire = broker.connect();
    let policy = r#"{"type":"CUSTOMIZED","customizedRetryPolicy":{"next":[0,0,100,200]}}"#;
    let retry_policy = Some(policy.into());
    wire.set_group(&GroupSettings { max_retries: 3, retry_policy, ..GroupSettings::default() });
    wire.store(&["a"]);
    let brief = Pop { invisible_millis: 20, ..long_pop() };
    let mut last = wire.pop(&brief).remove(0);
    for (redeliveries, millis) in [(1, 20), (2, 120), (3, 220)] {
        let next = wire.pop(&brief).remove(0);
        assert_eq!((&*next.body, next.offset, next.redeliveries), ("a", 0, redeliveries));
        assert!(next.popped_at - last.popped_at > millis, "{last:?} {next:?}");
        last = next;
    }
    let letters =
        eventually(|| Some(wire.dead_letters(&all_dead_letters())).filter(|it| it.total > 0));
    assert_eq!(
        (letters.total, &*letters.oldest[0].topic, letters.oldest[0].deliveries),
        (1, TOPIC, 4)
    );
    assert_eq!((wire.pop(&pop()).len(), wire.holes(9).total, wire.lag()), (0, 0, 0));
}

#[test]
fn the_back_off_follows_the_delay_levels_but_not_after_a_change_of_invisibility() {
    let broker = Fixture::with(&[("messageDelayLevel", "1h 2h")]);
    let mut wire = broker.connect();
    wire.store(&["a"]);
    let mut stale = None;
    for (deliveries, back_off) in [(1, 0), (2, HOUR), (3, 2 * HOUR), (4, 2 * HOUR)] {
        let lent = wire.pop(&long_pop()).remove(0);
        let hole = wire.holes(1).oldest.remove(0);
        assert_eq!(
            (hole.deliveries, hole.visible_at),
            (deliveries, lent.popped_at + HOUR + back_off)
        );
        stale.inspect(|stale| wire.ack(stale).refused(STALE_HANDLE, "stale"));
        stale = Some(wire.extend(&lent, 0));
    }
}

#[test]
fn a_last_try_that_a_crash_interrupts_still_dies_once() {
    let mut broker = Fixture::start();
    let mut wire = broker.connect();
    wire.set_group(&GroupSettings { max_retries: 0, ..GroupSettings::default() });
    wire.store(&["a", "b"]);
    let lent = wire.pop(&pop());
    broker.crash();
    let mut wire = broker.connect();
    wire.extend(&lent[1], 0);
    until(|| wire.holes(9).total == 1);
    broker.crash();
    let mut wire = broker.connect();
    assert_eq!(
        wire.pull(&Pull { topic: "%DLQ%billing", group: "tool", ..pull(0) }).bodies(),
        ["b"]
    );
    assert_eq!((wire.pop(&pop()).len(), wire.lag()), (0, 1));
}

#[test]
fn leases_on_expired_messages_end() {
    let mut broker = Fixture::with(&SHORT_RETENTION);
    let mut wire = broker.connect();
    wire.store(&["out", "never popped"]);
    wire.pop(&Pop { max_messages: 1, invisible_millis: 0, ..pop() });
    broker.expire_first_segment();
    let mut wire = broker.connect();
    assert_eq!(wire.holes(9).total, 0);
    wire.store(&["new"]);
    assert_eq!((bodies(&wire.pop(&long_pop())), wire.lag()), (vec!["new"], 1));
}

#[test]
fn the_binary_header_carries_pops_codes_cut_short() {
    let broker = Fixture::start();
    let mut wire = broker.connect();
    wire.form = Form::Binary;
    wire.store(&["a"]);
    let lent = wire.call(code::POP & 0xFFFF, &pop(), &[]).lent();
    let lent = wire.extend(&lent[0], HOUR);
    wire.ack(&lent).ok();
    assert_eq!(wire.committed(0), Some(1));
}

#[test]
fn under_sync_flush_pops_and_acks_wait_for_the_disk() {
    let broker = Fixture::with(&[("flushDiskType", "SYNC_FLUSH")]);
    let mut wire = broker.connect();
    wire.store(&["a", "b", "c"]);
    let lent = wire.pop(&Pop { max_messages: 2, ..pop() });
    broker.disk.stall(true);
    let tickets = [
        wire.post(code::POP, &pop(), &[]),
        wire.post_about(code::ACK, &lent[0], 0),
        wire.post_about(code::EXTEND, &lent[1], HOUR),
    ];
    assert!(tickets.into_iter().all(|ticket| wire.is_unanswered(ticket)));
    broker.disk.stall(false);
    assert_eq!(tickets.map(|ticket| wire.reply(ticket).ok().bodies().concat()), ["c", "", ""]);
}

#[test]
fn threads_that_pop_one_queue_get_each_message_once() {
    const COUNT: usize = 6000;
    let broker = Fixture::start();
    broker.connect().store_numbers(0, COUNT);
    let consume = |mut wire: Wire, max_messages| {
        let mut offsets = Vec::new();
        loop {
            let lent = wire.pop(&Pop { max_messages, ..pop() });
            if lent.is_empty() {
                return offsets;
            }
            wire.ack_all(&lent);
            offsets.extend(lent.iter().map(|lent| lent.offset));
        }
    };
    let threads = [1, 3, 7, 7, 20, 32].map(|most| {
        let wire = broker.connect();
        thread::spawn(move || consume(wire, most))
    });
    let mut offsets = threads.map(|thread| thread.join().unwrap()).concat();
    offsets.sort_unstable();
    assert_eq!(offsets, Vec::from_iter(0..COUNT as u64));
    assert_eq!(broker.connect().committed(0), Some(COUNT as u64));
}
