//! Replication: shipping the log to replicas, and knowing which of them hold what.
//!
//! One protocol, on the HA port, serves fixed roles and controller mode alike.
//!
//! | Module | Its job |
//! |---|---|
//! | [`rules`] | The decisions, without I/O |
//! | `node`, `wire` | One replica, and what replicas say to each other |
//! | `source`, `leader`, `copies` | Sending the log, and what the acks allow |
//! | `follow` | Receiving it |
//! | `reclaim`, `locate`, `side` | Fixed roles: finding each other, and a master's absence |
//! | `reporter` | Controller mode: the heartbeats |
//! | `peers`, `notes` | The other replicas, and the small files that remember such things |

mod copies;
mod follow;
#[cfg(test)]
mod formats;
mod leader;
mod locate;
mod node;
mod notes;
mod peers;
mod rate;
mod reclaim;
mod reporter;
pub mod rules;
mod side;
mod source;
mod wire;

pub use copies::{Copies, Shortfall};
pub use follow::Seeded;
pub use leader::{Leader, Quorum};
pub use locate::NameServers;
pub use node::Node;
pub use notes::{Note, NoteError};
pub use peers::Peers;
pub use reclaim::Reclaimed;
pub use reporter::{Candidacy, Reporter};
pub use side::{Commit, SideProgress};
pub use wire::{Card, LinkError};
