//! What this broker is to its group, and how that changes.

pub mod elected;
pub mod fixed;
mod office;

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicU64, Ordering},
};

pub use office::Office;
use parking_lot::Mutex;
use tokio::time::Instant;

/// Where clients' requests go.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Post {
    Master,
    /// With a fixed role: it serves what needs no write.
    Slave,
    /// To the master at this address.
    Relay(Arc<str>),
    /// Nowhere, for a moment. If that lasts, it serves as a slave does.
    Switching,
}

#[derive(Debug, Clone)]
pub struct Standing {
    pub post: Post,
    /// The controller's, or 0.
    pub epoch: u32,
    pub since: Instant,
}

/// Why a broker ceases to run.
pub enum Ending {
    Stopped,
    /// Its data is to be replaced, so it must start again.
    Seeded,
}

pub struct Role {
    standing: Mutex<Standing>,
    /// These two spare the data path the lock.
    changes: AtomicU64,
    is_master: AtomicBool,
    /// How many connections are serving requests just now.
    turns: AtomicU64,
}

impl Role {
    pub fn new() -> Self {
        let standing = Standing { post: Post::Switching, epoch: 0, since: Instant::now() }.into();
        Self { standing, changes: 0.into(), is_master: false.into(), turns: 0.into() }
    }

    pub fn standing(&self) -> Standing {
        self.standing.lock().clone()
    }

    /// Differs once the standing does.
    #[inline]
    pub fn changes(&self) -> u64 {
        self.changes.load(Ordering::SeqCst)
    }

    #[inline]
    pub fn is_master(&self) -> bool {
        self.is_master.load(Ordering::Relaxed)
    }

    /// A connection that then finds no new [`changes`](Self::changes) is seen by whoever makes one.
    #[inline]
    pub fn begin_turn(&self) {
        self.turns.fetch_add(1, Ordering::SeqCst);
    }

    #[inline]
    pub fn end_turn(&self) {
        self.turns.fetch_sub(1, Ordering::SeqCst);
    }

    pub fn is_amid_turns(&self) -> bool {
        self.turns.load(Ordering::SeqCst) > 0
    }

    /// Returns whether that is a change.
    pub fn set(&self, post: Post, epoch: u32) -> bool {
        let mut standing = self.standing.lock();
        let is_new = (&standing.post, standing.epoch) != (&post, epoch);
        if is_new {
            self.is_master.store(post == Post::Master, Ordering::Relaxed);
            *standing = Standing { post, epoch, since: Instant::now() };
            self.changes.fetch_add(1, Ordering::SeqCst);
        }
        is_new
    }
}
