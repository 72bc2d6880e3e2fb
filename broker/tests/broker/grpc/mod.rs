//! The gRPC front door, where the official SDKs of the interop suite cannot take it.

mod access;
mod consumers;
mod entries;
mod input;

use crate::fixture::{Fixture, TOPIC, sdk::PORT, until};

/// Once its topic has a route.
fn broker(keys: &[(&str, &str)]) -> Fixture {
    let broker = Fixture::with(&[&[PORT], keys].concat());
    until(|| broker.route(TOPIC).is_some());
    broker
}
