//! Numbers that must not mix: places in the log, places in a queue, and wall-clock time.

use std::{
    fmt,
    ops::{Add, Sub},
    time::{SystemTime, UNIX_EPOCH},
};

use serde::{Deserialize, Serialize};

macro_rules! position {
    ($(#[$doc:meta])* $name:ident($inner:ty)) => {
        $(#[$doc])*
        #[derive(
            Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
        )]
        pub struct $name(pub $inner);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }

        impl Add<$inner> for $name {
            type Output = Self;
            fn add(self, distance: $inner) -> Self {
                Self(self.0.saturating_add(distance))
            }
        }

        /// The distance from an earlier value; zero from a later one.
        impl Sub for $name {
            type Output = $inner;
            fn sub(self, earlier: Self) -> $inner {
                self.0.saturating_sub(earlier.0)
            }
        }
    };
}

position! {
    /// A byte position in the commit log, across all segments.
    LogOffset(u64)
}
position! {
    /// A message's ordinal within one queue.
    QueueOffset(u64)
}
position! {
    /// A queue's ordinal within its topic on one broker.
    QueueId(u32)
}
position! {
    /// Milliseconds since the Unix epoch.
    Timestamp(u64)
}

impl Timestamp {
    pub fn now() -> Self {
        Self(SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |d| d.as_millis() as u64))
    }
}
