//! Delayed messages: when they arrive, and what can be done to them before.

use apogee_common::{Permission, QueueId, Timestamp, TopicSettings};
use apogee_remoting::{
    frame::Form,
    protocol::{
        code,
        pull::Pull,
        send::{HeldSent, SendMessage},
        status::{ILLEGAL_MESSAGE, ILLEGAL_OPERATION, NO_PERMISSION, SUCCESS},
        timers::{ListTimers, PendingTimers, Recall, RecallHandle, Reschedule, Rescheduled},
    },
};

use crate::fixture::*;

#[track_caller]
pub fn handle(reply: Reply) -> RecallHandle {
    reply.header::<HeldSent>().recall_handle.unwrap()
}

/// `name` is its body and its key.
#[track_caller]
pub fn schedule(wire: &mut Wire, name: &str, millis: u64) -> RecallHandle {
    handle(wire.send_with(&[("TIMER_DELAY_MS", &millis.to_string()), ("KEYS", name)], name))
}

pub fn recall_of(handle: &RecallHandle) -> Recall {
    Recall { topic: handle.topic.clone(), handle: handle.clone() }
}

pub fn recall(wire: &mut Wire, handle: &RecallHandle) -> Reply {
    wire.call(code::RECALL, &recall_of(handle), &[])
}

pub fn reschedule(wire: &mut Wire, handle: &RecallHandle, due: Timestamp) -> Reply {
    wire.call(code::RESCHEDULE, &Reschedule { handle: handle.clone(), due }, &[])
}

/// How many are pending, and the keys of the soonest.
pub fn list(wire: &mut Wire, id: Option<&str>, limit: u32) -> (u64, String) {
    let request = ListTimers { topic: TOPIC.parse().unwrap(), id: id.map(Into::into), limit };
    let timers: PendingTimers = wire.call(code::LIST_TIMERS, &request, &[]).json();
    (timers.total, timers.soonest.into_iter().map(|timer| timer.keys).collect())
}

/// The body and time of each of the queue's first `count` messages.
pub fn arrivals(wire: &mut Wire, count: usize) -> Vec<(String, Timestamp)> {
    let mut all = Vec::new();
    while all.len() < count {
        let reply = wire.pull(&Pull { max_messages: 1000, ..long_poll(all.len() as i64) }).ok();
        let times = reply.records().into_iter().map(|record| record.stored_at);
        all.extend(reply.bodies().into_iter().map(String::from).zip(times));
    }
    all
}

#[test]
fn no_kind_of_delay_ends_early() {
    let broker = Fixture::with(&[("messageDelayLevel", "1h 1s")]);
    let (mut wire, start) = (broker.connect(), Timestamp::now());
    let at = (start + 300).to_string();
    for (pair, millis) in [
        (("DELAY", "1"), HOUR),
        (("DELAY", "99"), 1000),
        (("TIMER_DELAY_SEC", "1"), 1000),
        (("TIMER_DELAY_MS", "37"), 37),
        (("TIMER_DELIVER_MS", &*at), 300),
        (("TIMER_DELIVER_MS", "5"), 0),
    ] {
        wire.send_with(&[pair], millis.to_string()).ok();
    }
    for (millis, arrived_at) in arrivals(&mut wire, 5) {
        assert!(arrived_at - start >= millis.parse().unwrap(), "{millis}");
    }
    assert_eq!(list(&mut wire, None, 0).0, 1);
}

#[test]
fn timers_fire_by_due_time_and_then_in_the_order_sent() {
    let broker = Fixture::start();
    let (mut wire, mut random) = (broker.connect(), fastrand::Rng::with_seed(4));
    let mut dues: Vec<_> =
        (0..300).map(|n| (schedule(&mut wire, &n.to_string(), random.u64(1..60)).due, n)).collect();
    dues.sort_unstable();
    for ((due, n), (body, arrived_at)) in dues.into_iter().zip(arrivals(&mut wire, 300)) {
        assert!(body == n.to_string() && arrived_at >= due, "{n} {body} {due} {arrived_at}");
    }
}

#[test]
fn a_fired_message_that_is_sent_on_has_only_the_delay_that_is_added() {
    let broker = Fixture::with(&[("messageDelayLevel", "1s")]);
    let mut wire = broker.connect();
    schedule(&mut wire, "timer", 1);
    let level = handle(wire.send_with(&[("DELAY", "1"), ("TAGS", "t")], "level"));
    reschedule(&mut wire, &level, Timestamp::now() + 5);
    arrivals(&mut wire, 2);
    let (reply, later) = (wire.pull(&pull(0)), (Timestamp::now() + HOUR).to_string());
    assert_eq!(wire.pull(&Pull { expression: Some("t"), ..pull(0) }).bodies(), ["level"]);
    let added = [("TIMER_DELIVER_MS", &*later), ("TIMER_DELAY_SEC", "3600")];
    for (record, pair) in reply.records().iter().zip(added) {
        for (more, is_held) in [(&[][..], false), (&[pair], true)] {
            let properties = &[record.properties.0, &properties(more)].concat();
            let sent = wire.send(&SendMessage { properties, ..message() }, "x");
            assert_eq!(sent.header::<HeldSent>().recall_handle.is_some(), is_held, "{more:?}");
        }
    }
}

#[test]
fn only_a_pending_message_can_be_recalled_and_only_by_its_own_handle() {
    let mut broker = Fixture::start();
    let mut wire = broker.connect();
    let (fired, pending) = (schedule(&mut wire, "a", 1), schedule(&mut wire, "b", 365 * 24 * HOUR));
    wire.pull(&long_poll(0)).ok();
    wire.set_topic("other", &TopicSettings::new(1, Permission::READ_WRITE));
    for (wrong, cause) in [
        (fired, "not pending"),
        (RecallHandle { due: pending.due + 1, ..pending.clone() }, "not pending"),
        (RecallHandle { topic: "other".parse().unwrap(), ..pending.clone() }, "not pending"),
        (RecallHandle { broker_name: "broker-b".into(), ..pending.clone() }, "another broker"),
    ] {
        recall(&mut wire, &wrong).refused(ILLEGAL_OPERATION, cause);
    }
    broker.restart();
    recall(&mut broker.connect(), &pending).ok();
    broker.crash();
    recall(&mut broker.connect(), &pending).refused(ILLEGAL_OPERATION, "not pending");
    assert_eq!(list(&mut broker.connect(), None, 9).0, 0);
    broker.config.recall_message_enable = false;
    broker.restart();
    recall(&mut broker.connect(), &pending).refused(NO_PERMISSION, "recallMessageEnable");
}

#[test]
fn pending_messages_are_listed_soonest_first_and_can_be_rescheduled() {
    let mut broker = Fixture::start();
    let mut wire = broker.connect();
    let [c, a, b] =
        [("c", 3), ("a", 1), ("b", 2)].map(|(name, n)| schedule(&mut wire, name, n * HOUR));
    broker.restart();
    let mut wire = broker.connect();
    assert_eq!(list(&mut wire, None, 2), (3, "ab".into()));
    for id in ["b", &b.unique_key] {
        assert_eq!(list(&mut wire, Some(id), 9), (1, "b".into()));
    }
    reschedule(&mut wire, &a, a.due + 400 * 24 * HOUR).refused(ILLEGAL_MESSAGE, "timerMaxDelaySec");
    reschedule(&mut wire, &b, b.due).ok();
    let moved = reschedule(&mut wire, &a, c.due + 1).header::<Rescheduled>().handle;
    reschedule(&mut wire, &a, c.due).refused(ILLEGAL_OPERATION, "not pending");
    broker.crash();
    let mut wire = broker.connect();
    assert_eq!(list(&mut wire, None, 9), (3, "bca".into()));
    reschedule(&mut wire, &moved, Timestamp(0)).ok();
    assert_eq!(wire.pull(&long_poll(0)).bodies(), ["a"]);
    assert_eq!(list(&mut wire, None, 9), (2, "bc".into()));
}

#[test]
fn a_timer_outlives_its_segment() {
    let mut broker = Fixture::with(&SHORT_RETENTION);
    let pending = schedule(&mut broker.connect(), "a", HOUR);
    broker.expire_first_segment();
    broker.crash();
    let mut wire = broker.connect();
    assert_eq!(list(&mut wire, Some("a"), 9), (1, "a".into()));
    reschedule(&mut wire, &pending, Timestamp(0)).ok();
    assert_eq!(wire.pull(&long_poll(0)).bodies(), ["a"]);
}

#[test]
fn a_timer_follows_a_topic_that_shrinks_but_not_one_that_is_created_again() {
    let broker = Fixture::start();
    let mut wire = broker.connect();
    let old = schedule(&mut wire, "old", HOUR);
    wire.delete_topic(TOPIC).ok();
    wire.set_topic(TOPIC, &TopicSettings::new(2, Permission::READ_WRITE));
    recall(&mut wire, &old).refused(ILLEGAL_OPERATION, "not pending");
    let properties = &properties(&[("DELAY", "18")]);
    let new = handle(wire.send(&SendMessage { queue: 1, properties, ..message() }, "new"));
    assert_eq!(list(&mut wire, None, 0).0, 1);
    wire.set_topic(TOPIC, &TopicSettings::new(1, Permission::READ_WRITE));
    reschedule(&mut wire, &new, Timestamp(0)).ok();
    assert_eq!(wire.pull(&Pull { queue: QueueId(0), ..long_poll(0) }).bodies(), ["new"]);
}

#[test]
fn the_largest_timer_that_a_segment_takes_holds_up_no_other() {
    let broker = Fixture::with(&[("mappedFileSizeCommitLog", "65536")]);
    let mut wire = broker.connect();
    let mut lens = (60_000..65_536).rev();
    lens.find(|&len| wire.send_with(&[("TIMER_DELAY_MS", "1")], vec![b'x'; len]).code == SUCCESS)
        .unwrap();
    let small = handle(wire.send_with(&[("TIMER_DELAY_MS", "2"), ("TAGS", "small")], "small"));
    until(|| list(&mut wire, Some(&small.unique_key), 1).0 == 0);
    assert_eq!(wire.pull(&Pull { expression: Some("small"), ..pull(0) }).bodies(), ["small"]);
}

#[test]
fn a_timer_that_is_due_while_the_disk_is_full_fires_once_there_is_room() {
    let broker = Fixture::with(&[("cleanResourceInterval", "10")]);
    let mut wire = broker.connect();
    let pending = schedule(&mut wire, "a", HOUR);
    broker.disk.fill(true);
    until(|| wire.send(&SendMessage { queue: 1, ..message() }, "x").code != SUCCESS);
    reschedule(&mut wire, &pending, Timestamp(0)).ok();
    assert!(wire.pull(&Pull { wait_millis: 50, ..long_poll(0) }).bodies().is_empty());
    broker.disk.fill(false);
    assert_eq!(wire.pull(&long_poll(0)).bodies(), ["a"]);
}

#[test]
fn of_100_000_with_half_recalled_the_others_fire_once_across_crashes() {
    let mut broker = Fixture::with(&[("maxTransferCountOnMessageInMemory", "1000")]);
    let (mut wire, mut expected) = (broker.connect(), Vec::new());
    wire.form = Form::Binary;
    // Those to be recalled are too far off to fire first, however slow the machine is.
    let delays = ["3600000", "1500"].map(|millis| properties(&[("TIMER_DELAY_MS", millis)]));
    let sent = wire.each(&Vec::from_iter(0..100_000), |wire, n| {
        let header = SendMessage { properties: &delays[n % 2], ..message() };
        wire.post(code::SEND_SHORT, &header, n.to_string().as_bytes())
    });
    let mut recalled = Vec::new();
    for (n, handle) in sent.into_iter().map(handle).enumerate() {
        match n % 2 {
            0 => recalled.push(recall_of(&handle)),
            _ => expected.push((handle.due, n)),
        }
    }
    broker.crash();
    let mut wire = broker.connect();
    wire.form = Form::Binary;
    for reply in wire.each(&recalled, |wire, recall| wire.post(code::RECALL, recall, &[])) {
        reply.ok();
    }
    broker.crash();
    let mut wire = broker.connect();
    expected.sort_unstable();
    for ((due, n), (body, arrived_at)) in expected.into_iter().zip(arrivals(&mut wire, 50_000)) {
        assert!(body == n.to_string() && arrived_at >= due, "{n} {body} {due} {arrived_at}");
    }
    assert_eq!((list(&mut wire, None, 0).0, wire.max_offset()), (0, 50_000));
}
