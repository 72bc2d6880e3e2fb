use std::{env, net::Ipv4Addr, path::PathBuf, process::ExitCode, time::Duration};

use apogee::{Outcome, Setup, StopSignals};
use apogee_admin::operations::Admin;
use apogee_broker::{Broker, OpenError, StartError, config::BrokerConfig};
use apogee_console::{Console, ConsoleConfig};
use apogee_controller::{Controller, ControllerConfig, Node, StoreError};
use apogee_monitor::{MetricsConfig, Monitor};
use apogee_namesrv::{NameServer, NameServerConfig};
use apogee_remoting::Dialer;
use clap::Parser;
use tokio::time::timeout;

const ELECTION_PATIENCE: Duration = Duration::from_secs(10);
const CALL_LIMIT: Duration = Duration::from_secs(5);
const BROKER_PORT: u16 = 10911;
const GRPC_PORT: u16 = 8081;

/// Runs a name server, a controller, a broker and the web console in one process, on loopback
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
    #[arg(long, value_name = "PORT", default_value_t = BROKER_PORT)]
    broker_port: u16,
    /// The controller's port; 0 takes any free one [default: the name server's plus 2]
    #[arg(long, value_name = "PORT")]
    controller_port: Option<u16>,
    /// The port for gRPC SDKs; 0 takes any free one [default: 8081, or any free one with another
    /// --broker-port]
    #[arg(long, value_name = "PORT")]
    grpc_port: Option<u16>,
    /// The web console's port; 0 takes any free one [default: 8080, or any free one if that is in
    /// use or with another --broker-port]
    #[arg(long, value_name = "PORT")]
    console_port: Option<u16>,
}

fn main() -> ExitCode {
    apogee::exit(run(Args::parse()))
}

fn run(args: Args) -> Outcome {
    let setup = Setup::read(None)?;
    let (tls, metrics) = (setup.tls.clone(), setup.start_logging("apogee")?);
    let loopback = Ipv4Addr::LOCALHOST;
    let name_server = NameServerConfig {
        bind_address: loopback.into(),
        listen_port: args.namesrv_port,
        kv_config_path: args.data.join("namesrv/kvConfig.json"),
        tls: tls.clone(),
        ..NameServerConfig::default()
    };
    let beside = if args.namesrv_port == 0 { 0 } else { args.namesrv_port.wrapping_add(2) };
    let address = format!("{loopback}:{}", args.controller_port.unwrap_or(beside));
    let controller = ControllerConfig {
        bind_address: loopback.into(),
        peers: vec![Node { name: "n0".into(), address }],
        store_path: args.data.join("controller"),
        // There is no better copy than the only one.
        allows_unclean: true,
        tls: tls.clone(),
        ..ControllerConfig::default()
    };
    // Whoever moves the broker may run a second one, which must not fail over this port.
    let usual_grpc_port = if args.broker_port == BROKER_PORT { GRPC_PORT } else { 0 };
    let broker = BrokerConfig {
        grpc_server_port: Some(args.grpc_port.unwrap_or(usual_grpc_port)),
        enable_controller_mode: true,
        broker_name: "broker-a".into(),
        broker_ip1: loopback.to_string(),
        bind_address: loopback.into(),
        listen_port: args.broker_port,
        store_path_root_dir: args.data.join("store"),
        // This is someone's workstation: take little of its disk, and work however full it is.
        mapped_file_size_commit_log: 128 << 20,
        disk_space_warning_level_ratio: 100,
        tls,
        ..BrokerConfig::default()
    };
    let runtime = apogee::broker_runtime(broker.server_selector_threads)?;
    runtime.block_on(serve(name_server, controller, broker, metrics, &args))
}

async fn serve(
    name_server: NameServerConfig,
    controller: ControllerConfig,
    broker: BrokerConfig,
    metrics: MetricsConfig,
    args: &Args,
) -> Outcome {
    let data = &args.data;
    let mut stop = StopSignals::listen()?;
    let monitor = Monitor::start(metrics, broker.bind_address).await?;
    let name_server = NameServer::start(name_server).await.map_err(|error| match error {
        apogee_namesrv::StartError::Listen(_) => {
            format!("{error}; stop what uses it, or set --namesrv-port")
        }
        _ => error.to_string(),
    })?;
    let in_use = || format!("another broker is using {}; stop it, or set --data", data.display());
    let controller = Controller::start(controller).await.map_err(|error| match error {
        apogee_controller::StartError::Listen(_) => {
            format!("{error}; stop what uses it, or set --controller-port")
        }
        apogee_controller::StartError::Store(StoreError::Locked(_)) => in_use(),
        _ => error.to_string(),
    })?;
    let address = name_server.address();
    let broker = BrokerConfig {
        namesrv_addr: vec![address.to_string()],
        controller_addr: vec![controller.address().to_string()],
        ..broker
    };
    let dialer = Dialer::default().with_tls(&broker.tls)?;
    let (ip, grpc_port) = (broker.bind_address, broker.grpc_server_port);
    let broker = Broker::start(broker).await.map_err(|error| match error {
        StartError::Listen(ref on) if Some(on.address.port()) == grpc_port => {
            format!("{error}; stop what uses it, or set --grpc-port")
        }
        StartError::Listen(_) => format!("{error}; stop what uses it, or set --broker-port"),
        StartError::Open(OpenError::Locked(_)) => in_use(),
        _ => error.to_string(),
    })?;
    monitor.watch([name_server.probe(), controller.probe(), broker.probe()]);
    if timeout(ELECTION_PATIENCE, broker.became_master()).await.is_err() {
        tracing::warn!("the broker has not been made master, so it takes no messages yet");
    }
    let admin = Admin::new(vec![address.to_string()], CALL_LIMIT).with_dialer(dialer);
    let console = start_console(args, &admin)?;
    apogee::announce(format_args!(
        "Apogee is running.\n\
         \n  name server  {address}    <- point RocketMQ clients here\
         \n  broker       {}\
         \n  controller   {}\
         \n  gRPC         {ip}:{}    <- and 5.x gRPC SDKs here\
         \n  console      {}\
         \n  data         {}\n\
         \nTry this in another terminal:\n\
         \n  {} sendMessage -n {address} -t hello -p 'Hello, Apogee'\n",
        broker.address(),
        controller.address(),
        broker.grpc_port().unwrap_or_default(),
        console.url(),
        data.display(),
        mqadmin(),
    ))?;
    let signal = async {
        tokio::select! {
            () = stop.received() => {}
            failure = controller.failed() => {
                tracing::error!("{failure}; the broker goes on without it");
                stop.received().await;
            }
        }
    };
    let stopped = broker.run_until(signal).await;
    controller.stop().await;
    name_server.stop().await;
    Ok(stopped?)
}

/// Much else on a workstation takes 8080, which must not keep the broker from starting.
fn start_console(args: &Args, admin: &Admin) -> Result<Console, String> {
    let on = |port| {
        let mut config = ConsoleConfig::default();
        config.address.set_port(port);
        Console::start(config, admin)
    };
    let started = match args.console_port {
        Some(port) => on(port),
        None if args.broker_port != BROKER_PORT => on(0),
        None => Console::start(ConsoleConfig::default(), admin).or_else(|error| {
            tracing::warn!("{error}; the console takes another port");
            on(0)
        }),
    };
    started.map_err(|error| format!("{error}; stop what uses it, or set --console-port"))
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
