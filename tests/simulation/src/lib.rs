//! The product's rules of replication and election, run over a model of everything else.
//!
//! [`failover`] is controller mode and [`fixed`] is fixed roles. Both keep their records in a
//! [`log`] and their promises in a [`ledger`]. One seed decides all that happens in a run.

#[macro_use]
mod run;

mod failover;
mod fixed;
mod ledger;
mod log;

use std::{num::NonZero, ops::Range, thread};

pub use ledger::Violation;
use run::Run;
pub use run::{Bug, Tally};

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("seed {seed}, {scenario}: {violation}")]
pub struct Failure {
    pub seed: u64,
    pub scenario: &'static str,
    pub violation: Violation,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Outcome {
    pub tally: Tally,
    /// In the order of their seeds.
    pub failures: Vec<Failure>,
}

impl Outcome {
    fn merge(mut self, other: Self) -> Self {
        self.tally.merge(other.tally);
        self.failures.extend(other.failures);
        self.failures.sort_by_key(|failure| failure.seed);
        self
    }
}

/// Runs both scenarios. A trace goes to standard output.
pub fn simulate(seed: u64, bug: Option<Bug>, is_traced: bool) -> Outcome {
    let play = |scenario, play: fn(&mut Run) -> Result<(), Violation>| {
        let mut run = Run::new(seed, bug, is_traced);
        trace!(run, "=== {scenario}");
        let failure = play(&mut run).err().map(|violation| Failure { seed, scenario, violation });
        Outcome { tally: run.tally, failures: failure.into_iter().collect() }
    };
    play("fixed roles", fixed::play).merge(play("controller mode", failover::play))
}

/// Runs the seeds on all cores.
pub fn simulate_all(seeds: Range<u64>, bug: Option<Bug>) -> Outcome {
    let threads = thread::available_parallelism().map_or(1, NonZero::get);
    let share = |first| {
        let own = seeds.clone().skip(first).step_by(threads);
        own.map(|seed| simulate(seed, bug, false)).fold(Outcome::default(), Outcome::merge)
    };
    thread::scope(|scope| {
        let workers: Vec<_> = (0..threads).map(|it| scope.spawn(move || share(it))).collect();
        let outcomes = workers.into_iter().map(|it| it.join().expect("a run panicked"));
        outcomes.fold(Outcome::default(), Outcome::merge)
    })
}
