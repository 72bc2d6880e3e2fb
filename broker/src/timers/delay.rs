//! When a message is due, by its properties.

use std::time::Duration;

use apogee_common::Timestamp;

use crate::config::BrokerConfig;

pub const LEVEL: &[u8] = b"DELAY";
pub const DELAY_SECONDS: &[u8] = b"TIMER_DELAY_SEC";
pub const DELAY_MILLIS: &[u8] = b"TIMER_DELAY_MS";
pub const DELIVER_AT: &[u8] = b"TIMER_DELIVER_MS";
/// Marks a timer's delivered copy, so that its delay does not start over if a client sends it on.
pub const FIRED_AT: &[u8] = b"TIMER_OUT_MS";

/// All that bear on a delay.
pub const KEYS: [&[u8]; 5] = [LEVEL, FIRED_AT, DELAY_SECONDS, DELAY_MILLIS, DELIVER_AT];

#[derive(Debug, thiserror::Error)]
pub enum DelayError {
    #[error("the property {} must be a whole number", String::from_utf8_lossy(.0))]
    Number(&'static [u8]),
    #[error("the message is due in more than timerMaxDelaySec, which is {0}")]
    TooFar(u64),
}

#[derive(Clone)]
pub struct Delays {
    levels: Vec<Duration>,
    max: Duration,
}

impl Delays {
    pub fn new(config: &BrokerConfig) -> Self {
        Self { levels: config.message_delay_level.clone(), max: config.timer_max_delay }
    }

    /// In milliseconds. Levels count from 1, and one past the last is the last.
    pub fn level(&self, level: u64) -> u64 {
        let mut reached = self.levels.iter().take(level.try_into().unwrap_or(usize::MAX));
        reached.next_back().map_or(0, |delay| delay.as_millis() as u64)
    }

    /// By the values of [`KEYS`]. `None` if the message is to be delivered at once.
    pub fn due(
        &self,
        mut values: [Option<&[u8]>; 5],
        now: Timestamp,
    ) -> Result<Option<Timestamp>, DelayError> {
        if values[1].is_some() {
            values[2..4].fill(None);
        }
        let number = |n: usize| {
            let parse = |text| str::from_utf8(text).ok()?.parse::<i64>().ok();
            let number = values[n].map(|text| parse(text).ok_or(DelayError::Number(KEYS[n])));
            Ok(number.transpose()?.map(|number| number.max(0).cast_unsigned()))
        };
        let due = if let Some(level @ 1..) = number(0)? {
            return Ok(Some(after(now, self.level(level))));
        } else if let Some(seconds) = number(2)? {
            after(now, seconds.saturating_mul(1000))
        } else if let Some(millis) = number(3)? {
            after(now, millis)
        } else {
            Timestamp(number(4)?.unwrap_or(0))
        };
        self.check(due, now).map(|()| Some(due).filter(|&due| due > now))
    }

    pub fn check(&self, due: Timestamp, now: Timestamp) -> Result<(), DelayError> {
        let is_near = due <= after(now, self.max.as_millis() as u64);
        if is_near { Ok(()) } else { Err(DelayError::TooFar(self.max.as_secs())) }
    }
}

/// The end of a delay. `now` was rounded down, so a millisecond is added not to be early.
pub fn after(now: Timestamp, millis: u64) -> Timestamp {
    now + millis + u64::from(millis > 0)
}

#[cfg(test)]
mod tests {
    use apogee_common::properties::Properties;

    use super::*;

    #[test]
    fn properties_count_in_rocketmqs_order() {
        let delays = Delays::new(&BrokerConfig::default());
        let due = |text: &str| {
            let bytes = text.replace('=', "\x01").replace(' ', "\x02");
            let due = delays.due(Properties(bytes.as_bytes()).pick(KEYS), Timestamp(1000));
            due.map(|due| due.map(|due| due.0)).map_err(|error| error.to_string())
        };
        assert_eq!(due("TIMER_DELAY_SEC=9 DELAY=2"), Ok(Some(6001)));
        assert_eq!(due("DELAY=99"), Ok(Some(7_201_001)));
        assert_eq!(due("DELAY=0 TIMER_DELAY_MS=7 TIMER_DELAY_SEC=2"), Ok(Some(3001)));
        assert_eq!(due("TIMER_DELIVER_MS=5000 TIMER_DELAY_MS=7"), Ok(Some(1008)));
        assert_eq!(due("TIMER_DELIVER_MS=5000"), Ok(Some(5000)));
        for at_once in ["", "DELAY=-1", "TIMER_DELIVER_MS=1000", "TIMER_DELAY_MS=-5"] {
            assert_eq!(due(at_once), Ok(None), "{at_once}");
        }
        assert_eq!(due("TIMER_DELAY_SEC=9 TIMER_OUT_MS=1"), Ok(None));
        assert_eq!(due("TIMER_DELAY_SEC=9 TIMER_OUT_MS=1 TIMER_DELIVER_MS=5000"), Ok(Some(5000)));
        assert!(due("TIMER_DELAY_SEC=9223372036854775807").unwrap_err().contains("timerMax"));
        assert!(due("TIMER_DELAY_MS=1.5").unwrap_err().contains("TIMER_DELAY_MS"));
    }
}
