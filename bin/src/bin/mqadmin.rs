use std::{env, io, net::SocketAddr, process::ExitCode};

use apogee::{StopSignals, inspect::InspectStore};
use apogee_admin::{
    commands::{self, Command, Completions, Error, On, Output},
    operations::Admin,
};
use apogee_console::{Console, ConsoleConfig};
use clap::{CommandFactory, Parser};

/// Administers an Apogee or Apache RocketMQ cluster
#[derive(Parser)]
#[command(name = "mqadmin", version, rename_all = "camelCase")]
enum Tool {
    #[command(flatten)]
    OnCluster(Box<Command>),
    /// Serve the web console
    Console(On<ServeConsole>),
    /// Say what of a RocketMQ broker's directory carries over, or verify one of Apogee's
    InspectStore(On<InspectStore>),
    /// Print a script that completes commands and flags in a shell
    Completions(On<Completions>),
}

#[derive(clap::Args)]
struct ServeConsole {
    /// Where to listen. Without ACL, whoever reaches it has all rights
    #[arg(long, value_name = "IP:PORT", default_value_t = ConsoleConfig::default().address)]
    listen: SocketAddr,
    /// A name that browsers may call it by, besides localhost and IP addresses; may be repeated
    #[arg(long = "allowHost", value_name = "NAME")]
    hosts: Vec<String>,
}

impl ServeConsole {
    async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        admin.client().name_servers()?;
        let mut stop = StopSignals::listen()?;
        let config = ConsoleConfig { address: self.listen, hosts: self.hosts };
        let console = Console::start(config, admin).map_err(|error| {
            Error::Other(format!("{error}; stop what uses it, or set --listen").into())
        })?;
        if !self.listen.ip().is_loopback() {
            out.warn("other hosts can reach the console, in plain HTTP; without ACL they have all rights");
        }
        let url = console.url();
        out.show(&url, |out| out.line(format_args!("The console is at {url}")))?;
        stop.received().await;
        Ok(())
    }
}

fn main() -> ExitCode {
    let tool = commands::parse(env::args_os()).unwrap_or_else(|error| error.exit());
    match run(tool) {
        Err(usage @ Error::Usage(_)) => {
            apogee::exit(Err(usage.into()));
            // As for the faults that clap finds.
            ExitCode::from(2)
        }
        // As in `mqadmin topicList | head`.
        Err(Error::Print(error)) if error.kind() == io::ErrorKind::BrokenPipe => ExitCode::SUCCESS,
        outcome => apogee::exit(outcome.map_err(Into::into)),
    }
}

#[tokio::main(flavor = "current_thread")]
async fn run(tool: Tool) -> Result<(), Error> {
    let out = &mut io::stdout();
    match tool {
        Tool::OnCluster(command) => command.run(out).await,
        Tool::Console(on) => on.start(out, ServeConsole::run).await,
        Tool::InspectStore(on) => on.start(out, async |it, _, out| it.run(out)).await,
        Tool::Completions(on) => {
            on.start(out, async |it, _, out| it.print(Tool::command(), out)).await
        }
    }
}
