//! Which processes `mqshutdown` stops. Each test has installations of its own.

use std::{fs, path::PathBuf, process::Command};

use rustix::process::Signal;
use tempfile::TempDir;

use crate::fixture::*;

struct Installation {
    home: TempDir,
    folder: Folder,
}

impl Installation {
    fn new() -> Self {
        let home = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let installation = Self { home, folder: Folder::new() };
        fs::create_dir(installation.program("")).unwrap();
        let built = PathBuf::from(env!("CARGO_BIN_EXE_mqshutdown"));
        for name in ["mqbroker", "mqnamesrv", "mqcontroller", "mqshutdown"] {
            fs::hard_link(built.with_file_name(name), installation.program(name)).unwrap();
        }
        installation
    }

    fn program(&self, name: &str) -> PathBuf {
        self.home.path().join("bin").join(name)
    }

    /// `usual`, run from this installation.
    fn server(&self, role: &str, usual: &Command) -> Command {
        let mut command = self.folder.run(self.program(&format!("mq{role}")).to_str().unwrap());
        command.args(usual.get_args());
        command
    }

    fn mqnamesrv(&self) -> Command {
        self.server("namesrv", &self.folder.mqnamesrv(""))
    }

    fn mqshutdown(&self, role: &str) -> Command {
        let mut command = self.folder.run(self.program("mqshutdown").to_str().unwrap());
        command.arg(role);
        command
    }
}

fn status(command: &mut Command) -> Option<i32> {
    Process::spawn(command).wait().code()
}

#[test]
fn it_returns_once_the_role_has_stopped_cleanly_and_leaves_the_other_roles() {
    let ours = Installation::new();
    let servers = ours.folder.servers("");
    let servers =
        servers.map(|(role, usual)| (role, Process::serve(&mut ours.server(role, &usual))));
    for (role, mut server) in servers {
        assert!(server.is_running());
        let said = printed(&mut ours.mqshutdown(role));
        assert!(said.contains(&format!("Send shutdown request to mq{role}(")), "{said}");
        assert!(!server.is_running() && server.wait().success());
        assert_eq!(status(&mut ours.mqshutdown(role)), Some(1));
    }
    assert!(!ours.folder.join("store/abort").exists());
    assert_eq!(status(&mut ours.mqshutdown("proxy")), Some(2));
}

#[test]
fn other_programs_and_other_homes_are_spared_but_a_replaced_program_is_found() {
    let (ours, theirs) = (Installation::new(), Installation::new());
    let mut spared = [
        Process::serve(theirs.mqnamesrv().env("ROCKETMQ_HOME", ours.home.path())),
        Process::serve(ours.mqnamesrv().env("ROCKETMQ_HOME", theirs.home.path())),
    ];
    let mut stopped = [
        Process::serve(&mut ours.mqnamesrv()),
        Process::serve(ours.mqnamesrv().env("ROCKETMQ_HOME", ours.program(".."))),
    ];
    fs::remove_file(ours.program("mqnamesrv")).unwrap();
    assert_eq!(status(&mut ours.mqshutdown("namesrv")), Some(0));
    assert!(!stopped.iter_mut().any(Process::is_running));
    assert!(spared.iter_mut().all(Process::is_running));
}

#[test]
fn as_exec_stop_it_stops_only_its_unit_and_succeeds_if_that_has_ended() {
    let ours = Installation::new();
    let [mut own, mut other] =
        ["1", "2"].map(|id| Process::serve(ours.mqnamesrv().env("INVOCATION_ID", id)));
    let mut exec_stop = ours.mqshutdown("namesrv");
    exec_stop.env("INVOCATION_ID", "1").env("SERVICE_RESULT", "success");
    for _ in 0..2 {
        assert_eq!(status(&mut exec_stop), Some(0));
        assert!(!own.is_running() && other.is_running());
    }
}

#[test]
fn a_server_that_does_not_stop_in_time_is_reported_and_not_killed() {
    let ours = Installation::new();
    let mut server = Process::serve(&mut ours.mqnamesrv());
    server.signal(Signal::STOP);
    assert_eq!(status(ours.mqshutdown("namesrv").args(["--timeout", "1"])), Some(3));
    assert!(server.stop(Signal::CONT).success());
}
