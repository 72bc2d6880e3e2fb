use std::{path::PathBuf, process::ExitCode};

use apogee::{Outcome, Setup, StopSignals};
use apogee_common::config::{Changeable, Settings};
use apogee_controller::{Controller, ControllerConfig};
use apogee_monitor::Monitor;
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
    let config = NameServerConfig { tls: setup.tls.clone(), ..setup.settings()? };
    let controller = config.enable_controller.then(|| setup.settings()).transpose()?;
    let controller = controller.map(|own| ControllerConfig { tls: setup.tls.clone(), ..own });
    if args.print {
        let own = config.in_force()?.to_properties();
        let others = controller.map(|config| config.in_force()).transpose()?;
        let others = others.map(|config| config.to_properties()).unwrap_or_default();
        let others = others.split_inclusive('\n').filter(|line| !own.contains(line));
        return setup.print(&format!("{own}{}", others.collect::<String>()));
    }
    let metrics = setup.start_logging("namesrv")?;
    let mut stop = StopSignals::listen()?;
    let monitor = Monitor::start(metrics, config.bind_address).await?;
    let server = NameServer::start(config).await?;
    let controller = match controller {
        Some(config) => Some(Controller::start(config).await?),
        None => None,
    };
    monitor.watch(controller.iter().map(Controller::probe).chain([server.probe()]));
    // Scripts written for RocketMQ wait for these words.
    let mut news = format!("The Name Server boot success. address {}", server.address());
    for (name, address) in server.listeners() {
        news += &format!(" {name} {address}");
    }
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
