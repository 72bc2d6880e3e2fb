//! The broker's keys. `docs/configuration.md` describes them for operators.

mod addresses;
mod archive;
mod check;
mod host;
#[cfg(test)]
mod tests;

use std::net::{IpAddr, Ipv4Addr};
use std::path::PathBuf;
use std::time::Duration;

use apogee_catalog::units::{Limit, PerSecond, Positive, Rate, Size};
use apogee_common::config::listeners::{ADVERTISED, Listeners};
use apogee_common::config::syntax::{
    Choice, DelayLevels, FLAG, FilePath, HOST, HOST_AND_PORT, HourOfDay, Hours, Ip, List, Millis,
    NAME, Number, Optional, PermissionBits, Seconds,
};
use apogee_common::config::tls::TlsConfig;
use apogee_common::config::{Changeable, rocketmq_home, user_home};
use apogee_common::{Permission, TopicSettings};
use apogee_remoting::protocol::pop::ConsumeMode;
pub use archive::ArchiveUrl;
use archive::{Endpoint, FolderOrS3};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;
/// RocketMQ keeps most numbers in a Java `int`.
const INT_MAX: u32 = i32::MAX as u32;
/// Leaves room in a 16 MiB frame for the header and the rest of a record.
const MAX_BODY: usize = 15 * MIB;

const PERIOD: Millis = Millis(1..=INT_MAX);
const REPLICAS: Number<usize> = Number(1..=64);
const PERCENT: Number<u8> = Number(0..=100);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BrokerRole {
    AsyncMaster,
    SyncMaster,
    Slave,
}

const ROLE: Choice<BrokerRole> = Choice(&[
    ("ASYNC_MASTER", BrokerRole::AsyncMaster),
    ("SYNC_MASTER", BrokerRole::SyncMaster),
    ("SLAVE", BrokerRole::Slave),
]);

/// When a send is acknowledged.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FlushDiskType {
    /// Once the operating system has the message.
    Async,
    /// Once the disk has it.
    Sync,
}

const FLUSH: Choice<FlushDiskType> =
    Choice(&[("ASYNC_FLUSH", FlushDiskType::Async), ("SYNC_FLUSH", FlushDiskType::Sync)]);

const MODE: Choice<ConsumeMode> = Choice(&[("PULL", ConsumeMode::Pull), ("POP", ConsumeMode::Pop)]);

const LEVEL_SECONDS: [u64; 18] =
    [1, 5, 10, 30, 60, 120, 180, 240, 300, 360, 420, 480, 540, 600, 1200, 1800, 3600, 7200];

apogee_common::settings! {
    /// What a broker reads at start. It must pass [`check`](Self::check) before it is used.
    pub struct BrokerConfig {
        /// The installation's folder.
        "rocketmqHome" => rocketmq_home: PathBuf = rocketmq_home(), FilePath;
        /// The name servers to register with, each as `host:port`.
        "namesrvAddr" => namesrv_addr: Vec<String> = Vec::new(), List(HOST_AND_PORT);
        "brokerClusterName" => broker_cluster_name: String = "DefaultCluster".into(), NAME;
        /// Shared by a master and its slaves, and unique in the cluster.
        "brokerName" => broker_name: String = host::name(), NAME;
        /// 0 is the master. In controller mode it is not used, and samples say -1.
        "brokerId" => broker_id: i64 = 0, Number(-1..=i64::MAX);
        /// The IP address or host name that clients are told to connect to.
        "brokerIP1" => broker_ip1: String = host::address().to_string(), HOST;
        /// Where the clients of each network connect. The first takes the place of `brokerIP1`.
        "advertisedListeners" =>
            advertised_listeners: Listeners<String> = Listeners::default(), ADVERTISED;
        "bindAddress" => bind_address: IpAddr = Ipv4Addr::UNSPECIFIED.into(), Ip;
        /// 0 takes any free port.
        "listenPort" => listen_port: u16 = 10911, Number(0..=u16::MAX);
        /// Where gRPC is served, if anywhere; 0 takes any free port.
        "grpcServerPort" => grpc_server_port: Option<u16> = None, Optional(Number(0..=u16::MAX));
        /// How long a gRPC push consumer's message stays hidden after the last renewal.
        "grpcRenewedInvisibleMillis" =>
            grpc_renewed_invisible: Duration = Duration::from_secs(30), Millis(300..=INT_MAX);
        /// The number of reactor threads.
        "serverSelectorThreads" =>
            server_selector_threads: usize = host::reactor_threads(), Number(1..=256);
        /// A connection that is silent for so long is closed; zero means never.
        "serverChannelMaxIdleTimeSeconds" =>
            server_channel_max_idle_time: Duration = Duration::from_secs(120), Seconds(0..=INT_MAX);
        "registerNameServerPeriod" =>
            register_name_server_period: Duration = Duration::from_secs(30), PERIOD;
        "registerBrokerTimeoutMills" =>
            register_broker_timeout: Duration = Duration::from_secs(24), PERIOD;

        "brokerPermission" =>
            broker_permission: Permission = Permission::READ_WRITE, PermissionBits;
        /// How long sends are still accepted after write permission is removed.
        "writePermissionGraceMillis" =>
            write_permission_grace: Duration = Duration::from_secs(60), Millis(0..=INT_MAX);
        /// The most queues that an automatically created topic gets.
        "defaultTopicQueueNums" =>
            default_topic_queue_nums: u32 = 8, Number(1..=TopicSettings::MAX_QUEUES);
        "autoCreateTopicEnable" => auto_create_topic_enable: bool = true, FLAG;
        "autoCreateSubscriptionGroup" => auto_create_subscription_group: bool = true, FLAG;
        /// Whether the topic named after the cluster can be read and written.
        "clusterTopicEnable" => cluster_topic_enable: bool = true, FLAG;
        /// Whether the topic named after the broker can be read and written.
        "brokerTopicEnable" => broker_topic_enable: bool = true, FLAG;
        /// Told to producers, for their traces.
        "regionId" => region_id: String = "DefaultRegion".into(), NAME;
        /// Whether producers are told that they may trace.
        "traceOn" => trace_on: bool = true, FLAG;
        /// The largest body, in bytes.
        "maxMessageSize" => max_message_size: usize = 4 * MIB, Number(1..=MAX_BODY);
        /// For all topics together, beside their policies.
        "brokerPublishRate" => broker_publish_rate: Option<Rate> = None, Limit(PerSecond);
        "brokerDispatchRate" => broker_dispatch_rate: Option<Rate> = None, Limit(PerSecond);
        /// How long `producer_request_hold` holds a send. Clients give one 3 s.
        "backlogHoldMillis" =>
            backlog_hold: Duration = Duration::from_millis(2500), Millis(0..=60_000);

        /// Whether a group's members are told when one comes or goes.
        "notifyConsumerIdsChangedEnable" => notify_consumer_ids_changed_enable: bool = true, FLAG;
        /// A client that sends no heartbeat for so long leaves its groups.
        "channelExpiredTimeout" =>
            channel_expired_timeout: Duration = Duration::from_secs(120), PERIOD;
        /// How long a queue lock lasts unless it is renewed.
        "queueLockLeaseMillis" => queue_lock_lease: Duration = Duration::from_secs(60), PERIOD;
        /// The percentage of memory whose worth of the newest log counts as recent.
        "accessMessageInMemoryMaxRatio" => access_message_in_memory_max_ratio: u8 = 40, PERCENT;
        /// The most bytes in a pull's reply, beyond its first message.
        "maxTransferBytesOnMessageInMemory" =>
            max_transfer_bytes_on_message_in_memory: usize = 256 * KIB, Number(1..=MAX_BODY);
        /// The most messages in a pull's reply.
        "maxTransferCountOnMessageInMemory" =>
            max_transfer_count_on_message_in_memory: usize = 32, Number(1..=INT_MAX as usize);
        /// The most messages that a lookup by unique key returns.
        "defaultQueryMaxNum" => default_query_max_num: usize = 32, Number(1..=INT_MAX as usize);
        /// Whether a pull logs and skips a damaged record, instead of failing and naming it.
        "skipDamagedMessages" => skip_damaged_messages: bool = false, FLAG;
        "enablePropertyFilter" => enable_property_filter: bool = true, FLAG;
        "defaultMessageRequestMode" =>
            default_message_request_mode: ConsumeMode = ConsumeMode::Pull, MODE;
        "defaultPopShareQueueNum" => default_pop_share_queue_num: i32 = -1, Number(-1..=i32::MAX);

        "messageDelayLevel" => message_delay_level: Vec<Duration> =
            LEVEL_SECONDS.map(Duration::from_secs).into(), DelayLevels;
        "timerMaxDelaySec" =>
            timer_max_delay: Duration = Duration::from_secs(366 * 86_400), Seconds(0..=INT_MAX);
        "recallMessageEnable" => recall_message_enable: bool = true, FLAG;
        "transactionTimeOut" => transaction_timeout: Duration = Duration::from_secs(6), PERIOD;
        "transactionCheckInterval" =>
            transaction_check_interval: Duration = Duration::from_secs(30), PERIOD;
        "transactionCheckMax" => transaction_check_max: u32 = 15, Number(0..=INT_MAX);
        "rejectTransactionMessage" => reject_transaction_message: bool = false, FLAG;
        "traceTopicEnable" => trace_topic_enable: bool = false, FLAG;
        "msgTraceTopicName" => msg_trace_topic_name: String = "RMQ_SYS_TRACE_TOPIC".into(), NAME;

        "flushDiskType" => flush_disk_type: FlushDiskType = FlushDiskType::Async, FLUSH;
        /// How often the log is flushed under `ASYNC_FLUSH`.
        "flushIntervalCommitLog" =>
            flush_interval_commit_log: Duration = Duration::from_millis(500), PERIOD;
        /// How long a send waits for the disk under `SYNC_FLUSH`.
        "syncFlushTimeout" => sync_flush_timeout: Duration = Duration::from_secs(5), PERIOD;
        "storePathRootDir" => store_path_root_dir: PathBuf = user_home().join("store"), FilePath;
        /// Like the next four, it is under the root unless set.
        "storePathCommitLog" => store_path_commit_log: Option<PathBuf> = None,
            Optional(FilePath), effective = commit_log_path;
        "storePathConsumeQueue" => store_path_consume_queue: Option<PathBuf> = None,
            Optional(FilePath), effective = consume_queue_path;
        "storePathIndex" => store_path_index: Option<PathBuf> = None,
            Optional(FilePath), effective = index_path;
        "storeCheckpoint" => store_checkpoint: Option<PathBuf> = None,
            Optional(FilePath), effective = checkpoint_path;
        "abortFile" => abort_file: Option<PathBuf> = None,
            Optional(FilePath), effective = abort_path;
        /// The size of a log segment, in bytes.
        "mappedFileSizeCommitLog" | "mapedFileSizeCommitLog" =>
            mapped_file_size_commit_log: u64 = 1 << 30, Number(64 << 10..=INT_MAX as u64);
        /// The size of a ConsumeQueue file, in bytes and not in entries.
        "mappedFileSizeConsumeQueue" | "mapedFileSizeConsumeQueue" =>
            mapped_file_size_consume_queue: u64 = 6_000_000, Number(1..=INT_MAX as u64);

        /// A segment expires this long after its last message.
        "fileReservedTime" =>
            file_reserved_time: Duration = Duration::from_secs(72 * 3600), Hours(0..=INT_MAX);
        /// The hours of the local day in which expired segments are deleted.
        "deleteWhen" => delete_when: Vec<u8> = vec![4], List(HourOfDay);
        /// Above this percentage of the volume, expired segments go at any hour.
        "diskMaxUsedSpaceRatio" => disk_max_used_space_ratio: u8 = 75, PERCENT;
        /// Above this percentage, unexpired segments go too if `clean_file_forcibly_enable`.
        "diskSpaceCleanForciblyRatio" => disk_space_clean_forcibly_ratio: u8 = 85, PERCENT;
        /// Above this percentage, sends are refused.
        "diskSpaceWarningLevelRatio" => disk_space_warning_level_ratio: u8 = 90, PERCENT;
        /// True in RocketMQ. Here unexpired messages are deleted only on request.
        "cleanFileForciblyEnable" => clean_file_forcibly_enable: bool = false, FLAG;
        /// How often expiry and disk use are checked.
        "cleanResourceInterval" =>
            clean_resource_interval: Duration = Duration::from_secs(10), PERIOD;
        /// Where messages go that a policy retains for longer than the log does.
        "archiveUrl" => archive_url: Option<ArchiveUrl> = None, Optional(FolderOrS3);
        "archiveEndpoint" => archive_endpoint: Option<String> = None, Optional(Endpoint);
        "archiveRegion" => archive_region: Option<String> = None, Optional(NAME);
        /// The memory for reading them, wherever they are.
        "archiveCacheSize" => archive_cache_size: u64 = 128 << 20, Positive(Size);

        "brokerRole" => broker_role: BrokerRole = BrokerRole::AsyncMaster, ROLE;
        /// The IP address or host name that other replicas connect to.
        "brokerIP2" => broker_ip2: Option<String> = None, Optional(HOST), effective = ha_host;
        "haListenPort" => ha_listen_port: Option<u16> = None,
            Optional(Number(0..=u16::MAX)), effective = ha_port;
        "haMasterAddress" => ha_master_address: Option<String> = None, Optional(HOST_AND_PORT);
        /// Both count the master.
        "totalReplicas" => total_replicas: usize = 1, REPLICAS;
        "inSyncReplicas" => in_sync_replicas: usize = 1, REPLICAS;
        /// How long a send waits for replicas.
        "slaveTimeout" => slave_timeout: Duration = Duration::from_secs(3), PERIOD;
        /// A sync master does not wait for a slave that is so many bytes behind.
        "haMaxGapNotInSync" => ha_max_gap_not_in_sync: u64 = 256 << 20, Number(1..=i64::MAX as u64);
        "slaveReadEnable" => slave_read_enable: bool = false, FLAG;

        "enableControllerMode" => enable_controller_mode: bool = false, FLAG;
        "controllerAddr" => controller_addr: Vec<String> = Vec::new(), List(HOST_AND_PORT);
        "minInSyncReplicas" => min_in_sync_replicas: usize = 1, REPLICAS;
        /// False in RocketMQ. Without it, a send waits for `in_sync_replicas` copies.
        "allAckInSyncStateSet" => all_ack_in_sync_state_set: bool = true, FLAG;
        "enableElectUncleanMaster" => enable_elect_unclean_master: bool = false, FLAG;
        /// The lowest is elected first.
        "brokerElectionPriority" => broker_election_priority: i32 = i32::MAX, Number(i32::MIN..=i32::MAX);
        /// It copies the log, but is neither waited for nor elected.
        "asyncLearner" => async_learner: bool = false, FLAG;
        "brokerHeartbeatInterval" =>
            broker_heartbeat_interval: Duration = Duration::from_millis(250), PERIOD;
        "controllerHeartBeatTimeoutMills" =>
            controller_heartbeat_timeout: Duration = Duration::from_millis(2500), PERIOD;
        /// A slave that makes no progress for so long leaves the in-sync set.
        "haMaxTimeSlaveNotCatchup" =>
            ha_max_time_slave_not_catchup: Duration = Duration::from_millis(1500), Millis(500..=INT_MAX);

        "aclEnable" => acl_enable: bool = false, FLAG;

        // The rest are read so that `check` can refuse what they promise.
        "enableDLegerCommitLog" => enable_dledger_commit_log: bool = false, FLAG;
        "authenticationEnabled" => authentication_enabled: bool = false, FLAG;
        "authorizationEnabled" => authorization_enabled: bool = false, FLAG;
        "messageStorePlugIn" => message_store_plug_in: Option<String> = None, Optional(NAME);
    }
    with { tls: TlsConfig }
}

impl Changeable for BrokerConfig {
    const LIVE_KEYS: &[&str] = &[
        "brokerPermission",
        "namesrvAddr",
        "autoCreateTopicEnable",
        "autoCreateSubscriptionGroup",
        "slaveReadEnable",
        "fileReservedTime",
        "deleteWhen",
        "diskMaxUsedSpaceRatio",
        "brokerPublishRate",
        "brokerDispatchRate",
    ];

    fn changes_path(&self) -> PathBuf {
        self.store_path_root_dir.join("changed.toml")
    }
}

impl BrokerConfig {
    /// How many slaves must hold a message before a master with a fixed role acknowledges it.
    pub fn awaited_slaves(&self) -> usize {
        let is_sync = self.broker_role == BrokerRole::SyncMaster && !self.enable_controller_mode;
        if is_sync { (self.in_sync_replicas - 1).max(1) } else { 0 }
    }

    pub fn commit_log_path(&self) -> PathBuf {
        self.or_under_root(&self.store_path_commit_log, "commitlog")
    }

    pub fn consume_queue_path(&self) -> PathBuf {
        self.or_under_root(&self.store_path_consume_queue, "consumequeue")
    }

    pub fn index_path(&self) -> PathBuf {
        self.or_under_root(&self.store_path_index, "index")
    }

    pub fn checkpoint_path(&self) -> PathBuf {
        self.or_under_root(&self.store_checkpoint, "checkpoint")
    }

    pub fn abort_path(&self) -> PathBuf {
        self.or_under_root(&self.abort_file, "abort")
    }

    fn or_under_root(&self, path: &Option<PathBuf>, name: &str) -> PathBuf {
        path.clone().unwrap_or_else(|| self.store_path_root_dir.join(name))
    }
}
