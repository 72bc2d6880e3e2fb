use std::collections::BTreeMap;

use proptest::{prelude::*, test_runner::RngSeed};

use super::*;

crate::header! {
    struct Sample<'a> {
        topic: &'a str = "b" | "topic",
        queue: i64 = "queueId",
        batch: bool = "m" or false,
        limit: Option<u32> = "limit",
    }
}

fn framed(form: u8, header: &[u8]) -> Vec<u8> {
    let len = header.len() as u32;
    [&(len + 4).to_be_bytes(), &(len | u32::from(form) << 24).to_be_bytes(), header].concat()
}

fn json(header: &str) -> Vec<u8> {
    framed(0, header.as_bytes())
}

#[test]
fn the_cpp_dialect_is_read() {
    let mut bytes = json(
        "{\n \"code\" : 310, \"extFields\" : {\"topic\":\"t\", \"queueId\": -1, \"m\":\"1\", \
         \"limit\": null},\"language\":\"CPP\",\"more\":[{\"a\":[1,\"]\"]}],\"opaque\":7,\
         \"remark\":null}\n",
    );
    let frame = Frame::decode(&mut bytes).unwrap();
    assert_eq!((frame.head().code, frame.head().opaque), (310, 7));
    assert_eq!(frame.head().language.name(), "CPP");
    assert_eq!(frame.header(), Ok(Sample { topic: "t", queue: -1, batch: true, limit: None }));
}

#[test]
fn surrogate_pairs_join_and_halves_become_question_marks() {
    let mut bytes = json(r#"{"code":0,"remark":"\ud83d\ude00 \ud83d\u0041 \ude00\/"}"#);
    assert_eq!(Frame::decode(&mut bytes).unwrap().remark(), "😀 ?A ?/".as_bytes());
}

#[test]
fn a_bad_field_is_named() {
    let error = |fields: &str| {
        let mut bytes = json(&format!(r#"{{"code":1,"extFields":{{{fields}}}}}"#));
        Frame::decode(&mut bytes).unwrap().header::<Sample>().unwrap_err().to_string()
    };
    assert_eq!(error(r#""queueId":"1""#), "the header lacks the field topic");
    assert_eq!(
        error(r#""b":"t","queueId":"9223372036854775808""#),
        r#"the header field queueId cannot be "9223372036854775808": it must be a whole number"#
    );
}

#[test]
fn limits_are_enforced_from_the_first_bytes() {
    assert!(matches!(Frame::wire_len(b"GET "), Err(FrameError::TooLong(_))));
    assert_eq!(Frame::wire_len(b"\0\0\0\x03"), Err(FrameError::HeaderLength));
    assert_eq!(Frame::wire_len(b"\0\0\x10\0\x07"), Err(FrameError::Form(7)));
    let fields = vec![r#""a":"b""#; MAX_FIELDS + 1].join(",");
    let mut bytes = json(&format!(r#"{{"code":1,"extFields":{{{fields}}}}}"#));
    assert_eq!(Frame::decode(&mut bytes).unwrap_err(), FrameError::TooManyFields);
    let mut nested = json(&format!(r#"{{"code":1,"x":{}"#, "[".repeat(1 << 20)));
    assert!(matches!(Frame::decode(&mut nested), Err(FrameError::Syntax(_))));
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::with_cases(2000)
    })]

    #[test]
    fn json_is_read_as_a_general_parser_reads_it(
        fields in prop::collection::btree_map("(?s).{0,12}", "(?s).{0,40}", 0..24),
    ) {
        let mut bytes = json(&serde_json::json!({ "code": 1, "extFields": fields }).to_string());
        let text = |bytes: &[u8]| String::from_utf8(bytes.to_vec()).unwrap();
        let frame = Frame::decode(&mut bytes).unwrap();
        let read: BTreeMap<_, _> = frame.fields().map(|(k, v)| (text(k), text(v))).collect();
        prop_assert_eq!(read, fields);
    }

    #[test]
    fn frames_round_trip(topic in "(?s).*", remark in "(?s).*", queue: i64, limit: Option<u32>) {
        let header = Sample { topic: &topic, queue, batch: true, limit };
        for form in [Form::Json, Form::Binary] {
            let head = Head { form, ..Head::request(310, -5) };
            let mut bytes = Vec::new();
            Outgoing { head, remark: &remark, header: &header }.write(b"body", &mut bytes);
            if form == Form::Json {
                let general: serde_json::Value =
                    serde_json::from_slice(&bytes[8..bytes.len() - 4]).unwrap();
                prop_assert_eq!(&general["extFields"]["b"], &topic);
            }
            let frame = Frames::new(&mut bytes).next().unwrap();
            prop_assert_eq!((frame.head(), frame.body), (head, &b"body"[..]));
            prop_assert_eq!(frame.remark(), remark.as_bytes());
            prop_assert_eq!(&frame.header::<Sample>().unwrap(), &header);
        }
    }

    #[test]
    fn damaged_headers_are_refused_or_stay_within_their_bytes(
        binary: bool,
        edits in prop::collection::vec((8..200_usize, any::<u8>()), 1..4),
    ) {
        let form = if binary { Form::Binary } else { Form::Json };
        let header = Sample { topic: "a\u{1}\u{2}\"é", queue: 3, batch: false, limit: Some(1) };
        let mut bytes = Vec::new();
        Outgoing::new(Head { form, ..Head::request(1, 1) }, &header).write(b"", &mut bytes);
        let len = bytes.len();
        edits.iter().for_each(|(at, byte)| bytes[at % len] = *byte);
        if let Ok(frame) = Frame::decode(&mut bytes) {
            prop_assert!(frame.fields().map(|(k, v)| k.len() + v.len()).sum::<usize>() < len);
        }
    }
}
