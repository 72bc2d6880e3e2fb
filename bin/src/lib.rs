//! What the programs share: logging, config, signals and the exit status.

pub mod inspect;
pub mod installation;
mod logging;
mod setup;

use std::{
    fmt::Display,
    io::{self, Write},
    process::ExitCode,
};

use apogee_admin::commands::printable;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use sd_notify::NotifyState;
pub use setup::Setup;
use tokio::{
    runtime::{self, Runtime},
    signal::unix::{Signal, SignalKind, signal},
};

/// A `main` only prints its error, so any will do.
pub type Outcome = Result<(), Box<dyn std::error::Error>>;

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

/// Says that a server is ready: in its log's file, on standard output and to systemd.
pub fn announce(news: impl Display) -> io::Result<()> {
    let news = news.to_string();
    news.lines().for_each(logging::copy_news);
    say(format_args!("{news}\n"))?;
    notify(NotifyState::Ready);
    Ok(())
}

/// Does nothing unless systemd has set `NOTIFY_SOCKET`.
fn notify(state: NotifyState) {
    if let Err(error) = sd_notify::notify(&[state]) {
        tracing::warn!("cannot notify systemd at NOTIFY_SOCKET: {error}");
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
        notify(NotifyState::Stopping);
    }
}

/// Prints the error, if any, as one line on standard error.
pub fn exit(outcome: Outcome) -> ExitCode {
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    let error = error.to_string();
    logging::copy_failure(printable(&error));
    _ = writeln!(io::stderr(), "error: {}", printable(&error));
    ExitCode::FAILURE
}
