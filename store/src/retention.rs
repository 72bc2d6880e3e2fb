//! Keeping the disk from filling: expiry by whole segments, and refusing sends in time.

use std::{sync::Arc, time::SystemTime};

use apogee_common::{LogOffset, QueueOffset};
use foldhash::HashMap;

use crate::{
    Entry, Queue, ReadError, Retention, Store, WriteError,
    checkpoint::{Checkpoints, Starts},
    disk::{Doing, FileError},
    queue::QueueKey,
};

/// A round bundles no further segment after so much, so that those before it can go.
const MAX_BUNDLED_BYTES: u64 = 256 << 20;

/// The queues whose messages outlive their segments.
type Retained = HashMap<QueueKey, Arc<Queue>>;

#[derive(Debug, thiserror::Error)]
pub enum ExpireError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error(transparent)]
    Write(#[from] WriteError),
}

impl Store {
    /// How often it is checked stays as it is.
    pub fn change_retention(&self, change: impl FnOnce(&mut Retention)) {
        change(&mut self.retention.lock());
    }

    /// Removes the segments that retention lets go at `now`, which is at this local `hour`.
    pub fn expire(&self, now: SystemTime, hour: u8) -> Result<(), ExpireError> {
        let is_the_hour = self.retention.lock().hours.contains(&hour);
        self.expire_if(is_the_hour, now)
    }

    /// The same, whatever the hour.
    pub fn expire_at_once(&self, now: SystemTime) -> Result<(), ExpireError> {
        self.expire_if(true, now)
    }

    /// Removes the files that an expiry has left behind, and lets nothing more expire.
    pub fn remove_expired(&self) -> Result<(), ExpireError> {
        let mut checkpoints = self.checkpoints.lock();
        self.expire_before(self.log.start(), &Retained::default(), &mut checkpoints)
    }

    fn expire_if(&self, is_the_hour: bool, now: SystemTime) -> Result<(), ExpireError> {
        let _making = self.bundles.making.lock();
        if !self.retention.lock().is_decided {
            return Ok(());
        }
        let (first, due) =
            (self.log.start(), self.start_after_expiry(self.checkpointed(), now, is_the_hour)?);
        let retained = if due > first { self.retained_past(due)? } else { Retained::default() };
        // Checkpoints go on meanwhile.
        let (end, bundled) = self.bundle_before(due, &retained);

        let mut checkpoints = self.checkpoints.lock();
        // A cut replaces all queues, and may move their starts back.
        let is_replaced =
            |now: &Arc<Queue>| retained.get(&now.key).is_some_and(|it| !Arc::ptr_eq(it, now));
        if self.log.start() != first
            || !retained.is_empty() && self.state.queues().iter().any(is_replaced)
        {
            return Ok(());
        }
        let mut expiring = first..end;
        let kept = self.keep_remnants(&mut checkpoints.saved, &mut expiring);
        match kept.map_err(|error| self.trouble(error).into()).and(bundled) {
            Err(error @ ExpireError::Write(WriteError::Failed(_))) => Err(error),
            // What can go despite an error may make the room that was missing.
            kept => self.expire_before(expiring.end, &retained, &mut checkpoints).and(kept),
        }
    }

    /// Trims from each of them what is before `due` and need not outlive it.
    fn retained_past(&self, due: LogOffset) -> Result<Retained, ReadError> {
        let mut retained = Retained::default();
        for queue in self.state.queues() {
            let Some(keep) = self.keeping(&queue) else { continue };
            let (span, is_due) = (self.span(&queue), |it: &Entry| it.log_offset < due);
            self.trim(
                &queue,
                self.search_in(&queue, span.start..span.end.min(keep.outlives), is_due)?,
            )?;
            retained.insert(queue.key, queue);
        }
        Ok(retained)
    }

    /// Returns how far the segments may now go.
    fn bundle_before(
        &self,
        due: LogOffset,
        retained: &Retained,
    ) -> (LogOffset, Result<(), ExpireError>) {
        let (mut queues, mut bytes) = (Vec::from_iter(retained.values().cloned()), 0);
        queues.sort_by_key(|queue| queue.key);
        for base in self.log.bases(self.log.start(), due) {
            match (bytes < MAX_BUNDLED_BYTES).then(|| self.make_bundle(base, &queues)) {
                Some(Ok(len)) => bytes += len,
                // A queue was trimmed or deleted meanwhile. The next round goes on.
                None | Some(Err(ReadError::Expired)) => return (base, Ok(())),
                Some(Err(error)) => return (base, Err(self.read_trouble(error))),
            }
        }
        (due, Ok(()))
    }

    pub(crate) fn read_trouble(&self, error: ReadError) -> ExpireError {
        match error {
            ReadError::File(error) => self.trouble(error).into(),
            error => error.into(),
        }
    }

    /// Drops the messages of a queue before `offset`. Each replica does so for itself. May block.
    pub fn trim(&self, queue: &Arc<Queue>, offset: QueueOffset) -> Result<(), ReadError> {
        if offset > queue.edges().start.offset {
            let edge = self.edge(queue, offset)?;
            let mut writer = self.writer.lock();
            if !queue.is_retired() {
                queue.set_start(edge);
                writer.applier.touch(queue);
            }
        }
        Ok(())
    }

    /// Puts the starts of the queues into both checkpoints, as far as that is confirmed, and returns
    /// what these say.
    pub(crate) fn save_starts(&self) -> Result<Arc<Starts>, ExpireError> {
        let mut checkpoints = self.checkpoints.lock();
        self.checkpoint_with(&mut checkpoints)?;
        checkpoints.saved.update_copy_if(true).map_err(|error| self.trouble(error))?;
        self.queue_files.remove_expired(&checkpoints.saved.starts)?;
        Ok(checkpoints.saved.starts.clone())
    }

    fn expire_before(
        &self,
        start: LogOffset,
        retained: &Retained,
        checkpoints: &mut Checkpoints,
    ) -> Result<(), ExpireError> {
        if start > self.log.start() {
            self.move_start(start, retained)?;
        }
        // Each step waits for the one before, so a crash anywhere leaves only files to remove.
        let start = self.log.start();
        if checkpoints.saved.mark.log_start < start && !self.checkpoint_with(checkpoints)? {
            return Ok(());
        }
        checkpoints.saved.update_copy().map_err(|error| self.trouble(error))?;
        if self.log.segments()?.first().is_some_and(|&first| first < start) {
            self.queue_files.remove_expired(&checkpoints.saved.starts)?;
            self.index.remove_expired()?;
            self.log.remove_expired()?;
        }
        Ok(())
    }

    fn start_after_expiry(
        &self,
        checkpoint: LogOffset,
        now: SystemTime,
        is_the_hour: bool,
    ) -> Result<LogOffset, FileError> {
        let (rules, mut start) = (self.retention.lock().clone(), self.log.start());
        let percent = self.disk_usage()?.percent();
        let is_time = is_the_hour || percent > rules.hurry_percent;
        let removable = self.log.base(checkpoint);
        while is_time && start < removable {
            let path = self.log.path(start);
            let written =
                path.metadata().and_then(|file| file.modified()).doing("inspect", &path)?;
            if now.duration_since(written).is_ok_and(|age| age >= rules.keep_for) {
                start = start + self.log.segment_len();
            } else {
                break;
            }
        }
        // One at a time, so that no more goes than is needed.
        if start == self.log.start()
            && start < removable
            && rules.force_percent.is_some_and(|limit| percent > limit)
        {
            let segment = self.log.path(start);
            tracing::warn!(segment = %segment.display(), "the disk is {percent} % full; expiring a segment early");
            start = start + self.log.segment_len();
        }
        Ok(start)
    }

    /// Makes every other queue start at its first message from `start` on.
    fn move_start(&self, start: LogOffset, retained: &Retained) -> Result<(), ReadError> {
        let mut moves = Vec::new();
        for queue in self.state.queues().into_iter().filter(|it| !retained.contains_key(&it.key)) {
            moves.push((self.search(&queue, |entry| entry.log_offset < start)?, queue));
        }
        moves.iter().try_for_each(|(offset, queue)| self.trim(queue, *offset))?;
        self.log.set_start(start);
        self.index.expire(start);
        Ok(())
    }

    /// Refuses sends if the volume is too full, and accepts them again once it has room for the
    /// reserve and for the next segment.
    pub fn check_space(&self) -> Result<(), WriteError> {
        let check = || -> Result<Option<String>, FileError> {
            let (percent, limit) =
                (self.disk_usage()?.percent(), self.retention.lock().refuse_percent);
            if percent > limit {
                return Ok(Some(format!(
                    "{percent} % is used, and diskSpaceWarningLevelRatio is {limit}"
                )));
            }
            if self.space.shortage().is_some() {
                self.allocate_ahead()?;
            }
            Ok((!self.space.hold_reserve()?).then(|| "there is no room for the reserve".into()))
        };
        check().map(|cause| self.space.set_shortage(cause)).map_err(|error| self.trouble(error))
    }

    /// Allocates the next segment once this one is half full.
    pub(crate) fn allocate_ahead(&self) -> Result<(), FileError> {
        self.log.allocate_for(|| self.marks.appended.get() + self.log.segment_len() / 2)
    }
}
