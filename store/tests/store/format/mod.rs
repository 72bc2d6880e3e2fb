//! Format 1, byte for byte. If one of these fails, existing data can no longer be read: undo the
//! change, or raise the format and keep reading this one.

mod held;
mod retained;
mod ties;

use std::path::Path;

use apogee_common::{
    GroupSettings, LogOffset, Permission, QueueId, QueueOffset, Timestamp, TopicSettings,
    record::{Draft, Record},
};
use apogee_store::{Change, Epoch, Lock, Step, Store, Wait};
use redb::{ReadableDatabase, ReadableTable, TableDefinition};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::rig::*;

const MANIFEST: &str = r#"# Describes the data in this folder. Do not edit.
format = 1
logId = "0123456789abcdef"

[layout]
mappedFileSizeCommitLog = 4096
mappedFileSizeConsumeQueue = 160
storePathCommitLog = "commitlog"
storePathConsumeQueue = "consumequeue"
storePathIndex = "index"
storeCheckpoint = "checkpoint"
abortFile = "abort"
"#;

/// In the year 2109. Store times never go back, so the store's own records get this one too.
const TIME: u64 = 1 << 42;
const TIME_VARINT: &[u8] = &[0x80, 0x80, 0x80, 0x80, 0x80, 0x80, 1];
const HOST: &[u8] = &[127, 0, 0, 1, 0, 0, 0x2A, 0x9F];
const PROPERTIES: &[u8] = b"TAGS\x01TagA\x02KEYS\x01k\x02";
const TOPIC_SETTINGS: &[u8] = b"\x01\x01\x06\x00\x00\x00";
const GROUP_SETTINGS: &[u8] = b"\x01\x01\x01\x00\x01\x01\x20\x00\x0F\x00\x01\x00\x00";
const SECOND_RECORD: u64 = 131;
const MESSAGE: u64 = 4096;
const MESSAGE_LEN: u32 = 4029;

type Pieces<'a> = &'a [&'a [u8]];
type Rows = Vec<(Vec<u8>, Vec<u8>)>;

fn message_body() -> Vec<u8> {
    vec![b'm'; 3900]
}

fn record(at: u64, topic: &str, body: &[u8], properties: &[u8]) -> Vec<u8> {
    copy_record(at, 0, topic, body, properties)
}

fn copy_record(at: u64, source: u64, topic: &str, body: &[u8], properties: &[u8]) -> Vec<u8> {
    let crc = |bytes: &[u8]| crc32fast::hash(bytes) & 0x7FFF_FFFF;
    let size = 91 + body.len() + topic.len() + properties.len() + 20;
    let content = [
        &(size as u32).to_be_bytes()[..],
        &[0xDA, 0xA3, 0x20, 0xA7],
        &crc(body).to_be_bytes(),
        &[0; 4 + 4 + 8], // queue, flag, queue offset
        &at.to_be_bytes(),
        &[0; 4 + 8], // system flag, birth time
        HOST,
        &TIME.to_be_bytes(),
        HOST,
        &[0; 4], // reconsume times
        &source.to_be_bytes(),
        &(body.len() as u32).to_be_bytes(),
        body,
        &[topic.len() as u8],
        topic.as_bytes(),
        &(properties.len() as u16 + 20).to_be_bytes(),
        properties,
    ]
    .concat();
    let digits: Vec<_> = format!("{:010}", crc(&content)).bytes().rev().collect();
    [&content[..], b"__CRC32#\x01", &digits, b"\x02"].concat()
}

fn consume(step: Step) -> Change {
    let (group, topic) = ("g".parse().unwrap(), "t".parse().unwrap());
    Change::Consume { group, topic, queue: QueueId(0), step }
}

/// Changes with their bytes. `held` has the other kinds.
fn changes() -> (Vec<Change>, Vec<u8>) {
    let settings = TopicSettings::new(1, Permission::READ_WRITE);
    let changes: [(Change, &[u8]); 8] = [
        (
            Change::SetTopic("t".parse().unwrap(), settings),
            &[b"\x01\x01t", TOPIC_SETTINGS].concat(),
        ),
        (Change::DeleteTopic("x".parse().unwrap()), b"\x02\x01x"),
        (
            Change::SetGroup("g".parse().unwrap(), GroupSettings::default()),
            &[b"\x03\x01g", GROUP_SETTINGS].concat(),
        ),
        (
            Change::DeleteGroup { group: "x".parse().unwrap(), forget_progress: true },
            b"\x04\x01x\x01",
        ),
        (consume(Step::Commit(QueueOffset(2))), b"\x05\x01g\x01t\x00\x00\x02"),
        (
            consume(Step::Ack(QueueOffset(4)..QueueOffset(300))),
            b"\x05\x01g\x01t\x00\x01\x04\xAC\x02",
        ),
        (consume(Step::Unlock), b"\x05\x01g\x01t\x00\x03"),
        (consume(Step::Lock("c".into())), b"\x05\x01g\x01t\x00\x02\x01c"),
    ];
    let bytes = changes.iter().flat_map(|(_, bytes)| bytes.iter().copied());
    (
        changes.iter().map(|(change, _)| change.clone()).collect(),
        [8].into_iter().chain(bytes).collect(),
    )
}

fn segment(mut records: Vec<u8>) -> Vec<u8> {
    records.resize(4096, 0);
    records
}

/// A store that holds only the record that opens epoch 1, with the id 300.
fn first_record() -> Image {
    let log = segment(record(0, "apogee_sys_state", b"\x01\x00\xAC\x02", b""));
    [("apogee.toml", MANIFEST.into()), ("commitlog/00000000000000000000", log)]
        .map(|(name, bytes)| (name.into(), bytes))
        .into()
}

/// The rows of the checkpoint, in the order of their keys.
fn rows() -> Rows {
    let (topic_id, end, message) = (&[0x83, 1][..], &[0xBD, 0x3F][..], &[0x80, 0x20][..]);
    let second = &[0xFF, 0xFF, 0xFF, 0xFF, 0x0F][..]; // The last that the index can tell.
    let index_file = [message, message, second, second, &[1, 1, 1]].concat();
    let queue = [topic_id, &[0]].concat();
    let rows: [(Pieces, Pieces); 6] = [
        (&[b"\x00"], &[b"\x00", end, b"\x00", TIME_VARINT, end, b"\x01", &index_file]),
        (&[b"\x01\x01"], &[b"\x01\x01\xAC\x02\x00"]),
        (&[b"\x02\x01g"], &[b"\x02\x01g", GROUP_SETTINGS]),
        (&[b"\x03\x01t"], &[b"\x03", topic_id, b"\x01t", TOPIC_SETTINGS, b"\x00\x01"]),
        (&[b"\x04", &queue], &[b"\x04", &queue, b"\x00\x00\x01\xBD\x1F"]),
        (
            &[b"\x05", &queue, b"\x01g"],
            &[b"\x05", &queue, b"\x01g\x01\x02\x01\x04\xAC\x02\x01\x01c", TIME_VARINT, TIME_VARINT],
        ),
    ];
    rows.iter().map(|(key, row)| (key.concat(), row.concat())).collect()
}

/// The store after the changes and one message, without its checkpoint.
fn whole_store() -> Image {
    let mut first = record(0, "apogee_sys_state", b"\x01\x00\xAC\x02", b"");
    first.extend(record(SECOND_RECORD, "apogee_sys_state", &changes().1, b""));
    first.extend((4096 - first.len() as u32).to_be_bytes());
    first.extend([0xCB, 0xD4, 0x31, 0x94]);
    let second = record(MESSAGE, "t", &message_body(), PROPERTIES);

    let (at, tag_hash) = (MESSAGE.to_be_bytes(), 2_598_919_u32.to_be_bytes());
    let mut entry =
        [&at[..], &MESSAGE_LEN.to_be_bytes(), &tag_hash, &TIME.to_be_bytes(), &[0; 8]].concat();
    entry.extend((xxh3_64_with_seed(&entry, 0) as u32).to_be_bytes());

    let hash = (xxh3_64_with_seed(b"k", xxh3_64(b"t")) as u32).to_be_bytes();
    let mut index = [&hash[..], &[0xFF; 4], &[0xFF; 4], &at].concat();
    index.extend((xxh3_64(&index) as u32).to_be_bytes());
    index.extend([0, 0, 0, 1, 0xFF, 0xFF, 0xFF, 0xFE]);

    let end = MESSAGE + u64::from(MESSAGE_LEN);
    [
        ("apogee.toml", MANIFEST.into()),
        ("commitlog/00000000000000000000", segment(first)),
        ("commitlog/00000000000000004096", segment(second)),
        ("consumequeue/00000000000000000131/0-00000000000000000000", entry),
        ("index/00000000000000004096", index),
        ("flushed", [end.to_be_bytes(), (!end).to_be_bytes()].concat()),
    ]
    .map(|(name, bytes)| (name.into(), bytes))
    .into()
}

/// `checkpoint.copy` once the first segment has expired.
fn copy() -> Vec<u8> {
    let mut rows = rows();
    rows[0].1.splice(3..4, [0x80, 0x20]);
    copy_of(rows)
}

fn copy_of(rows: Rows) -> Vec<u8> {
    let mut bytes = vec![rows.len() as u8];
    for field in rows.into_iter().flat_map(|(key, row)| [key, row]) {
        bytes.push(field.len() as u8);
        bytes.extend(field);
    }
    bytes.extend(crc32fast::hash(&bytes).to_be_bytes());
    bytes
}

fn site(image: &Image) -> Site {
    Site::with(|options| options.keys_per_index_file = 1).restored(image)
}

fn check_contents(store: &Store) {
    assert_eq!(store.log_id(), "0123456789abcdef");
    assert_eq!(store.epochs(), [Epoch { number: 1, id: 300, start: LogOffset(0) }]);
    assert_eq!(store.topic("t").unwrap().settings, TopicSettings::new(1, Permission::READ_WRITE));
    assert_eq!(*store.group("g").unwrap(), GroupSettings::default());
    let queue = queue(store, "t", 0);
    let cursor = queue.cursor("g", Clone::clone).unwrap();
    assert_eq!(cursor.lock, Some(Lock { client: "c".into(), since: Timestamp(TIME) }));
    let progress = cursor.progress.unwrap();
    assert_eq!(progress.floor(), QueueOffset(2));
    assert_eq!(progress.acked().collect::<Vec<_>>(), [QueueOffset(4)..QueueOffset(300)]);
    assert_eq!(pull(store, &queue, 0, Wait::ForDisk).unwrap(), message_body());
    let found = store.find(&query("t", "k")).unwrap();
    assert_eq!(Record::parse(&found[0]).unwrap().log_offset, LogOffset(MESSAGE));
}

fn check_table(path: &Path, rows: Rows) {
    let database = redb::Database::open(path).unwrap();
    let transaction = database.begin_read().unwrap();
    let table = transaction.open_table(TableDefinition::<&[u8], &[u8]>::new("rows")).unwrap();
    let found = table.iter().unwrap().map(Result::unwrap);
    let found: Vec<_> =
        found.map(|(key, row)| (key.value().to_vec(), row.value().to_vec())).collect();
    assert_eq!(found, rows);
    let digest = transaction.open_table(TableDefinition::<(), u64>::new("digest")).unwrap();
    let hashes = found.iter().map(|(key, row)| xxh3_64_with_seed(row, xxh3_64(key)));
    assert_eq!(digest.get(()).unwrap().unwrap().value(), hashes.fold(0, |all, one| all ^ one));
}

#[test]
fn a_new_manifest_has_these_bytes() {
    let site = Site::new();
    let manifest = MANIFEST.replace("0123456789abcdef", &site.open().log_id());
    assert_eq!(String::from_utf8(site.read("apogee.toml")).unwrap(), manifest);
}

#[test]
fn the_store_writes_these_bytes() {
    let site = site(&first_record());
    let store = site.open();
    store.change(changes().0).unwrap();
    let (queue, body) = (queue(&store, "t", 0), message_body());
    let draft = Draft::new("t", QueueId(0), &body, site.options.host);
    let drafts = [Draft { properties: PROPERTIES, ..draft }];
    store.append(|log| log.messages(&queue, &drafts, drop)).unwrap().0.unwrap();
    check_contents(&store);
    store.close().unwrap();
    drop(store);
    for (name, bytes) in whole_store() {
        assert_eq!(site.read(&name), bytes, "{}", name.display());
    }
    check_table(&site.path("checkpoint"), rows());

    expire_all(&site.open());
    assert_eq!(site.read("checkpoint.copy"), copy());
}

#[test]
fn the_store_reads_these_bytes() {
    check_contents(&site(&whole_store()).open());

    let site = site(&whole_store());
    site.remove("commitlog/00000000000000000000");
    site.write("checkpoint.copy", &copy());
    site.disk.before(|op, path| {
        let is_derived =
            ["consumequeue", "index"].iter().any(|it| path.iter().any(|part| part == *it));
        assert!(op != Op::Write || !is_derived, "{} was rebuilt", path.display());
        Ok(())
    });
    let store = site.open();
    check_contents(&store);
    store.close().unwrap();
}
