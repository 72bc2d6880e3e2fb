//! `tests/data/format-1` is a store that the first release wrote, with every kind of record and
//! file. Every later version must open it whole, so it is never written again: a new format gets
//! a folder of its own.

use std::{collections::BTreeSet, fs, path::Path};

use apogee_common::{
    GroupName, GroupSettings, LogOffset, Permission, QueueId, QueueOffset, Timestamp, TopicName,
    TopicSettings, record::Draft,
};
use apogee_store::{
    Change, Inlet, Keep, Lane, Lease, Mode, Origin, Owing, Pin, Serial, Step, Store, Stream, Tie,
    TieKey, Timer, TimerKey, Wait, changes_of, inspect,
};

use crate::rig::*;

const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/format-1");
/// The first is left in the checkpoint, in remnants and in bundles; the second only in the log.
const TOPICS: [&str; 2] = ["expired", "recent"];
const QUEUE: QueueId = QueueId(0);
/// In the year 2109.
const DUE: u64 = 1 << 42;
const STREAM: Stream = Stream { source: 2, queue: QueueId(3), lane: Lane::Messages };
const SERIAL: Serial = Serial { epoch: 4, offset: QueueOffset(5) };
const OWING: Owing =
    Owing { queue: QUEUE, offset: QueueOffset(1), retry_queue: QUEUE, due: Timestamp(DUE) };

fn group() -> GroupName {
    GROUP.parse().unwrap()
}

fn lease() -> Lease {
    let (holder, attempt) = ("client".into(), Some("attempt".into()));
    Lease { popped_at: Timestamp(7), hidden_until: Timestamp(DUE), deliveries: 2, holder, attempt }
}

fn pin() -> Pin {
    Pin { broker: "broker-w".into(), queue: QueueId(9), from: [1, 2].map(QueueOffset) }
}

fn write_topic(store: &Store, name: &TopicName, passes_at: u64) {
    let change = |change| _ = store.change(vec![change]).unwrap();
    change(Change::SetTopic(name.clone(), TopicSettings::new(1, Permission::READ_WRITE)));
    let (topic, queue) = (store.topic(name).unwrap().id, queue(store, name, 0));
    let draft = |body: &'static str| Draft {
        properties: b"KEYS\x01key\x02",
        ..Draft::new(name, QUEUE, body.as_bytes(), "127.0.0.1:1".parse().unwrap())
    };
    let drafts = ["0", "1", "2", "3", "4", "5"].map(draft);
    store.append(|log| log.messages(&queue, &drafts, drop)).unwrap().0.unwrap();

    let hold = |body, change| {
        let held = store.append(|log| log.hold_openly(name, &draft(body), [change]));
        held.unwrap().0.unwrap().log_offset
    };
    let release = |held, body, changes: Vec<_>| {
        store.append(|log| log.copy(held, &queue, &draft(body), changes)).unwrap().0.unwrap();
    };
    let schedule = |body, due| {
        let due = Timestamp(due);
        let key = TimerKey { due, offset: hold(body, Change::Schedule { topic, due }) };
        store.timer(key).unwrap().unwrap()
    };
    let origin = Origin { stream: STREAM, serial: SERIAL, due: None };
    let fired = schedule("fired", passes_at).key;
    release(fired.offset, "fired", vec![Change::PassTimers(fired), Change::Fire(origin)]);
    change(Change::CancelTimer(schedule("recalled", DUE)));
    store.open_journal(name).unwrap();
    let old = schedule("pending", DUE);
    let new = Timer { key: TimerKey { due: Timestamp(DUE + 1), ..old.key }, ..old };
    store.change(vec![Change::CancelTimer(old), Change::RenewTimer(new)]).unwrap();
    let [committed, rolled_back, open] = ["committed", "rolled back", "open"].map(|body| {
        let half =
            Change::Prepare { topic, producer_group: "shop".into(), immunity_millis: Some(9) };
        store.append(|log| log.hold(&draft(body), [half])).unwrap().0.unwrap().log_offset
    });
    release(committed, "committed", vec![Change::Settle(committed)]);
    store.change(vec![Change::Settle(rolled_back), Change::Checked(open)]).unwrap();

    let (at, west) = (QueueOffset, || "west".parse().unwrap());
    let steps = [
        Step::Commit(at(6)),
        Step::Forget,
        Step::Reset(at(0)),
        Step::Skip(at(1)),
        Step::Ack(at(2)..at(3)),
        Step::Pass(at(3)..at(4)),
        Step::Lend(at(4)..at(6), lease()),
        Step::Unlock,
        Step::Lock("client".into()),
        Step::Moved(true),
    ];
    let consume =
        |step| Change::Consume { group: group(), topic: name.clone(), queue: QUEUE, step };
    let ties = [
        Tie::Keep(QUEUE, Keep::default()),
        Tie::Inlet(Inlet { stream: STREAM, queue: QUEUE, last: Serial { epoch: 1, ..SERIAL } }),
        Tie::Pin(west(), QUEUE, pin()),
        Tie::Owing(group(), LogOffset(12), OWING),
        Tie::Owing(group(), LogOffset(13), OWING),
        Tie::Horizon(west(), QUEUE, Timestamp(17)),
    ];
    let gone = || "gone".parse().unwrap();
    let rest = [
        Change::Untie(topic, TieKey::Owing(group(), LogOffset(13))),
        Change::Arrive { topic, queue: QUEUE, origin },
        Change::SetGroup(group(), GroupSettings { max_retries: 3, ..GroupSettings::default() }),
        Change::SetMode(group(), name.clone(), Mode::Pop { share: 2 }),
        Change::SetTopic(gone(), TopicSettings::new(1, Permission::READ_WRITE)),
        Change::DeleteTopic(gone()),
        Change::DeleteGroup { group: "gone".parse().unwrap(), forget_progress: true },
        Change::UseFormat(1),
    ];
    let ties = ties.map(|tie| Change::Tie(topic, tie));
    steps.map(consume).into_iter().chain(ties).chain(rest).for_each(change);
}

#[test]
#[ignore = "it made the sample, and shows what is in it"]
fn write_the_sample() {
    assert!(!Path::new(SAMPLE).exists(), "a released sample stays as it is");
    let site = Site::new();
    let store = site.open();
    store.open_epoch().unwrap();
    write_topic(&store, &TOPICS[0].parse().unwrap(), 10);
    let end = store.positions().appended.0.next_multiple_of(SEGMENT);
    while store.positions().appended.0 <= end {
        store.change(vec![Change::UseFormat(1)]).unwrap();
    }
    assert!(store.index_some().unwrap() && store.checkpoint().unwrap());
    expire_all(&store);
    store.open_epoch().unwrap();
    store.open_elected_epoch(7).unwrap();
    write_topic(&store, &TOPICS[1].parse().unwrap(), 11);
    store.flush().unwrap();
    assert!(store.index_some().unwrap());
    drop(store);
    for (name, bytes) in site.image() {
        let path = Path::new(SAMPLE).join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
}

fn sample() -> Site {
    let original = Site::with(|options| options.root = SAMPLE.into());
    original.restored(&original.image())
}

fn check_topic(store: &Store, name: &str) {
    let (topic, queue) = (store.topic(name).unwrap(), queue(store, name, 0));
    let bodies = span(store, name, 0).map(|at| pull(store, &queue, at, Wait::ForDisk).unwrap());
    assert_eq!(Vec::from_iter(bodies).join(&b' '), b"0 1 2 3 4 5 fired committed");

    let timers = pending(store, 9).into_iter().filter(|it| it.topic == topic.id);
    let timers = timers.map(|it| (it.key.due.0, body(&held_record(store, it).unwrap())));
    assert_eq!(Vec::from_iter(timers), [(DUE + 1, b"pending".into())]);
    assert_eq!(store.journal(&topic.name).map(|it| store.span(&it.queues()[0]).end.0), Some(1));
    let open = store.transactions().filter(|(_, it)| it.topic == topic.id);
    let open = open.map(|(at, it)| (it.checks, body(&held_record(store, (at, it.len)).unwrap())));
    assert_eq!(Vec::from_iter(open), [(1, b"open".into())]);

    let (cursor, at) = (queue.cursor(GROUP, Clone::clone).unwrap(), QueueOffset);
    assert_eq!((cursor.floor(), cursor.skipped_to, cursor.is_moved), (Some(at(1)), at(1), true));
    assert_eq!(cursor.progress.unwrap().unacked_in(at(0)..at(8)), 5);
    assert_eq!(&*cursor.lock.unwrap().client, "client");
    assert_eq!(Vec::from_iter(cursor.leases.unwrap().by_time()), [(at(4)..at(6), &lease())]);
    assert_eq!(store.mode(&group(), &topic.name), Some(Mode::Pop { share: 2 }));

    let west = "west".parse().unwrap();
    assert_eq!(store.inlets(topic.id), [Inlet { stream: STREAM, queue: QUEUE, last: SERIAL }]);
    assert_eq!(store.pin(topic.id, &west, QUEUE), Some(pin()));
    assert_eq!(store.owings(topic.id), [(group(), LogOffset(12), OWING)]);
    let horizon = store.tie(topic.id, &TieKey::Horizon(west.clone(), QUEUE));
    assert_eq!(horizon, Some(Tie::Horizon(west, QUEUE, Timestamp(17))));
}

#[test]
fn the_sample_opens_whole_from_either_checkpoint() {
    for lost in [&[][..], &["checkpoint", "consumequeue"]] {
        let site = sample();
        lost.iter().for_each(|name| site.remove(name));
        let store = site.open();
        TOPICS.iter().for_each(|name| check_topic(&store, name));
        assert_eq!((store.topics().len(), store.group(GROUP).unwrap().max_retries), (2, 3));
        assert_eq!(Vec::from_iter(store.epochs().iter().map(|it| it.number)), [1, 2, 7]);
        while !store.index_some().unwrap() {}
        assert_eq!(find(&store, &query("recent", "key")).len(), 8);
    }
}

#[test]
fn inspection_finds_every_kind_of_change_in_it_and_damage_and_changes_nothing() {
    let (site, mut kinds) = (sample(), BTreeSet::new());
    let name = |text: String| text.split(|it: char| !it.is_alphabetic()).next().map(String::from);
    let mut look = || {
        let (before, scratch) = (site.image(), tempfile::tempdir().unwrap());
        let found = inspect(&site.options.root, scratch.path(), |record| {
            kinds.extend(changes_of(record).iter().map(|change| match change {
                Change::Consume { step, .. } => name(format!("{step:?}")),
                Change::Tie(_, tie) => name(format!("{tie:?}")),
                other => name(format!("{other:?}")),
            }));
        });
        assert!(site.image() == before);
        found.unwrap()
    };
    let found = look();
    assert_eq!((found.topics, found.messages, found.timers, found.transactions), (2, 16, 2, 2));
    assert_eq!(found.faults, [""; 0]);
    site.flip_log(LogOffset(found.log_end.0 - 300), 1);
    assert_ne!(look().faults, [""; 0]);
    assert_eq!(kinds.len(), 18 + 10 + 5, "{kinds:?}");
}
