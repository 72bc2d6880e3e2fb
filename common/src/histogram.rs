//! Durations, counted in fixed buckets.

use std::time::Duration;

/// For requests, flushes and replication. Reply 28 needs each bound from 1 ms on but 3 and 5.
const SHORT_MICROS: &[u64] = &[
    100, 250, 500, 1_000, 3_000, 5_000, 10_000, 50_000, 100_000, 200_000, 500_000, 1_000_000,
    2_000_000, 3_000_000, 4_000_000, 5_000_000, 10_000_000,
];
/// For the work of consumers.
const LONG_MICROS: &[u64] = &[
    10_000,
    50_000,
    100_000,
    500_000,
    1_000_000,
    5_000_000,
    10_000_000,
    30_000_000,
    60_000_000,
    300_000_000,
    1_800_000_000,
];

#[derive(Debug, Clone)]
pub struct Histogram {
    bounds: &'static [u64],
    /// One for each bound, and one for the rest.
    counts: Box<[u64]>,
    sum_nanos: u128,
}

impl Default for Histogram {
    /// From 0.1 ms to 10 s.
    fn default() -> Self {
        Self::new(SHORT_MICROS)
    }
}

impl Histogram {
    /// From 10 ms to half an hour.
    pub fn long() -> Self {
        Self::new(LONG_MICROS)
    }

    fn new(bounds: &'static [u64]) -> Self {
        Self { bounds, counts: vec![0; bounds.len() + 1].into(), sum_nanos: 0 }
    }

    #[inline]
    pub fn record(&mut self, duration: Duration, count: u64) {
        let nanos = duration.as_nanos();
        let below = self.bounds.iter().take_while(|&&bound| u128::from(bound * 1000) < nanos);
        self.counts[below.count()] += count;
        self.sum_nanos += nanos * u128::from(count);
    }

    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    pub fn sum(&self) -> Duration {
        Duration::from_nanos_u128(self.sum_nanos.min(Duration::MAX.as_nanos()))
    }

    /// The longest duration of each bucket, which the last does not have, and its own count.
    pub fn buckets(&self) -> impl Iterator<Item = (Option<Duration>, u64)> {
        let bounds = self.bounds.iter().map(|&micros| Some(Duration::from_micros(micros)));
        bounds.chain([None]).zip(self.counts.iter().copied())
    }

    /// What a `share` of the durations do not exceed, were they spread evenly in their bucket.
    pub fn quantile(&self, share: f64) -> Duration {
        let (mut rest, mut low) = (self.count() as f64 * share, Duration::ZERO);
        for (high, count) in self.buckets().map_while(|(high, count)| Some((high?, count as f64))) {
            if rest <= count {
                return low + (high - low).mul_f64(rest / count.max(1.0));
            }
            (rest, low) = (rest - count, high);
        }
        low
    }

    /// Adds one with the same bounds.
    pub fn merge(&mut self, other: &Self) {
        self.counts.iter_mut().zip(&other.counts).for_each(|(own, other)| *own += other);
        self.sum_nanos += other.sum_nanos;
    }

    /// What was recorded after `earlier`, which is a copy of this one.
    pub fn since(&self, earlier: &Self) -> Self {
        let counts = self.counts.iter().zip(&earlier.counts).map(|(own, old)| own - old).collect();
        Self { bounds: self.bounds, counts, sum_nanos: self.sum_nanos - earlier.sum_nanos }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bound_belongs_to_its_bucket_and_quantiles_lie_within_theirs() {
        let (mut histogram, millis) = (Histogram::default(), Duration::from_millis);
        assert_eq!(histogram.quantile(0.99), Duration::ZERO);
        histogram.record(millis(10), 90);
        let earlier = histogram.clone();
        histogram.record(millis(11), 8);
        histogram.record(millis(60_000), 2);
        let used: Vec<_> = histogram.buckets().filter(|&(_, count)| count > 0).collect();
        assert_eq!(used, [(Some(millis(10)), 90), (Some(millis(50)), 8), (None, 2)]);
        assert_eq!([0.94, 0.999].map(|it| histogram.quantile(it)), [30, 10_000].map(millis));
        let later = histogram.since(&earlier);
        assert_eq!((later.count(), later.sum()), (10, millis(120_088)));
    }
}
