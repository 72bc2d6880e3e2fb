//! The store, through its public interface. `rig` holds the tools; every other module is a subject.
#![allow(clippy::unwrap_used)]

mod bundles;
mod damaged_files;
mod damaged_records;
mod disk_faults;
mod format;
mod lookups;
mod manifest;
mod messages;
mod owed;
mod positions;
mod power_loss;
mod remnants;
mod replicas;
mod retention;
mod rig;
mod sample;
mod state;
mod timers;
mod truncation;
mod workers;
