//! The log's three positions, and the one queue of those who wait for them.

use std::{
    collections::BTreeMap,
    sync::{
        OnceLock,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
};

use apogee_common::LogOffset;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::{WriteError, disk::FileError};

/// How far the log has come. Each is the end of a record.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Positions {
    /// In the kernel's hands: it survives the death of the process.
    pub appended: LogOffset,
    /// On the disk: it survives a loss of power.
    pub flushed: LogOffset,
    /// Never to be taken back, and so shown to consumers.
    pub confirmed: LogOffset,
}

/// One position, with its waiters in log order, so that one step releases many.
#[derive(Default)]
pub struct Position {
    offset: AtomicU64,
    waiting: Mutex<BTreeMap<LogOffset, Vec<oneshot::Sender<()>>>>,
}

impl Position {
    #[inline]
    pub fn get(&self) -> LogOffset {
        LogOffset(self.offset.load(SeqCst))
    }

    #[inline]
    pub fn advance(&self, to: LogOffset) {
        self.offset.fetch_max(to.0, SeqCst);
        let mut waiting = self.waiting.lock();
        while let Some(first) = waiting.first_entry().filter(|first| *first.key() <= to) {
            for waiter in first.remove() {
                // One that gave up waiting is not an error.
                waiter.send(()).ok();
            }
        }
    }

    /// Moves back if beyond `to`, and fails those who wait for what was cut.
    pub(crate) fn rewind(&self, to: LogOffset) {
        self.offset.fetch_min(to.0, SeqCst);
        self.waiting.lock().split_off(&(to + 1));
    }

    /// Fails all who wait.
    pub fn dismiss(&self) {
        self.waiting.lock().clear();
    }

    /// Joins the queue now. The receiver fails if `offset` will never be reached.
    pub fn waiter(&self, offset: LogOffset) -> oneshot::Receiver<()> {
        let (sender, receiver) = oneshot::channel();
        let mut waiting = self.waiting.lock();
        if self.get() >= offset {
            sender.send(()).ok();
        } else {
            let waiters = waiting.entry(offset).or_default();
            // On an idle log, those who gave up waiting would pile up.
            if waiters.len() == waiters.capacity() {
                waiters.retain(|waiter| !waiter.is_closed());
            }
            waiters.push(sender);
        }
        receiver
    }
}

#[derive(Default)]
pub(crate) struct Watermarks {
    pub appended: Position,
    pub flushed: Position,
    pub confirmed: Position,
    /// The first failed write or sync. What the disk holds is unknown from then on.
    failure: OnceLock<FileError>,
}

impl Watermarks {
    pub fn each(&self) -> [&Position; 3] {
        [&self.appended, &self.flushed, &self.confirmed]
    }

    /// Stops all further writing.
    pub fn fail(&self, error: FileError) -> WriteError {
        let first = self.failure.get_or_init(|| {
            tracing::error!("{error}; no more writes are accepted until the broker is restarted");
            error
        });
        self.each().into_iter().for_each(Position::dismiss);
        WriteError::Failed(first.clone())
    }

    #[inline]
    pub fn healthy(&self) -> Result<(), WriteError> {
        self.failure.get().map_or(Ok(()), |error| Err(WriteError::Failed(error.clone())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn those_who_gave_up_waiting_do_not_pile_up() {
        let (position, at) = (Position::default(), LogOffset(1));
        let mut patient = position.waiter(at);
        (0..1000).for_each(|_| drop(position.waiter(at)));
        assert!(position.waiting.lock()[&at].len() < 10);
        position.advance(at);
        assert_eq!(patient.try_recv(), Ok(()));
    }
}
