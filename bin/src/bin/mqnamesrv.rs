use std::{path::PathBuf, process::ExitCode};

use apogee::{Outcome, Setup, StopSignals};
use apogee_common::config::Settings;
use apogee_controller::{Controller, ControllerConfig};
use apogee_namesrv::{NameServer, NameServerConfig};
use clap::Parser;

/// Runs a name server, and with enableControllerInNamesrv=true a controller beside it
#[derive(Parser)]
#[command(name = "mqnamesrv", version)]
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

#[tokio::main(worker_threads = 2)]
async fn run(args: Args) -> Outcome {
    let mut setup = Setup::read(args.config.as_deref())?;
    let config: NameServerConfig = setup.settings()?;
    let controller: Option<ControllerConfig> =
        config.enable_controller.then(|| setup.settings()).transpose()?;
    if args.print {
        let own = config.to_properties();
        let others = controller.map(|config| config.to_properties()).unwrap_or_default();
        let others = others.split_inclusive('\n').filter(|line| !own.contains(line));
        return setup.print(&format!("{own}{}", others.collect::<String>()));
    }
    setup.start_logging("namesrv")?;
    let mut stop = StopSignals::listen()?;
    let server = NameServer::start(config).await?;
    let controller = match controller {
        Some(config) => Some(Controller::start(config).await?),
        None => None,
    };
    // Scripts written for RocketMQ wait for these words.
    let mut news = format!("The Name Server boot success. address {}", server.address());
    if let Some(address) = controller.as_ref().map(Controller::address) {
        news += &format!("\nThe ControllerManager boot success. address {address}");
    }
    apogee::announce(news)?;
    if let Some(controller) = controller {
        tokio::select! {
            () = stop.received() => controller.stop().await,
            failure = controller.failed() => {
                tracing::error!("{failure}; the name server goes on without it");
                stop.received().await;
            }
        }
    } else {
        stop.received().await;
    }
    server.stop().await;
    Ok(())
}
