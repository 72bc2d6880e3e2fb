//! Changes to a broker's `plain_acl.yml`. Lists are joined by commas.

crate::header! {
    /// 50. What is absent stays as it is.
    pub struct UpdateAccount {
        access_key: String = "accessKey",
        secret: Option<String> = "secretKey",
        is_admin: bool = "admin" or false,
        white_list: Option<String> = "whiteRemoteAddress",
        default_topic_grant: Option<String> = "defaultTopicPerm",
        default_group_grant: Option<String> = "defaultGroupPerm",
        topic_grants: Option<String> = "topicPerms",
        group_grants: Option<String> = "groupPerms",
    }

    /// 51.
    pub struct DeleteAccount {
        access_key: String = "accessKey",
    }

    /// The reply to 52.
    pub struct AclVersions {
        cluster: String = "clusterName",
        broker_name: String = "brokerName",
        address: String = "brokerAddr",
        /// The first file's [`DataVersion`](super::DataVersion), as JSON.
        first: String = "version",
        /// Every file's by its path, as JSON.
        all: String = "allAclFileVersion",
    }

    /// 53.
    pub struct SetWhiteList {
        patterns: String = "globalWhiteAddrs",
        file: Option<String> = "aclFileFullPath",
    }
}
