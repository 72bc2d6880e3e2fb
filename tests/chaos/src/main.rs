//! Real processes under load, killed, paused and partitioned at random.
//!
//! - `sandbox`: the namespaces that keep a run apart from the machine.
//! - `network`, `processes`: the hosts, and what runs on them.
//! - `faults`: what can be done to them.
//! - `load`: the clients. `operator`: what the run asks of the cluster besides.
//! - `history`: what the clients saw, and the promises that it must keep.
//! - `run`: all of that in order. `summary`: its figures.

mod faults;
mod history;
mod load;
mod network;
mod operator;
mod processes;
mod run;
mod sandbox;
mod summary;

use std::{
    fs, io,
    path::PathBuf,
    process::{ExitCode, ExitStatus},
};

use clap::Parser;

const VIOLATIONS_SHOWN: usize = 20;

/// Runs 3 controllers and 3 replicas under load and faults, and checks what their clients saw.
#[derive(Parser)]
struct Options {
    /// How many faults to strike.
    #[arg(long, default_value_t = 100)]
    faults: usize,
    /// Decides the faults and their order [default: any]
    #[arg(long)]
    seed: Option<u64>,
    /// Strike only the faults whose name contains this.
    #[arg(long, default_value = "", hide_default_value = true, value_name = "TEXT")]
    only: String,
    /// The most sends per second, of all senders together.
    #[arg(long, default_value_t = 200, value_parser = clap::value_parser!(u32).range(1..))]
    rate: u32,
    /// A further line for the brokers' config, such as flushDiskType=SYNC_FLUSH.
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Where mqnamesrv, mqcontroller and mqbroker are [default: build them]
    #[arg(long)]
    bin_dir: Option<PathBuf>,
    /// Keep the logs and the data even if all is well.
    #[arg(long)]
    keep: bool,
}

/// Why a run could not go on.
#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("cannot run {0}: {1}")]
    Spawn(String, io::Error),
    #[error("{0} ended with {1}")]
    Failed(String, ExitStatus),
    #[error("{0} exited by itself, with {1}")]
    Exited(network::Host, ExitStatus),
    #[error("{0} panicked")]
    Panicked(network::Host),
    #[error("waited in vain for {0}")]
    Stalled(String),
    #[error("no fault has {0:?} in its name")]
    NoFault(String),
    #[error(transparent)]
    Io(#[from] io::Error),
}

fn main() -> ExitCode {
    let options = Options::parse();
    let outcome = if sandbox::is_inside() { play(&options) } else { sandbox::enter(&options) };
    match outcome {
        Ok(true) => return ExitCode::SUCCESS,
        Ok(false) => {}
        Err(error) => eprintln!("error: {error}"),
    }
    ExitCode::FAILURE
}

/// Returns whether all is well.
#[tokio::main(worker_threads = 1)]
async fn play(options: &Options) -> Result<bool, Error> {
    sandbox::end_with_the_caller();
    let seed = options.seed.unwrap_or_else(|| fastrand::u64(..1_000_000));
    let faults = faults::deal(seed, options.faults, &options.only)?;
    let folder = tempfile::Builder::new().prefix("apogee-chaos-").tempdir()?.keep();
    println!("seed {seed}; logs and data are in {}", folder.display());

    let violations = run::run(options, faults, &folder).await?;
    for violation in violations.iter().take(VIOLATIONS_SHOWN) {
        println!("{violation}");
    }
    println!("violations: {}", violations.len());
    if violations.is_empty() && !options.keep {
        fs::remove_dir_all(folder)?;
    } else {
        println!("logs and data are kept in {}", folder.display());
    }
    Ok(violations.is_empty())
}
