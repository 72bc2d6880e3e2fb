//! Who is in a group, and the notices that make its members rebalance.

use apogee_common::GroupSettings;
use apogee_remoting::protocol::{
    code,
    members::{MembersChanged, UnregisterClient},
};

use crate::fixture::*;

fn leave(client_id: &str) -> UnregisterClient {
    let consumer_group = Some(GROUP.into());
    UnregisterClient { client_id: client_id.into(), producer_group: None, consumer_group }
}

/// Counts the notices for all changes so far: a later change, to another group, is told after them.
fn count_notices(wire: &mut Wire, marker: &str) -> usize {
    wire.join("watcher", consumer(marker, &[]));
    let groups = std::iter::repeat_with(|| wire.notice().header::<MembersChanged>().group);
    groups.take_while(|group| group.as_str() != marker).count()
}

#[test]
fn members_hear_of_one_that_joins_unregisters_or_disconnects() {
    let broker = Fixture::start();
    let (mut watcher, mut other) = (broker.connect(), broker.connect());
    let member = || consumer(GROUP, &[(TOPIC, "*")]);
    watcher.join("a", member());
    let mut hears = |members: &[&str]| {
        let notice = watcher.notice();
        assert!(notice.code == code::MEMBERS_CHANGED && notice.head.is_one_way());
        assert_eq!(notice.header::<MembersChanged>().group.as_str(), GROUP);
        assert_eq!(watcher.members(), members);
    };
    hears(&["a"]);
    other.join("b", member());
    hears(&["a", "b"]);
    other.call(code::UNREGISTER_CLIENT, &leave("b"), &[]).ok();
    hears(&["a"]);
    other.join("b", member());
    hears(&["a", "b"]);
    drop(other);
    hears(&["a"]);
}

#[test]
fn a_burst_of_changes_is_merged_and_a_repeated_heartbeat_is_no_change() {
    let broker = Fixture::start();
    let (mut watcher, mut others) = (broker.connect(), broker.connect());
    let member = [consumer(GROUP, &[(TOPIC, "*")])];
    watcher.join("watcher", member[0].clone());
    watcher.notice();
    for id in (0..100).map(|n| format!("member-{n}")) {
        others.post(code::HEARTBEAT, &(), &heartbeat(&id, &member));
        others.post(code::UNREGISTER_CLIENT, &leave(&id), &[]);
    }
    assert_eq!(others.members(), ["watcher"]);
    let notices = count_notices(&mut watcher, "marker-1");
    assert!((1..20).contains(&notices), "{notices} notices for 200 changes");

    watcher.join("watcher", member[0].clone());
    assert_eq!(count_notices(&mut watcher, "marker-2"), 0);
}

#[test]
fn a_group_can_do_without_notices() {
    let broker = Fixture::start();
    let mut wire = broker.connect();
    wire.set_group(&GroupSettings { notify_members: false, ..GroupSettings::default() });
    wire.join("watcher", consumer(GROUP, &[(TOPIC, "*")]));
    assert_eq!(count_notices(&mut wire, "marker"), 0);
}

#[test]
fn a_client_on_two_connections_is_one_member() {
    let broker = Fixture::start();
    let mut wires = [broker.connect(), broker.connect()];
    wires.iter_mut().for_each(|wire| wire.join("a", consumer(GROUP, &[(TOPIC, "*")])));
    let [old, mut new] = wires;
    assert_eq!(new.members(), ["a"]);
    drop(old);
    until(|| new.consumers().connections.len() == 1);
    assert_eq!(new.members(), ["a"]);
}

#[test]
fn a_silent_member_is_dropped_though_its_connection_is_open() {
    let broker = Fixture::with(&[("channelExpiredTimeout", "200")]);
    let (mut silent, mut lively) = (broker.connect(), broker.connect());
    silent.join("silent", consumer(GROUP, &[(TOPIC, "*")]));
    until(|| {
        lively.join("lively", consumer(GROUP, &[(TOPIC, "*")]));
        silent.members() == ["lively"]
    });
}
