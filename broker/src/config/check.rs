//! Refuses values that the broker cannot live up to.

use apogee_common::config::{ConfigError, Settings};

use super::{BrokerConfig, BrokerRole};

const NO_REPLICAS: &str = "this broker has no replication, so it keeps the only copy of a message; \
                           remove the key to run it as a lone master";
const NO_ACCESS_CONTROL: &str = "this broker has no access control, so anyone who reaches it could \
                                 do anything; remove the key to run it open";
const NO_TLS: &str = "this broker has no TLS; remove the key to run it in plain text";
const NO_PLUG_INS: &str = "this broker runs no store plug-in, so nothing would be archived before \
                           it expires; remove the key to accept that";
const ONE_FOLDER: &str = "RocketMQ reads a comma as a list of folders, but the log is kept in one";

impl BrokerConfig {
    /// Separate from loading, so that a file which cannot be run can still be printed.
    pub fn check(&self) -> Result<(), ConfigError> {
        let log_path = self.store_path_commit_log.as_deref();
        let several_folders = log_path.is_some_and(|path| path.to_string_lossy().contains(','));
        let refusals = [
            ("aclEnable", self.acl_enable, NO_ACCESS_CONTROL),
            ("authenticationEnabled", self.authentication_enabled, NO_ACCESS_CONTROL),
            ("authorizationEnabled", self.authorization_enabled, NO_ACCESS_CONTROL),
            ("useTLS", self.use_tls, NO_TLS),
            ("brokerRole", self.broker_role != BrokerRole::AsyncMaster, NO_REPLICAS),
            ("brokerId", self.broker_id != 0, NO_REPLICAS),
            ("inSyncReplicas", self.in_sync_replicas > 1, NO_REPLICAS),
            ("minInSyncReplicas", self.min_in_sync_replicas > 1, NO_REPLICAS),
            ("allAckInSyncStateSet", self.all_ack_in_sync_state_set, NO_REPLICAS),
            ("enableControllerMode", self.enable_controller_mode, NO_REPLICAS),
            ("enableDLegerCommitLog", self.enable_dledger_commit_log, NO_REPLICAS),
            ("messageStorePlugIn", self.message_store_plug_in.is_some(), NO_PLUG_INS),
            ("storePathCommitLog", several_folders, ONE_FOLDER),
        ];
        let first = refusals.into_iter().find(|&(_, refused, _)| refused);
        first.map_or(Ok(()), |(key, _, reason)| Err(self.refuse(key, reason)))
    }
}
