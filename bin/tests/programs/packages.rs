//! The tarball and the Debian package, unpacked outside the checkout; and `os.sh`.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use crate::fixture::*;

const PACKAGING: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../packaging");

/// A command line, split at spaces, that finds only the system's tools.
fn line(folder: &Folder, line: &str) -> Command {
    let mut words = line.split(' ');
    let first = words.next().unwrap();
    let program = if first.contains('/') { folder.join(first) } else { first.into() };
    let mut command = folder.run(program.to_str().unwrap());
    command.args(words).env("PATH", "/usr/bin:/bin");
    command
}

/// Runs every role from its sample and sends a message. `launch` goes before each program's name.
fn operate(folder: &Folder, launch: &str, conf: &str, home: &str) {
    let run = |rest: &str| line(folder, &format!("{launch}{rest}"));
    let home = format!("rocketmqHome={}\n", folder.join(home).canonicalize().unwrap().display());
    assert!(printed(&mut run("mqbroker -p")).contains(&home));

    let mut mqnamesrv = run(&format!("mqnamesrv -c {conf}/namesrv.properties"));
    let name_server = Process::serve(mqnamesrv.env("APOGEE_listenPort", "0"));
    let address = name_server.address();
    let mut mqcontroller =
        run(&format!("mqcontroller -c {conf}/controller/controller-standalone.conf"));
    let controller =
        Process::serve(mqcontroller.env("APOGEE_controllerDLegerPeers", "n0-127.0.0.1:0"));
    let broker =
        Process::serve(run(&format!("mqbroker -n {address} -c {conf}/broker.conf")).envs([
            ("APOGEE_listenPort", "0"),
            ("APOGEE_grpcServerPort", "0"),
            ("APOGEE_mappedFileSizeCommitLog", "1048576"),
            ("APOGEE_diskSpaceWarningLevelRatio", "100"),
        ]));

    until(|| attempt(&mut run(&format!("mqadmin topicRoute -n {address} -t broker-a"))).is_ok());
    printed(run(&format!("mqadmin sendMessage -n {address} -t broker-a -p")).arg(launch));
    let read = printed(&mut run(&format!("mqadmin consumeMessage -n {address} -t broker-a")));
    assert!(read.contains(&format!("BODY: {launch}")), "{read}");

    for (role, mut server) in
        [("broker", broker), ("controller", controller), ("namesrv", name_server)]
    {
        printed(&mut run(&format!("mqshutdown {role}")));
        assert!(!server.is_running() && server.wait().success(), "{}", server.log());
    }
}

/// Checks the units, with the paths of their commands moved `from` one folder `to` another.
fn verify_units(folder: &Folder, units: &str, (from, to): (&str, &str)) {
    for role in ["broker", "controller", "namesrv"] {
        let name = format!("apogee-{role}.service");
        let unit = fs::read_to_string(folder.join(units).join(&name)).unwrap();
        let start = unit.lines().find_map(|line| line.strip_prefix("ExecStart=")).unwrap();
        let moved = start.replace(&format!(" {from}"), &format!(" {to}"));
        let moved = moved.replacen(from, folder.join(to).to_str().unwrap(), 1);
        printed(line(folder, &moved).arg("-p"));

        fs::write(folder.join(&name), unit.replace(start, &moved)).unwrap();
        let mut verify =
            Process::spawn(line(folder, "systemd-analyze verify").arg(folder.join(&name)));
        // A misspelt setting is only a warning, and the host's own units may have some.
        assert!(verify.wait().success() && !verify.log().contains(&name), "{}", verify.log());
    }
}

#[test]
#[ignore = "needs dpkg-deb and systemd-analyze; .ci/run runs it"]
fn the_product_runs_from_either_package() {
    let folder = Folder::new();
    let binaries = Path::new(env!("CARGO_BIN_EXE_mqbroker")).parent().unwrap();
    let mut build = line(&folder, "bash");
    build.arg(format!("{PACKAGING}/build")).args(["--fast", "--out", ".", "--binaries"]);
    let built = printed(build.arg(binaries));
    let [tarball, deb] = Vec::from_iter(built.lines())[..] else { panic!("{built}") };

    fs::create_dir(folder.join("tar")).unwrap();
    printed(&mut line(&folder, &format!("tar -xzf {tarball} -C tar --strip-components=1")));
    operate(&folder, "sh tar/bin/", "tar/conf", "tar");
    operate(&folder, "tar/bin/", "tar/conf", "tar");
    verify_units(&folder, "tar/conf/systemd", ("/opt/apogee/", "tar/"));
    assert!(folder.join("tar/bin/os.sh").exists());

    printed(&mut line(&folder, &format!("dpkg-deb --raw-extract {deb} deb")));
    operate(&folder, "deb/usr/bin/", "deb/etc/apogee", "deb/usr/lib/apogee");
    verify_units(&folder, "deb/lib/systemd/system", ("/", "deb/"));
    let conf = fs::read_link(folder.join("deb/usr/lib/apogee/conf")).unwrap();
    assert_eq!(conf, PathBuf::from("/etc/apogee"));
    let kept = fs::read_to_string(folder.join("deb/DEBIAN/conffiles")).unwrap();
    assert!(kept.contains("/etc/apogee/broker.conf\n"), "{kept}");
}

#[test]
fn os_sh_raises_limits_once_and_lowers_none() {
    let root = Folder::new();
    let (backlog, maps) = ("proc/sys/net/core/somaxconn", "proc/sys/vm/max_map_count");
    let limits = ("etc/security/limits.conf", "root - nofile 1000000\n* hard nofile 4096\n");
    for (path, text) in [(backlog, "128\n"), (maps, "1048576\n"), limits] {
        fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
        fs::write(root.join(path), text).unwrap();
    }
    let os_sh = || {
        let mut command = line(&root, "sh");
        command.arg(format!("{PACKAGING}/os.sh")).arg("--root").arg(root.join("."));
        command
    };
    let kept = ["etc/sysctl.d/60-apogee.conf", "etc/security/limits.d/90-apogee.conf"];
    let state = || {
        [backlog, maps, kept[0], kept[1]]
            .map(|it| fs::read_to_string(root.join(it)).unwrap_or_default())
    };
    assert!(printed(os_sh().arg("--dry-run")).contains("net.core.somaxconn: 128 -> 4096"));
    assert!(attempt(os_sh().arg("--dryrun")).unwrap_err().contains("usage"));
    assert_eq!(state(), ["128\n", "1048576\n", "", ""]);
    for _ in 0..2 {
        fs::write(root.join(backlog), "128\n").unwrap();
        printed(&mut os_sh());
        let raised =
            ["4096\n", "1048576\n", "net.core.somaxconn = 4096\n", "* hard nofile 524288\n"];
        assert_eq!(state(), raised);
    }
}
