use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

use apogee::{Outcome, StopSignals};
use apogee_common::config::{ConfigError, Settings};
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
    apogee::start_logging()?;
    let (config, controller) = load(args.config.as_deref())?;
    if args.print {
        let own = config.to_properties();
        let others = controller.map(|config| config.to_properties()).unwrap_or_default();
        let others = others.split_inclusive('\n').filter(|line| !own.contains(line));
        return Ok(apogee::say(format_args!("{own}{}", others.collect::<String>()))?);
    }
    let mut stop = StopSignals::listen()?;
    let server = NameServer::start(config).await?;
    let controller = match controller {
        Some(config) => Some(Controller::start(config).await?),
        None => None,
    };
    // Scripts written for RocketMQ wait for these words.
    apogee::say(format_args!("The Name Server boot success. address {}\n", server.address()))?;
    if let Some(controller) = controller {
        let address = controller.address();
        apogee::say(format_args!("The ControllerManager boot success. address {address}\n"))?;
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

/// Reads both roles' keys from one file, and warns of the lines that neither takes.
fn load(file: Option<&Path>) -> Result<(NameServerConfig, Option<ControllerConfig>), ConfigError> {
    let Some(file) = file else { return Ok(Default::default()) };
    let (config, warnings) = NameServerConfig::load(file)?;
    let controller = config.enable_controller.then(|| ControllerConfig::load(file)).transpose()?;
    let controller = controller.map(|(config, _)| config);
    let places = controller.iter().flat_map(|config| config.origins.values());
    let taken: Vec<_> = places.map(|place| format!("{place}: ")).collect();
    for warning in warnings.iter().map(ToString::to_string) {
        if !taken.iter().any(|place| warning.starts_with(place)) {
            tracing::warn!("{warning}");
        }
    }
    Ok((config, controller))
}
