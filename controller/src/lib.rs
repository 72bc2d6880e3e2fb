//! The controller: one Raft group that elects masters.

pub mod election;
