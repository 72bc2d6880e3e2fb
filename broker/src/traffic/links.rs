//! What passes between each topic and other clusters.

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
};

use apogee_common::{ClusterName, QueueId, Timestamp};
use apogee_remoting::protocol::links::LinkError;
use apogee_store::TopicId;
use foldhash::HashMap;
use parking_lot::Mutex;

use super::{Meter, Tally};

/// An idle link calls every 2 s.
const SILENCE_MILLIS: u64 = 5000;

type Key<'a> = (TopicId, &'a ClusterName);

#[derive(Clone, Default)]
pub struct QueueFlow {
    pub copied: Meter,
    pub received: Meter,
    pub lost: Meter,
    pub connected_since: Option<Timestamp>,
}

#[derive(Clone, Default)]
pub struct LinkFlow {
    pub queues: HashMap<QueueId, QueueFlow>,
    pub last_error: Option<LinkError>,
    callers: Vec<Caller>,
}

/// A master of the other cluster, which copies the topic here.
#[derive(Clone)]
struct Caller {
    /// Lives as long as its connection.
    session: Weak<()>,
    since: Timestamp,
    heard_at: Timestamp,
}

impl Caller {
    fn is_there(&self, now: Timestamp) -> bool {
        self.session.strong_count() > 0 && now - self.heard_at < SILENCE_MILLIS
    }
}

impl LinkFlow {
    pub fn inbound_since(&self, now: Timestamp) -> Option<Timestamp> {
        self.callers.iter().filter(|it| it.is_there(now)).map(|it| it.since).min()
    }
}

#[derive(Default)]
pub struct LinkFlows(Mutex<HashMap<TopicId, BTreeMap<ClusterName, LinkFlow>>>);

impl LinkFlows {
    fn change<R>(&self, (topic, remote): Key<'_>, change: impl FnOnce(&mut LinkFlow) -> R) -> R {
        change(self.0.lock().entry(topic).or_default().entry(remote.clone()).or_default())
    }

    fn add(
        &self,
        link: Key<'_>,
        queue: QueueId,
        meter: fn(&mut QueueFlow) -> &mut Meter,
        tally: Tally,
    ) {
        self.change(link, |flow| {
            meter(flow.queues.entry(queue).or_default()).add(tally, Timestamp::now())
        });
    }

    pub fn copied(&self, link: Key<'_>, queue: QueueId, tally: Tally) {
        self.add(link, queue, |it| &mut it.copied, tally);
    }

    pub fn received(&self, link: Key<'_>, queue: QueueId, tally: Tally) {
        self.add(link, queue, |it| &mut it.received, tally);
    }

    pub fn lost(&self, link: Key<'_>, queue: QueueId, messages: u64) {
        self.add(link, queue, |it| &mut it.lost, Tally { messages, ..Tally::default() });
    }

    pub fn set_connected(
        &self,
        link: Key<'_>,
        queues: impl IntoIterator<Item = QueueId>,
        is_connected: bool,
    ) {
        let since = is_connected.then(Timestamp::now);
        self.change(link, |flow| {
            queues
                .into_iter()
                .for_each(|id| flow.queues.entry(id).or_default().connected_since = since);
        });
    }

    /// Returns whether that is news.
    pub fn failed(&self, link: Key<'_>, cause: String) -> bool {
        const REMINDER_MILLIS: u64 = 60_000;
        let error = LinkError { at: Timestamp::now(), cause };
        let last = self.change(link, |flow| flow.last_error.replace(error.clone()));
        // Figures in a cause may differ each time.
        let words = |it: &LinkError| it.cause.replace(|c: char| c.is_ascii_digit(), "");
        last.is_none_or(|last| {
            words(&last) != words(&error) || error.at - last.at > REMINDER_MILLIS
        })
    }

    pub fn heard(&self, link: Key<'_>, session: &Arc<()>) {
        let (now, session) = (Timestamp::now(), Arc::downgrade(session));
        self.change(link, |flow| {
            flow.callers.retain(|it| it.is_there(now));
            match flow.callers.iter_mut().find(|it| it.session.ptr_eq(&session)) {
                Some(caller) => caller.heard_at = now,
                None => flow.callers.push(Caller { session, since: now, heard_at: now }),
            }
        });
    }

    pub fn of(&self, topic: TopicId) -> BTreeMap<ClusterName, LinkFlow> {
        self.0.lock().get(&topic).cloned().unwrap_or_default()
    }

    pub fn retain(&self, exists: impl Fn(TopicId) -> bool) {
        self.0.lock().retain(|&topic, _| exists(topic));
    }
}
