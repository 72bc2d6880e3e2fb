//! Rate limits. Each broker enforces its share of a limit, and shares follow demand.
//!
//! A bucket may go into debt, which whoever comes next waits out. So a message of any size passes.

use std::{
    collections::BTreeMap,
    mem,
    sync::Arc,
    time::{Duration, Instant},
};

use apogee_catalog::units::Rate;
use parking_lot::Mutex;
use smallvec::SmallVec;

/// What a quiet bucket saves up, in seconds.
const BURST: f64 = 0.2;
/// A send is refused behind more debt than this. Clients give it 3 s.
const MAX_DELAY: Duration = Duration::from_secs(1);
/// A consumer looks again within these, so that it neither spins nor misses a larger share.
const PAUSE_MILLIS: (u64, u64) = (10, 500);
/// The demand of a broker that ran out.
const HUNGRY: f64 = 1e30;
/// A broker with enough keeps this much more than it uses, and this part of an equal share.
const HEADROOM: f64 = 1.1;
const IDLE_SHARE: f64 = 0.05;
const UNITS: [&str; 2] = ["messages", "bytes"];

struct Bucket {
    limit: f64,
    share: f64,
    tokens: f64,
    used: f64,
    ran_out: bool,
    /// The last that was reported.
    demand: f64,
}

impl Bucket {
    fn new(limit: u64) -> Self {
        let limit = limit as f64;
        let tokens = (limit * BURST).max(1.0);
        Self { limit, share: limit, tokens, used: 0.0, ran_out: false, demand: 0.0 }
    }

    fn time_until(&self, tokens: f64) -> Duration {
        Duration::from_secs_f64(((tokens - self.tokens) / self.share).clamp(0.0, 3600.0))
    }
}

struct State {
    /// Of messages, and of bytes.
    buckets: [Option<Bucket>; 2],
    filled_at: Instant,
    reported_at: Instant,
    is_claimed: bool,
}

pub struct Limiter {
    pub name: String,
    pub rate: Rate,
    is_shared: bool,
    state: Mutex<State>,
}

impl Limiter {
    pub fn new(name: String, rate: Rate, is_shared: bool) -> Self {
        let (buckets, now) =
            ([rate.messages, rate.bytes].map(|it| it.map(Bucket::new)), Instant::now());
        let state = State { buckets, filled_at: now, reported_at: now, is_claimed: false }.into();
        Self { name, rate, is_shared, state }
    }

    /// Shows `visit` each bucket as it is at `now`, with the number of its unit.
    fn each(&self, now: Instant, mut visit: impl FnMut(usize, &mut Bucket)) {
        let state = &mut *self.state.lock();
        let elapsed = now.saturating_duration_since(state.filled_at);
        state.filled_at += elapsed;
        for (unit, bucket) in state.buckets.iter_mut().enumerate() {
            let Some(bucket) = bucket else { continue };
            let earned = bucket.share * elapsed.as_secs_f64();
            bucket.tokens = (bucket.tokens + earned).min((bucket.share * BURST).max(1.0));
            visit(unit, bucket);
        }
    }

    /// Has the next report ask for a share even if none was used.
    pub fn claim(&self) {
        self.state.lock().is_claimed = true;
    }

    pub fn report(&self, demands: &mut BTreeMap<String, f64>) {
        let (now, mut state) = (Instant::now(), self.state.lock());
        let seconds = (now - mem::replace(&mut state.reported_at, now)).as_secs_f64().max(0.1);
        let is_claimed = mem::take(&mut state.is_claimed);
        drop(state);
        self.each(now, |unit, bucket| {
            let (used, ran_out) = (mem::take(&mut bucket.used), mem::take(&mut bucket.ran_out));
            bucket.demand = if ran_out || bucket.tokens < 0.0 { HUNGRY } else { used / seconds };
            if self.is_shared && (is_claimed || bucket.demand > 0.0) {
                demands.insert(format!("{} in {}", self.name, UNITS[unit]), bucket.demand);
            }
        });
    }

    /// Once the news `is_stale`, only the number of rivals counts.
    pub fn share(&self, rivals: &BTreeMap<String, Vec<f64>>, is_stale: bool) {
        self.each(Instant::now(), |unit, bucket| {
            if let Some(rivals) = rivals.get(&format!("{} in {}", self.name, UNITS[unit])) {
                bucket.share = match is_stale {
                    true => bucket.limit / (rivals.len() + 1) as f64,
                    false => fair_share(bucket.limit, bucket.demand, rivals),
                };
            }
        });
    }
}

/// Those who want little get it, and the others divide the rest equally, as all do what is left.
fn fair_share(limit: f64, own: f64, rivals: &[f64]) -> f64 {
    let count = (rivals.len() + 1) as f64;
    let wanted = |demand: f64| (demand * HEADROOM).max(limit / count * IDLE_SHARE);
    let mut wants: Vec<_> = rivals.iter().copied().chain([own]).map(wanted).collect();
    wants.sort_by(f64::total_cmp);
    let mut left = limit;
    for (served, want) in wants.into_iter().enumerate() {
        let level = left / (count - served as f64);
        if want >= level {
            return wanted(own).min(level);
        }
        left -= want;
    }
    wanted(own) + left / count
}

/// How much a consumer may be given now. The first message may be larger.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Allowance {
    pub messages: usize,
    pub bytes: usize,
}

/// All that apply to one direction of one topic.
pub struct Limiters(pub SmallVec<[Arc<Limiter>; 2]>);

impl Limiters {
    /// Counts a send and returns how long its reply must wait, or else the limit that refuses it.
    pub fn admit(&self, messages: usize, bytes: usize, now: Instant) -> Result<Duration, &Limiter> {
        for limiter in &self.0 {
            let mut is_over = false;
            limiter.each(now, |_, bucket| is_over |= bucket.time_until(0.0) > MAX_DELAY);
            if is_over {
                return Err(limiter);
            }
        }
        Ok(self.charge(messages, bytes, now).min(MAX_DELAY))
    }

    /// Returns how long the debt will last.
    pub fn charge(&self, messages: usize, bytes: usize, now: Instant) -> Duration {
        let mut debt = Duration::ZERO;
        for limiter in &self.0 {
            limiter.each(now, |unit, bucket| {
                let cost = [messages, bytes][unit] as f64;
                (bucket.tokens, bucket.used) = (bucket.tokens - cost, bucket.used + cost);
                bucket.ran_out |= cost > 0.0 && bucket.tokens < 1.0;
                debt = debt.max(bucket.time_until(0.0));
            });
        }
        debt
    }

    /// Or else when to ask again. That varies, so that no queue is always the first.
    pub fn allowance(&self, now: Instant) -> Result<Allowance, Duration> {
        let (mut most, mut pause) = ([usize::MAX; 2], Duration::ZERO);
        for limiter in &self.0 {
            limiter.each(now, |unit, bucket| {
                most[unit] = most[unit].min(bucket.tokens as usize);
                pause = pause.max(bucket.time_until(1.0));
            });
        }
        let ([messages, bytes], (least, longest)) = (most, PAUSE_MILLIS);
        let millis = (pause.as_millis() as u64).clamp(least, longest) + fastrand::u64(1..=least);
        if most.contains(&0) {
            Err(Duration::from_millis(millis))
        } else {
            Ok(Allowance { messages, bytes })
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limiters(messages: Option<u64>, bytes: Option<u64>) -> (Limiters, Instant) {
        let limiter = Limiter::new("limit".into(), Rate { messages, bytes }, true);
        (Limiters([Arc::new(limiter)].into_iter().collect()), Instant::now())
    }

    #[test]
    fn a_flood_gets_the_rate_and_no_reply_waits_for_over_a_second() {
        for (limits, size) in [((Some(200), None), 1), ((Some(900), Some(200_000)), 1000)] {
            let (limiters, start) = limiters(limits.0, limits.1);
            let sends = (0..100_000).map(|n| start + Duration::from_millis(n));
            let delays: Vec<_> = sends.filter_map(|at| limiters.admit(1, size, at).ok()).collect();
            // 100 s, the burst, and the debt.
            assert!((20_238..=20_242).contains(&delays.len()), "{}", delays.len());
            assert_eq!((delays[0], delays.iter().max()), (Duration::ZERO, Some(&MAX_DELAY)));
        }
    }

    #[test]
    fn a_consumer_waits_out_a_message_that_was_too_large() {
        let (limiters, start) = limiters(None, Some(1000));
        assert_eq!(limiters.allowance(start), Ok(Allowance { messages: usize::MAX, bytes: 200 }));
        limiters.charge(1, 5200, start);
        assert!(limiters.allowance(start + Duration::from_millis(4990)).is_err());
        assert!(limiters.allowance(start + Duration::from_millis(5010)).is_ok());
    }

    #[test]
    fn the_shares_add_up_to_the_limit_and_follow_demand() {
        let shares = |demands: &[f64]| {
            let share = |n: usize| {
                fair_share(1000.0, demands[n], &[&demands[..n], &demands[n + 1..]].concat())
            };
            Vec::from_iter((0..demands.len()).map(|n| share(n).round() as u32))
        };
        assert_eq!(shares(&[0.0]), [1000]);
        assert_eq!(shares(&[0.0, 0.0]), [500, 500]);
        assert_eq!(shares(&[HUNGRY, 0.0]), [975, 25]);
        assert_eq!(shares(&[HUNGRY, 100.0, HUNGRY]), [445, 110, 445]);
        assert_eq!(shares(&[400.0, 200.0]), [610, 390]);
        assert_eq!(shares(&[900.0, 900.0]), [500, 500]);
    }
}
