use std::{collections::BTreeMap, fs};

use apogee_remoting::protocol::roster::{Member, Replica, Roster, Stamp};
use futures_util::stream;
use openraft::{
    EntryPayload, Membership, RaftLogReader, RaftSnapshotBuilder, StorageError, StoredMembership,
    storage::{RaftLogStorage, RaftLogStorageExt, RaftStateMachine},
    testing::{
        log::{StoreBuilder, Suite},
        log_id,
    },
};
use tempfile::TempDir;

use super::*;
use crate::raft::{Entry, Types, Vote};

struct Builder;

impl StoreBuilder<Types, Log, Machine, (disk::Closer, TempDir)> for Builder {
    async fn build(&self) -> Result<((disk::Closer, TempDir), Log, Machine), StorageError<Types>> {
        let root = TempDir::new().expect("a folder");
        let Store { log, machine, closer, .. } = open(root.path(), "g", "n0").expect("a store");
        Ok(((closer, root), log, machine))
    }
}

fn put(index: u64, replaces: Option<u64>, version: u64) -> Entry {
    let stamp = |version| Stamp { origin: 7, version };
    let (cluster, in_sync, replicas) = Default::default();
    let (epoch, master, in_sync_epoch) = (index as u32, None, 0);
    let roster =
        Roster { stamp: stamp(version), cluster, epoch, master, in_sync, in_sync_epoch, replicas };
    let (broker_name, replaces) = ("a".into(), replaces.map(stamp));
    let command = Command::PutRoster { broker_name, replaces, roster: roster.into() };
    Entry { log_id: log_id::<Types>(1, 1, index), payload: EntryPayload::Normal(command) }
}

fn refusal(root: &TempDir, group: &str) -> String {
    open(root.path(), group, "n0").err().expect("a refusal").to_string()
}

#[tokio::test]
async fn it_passes_the_suite_of_openraft() {
    Suite::test_all(Builder).await.unwrap();
}

#[tokio::test]
async fn a_roster_is_put_only_in_the_place_of_the_one_that_it_was_made_from() {
    let root = TempDir::new().unwrap();
    let mut store = open(root.path(), "g", "n0").unwrap();
    let cases = [(Some(1), 2, None), (None, 1, Some(1)), (None, 1, Some(1)), (Some(1), 2, Some(3))];
    for (index, (replaces, version, winner)) in (0..).zip(cases.into_iter().chain([cases[3]])) {
        let entries = stream::iter([Ok((put(index, replaces, version), None))]);
        store.machine.apply(entries).await.unwrap();
        assert_eq!(store.machine.watch().borrow().rosters.get("a").map(|it| it.epoch), winner);
    }
}

#[tokio::test]
async fn all_that_was_written_is_there_after_a_restart() {
    let (root, vote) = (TempDir::new().unwrap(), Vote::new_committed(1, 1));
    let entries: Vec<_> = (0..6).map(|it| put(it, (it > 0).then_some(it), it + 1)).collect();
    let Store { id, mut log, mut machine, closer } = open(root.path(), "g", "n0").unwrap();
    log.save_vote(&vote).await.unwrap();
    log.blocking_append(entries.clone()).await.unwrap();
    log.truncate_after(Some(entries[4].log_id)).await.unwrap();
    log.save_committed(Some(entries[3].log_id)).await.unwrap();
    machine
        .apply(stream::iter(entries[..3].iter().map(|it| Ok((it.clone(), None)))))
        .await
        .unwrap();
    let snapshot = machine.build_snapshot().await.unwrap().snapshot;
    log.purge(entries[1].log_id).await.unwrap();
    drop(closer);

    let mut store = open(root.path(), "g", "n0").unwrap();
    assert_eq!((store.id, store.log.read_vote().await.unwrap()), (id, Some(vote)));
    assert_eq!(store.log.try_get_log_entries(..).await.unwrap(), entries[2..5]);
    assert_eq!(store.log.read_committed().await.unwrap(), Some(entries[3].log_id));
    assert_eq!(
        store.log.get_log_state().await.unwrap().last_purged_log_id,
        Some(entries[1].log_id)
    );
    assert_eq!(*store.machine.watch().borrow(), snapshot);
    assert_eq!(snapshot.rosters["a"].stamp.version, 3);
    assert_ne!(open(root.path(), "g", "n1").unwrap().id, id);
}

#[test]
fn a_folder_that_is_in_use_or_not_understood_is_refused_untouched() {
    let root = TempDir::new().unwrap();
    let file = |name: &str| root.path().join("controller-n0").join(name);
    let store = open(root.path(), "g", "n0").unwrap();
    assert!(refusal(&root, "g").contains("in use by another controller"));
    drop(store);
    let database = fs::read(file("raft.redb")).unwrap();
    assert!(refusal(&root, "other").contains(r#"belongs to node "n0" of group "g""#));
    for (manifest, cause) in [(r#"{"format":2}"#, "has format 2"), ("{", "is damaged")] {
        fs::write(file("manifest.json"), manifest).unwrap();
        assert!(refusal(&root, "g").contains(cause));
    }
    fs::remove_file(file("manifest.json")).unwrap();
    assert!(refusal(&root, "g").contains("no controller's manifest"));
    assert!(fs::read(file("raft.redb")).unwrap() == database);

    let root = TempDir::new().unwrap();
    fs::create_dir(root.path().join("dledger-n0")).unwrap();
    assert!(refusal(&root, "g").contains("belongs to RocketMQ's controller"));
    assert_eq!(fs::read_dir(&root).unwrap().count(), 1);
}

#[tokio::test]
async fn a_damaged_database_is_never_taken_for_an_empty_or_older_one() {
    let root = TempDir::new().unwrap();
    let path = root.path().join("controller-n0/raft.redb");
    let mut store = open(root.path(), "g", "n0").unwrap();
    store.log.save_vote(&Vote::new(123_456, 1)).await.unwrap();
    drop(store);
    let whole = fs::read(&path).unwrap();
    let mut flipped = whole.clone();
    flipped[whole.windows(6).position(|it| it == b"123456").unwrap()] = b'2';
    for bytes in [&flipped[..], &whole[..whole.len() / 2], &[], &vec![0; whole.len()]] {
        fs::write(&path, bytes).unwrap();
        assert!(refusal(&root, "g").contains("raft.redb\" is damaged"));
    }
    fs::remove_file(&path).unwrap();
    assert!(refusal(&root, "g").contains("raft.redb\" is damaged"));
}

#[test]
fn a_creation_that_was_cut_short_is_done_again() {
    let root = TempDir::new().unwrap();
    let folder = root.path().join("controller-n0");
    fs::create_dir(&folder).unwrap();
    fs::write(folder.join("manifest.new"), "{").unwrap();
    fs::write(folder.join("raft.redb"), "half").unwrap();
    let id = open(root.path(), "g", "n0").unwrap().id;
    assert_eq!(open(root.path(), "g", "n0").unwrap().id, id);
}

/// `openraft` decides part of this. If it fails, existing data can no longer be read.
#[test]
fn format_1_is_this_json() {
    let node = crate::Node { name: "n0".into(), address: "h:1".into() };
    let members = Membership::new(vec![[5].into()], BTreeMap::from([(5, node)])).unwrap();
    let log_id = log_id::<Types>(1, 5, 0);
    let founding = Entry { log_id, payload: EntryPayload::Membership(members.clone()) };
    let (member, replica) = (
        Member { replica: 8, run: 9 },
        Replica { id: 1, address: "b:1".into(), ha_address: "b:2".into(), format: 1 },
    );
    let roster = Roster {
        stamp: Stamp { origin: 7, version: 2 },
        cluster: "c".into(),
        epoch: 3,
        master: Some(member),
        in_sync: [member].into(),
        in_sync_epoch: 4,
        replicas: [(8, replica)].into(),
    };
    let state = State {
        catalog: Default::default(),
        applied: Some(log_id),
        membership: StoredMembership::new(Some(log_id), members),
        rosters: [("a".into(), roster.into())].into(),
    };
    let values = (Vote::new_committed(1, 5), founding, put(1, Some(1), 2), state);
    let text = include_str!("format1.json");
    assert_eq!(serde_json::from_str::<(Vote, Entry, Entry, State)>(text).unwrap(), values);
    assert_eq!(serde_json::to_value(values).unwrap(), text.parse::<serde_json::Value>().unwrap());
}
