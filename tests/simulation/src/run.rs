//! What every part of one run shares: chance, the clock, the counters and the ledger.

use std::{collections::BTreeMap, fmt};

use fastrand::Rng;

use crate::ledger::Ledger;

pub type Millis = u64;

/// A mistake in the simulated broker, to show that the checks would find it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Bug {
    /// A send is acknowledged before it is confirmed.
    AckEarly,
    /// A master stops counting a member before the controller agrees.
    DropEarly,
    /// A master counts a joiner only after the controller's reply.
    CountLate,
    /// A replica passes for in sync after a power cut under ASYNC_FLUSH.
    TrustPowerLoss,
}

/// How often each thing of note happened.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Tally(BTreeMap<&'static str, u64>);

impl Tally {
    pub fn get(&self, what: &str) -> u64 {
        self.0.get(what).copied().unwrap_or(0)
    }

    pub(crate) fn add(&mut self, what: &'static str, count: u64) {
        *self.0.entry(what).or_default() += count;
    }

    pub(crate) fn merge(&mut self, other: Self) {
        other.0.into_iter().for_each(|(what, count)| self.add(what, count));
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(what, count)| writeln!(f, "{count:>10} {what}"))
    }
}

pub struct Run {
    pub now: Millis,
    pub rng: Rng,
    pub bug: Option<Bug>,
    pub is_traced: bool,
    pub tally: Tally,
    pub ledger: Ledger,
}

macro_rules! trace {
    ($run:expr, $($text:tt)+) => {
        if $run.is_traced {
            println!("{:>6} {}", $run.now, format_args!($($text)+));
        }
    };
}

impl Run {
    pub fn new(seed: u64, bug: Option<Bug>, is_traced: bool) -> Self {
        let (tally, ledger) = Default::default();
        Self { now: 0, rng: Rng::with_seed(seed), bug, is_traced, tally, ledger }
    }

    pub fn chance(&mut self, percent: u32) -> bool {
        self.rng.u32(..100) < percent
    }

    pub fn pick<T: Copy>(&mut self, among: &[T]) -> T {
        among[self.below(among.len())]
    }

    /// The same on machines of any word size, as `Rng::usize` is not.
    pub fn below(&mut self, bound: usize) -> usize {
        self.rng.u32(..bound as u32) as usize
    }

    /// Counts and traces what happened at a node.
    pub fn note(&mut self, node: usize, what: &'static str) {
        trace!(self, "n{node} {what}");
        self.tally.add(what, 1);
    }
}
