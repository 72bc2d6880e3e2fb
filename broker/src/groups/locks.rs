//! Queue locks, by which ordered consumers keep each queue to one client at a time.
//!
//! Who holds a lock is in the log. Renewals are not: with a new master every holder gets a whole
//! lease, because it may have renewed just before. A closed connection releases nothing either,
//! as its client goes on trusting the lock for a while.

use std::{sync::Arc, time::Duration};

use apogee_common::{GroupName, LogOffset, QueueId, TopicName};
use apogee_store::{Lock, Step, Store, WriteError};
use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{Place, append_all, change};

pub struct Locks {
    store: Arc<Store>,
    lease: Duration,
    started: Mutex<Instant>,
    /// Held across each decision and its record, so that two clients cannot both win.
    renewed: Mutex<HashMap<Place, Instant>>,
}

impl Locks {
    pub fn new(store: Arc<Store>, lease: Duration) -> Self {
        Self { store, lease, started: Instant::now().into(), renewed: Mutex::default() }
    }

    /// For a new master.
    pub fn restart(&self) {
        let mut renewed = self.renewed.lock();
        renewed.clear();
        *self.started.lock() = Instant::now();
    }

    /// Takes or renews what it can. Returns for each queue whether `client` now holds it, and the
    /// end of the log, which must settle before the client is told.
    pub fn lock(
        &self,
        group: &GroupName,
        client: &str,
        queues: impl Iterator<Item = (TopicName, QueueId)>,
    ) -> Result<(Vec<bool>, LogOffset), WriteError> {
        let (mut renewed, mut changes) = (self.renewed.lock(), Vec::new());
        let held = queues.map(|(topic, queue)| {
            let place = (group.clone(), topic, queue);
            match self.recorded(&place) {
                Some(Some(lock)) if lock.client == client => {}
                Some(Some(_)) if self.is_live(&renewed, &place) => return false,
                Some(_) => changes.push(change(place.clone(), Step::Lock(client.into()))),
                None => return false,
            }
            renewed.insert(place, Instant::now());
            true
        });
        let held = held.collect();
        Ok((held, append_all(&self.store, &changes)?))
    }

    pub fn unlock(
        &self,
        group: &GroupName,
        client: &str,
        queues: impl Iterator<Item = (TopicName, QueueId)>,
    ) -> Result<LogOffset, WriteError> {
        let _deciding = self.renewed.lock();
        let places = queues.map(|(topic, queue)| (group.clone(), topic, queue));
        let own = places.filter(|place| {
            self.recorded(place).flatten().is_some_and(|lock| lock.client == client)
        });
        append_all(&self.store, &own.map(|place| change(place, Step::Unlock)).collect::<Vec<_>>())
    }

    /// The locks of a group whose leases have not run out.
    pub fn held(&self, group: &GroupName) -> Vec<(TopicName, QueueId, Lock)> {
        let mut held = Vec::new();
        for topic in self.store.topics() {
            for queue in topic.queues() {
                if let Some(lock) = queue.cursor(group, |cursor| cursor.lock.clone()).flatten()
                    && self.is_live(
                        &self.renewed.lock(),
                        &(group.clone(), topic.name.clone(), queue.id()),
                    )
                {
                    held.push((topic.name.clone(), queue.id(), lock));
                }
            }
        }
        held.sort_by(|a, b| (&a.0, a.1).cmp(&(&b.0, b.1)));
        held
    }

    /// Whether the group has taken or renewed a lock within a lease, and so consumes in order.
    pub fn is_ordered(&self, group: &str) -> bool {
        self.renewed.lock().keys().any(|(own, ..)| own.as_str() == group)
    }

    /// Forgets the renewals that no longer count.
    pub fn sweep(&self) {
        self.renewed.lock().retain(|_, at| at.elapsed() < self.lease);
    }

    /// The last lock given on a queue, or `None` if there is no such queue.
    fn recorded(&self, (group, topic, queue): &Place) -> Option<Option<Lock>> {
        Some(
            self.store
                .topic(topic)?
                .queue(*queue)?
                .cursor(group, |cursor| cursor.lock.clone())
                .flatten(),
        )
    }

    fn is_live(&self, renewed: &HashMap<Place, Instant>, place: &Place) -> bool {
        renewed.get(place).copied().unwrap_or_else(|| *self.started.lock()).elapsed() < self.lease
    }
}

#[cfg(test)]
mod tests {
    use apogee_common::{Permission, TopicSettings};
    use apogee_store::{Change, Options};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_lease_runs_from_its_last_renewal_or_from_the_start() {
        let folder = tempfile::tempdir().unwrap();
        let mut options = Options::new(folder.path());
        options.layout.segment_len = 64 << 10;
        let store = Arc::new(Store::open(options).unwrap());
        let (group, topic): (GroupName, TopicName) = ("g".parse().unwrap(), "t".parse().unwrap());
        let settings = TopicSettings::new(1, Permission::READ_WRITE);
        store.change(vec![Change::SetTopic(topic.clone(), settings)]).unwrap();

        // In each run of the broker: the seconds that pass, who asks, and whether it gets the lock.
        let runs: [&[_]; 2] = [
            &[(0, "a", true), (50, "a", true), (59, "b", false), (1, "b", true), (59, "a", false)],
            &[(59, "a", false), (1, "a", true), (0, "b", false)],
        ];
        for steps in runs {
            let locks = Locks::new(store.clone(), Duration::from_secs(60));
            for &(seconds, client, expected) in steps {
                tokio::time::advance(Duration::from_secs(seconds)).await;
                locks.sweep();
                let queues = [(topic.clone(), QueueId(0))].into_iter();
                let (held, _) = locks.lock(&group, client, queues).unwrap();
                assert_eq!(held, [expected], "{client} after {seconds} s");
            }
        }
    }
}
