//! Messages that their topic retains beyond the log, on the disk and in an archive.

use std::{
    fs, mem,
    path::PathBuf,
    sync::{Arc, atomic::Ordering::SeqCst},
};

use apogee_common::{QueueOffset, Timestamp};
use apogee_store::{Change, Keep, OpenError, ReadError, Store, Strays, Tie, TieKey, Wait};
use fastrand::Rng;
use parking_lot::Mutex;

use crate::{replicas::send_seed, rig::*};

fn site(shelf: Option<&Arc<Shelf>>) -> Site {
    Site::with(|options| options.archive = shelf.map(|shelf| shelf.clone() as _))
}

/// Has the queues of `orders` outlive the log from an offset on, or not at all.
fn keep(store: &Store, from: Option<u64>) {
    let topic = store.topic("orders").unwrap();
    let changes = topic.queues().iter().map(|queue| match from.map(QueueOffset) {
        Some(outlives) => {
            Change::Tie(topic.id, Tie::Keep(queue.id(), Keep { outlives, ..Keep::default() }))
        }
        None => Change::Untie(topic.id, TieKey::Keep(queue.id())),
    });
    store.change(changes.collect()).unwrap();
}

/// Sixty messages of `orders` among as many of `audit`, with all but the last segment expired.
fn retained(site: &Site) -> (Store, History, Vec<Sent>) {
    let store = site.open();
    let (mut history, mut sent) = (History::begin(&store), Vec::new());
    history.create(&store, "audit", 1).unwrap();
    keep(&store, Some(0));
    for n in 0..60 {
        sent.push(history.send(&store, "orders", n % 2, 100).unwrap());
        history.send(&store, "audit", 0, 100).unwrap();
    }
    store.checkpoint().unwrap();
    expire_all(&store);
    while store.archive_some().unwrap() {}
    assert_eq!(site.segments().len(), 1);
    (store, history, sent)
}

/// Each that its queue still has is found by its place and by its log offset, and no other is.
#[track_caller]
fn check(store: &Store, sent: &[Sent]) {
    for sent in sent {
        let (queue, found) =
            (queue(store, sent.topic, sent.queue), store.message_at(sent.at).unwrap());
        let Some(entry) = store.entry(&queue, QueueOffset(sent.offset)).unwrap() else {
            assert!(sent.offset < span(store, sent.topic, sent.queue).start && found.is_none());
            continue;
        };
        assert_eq!((entry.log_offset, entry.stored_at), (sent.at, sent.stored_at));
        assert_eq!(pull(store, &queue, sent.offset, Wait::ForDisk).unwrap(), sent.body);
        assert_eq!(body(&found.unwrap()), sent.body);
    }
}

#[track_caller]
fn check_whole(store: &Store, sent: &[Sent]) {
    assert_eq!([0, 1].map(|id| span(store, "orders", id)), [0..30, 0..30]);
    check(store, sent);
}

/// Reviews are rationed by time.
fn tend_until(store: &Store, is_done: impl Fn() -> bool) {
    wait_until(|| {
        store.review_bundles().unwrap();
        !store.archive_some().unwrap() && is_done()
    });
}

fn first(site: &Site, extension: &str) -> PathBuf {
    site.names("remnants")[0].with_extension(extension)
}

fn stored(store: &Store) -> u64 {
    store.retained().local_bytes + store.retained().archived_bytes
}

#[test]
fn retained_messages_outlive_the_log_and_go_when_they_are_trimmed() {
    for shelf in [None, Some(Arc::<Shelf>::default())] {
        let site = site(shelf.as_ref());
        let (store, _, sent) = retained(&site);
        assert!(span(&store, "audit", 0).start > 50);
        check_whole(&store, &sent);
        let figures = store.retained();
        assert_eq!([figures.local_bytes == 0, figures.archived_bytes > 0], [shelf.is_some(); 2]);
        drop(store);
        site.remove("consumequeue");
        let store = site.open();
        check_whole(&store, &sent);

        let before = stored(&store);
        store.trim(&queue(&store, "orders", 0), QueueOffset(29)).unwrap();
        store.trim(&queue(&store, "orders", 1), QueueOffset(9)).unwrap();
        tend_until(&store, || stored(&store) < before * 2 / 3);
        check(&store, &sent);
        drop(store);
        site.remove("consumequeue");
        site.remove("checkpoint");
        let store = site.open();
        assert_eq!([0, 1].map(|id| span(&store, "orders", id)), [29..30, 9..30]);
        check(&store, &sent);

        keep(&store, None);
        tend_until(&store, || site.names("remnants").is_empty());
        assert!(shelf.is_none_or(|shelf| shelf.keys().is_empty()));
        check(&store, &sent);
    }
}

#[test]
fn only_the_messages_that_are_still_needed_outlive_the_log() {
    let site = site(None);
    let store = site.open();
    let mut history = History::begin(&store);
    let sent = Vec::from_iter((0..90).map(|_| history.send(&store, "orders", 0, 100).unwrap()));
    keep(&store, Some(40));
    store.checkpoint().unwrap();
    expire_all(&store);
    assert_eq!(span(&store, "orders", 0), 40..90);
    keep(&store, Some(55));
    tend_until(&store, || span(&store, "orders", 0) == (55..90));
    check(&store, &sent);
}

#[test]
fn an_archive_that_shows_none_of_its_objects_gets_no_more_until_they_are_given_up() {
    let shelf = Arc::<Shelf>::default();
    let site = site(Some(&shelf));
    let (store, mut history, _) = retained(&site);
    let count = mem::take(&mut *shelf.objects.lock()).len();
    history.send_many(&store, 30);
    store.checkpoint().unwrap();
    expire_all(&store);
    let error = store.archive_some().unwrap_err().to_string();
    assert!(error.contains(".lost") && shelf.keys().is_empty(), "{error}");
    drop(store);
    site.remove("consumequeue");
    for base in (0..count as u64).map(|n| n * site.options.layout.segment_len) {
        fs::write(site.options.root.join(format!("remnants/{base:020}.lost")), "").unwrap();
    }
    let store = site.open();
    while store.archive_some().unwrap() {}
    pull(&store, &queue(&store, "orders", 0), 30, Wait::ForDisk).unwrap();
}

#[test]
fn nothing_expires_while_it_is_unknown_what_is_retained() {
    let site = Site::with(|options| options.retention.is_decided = false);
    let store = site.open();
    let mut history = History::begin(&store);
    history.send_many(&store, 60);
    store.checkpoint().unwrap();
    expire_all(&store);
    assert_eq!(site.segments()[0], 0);
}

#[test]
fn an_archive_that_is_away_delays_deletion_and_is_reported() {
    let shelf = Arc::<Shelf>::default();
    let site = site(Some(&shelf));
    let (store, mut history, mut sent) = retained(&site);
    shelf.is_away.store(true, SeqCst);
    let error = pull(&store, &queue(&store, "orders", 0), 0, Wait::ForDisk).unwrap_err();
    assert!(matches!(error, ReadError::File(_)), "{error}");
    let later = history.send_many(&store, 30);
    store.checkpoint().unwrap();
    expire_all(&store);
    store.archive_some().unwrap_err();
    assert!(store.retained().local_bytes > 0 && store.retained().trouble.unwrap().contains("away"));
    check(&store, &later[14..]);

    shelf.is_away.store(false, SeqCst);
    tend_until(&store, || store.retained().local_bytes == 0);
    sent.extend(later);
    check(&store, &sent);
    let reads = shelf.reads.load(SeqCst);
    check(&store, &sent);
    assert_eq!((shelf.reads.load(SeqCst), store.retained().trouble), (reads, None));

    shelf.is_away.store(true, SeqCst);
    history.delete(&store, "orders").unwrap();
    wait_until(|| store.review_bundles().is_ok() && stored(&store) == 0);
    drop(store);
    shelf.is_away.store(false, SeqCst);
    tend_until(&site.open(), || shelf.keys().is_empty() && site.names("remnants").is_empty());
}

#[test]
fn a_lost_bundle_is_named_and_costs_only_its_own_messages() {
    for (extension, (harm, inflict)) in
        [("", HARMS[0]), ("", HARMS[4])].into_iter().chain(HARMS.map(|it| ("card", it)))
    {
        let site = site(None);
        let (store, _, sent) = retained(&site);
        drop(store);
        inflict(&site, &first(&site, extension));
        let OpenError::Bundle { path, marker } = site.refusal() else { panic!("{harm}") };
        assert!(path.to_str().unwrap().contains("remnants/00000000000000000000-"), "{harm}");
        fs::write(marker, "").unwrap();
        let store = site.open();
        let lost = pull(&store, &queue(&store, "orders", 0), 0, Wait::ForDisk);
        assert!(matches!(lost, Err(ReadError::Record(_))), "{harm}");
        check(&store, &sent[sent.partition_point(|it| it.at.0 < SEGMENT)..]);
    }
}

#[test]
fn a_flipped_byte_in_a_bundle_is_never_delivered() {
    let site = site(None);
    let (store, _, sent) = retained(&site);
    drop(store);
    let name = first(&site, "");
    for at in (0..site.read(&name).len() as u64).step_by(97) {
        site.flip(&name, at, 0x10);
        let store = site.open();
        for sent in &sent[..10] {
            match pull(&store, &queue(&store, "orders", sent.queue), sent.offset, Wait::ForDisk) {
                Err(ReadError::Record(damage)) => assert_eq!(damage.segment, site.path(&name)),
                read => assert_eq!(read.unwrap(), sent.body),
            }
        }
        site.flip(&name, at, 0x10);
    }
}

#[test]
fn a_seed_and_a_copy_of_the_data_get_objects_of_their_own() {
    let shelf = Arc::<Shelf>::default();
    let (home, away) = (site(Some(&shelf)), site(Some(&shelf)));
    let (master, mut history, sent) = retained(&home);
    assert!(send_seed(&master, &site(None).open()).unwrap_err().to_string().contains("archiveUrl"));
    send_seed(&master, &away.open()).unwrap();
    let (objects, copy) = (shelf.keys().len() / 2, home.restored(&home.image()));
    tend_until(&copy.open(), || shelf.keys().len() == 3 * objects);

    history.delete(&master, "orders").unwrap();
    tend_until(&master, || shelf.keys().len() == 2 * objects);
    [away, copy].iter().for_each(|site| check_whole(&site.open(), &sent));

    let (home, away) = (site(None), site(None));
    let (master, _, sent) = retained(&home);
    send_seed(&master, &away.open()).unwrap();
    check_whole(&away.open(), &sent);
}

#[test]
fn a_loss_of_power_at_any_point_takes_nothing_that_was_not_trimmed() {
    for seed in 0..4 {
        let shelf = (seed % 2 == 1).then(Arc::<Shelf>::default);
        let (site, images) = (site(shelf.as_ref()), Arc::new(Mutex::new(Vec::new())));
        site.disk.track(&site.options.root);
        let (store, mut random) = (site.open(), Rng::with_seed(seed));
        let (mut history, mut sent, mut trimmed) = (History::begin(&store), Vec::new(), [0; 2]);
        keep(&store, Some(0));
        store.flush().unwrap();
        let (disk, taken, luck) =
            (Arc::downgrade(&site.disk), images.clone(), Mutex::new(random.fork()));
        site.disk.before(move |_, _| {
            let luck = &mut *luck.lock();
            if luck.u8(..12) == 0 {
                let objects = shelf.as_ref().map(|shelf| Arc::new(shelf.copied()));
                taken.lock().push((disk.upgrade().unwrap().cut_power(luck), objects));
            }
            Ok(())
        });
        for _ in 0..120 {
            let (id, promised) = (random.u32(..2), sent.len());
            match random.u8(..10) {
                0..5 => {
                    sent.push(history.send(&store, "orders", id, random.usize(300..1500)).unwrap())
                }
                5 => store.checkpoint().map(|_| expire_all(&store)).unwrap(),
                6 => store.review_bundles().unwrap(),
                7 | 8 => drop(store.archive_some().unwrap()),
                _ => {
                    let to = &mut trimmed[id as usize];
                    *to = (*to + random.u64(..6)).min(span(&store, "orders", id).end);
                    store.trim(&queue(&store, "orders", id), QueueOffset(*to)).unwrap();
                }
            }
            store.flush().unwrap();
            for (image, objects) in mem::take(&mut *images.lock()) {
                let mut after = site.restored(&image);
                after.options.archive = objects.map(|it| it as _);
                let store = after.open();
                assert!((0..2).all(|id| span(&store, "orders", id).start <= trimmed[id as usize]));
                check(&store, &sent[..promised]);
            }
        }
    }
}

#[test]
fn strays_are_found_and_set_aside_and_nothing_else_is() {
    let shelf = Arc::<Shelf>::default();
    let site = site(Some(&shelf));
    let (store, mut history, sent) = retained(&site);
    history.delete(&store, "audit").unwrap();
    assert_eq!(store.strays(None, None).unwrap(), Strays::default());

    let files = [
        "commitlog/notes",
        "consumequeue/00000000000000000007",
        "remnants/00000000000000000000-0000000000001",
    ];
    files.iter().for_each(|name| site.write(name, b"stray"));
    let [own, other] = [store.archive_id().unwrap(), "gone"].map(|id| format!("east/a/{id}/stray"));
    shelf.objects.lock().extend([&own, &other].map(|key| (key.clone(), b"stray".to_vec())));
    let mut moved = store.strays(None, Some(Timestamp(5))).unwrap();
    moved.files.sort();
    assert_eq!(
        moved.files,
        files.map(|it| (site.path(it), Some(site.path(format!("orphans/5/{it}")))))
    );
    assert_eq!(moved.objects, [(own.clone(), Some(format!("orphans/5/{own}")))]);
    assert!(files.iter().all(|name| site.read(format!("orphans/5/{name}")) == b"stray"));
    assert_eq!(Vec::from_iter(moved.other_replicas), ["gone"]);
    assert_eq!(store.strays(Some("gone"), Some(Timestamp(6))).unwrap().objects[0].0, other);
    assert_eq!(store.strays(None, None).unwrap(), Strays::default());
    check_whole(&store, &sent);
}
