//! The broker as its clients see it: each test starts one in this process and talks to it over TCP.

#![allow(clippy::unwrap_used, reason = "a failed step of the fixture fails its test")]

mod disk;
mod fixture;
mod groups;
mod limits;
mod locks;
mod lookups;
mod members;
mod offsets;
mod permissions;
mod pulls;
mod requests;
mod sends;
mod topics;
