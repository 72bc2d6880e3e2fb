//! What the programs share: logging, config, signals and the exit status.

use std::{
    env,
    fmt::Display,
    io::{self, IsTerminal, Write},
    path::Path,
    process::ExitCode,
};

use apogee_admin::commands::printable;
use apogee_common::config::{ConfigError, Settings};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{
    runtime::{self, Runtime},
    signal::unix::{Signal, SignalKind, signal},
};
use tracing::Level;

/// A `main` only prints its error, so any will do.
pub type Outcome = Result<(), Box<dyn std::error::Error>>;

/// Logs to standard error, from the level in `APOGEE_LOG` up.
pub fn start_logging() -> Outcome {
    let level = match env::var("APOGEE_LOG") {
        Ok(level) if !level.is_empty() => {
            level.parse().map_err(|error| format!("APOGEE_LOG: {error}"))?
        }
        _ => Level::INFO,
    };
    let colour = io::stderr().is_terminal() && env::var_os("NO_COLOR").is_none_or(|v| v.is_empty());
    let log = tracing_subscriber::fmt().with_writer(io::stderr).with_ansi(colour);
    // Reporting a failed write would panic on the same closed stream.
    log.log_internal_errors(false).with_target(false).with_max_level(level).init();
    Ok(())
}

/// The file's settings, with its warnings logged; or the defaults.
pub fn load_config<C: Settings>(file: Option<&Path>) -> Result<C, ConfigError> {
    let Some(file) = file else { return Ok(C::default()) };
    let (config, warnings) = C::load(file)?;
    warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    Ok(config)
}

/// The runtime for a broker with this many reactor threads.
pub fn broker_runtime(threads: usize) -> io::Result<Runtime> {
    // The usual soft limit of 1024 descriptors would cap the number of clients.
    let limit = getrlimit(Resource::Nofile);
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }) {
        tracing::warn!("cannot raise the limit on open files: {error}");
    }
    let mut runtime = runtime::Builder::new_multi_thread();
    runtime
        .worker_threads(threads)
        .max_blocking_threads(32)
        .thread_name("reactor")
        .enable_all()
        .build()
}

/// Writes to standard output. Unlike `print!`, it outlives a reader that has gone.
pub fn say(text: impl Display) -> io::Result<()> {
    match write!(io::stdout(), "{text}").and_then(|()| io::stdout().flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome,
    }
}

/// SIGTERM and SIGINT. Create it before saying that the server is ready, so that none is missed.
pub struct StopSignals([Signal; 2]);

impl StopSignals {
    pub fn listen() -> io::Result<Self> {
        Ok(Self([signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?]))
    }

    pub async fn received(&mut self) {
        let [terminate, interrupt] = &mut self.0;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        tracing::info!("stopping");
    }
}

/// Prints the error, if any, as one line on standard error.
pub fn exit(outcome: Outcome) -> ExitCode {
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    _ = writeln!(io::stderr(), "error: {}", printable(&error.to_string()));
    ExitCode::FAILURE
}
