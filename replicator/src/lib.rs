//! Copies topics, and the progress of their groups, to other clusters. `docs/geo-replication.md`
//! has the guarantees.
//!
//! A [`Link`] joins one topic on this master to one [`Remote`]. Each queue is pinned to one queue
//! there. The receiver knows from the copies themselves how far each stream has come, and takes only
//! what follows on that. So a link may be dropped at any moment.
//!
//! | Module | Its job |
//! |---|---|
//! | `link`, `pins`, `schemas` | What comes before the messages |
//! | `feed`, `batch` | Sending the queues that are pinned to one broker |
//! | `journal` | Delayed messages and their recalls |
//! | `progress` | Telling what groups have consumed, and hearing it |
//! | [`places`] | How far links have come, and what they still need |
//! | `origins` | What messages are known by elsewhere |
//! | `remote`, [`wire`] | Connections, and what travels on them |

mod batch;
mod fault;
mod feed;
mod journal;
mod link;
mod origins;
mod pins;
pub mod places;
mod progress;
mod remote;
mod schemas;
pub mod wire;

pub use fault::Fault;
pub use journal::drop_timers;
pub use link::{Amount, Link, Owner, Plan};
pub use origins::origin_of_timer;
pub use progress::hear;
pub use remote::Remote;
