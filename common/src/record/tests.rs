use super::*;
use crate::{LogOffset, QueueId, QueueOffset, Timestamp};

const OFFSET: LogOffset = LogOffset(4096);

fn written(topic: &str, host: &str) -> Vec<u8> {
    let host = host.parse().unwrap();
    let draft = Draft {
        flag: 7,
        properties: b"TAGS\x01a\x02",
        ..Draft::new(topic, QueueId(3), b"hello", host)
    };
    let at = Placement {
        log_offset: OFFSET,
        queue_offset: QueueOffset(9),
        stored_at: Timestamp(1_000),
        store_host: host,
    };
    let mut bytes = Vec::new();
    draft.write(&at, &mut bytes);
    assert_eq!(bytes.len(), draft.size(host));
    bytes
}

#[test]
fn fields_round_trip_for_both_address_families_and_topic_lengths() {
    for topic in ["t".repeat(127), "t".repeat(255)] {
        for host in ["127.0.0.1:10911", "[::1]:10911"] {
            let bytes = written(&topic, host);
            let record = Record::parse(&bytes).unwrap();
            assert_eq!((record.topic, record.body, record.flag), (&*topic, &b"hello"[..], 7));
            assert_eq!((record.queue, record.queue_offset), (QueueId(3), QueueOffset(9)));
            assert_eq!(record.store_host.to_string(), host);
            assert_eq!(record.properties.get(b"TAGS"), Some(&b"a"[..]));
            assert_eq!((verify(&bytes, OFFSET), record.verify_body()), (Ok(()), Ok(())));
        }
    }
}

#[test]
fn every_flipped_bit_and_every_cut_is_noticed() {
    let bytes = written("orders", "127.0.0.1:1");
    for bit in 0..bytes.len() * 8 {
        let mut damaged = bytes.clone();
        damaged[bit / 8] ^= 1 << (bit % 8);
        let parsed = Record::parse(&damaged).and_then(|record| verify(record.bytes, OFFSET));
        assert!(parsed.is_err(), "bit {bit}");
    }
    assert!((0..bytes.len()).all(|len| Record::parse(&bytes[..len]).is_err()));
    assert_eq!(verify(&bytes, OFFSET + 1), Err(RecordError::Magic));
}

#[test]
fn a_cut_batch_ends_with_an_error() {
    let one = b"\0\0\0\x19\0\0\0\0\0\0\0\0\0\0\0\x05\0\0\0\x02hi\0\x01p";
    let body = [&one[..], &one[..one.len() - 1]].concat();
    let item = batch::Item { flag: 5, body: b"hi", properties: b"p" };
    assert_eq!(batch::items(&body).collect::<Vec<_>>(), [Ok(item), Err(RecordError::Layout)]);
}

#[test]
fn digits_come_lowest_first() {
    for number in (0..10_000).map(|n| n * 10_001).chain([12_345_678]) {
        let expected: Vec<u8> = format!("{number:08}").bytes().rev().collect();
        assert_eq!(super::eight_digits(number)[..], expected);
    }
}
