//! The broker as its clients see it: each test starts one in this process and talks to it over TCP.

#![allow(clippy::unwrap_used, reason = "a failed step of the fixture fails its test")]

mod acks;
mod assignments;
mod disk;
mod figures;
mod filters;
mod fixture;
mod groups;
mod grpc;
mod limits;
mod links;
mod locks;
mod lookups;
mod members;
mod offsets;
mod ordered_pops;
mod permissions;
mod policies;
mod pops;
mod pulls;
mod replication;
mod replies;
mod requests;
mod resets;
mod retries;
mod sends;
mod stories;
mod timers;
mod topics;
mod transactions;
