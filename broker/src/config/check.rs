//! Refuses values that the broker cannot live up to.

use apogee_common::config::{ConfigError, Settings};

use super::{BrokerConfig, BrokerRole};

const NO_DLEDGER: &str = "this broker has no DLedger log; use enableControllerMode for failover";
const SLAVE_ID: &str = "a SLAVE needs a brokerId of 1 or more";
const MASTER_ID: &str = "a master has brokerId 0; set brokerRole=SLAVE for a slave";
const NO_CONTROLLER: &str = "controller mode needs controllerAddr";
const TOO_MANY: &str = "it is more than totalReplicas";
const SHORT_TIMEOUT: &str = "controllerHeartBeatTimeoutMills must be at least twice as long";
const NO_ACL_2: &str = "this broker has no ACL 2.0; use aclEnable and plain_acl.yml";
const NO_PLUG_INS: &str = "this broker runs no store plug-in; remove the key, and archive with \
                           archiveUrl and the policy retentionTime";
const ONE_FOLDER: &str = "RocketMQ reads a comma as a list of folders, but the log is kept in one";

impl BrokerConfig {
    /// Separate from loading, so that a file which cannot be run can still be printed.
    pub fn check(&self) -> Result<(), ConfigError> {
        let log_path = self.store_path_commit_log.as_deref();
        let several_folders = log_path.is_some_and(|path| path.to_string_lossy().contains(','));
        let (is_elected, is_slave) =
            (self.enable_controller_mode, self.broker_role == BrokerRole::Slave);
        let is_hasty = self.controller_heartbeat_timeout < 2 * self.broker_heartbeat_interval;
        let refusals = [
            ("authenticationEnabled", self.authentication_enabled, NO_ACL_2),
            ("authorizationEnabled", self.authorization_enabled, NO_ACL_2),
            ("enableDLegerCommitLog", self.enable_dledger_commit_log, NO_DLEDGER),
            ("brokerRole", !is_elected && is_slave && self.broker_id < 1, SLAVE_ID),
            ("brokerId", !is_elected && !is_slave && self.broker_id != 0, MASTER_ID),
            ("inSyncReplicas", (2..self.in_sync_replicas).contains(&self.total_replicas), TOO_MANY),
            ("enableControllerMode", is_elected && self.controller_addr.is_empty(), NO_CONTROLLER),
            ("brokerHeartbeatInterval", is_elected && is_hasty, SHORT_TIMEOUT),
            ("messageStorePlugIn", self.message_store_plug_in.is_some(), NO_PLUG_INS),
            ("storePathCommitLog", several_folders, ONE_FOLDER),
        ];
        let first = refusals.into_iter().find(|&(_, refused, _)| refused);
        first.map_or(Ok(()), |(key, _, reason)| Err(self.refuse(key, reason)))
    }
}
