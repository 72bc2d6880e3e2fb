//! Raft's log and vote.

use std::{collections::BTreeMap, fmt::Debug, io, ops::RangeBounds, sync::Arc};

use openraft::{
    EntryPayload::Normal,
    LogIdOptionExt, LogState, RaftLogReader,
    storage::{IOFlushed, RaftLogStorage},
};
use parking_lot::Mutex;

use super::{
    Command,
    disk::{Change, Disk},
};
use crate::raft::{Entry, LogId, Types, Vote};

#[derive(Default)]
pub struct Kept {
    pub vote: Option<Vote>,
    pub committed: Option<LogId>,
    pub purged: Option<LogId>,
    pub entries: BTreeMap<u64, Entry>,
}

#[derive(Clone)]
pub struct Log {
    disk: Disk,
    kept: Arc<Mutex<Kept>>,
}

impl Log {
    pub(super) fn new(disk: Disk, kept: Kept) -> Self {
        Self { disk, kept: Arc::new(kept.into()) }
    }
}

impl RaftLogReader<Types> for Log {
    async fn try_get_log_entries<R>(&mut self, range: R) -> io::Result<Vec<Entry>>
    where
        R: RangeBounds<u64> + Clone + Debug + Send,
    {
        // `BTreeMap::range` panics on a range that ends before it starts.
        let kept = self.kept.lock();
        let onward = kept.entries.range((range.start_bound(), std::ops::Bound::Unbounded));
        let wanted = onward.take_while(|(index, _)| range.contains(index));
        Ok(wanted.map(|(_, entry)| entry.clone()).collect())
    }

    /// A change of the catalog may nearly fill a frame, so a batch ends with one.
    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<Entry>> {
        let mut entries = self.try_get_log_entries(start..end).await?;
        let is_large = |it: &Entry| matches!(it.payload, Normal(Command::PutCatalog(_)));
        entries.truncate(entries.iter().position(is_large).map_or(usize::MAX, |n| n + 1));
        Ok(entries)
    }

    async fn read_vote(&mut self) -> io::Result<Option<Vote>> {
        Ok(self.kept.lock().vote)
    }
}

impl RaftLogStorage<Types> for Log {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let kept = self.kept.lock();
        let last = kept.entries.last_key_value().map(|(_, entry)| entry.log_id);
        Ok(LogState { last_purged_log_id: kept.purged, last_log_id: last.or(kept.purged) })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &Vote) -> io::Result<()> {
        self.disk.write(Change::Vote(*vote)).await?;
        self.kept.lock().vote = Some(*vote);
        Ok(())
    }

    /// Nothing waits for it: it only lets a restarted node show its rosters before it has a leader.
    async fn save_committed(&mut self, committed: Option<LogId>) -> io::Result<()> {
        self.kept.lock().committed = committed;
        self.disk.submit(Change::Committed(committed), drop);
        Ok(())
    }

    async fn read_committed(&mut self) -> io::Result<Option<LogId>> {
        Ok(self.kept.lock().committed)
    }

    async fn append<I>(&mut self, entries: I, callback: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = Entry> + Send,
        I::IntoIter: Send,
    {
        let entries: Vec<_> = entries.into_iter().collect();
        self.kept.lock().entries.extend(entries.iter().map(|it| (it.log_id.index, it.clone())));
        self.disk.submit(Change::Append(entries), |outcome| callback.io_completed(outcome));
        Ok(())
    }

    async fn truncate_after(&mut self, last: Option<LogId>) -> io::Result<()> {
        self.kept.lock().entries.split_off(&last.next_index());
        self.disk.write(Change::Truncate(last.next_index())).await
    }

    async fn purge(&mut self, last: LogId) -> io::Result<()> {
        let mut kept = self.kept.lock();
        kept.entries.retain(|&index, _| index > last.index);
        kept.purged = Some(last);
        self.disk.submit(Change::Purge(last), drop);
        Ok(())
    }
}
