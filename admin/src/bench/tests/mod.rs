//! The workloads against a `mock` broker, and their requests on the `wire`.

mod mock;
mod wire;

use apogee_common::Timestamp;
use apogee_remoting::protocol::status;
use mock::Mock;

use super::tally::Percentiles;
use super::*;

#[test]
fn what_is_sent_is_spread_over_the_queues_and_pulled_back() {
    let mock = Mock::start();
    assert!(matches!(mock.bench("pull"), Err(Error::NoBacklog(_))));
    assert_eq!(mock.bench("send --count 201 --size 10 --in-flight 8").unwrap().messages, 201);
    assert_eq!(mock.queue_lengths(), [101, 100]);
    let once = mock.bench("pull --header binary").unwrap();
    assert_eq!((once.messages, once.body_bytes), (201, 2010));
    assert_eq!(mock.bench("pull --count 1000 --in-flight 2").unwrap().messages, 1000);
}

#[test]
fn frames_larger_than_the_buffers_pass_both_ways() {
    let mock = Mock::start();
    mock.bench("send --count 4 --size 3000000 --connections 1").unwrap();
    assert_eq!(mock.bench("pull").unwrap().body_bytes, 12_000_000);
}

#[test]
fn a_timed_run_counts_every_message_that_it_sent() {
    let mock = Mock::start();
    let report = mock.bench("send --duration 0.05 --in-flight 2").unwrap();
    assert_eq!(report.messages as usize, mock.queue_lengths().iter().sum::<usize>());
}

#[test]
fn receipt_counts_only_its_own_messages() {
    let mock = Mock::start();
    mock.bench("send --count 10").unwrap();
    assert_eq!(mock.bench("receipt --count 20 --pause 0 --spin").unwrap().messages, 20);
    assert_eq!(mock.queue_lengths(), [15, 15]);
}

#[test]
fn a_send_that_is_stored_but_not_flushed_fails_the_run() {
    let mock = Mock::start();
    mock.state.lock().unwrap().send_code = status::FLUSH_TIMEOUT;
    let error = mock.bench("send --count 1").unwrap_err();
    assert!(matches!(error, Error::Refused { code: status::FLUSH_TIMEOUT, .. }), "{error}");
}

#[test]
fn pop_acks_each_message_once_and_goes_on_where_the_group_stopped() {
    let mock = Mock::start();
    mock.bench("send --count 201 --size 10").unwrap();
    let first = mock.bench("pop --count 75 --connections 1 --in-flight 1").unwrap();
    assert_eq!((first.messages, first.body_bytes), (75, 750));
    assert_eq!(mock.bench("pop --count 1000").unwrap().messages, 126);
    assert_eq!(mock.state.lock().unwrap().acked, [(0..101).collect(), (0..100).collect()]);
    assert!(matches!(mock.bench("pop"), Err(Error::NothingToPop(_))));
    assert!(matches!(mock.bench("pop --header binary"), Err(Error::BinaryPop)));
}

#[test]
fn a_repeated_pop_or_a_refused_ack_fails_the_run() {
    let mock = Mock::start();
    mock.bench("send --count 100").unwrap();
    mock.state.lock().unwrap().repeats = true;
    assert!(matches!(mock.bench("pop"), Err(Error::Redelivered)));

    let mock = Mock::start();
    mock.bench("send --count 1").unwrap();
    mock.state.lock().unwrap().ack_code = status::SYSTEM_ERROR;
    assert!(matches!(mock.bench("pop"), Err(Error::Refused { code: status::SYSTEM_ERROR, .. })));
}

#[test]
fn a_run_of_transactions_ends_when_all_are_in_their_queues() {
    let mock = Mock::start();
    mock.bench("send --count 10").unwrap();
    assert_eq!(mock.bench("transaction --count 101 --in-flight 8").unwrap().messages, 101);
    assert_eq!(mock.queue_lengths(), [56, 55]);
}

#[test]
fn a_message_stored_twice_fails_the_run() {
    for command in ["transaction --count 1", "timer --count 1 --delay 1"] {
        let mock = Mock::start();
        mock.state.lock().unwrap().repeats = true;
        let error = mock.bench(command).unwrap_err();
        assert!(matches!(error, Error::Miscount { expected: 1, found: 2, .. }), "{error}");
    }
    let mock = Mock::start();
    mock.state.lock().unwrap().repeats = true;
    assert!(matches!(
        mock.bench("lateness --count 1 --delay 1 --spread 0"),
        Err(Error::Unexpected(_))
    ));
}

#[test]
fn a_run_of_timers_waits_for_them_unless_told_not_to() {
    let mock = Mock::start();
    let report = mock.bench("timer --count 20 --delay 20 --spread 50").unwrap();
    assert_eq!((report.messages, mock.queue_lengths()), (20, [10, 10]));
    assert_eq!(report.drain.unwrap().early, 0);
    let report = mock.bench("timer --count 4 --delay 86400000 --no-wait").unwrap();
    assert_eq!((report.messages, mock.queue_lengths()), (4, [10, 10]));
    assert!(report.drain.is_none());
}

#[test]
fn ordinary_sends_go_on_while_timers_fire() {
    let mock = Mock::start();
    // A slow machine may miss a near time.
    let run = |ahead: u64| {
        let at = Timestamp::now().0 + ahead;
        Mock::start().bench(&format!("timer --count 6 --at {at} --alongside other --in-flight 2"))
    };
    let outcome =
        [200, 2000, 20_000].into_iter().map(run).find(|it| !matches!(it, Err(Error::DueTooSoon)));
    let report = outcome.unwrap().unwrap();
    assert_eq!(report.messages, 6);
    assert!(report.drain.unwrap().alongside.unwrap().messages >= 8);

    assert!(matches!(mock.bench("timer --at 1"), Err(Error::DueTooSoon)));
    assert!(matches!(mock.bench("timer --at 1 --alongside bench"), Err(Error::SameTopic)));
}

#[test]
fn lateness_is_negative_only_for_early_timers() {
    let mock = Mock::start();
    let report = mock.bench("lateness --count 20 --delay 5 --spread 20").unwrap();
    assert_eq!((report.messages, mock.queue_lengths()), (20, [10, 10]));
    assert!(report.latency_micros.min >= 0.0);
    mock.state.lock().unwrap().fires_at_once = true;
    let early = mock.bench("lateness --count 2 --delay 86400000").unwrap();
    assert!(early.latency_micros.max < 0.0);
}

#[test]
fn exact_percentiles_are_by_rank() {
    let found = Percentiles::of((-9..=990).rev().map(f64::from).collect());
    let expected =
        Percentiles { min: -9.0, p50: 490.0, p90: 890.0, p99: 980.0, p999: 989.0, max: 990.0 };
    assert_eq!(found, expected);
}
