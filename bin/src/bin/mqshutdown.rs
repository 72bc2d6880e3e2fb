use std::{
    io::{self, Write},
    process::ExitCode,
    thread,
    time::{Duration, Instant},
};

use apogee::{
    installation::{Installation, Process},
    say,
};
use clap::Parser;

/// Stops this installation's servers of one role, and waits until they have ended
#[derive(Parser)]
#[command(name = "mqshutdown", version)]
#[command(after_help = "Exit status: 0 stopped, 1 none was running, 2 bad usage, 3 not stopped")]
struct Args {
    #[arg(value_parser = ["broker", "namesrv", "controller"])]
    role: String,
    /// How long to wait. A server that takes longer is not killed
    #[arg(long, value_name = "SECONDS", default_value_t = 120)]
    timeout: u64,
}

#[derive(Debug, thiserror::Error)]
enum NotStopped {
    #[error("{0} belongs to another user; run this as that user, or as root")]
    Hidden(String),
    #[error("cannot signal {0}: {1}")]
    Signal(String, io::Error),
    #[error("{0} was asked to stop, but is still running after {1} s; see its log")]
    Slow(String, u64),
    #[error(transparent)]
    Io(#[from] io::Error),
}

fn main() -> ExitCode {
    run(&Args::parse()).unwrap_or_else(|error| {
        _ = writeln!(io::stderr(), "error: {error}");
        ExitCode::from(3)
    })
}

// Scripts written for RocketMQ look for the words that this prints.
fn run(args: &Args) -> Result<ExitCode, NotStopped> {
    let program = format!("mq{}", args.role);
    let name = |process: &Process| format!("{program}({})", process.pid);
    let installation = Installation::of_this_program()?;
    let found = installation.find(&program)?;
    if found.ours.is_empty() {
        // systemd runs `ExecStop` after a server has ended by itself, too.
        let is_unit = installation.invocation.is_some();
        if let Some(hidden) = found.hidden.first().filter(|_| !is_unit) {
            return Err(NotStopped::Hidden(name(hidden)));
        }
        let home = installation.home.display();
        say(format_args!("No {program} running.\nLooked for one whose home is {home}\n"))?;
        return Ok(if is_unit { ExitCode::SUCCESS } else { ExitCode::FAILURE });
    }
    for process in &found.ours {
        say(format_args!("The {} is running...\n", name(process)))?;
        process.terminate().map_err(|error| NotStopped::Signal(name(process), error))?;
        say(format_args!("Send shutdown request to {} OK\n", name(process)))?;
    }
    let start = Instant::now();
    for process in &found.ours {
        while process.is_running() {
            if start.elapsed().as_secs() >= args.timeout {
                return Err(NotStopped::Slow(name(process), args.timeout));
            }
            thread::sleep(Duration::from_millis(20));
        }
        say(format_args!("The {} has stopped.\n", name(process)))?;
    }
    Ok(ExitCode::SUCCESS)
}
