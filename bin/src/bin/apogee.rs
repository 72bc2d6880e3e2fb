use std::{
    env,
    net::Ipv4Addr,
    path::{Path, PathBuf},
    process::ExitCode,
};

use apogee::{Outcome, StopSignals};
use apogee_broker::{Broker, OpenError, StartError, config::BrokerConfig};
use apogee_namesrv::{NameServer, NameServerConfig};
use clap::Parser;

/// Runs a name server and a broker in one process, on loopback
#[derive(Parser)]
#[command(name = "apogee", version)]
struct Args {
    /// Where messages are kept
    #[arg(long, value_name = "DIR", default_value = "apogee-data")]
    data: PathBuf,
    /// The name server's port; 0 takes any free one
    #[arg(long, value_name = "PORT", default_value_t = 9876)]
    namesrv_port: u16,
    /// The broker's port; 0 takes any free one
    #[arg(long, value_name = "PORT", default_value_t = 10911)]
    broker_port: u16,
}

fn main() -> ExitCode {
    apogee::exit(run(Args::parse()))
}

fn run(args: Args) -> Outcome {
    apogee::start_logging()?;
    let loopback = Ipv4Addr::LOCALHOST;
    let name_server = NameServerConfig {
        bind_address: loopback.into(),
        listen_port: args.namesrv_port,
        kv_config_path: args.data.join("namesrv/kvConfig.json"),
        ..NameServerConfig::default()
    };
    let broker = BrokerConfig {
        broker_name: "broker-a".into(),
        broker_ip1: loopback.to_string(),
        bind_address: loopback.into(),
        listen_port: args.broker_port,
        store_path_root_dir: args.data.join("store"),
        // This is someone's workstation: take little of its disk, and work however full it is.
        mapped_file_size_commit_log: 128 << 20,
        disk_space_warning_level_ratio: 100,
        ..BrokerConfig::default()
    };
    apogee::broker_runtime(broker.server_selector_threads)?.block_on(serve(
        name_server,
        broker,
        &args.data,
    ))
}

async fn serve(name_server: NameServerConfig, broker: BrokerConfig, data: &Path) -> Outcome {
    let mut stop = StopSignals::listen()?;
    let name_server = NameServer::start(name_server).await.map_err(|error| match error {
        apogee_namesrv::StartError::Listen(_) => {
            format!("{error}; stop what uses it, or set --namesrv-port")
        }
        _ => error.to_string(),
    })?;
    let address = name_server.address();
    let broker = BrokerConfig { namesrv_addr: vec![address.to_string()], ..broker };
    let broker = Broker::start(broker).await.map_err(|error| match error {
        StartError::Listen(_) => format!("{error}; stop what uses it, or set --broker-port"),
        StartError::Open(OpenError::Locked(_)) => {
            format!("another broker is using {}; stop it, or set --data", data.display())
        }
        _ => error.to_string(),
    })?;
    apogee::say(format_args!(
        "Apogee is running.\n\
         \n  name server  {address}    <- point RocketMQ clients here\
         \n  broker       {}\
         \n  data         {}\n\
         \nTry this in another terminal:\n\
         \n  {} sendMessage -n {address} -t hello -p 'Hello, Apogee'\n\n",
        broker.address(),
        data.display(),
        mqadmin(),
    ))?;
    stop.received().await;
    let stopped = broker.stop().await;
    name_server.stop().await;
    Ok(stopped?)
}

/// How to run `mqadmin` here. `cargo run` builds only the program that it runs.
fn mqadmin() -> String {
    let beside = env::current_exe().map(|program| program.with_file_name("mqadmin"));
    match beside {
        _ if env::var_os("CARGO").is_some() => "cargo run --release --bin mqadmin --".into(),
        Ok(path) if path.exists() => path.display().to_string(),
        _ => "mqadmin".into(),
    }
}
