//! A network namespace for each host, on a bridge in ours.
//!
//! A link is cut by giving the sender a hardware address for the receiver that nobody has. Packets
//! then vanish without an error or a reset, and in that direction only.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    fmt,
    io::{Read, Write},
    process::{Child, Command, Stdio},
};

use crate::{Error, sandbox::spawn};

const NOBODY: &str = "02:00:00:00:00:ff";

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Host {
    /// This process.
    Clients,
    NameServer,
    Controller(u8),
    Replica(u8),
}

pub const CONTROLLERS: [Host; 3] = [Host::Controller(0), Host::Controller(1), Host::Controller(2)];
pub const REPLICAS: [Host; 3] = [Host::Replica(0), Host::Replica(1), Host::Replica(2)];

impl Host {
    pub fn servers() -> impl Iterator<Item = Self> {
        [Self::NameServer].into_iter().chain(CONTROLLERS).chain(REPLICAS)
    }

    pub fn at(address: &str) -> Option<Self> {
        Self::servers().find(|host| host.address() == address)
    }

    fn number(self) -> u8 {
        match self {
            Self::Clients => 1,
            Self::NameServer => 2,
            Self::Controller(n) => 10 + n,
            Self::Replica(n) => 20 + n,
        }
    }

    pub fn ip(self) -> String {
        format!("192.0.2.{}", self.number())
    }

    pub fn address(self) -> String {
        let port = match self {
            Self::Clients => 0,
            Self::NameServer => 9876,
            Self::Controller(_) => 9878,
            Self::Replica(_) => 10911,
        };
        format!("{}:{port}", self.ip())
    }

    fn mac(self) -> String {
        format!("02:00:00:00:00:{:02x}", self.number())
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Clients => f.write_str("clients"),
            Self::NameServer => f.write_str("namesrv"),
            Self::Controller(n) => write!(f, "controller-{n}"),
            Self::Replica(n) => write!(f, "replica-{n}"),
        }
    }
}

pub struct Network {
    /// An idle process in each namespace keeps it while its server is dead.
    keepers: BTreeMap<Host, Child>,
}

impl Network {
    pub fn build() -> Result<Self, Error> {
        let mut network = Self { keepers: BTreeMap::new() };
        let configure = |host: Host| {
            let (mac, ip) = (host.mac(), host.ip());
            format!("link set lo up\nlink set eth0 address {mac} up\naddr add {ip}/24 dev eth0\n")
        };
        network.ip(Host::Clients, "link add name eth0 type bridge\n")?;
        network.ip(Host::Clients, &configure(Host::Clients))?;
        for host in Host::servers() {
            let keeper = keeper()?;
            let pair =
                format!("link add name {host} type veth peer name eth0 netns {}", keeper.id());
            network.keepers.insert(host, keeper);
            network.ip(Host::Clients, &format!("{pair}\nlink set {host} master eth0 up\n"))?;
            network.ip(host, &configure(host))?;
        }
        Ok(network)
    }

    /// A program that is to run on a host.
    pub fn command(&self, host: Host, program: impl AsRef<OsStr>) -> Command {
        let Some(keeper) = self.keepers.get(&host) else { return Command::new(program) };
        let mut command = Command::new("nsenter");
        command.arg(format!("--net=/proc/{}/ns/net", keeper.id())).arg(program);
        command
    }

    /// Says whether what `from` sends to these hosts arrives.
    pub fn set_links(&self, from: Host, to: &[Host], arrives: bool) -> Result<(), Error> {
        let entry = |to: &Host| {
            let mac = if arrives { to.mac() } else { NOBODY.into() };
            format!("neigh replace {} lladdr {mac} nud permanent dev eth0\n", to.ip())
        };
        self.ip(from, &to.iter().map(entry).collect::<String>())
    }

    fn ip(&self, host: Host, script: &str) -> Result<(), Error> {
        let mut ip = spawn(self.command(host, "ip").args(["-batch", "-"]).stdin(Stdio::piped()))?;
        ip.stdin.iter().try_for_each(|mut input| input.write_all(script.as_bytes()))?;
        let status = ip.wait()?;
        if status.success() { Ok(()) } else { Err(Error::Failed(format!("ip on {host}"), status)) }
    }
}

/// Returns once it is in its namespace, which its echo proves.
fn keeper() -> Result<Child, Error> {
    let mut command = Command::new("unshare");
    let mut cat =
        spawn(command.args(["--net", "cat"]).stdin(Stdio::piped()).stdout(Stdio::piped()))?;
    cat.stdin.iter().try_for_each(|mut input| input.write_all(b"\n"))?;
    cat.stdout.iter_mut().try_for_each(|output| output.read_exact(&mut [0]))?;
    Ok(cat)
}
