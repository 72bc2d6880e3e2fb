//! What replication needs of a store: handing out the log's bytes, and taking in another's.

mod mend;
mod seed;

use std::sync::atomic::Ordering;

use apogee_common::{
    LogOffset,
    record::{self, Record},
};
pub(crate) use mend::Mender;
pub use mend::{Replicas, Wanted};
pub(crate) use seed::{INCOMING, install};
pub use seed::{Incoming, Lineage, Part, Seed};

use crate::{
    ReadError, ReplicateError, Store, Wait, WriteError, Writer, log::Next, state::UnknownRecord,
};

/// One stretch of time in which a store takes appends.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Tenure(u64);

impl Store {
    /// Refuses appends until the next epoch is opened, and fails all who wait for theirs to settle.
    pub fn stand_down(&self) {
        let mut writer = self.writer.lock();
        writer.is_master = false;
        self.tenure.fetch_add(1, Ordering::SeqCst);
        self.confirm(LogOffset(0));
        self.marks.confirmed.dismiss();
    }

    /// A log offset from an earlier tenure may have been given to another record since. So whoever
    /// appends notes this first, and checks it after asking whether the record has settled.
    #[inline]
    pub fn tenure(&self) -> Tenure {
        Tenure(self.tenure.load(Ordering::SeqCst))
    }

    /// Waits until the log is longer than `offset`, or was cut.
    pub async fn grown(&self, offset: LogOffset) {
        self.marks.appended.waiter(offset + 1).await.ok();
    }

    /// How far this store holds the log, by the promise of its flush mode.
    pub fn held(&self) -> LogOffset {
        self.own_position().get()
    }

    /// Waits until it [holds](Self::held) more than `offset`, or was cut.
    pub async fn holds_more(&self, offset: LogOffset) {
        self.own_position().waiter(offset + 1).await.ok();
    }

    /// Appends up to `max` bytes of the log from `from` on, whole records or not, and returns where
    /// to go on. That skips what follows the filler at the end of a segment.
    pub fn log_bytes(
        &self,
        from: LogOffset,
        max: usize,
        wait: Wait,
        out: &mut Vec<u8>,
    ) -> Result<LogOffset, ReadError> {
        let (end, next) = (self.marks.appended.get(), self.log.base(from) + self.log.segment_len());
        let len = max.min((end.min(next) - from) as usize);
        let hot = self.log.hot();
        match hot.from(from) {
            _ if len == 0 => {}
            Some(bytes) if bytes.len() < len => {
                out.extend_from_slice(bytes);
                return Ok(next);
            }
            Some(bytes) => out.extend_from_slice(&bytes[..len]),
            None if wait == Wait::Never => return Err(ReadError::WouldBlock),
            None if from < self.log.start() => return Err(ReadError::Expired),
            None => {
                drop(hot);
                self.log.read_bytes(from, len, out)?;
            }
        }
        Ok(from + len as u64)
    }

    /// Appends and applies the whole records in `bytes`, which another log has at `at`. Returns how
    /// many bytes are dealt with; the rest must be offered again with those that follow.
    pub fn replicate(&self, at: LogOffset, bytes: &[u8]) -> Result<usize, ReplicateError> {
        let mut writer = self.writer.lock();
        self.marks.healthy()?;
        let start = writer.tail.end();
        if writer.is_master || at > start {
            return Err(ReplicateError::Unexpected { at, end: start });
        }
        let taken = self.take_in(&mut writer, at, bytes);
        let end = writer.tail.end();
        if end > start {
            self.marks.healthy()?;
            self.publish(writer, start..end);
        }
        taken.map(|()| bytes.len().min((end - at) as usize))
    }

    fn take_in(
        &self,
        writer: &mut Writer,
        at: LogOffset,
        bytes: &[u8],
    ) -> Result<(), ReplicateError> {
        while let Some(rest) = bytes.get((writer.tail.end() - at) as usize..) {
            let mut len = 0;
            let next = self.apply_records(writer, rest, &mut len);
            if len > 0 {
                let written =
                    writer.tail.put(&rest[..len], self.flush_mode, self.marks.flushed.get());
                written.map_err(|error| self.marks.fail(error))?;
            }
            if next? != Next::Filler {
                break;
            }
            if let Some(cause) = self.space.shortage() {
                return Err(WriteError::Full(cause).into());
            }
            writer.tail.ensure_next(&self.log).map_err(|error| self.trouble(error))?;
            writer.tail.roll(&self.log).map_err(|error| self.marks.fail(error))?;
        }
        Ok(())
    }

    /// Counts in `done` the bytes of the records that were applied, and says what follows them.
    fn apply_records(
        &self,
        writer: &mut Writer,
        bytes: &[u8],
        done: &mut usize,
    ) -> Result<Next, ReplicateError> {
        loop {
            let (offset, rest) = (writer.tail.end() + *done as u64, &bytes[*done..]);
            let damaged = |cause| ReplicateError::Damaged { offset, cause };
            let bytes = match self.log.next(rest, offset).map_err(damaged)? {
                Next::Needs(len) if len <= rest.len() => &rest[..len],
                next => return Ok(next),
            };
            let record = record::verify(bytes, offset).and_then(|()| Record::parse(bytes));
            let applied =
                writer.applier.record(&self.state, &self.queue_files, &record.map_err(damaged)?);
            applied.map_err(|UnknownRecord| ReplicateError::Unknown(offset))?;
            *done += bytes.len();
        }
    }

    /// Takes on the id of the log that this empty one is about to copy.
    pub fn adopt(&self, log_id: &str) -> Result<(), WriteError> {
        let mut manifest = self.manifest.lock();
        let adopted = manifest.of_another_log(log_id, self.log.segment_len(), None);
        adopted.write(&self.files, &self.root).map_err(|error| self.trouble(error))?;
        *manifest = adopted;
        Ok(())
    }

    /// Where the append and the flush that are under way began. One that stays the same is stuck.
    pub fn work_in_hand(&self) -> [Option<LogOffset>; 2] {
        [
            self.writer.is_locked().then(|| self.marks.appended.get()),
            self.flush_note.is_locked().then(|| self.marks.flushed.get()),
        ]
    }
}
