//! The progress that consumers commit to a slave, which cannot write its log.
//!
//! A commit here wins over the log's until the master has taken it and the log shows the outcome.

use std::{collections::BTreeMap, path::Path, sync::Arc, time::Duration};

use apogee_common::{GroupName, QueueId, QueueOffset, Timestamp, TopicName};
use apogee_store::{Store, Topic, TopicId};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::{
    NoteError,
    notes::{self, Note},
};

const GATHER: Duration = Duration::from_millis(50);
/// So many with the longest names still fit into a frame.
const MAX_SENT: usize = 16 << 10;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Commit {
    pub group: GroupName,
    pub topic: TopicName,
    /// In case the topic is deleted and created again.
    pub topic_id: TopicId,
    pub queue: QueueId,
    pub offset: QueueOffset,
    /// By the clock of whoever holds this. It travels as an age, so clocks need not agree.
    pub at: Timestamp,
}

impl Commit {
    /// Turns times into ages, and ages into times.
    pub(crate) fn flip_times(mut commits: Vec<Self>) -> Vec<Self> {
        let now = Timestamp::now();
        commits.iter_mut().for_each(|commit| commit.at = Timestamp(now - commit.at));
        commits
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Saved(Vec<Commit>);

impl Note for Saved {
    const FILE: &str = "progress.json";
    const LOSS: &str = "the offsets that were committed here while the master was away";
}

#[derive(Default)]
pub(crate) struct Table {
    /// Each with the number of its change.
    commits: BTreeMap<(GroupName, TopicId, QueueId), (u64, Commit)>,
    pub serial: u64,
}

impl Table {
    fn insert(&mut self, commit: Commit) {
        self.serial += 1;
        let key = (commit.group.clone(), commit.topic_id, commit.queue);
        self.commits.insert(key, (self.serial, commit));
    }

    /// The first commits after the change `serial`, and the number of the last of them.
    pub fn after(&self, serial: u64) -> (u64, Vec<Commit>) {
        let mut new: Vec<_> = self.commits.values().filter(|(own, _)| *own > serial).collect();
        new.sort_unstable_by_key(|(own, _)| *own);
        let last = new.get(MAX_SENT - 1).map_or(self.serial, |(own, _)| *own);
        (last, new.into_iter().take(MAX_SENT).map(|(_, commit)| commit.clone()).collect())
    }
}

pub struct SideProgress(pub(crate) watch::Sender<Table>);

impl SideProgress {
    pub(crate) fn load(root: &Path) -> Result<Self, NoteError> {
        let mut table = Table::default();
        Saved::load(root)?.into_iter().flat_map(|saved| saved.0).for_each(|it| table.insert(it));
        Ok(Self(watch::Sender::new(table)))
    }

    pub fn commit(&self, group: &GroupName, topic: &Topic, queue: QueueId, offset: QueueOffset) {
        let (group, at) = (group.clone(), Timestamp::now());
        let (topic, topic_id) = (topic.name.clone(), topic.id);
        let commit = Commit { group, topic, topic_id, queue, offset, at };
        self.0.send_modify(|table| table.insert(commit));
    }

    pub fn get(&self, group: &GroupName, topic: &Topic, queue: QueueId) -> Option<QueueOffset> {
        Some(self.0.borrow().commits.get(&(group.clone(), topic.id, queue))?.1.offset)
    }

    /// All commits, with the number to [`forget`](Self::forget) them by.
    pub fn all(&self) -> (u64, Vec<Commit>) {
        let table = self.0.borrow();
        (table.serial, table.commits.values().map(|(_, commit)| commit.clone()).collect())
    }

    pub fn forget(&self, serial: u64) {
        self.0.send_if_modified(|table| {
            table.commits.extract_if(.., |_, (own, _)| *own <= serial).count() > 0
        });
    }

    /// Saves every change from this call on, until `stop`.
    pub(crate) fn keep_saving<F: Future>(
        &self,
        store: Arc<Store>,
        stop: F,
    ) -> impl Future<Output = ()> + use<F> {
        let mut table = self.0.subscribe();
        async move {
            let mut stop = std::pin::pin!(stop);
            loop {
                tokio::select! {
                    biased;
                    Ok(()) = table.changed() => tokio::time::sleep(GATHER).await,
                    _ = &mut stop => return,
                }
                let all =
                    table.borrow_and_update().commits.values().map(|it| it.1.clone()).collect();
                notes::save_or_log(Saved(all), &store).await;
            }
        }
    }
}
