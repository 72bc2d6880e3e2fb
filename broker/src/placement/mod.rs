//! A broker group's part in a cluster that grows and shrinks.
//!
//! - `blueprint`: describing a topic to a group that lacks it.
//! - `spread`: taking up the elastic topics that this group lacks.
//! - `debts`: what this group still owes before it can go.

mod blueprint;
mod debts;
mod spread;

pub use blueprint::blueprint;
pub use debts::debts;
pub use spread::Spread;
