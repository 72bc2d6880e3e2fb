//! The programs as processes, on loopback and in temporary folders.

#![allow(clippy::unwrap_used, reason = "a failed step of the fixture fails its test")]

mod addresses;
mod access;
mod cluster;
mod controller;
mod delivery;
mod fixture;
mod logs;
mod mqadmin;
mod mqshutdown;
mod name_server;
mod packages;
mod starting;
mod stopping;
