//! Keeping the disk from filling: expiry by whole segments, and refusing sends in time.

use std::time::SystemTime;

use apogee_common::{LogOffset, QueueOffset};

use crate::{
    ReadError, Retention, Store, WriteError,
    checkpoint::Checkpoints,
    disk::{Doing, FileError},
    queue::Edge,
};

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
        self.expire_before(self.log.start(), &mut checkpoints)
    }

    fn expire_if(&self, is_the_hour: bool, now: SystemTime) -> Result<(), ExpireError> {
        let mut checkpoints = self.checkpoints.lock();
        let start = self.start_after_expiry(checkpoints.saved.mark.position, now, is_the_hour)?;
        let mut expiring = self.log.start()..start;
        let kept = self.keep_remnants(&mut checkpoints.saved, &mut expiring);
        match kept.map_err(|error| self.trouble(error)) {
            Err(error @ WriteError::Failed(_)) => Err(error.into()),
            // What can go despite an error may make the room that was missing.
            kept => self.expire_before(expiring.end, &mut checkpoints).and_then(|()| Ok(kept?)),
        }
    }

    fn expire_before(
        &self,
        start: LogOffset,
        checkpoints: &mut Checkpoints,
    ) -> Result<(), ExpireError> {
        if start > self.log.start() {
            self.move_start(start)?;
        }
        // Each step waits for the one before, so a crash anywhere leaves only files to remove.
        let start = self.log.start();
        if checkpoints.saved.mark.log_start < start && !self.checkpoint_with(checkpoints)? {
            return Ok(());
        }
        checkpoints.saved.update_copy().map_err(|error| self.trouble(error))?;
        if self.log.segments()?.first().is_some_and(|&first| first < start) {
            self.queue_files.remove_expired(&self.state.queues())?;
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

    /// Makes every queue start at its first message from `start` on.
    fn move_start(&self, start: LogOffset) -> Result<(), ReadError> {
        let mut moves = Vec::new();
        for queue in self.state.queues() {
            let offset = self.search(&queue, |entry| entry.log_offset < start)?;
            if offset > queue.edges().start.offset
                && let Some(last) = self.entry(&queue, QueueOffset(offset.0 - 1))?
            {
                moves.push((
                    queue,
                    Edge { offset, bytes_before: last.bytes_before + u64::from(last.len) },
                ));
            }
        }
        for (queue, edge) in moves {
            queue.set_start(edge);
            self.writer.lock().applier.touch(&queue);
        }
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
