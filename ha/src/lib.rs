//! Replication: shipping the log to replicas, and knowing which of them hold what.

pub mod rules;
