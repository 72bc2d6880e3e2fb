use std::{
    env,
    path::PathBuf,
    process::{self, ExitCode},
};

use apogee::{Outcome, Setup, StopSignals};
use apogee_broker::{Broker, config::BrokerConfig};
use apogee_common::config::{Changeable, Settings};
use apogee_monitor::{MetricsConfig, Monitor};
use clap::Parser;

/// Runs a broker
#[derive(Parser)]
#[command(name = "mqbroker", version)]
struct Args {
    /// Java properties, or TOML if the name ends in .toml
    #[arg(short = 'c', long = "configFile", value_name = "FILE")]
    config: Option<PathBuf>,
    /// Name servers, as host:port;host:port [default: the key namesrvAddr, else NAMESRV_ADDR]
    #[arg(short = 'n', long = "namesrvAddr", value_name = "ADDRS")]
    name_servers: Option<String>,
    /// Print every key with its value, and exit
    #[arg(short = 'p', long = "printConfigItem")]
    print: bool,
}

fn main() -> ExitCode {
    apogee::exit(run(Args::parse()))
}

fn run(args: Args) -> Outcome {
    let mut setup = Setup::read(args.config.as_deref())?;
    let mut config = BrokerConfig { tls: setup.tls.clone(), ..setup.settings()? };
    let from_environment = env::var("NAMESRV_ADDR").ok().filter(|_| config.namesrv_addr.is_empty());
    let given = args.name_servers.map(|list| ("-n", list));
    if let Some((source, list)) = given.or(from_environment.map(|list| ("NAMESRV_ADDR", list))) {
        config.set("namesrvAddr", &list).map_err(|error| format!("{source}: {error}"))?;
    }
    if args.print {
        return setup.print(&config.in_force()?.to_properties());
    }
    let metrics = setup.start_logging("broker")?;
    apogee::broker_runtime(config.server_selector_threads)?.block_on(serve(config, metrics))
}

async fn serve(config: BrokerConfig, metrics: MetricsConfig) -> Outcome {
    let mut stop = StopSignals::listen()?;
    let (name, name_servers) =
        (config.broker_name.clone(), config.in_force()?.namesrv_addr.join(";"));
    let monitor = Monitor::start(metrics, config.bind_address).await?;
    let broker = tokio::select! {
        broker = Broker::start(config) => broker?,
        // A recovery or an adoption can take long, and may be cut off anywhere.
        () = stop.received() => process::exit(0),
    };
    monitor.watch([broker.probe()]);
    let name_servers = if name_servers.is_empty() { "not set" } else { &name_servers };
    // Scripts written for RocketMQ wait for these words.
    let address = broker.address();
    apogee::announce(format_args!(
        "The broker[{name}, {address}] boot success. name server is {name_servers}"
    ))?;
    Ok(broker.run_until(stop.received()).await?)
}
