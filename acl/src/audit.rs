//! The record of admin changes and of refusals.

use std::{
    fmt::Write,
    mem,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use crate::{
    Request,
    signature::{ACCESS_KEY, SIGNATURE, TOKEN},
};

pub const TARGET: &str = "audit";

/// Anyone can cause refusals, and must not be able to fill the disk with them.
const MAX_REFUSALS_PER_SECOND: u32 = 50;
/// Each has its own limit, so that a long field hides no other.
const MAX_FIELD_LEN: usize = 512;
const MAX_FIELDS: usize = 32;

/// Counts the refusals of the current second.
pub struct RefusalBudget(Mutex<(Instant, u32)>);

impl RefusalBudget {
    pub fn new() -> Self {
        Self(Mutex::new((Instant::now(), 0)))
    }

    /// If this refusal is to be logged, how many before it were not.
    pub fn admit(&self, now: Instant) -> Option<u32> {
        let (since, count) = &mut *self.0.lock();
        let mut unlogged = 0;
        if now.duration_since(*since) >= Duration::from_secs(1) {
            (*since, unlogged) = (now, mem::take(count).saturating_sub(MAX_REFUSALS_PER_SECOND));
        }
        *count += 1;
        (*count <= MAX_REFUSALS_PER_SECOND).then_some(unlogged)
    }
}

/// What a request asks for. A body that is not JSON is a config, and may hold anything.
pub fn detail(Request { fields, body, .. }: &Request<'_>) -> String {
    let short = |bytes: &[u8]| {
        String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_FIELD_LEN)]).into_owned()
    };
    let mut detail = String::new();
    for (key, value) in fields.iter().take(MAX_FIELDS).map(|(key, value)| (short(key), value)) {
        let is_secret = [ACCESS_KEY, SIGNATURE, TOKEN, "secretKey", "password"].contains(&&*key);
        if !is_secret {
            _ = write!(detail, "{key}={} ", short(value));
        }
    }
    if body.starts_with(b"{") {
        // A change to the catalog may hold one, after its key.
        detail += short(body).split_inclusive("secretKey").next().unwrap_or_default();
    }
    detail.trim_end().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_refusals_is_counted_and_not_logged() {
        let (throttle, start) = (RefusalBudget::new(), Instant::now());
        assert_eq!((0..80).filter_map(|_| throttle.admit(start)).count(), 50);
        assert_eq!(throttle.admit(start + Duration::from_secs(2)), Some(30));
    }
}
