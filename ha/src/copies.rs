//! What the replicas allow a master to tell its clients, in a form that the hot path can read.

use std::sync::atomic::{AtomicU8, Ordering};

use apogee_common::LogOffset;
use apogee_store::Position;
use tokio::sync::oneshot;

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Shortfall {
    /// With fixed roles. Messages are stored all the same.
    #[error("too few slaves are connected and near enough")]
    NoSlave = 1,
    /// Sends are refused, but consumers go on.
    #[error("fewer replicas are in sync than minInSyncReplicas or inSyncReplicas")]
    TooFew,
    /// Nothing is acknowledged, not even a lock's renewal.
    #[error("a replica is lost, and no controller has agreed to go on without it")]
    Blocked,
}

pub struct Copies {
    /// How far enough slaves hold the log. Only a sync master waits for it.
    pub(crate) copied: Position,
    /// How many that takes.
    pub(crate) slaves: usize,
    shortfall: AtomicU8,
}

impl Copies {
    pub(crate) fn new(slaves: usize) -> Self {
        Self { copied: Position::default(), slaves, shortfall: 0.into() }
    }

    #[inline]
    pub fn shortfall(&self) -> Option<Shortfall> {
        let all = [Shortfall::NoSlave, Shortfall::TooFew, Shortfall::Blocked];
        let now = self.shortfall.load(Ordering::SeqCst);
        all.into_iter().find(|&it| it as u8 == now)
    }

    pub(crate) fn set_shortfall(&self, shortfall: Option<Shortfall>) {
        let now = shortfall.map_or(0, |it| it as u8);
        if self.shortfall.swap(now, Ordering::SeqCst) != now {
            self.copied.dismiss();
        }
    }

    /// Whether nothing is amiss, and the records up to `end` need no more copies.
    #[inline]
    pub fn suffice(&self, end: LogOffset) -> bool {
        self.shortfall().is_none() && (self.slaves == 0 || self.copied.get() >= end)
    }

    /// What a sync master waits for. It fails if slaves go missing.
    pub fn waiter(&self, end: LogOffset) -> Option<oneshot::Receiver<()>> {
        let waiter = (self.slaves > 0).then(|| self.copied.waiter(end));
        if self.shortfall() == Some(Shortfall::NoSlave) {
            self.copied.dismiss();
        }
        waiter
    }
}
