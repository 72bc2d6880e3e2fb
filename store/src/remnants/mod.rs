//! What outlives its segment: the records of pending timers and open transactions.
//!
//! Before a segment expires, those still owed are copied to its *remnant*, where their log offsets
//! still find them. What is owed is judged by the checkpoint, which no crash or cut takes back.

mod file;
mod keep;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    sync::Arc,
    time::Instant,
};

use apogee_common::{LogOffset, Timestamp};
use file::Remnant;
use parking_lot::{Mutex, RwLock};

use crate::{
    OpenError, ReadError, RecordSource, TimerKey,
    disk::{self, FileError, Files},
    log::Log,
    state::State,
};

const TIMERS_PER_PAGE: usize = 4096;

pub(crate) struct Remnants {
    files: Files,
    folder: PathBuf,
    segment_len: u64,
    own_from: LogOffset,
    /// By the first offset of their segments.
    open: RwLock<BTreeMap<LogOffset, Arc<Remnant>>>,
    /// The checkpoint by which they were last shrunk, and when they may be looked at again.
    reviewed: Mutex<Option<(LogOffset, Instant)>>,
}

impl Remnants {
    pub fn open(files: Files, folder: PathBuf, log: &Log) -> Result<Self, OpenError> {
        let (segment_len, own_from) = (log.segment_len(), log.inherited.unwrap_or_default());
        let open = |base| {
            Ok((LogOffset(base), Arc::new(Remnant::open(&files, &disk::numbered(&folder, base))?)))
        };
        let open = disk::numbers_in(&folder)?.into_iter().map(open);
        let open = RwLock::new(open.collect::<Result<_, OpenError>>()?);
        Ok(Self { files, folder, segment_len, own_from, open, reviewed: Mutex::default() })
    }

    pub fn bases(&self) -> Vec<LogOffset> {
        self.open.read().keys().copied().collect()
    }

    /// Refuses to go on without a remnant that the checkpoint has `listed`. One that was spent
    /// since is rightly gone, which takes a look at everything that is pending.
    pub fn check(
        &self,
        listed: &[LogOffset],
        log_start: LogOffset,
        state: &State,
    ) -> Result<(), OpenError> {
        let mut missing = BTreeSet::new();
        for &base in listed.iter().filter(|&&base| base < log_start && !self.holds(base)) {
            let path = self.path(base);
            if path.with_extension("lost").exists() {
                tracing::error!("going on without the messages of {}", path.display());
            } else {
                missing.insert(base);
            }
        }
        if missing.is_empty() {
            return Ok(());
        }
        let check = |offset| match missing.get(&self.base(offset)) {
            Some(&base) => Err(OpenError::Remnant(self.path(base))),
            None => Ok(()),
        };
        state.transactions.lock().keys().copied().try_for_each(check)?;
        let topics: BTreeSet<_> = state.topics().iter().map(|topic| topic.id).collect();
        let mut after = Some(TimerKey::default());
        while let Some(key) = after {
            let page = state.timers.page(key, Timestamp(u64::MAX), TIMERS_PER_PAGE)?;
            let live = page.timers.iter().filter(|timer| topics.contains(&timer.topic));
            live.map(|timer| timer.key.offset).try_for_each(check)?;
            after = page.last;
        }
        Ok(())
    }

    fn remove(&self, base: LogOffset) -> Result<(), FileError> {
        self.open.write().remove(&base);
        // A crash may have left a draft.
        disk::remove_file(&self.path(base).with_extension("tmp"))?;
        disk::remove_file(&self.path(base))
    }

    fn base(&self, offset: LogOffset) -> LogOffset {
        LogOffset(offset.0 - offset.0 % self.segment_len)
    }

    fn path(&self, base: LogOffset) -> PathBuf {
        disk::numbered(&self.folder, base.0)
    }

    fn of(&self, offset: LogOffset) -> Option<Arc<Remnant>> {
        self.open.read().get(&self.base(offset)).cloned()
    }
}

impl RecordSource for Remnants {
    fn holds(&self, offset: LogOffset) -> bool {
        self.of(offset).is_some()
    }

    fn read(&self, offset: LogOffset, _: Option<u32>, out: &mut Vec<u8>) -> Result<(), ReadError> {
        self.of(offset).ok_or(ReadError::Expired)?.read(offset, self.own_from, out)
    }
}
