use std::path::Path;

use apogee_common::config::Settings;

use super::*;

fn load(text: &str) -> BrokerConfig {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    let (config, warnings) = BrokerConfig::load(file.path()).unwrap();
    assert_eq!(warnings, []);
    config
}

#[test]
fn a_rocketmq_file_gives_typed_values() {
    let config = load(
        "brokerName = east # 东区\ndeleteWhen = 02;23\nfileReservedTime = 36 \n\
         flushDiskType = sync_flush\nnamesrvAddr=127.0.0.1:1;localhost:2;\nbrokerPermission=4\n\
         mapedFileSizeCommitLog=65536\nstorePathRootDir=/mq\nstorePathIndex=/fast/index\n",
    );
    config.check().unwrap();
    assert_eq!(config.broker_name, "east");
    assert_eq!(config.delete_when, [2, 23]);
    assert_eq!(config.file_reserved_time, Duration::from_secs(36 * 3600));
    assert_eq!(config.flush_disk_type, FlushDiskType::Sync);
    assert_eq!(config.namesrv_addr, ["127.0.0.1:1", "localhost:2"]);
    assert_eq!(config.broker_permission, Permission::READ);
    assert_eq!(config.mapped_file_size_commit_log, 65536);
    let printed = config.to_properties();
    for line in
        ["storePathCommitLog=/mq/commitlog", "storePathIndex=/fast/index", "deleteWhen=02;23"]
    {
        assert!(printed.lines().any(|printed| printed == line), "{line}");
    }
}

#[test]
fn the_printed_defaults_load_and_pass_the_check() {
    let printed = BrokerConfig::default().to_properties();
    let config = load(&printed);
    config.check().unwrap();
    assert_eq!(config.to_properties(), printed);
}

#[test]
fn promises_that_are_not_kept_are_refused_with_their_line() {
    for setting in [
        "authenticationEnabled=true",
        "authorizationEnabled=true",
        "brokerRole=SLAVE",
        "brokerId=1",
        "enableControllerMode=true",
        "enableDLegerCommitLog=true",
        "messageStorePlugIn=org.apache.rocketmq.tieredstore.TieredMessageStore",
        "storePathCommitLog=/a,/b",
    ] {
        let error = load(&format!("listenPort=1\n{setting}")).check().unwrap_err().to_string();
        assert!(error.contains(&format!(":2: {setting} is refused: ")), "{error}");
    }
}

#[test]
fn the_first_listener_is_the_brokers_own_address() {
    let addresses = |text| {
        let config = load(text);
        format!("{} {} {}", config.address(), config.ha_address(), config.listen_ip())
    };
    for (text, expected) in [
        ("brokerIP1=a", "a:10911 a:10912 0.0.0.0"),
        ("brokerIP1=[::1]", "[::1]:10911 [::1]:10912 ::"),
        ("brokerIP1=::1\nbindAddress=[::1]", "[::1]:10911 [::1]:10912 ::1"),
        ("brokerIP1=a\nadvertisedListeners=in:b:1,out:c:2", "b:1 b:10912 0.0.0.0"),
        ("brokerIP2=a\nadvertisedListeners=in:b:1,out:[::1]:2", "b:1 a:10912 ::"),
    ] {
        assert_eq!(addresses(text), expected, "{text}");
    }
    let overrides =
        |text| load(&format!("advertisedListeners=in:a:1\n{text}")).overrides_broker_ip1();
    assert_eq!(["", "brokerIP1=a", "brokerIP1=b"].map(overrides), [false, false, true]);
}

#[test]
fn the_sample_file_runs_on_loopback() {
    let config = load(include_str!("../../../conf/broker.conf"));
    config.check().unwrap();
    assert!(config.bind_address.is_loopback());
    assert_eq!(config.broker_ip1, "127.0.0.1");
}

#[test]
fn the_manual_lists_every_key_with_its_default() {
    let manual = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/configuration.md");
    let manual = std::fs::read_to_string(manual).unwrap();
    let defaults = BrokerConfig::default();
    for key in BrokerConfig::KEYS {
        let start = format!("| `{}` | ", key.name);
        let row = manual.lines().find_map(|line| line.strip_prefix(&start)).expect(key.name);
        // A default that depends on the machine is described in words.
        if let Some(literal) = row.strip_prefix('`') {
            assert!(literal.starts_with(&format!("{}`", (key.show)(&defaults))), "{}", key.name);
        }
    }
}
