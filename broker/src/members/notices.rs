//! When to tell a group that its members have changed.
//!
//! Each notice makes every member rebalance, so a rolling deploy of n members would cost n²
//! rebalances. A notice therefore waits for a moment of quiet, but not for long.

use std::{collections::BTreeMap, time::Duration};

use apogee_common::GroupName;
use tokio::time::Instant;

const QUIET: Duration = Duration::from_millis(100);
const LONGEST_WAIT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Notices(BTreeMap<GroupName, Burst>);

struct Burst {
    first: Instant,
    last: Instant,
}

impl Burst {
    fn due(&self) -> Instant {
        (self.last + QUIET).min(self.first + LONGEST_WAIT)
    }
}

impl Notices {
    pub fn changed(&mut self, group: GroupName, now: Instant) {
        self.0.entry(group).or_insert(Burst { first: now, last: now }).last = now;
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.0.values().map(Burst::due).min()
    }

    pub fn take_due(&mut self, now: Instant) -> Vec<GroupName> {
        self.0.extract_if(.., |_, burst| burst.due() <= now).map(|(group, _)| group).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_gives_one_notice_a_second_and_one_at_its_end() {
        let (start, mut notices) = (Instant::now(), Notices::default());
        let mut sent_at = Vec::new();
        for millis in (0..3000).step_by(10) {
            let now = start + Duration::from_millis(millis);
            if millis <= 1500 {
                notices.changed("g".parse().unwrap(), now);
            }
            sent_at.extend(notices.take_due(now).iter().map(|_| millis));
        }
        assert_eq!((sent_at, notices.next_due()), (vec![1000, 1600], None));
    }
}
