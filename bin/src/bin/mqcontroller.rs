use std::{path::PathBuf, process::ExitCode};

use apogee::{Outcome, Setup, StopSignals};
use apogee_common::config::{Changeable, Settings};
use apogee_controller::{Controller, ControllerConfig};
use apogee_monitor::Monitor;
use clap::Parser;

/// Runs one node of a controller, which elects the masters of broker groups
#[derive(Parser)]
#[command(name = "mqcontroller", version)]
struct Args {
    /// Java properties, or TOML if the name ends in .toml
    #[arg(short = 'c', long = "configFile", value_name = "FILE")]
    config: Option<PathBuf>,
    /// Print every key with its value, and exit
    #[arg(short = 'p', long = "printConfigItem")]
    print: bool,
}

fn main() -> ExitCode {
    apogee::exit(run(Args::parse()))
}

#[tokio::main(flavor = "current_thread")]
async fn run(args: Args) -> Outcome {
    let mut setup = Setup::read(args.config.as_deref())?;
    let config = ControllerConfig { tls: setup.tls.clone(), ..setup.settings()? };
    if args.print {
        return setup.print(&config.in_force()?.to_properties());
    }
    let metrics = setup.start_logging("controller")?;
    let mut stop = StopSignals::listen()?;
    let monitor = Monitor::start(metrics, config.bind_address).await?;
    let controller = Controller::start(config).await?;
    monitor.watch([controller.probe()]);
    // Scripts written for RocketMQ wait for these words.
    let address = controller.address();
    apogee::announce(format_args!("The Controller Server boot success. address {address}"))?;
    tokio::select! {
        () = stop.received() => {}
        failure = controller.failed() => return Err(failure.into()),
    }
    controller.stop().await;
    Ok(())
}
