//! What the broker tells of one message.

use apogee_common::{GroupSettings, MessageId, Timestamp};
use apogee_remoting::protocol::{
    code,
    pull::Pull,
    retries::SendBack,
    send::{SendMessage, Sent},
    status::NOT_FOUND,
    story::{Explain, Stage, State, Story},
    transactions::Verdict::{Commit, Rollback},
};

use crate::{fixture::*, retries, timers, transactions};

fn ask(wire: &mut Wire, id: impl ToString) -> Reply {
    wire.call(code::EXPLAIN, &Explain { topic: TOPIC.parse().unwrap(), id: id.to_string() }, &[])
}

#[track_caller]
pub fn story(wire: &mut Wire, id: impl ToString) -> Story {
    ask(wire, id).json()
}

/// Of the only group.
#[track_caller]
fn fate(wire: &mut Wire, id: impl ToString) -> (State, u32) {
    let [fate] = &story(wire, id).groups[..] else { panic!("not one group") };
    (fate.state, fate.retries)
}

#[test]
fn a_pulled_message_is_followed_through_its_retry_its_death_and_its_replay() {
    let broker = Fixture::start();
    let mut wire = broker.connect();
    wire.set_group(&GroupSettings { max_retries: 1, ..GroupSettings::default() });
    let id = wire.send_with(&[("UNIQ_KEY", "U")], "a").header::<Sent>().id;
    assert_eq!(story(&mut wire, id).log_offset, story(&mut wire, "U").log_offset);
    assert_eq!(story(&mut wire, id).groups, []);
    wire.join("member", consumer(GROUP, &[(TOPIC, "*")]));
    assert_eq!(fate(&mut wire, "U"), (State::Waiting, 0));
    wire.pull(&pull(0)).ok();
    assert_eq!(fate(&mut wire, "U"), (State::InFlight, 0));

    retries::send_back(&mut wire, &retries::back(id.offset)).ok();
    wire.commit(0, 1).ok();
    assert_eq!(fate(&mut wire, "U"), (State::Retried, 1));
    assert!(story(&mut wire, "U").groups[0].at > Some(Timestamp::now()));
    retries::hurry(&mut wire);
    let retry = wire.pull(&Pull { topic: "%RETRY%billing", ..long_poll(0) }).records()[0].id();
    assert_eq!(fate(&mut wire, retry), (State::InFlight, 1));
    retries::send_back(&mut wire, &retries::back(retry.offset)).ok();
    let letter = wire.dead_letters(&all_dead_letters()).oldest.remove(0);
    assert_eq!(fate(&mut wire, letter.id), (State::Dead, 1));
    assert_eq!(wire.replay(&all_dead_letters()), 1);
    assert_eq!(fate(&mut wire, id), (State::Retried, 0));
}

#[test]
fn a_popped_message_names_its_holder_and_its_ack_counts_for_it_alone() {
    let broker = Fixture::start();
    let mut wire = broker.connect();
    wire.join("member", consumer(GROUP, &[(TOPIC, "*")]));
    ["A", "B"].iter().for_each(|key| drop(wire.send_with(&[("UNIQ_KEY", key)], key).ok()));
    let lent = wire.pop_all();
    wire.ack(&lent[1]).ok();
    assert_eq!(["A", "B"].map(|id| fate(&mut wire, id).0), [State::InFlight, State::Consumed]);
    assert_eq!(story(&mut wire, "A").groups[0].holder.as_deref(), Some("member"));
    wire.extend(&lent[0], 0);
    until(|| fate(&mut wire, "A") == (State::Retried, 1));
    wire.pop(&long_pop());
    assert_eq!(fate(&mut wire, "A"), (State::InFlight, 1));
}

#[test]
fn a_filter_is_judged_by_the_tag_itself_or_by_sql() {
    let broker = Fixture::with(&[("enablePropertyFilter", "true")]);
    let mut wire = broker.connect();
    // "Aa" and "BB" have one hash.
    wire.send_with(&[("UNIQ_KEY", "U"), ("TAGS", "Aa"), ("n", "3")], "a").ok();
    for (group, kind, filter) in
        [("a", "TAG", "Aa"), ("b", "TAG", "BB"), ("c", "SQL92", "n > 2"), ("d", "SQL92", "n > 3")]
    {
        let mut member = consumer(group, &[(TOPIC, filter)]);
        member.subscriptions[0].expression_type = Some(kind.into());
        wire.join("member", member);
    }
    let fates = story(&mut wire, "U").groups;
    let states = Vec::from_iter(fates.iter().map(|it| it.state));
    assert_eq!(states, [State::Waiting, State::Filtered, State::Waiting, State::Filtered]);
    assert_eq!(fates[3].filter.as_deref(), Some("n > 3"));
}

#[test]
fn a_held_message_is_found_by_the_id_that_its_sender_got_before_and_after_its_wait() {
    let broker = Fixture::start();
    let mut wire = broker.connect();
    let [moved, recalled] = ["moved", "recalled"].map(|it| timers::schedule(&mut wire, it, HOUR));
    let outlook = |wire: &mut Wire, id: &str| {
        let story = story(wire, id);
        (story.stage, story.due_at)
    };
    assert_eq!(outlook(&mut wire, &moved.unique_key), (Stage::Scheduled, Some(moved.due)));
    timers::recall(&mut wire, &recalled).ok();
    assert_eq!(outlook(&mut wire, &recalled.unique_key), (Stage::Cancelled, Some(recalled.due)));
    let due = moved.due + HOUR;
    timers::reschedule(&mut wire, &moved, due).ok();
    assert_eq!(outlook(&mut wire, &moved.unique_key), (Stage::Scheduled, Some(due)));

    let delay = [("TIMER_DELAY_MS", "1")];
    let [yes, no] = ["yes", "no"].map(|it| transactions::prepare(&mut wire, it, &delay));
    let half = story(&mut wire, yes);
    assert_eq!((half.stage, half.is_transactional), (Stage::Undecided, true));
    transactions::end(&mut wire, yes, Commit).ok();
    transactions::end(&mut wire, no, Rollback).ok();
    let copy = wire.pull(&long_poll(0)).records()[0].id();
    let told = story(&mut wire, yes);
    assert_eq!(
        (told.stage, told.log_offset, told.stored_at),
        (Stage::Queued, copy.offset, half.stored_at)
    );
    assert!(told.is_transactional && told.duplicates.is_empty());
    assert!(Some(told.stored_at) < told.due_at && told.due_at <= told.queued_at);
    assert_eq!(story(&mut wire, copy).stored_at, half.stored_at);
    assert_eq!(story(&mut wire, no).stage, Stage::RolledBack);
}

#[test]
fn a_repeated_send_has_its_own_story_and_other_ids_have_none() {
    let broker = Fixture::start();
    let mut wire = broker.connect();
    let [first, second] = [(); 2]
        .map(|()| wire.send_with(&[("UNIQ_KEY", "U"), ("KEYS", "K")], "a").header::<Sent>().id);
    retries::send_back(&mut wire, &SendBack { delay_level: -1, ..retries::back(second.offset) })
        .ok();
    wire.commit(0, 2).ok();
    assert_eq!(story(&mut wire, "U").duplicates, [second.to_string()]);
    assert_eq!([first, second].map(|id| fate(&mut wire, id).0), [State::Consumed, State::Dead]);

    let elsewhere =
        wire.send(&SendMessage { topic: "other", ..message() }, "b").header::<Sent>().id;
    let mut guesses = vec![elsewhere.to_string(), "K".into(), "-".into()];
    guesses.extend((1..600).map(|n| MessageId { offset: second.offset + n, ..first }.to_string()));
    // One of them is the dead letter, which stands for its message.
    let found = guesses.iter().filter(|id| ask(&mut wire, id).code != NOT_FOUND).count();
    assert_eq!(found, 1);
}
