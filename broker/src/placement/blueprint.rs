//! Describing a topic to a broker group that lacks it.

use std::collections::BTreeSet;

use apogee_remoting::protocol::{
    placement::{Blueprint, Consumer},
    pop::{ConsumeMode, SetConsumeMode},
};
use apogee_store::{Mode, Topic};

use crate::{parts::Capabilities, traffic::Kind};

/// Whether users made the topic, and not the broker.
pub(super) fn is_users(p: &Capabilities, topic: &Topic) -> bool {
    !topic.name.belongs_to_a_group() && !p.catalog.book().is_built_in(&topic.name)
}

pub fn blueprint(p: &Capabilities, topic: &Topic) -> Option<Blueprint> {
    let holders = p.holders.of(topic);
    let subscribers = p.members.subscribers(&topic.name);
    let all = BTreeSet::from_iter(holders.iter().chain(&subscribers));
    let groups = all.iter().filter_map(|&group| {
        let settings = (*p.store.group(group)?).clone();
        Some(Consumer { group: group.clone(), settings, has_progress: holders.contains(group) })
    });
    let modes = all.iter().filter_map(|&group| {
        let (mode, share) = match p.store.mode(group, &topic.name)? {
            Mode::Pull => (ConsumeMode::Pull, 0),
            Mode::Pop { share } => (ConsumeMode::Pop, share.cast_signed()),
        };
        Some(SetConsumeMode { topic: topic.name.clone(), group: group.clone(), mode, share })
    });
    is_users(p, topic).then(|| Blueprint {
        settings: topic.settings.clone(),
        order: order(p, topic),
        broadcast: subscribers.iter().find(|group| p.members.all_broadcast(group)).cloned(),
        groups: groups.collect(),
        modes: modes.collect(),
    })
}

/// How the broker knows that the order of a topic's messages matters. A producer that picks its
/// queues leaves no trace, so consumers count too.
pub(super) fn order(p: &Capabilities, topic: &Topic) -> Option<String> {
    let kind = topic.settings.attributes.get("message.type");
    let declared = [
        (topic.settings.ordered, "it is marked as ordered"),
        (kind.is_some_and(|it| it.eq_ignore_ascii_case("FIFO")), "its message.type is FIFO"),
        (
            p.traffic.inflow.topic(topic.id).sent(Kind::Ordered).messages > 0,
            "its messages have sharding keys",
        ),
    ];
    let in_order = || {
        topic.queues().iter().find_map(|queue| {
            let group = queue.groups().into_iter().find(|group| {
                queue.cursor(group, |cursor| cursor.lock.is_some()) == Some(true)
                    || p.store.group(group).is_some_and(|it| it.ordered)
            })?;
            Some(format!("group {group} consumes it in order"))
        })
    };
    declared.iter().find(|it| it.0).map(|it| it.1.into()).or_else(in_order)
}
