//! Half messages, their verdicts, and the checks that ask for one.

use std::net::Ipv4Addr;

use apogee_common::{MessageId, Timestamp, record::sys_flag};
use apogee_remoting::{
    frame::Head,
    protocol::{
        code,
        send::HeldSent,
        status::{ILLEGAL_OPERATION, NO_PERMISSION, NOT_FOUND, SUCCESS},
        transactions::{
            CheckTransaction, EndTransaction, ListTransactions, OpenTransactions,
            SettleTransaction,
            Verdict::{self, Commit, Rollback, Unknown},
        },
    },
};

use crate::fixture::*;

const QUICK_CHECKS: [(&str, &str); 3] = [
    ("transactionTimeOut", "40"),
    ("transactionCheckInterval", "30"),
    ("transactionCheckMax", "3"),
];

/// `name` is its body and its unique key. Its group is `shop`, unless `more` names another.
pub fn prepare(wire: &mut Wire, name: &str, more: &[(&str, &str)]) -> MessageId {
    let group = more.iter().all(|(key, _)| *key != "PGROUP").then_some(("PGROUP", "shop"));
    let pairs = [more, group.as_slice(), &[("TRAN_MSG", "true"), ("UNIQ_KEY", name)]].concat();
    let reply = wire.send_with(&pairs, name);
    assert_eq!(reply.header::<HeldSent>().transaction_id, Some(name));
    reply.header::<HeldSent>().id
}

fn verdict(id: MessageId, verdict: Verdict) -> EndTransaction<'static> {
    let half = id.offset;
    EndTransaction { producer_group: "shop", queue_offset: 0, half, verdict, unique_key: "" }
}

pub fn end(wire: &mut Wire, id: MessageId, word: Verdict) -> Reply {
    wire.call(code::END_TRANSACTION, &verdict(id, word), &[])
}

fn list(wire: &mut Wire, topic: Option<&str>, group: Option<&str>, limit: u32) -> OpenTransactions {
    let (topic, producer_group) = (topic.map(|it| it.parse().unwrap()), group.map(Into::into));
    wire.call(code::LIST_TRANSACTIONS, &ListTransactions { topic, producer_group, limit }, &[])
        .json()
}

/// Of each open transaction, oldest first.
pub fn checks(wire: &mut Wire) -> Vec<u32> {
    list(wire, None, None, 99).oldest.iter().map(|open| open.checks).collect()
}

#[test]
fn the_first_verdict_stands_also_across_a_crash() {
    let mut broker = Fixture::start();
    let mut wire = broker.connect();
    let [yes, no] = ["yes", "no"].map(|name| prepare(&mut wire, name, &[]));
    end(&mut wire, yes, Unknown).ok();
    assert_eq!((wire.max_offset(), checks(&mut wire).len()), (0, 2));
    for _ in 0..2 {
        for _ in 0..2 {
            end(&mut wire, yes, Commit).ok();
            end(&mut wire, no, Rollback).ok();
            end(&mut wire, yes, Rollback).refused(ILLEGAL_OPERATION, "already committed");
            end(&mut wire, no, Commit).refused(ILLEGAL_OPERATION, "already rolled back");
        }
        broker.crash();
        wire = broker.connect();
    }
    let reply = wire.pull(&pull(0));
    let [copy] = reply.records()[..] else { panic!("{reply:?}") };
    assert_eq!((copy.body, property(&copy, "TRAN_MSG")), (&b"yes"[..], None));
    assert_eq!(copy.sys_flag & sys_flag::TRANSACTION, sys_flag::COMMITTED);
    assert!(checks(&mut wire).is_empty());
}

#[test]
fn of_verdicts_that_race_one_wins_and_the_others_hear_the_truth() {
    let broker = Fixture::start();
    let mut wires = [Commit, Rollback, Commit].map(|word| (broker.connect(), word));
    let mut commits = 0;
    for n in 0..100 {
        let id = prepare(&mut wires[0].0, &n.to_string(), &[]);
        wires.rotate_left(1);
        let tickets = wires.each_mut().map(|(wire, word)| {
            let ticket = wire.post(code::END_TRANSACTION, &verdict(id, *word), &[]);
            wire.write(&[]);
            (ticket, wire, *word)
        });
        let replies = tickets.map(|(ticket, wire, word)| (wire.reply(ticket).code, word));
        let winners: Vec<_> = replies.iter().filter(|it| it.0 == SUCCESS).map(|it| it.1).collect();
        assert!(winners == [Commit; 2] || winners == [Rollback], "{replies:?}");
        commits += u64::from(winners[0] == Commit);
    }
    assert_eq!(wires[0].0.max_offset(), commits);
}

#[test]
fn a_verdict_needs_a_half_message_of_its_group() {
    let broker = Fixture::start();
    let mut wire = broker.connect();
    let id = prepare(&mut wire, "a", &[("PGROUP", "bank")]);
    end(&mut wire, id, Commit).refused(ILLEGAL_OPERATION, "another producer group");
    for pairs in [&[][..], &[("DELAY", "18")]] {
        let other = wire.send_with(pairs, "b").header::<HeldSent>().id;
        end(&mut wire, other, Commit).refused(NOT_FOUND, "no undecided");
    }
    assert_eq!((wire.max_offset(), checks(&mut wire)), (1, vec![0]));
    wire.delete_topic(TOPIC).ok();
    assert!(checks(&mut wire).is_empty());
}

#[test]
fn any_live_producer_of_the_group_is_asked_and_only_sent_checks_count() {
    let mut broker = Fixture::with(&QUICK_CHECKS);
    let id = prepare(&mut broker.connect(), "orphan", &[]);
    broker.crash();
    // While another group's checks run out, this one has nobody to ask.
    let mut bank = broker.connect();
    bank.join_producers("bank-1", "bank");
    prepare(&mut bank, "clock", &[("PGROUP", "bank")]);
    until(|| checks(&mut bank) == [0, 3]);

    let mut heir = broker.connect();
    heir.join_producers("shop-2", "shop");
    let check = heir.notice_of(code::CHECK_TRANSACTION);
    let (header, record) = (check.header::<CheckTransaction>(), check.records()[0]);
    assert!(check.head.is_one_way());
    assert_eq!((header.half, header.unique_key, header.topic), (id.offset, &b"orphan"[..], TOPIC));
    assert_eq!((record.topic, property(&record, "PGROUP")), (TOPIC, Some("shop")));
    heir.post_as(Head::request(code::END_TRANSACTION, 0).one_way(), &verdict(id, Commit), &[]);
    assert_eq!(heir.pull(&long_poll(0)).bodies(), ["orphan"]);
    assert_eq!(checks(&mut heir), [3]);
}

#[test]
fn checks_are_never_early_and_stop_at_the_maximum_for_good() {
    let mut broker = Fixture::with(&QUICK_CHECKS);
    let (mut wire, start) = (broker.connect(), Timestamp::now());
    wire.join_producers("shop-1", "shop");
    prepare(&mut wire, "a", &[]);
    for earliest in [40, 70, 100] {
        wire.notice_of(code::CHECK_TRANSACTION);
        assert!(Timestamp::now() - start >= earliest);
    }
    until(|| list(&mut wire, None, None, 1).oldest[0].given_up);
    broker.crash();
    let mut wire = broker.connect();
    wire.join_producers("shop-1", "shop");
    prepare(&mut wire, "b", &[]);
    assert_eq!(wire.notice_of(code::CHECK_TRANSACTION).bodies(), ["b"]);
    until(|| checks(&mut wire) == [3, 3]);
    assert_eq!(wire.max_offset(), 0);
}

#[test]
fn checks_go_to_each_producer_in_turn() {
    let broker = Fixture::with(&QUICK_CHECKS);
    let mut wires = ["1", "2", "3"].map(|id| {
        let mut wire = broker.connect();
        wire.join_producers(id, "shop");
        wire
    });
    prepare(&mut wires[0], "a", &[]);
    for wire in &mut wires {
        assert_eq!(wire.notice_of(code::CHECK_TRANSACTION).bodies(), ["a"]);
    }
}

#[test]
fn the_immunity_time_takes_the_place_of_the_timeout() {
    const KEY: &str = "CHECK_IMMUNITY_TIME_IN_SECONDS";
    let broker = Fixture::with(&QUICK_CHECKS);
    let (mut wire, start) = (broker.connect(), Timestamp::now());
    wire.join_producers("shop-1", "shop");
    for seconds in ["3600", "1", "-1"] {
        prepare(&mut wire, seconds, &[(KEY, seconds)]);
    }
    while wire.notice_of(code::CHECK_TRANSACTION).bodies() != ["1"] {}
    assert!(Timestamp::now() - start >= 1000);
    until(|| checks(&mut wire) == [0, 3, 3]);
}

#[test]
fn an_operator_lists_and_settles_what_has_outlived_its_segment() {
    let mut broker = Fixture::with(&SHORT_RETENTION);
    let mut wire = broker.connect();
    let ids = [("a", "shop"), ("b", "bank"), ("c", "shop")]
        .map(|(name, group)| prepare(&mut wire, name, &[("PGROUP", group)]));
    broker.expire_first_segment();
    broker.crash();
    let mut wire = broker.connect();
    let shop = list(&mut wire, Some(TOPIC), Some("shop"), 1);
    let [open] = &shop.oldest[..] else { panic!("{shop:?}") };
    assert_eq!((shop.total, &*open.unique_key, &open.id), (2, "a", &ids[0].to_string()));
    assert_eq!(list(&mut wire, Some("filler"), None, 9).total, 0);

    let mut settle =
        |id, commit| wire.call(code::SETTLE_TRANSACTION, &SettleTransaction { id, commit }, &[]);
    let foreign = MessageId { broker: (Ipv4Addr::LOCALHOST, 1).into(), ..ids[0] };
    settle(foreign, true).refused(NOT_FOUND, "another broker's");
    settle(ids[0], false).ok();
    settle(ids[1], true).ok();
    settle(ids[0], true).refused(NOT_FOUND, "no undecided");
    end(&mut wire, ids[2], Commit).ok();
    assert_eq!(wire.pull(&pull(0)).bodies(), ["b", "c"]);
}

#[test]
fn a_delay_counts_from_the_commit() {
    let broker = Fixture::start();
    let mut wire = broker.connect();
    let id = prepare(&mut wire, "a", &[("TIMER_DELAY_MS", "50")]);
    wire.send_with(&[("TIMER_DELAY_MS", "60")], "clock").ok();
    assert_eq!(wire.pull(&long_poll(0)).bodies(), ["clock"]);
    let start = Timestamp::now();
    end(&mut wire, id, Commit).ok();
    end(&mut wire, id, Rollback).refused(ILLEGAL_OPERATION, "already committed");
    assert!(wire.pull(&long_poll(1)).records()[0].stored_at - start >= 50);
}

#[test]
fn transactions_can_be_turned_off() {
    let broker = Fixture::with(&[("rejectTransactionMessage", "true")]);
    let reply = broker.connect().send_with(&[("TRAN_MSG", "true"), ("PGROUP", "shop")], "a");
    reply.refused(NO_PERMISSION, "rejectTransactionMessage");
}
