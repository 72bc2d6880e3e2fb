//! Where the programs take their settings from, and what keeps them from starting.

use std::{
    collections::BTreeMap,
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Command,
};

use crate::fixture::*;

const MQBROKER: &str = env!("CARGO_BIN_EXE_mqbroker");
const MQNAMESRV: &str = env!("CARGO_BIN_EXE_mqnamesrv");

#[track_caller]
fn setting(command: &mut Command, key: &str) -> String {
    let config = printed(command.arg("-p"));
    config.lines().find_map(|line| line.strip_prefix(&format!("{key}="))).unwrap().into()
}

/// Every file under `folder`, with its bytes.
fn contents(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let read = |path: PathBuf| match path.is_dir() {
        true => contents(&path),
        false => [(path.clone(), fs::read(path).unwrap())].into(),
    };
    paths.flat_map(read).collect()
}

#[test]
fn name_servers_come_from_the_flag_then_the_file_then_the_environment() {
    let folder = Folder::new();
    let (environment, file, flag) = ("127.0.0.1:1", "127.0.0.1:2", "127.0.0.1:3;127.0.0.1:4");
    let mqbroker = |keys: &str| {
        let mut command = folder.mqbroker(keys);
        command.env("NAMESRV_ADDR", environment);
        command
    };
    let in_file = format!("namesrvAddr={file}");
    assert_eq!(setting(&mut mqbroker(""), "namesrvAddr"), environment);
    assert_eq!(setting(&mut mqbroker(&in_file), "namesrvAddr"), file);
    assert_eq!(setting(mqbroker(&in_file).args(["-n", flag]), "namesrvAddr"), flag);
    assert_eq!(setting(mqbroker("").env("NAMESRV_ADDR", ""), "namesrvAddr"), "");
    refused(mqbroker("").env("NAMESRV_ADDR", "no-port").arg("-p"), "NAMESRV_ADDR: ");
    refused(mqbroker("").args(["-p", "-n", "no-port"]), "-n: ");
}

#[test]
fn every_server_takes_keys_from_the_environment_over_its_file() {
    let folder = Folder::new();
    for mut command in [folder.mqbroker(""), folder.mqnamesrv(""), folder.mqcontroller("")] {
        assert_eq!(setting(command.env("APOGEE_bindAddress", "::1"), "bindAddress"), "::1");
        refused(command.env("APOGEE_bindAddress", "here"), "APOGEE_bindAddress: ");
    }
    let mut both = folder.run(MQNAMESRV);
    both.env("APOGEE_enableControllerInNamesrv", "true").env("APOGEE_controllerDLegerGroup", "g");
    let mut process = Process::spawn(both.arg("-p"));
    assert_eq!((process.wait().success(), &*process.log()), (true, ""));
    assert!(process.output().contains("controllerDLegerGroup=g\n"));
    refused(folder.mqbroker("").env("APOGEE_brokerId", "1"), "APOGEE_brokerId: ");
}

#[test]
fn the_home_is_rocketmq_home_or_else_above_the_program_that_a_link_leads_to() {
    for path in [MQBROKER, MQNAMESRV] {
        let folder = Folder::new();
        let link = folder.join("link");
        symlink(path, &link).unwrap();
        let linked = || folder.run(link.to_str().unwrap());
        let program = fs::canonicalize(path).unwrap();
        let above = program.ancestors().nth(2).unwrap();
        assert_eq!(Path::new(&setting(&mut linked(), "rocketmqHome")), above);
        assert_eq!(setting(linked().env("ROCKETMQ_HOME", "/opt/mq"), "rocketmqHome"), "/opt/mq");
    }
}

#[test]
fn what_is_printed_reads_back_the_same_and_printing_starts_nothing() {
    let folder = Folder::new();
    let toml = "brokerName = 'from-toml'\nmapedFileSizeCommitLog = 65536\naclEnable = true\n";
    fs::write(folder.join("broker.toml"), toml).unwrap();
    let config = printed(folder.run(MQBROKER).args(["-p", "-c", "broker.toml"]));
    for line in ["brokerName=from-toml", "mappedFileSizeCommitLog=65536", "listenPort=10911"] {
        assert!(config.lines().any(|it| it == line), "{line} is not in {config}");
    }
    fs::write(folder.join("printed.conf"), &config).unwrap();
    assert_eq!(printed(folder.run(MQBROKER).args(["-p", "-c", "printed.conf"])), config);
    assert!(!folder.join("store").exists());
}

#[test]
fn the_samples_load_without_a_warning_and_stay_on_loopback() {
    let samples = files_under(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../conf"));
    assert!(samples.iter().any(|sample| sample.ends_with("quick-start/namesrv.conf")));
    for sample in samples {
        let path = match sample.file_name().unwrap().to_str().unwrap() {
            name if [".service", ".yaml", ".yml", ".json"].iter().any(|it| name.ends_with(it)) => {
                continue;
            }
            name if name.starts_with("broker") => MQBROKER,
            name if name.starts_with("namesrv") => MQNAMESRV,
            name if name.starts_with("controller") => env!("CARGO_BIN_EXE_mqcontroller"),
            name => panic!("no program is known to read {name}"),
        };
        let folder = Folder::new();
        let mut process = Process::spawn(folder.run(path).arg("-p").arg("-c").arg(&sample));
        assert_eq!((process.wait().success(), &*process.log()), (true, ""), "{sample:?}");
        assert!(process.output().contains("bindAddress=127.0.0.1\n"), "{sample:?}");
    }
}

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

#[test]
fn a_key_without_effect_gets_a_plain_warning() {
    let folder = Folder::new();
    let name_server = Process::serve(&mut folder.mqnamesrv("orderMesageEnable=true"));
    let broker =
        Process::serve(&mut folder.mqbroker("flushDiskTipe=x sendMessageThreadPoolNums=4"));
    let log = name_server.log() + &broker.log();
    for word in ["orderMessageEnable", "flushDiskType", "sendMessageThreadPoolNums", "use -n"] {
        assert!(log.contains(word) && !log.contains('\x1b'), "{word} is not in {log}");
    }
}

#[test]
fn a_promise_that_would_not_be_kept_or_a_bad_value_stops_the_start() {
    let folder = Folder::new();
    for (key, value) in [
        ("authenticationEnabled", "true"),
        ("authorizationEnabled", "true"),
        ("enableDLegerCommitLog", "true"),
        ("brokerRole", "SLAVE"),
        ("brokerId", "1"),
        ("enableControllerMode", "true"),
        ("flushDiskType", "SYNC"),
    ] {
        refused(&mut folder.mqbroker(&format!("{key}={value}")), key);
    }
    refused(&mut folder.mqbroker("autoCreateTopicEnable=yes"), "mqbroker.conf:1");
    refused(folder.run(MQBROKER).args(["-p", "-c", "absent.conf"]), "absent.conf");
    refused(folder.mqnamesrv("aclEnable=true").env("ROCKETMQ_HOME", "."), "plain_acl.yml");
    assert!(!folder.join("store").exists());
}

#[test]
fn a_second_broker_on_one_directory_or_port_is_refused_and_the_first_goes_on() {
    let folder = Folder::new();
    let name_server = Process::serve(&mut folder.mqnamesrv(""));
    let first = Process::serve(folder.mqbroker("").args(["-n", &name_server.address()]));
    let admin = Mqadmin(name_server.address());
    until(|| admin.holders("broker-a") == ["broker-a"]);
    admin.lines("sendMessage -t broker-a -p before");

    // Its own threads may write other files meanwhile, but an idle broker leaves these alone.
    let files = || {
        (
            contents(&folder.join("store/commitlog")),
            fs::read(folder.join("store/apogee.toml")).unwrap(),
        )
    };
    let before = files();
    refused(folder.mqbroker("").args(["-n", &name_server.address()]), "another broker is using");
    assert!(files() == before && folder.join("store/abort").exists());

    let port = first.address().split(':').next_back().unwrap().to_owned();
    let keys = format!("listenPort={port} storePathRootDir=other");
    refused(&mut folder.mqbroker(&keys), &format!("cannot listen on {}", first.address()));
    assert!(!folder.join("other").exists());

    admin.lines("sendMessage -t broker-a -p after");
    assert_eq!(admin.consume("-t broker-a"), ["before", "after"]);
}

#[test]
fn a_second_apogee_names_the_flag_that_would_let_it_start() {
    let folder = Folder::new();
    let first = Process::serve(&mut folder.apogee());
    refused(&mut folder.apogee(), "set --data");
    let flags = ["--namesrv-port", "--broker-port", "--controller-port", "--grpc-port"];
    for (taken, address) in flags.iter().zip(first.addresses()) {
        let mut second = folder.run(env!("CARGO_BIN_EXE_apogee"));
        let port = address.split(':').next_back().unwrap();
        second.args(["--data", "other"]);
        second.args(flags.iter().flat_map(|flag| [*flag, if flag == taken { port } else { "0" }]));
        refused(&mut second, &format!("set {taken}"));
    }
}

#[test]
fn rocketmqs_directory_is_refused_untouched() {
    let folder = Folder::new();
    fs::create_dir_all(folder.join("store/commitlog")).unwrap();
    fs::write(folder.join("store/commitlog/00000000000000000000"), "theirs").unwrap();
    let before = contents(&folder.join("store"));
    refused(&mut folder.mqbroker(""), "not Apogee's data");
    assert_eq!(contents(&folder.join("store")), before);
}

#[test]
fn an_existing_stores_layout_wins_over_the_file_with_a_warning() {
    let folder = Folder::new();
    drop(Process::serve(&mut folder.mqbroker("")));
    let keys = "mappedFileSizeCommitLog=65536 storePathCommitLog=elsewhere";
    let log = Process::serve(&mut folder.mqbroker(keys)).log();
    assert!(log.contains("mappedFileSizeCommitLog") && log.contains("storePathCommitLog"), "{log}");
    assert!(!folder.join("elsewhere").exists());
}
