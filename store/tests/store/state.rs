//! Topics, groups, progress and locks: the same when live, replayed and loaded from a checkpoint.

use apogee_common::{GroupSettings, Permission, QueueId, QueueOffset, TopicSettings};
use apogee_store::{Change, Step, Store};

use crate::rig::*;

fn consume(group: &str, queue: u32, step: Step) -> Change {
    let (group, topic) = (group.parse().unwrap(), "orders".parse().unwrap());
    Change::Consume { group, topic, queue: QueueId(queue), step }
}

fn ack(start: u64, end: u64) -> Change {
    consume(GROUP, 0, Step::Ack(QueueOffset(start)..QueueOffset(end)))
}

fn commit(floor: u64) -> Change {
    consume(GROUP, 0, Step::Commit(QueueOffset(floor)))
}

fn set_orders(queues: u32, permission: Permission) -> Change {
    Change::SetTopic("orders".parse().unwrap(), TopicSettings::new(queues, permission))
}

fn progress(store: &Store, group: &str, id: u32) -> Option<(u64, Vec<(u64, u64)>)> {
    let progress = queue(store, "orders", id).cursor(group, |it| it.progress.clone())??;
    Some((progress.floor().0, progress.acked().map(|it| (it.start.0, it.end.0)).collect()))
}

fn holder(store: &Store, group: &str) -> Option<String> {
    Some(queue(store, "orders", 0).cursor(group, |it| it.lock.clone())??.client)
}

/// Appends `changes` on top of a checkpoint, and runs `check` on each way to their result.
fn after(site: &Site, changes: Vec<Change>, check: impl Fn(&Store)) {
    let store = site.open();
    store.change(changes).unwrap();
    check(&store);
    drop(store);
    let store = site.open();
    check(&store);
    store.close().unwrap();
    drop(store);
    check(&site.open());
}

fn with_orders() -> Site {
    let site = Site::new();
    History::begin(&site.open());
    site
}

#[test]
fn progress_is_a_floor_plus_ranges() {
    let site = with_orders();
    for (changes, floor, ranges) in [
        (vec![commit(2), ack(4, 6), ack(9, 10)], 2, vec![(4, 6), (9, 10)]),
        (vec![ack(6, 7), ack(0, 1)], 2, vec![(4, 7), (9, 10)]),
        (vec![ack(2, 4)], 7, vec![(9, 10)]),
        (vec![commit(8), commit(8)], 8, vec![(9, 10)]),
        (vec![commit(3)], 3, vec![]),
    ] {
        let expected = Some((floor, ranges));
        after(&site, changes, |store| assert_eq!(progress(store, GROUP, 0), expected));
    }
    assert_eq!(progress(&site.open(), GROUP, 1), None, "no progress is not offset 0");
}

#[test]
fn a_group_that_consumes_a_topic_starts_its_new_queues_at_zero() {
    let lock = consume("idle", 0, Step::Lock("client".into()));
    after(&with_orders(), vec![commit(5), lock, set_orders(3, Permission::READ_WRITE)], |store| {
        assert_eq!(progress(store, GROUP, 2), Some((0, vec![])));
        assert_eq!((progress(store, GROUP, 1), progress(store, "idle", 2)), (None, None));
    });
}

#[test]
fn fewer_queues_delete_no_message() {
    let site = Site::new();
    let store = site.open();
    let mut history = History::begin(&store);
    history.send_many(&store, 4);
    drop(store);
    after(&site, vec![set_orders(1, Permission::READ_WRITE)], |store| {
        assert_eq!(store.topic("orders").unwrap().settings.read_queues, 1);
        history.check(store);
    });
}

#[test]
fn a_topic_remembers_when_it_lost_its_write_permission() {
    let site = with_orders();
    let revoked_at = |store: &Store| store.topic("orders").unwrap().write_revoked_at;
    let revoke = |log: &mut apogee_store::Appender<'_>| {
        log.changes(vec![set_orders(2, Permission::READ)]).map(|()| log.now())
    };
    let time = site.open().append(revoke).unwrap().0.unwrap();
    wait_until(|| apogee_common::Timestamp::now() > time);
    after(&site, vec![set_orders(3, Permission::READ)], |it| {
        assert_eq!(revoked_at(it), Some(time))
    });
    after(&site, vec![set_orders(3, Permission::ALL)], |it| assert_eq!(revoked_at(it), None));
}

#[test]
fn deleting_a_group_frees_its_locks_and_forgets_progress_only_if_asked() {
    let site = with_orders();
    let settings = GroupSettings { max_retries: 3, ..GroupSettings::default() };
    let set = Change::SetGroup(GROUP.parse().unwrap(), settings.clone());
    let lock = |group| consume(group, 0, Step::Lock(format!("{group}-1")));
    after(&site, vec![set, commit(4), lock(GROUP), lock("other")], |store| {
        assert_eq!(store.group(GROUP).as_deref(), Some(&settings));
        assert_eq!(holder(store, GROUP).unwrap(), "billing-1");
    });
    for (forget_progress, left) in [(false, Some((4, vec![]))), (true, None)] {
        let delete = Change::DeleteGroup { group: GROUP.parse().unwrap(), forget_progress };
        after(&site, vec![delete], |store| {
            assert_eq!((store.groups().len(), holder(store, GROUP)), (0, None));
            assert_eq!(progress(store, GROUP, 0), left);
            assert_eq!(holder(store, "other").unwrap(), "other-1");
        });
    }
    after(&site, vec![consume("other", 0, Step::Unlock)], |store| {
        assert_eq!(queue(store, "orders", 0).groups(), []);
    });
}

#[test]
fn a_topic_deleted_and_created_in_one_record_starts_afresh() {
    let site = with_orders();
    after(&site, vec![commit(4)], |_| ());
    let delete = Change::DeleteTopic("orders".parse().unwrap());
    after(&site, vec![delete, commit(9), set_orders(1, Permission::ALL)], |store| {
        assert_eq!(store.topic("orders").unwrap().queues().len(), 1);
        assert_eq!(progress(store, GROUP, 0), None);
    });
}
