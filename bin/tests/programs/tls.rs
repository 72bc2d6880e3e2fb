//! TLS between `mqadmin` and servers, and among servers.

use std::{fs, process::Command};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};

use crate::fixture::*;

/// Writes `NAME.pem` and `NAME.key`, signed by a new authority in `NAME.trust`.
pub fn issue(folder: &Folder, name: &str) {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let own = CertificateParams::new([name.into()]).unwrap().signed_by(&key, &authority).unwrap();
    for (kind, text) in
        [("pem", own.pem()), ("key", key.serialize_pem()), ("trust", authority.pem())]
    {
        fs::write(folder.join(format!("{name}.{kind}")), text).unwrap();
    }
}

pub fn identity(side: &str, name: &str) -> String {
    format!("tls.{side}.certPath={name}.pem tls.{side}.keyPath={name}.key")
}

/// With these keys as Java's options.
fn mqadmin(folder: &Folder, name_server: &Process, keys: &str, args: &str) -> Command {
    let mut command = Mqadmin(name_server.address()).command(args);
    let options = Vec::from_iter(keys.split_whitespace().map(|key| format!("-D{key}")));
    command.current_dir(folder.join("")).env("JAVA_OPT_EXT", options.join(" "));
    command
}

fn reaches(folder: &Folder, name_server: &Process, keys: &str) -> bool {
    attempt(&mut mqadmin(folder, name_server, keys, "getNamesrvConfig")).is_ok()
}

#[test]
fn the_mode_decides_which_kinds_of_client_are_served() {
    let folder = Folder::new();
    for (mode, expected) in
        [("disabled", [true, false]), ("permissive", [true, true]), ("enforcing", [false, true])]
    {
        let server = Process::serve(&mut folder.mqnamesrv(&format!("tls.server.mode={mode}")));
        assert_eq!(["", "tls.enable=true"].map(|keys| reaches(&folder, &server, keys)), expected);
        until(|| server.log().contains(&format!("mode is {mode}")) == expected.contains(&false));
    }
}

#[test]
fn the_last_of_javas_options_counts_and_a_misspelt_one_is_named() {
    let folder = Folder::new();
    let server = Process::serve(&mut folder.mqnamesrv("tls.server.mode=enforcing"));
    let keys = "tls.enable=false tls.enable=true tls.client.trustCertPth=x";
    let mut tool = Process::spawn(&mut mqadmin(&folder, &server, keys, "getNamesrvConfig"));
    assert!(tool.wait().success());
    assert!(tool.log().contains("did you mean tls.client.trustCertPath?"), "{}", tool.log());
}

#[test]
fn a_renewed_certificate_is_served_and_a_broken_one_is_not() {
    let folder = Folder::new();
    issue(&folder, "server");
    let server = Process::serve(&mut folder.mqnamesrv(&identity("server", "server")));
    let is_signed_by = |file| {
        reaches(&folder, &server, &format!("tls.enable=true tls.client.trustCertPath={file}"))
    };
    fs::rename(folder.join("server.trust"), folder.join("old.trust")).unwrap();
    assert!(is_signed_by("old.trust"));

    issue(&folder, "server");
    until(|| is_signed_by("server.trust"));
    assert!(!is_signed_by("old.trust"));

    fs::write(folder.join("server.key"), "hush").unwrap();
    until(|| {
        assert!(is_signed_by("server.trust"));
        server.log().contains("server.key: expected a private key")
    });
    assert!(!server.log().contains("hush"));
}

#[test]
fn files_that_cannot_work_stop_the_start() {
    let folder = Folder::new();
    ["one", "two"].into_iter().for_each(|name| issue(&folder, name));
    for (keys, cause) in [
        ("tls.server.certPath=one.pem", "set tls.server.keyPath too"),
        ("tls.server.certPath=one.pem tls.server.keyPath=two.key", "not the key of"),
        ("tls.server.certPath=one.key tls.server.keyPath=one.key", "expected certificates"),
        ("tls.server.certPath=none.pem tls.server.keyPath=one.key", "none.pem"),
        ("tls.server.need.client.auth=require", "set tls.server.trustCertPath"),
    ] {
        folder.servers(keys).iter_mut().for_each(|(_, command)| refused(command, cause));
    }
}

#[test]
fn a_cluster_that_requires_certificates_replicates_elects_and_relays() {
    let folder = Folder::new();
    ["node", "stranger"].into_iter().for_each(|name| issue(&folder, name));
    let trusting = "tls.enable=true tls.client.trustCertPath=node.trust";
    let client = format!("{trusting} {}", identity("client", "node"));
    let server = "tls.server.mode=enforcing tls.server.need.client.auth=require \
                  tls.server.trustCertPath=node.trust";
    let file = format!("{client} {server} {}", identity("server", "node"));
    fs::write(folder.join("tls.properties"), file.replace(' ', "\r\n")).unwrap();
    let [(_, mut names), (_, mut votes), _] = folder.servers("tls.config.file=tls.properties");
    let [names, votes] = [&mut names, &mut votes].map(Process::serve);
    let run = |args: &str| attempt(&mut mqadmin(&folder, &names, &client, args));
    let comes_to_show = |args: &str, text| until(|| run(args).is_ok_and(|it| it.contains(text)));
    let replica = |store| {
        Process::serve(&mut folder.mqbroker(&format!(
            "tls.config.file=tls.properties enableControllerMode=true storePathRootDir={store} \
             namesrvAddr={} controllerAddr={} controllerHeartBeatTimeoutMills=60000",
            names.address(),
            votes.address()
        )))
    };
    let first = replica("first");
    comes_to_show("sendMessage -t orders -p tea", "SEND_OK");
    let _second = replica("second");
    let elect = format!("electMaster -a {} -c DefaultCluster -bn broker-a -b 2", votes.address());
    comes_to_show(&elect, "");
    comes_to_show(&format!("haStatus -b {}", first.address()), "#MasterAddr");
    comes_to_show(&format!("updateTopic -b {} -t relayed", first.address()), "success");
    comes_to_show("consumeMessage -t orders", "BODY: tea");
    comes_to_show("bench send --count 200 --size 100000", "200");

    assert!(!reaches(&folder, &names, trusting));
    assert!(!reaches(&folder, &names, &format!("{trusting} {}", identity("client", "stranger"))));
}
