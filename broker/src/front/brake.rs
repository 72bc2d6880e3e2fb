//! Slowing a connection that floods its rate limit. To refuse sends as fast as they come would take
//! the time of other tenants.

use std::{
    ops::RangeInclusive,
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use tokio::time::{Sleep, sleep};

/// In one turn. Others wait for no longer than these take.
const MAX_REFUSALS: u32 = 8;
/// It varies, so that a client's connections do not all come back at once.
const PAUSE_MILLIS: RangeInclusive<u64> = 5..=25;

#[derive(Default)]
pub struct Brake {
    refusals: u32,
    /// Until it ends, nothing is read.
    pause: Option<Pin<Box<Sleep>>>,
}

impl Brake {
    /// For a send that was over its rate.
    pub fn refused(&mut self) {
        self.refusals += 1;
        self.pause.get_or_insert_with(|| {
            Box::pin(sleep(Duration::from_millis(fastrand::u64(PAUSE_MILLIS))))
        });
    }

    #[inline]
    pub fn ends_the_turn(&self) -> bool {
        self.refusals >= MAX_REFUSALS
    }

    #[inline]
    pub fn poll_released(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if let Some(pause) = &mut self.pause {
            ready!(pause.as_mut().poll(cx));
            *self = Self::default();
        }
        Poll::Ready(())
    }
}
