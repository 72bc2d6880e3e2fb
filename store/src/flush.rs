//! Flushing the log, and waiting for it.

use std::{path::Path, sync::atomic::Ordering, time::Instant};

use apogee_common::LogOffset;

use crate::{
    Confirmation, FlushMode, Store, WriteError,
    disk::{DiskFile, FileError, Files},
    positions::Position,
};

/// A note of how far the log has been flushed. It is not synced, so it may lag, but it never
/// leads. Recovery uses it to tell a record that has rotted from one that a crash tore.
pub(crate) struct FlushNote(DiskFile);

impl FlushNote {
    pub fn open(files: &Files, path: &Path) -> Result<Self, FileError> {
        files.open_or_create(path).map(Self)
    }

    /// 0 if it cannot be read.
    pub fn peek(files: &Files, path: &Path) -> LogOffset {
        files.open(path).map_or(LogOffset(0), |file| Self(file).read())
    }

    pub fn read(&self) -> LogOffset {
        let mut words = [[0; 8]; 2];
        let read = self.0.read_at(words.as_flattened_mut(), 0);
        match words.map(u64::from_be_bytes) {
            [offset, check] if read.is_ok() && check == !offset => LogOffset(offset),
            _ => LogOffset(0),
        }
    }

    fn write(&self, offset: LogOffset) -> Result<(), FileError> {
        self.0.write_at([offset.0, !offset.0].map(u64::to_be_bytes).as_flattened(), 0)
    }

    /// Must come before the log is cut at `offset`.
    pub fn lower(&self, offset: LogOffset) -> Result<(), FileError> {
        self.write(self.read().min(offset))?;
        self.0.sync()
    }
}

impl Store {
    /// Makes everything appended so far durable.
    pub fn flush(&self) -> Result<(), WriteError> {
        self.flush_to(self.marks.appended.get())
    }

    pub(crate) fn flush_to(&self, goal: LogOffset) -> Result<(), WriteError> {
        let note = self.flush_note.lock();
        self.marks.healthy()?;
        // Whatever was appended while we waited for the lock shares this sync.
        let (from, to) = (self.marks.flushed.get(), self.marks.appended.get());
        if from >= goal.min(to) {
            return Ok(());
        }
        let start = Instant::now();
        self.log.sync(from, to).map_err(|error| self.trouble(error))?;
        self.marks.flushed.advance(to);
        self.advance_confirmed();
        self.flush_times.lock().record(start.elapsed(), 1);
        note.write(to).map_err(|error| self.trouble(error))
    }

    /// Under [`Confirmation::External`], lets the log be confirmed up to `limit`, as far as this
    /// store [holds](Self::held) it now or later. A lower limit takes nothing back.
    pub fn confirm(&self, limit: LogOffset) {
        self.confirm_limit.store(limit.0, Ordering::SeqCst);
        self.advance_confirmed();
    }

    /// The limit is read last: whoever lowers it and then reads the end of the log knows that
    /// nothing after that end is confirmed by the old one.
    #[inline]
    pub(crate) fn advance_confirmed(&self) {
        let limit = || LogOffset(self.confirm_limit.load(Ordering::SeqCst));
        self.marks.confirmed.advance(match self.confirmation {
            Confirmation::OnAppend => self.marks.appended.get(),
            Confirmation::External => self.own_position().get().min(limit()),
        });
    }

    #[inline]
    pub(crate) fn own_position(&self) -> &Position {
        match self.flush_mode {
            FlushMode::Async => &self.marks.appended,
            FlushMode::Sync => &self.marks.flushed,
        }
    }

    /// Whether a client may be told that the records up to `end` are stored.
    #[inline]
    pub fn is_settled(&self, end: LogOffset) -> bool {
        self.marks.confirmed.get() >= end
            && (self.flush_mode == FlushMode::Async || self.marks.flushed.get() >= end)
    }

    /// Waits for [`is_settled`](Self::is_settled). It joins the queue at once, not at the first
    /// poll, so that it hears of any later truncation or [`stand_down`](Self::stand_down).
    pub fn settled(&self, end: LogOffset) -> impl Future<Output = Result<(), WriteError>> + use<> {
        let flushed = (self.flush_mode == FlushMode::Sync).then(|| self.marks.flushed.waiter(end));
        let waiters = [Some(self.marks.confirmed.waiter(end)), flushed];
        let (marks, healthy) = (self.marks.clone(), self.marks.healthy());
        async move {
            healthy?;
            for waiter in waiters.into_iter().flatten() {
                waiter.await.or_else(|_| marks.healthy().and(Err(WriteError::Unconfirmed)))?;
            }
            Ok(())
        }
    }
}
