//! The name server's keys. `docs/configuration.md` describes them for operators.

use std::{
    net::{IpAddr, Ipv4Addr},
    path::PathBuf,
    time::Duration,
};

use apogee_common::config::{
    Changeable,
    listeners::{Listeners, PerListener},
    rocketmq_home,
    syntax::{FLAG, FilePath, Ip, Millis, Number, Seconds},
    tls::TlsConfig,
    user_home,
};

/// RocketMQ keeps these numbers in a Java `int`.
const INT_MAX: u32 = i32::MAX as u32;

apogee_common::settings! {
    /// What a name server reads at start.
    pub struct NameServerConfig {
        /// The installation's folder.
        "rocketmqHome" => rocketmq_home: PathBuf = rocketmq_home(), FilePath;
        "bindAddress" => bind_address: IpAddr = Ipv4Addr::UNSPECIFIED.into(), Ip;
        /// 0 takes any free port.
        "listenPort" => listen_port: u16 = 9876, Number(0..=u16::MAX);
        /// More ports, each of which gives the addresses that brokers have for its listener.
        "listenerPorts" => listener_ports: Listeners<u16> = Listeners::default(),
            PerListener(Number(0..=u16::MAX));
        /// A connection that is silent for so long is closed; zero means never.
        "serverChannelMaxIdleTimeSeconds" => max_idle: Duration = Duration::from_secs(120),
            Seconds(0..=INT_MAX);
        /// How often to look for brokers that have fallen silent.
        "scanNotActiveBrokerInterval" => scan_period: Duration = Duration::from_secs(5),
            Millis(1..=INT_MAX);
        "kvConfigPath" => kv_config_path: PathBuf = user_home().join("namesrv/kvConfig.json"),
            FilePath;
        /// Routes carry the fixed queue lists of ordered topics.
        "orderMessageEnable" => ordered_routes: bool = false, FLAG;
        /// Every registration counts as a master's whole topic table, also one of RocketMQ's.
        "deleteTopicWithBrokerRegistration" => registrations_are_complete: bool = false, FLAG;
        /// `mqnamesrv` runs a controller too, from the same file.
        "enableControllerInNamesrv" => enable_controller: bool = false, FLAG;
        "aclEnable" => acl_enable: bool = false, FLAG;
    }
    with { tls: TlsConfig }
}

impl Changeable for NameServerConfig {
    const LIVE_KEYS: &[&str] = &["orderMessageEnable", "deleteTopicWithBrokerRegistration"];

    /// Name servers on one host may differ in nothing but their ports.
    fn changes_path(&self) -> PathBuf {
        self.kv_config_path.with_file_name(format!("changed-{}.toml", self.listen_port))
    }
}
