//! Running the programs, and reading what they print.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus},
    thread,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Resource, Rlimit, Signal, kill_process, prlimit};
use tempfile::{NamedTempFile, TempDir};

/// Only a test that is failing waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Asks until `probe` has an answer.
#[track_caller]
pub fn eventually<T>(mut probe: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(answer) = probe() {
            return answer;
        }
        assert!(start.elapsed() < PATIENCE, "the condition never came true");
        thread::sleep(Duration::from_millis(5));
    }
}

#[track_caller]
pub fn until(mut condition: impl FnMut() -> bool) {
    eventually(|| condition().then_some(()));
}

/// A program that sees none of the test's environment.
fn program(path: &str) -> Command {
    let mut command = Command::new(path);
    command.env_clear();
    command
}

/// The working folder and the home of the programs that it starts.
pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn join(&self, path: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(path)
    }

    pub fn run(&self, path: &str) -> Command {
        let mut command = program(path);
        command.current_dir(&self.0).env("HOME", self.0.path());
        command
    }

    pub fn apogee(&self) -> Command {
        let mut command = self.run(env!("CARGO_BIN_EXE_apogee"));
        command.args(["--namesrv-port", "0", "--broker-port", "0"]);
        command
    }

    /// `keys` are `key=value`, separated by spaces.
    pub fn mqnamesrv(&self, keys: &str) -> Command {
        self.configured(env!("CARGO_BIN_EXE_mqnamesrv"), "kvConfigPath=kv.json", keys)
    }

    pub fn mqcontroller(&self, keys: &str) -> Command {
        self.configured(env!("CARGO_BIN_EXE_mqcontroller"), "", keys)
    }

    pub fn mqbroker(&self, keys: &str) -> Command {
        let usual = "brokerName=broker-a brokerIP1=127.0.0.1 mappedFileSizeCommitLog=1048576 \
                     diskSpaceWarningLevelRatio=100";
        self.configured(env!("CARGO_BIN_EXE_mqbroker"), usual, keys)
    }

    /// A server of each role, with these keys.
    pub fn servers(&self, keys: &str) -> [(&'static str, Command); 3] {
        let controller = format!("controllerDLegerPeers=n0-127.0.0.1:0 {keys}");
        [
            ("namesrv", self.mqnamesrv(keys)),
            ("controller", self.mqcontroller(&controller)),
            ("broker", self.mqbroker(keys)),
        ]
    }

    fn configured(&self, path: &str, usual: &str, own: &str) -> Command {
        let all = ["bindAddress=127.0.0.1 listenPort=0", usual, own];
        let pairs = all.iter().flat_map(|keys| keys.split_whitespace());
        let last: BTreeMap<_, _> = pairs.map(|pair| (pair.split('=').next(), pair)).collect();
        let file = self.join(Path::new(path).with_extension("conf").file_name().unwrap());
        fs::write(&file, Vec::from_iter(last.into_values()).join("\n")).unwrap();
        let mut command = self.run(path);
        command.arg("-c").arg(file);
        command
    }
}

/// It is killed when dropped.
pub struct Process {
    child: Child,
    output: NamedTempFile,
    log: NamedTempFile,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let [output, log] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        command.stdout(output.reopen().unwrap()).stderr(log.reopen().unwrap());
        Self { child: command.spawn().unwrap(), output, log }
    }

    /// Returns once the server says that it is ready.
    #[track_caller]
    pub fn serve(command: &mut Command) -> Self {
        let mut server = Self::spawn(command);
        until(|| {
            assert_eq!(server.child.try_wait().unwrap(), None, "{}", server.log());
            let output = server.output();
            output.ends_with('\n')
                && ["boot success", "sendMessage", "The console"]
                    .iter()
                    .any(|it| output.contains(it))
        });
        server
    }

    pub fn output(&self) -> String {
        fs::read_to_string(&self.output).unwrap()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    /// The first that a server printed: its own, or for `apogee` the name server's.
    pub fn address(&self) -> String {
        self.addresses().remove(0)
    }

    pub fn addresses(&self) -> Vec<String> {
        let output = self.output();
        let words = output.split([' ', ']', '\n']);
        words.filter(|word| word.starts_with("127.")).map(Into::into).collect()
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn limit_open_files(&self, limit: u64) {
        let limit = Rlimit { current: Some(limit), maximum: Some(limit) };
        prlimit(Some(Pid::from_child(&self.child)), Resource::Nofile, limit).unwrap();
    }

    #[track_caller]
    pub fn stop(&mut self, signal: Signal) -> ExitStatus {
        self.signal(signal);
        self.wait()
    }

    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        eventually(|| self.child.try_wait().unwrap())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

/// What a program prints, if it succeeds.
pub fn attempt(command: &mut Command) -> Result<String, String> {
    let mut process = Process::spawn(command);
    if process.wait().success() { Ok(process.output()) } else { Err(process.log()) }
}

#[track_caller]
pub fn printed(command: &mut Command) -> String {
    attempt(command).unwrap()
}

/// Checks that a program fails, without a panic, and gives this cause.
#[track_caller]
pub fn refused(command: &mut Command, cause: &str) {
    let said = attempt(command).expect_err(cause);
    assert!(said.contains("error: ") && said.contains(cause), "{said:?} lacks {cause:?}");
}

/// `mqadmin`, with these name servers in its environment. Arguments are separated by spaces.
pub struct Mqadmin(pub String);

impl Mqadmin {
    pub fn command(&self, args: &str) -> Command {
        let mut command = program(env!("CARGO_BIN_EXE_mqadmin"));
        command.env("NAMESRV_ADDR", &self.0).args(args.split(' '));
        command
    }

    /// The lines that it prints, with single spaces between columns.
    #[track_caller]
    pub fn lines(&self, args: &str) -> Vec<String> {
        squeezed(&printed(&mut self.command(args)))
    }

    /// Checks that it prints lines that start with each of `expected`, in this order.
    #[track_caller]
    pub fn shows(&self, args: &str, expected: &[&str]) {
        let lines = self.lines(args);
        assert_eq!(first_missing(&lines, expected), None, "in {lines:#?}");
    }

    /// Repeats it until it succeeds and [`shows`](Self::shows) them.
    #[track_caller]
    pub fn comes_to_show(&self, args: &str, expected: &[&str]) {
        let is_shown = |output: String| first_missing(&squeezed(&output), expected).is_none();
        until(|| attempt(&mut self.command(args)).is_ok_and(is_shown));
    }

    /// The bodies that `consumeMessage` prints with these flags.
    #[track_caller]
    pub fn consume(&self, flags: &str) -> Vec<String> {
        let lines = self.lines(&format!("consumeMessage {flags}"));
        lines.iter().filter_map(|line| Some(line.split_once("BODY: ")?.1.into())).collect()
    }

    #[track_caller]
    pub fn refuses(&self, args: &str, cause: &str) {
        refused(&mut self.command(args), cause);
    }

    /// The names of the brokers in a topic's route.
    pub fn holders(&self, topic: &str) -> Vec<String> {
        let table = attempt(&mut self.command(&format!("topicRoute -l -t {topic}")));
        let table = table.unwrap_or_default();
        let rows = table.lines().filter(|row| row.starts_with("DefaultCluster"));
        rows.map(|row| row.split_whitespace().nth(1).unwrap().into()).collect()
    }
}

fn squeezed(output: &str) -> Vec<String> {
    output.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" ")).collect()
}

fn first_missing<'a>(lines: &[String], starts: &[&'a str]) -> Option<&'a str> {
    let mut rest = lines.iter();
    starts.iter().copied().find(|start| !rest.any(|line| line.starts_with(start)))
}
