//! Decides when a run ends, counts what it did, and shows both.

use std::fmt;
use std::time::{Duration, Instant};

use hdrhistogram::Histogram;
use indicatif::{HumanBytes, HumanCount, ProgressBar, ProgressStyle};
use serde::Serialize;

const REDRAW: Duration = Duration::from_millis(200);

/// A run ends at whichever of the two comes first.
#[derive(Debug, Clone, Copy)]
pub struct Limit {
    pub count: Option<u64>,
    pub duration: Option<Duration>,
}

impl Limit {
    pub fn is_set(self) -> bool {
        self.count.is_some() || self.duration.is_some()
    }

    pub fn or_count(self, count: u64) -> Self {
        if self.is_set() { self } else { Self { count: Some(count), ..self } }
    }
}

pub struct Tally {
    limit: Limit,
    started: Instant,
    asked: u64,
    messages: u64,
    body_bytes: u64,
    nanos: Histogram<u64>,
    progress: ProgressBar,
    drawn_at: Instant,
}

impl Tally {
    /// Starts the clock. Progress is drawn only if standard error is a terminal.
    pub fn start(limit: Limit) -> Self {
        let (progress, template) = match limit.count {
            Some(count) => (ProgressBar::new(count), "{wide_bar} {human_pos}/{human_len} {msg}"),
            None => (ProgressBar::no_length(), "{spinner} {elapsed} {human_pos} messages, {msg}"),
        };
        progress.set_style(ProgressStyle::with_template(template).expect("the template is valid"));
        Self::with_progress(limit, progress)
    }

    /// Starts the clock of a run that draws nothing and lasts until it is closed.
    pub fn in_background() -> Self {
        Self::with_progress(Limit { count: None, duration: None }, ProgressBar::hidden())
    }

    fn with_progress(limit: Limit, progress: ProgressBar) -> Self {
        let nanos = Histogram::new(3).expect("three digits are within its range");
        let started = Instant::now();
        let drawn_at = started;
        Self { limit, started, asked: 0, messages: 0, body_bytes: 0, nanos, progress, drawn_at }
    }

    /// How many of `wanted` more messages the run may ask for.
    pub fn allow(&mut self, wanted: u64, now: Instant) -> u64 {
        if self.limit.duration.is_some_and(|duration| now - self.started >= duration) {
            return 0;
        }
        let allowed = self.limit.count.map_or(wanted, |count| wanted.min(count - self.asked));
        self.asked += allowed;
        allowed
    }

    /// Takes back an allowance that was not used.
    pub fn give_back(&mut self, unused: u64) {
        self.asked -= unused;
    }

    /// Allows no more.
    pub fn close(&mut self) {
        self.limit.count = Some(self.asked);
    }

    pub fn messages(&self) -> u64 {
        self.messages
    }

    /// Counts one request's messages, and its latency.
    pub fn record(&mut self, messages: u64, body_bytes: usize, from: Instant, to: Instant) {
        // The histogram grows to hold any duration that a run can see.
        let _ = self.nanos.record((to - from).as_nanos() as u64);
        self.count(messages, body_bytes, to);
    }

    pub fn count(&mut self, messages: u64, body_bytes: usize, now: Instant) {
        self.messages += messages;
        self.body_bytes += body_bytes as u64;
        if now - self.drawn_at >= REDRAW {
            self.drawn_at = now;
            let rate = self.messages as f64 / (now - self.started).as_secs_f64();
            self.progress.set_message(format!("{} a second", HumanCount(rate as u64)));
            self.progress.set_position(self.messages);
        }
    }

    pub fn finish(self) -> Report {
        let seconds = self.started.elapsed().as_secs_f64();
        self.progress.finish_and_clear();
        let micros = |quantile| self.nanos.value_at_quantile(quantile) as f64 / 1e3;
        Report {
            messages: self.messages,
            body_bytes: self.body_bytes,
            seconds,
            messages_per_second: self.messages as f64 / seconds,
            latency_micros: Percentiles::from_quantiles(micros),
            drain: None,
        }
    }
}

/// What a run did. A latency is that of one send, one pull, one message's way to its consumer, or
/// the time from a message's pop to the reply to its ack.
#[derive(Debug, Serialize)]
pub struct Report {
    pub messages: u64,
    pub body_bytes: u64,
    pub seconds: f64,
    pub messages_per_second: f64,
    pub latency_micros: Percentiles,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drain: Option<Drain>,
}

/// From when the first timer was due until the last was seen in its queue.
#[derive(Debug, Serialize)]
pub struct Drain {
    pub seconds: f64,
    pub messages_per_second: f64,
    /// How many were seen there before that time, which flatters the rate.
    pub early: u64,
    /// The ordinary sends of that time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub alongside: Option<Box<Report>>,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Percentiles {
    pub min: f64,
    pub p50: f64,
    pub p90: f64,
    pub p99: f64,
    pub p999: f64,
    pub max: f64,
}

impl Percentiles {
    /// Exact, and unlike a histogram's they may be negative.
    pub fn of(mut values: Vec<f64>) -> Self {
        values.sort_by(f64::total_cmp);
        Self::from_quantiles(|quantile| {
            let rank = (quantile * values.len() as f64).ceil() as usize;
            values.get(rank.saturating_sub(1)).copied().unwrap_or_default()
        })
    }

    fn from_quantiles(value_at: impl Fn(f64) -> f64) -> Self {
        let [min, p50, p90, p99, p999, max] = [0.0, 0.5, 0.9, 0.99, 0.999, 1.0].map(value_at);
        Self { min, p50, p90, p99, p999, max }
    }
}

impl fmt::Display for Percentiles {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { min, p50, p90, p99, p999, max } = self;
        write!(f, "min {min:.0}  p50 {p50:.0}  p90 {p90:.0}  p99 {p99:.0}  ")?;
        write!(f, "p99.9 {p999:.0}  max {max:.0} µs")
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rate = HumanCount(self.messages_per_second as u64);
        let bytes = HumanBytes((self.body_bytes as f64 / self.seconds) as u64);
        writeln!(f, "messages  {} in {:.2} s", HumanCount(self.messages), self.seconds)?;
        writeln!(f, "rate      {rate} messages and {bytes} of bodies a second")?;
        write!(f, "latency   {}", self.latency_micros)?;
        let Some(drain) = &self.drain else { return Ok(()) };
        let rate = HumanCount(drain.messages_per_second as u64);
        write!(
            f,
            "\nfired     {rate} a second, within {:.2} s of the first due time",
            drain.seconds
        )?;
        if drain.early > 0 {
            write!(f, "; {} fired early", HumanCount(drain.early))?;
        }
        let Some(sends) = &drain.alongside else { return Ok(()) };
        let rate = HumanCount(sends.messages_per_second as u64);
        write!(f, "\nalongside {rate} sends a second, {}", sends.latency_micros)
    }
}
