//! Each test spoils a sound history in one way.

use super::{
    check::Violation::{self, *},
    *,
};

const MASTER: Host = Host::Replica(0);
const SLAVE: Host = Host::Replica(1);

fn at(offset: u64) -> Place {
    Place { queue: QueueId(0), offset: QueueOffset(offset) }
}

fn seen(offset: u64, body: &str) -> Seen {
    Seen { place: at(offset), body: body.into() }
}

fn read(from: u64, messages: &[Seen], next: u64) -> Read {
    Read { via: SLAVE, from: at(from), messages: messages.into(), next: QueueOffset(next) }
}

/// Sends 0 and 1 are acknowledged and popped. Send 2 failed but is stored, and send 3 is not.
fn sound() -> (History, Holding) {
    let mut history = History::default();
    for outcome in [
        Outcome::Acknowledged(at(0)),
        Outcome::Acknowledged(at(1)),
        Outcome::Unanswered(String::new()),
        Outcome::Refused(14, String::new()),
    ] {
        let (number, _) = history.begin(0, MASTER);
        history.sends[number].outcome = outcome;
    }
    history.pops = [seen(0, "0"), seen(1, "1"), seen(1, "1")].map(PopEvent::Delivered).into();
    history.pops.push(PopEvent::Acked(at(1)));
    history.reads = vec![read(0, &[seen(0, "0"), seen(1, "1")], 2), read(2, &[], 2)];
    let queues = (0..3).map(|n| (at(n), n.to_string())).collect();
    (history, Holding { replica: MASTER, queues, log: vec![1, 2, 3] })
}

fn found(spoil: impl FnOnce(&mut History, &mut Queues)) -> Vec<Violation> {
    let (mut history, mut master) = sound();
    spoil(&mut history, &mut master.queues);
    history.check(&master, &[Holding { replica: SLAVE, ..master.clone() }])
}

#[test]
fn failed_sends_and_pops_before_the_ack_break_no_promise() {
    assert_eq!(found(|_, _| {}), []);
}

#[test]
fn an_acknowledged_send_must_be_where_it_was_said_to_be() {
    assert!(found(|_, stored| _ = stored.remove(&at(1))).contains(&Lost(1, at(1))));
    let elsewhere = found(|history, _| history.sends[1].outcome = Outcome::Acknowledged(at(2)));
    assert!(elsewhere.contains(&Lost(1, at(2))));
}

#[test]
fn order_is_owed_to_each_sender_alone() {
    let overtaken = |sender| {
        found(|history, stored| {
            stored.extend([(at(2), "3".into()), (at(3), "2".into())]);
            history.sends[2].outcome = Outcome::Acknowledged(at(3));
            history.sends[3].outcome = Outcome::Acknowledged(at(2));
            history.sends[3].sender = sender;
            history.pops.extend([seen(2, "3"), seen(3, "2")].map(PopEvent::Delivered));
        })
    };
    assert_eq!(overtaken(0), [Reordered(3)]);
    assert_eq!(overtaken(1), []);
}

#[test]
fn codes_that_pass_for_success_are_caught() {
    for code in [10, 11, 12] {
        let outcome = Outcome::Refused(code, String::new());
        assert_eq!(found(|history, _| history.sends[3].outcome = outcome), [FalseSuccess(3, code)]);
    }
}

#[test]
fn a_message_is_stored_once_and_only_if_sent() {
    for (body, violation) in
        [("2", StoredTwice(at(3))), ("4", Invented(at(3))), ("", Invented(at(3)))]
    {
        assert_eq!(found(|_, stored| _ = stored.insert(at(3), body.into())), [violation]);
    }
}

#[test]
fn what_was_pulled_or_popped_must_stay() {
    let pulled =
        |offset| found(|it, _| it.reads.push(read(offset, &[seen(offset, "3")], offset + 1)));
    let popped = |offset| found(|it, _| it.pops.push(PopEvent::Delivered(seen(offset, "3"))));
    assert_eq!([pulled(2), popped(2)], [[TwoMessages(at(2))], [TwoMessages(at(2))]]);
    assert_eq!([pulled(3), popped(3)], [[TakenBack(at(3))], [TakenBack(at(3))]]);
}

#[test]
fn a_reader_is_neither_rewound_nor_made_to_skip() {
    for wrong in [read(1, &[], 0), read(1, &[], 2), read(1, &[seen(2, "2")], 2)] {
        let violation = Moved(SLAVE, at(1), wrong.next);
        assert_eq!(found(|history, _| history.reads.push(wrong)), [violation]);
    }
}

#[test]
fn pops_deliver_all_and_nothing_that_is_acked() {
    let again = PopEvent::Delivered(seen(1, "1"));
    assert_eq!(found(|history, _| history.pops.push(again)), [AckForgotten(at(1))]);
    assert_eq!(found(|history, _| _ = history.pops.remove(0)), [NeverPopped(at(0))]);
}

#[test]
fn replicas_must_end_equal() {
    let (history, master) = sound();
    let slave = || Holding { replica: SLAVE, ..master.clone() };
    let slaves =
        [Holding { queues: Queues::new(), ..slave() }, Holding { log: vec![1, 2, 4], ..slave() }];
    assert_eq!(
        history.check(&master, &slaves),
        [QueuesDiffer(SLAVE, MASTER), LogsDiffer(SLAVE, MASTER)]
    );
}
