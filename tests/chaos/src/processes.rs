//! The servers, each with a config, a log and a folder of data that are named after its host.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io,
    os::unix::process::ExitStatusExt,
    path::{Path, PathBuf},
    process::{Child, Stdio},
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process};
use tokio::time::{Instant, sleep};

use crate::{
    Error, Options,
    network::{CONTROLLERS, Host, Network},
    operator::{BROKER_NAME, PATIENCE},
    sandbox::{bin_dir, spawn},
};

const POLL: Duration = Duration::from_millis(10);

pub struct Processes {
    pub network: Network,
    programs: PathBuf,
    folder: PathBuf,
    running: BTreeMap<Host, Child>,
    ending: BTreeMap<Host, Child>,
}

impl Processes {
    pub async fn start_all(options: &Options, folder: &Path) -> Result<Self, Error> {
        let (network, programs) = (Network::build()?, bin_dir(options)?);
        let (running, ending) = Default::default();
        let mut all = Self { network, programs, folder: folder.into(), running, ending };
        for host in Host::servers() {
            fs::write(folder.join(format!("{host}.conf")), config(host, &options.set))?;
            all.start(host).await?;
        }
        Ok(all)
    }

    /// Returns once it has booted, and so knows what to do with a signal.
    pub async fn start(&mut self, host: Host) -> Result<(), Error> {
        let program = match host {
            Host::Controller(_) => "mqcontroller",
            Host::Replica(_) => "mqbroker",
            _ => "mqnamesrv",
        };
        let output = self.folder.join(format!("{host}.out"));
        let log = File::options().create(true).append(true).open(self.log_of(host))?;
        let mut command = self.network.command(host, self.programs.join(program));
        command.args(["-c", &format!("{host}.conf")]).current_dir(&self.folder);
        command.stdin(Stdio::null()).stdout(File::create(&output)?).stderr(log);
        self.running.insert(host, spawn(&mut command)?);
        let has_booted = |all: &mut Self| {
            all.check()?;
            Ok(fs::read_to_string(&output)?.contains("boot success").then_some(()))
        };
        self.until(format!("{host} to boot"), has_booted).await
    }

    pub fn signal(&self, host: Host, signal: Signal) -> io::Result<()> {
        let child = self.running.get(&host).ok_or(io::ErrorKind::NotFound)?;
        Ok(kill_process(Pid::from_child(child), signal)?)
    }

    /// Sends a signal that is to end it.
    pub fn end(&mut self, host: Host, signal: Signal) -> io::Result<()> {
        self.signal(host, signal)?;
        self.ending.extend(self.running.remove_entry(&host));
        Ok(())
    }

    /// Waits for that end, and checks how it came.
    pub async fn reap(&mut self, host: Host) -> Result<(), Error> {
        let Some(mut child) = self.ending.remove(&host) else { return Ok(()) };
        let status = self.until(format!("{host} to stop"), |_| Ok(child.try_wait()?)).await?;
        let is_due = status.success() || status.signal() == Some(Signal::KILL.as_raw());
        if is_due { Ok(()) } else { Err(Error::Failed(host.to_string(), status)) }
    }

    pub async fn stop_all(&mut self) -> Result<(), Error> {
        self.check()?;
        Host::servers().try_for_each(|host| self.end(host, Signal::TERM))?;
        for host in Host::servers() {
            self.reap(host).await?;
        }
        Ok(())
    }

    /// Fails if one has exited.
    pub fn check(&mut self) -> Result<(), Error> {
        for (&host, child) in &mut self.running {
            if let Some(status) = child.try_wait()? {
                return Err(Error::Exited(host, status));
            }
        }
        Ok(())
    }

    /// A panic in a task ends no process, so only the log tells.
    pub fn check_log(&self, host: Host) -> Result<(), Error> {
        let log = fs::read_to_string(self.log_of(host))?;
        if log.contains("panicked at") { Err(Error::Panicked(host)) } else { Ok(()) }
    }

    /// The first `len` bytes of a replica's CommitLog.
    pub fn commit_log(&self, host: Host, len: usize) -> io::Result<Vec<u8>> {
        let entries = fs::read_dir(self.folder.join(format!("{host}/commitlog")))?;
        let mut segments = entries.map(|it| Ok(it?.path())).collect::<io::Result<Vec<_>>>()?;
        // A folder there holds what was set aside.
        segments.retain(|path| path.is_file());
        segments.sort();
        let mut log = segments.iter().map(fs::read).collect::<io::Result<Vec<_>>>()?.concat();
        log.truncate(len);
        Ok(log)
    }

    fn log_of(&self, host: Host) -> PathBuf {
        self.folder.join(format!("{host}.log"))
    }

    async fn until<T>(
        &mut self,
        what: String,
        mut probe: impl FnMut(&mut Self) -> Result<Option<T>, Error>,
    ) -> Result<T, Error> {
        let start = Instant::now();
        while start.elapsed() < PATIENCE {
            match probe(self)? {
                Some(answer) => return Ok(answer),
                None => sleep(POLL).await,
            }
        }
        Err(Error::Stalled(what))
    }
}

/// No key here changes a period or a timeout. Segments are small, so that a run crosses many.
fn config(host: Host, further: &[String]) -> String {
    let controllers = CONTROLLERS.map(Host::address);
    let keys = match host {
        Host::Controller(n) => {
            let peers = controllers.iter().enumerate().map(|(n, at)| format!("n{n}-{at}"));
            let peers = Vec::from_iter(peers).join(";");
            format!(
                "controllerDLegerPeers={peers} controllerDLegerSelfId=n{n} \
                 controllerStorePath={host}"
            )
        }
        Host::Replica(_) => format!(
            "brokerName={BROKER_NAME} brokerIP1={} namesrvAddr={} storePathRootDir={host} \
             enableControllerMode=true controllerAddr={} slaveReadEnable=true \
             mappedFileSizeCommitLog=262144 diskSpaceWarningLevelRatio=100 {}",
            host.ip(),
            Host::NameServer.address(),
            controllers.join(";"),
            further.join(" "),
        ),
        _ => format!("kvConfigPath={host}/kv.json"),
    };
    keys.replace(' ', "\n")
}
