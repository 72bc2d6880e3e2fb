//! What a broker group still owes. May block.

use apogee_remoting::protocol::placement::Debts;
use apogee_store::Topic;

use super::blueprint::{is_users, order};
use crate::{groups::Standing, parts::Capabilities, retries::poppers, timers::TimerError};

pub fn debts(p: &Capabilities) -> Result<Debts, TimerError> {
    let confirmed = p.store.positions().confirmed;
    let mut debts = Debts {
        grace_millis: p.topics.write_grace_left(),
        transactions: p.store.open_transactions() as u64,
        timers: p.timers.total()?,
        ..Debts::default()
    };
    for topic in p.store.topics() {
        add_backlog(p, &topic, &mut debts);
        for (link, _) in p.links.status(&topic) {
            let uncopied: u64 = link.queues.iter().map(|it| it.figures.replication_backlog).sum();
            if uncopied > 0 {
                *debts.uncopied.entry(link.remote.to_string()).or_default() += uncopied;
            }
            debts.inbound.extend(link.inbound.then_some(link.topic));
        }
        debts.topics.extend(is_users(p, &topic).then(|| (topic.name.clone(), order(p, &topic))));
    }
    for (group, _) in p.store.groups() {
        let count = p.retries.unreplayed(&group);
        debts.dead_letters.extend((count > 0).then_some((group, count)));
    }
    // A message on its way from one count to another, such as a timer that has fired, is in neither.
    debts.unconfirmed_bytes = p.store.positions().appended - confirmed;
    Ok(debts)
}

fn add_backlog(p: &Capabilities, topic: &Topic, debts: &mut Debts) {
    let mut groups = p.holders.of(topic);
    // These may not have committed here yet.
    let popping = poppers(&p.store, &topic.name).into_iter().map(|(group, _)| group);
    let online = p.members.subscribers(&topic.name).into_iter();
    let (broadcast, online): (Vec<_>, Vec<_>) = online.partition(|it| p.members.all_broadcast(it));
    debts.broadcast.extend(broadcast);
    groups.extend(popping.chain(online).filter(|group| p.holders.may_hold(group)));
    for group in &groups {
        let unfinished = topic.queues().iter().map(|queue| {
            let standing = Standing::of((&p.store, &p.offsets, &p.traffic), (group, topic, queue));
            standing.end - standing.committed()
        });
        let unfinished: u64 = unfinished.sum();
        if unfinished > 0 {
            *debts.backlog.entry(group.clone()).or_default() += unfinished;
        }
    }
    if groups.is_empty() && is_users(p, topic) {
        let spans = topic.queues().iter().map(|queue| p.store.span(queue));
        let count: u64 = spans.map(|span| span.end - span.start).sum();
        debts.unclaimed.extend((count > 0).then(|| (topic.name.clone(), count)));
    }
}
