//! Timers, transactions, dead letters and holes, across several masters.

use std::net::SocketAddr;

use apogee_admin::commands::Command;
use apogee_common::{LogOffset, MessageId};

use crate::{backlog::FIRING, mock::Cluster};

/// With the brokers `a` and `b`, and the address of `b`.
async fn cluster(a: &[u64], b: &[u64]) -> (Cluster, SocketAddr) {
    let mut cluster = Cluster::start().await;
    let address = cluster.add_with("b", true, b).await;
    cluster.add_with("a", true, a).await;
    (cluster, address)
}

fn offset_id(broker: SocketAddr, offset: u64) -> MessageId {
    MessageId { broker, offset: LogOffset(offset) }
}

impl Cluster {
    async fn lines(&self, args: &str) -> Vec<String> {
        let (lines, error) = self.mqadmin(args).await;
        assert_eq!(error, None, "{args}");
        lines
    }

    /// The broker and the unique key of each row, such as `a:U1`, and then the last line.
    async fn digest(&self, args: &str) -> String {
        digest(&self.lines(args).await)
    }

    async fn error(&self, args: &str) -> String {
        self.mqadmin(args).await.1.expect("a failure")
    }
}

fn digest(lines: &[String]) -> String {
    let (last, table) = lines.split_last().expect("a last line");
    let rows = table.iter().skip(1).filter_map(|row| {
        let mut cells = row.split(' ');
        Some(format!("{}:{} ", cells.next()?, cells.find(|cell| cell.starts_with('U'))?))
    });
    rows.chain([last.clone()]).collect()
}

#[tokio::test]
async fn lists_are_merged_by_time_and_cut_although_a_broker_fails() {
    let (mut cluster, _) = cluster(&[1, 4, 5, 6], &[2, 3, 7]).await;
    cluster.add_with("failing", false, &[0]).await;
    for (command, name) in [
        ("timers -t t", "Pending messages"),
        ("transactions", "Undecided transactions"),
        ("deadLetters -g g", "Dead letters"),
        ("ackHoles -g g -t t", "Unacked messages"),
    ] {
        let (lines, error) = cluster.mqadmin(&format!("{command} --limit 3")).await;
        let expected = format!("a:U1 b:U2 b:U3 {name}: 7 (4 more than listed; see --limit)");
        assert_eq!(digest(&lines), expected);
        assert!(error.unwrap().contains("disk full"));
        assert!(cluster.error(&format!("{command} -c nowhere")).await.contains("no "));
    }
    let (holes, _) = cluster.mqadmin("ackHoles -g g -t t").await;
    assert!(holes[1].ends_with(" 2 0ms worker\\u{1b}"), "{holes:?}");
}

#[tokio::test]
async fn a_replay_takes_all_that_match_and_does_not_chase_those_that_die_again() {
    let (cluster, b) = cluster(&Vec::from_iter(1..=2500), &[1, 2, 3]).await;
    assert_eq!(cluster.lines("deadLetters -g g --replay").await, ["Replayed to g: 2503"]);
    assert_eq!(cluster.lines("deadLetters -g g -i odd --replay").await, ["Replayed to g: 1252"]);
    let by_id = format!("deadLetters -g g -i {} --replay", offset_id(b, 2));
    assert_eq!(cluster.lines(&by_id).await, ["Replayed to g: 1"]);
    assert!(cluster.error("deadLetters -g g -i U0 --replay").await.contains("no message"));
    assert_eq!(cluster.lines("deadLetters -g healthy").await, ["Dead letters: 0"]);
    assert!(cluster.error("deadLetters -g typo").await.contains("the group typo"));
}

#[tokio::test]
async fn timers_are_changed_by_key_by_offset_id_and_by_handle() {
    let (cluster, b) = cluster(&[1, 2, 3], &[2, 5]).await;
    assert_eq!(cluster.digest("timers -t t -i odd --cancel").await, "a:U1 a:U3 b:U5 Cancelled: 3");
    assert!(cluster.error("timers -t t -i odd --cancel").await.contains("no pending message"));

    let by_id = format!("timers -t t -i {} --reschedule 8", offset_id(b, 2));
    let rescheduled = cluster.lines(&by_id).await;
    assert_eq!(cluster.digest("timers -t t").await, "a:U2 b:U8 Pending messages: 2");

    let cancel = format!("timers --cancel --handle {}", rescheduled[1].rsplit(' ').next().unwrap());
    assert!(cluster.error(&format!("{cancel} -t other")).await.contains("another topic"));
    assert_eq!(cluster.digest(&cancel).await, "b:U8 Cancelled: 1");
    assert!(cluster.error(&cancel).await.contains("604"));
}

#[tokio::test]
async fn a_timer_that_fires_meanwhile_is_reported_and_the_rest_are_cancelled() {
    let (cluster, _) = cluster(&[FIRING, FIRING + 2], &[]).await;
    let (lines, error) = cluster.mqadmin("timers -t t -i even --cancel").await;
    assert_eq!(digest(&lines), "a:U668 Cancelled: 1");
    assert!(error.unwrap().starts_with("1 had fired"));
}

#[tokio::test]
async fn a_transaction_is_settled_only_if_its_id_names_exactly_one() {
    let (mut cluster, b) = cluster(&[1, 2], &[2, 3]).await;
    let twin = offset_id(b, 2).to_string();
    assert!(cluster.error("transactions --commit U2").await.contains(&twin));
    assert!(cluster.error("transactions --commit U9").await.contains("no undecided"));
    assert_eq!(cluster.lines("transactions --commit U3").await, ["Committed U3 on b."]);

    // The broker that fails might have a twin.
    cluster.add("failing", false).await;
    assert!(cluster.error("transactions --commit U1").await.contains("disk full"));
    let settled = cluster.lines(&format!("transactions --rollback {twin}")).await;
    assert_eq!(settled, [format!("Rolled back {twin} on b.")]);
    let (left, _) = cluster.mqadmin("transactions").await;
    assert_eq!(digest(&left), "a:U1 a:U2 Undecided transactions: 2");
}

#[tokio::test]
async fn a_skip_takes_the_brokers_in_turn_and_stops_at_one_that_fails() {
    let (mut cluster, _) = cluster(&[1, 2, 3], &[4, 5, 6, 7, 8]).await;
    let skip = "skipMessages -g g -t t --count";
    assert_eq!(cluster.lines(&format!("{skip} 4")).await[1..], ["a 3", "b 1", "", "Skipped: 4"]);
    assert_eq!(cluster.lines(&format!("{skip} 1 -b b")).await[1..], ["b 1", "", "Skipped: 1"]);
    assert!(cluster.error(&format!("{skip} 1 -b z")).await.contains("no broker named \"z\""));

    cluster.add("a-failing", false).await;
    let (lines, error) = cluster.mqadmin(&format!("{skip} 1")).await;
    assert_eq!(lines[1..], ["a 0", "", "Skipped: 0"]);
    assert!(error.unwrap().contains("disk full"));
    assert_eq!(cluster.digest(&format!("{skip} 9 -b b")).await, "Skipped: 3 (there are no more)");
}

#[tokio::test]
async fn a_reset_and_a_change_of_mode_reach_every_master_that_answers() {
    let (mut cluster, b) = cluster(&[], &[]).await;
    let reset = "resetOffsetByTime -g g -t t";
    assert_eq!(cluster.lines(&format!("{reset} -b {b} -s now")).await[1..], ["b 0 100"]);
    assert_eq!(cluster.lines(&format!("{reset} -b {b} -q 0 -o 0")).await[1..], ["b 0 0"]);

    cluster.add("failing", false).await;
    let (lines, error) = cluster.mqadmin(&format!("{reset} -s 42000")).await;
    assert_eq!(lines[1..], ["a 0 42", "b 0 42", "sound 0 42"]);
    assert!(error.unwrap().contains("disk full"));
    let (lines, error) = cluster.mqadmin("setConsumeMode -c c -g g -t t -m POP -q -1").await;
    assert_eq!((lines.len(), &lines[1]), (3, &format!("set consume mode to {b} success.")));
    assert!(error.unwrap().contains("disk full"));
}

#[test]
fn flags_that_leave_the_target_open_or_contradict_each_other_are_refused() {
    for args in [
        "timers -t t --cancel",
        "timers -t t --reschedule +1s",
        "timers -i k --cancel",
        "timers -t t --msgId= --cancel",
        "timers -t t -i k --cancel --reschedule +1s",
        "timers -t t -i k --cancel --limit 1",
        "timers -t t -i k --reschedule +90",
        "timers --handle nonsense --cancel",
        "timers -t t --limit 0",
        "timers -t t --limit 10001",
        "transactions --commit a --rollback b",
        "deadLetters -g g --replay --limit 1",
        "skipMessages -g g -t t --count 0",
        "setConsumeMode -c c -g g -t t -m PUSH",
        "resetOffsetByTime -g g -t t",
        "resetOffsetByTime -g g -t t -s now -q 0",
        "resetOffsetByTime -g g -t t -s now -b 127.0.0.1:1 -o 5",
        "sendMessage -t t -p x --delay 5",
        "sendMessage -t t -p x --delay 5s --delayLevel 1",
        "sendMessage -t t -p x --property colour",
        "sendMessage -t t -p x --property UNIQ_KEY=mine",
    ] {
        let parsed = apogee_admin::commands::parse::<Command>(
            ["mqadmin"].into_iter().chain(args.split(' ')),
        );
        assert_eq!(parsed.map(drop).map_err(|error| error.exit_code()), Err(2), "{args}");
    }
}
