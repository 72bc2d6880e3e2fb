//! Running a cluster, ours or RocketMQ's.
//!
//! - [`operations`]: what can be asked and done. They return values and print nothing.
//! - [`commands`]: `mqadmin`, which reads flags, runs an operation and prints the result.
//! - [`bench`](mod@bench): the load generator.

pub mod bench;
pub mod commands;
pub mod operations;
