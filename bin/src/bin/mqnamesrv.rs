use std::{path::PathBuf, process::ExitCode};

use apogee::{Outcome, StopSignals};
use apogee_common::config::Settings;
use apogee_namesrv::{NameServer, NameServerConfig};
use clap::Parser;

/// Runs a name server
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
    let config: NameServerConfig = apogee::load_config(args.config.as_deref())?;
    if args.print {
        return Ok(apogee::say(config.to_properties())?);
    }
    let mut stop = StopSignals::listen()?;
    let server = NameServer::start(config).await?;
    // Scripts written for RocketMQ wait for these words.
    apogee::say(format_args!("The Name Server boot success. address {}\n", server.address()))?;
    stop.received().await;
    server.stop().await;
    Ok(())
}
