//! The timers' files, and what the one who fires timers relies on.

use std::{fs, path::PathBuf};

use apogee_common::{
    Timestamp,
    record::{Draft, MAX_PROPERTIES_LEN},
};
use apogee_store::{Change, Confirmation, OpenError, Store, Timer, TimerKey, WriteError};

use crate::rig::*;

/// A stopped store with several runs. With `expired`, the copy of the checkpoint has one too.
fn stopped(expired: bool) -> (Site, Ledger) {
    let site = Site::new();
    let store = site.open();
    let mut ledger = Ledger::begin(&store);
    for (round, count) in [16, 6, 2].into_iter().enumerate() {
        for n in 0..count {
            ledger.schedule(&store, "orders", 10 + n * 7 % 16, 200).unwrap();
        }
        ledger.cancel(&store, *ledger.book.timers.keys().nth(3).unwrap()).unwrap();
        ledger.fire(&store, 10, 1).unwrap();
        store.checkpoint().unwrap();
        if expired && round == 0 {
            expire_all(&store);
            assert!(site.segments()[0] > 0);
        }
    }
    assert_eq!(site.names("timers").len(), 3 + usize::from(expired));
    drop(store);
    (site, ledger)
}

/// Schedules messages without a body, many to an append.
fn schedule_all(store: &Store, dues: impl Iterator<Item = u64>) -> Vec<TimerKey> {
    let topic = store.topic("orders").unwrap().id;
    let appended = store.append(|log| {
        let hold = |due| {
            let at = log.hold(&draft("orders", b""), [Change::Schedule { topic, due }]).unwrap();
            TimerKey { due, offset: at.log_offset }
        };
        dues.map(Timestamp).map(hold).collect()
    });
    appended.unwrap().0
}

fn keys(timers: &[Timer]) -> Vec<TimerKey> {
    timers.iter().map(|timer| timer.key).collect()
}

#[test]
fn each_timer_file_is_rebuilt_before_and_after_expiry() {
    for expired in [false, true] {
        let (original, ledger) = stopped(expired);
        let image = original.image();
        for name in original.names("timers") {
            for (doing, harm) in HARMS {
                println!("{doing} {}", name.display());
                let site = original.restored(&image);
                harm(&site, &name);
                ledger.check(&site.open());
                // That start has made both checkpoints whole again.
                site.remove("checkpoint");
                ledger.check(&site.open());
            }
        }
    }
}

#[test]
fn losing_all_timer_files_is_refused_by_name_only_after_expiry() {
    let (site, ledger) = stopped(false);
    site.remove("timers");
    ledger.check(&site.open());

    let (site, ledger) = stopped(true);
    fs::rename(site.path("timers"), site.path("backup")).unwrap();
    for _ in 0..2 {
        let refusal = site.refusal();
        assert!(
            matches!(&refusal, OpenError::Timers(path) if path.starts_with(site.path("timers")))
        );
    }
    fs::rename(site.path("backup"), site.path("timers")).unwrap();
    ledger.check(&site.open());
}

#[test]
fn damage_in_the_middle_of_a_timer_file_is_named_and_removal_mends_it() {
    for expired in [false, true] {
        let (site, ledger) = stopped(expired);
        let name = &site.names("timers")[0];
        site.flip(name, 5 * 32 + 7, 1);
        let store = site.open();
        assert_eq!(store.due_timers(Timestamp(99), 99).unwrap_err().path, site.path(name));
        drop(store);
        site.remove(name);
        ledger.check(&site.open());
    }
}

/// Restoring the table from the copy leaves them with one file until the copy is written again.
#[test]
fn checkpoints_that_a_crash_left_with_one_timer_file_get_one_each() {
    let (original, ledger) = stopped(true);
    original.remove("checkpoint");
    original.disk.fail(Op::Write, "timers");
    original.refusal();
    original.disk.mend();
    assert_eq!(original.names("timers").len(), 1);
    drop(original.open());
    for name in original.names("timers") {
        let site = original.restored(&original.image());
        site.remove(name);
        ledger.check(&site.open());
    }
}

#[test]
fn a_new_timer_file_never_takes_the_name_of_a_lost_one() {
    let site = Site::new();
    let store = site.open();
    let mut ledger = Ledger::begin(&store);
    ledger.schedule(&store, "orders", 10, 10).unwrap();
    ledger.fill_segment(&store);
    store.checkpoint().unwrap();
    expire_all(&store);
    drop(store);
    let of_copy = site.names("timers").pop().unwrap();
    site.remove(&of_copy);
    ledger.check(&site.open());
    assert!(site.names("timers").pop().unwrap() > of_copy);
}

#[test]
fn a_copy_that_finds_no_room_leaves_no_timer_files_behind() {
    let (site, mut ledger) = stopped(false);
    let (store, before) = (site.open(), site.names("timers"));
    ledger.fill_segment(&store);
    site.disk.refuse_room("checkpoint.copy");
    for _ in 0..3 {
        store.expire(far_future(), 4).unwrap_err();
        assert_eq!((site.names("timers"), site.segments()[0]), (before.clone(), 0));
    }
    ledger.check(&store);
}

#[test]
fn expiry_needs_no_room_for_a_second_timer_file() {
    let (site, ledger) = stopped(false);
    let (store, before) = (site.open(), site.names("timers"));
    site.disk.refuse_room("timers");
    for _ in 0..2 {
        expire_all(&store);
        assert!(site.segments()[0] > 0 && site.names("timers") == before);
    }
    let without_table = site.restored(&site.image());
    without_table.remove("checkpoint");
    ledger.check(&without_table.open());

    site.disk.mend();
    expire_all(&store);
    drop(store);
    before.iter().for_each(|name| site.remove(name));
    ledger.check(&site.open());
}

#[test]
fn many_timers_lie_in_few_files_which_go_once_they_have_fired() {
    let site = Site::with(|options| options.layout.segment_len = 1 << 20);
    let (store, mut random) = (site.open(), fastrand::Rng::with_seed(1));
    Ledger::begin(&store);
    let mut all = Vec::new();
    for round in 1..=20_u32 {
        all.extend(schedule_all(&store, (0..600).map(|_| random.u64(1..5000))));
        store.checkpoint().unwrap();
        assert_eq!(site.names("timers").len() as u32, round.count_ones());
    }
    all.sort();
    drop(store);
    let store = site.open();
    assert_eq!(keys(&pending(&store, 1000)), all);
    for at in (0..300).map(|_| random.usize(..all.len() - 3)) {
        assert_eq!(keys(&store.timers_after(all[at], 3).unwrap().timers), all[at + 1..at + 4]);
        assert_eq!(store.timer(all[at]).unwrap().unwrap().key, all[at]);
        assert_eq!(store.timer(TimerKey { offset: all[at].offset + 1, ..all[at] }).unwrap(), None);
    }
    for batch in all.chunks(100) {
        let page = store.due_timers(Timestamp(5000), 100).unwrap();
        assert_eq!(keys(&page.timers), batch);
        store.change(vec![Change::PassTimers(page.last.unwrap())]).unwrap();
    }
    store.checkpoint().unwrap();
    assert_eq!(site.names("timers"), Vec::<PathBuf>::new());
}

#[test]
fn timers_change_while_a_checkpoint_waits_for_confirmation() {
    let site = Site::with(|options| options.confirmation = Confirmation::External);
    let store = site.open();
    let mut ledger = Ledger::begin(&store);
    let set = [10, 20, 30, 40].map(|due| ledger.schedule(&store, "orders", due, 10).unwrap());
    let frozen_at = store.positions().appended;
    assert!(!store.checkpoint().unwrap());
    ledger.fire(&store, 10, 9).unwrap();
    ledger.cancel(&store, set[1]).unwrap();
    ledger.renew(&store, set[2], 50).unwrap();
    store.confirm(frozen_at);
    assert!(!store.checkpoint().unwrap());
    assert!(pending(&store, 2).iter().eq(ledger.book.timers.values()));

    store.truncate(frozen_at).unwrap();
    assert_eq!(keys(&pending(&store, 2)), set);
}

#[test]
fn a_failed_checkpoint_keeps_its_timers_for_the_next() {
    let site = Site::new();
    let store = site.open();
    let mut ledger = Ledger::begin(&store);
    for part in ["timers", "checkpoint"] {
        let set = [10, 20].map(|due| ledger.schedule(&store, "orders", due, 10).unwrap());
        site.disk.fail(Op::Write, part);
        store.checkpoint().unwrap_err();
        ledger.cancel(&store, set[0]).unwrap();
        ledger.check(&store);
        site.disk.mend();
        assert!(store.checkpoint().unwrap());
        ledger.check(&site.restored(&site.image()).open());
    }
}

#[test]
fn no_timer_is_set_behind_those_being_fired() {
    let site = Site::new();
    let store = site.open();
    let mut ledger = Ledger::begin(&store);
    ledger.schedule(&store, "orders", 100, 10).unwrap();
    assert_eq!(store.due_timers(Timestamp(120), 9).unwrap().timers.len(), 1);
    assert_eq!(ledger.schedule(&store, "orders", 50, 10).unwrap().due, Timestamp(121));
    ledger.fire(&store, 121, 9).unwrap();
    drop(store);
    let store = site.open();
    assert_eq!(ledger.schedule(&store, "orders", 50, 10).unwrap().due, Timestamp(122));
    ledger.check(&store);
}

#[test]
fn a_clock_that_was_ahead_while_nothing_fired_delays_no_timer() {
    let site = Site::new();
    let store = site.open();
    let mut ledger = Ledger::begin(&store);
    for now in [9000, 100] {
        ledger.fire(&store, now, 9).unwrap();
    }
    assert_eq!(ledger.schedule(&store, "orders", 150, 10).unwrap().due, Timestamp(150));
}

#[test]
fn only_a_sooner_timer_wakes_the_one_who_fires() {
    let site = Site::new();
    let store = site.open();
    let mut ledger = Ledger::begin(&store);
    assert_eq!(store.next_timer(Timestamp(0)).unwrap(), Timestamp(1000));
    for (due, wakes, next) in [(2000, false, 1000), (500, true, 500), (600, false, 500)] {
        let mut woken = Box::pin(store.sooner_timer());
        ledger.schedule(&store, "orders", due, 10).unwrap();
        assert_eq!(ready(&mut woken).is_some(), wakes);
        assert_eq!(store.next_timer(Timestamp(0)).unwrap(), Timestamp(next));
    }
}

#[test]
fn the_largest_message_that_can_be_held_can_be_delivered() {
    const FIRED_AT: &[u8] = b"TIMER_OUT_MS\x011800000000000\x02";
    let site = Site::with(|options| options.layout.segment_len = 64 << 10);
    let store = site.open();
    Ledger::default().create(&store, "t").unwrap();
    let (topic, due) = (store.topic("t").unwrap().id, Timestamp(1_800_000_000_000));
    for (most_value, most_body) in [(MAX_PROPERTIES_LEN, 0), (0, 64 << 10)] {
        let held = (0..400).find_map(|less| {
            let [value_len, body_len] =
                [most_value, most_body].map(|it: usize| it.saturating_sub(less));
            let own = [b"k\x01", &vec![b'v'; value_len][..], b"\x02"].concat();
            let body = vec![0; body_len];
            let message = Draft { properties: &own, ..draft("t", &body) };
            match store
                .append(|log| log.hold(&message, [Change::Schedule { topic, due }]))
                .unwrap()
                .0
            {
                Err(WriteError::TooLarge { .. }) => None,
                at => Some((at.unwrap().log_offset, [&own, FIRED_AT].concat(), body)),
            }
        });
        let (offset, properties, body) = held.unwrap();
        let copy = Draft { properties: &properties, ..draft("t", &body) };
        let (pass, queue) = (Change::PassTimers(TimerKey { due, offset }), queue(&store, "t", 0));
        store.append(|log| log.copy(offset, &queue, &copy, [pass])).unwrap().0.unwrap();
    }
    assert_eq!(span(&store, "t", 0), 0..2);
}
