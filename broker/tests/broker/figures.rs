//! The broker's own figures: 28 and 315.

use apogee_common::Timestamp;
use apogee_remoting::protocol::{
    Table, code,
    retries::SendBack,
    send::{SendMessage, Sent},
    stats::{GetRates, Rates},
    status::{NO_TOPIC, SYSTEM_ERROR},
};

use crate::{fixture::*, transactions::prepare};

fn rates(wire: &mut Wire, name: &str, key: &str) -> Reply {
    wire.call(code::GET_RATES, &GetRates { name: name.into(), key: key.into() }, &[])
}

#[test]
fn the_brokers_figures_count_what_was_stored_and_pulled() {
    let (before, broker) = (Timestamp::now(), Fixture::start());
    let mut wire = broker.connect();
    wire.store(&["a", "b"]);
    wire.store_numbers(0, 3);
    let nowhere = SendMessage { topic: "nowhere", template: "none", ..message() };
    assert_eq!(wire.send(&nowhere, "x").code, NO_TOPIC);
    let bytes = wire.pull(&pull(0)).body.len();
    wire.pull(&pull(5));

    let table = eventually(|| {
        let Table { table } = wire.call(code::GET_BROKER_STATS, &(), &[]).json();
        let is_idle = table["remainHowManyDataToFlush"] == "0 B";
        (is_idle && table["dispatchBehindBytes"] == "0").then_some(table)
    });
    let number = |key: &str| table[key].parse::<u64>().unwrap();
    let counts = ["msgPutTotalTodayNow", "msgGetTotalTodayNow", "putMessageFailedTimes"];
    assert_eq!(counts.map(number), [5, 5, 1]);
    assert_eq!(number("putMessageSizeTotal"), bytes as u64);
    assert!((before.0..=number("earliestMessageTimeStamp")).contains(&number("bootTimestamp")));
    let classes = table["putMessageDistributeTime"].split_whitespace();
    let timed = classes.map(|class| class.split_once(':').unwrap().1.parse::<u64>().unwrap());
    assert_eq!(timed.sum::<u64>(), 4);
    for key in ["putTps", "getTransferredTps", "getFoundTps", "getMissTps", "getTotalTps"] {
        let minute: f64 = table[key].split(' ').nth(1).unwrap().parse().unwrap();
        assert!(minute > 0.0 && minute < 0.1, "{key} is {minute}");
    }
}

#[test]
fn rates_are_kept_for_topics_groups_and_the_broker() {
    let broker = Fixture::start();
    let mut wire = broker.connect();
    let offset = wire.send(&message(), "failing").header::<Sent>().id.offset;
    wire.store_numbers(0, 3);
    let bytes = wire.pull(&pull(0)).body.len() as u64;
    assert_eq!(rates(&mut wire, "TOPIC_PUT_SIZE", TOPIC).json::<Rates>().day.sum, bytes);
    let group = GROUP.parse().unwrap();
    let back = SendBack { group, offset, delay_level: 18, max_retries: None };
    wire.call(code::SEND_BACK, &back, &[]).ok();
    wire.send_with(&[("DELAY", "18")], "later").ok();
    prepare(&mut wire, "half", &[]);

    for (name, key, sum, per_request) in [
        ("TOPIC_PUT_NUMS", TOPIC, 6, 1.5),
        ("TOPIC_PUT_NUMS", BROKER, 0, 0.0),
        ("TOPIC_PUT_NUMS", "SCHEDULE_TOPIC_XXXX", 1, 1.0),
        ("TOPIC_PUT_NUMS", "RMQ_SYS_TRANS_HALF_TOPIC", 1, 1.0),
        ("GROUP_GET_NUMS", "orders@billing", 4, 4.0),
        ("GROUP_GET_SIZE", "orders@billing", bytes, bytes as f64),
        ("SNDBCK_PUT_NUMS", "orders@billing", 1, 1.0),
        ("BROKER_PUT_NUMS", "DefaultCluster", 6, 1.5),
        ("BROKER_GET_NUMS", "DefaultCluster", 4, 4.0),
    ] {
        let Rates { minute, hour, day } = rates(&mut wire, name, key).json();
        assert_eq!([minute.sum, hour.sum, day.sum], [sum; 3], "{name} of {key}");
        assert_eq!(minute.per_request, per_request, "{name} of {key}");
        assert!((sum as f64 / 65.0..=sum as f64 / 60.0).contains(&minute.per_second));
    }
    for (name, key) in [
        ("TOPIC_PUT_NUMS", "nowhere"),
        ("GROUP_GET_NUMS", "orders@nobody"),
        ("GROUP_GET_NUMS", TOPIC),
        ("BROKER_PUT_NUMS", "other"),
        ("TOPIC_PUT_LATENCY", TOPIC),
    ] {
        rates(&mut wire, name, key).refused(SYSTEM_ERROR, "not exist");
    }
}
