//! The commit log, and everything that is derived from it. Knows no network.
//!
//! The log is the truth: messages are records in it, and so is every [`Change`] to topics, groups
//! and progress. The rest can be rebuilt by applying records in order.
//!
//! | Module | Its job |
//! |---|---|
//! | `log` | Segments: writing, mapping, scanning, cutting |
//! | `state`, `queue`, `index`, `timers` | What applying the records gives |
//! | `held`, `remnants` | Messages that wait outside a queue, however long |
//! | `bundles` | Messages that their topic retains for longer than the log does |
//! | `checkpoint` | That state on disk, twice |
//! | `append`, `flush`, `read`, `lookup`, `figures` | What callers do |
//! | `recovery`, `retention`, `orphans`, `workers` | What keeps it going |
//! | `replica` | Copying the log to another store, and repairs from one |
//! | `inherit`, `inspect` | Starting from RocketMQ's log; reading a store offline |
//! | `disk`, `manifest` | Files, and the folder that holds them |

mod append;
mod bundles;
mod checkpoint;
mod disk;
mod error;
mod figures;
mod flush;
mod held;
mod index;
mod inherit;
mod inspect;
mod log;
mod lookup;
mod manifest;
mod options;
mod orphans;
mod positions;
mod queue;
mod read;
mod recovery;
mod remnants;
mod replica;
mod retention;
mod state;
mod store;
mod timers;
mod workers;

pub use append::Appender;
use append::Writer;
pub use bundles::{Archive, BundleName};
pub use disk::{Disk, FileError, RealDisk, Usage, Wait};
pub use error::{Damage, OpenError, ReadError, ReplicateError, TruncateError, WriteError};
pub use figures::Retained;
pub use held::{Located, as_ours, carried, changes_of, due_of, held_for, origin_of};
pub use inherit::{Estate, Heir, Inherited, InheritedTopic};
pub use inspect::{Inventory, LogReader, inspect};
pub use log::{Found, Pace};
pub use lookup::KeyQuery;
pub use options::{Confirmation, FlushMode, Layout, Options, Retention};
pub use orphans::Strays;
pub use positions::{Position, Positions};
pub use queue::{Edge, Entry, Queue};
use read::RecordSource;
pub use replica::{Incoming, Lineage, Part, Replicas, Seed, Tenure, Wanted};
pub use retention::ExpireError;
pub use state::{
    Change, Cursor, Epoch, Inlet, Keep, Lane, Lease, Leases, Lock, Mode, Origin, Owing, Pin,
    Progress, Serial, Step, Stream, Tie, TieKey, Topic, TopicId, Transaction,
};
pub use store::Store;
pub use timers::{Timer, TimerKey, TimerPage};
pub use workers::Workers;

/// The version of the data directory that this code reads and writes.
pub const FORMAT: u32 = 1;

/// A larger record could not be sent to a client in one frame.
const MAX_RECORD_LEN: usize = (15 << 20) + (64 << 10);
