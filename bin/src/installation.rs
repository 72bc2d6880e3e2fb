//! Finds the running servers of this installation, through `/proc`.

use std::{
    env,
    ffi::{OsStr, OsString},
    fs, io,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
};

use apogee_common::config::rocketmq_home;
use rustix::process::{Pid, Signal, kill_process};

/// A process, told from a later one with its number by when it started.
pub struct Process {
    pub pid: Pid,
    started: String,
}

impl Process {
    /// `None` once it has ended, even if its parent has not yet noticed.
    fn running(pid: Pid) -> Option<Self> {
        let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
        let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
        let (state, threads, started) = (*fields.first()?, *fields.get(17)?, *fields.get(19)?);
        // Files stay locked until the last thread has gone.
        let has_ended = ["Z", "X"].contains(&state) && ["0", "1"].contains(&threads);
        (!has_ended).then(|| Self { pid, started: started.into() })
    }

    pub fn is_running(&self) -> bool {
        Self::running(self.pid).is_some_and(|now| now.started == self.started)
    }

    pub fn terminate(&self) -> io::Result<()> {
        match self.is_running().then(|| kill_process(self.pid, Signal::TERM)) {
            Some(Err(error)) if self.is_running() => Err(error.into()),
            _ => Ok(()),
        }
    }

    fn entry(&self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.pid).into()
    }

    /// What `path` means to the process, which may be in a container.
    fn resolve(&self, path: &Path) -> PathBuf {
        match path.strip_prefix("/") {
            Ok(path) => self.entry("root").join(path),
            Err(_) => self.entry("cwd").join(path),
        }
    }

    fn variable(&self, name: &str) -> io::Result<Option<OsString>> {
        let (all, prefix) = (fs::read(self.entry("environ"))?, format!("{name}="));
        let value = all.split(|&byte| byte == 0).find_map(|it| it.strip_prefix(prefix.as_bytes()));
        Ok(value.filter(|value| !value.is_empty()).map(|value| OsStr::from_bytes(value).into()))
    }
}

/// The programs in one folder, run with one `ROCKETMQ_HOME`.
pub struct Installation {
    programs: PathBuf,
    pub home: PathBuf,
    /// When this is a unit's `ExecStop`: the id that systemd gives to all processes of that unit.
    pub invocation: Option<OsString>,
}

#[derive(Default)]
pub struct Found {
    pub ours: Vec<Process>,
    /// Those with the right name that belong to another user.
    pub hidden: Vec<Process>,
}

impl Installation {
    pub fn of_this_program() -> io::Result<Self> {
        let mut programs = env::current_exe()?;
        programs.pop();
        let invocation = env::var_os("SERVICE_RESULT").and(env::var_os("INVOCATION_ID"));
        Ok(Self { programs, home: rocketmq_home(), invocation })
    }

    pub fn find(&self, program: &str) -> io::Result<Found> {
        let pids = fs::read_dir("/proc")?.flatten();
        let pids = pids.filter_map(|it| Pid::from_raw(it.file_name().to_str()?.parse().ok()?));
        let mut found = Found::default();
        for process in pids.filter_map(Process::running) {
            let is_named = || {
                fs::read_to_string(process.entry("comm")).is_ok_and(|it| it.trim_end() == program)
            };
            match self.owns(&process, program) {
                Ok(true) => found.ours.push(process),
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied && is_named() => {
                    found.hidden.push(process);
                }
                // An error is a kernel thread, or a process that has just ended.
                Ok(false) | Err(_) => {}
            }
        }
        Ok(found)
    }

    fn owns(&self, process: &Process, program: &str) -> io::Result<bool> {
        let file = fs::read_link(process.entry("exe"))?;
        let (Some(folder), Some(name)) = (file.parent(), file.file_name()) else {
            return Ok(false);
        };
        // An upgrade replaces the file under a running server.
        let is_program = name == program || name == format!("{program} (deleted)").as_str();
        if !is_program || !is_same_folder(&process.resolve(folder), &self.programs) {
            return Ok(false);
        }
        if self.invocation.is_some() {
            return Ok(process.variable("INVOCATION_ID")? == self.invocation);
        }
        let home = process.variable("ROCKETMQ_HOME")?.map_or(folder.join(".."), PathBuf::from);
        Ok((home.is_absolute() && home == self.home)
            || is_same_folder(&process.resolve(&home), &self.home))
    }
}

fn is_same_folder(a: &Path, b: &Path) -> bool {
    let identity = |path| fs::metadata(path).ok().map(|it| (it.dev(), it.ino()));
    identity(a).is_some_and(|a| Some(a) == identity(b))
}
