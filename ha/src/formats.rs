//! What other releases must understand: the small files, and the messages. Add to these only.

use apogee_common::{LogOffset, QueueId, QueueOffset, Timestamp};
use apogee_remoting::protocol::roster::Member;
use apogee_store::{BundleName, Epoch, Inherited, Part, Wanted};

use crate::{
    Commit,
    notes::Note,
    peers, reporter,
    rules::Outline,
    side,
    wire::{Hello, Message, Request},
};

#[test]
fn the_small_files_are_this_json() {
    fn check<N: Note>(file: &str, text: &str) {
        let note: N = serde_json::from_str(text).expect(file);
        assert_eq!((N::FILE, &*serde_json::to_string(&note).expect(file)), (file, text));
    }
    check::<peers::Known>("replicas.json", r#"{"h:2":1}"#);
    check::<side::Saved>(
        "progress.json",
        r#"[{"group":"g","topic":"t","topicId":131,"queue":2,"offset":3,"at":4}]"#,
    );
    check::<reporter::Saved>(
        "identity.json",
        concat!(
            r#"{"member":{"replica":1,"run":2},"heirOf":[3],"isDurable":true,"id":4,"#,
            r#""known":{"origin":5,"version":6},"flushed":7}"#
        ),
    );
}

#[test]
fn the_messages_are_these_bytes() {
    let open = |request| Message::Open { broker_name: "a".into(), request };
    let member = Some(Member { replica: 3, run: 4 });
    let hello = Hello { ha_address: "h".into(), format: 1, epoch: Some(2), member };
    let [start, checkpoint, end] = [5, 6, 7].map(LogOffset);
    let epochs = vec![Epoch { number: 2, id: 3, start: LogOffset(4) }];
    let log = Outline {
        log_id: "l".into(),
        segment_len: 9,
        epochs,
        start,
        checkpoint,
        end,
        inherited: None,
    };
    let held = Inherited { end, last: start, digest: 9 };
    let commit = Commit {
        group: "g".parse().unwrap(),
        topic: "t".parse().unwrap(),
        topic_id: serde_json::from_str("2").unwrap(),
        queue: QueueId(3),
        offset: QueueOffset(4),
        at: Timestamp(5),
    };
    let part = |part| Message::Part { part, at: 1 };
    let messages: [(Message, &[u8]); 20] = [
        (open(Request::Follow(hello)), b"\x00\x01a\x00\x01h\x01\x01\x02\x01\x03\x04"),
        (open(Request::Reclaim), b"\x00\x01a\x01"),
        (open(Request::Fetch(Wanted { epoch_id: 1, offset: end })), b"\x00\x01a\x02\x01\x07"),
        (Message::Refused("no".into()), b"\x01\x02no"),
        (Message::Outline { log, format: 1 }, b"\x02\x01l\x09\x01\x02\x03\x04\x05\x06\x07\x01"),
        (Message::Start(start), b"\x03\x05"),
        (Message::Seed, b"\x04"),
        (Message::Data { at: end, confirmed: start }, b"\x05\x07\x05"),
        (part(Part::Checkpoint), b"\x06\x00\x01"),
        (part(Part::Timers(8)), b"\x06\x01\x08\x01"),
        (part(Part::Remnant(start)), b"\x06\x02\x05\x01"),
        (part(Part::Segment(start)), b"\x06\x03\x05\x01"),
        (part(Part::Card(BundleName { base: start, serial: 9 })), b"\x06\x04\x05\x09\x01"),
        (part(Part::Bundle(BundleName { base: start, serial: 9 })), b"\x06\x05\x05\x09\x01"),
        (Message::End, b"\x07"),
        (Message::Ack(end), b"\x08\x07"),
        (
            Message::Progress { serial: 9, commits: vec![commit] },
            b"\x09\x09\x01\x01g\x01t\x02\x03\x04\x05",
        ),
        (Message::Taken(9), b"\x0A\x09"),
        (Message::Inherited(held), b"\x0B\x07\x05\x09"),
        (Message::SeedAround { start, held }, b"\x0C\x05\x07\x05\x09"),
    ];
    for (message, bytes) in messages {
        let mut frame = Vec::new();
        message.encode(&mut frame, |out| out.push(0xFF));
        let lens = [0, 0, 0, bytes.len() as u8, 0, 0, 0, 1];
        assert_eq!(frame, [&lens, bytes, &[0xFF]].concat(), "{message:?}");
    }
}
