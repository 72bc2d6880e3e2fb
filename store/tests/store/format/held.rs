//! The bytes of timers, transactions, leases and remnants.

use std::path::PathBuf;

use apogee_store::{Lease, Mode, Timer, TimerKey, Transaction};
use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};

use super::*;

/// The offsets of the held records: three timers, and two half messages.
const HELD: [u64; 5] = [268, 436, 604, 772, 944];
const TIMER_LEN: u32 = 168;
const HALF_LEN: u32 = 172;
const STEPS: u64 = 1116;
const CANCEL: u64 = 1312;
const COPY_LEN: u64 = 4020;
const END: u64 = MESSAGE + COPY_LEN;
const TOPIC_ID: &[u8] = &[0x83, 1];
const LEASE: &[u8] = b"\x07\x08\x02\x01c\x01\x01a";

pub fn varint(mut number: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
    bytes
}

fn carrying(changes: &[&[u8]]) -> Vec<u8> {
    let text = BASE64_STANDARD_NO_PAD.encode(changes.concat());
    [b"__APOGEE_STEP\x01", text.as_bytes(), b"\x02"].concat()
}

/// The timers are due at 10, 11 and 12.
fn held(n: usize) -> Vec<u8> {
    let change = match n {
        0..3 => carrying(&[b"\x01\x07", TOPIC_ID, &[10 + n as u8]]),
        _ => carrying(&[b"\x01\x0B", TOPIC_ID, b"\x01p\x01\x09"]),
    };
    let properties = [b"__APOGEE_TOPIC\x01t\x02", &change[..]].concat();
    record(HELD[n], "apogee_sys_held", b"abc", &properties)
}

fn key(due: u64, n: usize) -> TimerKey {
    TimerKey { due: Timestamp(due), offset: LogOffset(HELD[n]) }
}

fn lease() -> Lease {
    let (holder, attempt) = ("c".into(), Some("a".into()));
    Lease { popped_at: Timestamp(7), hidden_until: Timestamp(8), deliveries: 2, holder, attempt }
}

/// Does what [`log`] spells out, with a checkpoint that gives the cancellation a run of its own.
fn act(store: &Store, host: std::net::SocketAddr) {
    let settings = TopicSettings::new(1, Permission::READ_WRITE);
    store.change(vec![Change::SetTopic("t".parse().unwrap(), settings)]).unwrap();
    let (topic, message) =
        (store.topic("t").unwrap().id, Draft::new("t", QueueId(0), b"abc", host));
    let schedule = |due| Change::Schedule { topic, due: Timestamp(due) };
    let prepare =
        || Change::Prepare { topic, producer_group: "p".into(), immunity_millis: Some(9) };
    for change in [schedule(10), schedule(11), schedule(12), prepare(), prepare()] {
        store.append(|log| log.hold(&message, [change])).unwrap().0.unwrap();
    }
    let timer = |due, n| Timer { key: key(due, n), len: TIMER_LEN, topic };
    let mode = |mode| Change::SetMode("g".parse().unwrap(), "t".parse().unwrap(), mode);
    let steps = vec![
        mode(Mode::Pull),
        mode(Mode::Pop { share: 2 }),
        consume(Step::Reset(QueueOffset(3))),
        consume(Step::Lend(QueueOffset(4)..QueueOffset(6), lease())),
        consume(Step::Moved(true)),
        Change::Checked(LogOffset(HELD[3])),
        Change::Settle(LogOffset(HELD[4])),
        Change::CancelTimer(timer(11, 1)),
        Change::RenewTimer(timer(20, 1)),
    ];
    store.change(steps).unwrap();
    store.checkpoint().unwrap();
    store.change(vec![Change::CancelTimer(timer(12, 2))]).unwrap();
    let (queue, body) = (queue(store, "t", 0), [b'm'; 3886]);
    let (copy, pass) = (Draft { body: &body, ..message }, Change::PassTimers(key(10, 0)));
    store.append(|log| log.copy(LogOffset(HELD[0]), &queue, &copy, [pass])).unwrap().0.unwrap();
    assert!(store.index_some().unwrap() && store.checkpoint().unwrap());
}

fn log() -> [Vec<u8>; 2] {
    let state = |at, body: &[&[u8]]| record(at, "apogee_sys_state", &body.concat(), b"");
    let timer =
        |due, n| [&[due][..], &varint(HELD[n]), &varint(TIMER_LEN.into()), TOPIC_ID].concat();
    let steps = [
        &b"\x09"[..],
        b"\x06\x01g\x01t\x00",
        b"\x06\x01g\x01t\x01\x02",
        b"\x05\x01g\x01t\x00\x05\x03",
        &[b"\x05\x01g\x01t\x00\x04\x04\x06", LEASE].concat(),
        b"\x05\x01g\x01t\x00\x06\x01",
        &[b"\x0C", &varint(HELD[3])[..]].concat(),
        &[b"\x0D", &varint(HELD[4])[..]].concat(),
        &[b"\x09", &timer(11, 1)[..]].concat(),
        &[b"\x0A", &timer(20, 1)[..]].concat(),
    ];
    let mut first = state(0, &[b"\x01\x00\xAC\x02"]);
    first.extend(state(SECOND_RECORD, &[b"\x01\x01\x01t", TOPIC_SETTINGS]));
    first.extend((0..5).flat_map(held));
    first.extend(state(STEPS, &steps));
    first.extend(state(CANCEL, &[b"\x01\x09", &timer(12, 2)]));
    first.extend((4096 - first.len() as u32).to_be_bytes());
    first.extend([0xCB, 0xD4, 0x31, 0x94]);
    let pass = carrying(&[b"\x01\x08\x0A", &varint(HELD[0])]);
    [first, copy_record(MESSAGE, HELD[0], "t", &[b'm'; 3886], &pass)].map(segment)
}

/// Each entry is a due time, a held record and whether it cancels.
fn run(entries: &[(u64, usize, bool)]) -> Vec<u8> {
    let entry = |(&(due, n, is_cancel), place)| {
        let mut bytes = [due, HELD[n], SECOND_RECORD].map(u64::to_be_bytes).concat();
        bytes.extend((TIMER_LEN | u32::from(is_cancel) << 31).to_be_bytes());
        bytes.extend((xxh3_64_with_seed(&bytes, place) as u32).to_be_bytes());
        bytes
    };
    entries.iter().zip(0..).flat_map(entry).collect()
}

/// `runs` is their number, then the id, length and last key of each.
fn rows(runs: &[&[u8]]) -> Rows {
    let (end, queue) = (&varint(END)[..], &[TOPIC_ID, &[0]].concat()[..]);
    let (half, half_len) = (&varint(HELD[3])[..], &varint(HALF_LEN.into())[..]);
    let rows: [(Pieces, Pieces); 9] = [
        (&[b"\x00"], &[b"\x00", end, &varint(MESSAGE), TIME_VARINT, end, b"\x00"]),
        (&[b"\x01\x01"], &[b"\x01\x01\xAC\x02\x00"]),
        (&[b"\x03\x01t"], &[b"\x03", TOPIC_ID, b"\x01t", TOPIC_SETTINGS, b"\x00\x01"]),
        (&[b"\x04", queue], &[b"\x04", queue, b"\x00\x00\x01", &varint(COPY_LEN)]),
        (
            &[b"\x05", queue, b"\x01g"],
            &[
                b"\x06",
                queue,
                b"\x01g\x01\x03\x00\x00",
                TIME_VARINT,
                b"\x01\x06\x01\x04\x06",
                LEASE,
                b"\x01\x08\x04\x01",
            ],
        ),
        (&[b"\x06\x01g\x01t"], &[b"\x07\x01g\x01t\x01\x02"]),
        (&[b"\x07"], &[b"\x08\x0A", &varint(HELD[0]), &runs.concat()]),
        (&[b"\x08", half], &[b"\x09", half, half_len, TOPIC_ID, b"\x01p\x01\x09\x01", TIME_VARINT]),
        (&[b"\x09"], &[b"\x0A\x01\x00"]),
    ];
    rows.iter().map(|(key, row)| (key.concat(), row.concat())).collect()
}

/// The store once the first segment has expired, without its checkpoint and queue file.
fn expired_store() -> Image {
    let mut table = [HELD[1], 0].map(u64::to_be_bytes).concat();
    table.extend(1_u32.to_be_bytes());
    table.extend(crc32fast::hash(&table).to_be_bytes());
    [
        ("apogee.toml", MANIFEST.into()),
        ("checkpoint.copy", copy_of(rows(&[b"\x01\x02\x01\x14", &varint(HELD[1])]))),
        ("commitlog/00000000000000004096", log()[1].clone()),
        ("remnants/00000000000000000000", [held(1), held(3), table].concat()),
        ("timers/00000000000000000000", run(&[(10, 0, false), (12, 2, false), (20, 1, false)])),
        ("timers/00000000000000000001", run(&[(12, 2, true)])),
        ("timers/00000000000000000002", run(&[(20, 1, false)])),
    ]
    .map(|(name, bytes)| (name.into(), bytes))
    .into()
}

fn check_contents(store: &Store) {
    let topic = store.topic("t").unwrap();
    let timer = Timer { key: key(20, 1), len: TIMER_LEN, topic: topic.id };
    assert_eq!(pending(store, 9), [timer]);
    assert_eq!(held_record(store, timer).unwrap(), held(1));
    let open = Transaction {
        len: HALF_LEN,
        topic: topic.id,
        producer_group: "p".into(),
        immunity_millis: Some(9),
        checks: 1,
        touched_at: Timestamp(TIME),
    };
    assert_eq!(store.transactions().collect::<Vec<_>>(), [(LogOffset(HELD[3]), open)]);
    assert_eq!(held_record(store, (LogOffset(HELD[3]), HALF_LEN)).unwrap(), held(3));
    assert_eq!(store.mode(&"g".parse().unwrap(), &topic.name), Some(Mode::Pop { share: 2 }));
    let cursor = queue(store, "t", 0).cursor("g", Clone::clone).unwrap();
    assert_eq!((cursor.floor(), cursor.is_moved), (Some(QueueOffset(3)), true));
    let leases = cursor.leases.unwrap();
    assert_eq!(leases.by_time().collect::<Vec<_>>(), [(QueueOffset(4)..QueueOffset(6), &lease())]);
}

#[test]
fn the_store_writes_these_bytes() {
    let site = site(&first_record());
    let store = site.open();
    act(&store, site.options.host);
    assert_eq!(site.read("commitlog/00000000000000000000"), log()[0]);
    expire_all(&store);
    check_contents(&store);
    drop(store);
    for (name, bytes) in expired_store() {
        assert_eq!(site.read(&name), bytes, "{}", name.display());
    }
    let runs = [&b"\x02\x00\x03\x14"[..], &varint(HELD[1]), b"\x01\x01\x0C", &varint(HELD[2])];
    check_table(&site.path("checkpoint"), rows(&runs));
}

#[test]
fn the_store_reads_these_bytes() {
    check_contents(&site(&expired_store()).open());

    let mut image = first_record();
    let names = [0, 4096].map(|base| PathBuf::from(format!("commitlog/{base:020}")));
    image.extend(names.into_iter().zip(log()));
    check_contents(&site(&image).open());
}
