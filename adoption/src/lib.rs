//! Going on from a RocketMQ broker's data directory. `docs/migration.md` is the operator's guide.
//!
//! RocketMQ spreads its state over config files that it writes every few seconds, and over system
//! topics. One pass over its log, which changes nothing, turns all that into an [`Estate`]. Where a
//! crash has left it unclear whether a message was delivered, it is delivered again.
//!
//! | Module | Its job |
//! |---|---|
//! | `folder` | Recognising the directory, its lock, and what cannot be adopted |
//! | `config` | Topics, groups, offsets and modes |
//! | `queues` | Where each queue starts and ends |
//! | `delays`, `transactions`, `pops` | What is still owed |
//! | `survey` | The pass, and putting its findings together |
//!
//! [`Estate`]: apogee_store::Estate

mod config;
mod delays;
mod error;
mod folder;
mod pops;
mod queues;
mod survey;
mod transactions;

use std::time::Duration;

use apogee_store::{Heir, Inventory, Options, Pace};
pub use error::Error;
pub use folder::{Folder, Lock};
pub use survey::{Report, survey};

/// Makes a store of RocketMQ's directory, if it is one. The lock keeps RocketMQ from starting on
/// it, also at later starts. `levels` is the `messageDelayLevel` that RocketMQ had. Blocks.
pub fn adopt(options: &Options, levels: &[Duration]) -> Result<Option<Lock>, Error> {
    let folder = Folder::new(&options.root, &options.layout);
    if !folder.is_rocketmqs() {
        return folder.lock();
    }
    let (heir, lock) = (Heir::claim(options)?, folder.lock()?);
    tracing::info!("adopting RocketMQ's data in {}", options.root.display());
    let mut pace = None;
    let (estate, report) = survey(&folder, levels, |record, range| {
        pace.get_or_insert_with(|| Pace::new("reading RocketMQ's log", range.clone()))
            .reach(record.log_offset);
    })?;
    report.inventory.faults.iter().for_each(|fault| tracing::error!("{fault}"));
    report.notes.iter().for_each(|note| tracing::warn!("{note}"));
    heir.inherit(estate)?;
    let Inventory { topics, messages, groups, timers, transactions, unacked, .. } =
        report.inventory;
    tracing::info!(
        topics,
        messages,
        groups,
        timers,
        transactions,
        unacked,
        "adopted RocketMQ's data"
    );
    Ok(lock)
}
