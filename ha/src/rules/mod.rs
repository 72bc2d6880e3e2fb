//! The decisions of replication. There is no I/O, clock or chance here, so the simulation runs
//! them too.

mod identity;
mod in_sync;
mod plan;
mod seat;

pub use identity::Identity;
pub use in_sync::InSync;
pub use plan::{Mismatch, Outline, Plan};
pub use seat::{Duty, Outdated, Seat};
