use std::process::ExitCode;

use apogee_simulation::{Bug, simulate, simulate_all};
use clap::Parser;

const FAILURES_SHOWN: usize = 20;

/// Runs the rules of replication and election under seeded faults.
#[derive(Parser)]
struct Options {
    /// How many seeds to run.
    #[arg(long, default_value_t = 1000)]
    seeds: u64,
    /// The first of them.
    #[arg(long, default_value_t = 0)]
    from: u64,
    /// Replay this seed alone, with a trace.
    #[arg(long, conflicts_with_all = ["seeds", "from"])]
    seed: Option<u64>,
    /// Plant a bug in the simulated broker.
    #[arg(long)]
    bug: Option<Bug>,
}

fn main() -> ExitCode {
    let Options { seeds, from, seed, bug } = Options::parse();
    let outcome = match seed {
        Some(seed) => simulate(seed, bug, true),
        None => simulate_all(from..from.saturating_add(seeds), bug),
    };
    print!("{}", outcome.tally);
    for failure in outcome.failures.iter().take(FAILURES_SHOWN) {
        println!("{failure}");
    }
    println!("failures: {}", outcome.failures.len());
    if outcome.failures.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
