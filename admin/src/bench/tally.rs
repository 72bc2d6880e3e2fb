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

    /// Counts one request's messages.
    pub fn record(&mut self, messages: u64, body_bytes: usize, from: Instant, to: Instant) {
        self.messages += messages;
        self.body_bytes += body_bytes as u64;
        // The histogram grows to hold any duration that a run can see.
        let _ = self.nanos.record((to - from).as_nanos() as u64);
        if to - self.drawn_at >= REDRAW {
            self.drawn_at = to;
            let rate = self.messages as f64 / (to - self.started).as_secs_f64();
            self.progress.set_message(format!("{} a second", HumanCount(rate as u64)));
            self.progress.set_position(self.messages);
        }
    }

    pub fn finish(self) -> Report {
        let seconds = self.started.elapsed().as_secs_f64();
        self.progress.finish_and_clear();
        let micros = |quantile| self.nanos.value_at_quantile(quantile) as f64 / 1e3;
        let [p50, p90, p99, p999, max] = [0.5, 0.9, 0.99, 0.999, 1.0].map(micros);
        Report {
            messages: self.messages,
            body_bytes: self.body_bytes,
            seconds,
            messages_per_second: self.messages as f64 / seconds,
            latency_micros: Percentiles { p50, p90, p99, p999, max },
        }
    }
}

/// What a run did. A latency is that of one send, one pull, or one message's way to its consumer.
#[derive(Debug, Serialize)]
pub struct Report {
    pub messages: u64,
    pub body_bytes: u64,
    seconds: f64,
    messages_per_second: f64,
    latency_micros: Percentiles,
}

#[derive(Debug, Serialize)]
struct Percentiles {
    p50: f64,
    p90: f64,
    p99: f64,
    p999: f64,
    max: f64,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rate = HumanCount(self.messages_per_second as u64);
        let bytes = HumanBytes((self.body_bytes as f64 / self.seconds) as u64);
        let Percentiles { p50, p90, p99, p999, max } = self.latency_micros;
        writeln!(f, "messages  {} in {:.2} s", HumanCount(self.messages), self.seconds)?;
        writeln!(f, "rate      {rate} messages and {bytes} of bodies a second")?;
        write!(
            f,
            "latency   p50 {p50:.0}  p90 {p90:.0}  p99 {p99:.0}  p99.9 {p999:.0}  max {max:.0} µs"
        )
    }
}
