//! The bytes of bundles and their cards, and of what a policy skips.

use apogee_store::{Keep, Tie};

use super::*;

const NEXT_SEGMENT: u64 = 2 * MESSAGE;

/// The usual store, with its one message retained and its segment expired.
fn retaining() -> (Site, Store) {
    let site = site(&whole_store());
    let store = site.open();
    let (group, topic) = ("s".parse().unwrap(), "t".parse().unwrap());
    let step = Step::Skip(QueueOffset(1));
    store.change(vec![Change::Consume { group, topic, queue: QueueId(0), step }]).unwrap();
    let keep = Tie::Keep(QueueId(0), Keep::default());
    store.change(vec![Change::Tie(store.topic("t").unwrap().id, keep)]).unwrap();
    store.checkpoint().unwrap();
    expire_all(&store);
    (site, store)
}

#[test]
fn a_bundle_and_its_card_have_these_bytes() {
    let (site, _store) = retaining();
    let [bundle, card] = &site.names("remnants")[..] else { panic!("expected two files") };
    let serial = bundle.to_str().unwrap().strip_prefix("remnants/00000000000000004096-").unwrap();
    assert_eq!(*card, bundle.with_extension("card"));

    let entry = site.read(&site.names("consumequeue")[0]);
    let message = record(MESSAGE, "t", &message_body(), PROPERTIES);
    assert_eq!(site.read(bundle), [&message[..], &entry, &[0; 8]].concat());

    let len = u64::from(MESSAGE_LEN);
    let head =
        [MESSAGE, serial.parse().unwrap(), len, len + 36, len + 44].map(held::varint).concat();
    // No object; one run, of queue 0 of the topic, from 0 to 1.
    let content = [&head[..], b"\x00\x01\x83\x01\x00\x00\x01", &held::varint(len)].concat();
    assert_eq!(site.read(card), [&content[..], &crc32fast::hash(&content).to_be_bytes()].concat());
}

#[test]
fn a_skip_and_its_row_have_these_bytes() {
    let (site, store) = retaining();
    let skip = record(NEXT_SEGMENT, "apogee_sys_state", b"\x01\x05\x01s\x01t\x00\x07\x01", b"");
    assert!(site.read(site.segment(LogOffset(NEXT_SEGMENT))).starts_with(&skip));
    let row = b"\x0C\x83\x01\x00\x01s\x01\x01\x00\x00\x00\x00\x00\x01";
    assert!(site.read("checkpoint.copy").windows(row.len()).any(|it| it == row));
    drop(store);
    let skipped_to = queue(&site.open(), "t", 0).cursor("s", |cursor| cursor.skipped_to);
    assert_eq!(skipped_to, Some(QueueOffset(1)));
}
