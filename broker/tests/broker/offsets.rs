//! Committed offsets, and finding an offset by time.

use std::{fs, thread};

use apogee_common::{QueueId, Timestamp};
use apogee_remoting::protocol::{
    Table, code,
    groups::DeleteGroup,
    offsets::{Boundary, EarliestTime, GetQueueEnd, Offset, SearchOffset},
    status::INVALID_PARAMETER,
};

use crate::fixture::*;

#[test]
fn the_last_commit_counts_even_if_it_is_lower_and_outlasts_a_stop() {
    let mut broker = Fixture::start();
    let mut wire = broker.connect();
    wire.store(&["a", "b", "c"]);
    for offset in [3, 1] {
        wire.commit(0, offset).ok();
        assert_eq!(wire.committed(0), Some(offset as u64));
    }
    wire.commit(0, -1).refused(INVALID_PARAMETER, "negative");
    wire.commit(0, 2).ok();
    broker.restart();
    let mut wire = broker.connect();
    assert_eq!((wire.committed(0), wire.committed(1)), (Some(2), None));
    assert_eq!(wire.pull(&pull(0)).bodies(), ["a", "b", "c"]);
}

#[test]
fn a_commit_that_is_answered_while_the_broker_stops_is_kept() {
    let mut broker = Fixture::start();
    for _ in 0..10 {
        let (mut busy, mut other) = (broker.connect(), broker.connect());
        let before = other.committed(0).unwrap_or(0);
        let committer = thread::spawn(move || {
            let answered = (before + 1..).take_while(|offset| {
                let offset = offset.to_string();
                let fields = [
                    ("consumerGroup", GROUP),
                    ("topic", TOPIC),
                    ("queueId", "0"),
                    ("commitOffset", &offset),
                ];
                busy.try_call(code::COMMIT_OFFSET, &Fields(&fields), &[]).map(Reply::ok).is_some()
            });
            answered.last()
        });
        until(|| other.committed(0) > Some(before));
        broker.restart();
        assert!(broker.connect().committed(0) >= committer.join().unwrap());
    }
}

#[test]
fn a_commit_reaches_the_log_unasked_and_its_repetition_does_not() {
    let mut broker = Fixture::start();
    let mut wire = broker.connect();
    let log_end = |wire: &mut Wire| {
        let mut stats: Table = wire.call(code::GET_BROKER_STATS, &(), &[]).json();
        stats.table.remove("commitLogMaxOffset").unwrap().parse::<usize>().unwrap()
    };
    wire.pull(&pull(0));
    let before = log_end(&mut wire);
    wire.commit(0, 0).ok();
    let end = eventually(|| Some(log_end(&mut wire)).filter(|&end| end > before));
    wire.commit(0, 0).ok();
    broker.stop();
    assert_eq!(fs::read(broker.first_segment()).unwrap()[end..][..64], [0; 64]);
}

#[test]
fn a_group_without_an_offset_starts_a_young_queue_at_zero() {
    for (ratio, expected) in [("40", Some(0)), ("0", None)] {
        let broker = Fixture::with(&[("accessMessageInMemoryMaxRatio", ratio)]);
        let mut wire = broker.connect();
        wire.store(&["a"]);
        assert_eq!((wire.start_offset(0, true), wire.committed(0)), (expected, None));
    }
}

#[test]
fn deleting_a_group_forgets_its_offsets_only_on_request() {
    let broker = Fixture::start();
    let mut wire = broker.connect();
    for (offset, clean_offsets, left) in [(1, false, Some(1)), (2, true, None)] {
        wire.commit(0, offset).ok();
        let request =
            DeleteGroup { group: GROUP.parse().unwrap(), clean_offsets, disconnect: false };
        wire.call(code::DELETE_GROUP, &request, &[]).ok();
        assert_eq!(wire.committed(0), left);
    }
}

#[test]
fn a_time_finds_the_messages_on_either_side_of_it() {
    let broker = Fixture::start();
    let mut wire = broker.connect();
    let times = [0, 1, 2].map(|offset| {
        wire.store(&["x"]);
        let stored_at = wire.pull(&pull(offset)).records()[0].stored_at;
        until(|| Timestamp::now() > stored_at + 1);
        stored_at.0 as i64
    });
    let (topic, queue) = (|| TOPIC.parse().unwrap(), QueueId(0));
    for (millis, expected) in
        [(-5, [0, 0]), (times[1], [1, 1]), (times[1] + 1, [2, 1]), (i64::MAX, [3, 2])]
    {
        let found = [Boundary::Lower, Boundary::Upper].map(|boundary| {
            let request = SearchOffset { topic: topic(), queue, millis, boundary };
            wire.call(code::SEARCH_OFFSET, &request, &[]).header::<Offset>().offset.0
        });
        assert_eq!(found, expected, "{millis} among {times:?}");
    }
    for (queue, expected) in [(queue, times[0]), (QueueId(1), -1)] {
        let reply = wire.call(code::GET_EARLIEST_TIME, &GetQueueEnd { topic: topic(), queue }, &[]);
        assert_eq!(reply.header::<EarliestTime>().millis, expected);
    }
}
