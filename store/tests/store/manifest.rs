//! Which folders a store opens, and which it refuses untouched.

use std::{fs, time::SystemTime};

use apogee_store::{Layout, OpenError};

use crate::rig::*;

#[track_caller]
fn refusal_untouched(site: &Site) -> OpenError {
    let stamps = || -> Vec<SystemTime> {
        let paths = site.names("").into_iter().map(|name| site.path(name));
        let paths = paths.chain([site.options.root.clone()]);
        paths.map(|path| fs::metadata(path).unwrap().modified().unwrap()).collect()
    };
    let before = (site.image(), stamps());
    let refusal = site.refusal();
    assert!((site.image(), stamps()) == before, "touched by: {refusal}");
    refusal
}

fn edit_manifest(site: &Site, from: &str, to: &str) {
    let text = String::from_utf8(site.read("apogee.toml")).unwrap();
    assert!(text.contains(from));
    site.write("apogee.toml", text.replace(from, to).as_bytes());
}

#[test]
fn any_trace_of_another_store_is_refused() {
    let rocketmq = [
        "commitlog/00000000000000000000",
        "consumequeue/TopicTest/0/00000000000000000000",
        "index/20250101120000000",
        "config/topics.json",
        "dledger_store/dledger-n0/currterm",
        "checkpoint",
        "abort",
        "lock",
    ];
    for name in rocketmq.into_iter().chain(["checkpoint.copy", "flushed", "reserve", "cut/1"]) {
        // Other paths in the config must not hide it.
        for log in ["commitlog", "elsewhere"] {
            let site = Site::with(|options| options.layout.log = log.into());
            site.write(name, b"theirs");
            let OpenError::Foreign { found, .. } = refusal_untouched(&site) else { panic!() };
            assert!(site.path(name).starts_with(found));
        }
    }
}

#[test]
fn an_empty_volume_is_not_foreign() {
    let site = Site::new();
    fs::create_dir_all(site.path("commitlog/lost+found")).unwrap();
    fs::create_dir_all(site.path("index")).unwrap();
    assert_eq!(site.open().topics().len(), 0);
}

#[test]
fn an_unknown_format_is_refused_whatever_else_it_says() {
    let site = Site::new();
    History::begin(&site.open());
    site.write("apogee.toml", b"format = 2\nnews = true\n");
    assert!(matches!(refusal_untouched(&site), OpenError::Format { found: 2, .. }));
}

#[test]
fn a_second_open_is_refused_until_the_first_ends() {
    let site = Site::new();
    let store = site.open();
    let mut history = History::begin(&store);
    assert!(matches!(refusal_untouched(&site), OpenError::Locked(root) if root == site.path("")));
    history.send_many(&store, 2);
    drop(store);
    history.check(&site.open());
}

#[test]
fn a_copied_root_cannot_share_a_log_that_is_in_use() {
    let volume = Site::new();
    let site = Site::with(|options| options.layout.log = volume.path("log"));
    let store = site.open();
    let history = History::begin(&store);
    let twin = site.restored(&site.image());
    assert!(matches!(twin.refusal(), OpenError::Locked(path) if path == volume.path("log")));
    history.check(&store);
}

#[test]
fn a_store_keeps_its_own_sizes_paths_and_id() {
    let mut site = Site::with(|options| options.layout.log = options.root.join("data/log"));
    let store = site.open();
    let (mut history, id) = (History::begin(&store), store.log_id().to_owned());
    history.send_many(&store, 20);
    store.close().unwrap();
    drop(store);

    site.options.layout = Layout { queues: "other".into(), ..Layout::default() };
    let moved = site.restored(&site.image());
    drop(site);
    let store = moved.open();
    history.send_many(&store, 20);
    history.check(&store);
    assert_eq!(store.log_id(), id);
    assert_eq!(moved.read("data/log/00000000000000008192").len() as u64, SEGMENT);
    assert!(!moved.path("commitlog").exists() && !moved.path("other").exists());
    assert_ne!(Site::new().open().log_id(), id);
}

#[test]
fn a_layout_that_cannot_work_creates_nothing() {
    let flaws: [fn(&mut Layout); 6] = [
        |layout| layout.segment_len = 0,
        |layout| layout.segment_len = 1 << 31,
        |layout| layout.index = layout.log.clone(),
        |layout| layout.queues = "./commitlog/".into(),
        |layout| layout.abort = layout.checkpoint.clone(),
        |layout| layout.abort = "apogee.toml".into(),
    ];
    for flaw in flaws {
        let site = Site::with(|options| flaw(&mut options.layout));
        assert!(matches!(refusal_untouched(&site), OpenError::Layout(_)));
    }
}

#[test]
fn an_edited_manifest_costs_no_record() {
    let original = Site::new();
    History::begin(&original.open());
    for (from, to) in [("= 4096", "= 0"), ("\"index\"", "\"commitlog\"")] {
        let site = original.restored(&original.image());
        edit_manifest(&site, from, to);
        assert!(matches!(refusal_untouched(&site), OpenError::Manifest { .. }));
    }
    edit_manifest(&original, "= 4096", "= 8192");
    let refusal = original.refusal();
    assert!(matches!(refusal, OpenError::Segment { expected: 8192, found: Some(4096), .. }));
}
