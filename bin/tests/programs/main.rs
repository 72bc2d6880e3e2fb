//! The programs as processes, on loopback and in temporary folders.

#![allow(clippy::unwrap_used, reason = "a failed step of the fixture fails its test")]

mod access;
mod addresses;
mod adoption;
mod changes;
mod cluster;
mod console;
mod controller;
mod delivery;
mod doctor;
mod fixture;
mod links;
mod logs;
mod metrics;
mod mqadmin;
mod mqshutdown;
mod name_server;
mod packages;
mod placement;
mod sample;
mod scripting;
mod starting;
mod stopping;
mod tenants;
mod tls;
