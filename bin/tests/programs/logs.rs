//! Where the log goes, and in what form.

use std::fs;

use rustix::process::Signal;
use serde_json::Value;

use crate::fixture::*;

#[test]
fn each_role_has_its_own_files_with_the_boot_line_at_any_level() {
    let folder = Folder::new();
    let _running = folder.servers("logToFiles=true").map(|(role, mut command)| {
        let server = Process::serve(command.env("APOGEE_LOG", "error"));
        let log = fs::read_to_string(folder.join(format!("logs/rocketmqlogs/{role}.log"))).unwrap();
        assert!(log.ends_with(&server.output()) && log.lines().count() == 1, "{log}");
        assert!(folder.join(format!("logs/rocketmqlogs/{role}.audit.log")).exists());
        assert_eq!(server.log(), "");
        server
    });
    let mut second = folder.mqbroker("logToFiles=true storePathRootDir=other");
    refused(&mut second, "give each its own logDir");
    assert!(printed(second.arg("-p")).contains("logToFiles=true\n"));
}

#[test]
fn the_error_that_ends_a_server_reaches_its_file() {
    let folder = Folder::new();
    refused(&mut folder.mqbroker("logToFiles=true logDir=here brokerId=1"), "brokerId");
    let log = fs::read_to_string(folder.join("here/broker.log")).unwrap();
    assert!(log.contains("ERROR") && log.contains("brokerId=1 is refused"), "{log}");
    refused(&mut folder.mqbroker("logToFiles=true logDir=here/broker.log"), "set logDir");
}

#[test]
fn json_is_an_object_on_each_line_and_standard_error_makes_no_files() {
    let folder = Folder::new();
    let mut server = Process::serve(folder.mqbroker("zzz=1").env("APOGEE_logFormat", "json"));
    server.stop(Signal::TERM);
    let events: Vec<Value> = server.log().lines().map(|line| line.parse().unwrap()).collect();
    assert_eq!(events[0]["level"], "WARN");
    assert!(events.iter().all(|event| event["timestamp"].is_string()));
    assert!(events.iter().any(|event| event["message"] == "stopping"));
    assert!(!folder.join("logs").exists());
}
