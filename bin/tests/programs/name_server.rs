//! `mqnamesrv` and `mqadmin` as processes.

use std::{
    fs,
    io::{BufRead, BufReader},
    process::{Child, Command, Output, Stdio},
};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

fn mqnamesrv(folder: &TempDir, config: &str) -> Command {
    let file = folder.path().join("namesrv.properties");
    let base = "bindAddress=127.0.0.1\nlistenPort=0\nkvConfigPath=kv.json\n";
    fs::write(&file, [base, config].concat()).expect("a config file");
    let mut command = Command::new(env!("CARGO_BIN_EXE_mqnamesrv"));
    command.current_dir(folder).env_remove("ROCKETMQ_HOME").arg("-c").arg(file);
    command
}

struct Running {
    child: Child,
    address: String,
}

impl Running {
    fn start(folder: &TempDir) -> Self {
        let mut child = mqnamesrv(folder, "").stdout(Stdio::piped()).spawn().expect("a process");
        let mut line = String::new();
        BufReader::new(child.stdout.take().expect("a pipe")).read_line(&mut line).expect("a line");
        let address = line.split_whitespace().last().unwrap_or_default().into();
        let running = Self { child, address };
        assert!(line.contains("boot success"), "{line:?}");
        running
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

fn mqadmin(name_servers: &str, args: &str) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_mqadmin"));
    command.env("NAMESRV_ADDR", name_servers).args(args.split(' ')).output().expect("a process")
}

/// What a program that must have failed said.
fn complaint(output: Output) -> String {
    assert!(!output.status.success());
    String::from_utf8_lossy(&output.stderr).into_owned()
}

#[test]
fn either_signal_stops_the_name_server_cleanly() {
    for signal in [Signal::TERM, Signal::INT] {
        let folder = TempDir::new().unwrap();
        let mut server = Running::start(&folder);
        kill_process(Pid::from_child(&server.child), signal).unwrap();
        assert!(server.child.wait().unwrap().success());
    }
}

#[test]
fn config_is_printed_with_plain_warnings_and_an_unkept_promise_is_an_error() {
    let folder = TempDir::new().unwrap();
    let printed = mqnamesrv(&folder, "orderMesageEnable=true\n").arg("-p").output().unwrap();
    let [config, log] =
        [printed.stdout, printed.stderr].map(|text| String::from_utf8(text).unwrap());
    let program = fs::canonicalize(env!("CARGO_BIN_EXE_mqnamesrv")).unwrap();
    let home = program.ancestors().nth(2).unwrap().display();
    assert!(config.contains(&format!("rocketmqHome={home}\n")), "{config}");
    assert!(log.contains("orderMessageEnable") && !log.contains('\x1b'), "{log}");

    let refused = mqnamesrv(&folder, "aclEnable=true\n").output().unwrap();
    assert!(complaint(refused).contains("aclEnable"));
}

#[test]
fn a_change_reaches_every_live_name_server_and_names_the_dead_one() {
    let folders = [(); 3].map(|()| TempDir::new().unwrap());
    let [first, dead, last] = folders.each_ref().map(Running::start);
    let all = format!("{};{};{};", first.address, dead.address, last.address);
    let dead_address = dead.address.clone();
    drop(dead);

    let said = complaint(mqadmin(&all, "updateKvConfig -s space -k key -v -1"));
    assert!(said.contains(&dead_address), "{said}");
    for folder in [&folders[0], &folders[2]] {
        let file = fs::read_to_string(folder.path().join("kv.json")).unwrap();
        assert_eq!(file, r#"{"configTable":{"space":{"key":"-1"}}}"#);
    }
    let overridden = mqadmin(&dead_address, &format!("clusterlist -n {}", last.address));
    assert!(overridden.status.success() && overridden.stdout.starts_with(b"#Cluster Name"));
}

#[test]
fn mqadmin_fails_with_a_cause() {
    let folder = TempDir::new().unwrap();
    let server = Running::start(&folder);
    for (args, cause) in [
        ("topicRoute -t absent\x1b[2J", r"for the topic: absent\u{1b}[2J"),
        ("sendMessage -t absent -p x", "for the topic: absent"),
        ("updateTopic -t t -c absent", "no cluster \"absent\""),
        ("updateTopic -t a.b -c c", "may hold only"),
        ("updateTopic -t t", "--brokerAddr"),
        ("wipeWritePerm -b absent", "no broker \"absent\""),
        ("consumerProgress -g absent", "no progress"),
        ("consumerProgress -s true", "not supported"),
    ] {
        let said = complaint(mqadmin(&server.address, args));
        assert!(said.contains(cause), "{args}: {said}");
    }
    assert!(complaint(mqadmin("", "topicList")).contains("NAMESRV_ADDR"));
}
