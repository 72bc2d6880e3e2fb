//! Sending back, dead letters and their replay.

use apogee_common::{GroupName, GroupSettings, LogOffset, Timestamp, record::Record};
use apogee_remoting::{
    json,
    protocol::{
        code,
        groups::GroupConfig,
        pop::{ConsumeMode, Pop, Popped, SetConsumeMode},
        pull::Pull,
        retries::{SelectDeadLetters, SendBack},
        send::{HeldSent, SendMessage, Sent},
        status::{ILLEGAL_OPERATION, NO_TOPIC, SYSTEM_ERROR},
        timers::{ListTimers, PendingTimers, Reschedule},
        transactions::SettleTransaction,
    },
};

use crate::fixture::*;

const RETRIES: &str = "%RETRY%billing";
const DEAD: &str = "%DLQ%billing";

pub fn back(offset: LogOffset) -> SendBack {
    SendBack { group: GROUP.parse().unwrap(), offset, delay_level: 0, max_retries: None }
}

pub fn send_back(wire: &mut Wire, request: &SendBack) -> Reply {
    wire.call(code::SEND_BACK, request, &[])
}

fn kill(wire: &mut Wire, topic: &str, pairs: &[(&str, &str)], body: &str) {
    let sent = wire.send(&SendMessage { topic, properties: &properties(pairs), ..message() }, body);
    send_back(wire, &SendBack { delay_level: -1, ..back(sent.header::<Sent>().id.offset) }).ok();
}

/// Brings the one pending retry forward, and returns the delay that it had.
pub fn hurry(wire: &mut Wire) -> u64 {
    let list = ListTimers { topic: RETRIES.parse().unwrap(), id: None, limit: 9 };
    let mut timers: PendingTimers = wire.call(code::LIST_TIMERS, &list, &[]).json();
    assert_eq!(timers.total, 1);
    let timer = timers.soonest.remove(0);
    let delay = timer.handle.due - timer.stored_at;
    wire.call(code::RESCHEDULE, &Reschedule { handle: timer.handle, due: Timestamp(0) }, &[]).ok();
    delay
}

fn origin<'a>(record: &Record<'a>) -> [Option<&'a str>; 2] {
    ["RETRY_TOPIC", "ORIGIN_MESSAGE_ID"].map(|key| property(record, key))
}

#[test]
fn retries_climb_the_levels_from_the_third_survive_crashes_and_end_as_a_dead_letter() {
    let mut broker = Fixture::with(&[("messageDelayLevel", "1h 2h 3h 4h")]);
    let mut wire = broker.connect();
    wire.set_group(&GroupSettings { max_retries: 3, ..GroupSettings::default() });
    let id = wire.send_with(&[("UNIQ_KEY", "U"), ("own", "kept")], "a").header::<Sent>().id;
    let mut offset = id.offset;
    for (tries, hours) in [(1, 3), (2, 4), (3, 4)] {
        send_back(&mut wire, &back(offset)).ok();
        broker.crash();
        wire = broker.connect();
        assert_eq!(hurry(&mut wire), hours * HOUR + 1);
        let reply = wire.pull(&Pull { topic: RETRIES, ..long_poll(i64::from(tries) - 1) });
        let [retry] = reply.records()[..] else { panic!("{reply:?}") };
        assert_eq!((retry.body, retry.reconsume_times), (&b"a"[..], tries));
        assert_eq!(origin(&retry), [Some(TOPIC), Some(&id.to_string())]);
        assert_eq!(["UNIQ_KEY", "own"].map(|key| property(&retry, key)), [Some("U"), Some("kept")]);
        offset = retry.log_offset;
    }
    send_back(&mut wire, &back(offset)).ok();
    let letters = wire.dead_letters(&all_dead_letters());
    let [letter] = &letters.oldest[..] else { panic!("{letters:?}") };
    assert_eq!((&*letter.unique_key, &*letter.topic, letter.deliveries), ("U", TOPIC, 4));
    assert_eq!(wire.pull(&Pull { topic: DEAD, ..pull(0) }).bodies(), ["a"]);
    assert_eq!(wire.max_offset(), 1);
}

#[test]
fn the_clients_level_and_maximum_win_over_the_groups() {
    let broker = Fixture::with(&[("messageDelayLevel", "1h 2h 3h")]);
    let mut wire = broker.connect();
    let policy = r#"{"type":"CUSTOMIZED","customizedRetryPolicy":{"next":[7000000]}}"#;
    let retry_policy = Some(policy.into());
    wire.set_group(&GroupSettings { max_retries: 0, retry_policy, ..GroupSettings::default() });
    let offset = wire.send(&message(), "a").header::<Sent>().id.offset;
    for (at, (delay_level, millis)) in (0..).zip([(0, 7_000_000), (1, HOUR), (i32::MAX, 3 * HOUR)])
    {
        send_back(&mut wire, &SendBack { delay_level, max_retries: Some(1), ..back(offset) }).ok();
        assert_eq!(hurry(&mut wire), millis + 1);
        wire.pull(&Pull { topic: RETRIES, ..long_poll(at) }).ok();
    }
    assert_eq!(wire.dead_letters(&all_dead_letters()).total, 0);
    send_back(&mut wire, &back(offset)).ok();
    assert_eq!(wire.dead_letters(&all_dead_letters()).total, 1);
}

#[test]
fn only_a_delivered_message_can_be_sent_back() {
    let broker = Fixture::start();
    let mut wire = broker.connect();
    let held = wire.send_with(&[("DELAY", "18")], "a").header::<HeldSent>().id.offset;
    for offset in [LogOffset(0), held, held + 1, LogOffset(u64::MAX / 2)] {
        send_back(&mut wire, &back(offset)).refused(SYSTEM_ERROR, "no message starts");
    }
}

#[test]
fn a_consumers_own_retry_past_its_maximum_is_a_dead_letter_at_once() {
    let broker = Fixture::start();
    let mut wire = broker.connect();
    wire.set_group(&GroupSettings { max_retries: 2, ..GroupSettings::default() });
    let properties = &properties(&[("RETRY_TOPIC", TOPIC), ("DELAY", "18")]);
    for (reconsume_times, dead) in [(2, 0), (3, 1)] {
        wire.send(&SendMessage { topic: RETRIES, properties, reconsume_times, ..message() }, "a")
            .ok();
        assert_eq!(wire.dead_letters(&all_dead_letters()).total, dead);
    }
    assert_eq!(wire.replay(&all_dead_letters()), 1);
    let reply = wire.pull(&Pull { topic: RETRIES, ..pull(0) });
    assert_eq!((reply.bodies(), property(&reply.records()[0], "DELAY")), (vec!["a"], None));
}

#[test]
fn a_retry_that_is_sent_on_as_a_new_message_has_a_new_origin() {
    let broker = Fixture::start();
    let mut wire = broker.connect();
    kill(&mut wire, "refunds", &[("RETRY_TOPIC", TOPIC), ("ORIGIN_MESSAGE_ID", "old")], "a");
    let id = wire.pull(&Pull { topic: "refunds", ..pull(0) }).records()[0].id().to_string();
    let reply = wire.pull(&Pull { topic: DEAD, ..pull(0) });
    assert_eq!(origin(&reply.records()[0]), [Some("refunds"), Some(&id)]);
}

#[test]
fn chosen_dead_letters_are_replayed_once_and_to_their_group_alone() {
    let mut broker = Fixture::start();
    let mut wire = broker.connect();
    for (topic, key) in [(TOPIC, "a"), ("refunds", "b"), (TOPIC, "c"), (TOPIC, "d"), (TOPIC, "e")] {
        kill(&mut wire, topic, &[("KEYS", key)], key);
    }
    let first = |limit| SelectDeadLetters { limit, ..all_dead_letters() };
    let named = |id: &str| SelectDeadLetters { id: Some(id.into()), ..all_dead_letters() };
    let refunds = SelectDeadLetters { topic: "refunds".parse().ok(), ..all_dead_letters() };
    let listed = wire.dead_letters(&first(3));
    let keys: Vec<_> = listed.oldest.iter().map(|it| &*it.keys).collect();
    assert_eq!((listed.total, keys), (5, vec!["a", "b", "c"]));
    assert_eq!(wire.dead_letters(&refunds).total, 1);
    let choices = [named("d"), named(&listed.oldest[2].id), refunds, named("d"), first(1)];
    assert_eq!(choices.map(|which| wire.replay(&which)), [1, 1, 1, 0, 1]);

    broker.crash();
    let mut wire = broker.connect();
    assert_eq!(wire.dead_letters(&all_dead_letters()).total, 1);
    assert_eq!([(); 2].map(|()| wire.replay(&all_dead_letters())), [1, 0]);
    let reply = wire.pull(&Pull { topic: RETRIES, ..pull(0) });
    assert_eq!(reply.bodies(), ["d", "c", "b", "a", "e"]);
    assert!(reply.records().iter().all(|record| record.reconsume_times == 0));
    assert_eq!(origin(&reply.records()[2])[0], Some("refunds"));
    assert_eq!(wire.max_offset(), 4);
}

#[test]
fn a_popping_group_pops_its_replayed_letters_and_they_can_die_again() {
    let mut broker = Fixture::start();
    let mut wire = broker.connect();
    wire.set_group(&GroupSettings { max_retries: 0, ..GroupSettings::default() });
    wire.store(&["a", "b"]);
    wire.pop(&Pop { invisible_millis: 0, ..pop() });
    until(|| wire.dead_letters(&all_dead_letters()).total == 2);
    broker.restart();
    let mut wire = broker.connect();
    assert_eq!((wire.replay(&all_dead_letters()), wire.lag()), (2, 2));
    assert_eq!(wire.pull(&Pull { topic: RETRIES, ..pull(0) }).code, NO_TOPIC);
    assert_eq!(wire.pop(&Pop { group: "other", ..pop() }).len(), 2);

    let reply = wire.call(code::POP, &Pop { init_mode: 1, ..pop() }, &[]);
    assert_eq!(reply.header::<Popped>().offsets.as_deref(), Some("1 0 0,1"));
    let lent = reply.lent();
    assert_eq!((&*lent[0].topic, lent[0].redeliveries), ("%RETRY%billing_orders", 0));
    wire.ack(&lent[0]).ok();
    wire.extend(&lent[1], 0);
    let letter = eventually(|| wire.dead_letters(&all_dead_letters()).oldest.pop());
    assert_eq!((&*letter.keys, &*letter.topic, wire.lag()), ("b", TOPIC, 0));
}

#[test]
fn groups_whose_retry_topics_have_one_name_never_get_each_others_letters() {
    let broker = Fixture::start();
    let mut wire = broker.connect();
    let pops = [("billing", "eu_orders"), ("billing_eu", TOPIC)].map(|(group, topic)| {
        let offset =
            wire.send(&SendMessage { topic, ..message() }, group).header::<Sent>().id.offset;
        let (request, group) = (Pop { group, topic, ..pop() }, group.parse().unwrap());
        wire.pop(&request);
        send_back(&mut wire, &SendBack { group, delay_level: -1, ..back(offset) }).ok();
        request
    });
    assert_eq!(wire.replay(&all_dead_letters()), 1);
    let others = SelectDeadLetters { group: "billing_eu".parse().unwrap(), ..all_dead_letters() };
    wire.call(code::REPLAY_DEAD_LETTERS, &others, &[]).refused(ILLEGAL_OPERATION, "another group");
    assert!(wire.pop(&pops[1]).is_empty());
    assert_eq!(bodies(&wire.pop(&pops[0])), ["billing"]);
}

#[test]
fn the_longest_names_leave_the_most_properties_room_for_every_copy() {
    let [cluster, region, topic] = ["c", "r", "t"].map(|letter| letter.repeat(127));
    let keys = [("brokerClusterName", &*cluster), ("regionId", &region), ("traceOn", "false")];
    let broker = Fixture::with(&[&keys[..], &[("messageDelayLevel", "1s")]].concat());
    let (mut wire, producer_group) = (broker.connect(), &*"p".repeat(255));
    let own =
        properties(&[("TRAN_MSG", "true"), ("PGROUP", producer_group), ("TIMER_DELAY_MS", "1")]);
    let filler = "v".repeat((31 << 10) - own.len() - 3);
    let properties = &[own, properties(&[("k", &filler)])].concat();
    let half = wire.send(&SendMessage { topic: &topic, properties, ..message() }, "a");
    let settle = SettleTransaction { id: half.header::<HeldSent>().id, commit: true };
    wire.call(code::SETTLE_TRANSACTION, &settle, &[]).ok();

    let group: GroupName = "g".repeat(248).parse().unwrap();
    let settings = GroupSettings { max_retries: 0, ..GroupSettings::default() };
    wire.call(code::UPDATE_GROUP, &(), &json::to_vec(&GroupConfig::new(group.clone(), &settings)))
        .ok();
    let request = Pop { group: &group, topic: &topic, invisible_millis: 0, ..long_pop() };
    let offset = wire.call(code::POP, &request, &[]).records()[0].log_offset;
    let retry = SendBack { group: group.clone(), max_retries: Some(1), ..back(offset) };
    send_back(&mut wire, &retry).ok();
    let retries = Pull { topic: &group.retry_topic(), ..long_poll(0) };
    assert_eq!(wire.pull(&retries).bodies(), ["a"]);

    let letters = SelectDeadLetters { group: group.clone(), ..all_dead_letters() };
    until(|| wire.dead_letters(&letters).total == 1);
    let (topic, mode) = (topic.parse().unwrap(), ConsumeMode::Pull);
    let pulling = SetConsumeMode { topic, group: group.clone(), mode, share: 0 };
    wire.call(code::SET_CONSUME_MODE, &(), &json::to_vec(&pulling)).ok();
    assert_eq!([(); 2].map(|()| wire.replay(&letters)), [1, 0]);
    assert_eq!(wire.pull(&retries).bodies(), ["a"; 2]);
}
