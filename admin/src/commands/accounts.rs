//! The commands that change brokers' access files. None prints a secret.

use apogee_remoting::protocol::accounts::{SetWhiteList, UpdateAccount};

use super::{
    Error,
    flags::{Brokers, Switch},
    output::Output,
    text::{row, time},
};
use crate::operations::Admin;

const EVERY_BROKER: &str = "Every broker of this cluster";

#[derive(Debug, clap::Args)]
#[command(mut_arg("cluster", |arg| arg.help(EVERY_BROKER)))]
pub struct Update {
    #[command(flatten)]
    brokers: Brokers,
    /// The account
    #[arg(short = 'a', long = "accessKey")]
    access_key: String,
    /// Its secret; a new account needs one
    #[arg(short = 's', long = "secretKey", allow_hyphen_values = true)]
    secret: Option<String>,
    /// Hosts that need no signature, and then have all rights
    #[arg(short = 'w', long = "whiteRemoteAddress")]
    white_list: Option<String>,
    /// DENY, PUB, SUB or PUB|SUB, on topics that are not listed
    #[arg(short = 'i', long = "defaultTopicPerm")]
    default_topic_grant: Option<String>,
    /// The same for groups
    #[arg(short = 'u', long = "defaultGroupPerm")]
    default_group_grant: Option<String>,
    /// The whole list, as topic=PERM joined by commas
    #[arg(short = 't', long = "topicPerms")]
    topic_grants: Option<String>,
    /// The same for groups
    #[arg(short = 'g', long = "groupPerms")]
    group_grants: Option<String>,
    /// Whether it is an admin; without this flag it ceases to be one
    #[arg(short = 'm', long = "admin", default_value = "false")]
    is_admin: Switch,
}

impl Update {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        let account = UpdateAccount {
            access_key: self.access_key,
            secret: self.secret,
            is_admin: self.is_admin.0,
            white_list: self.white_list,
            default_topic_grant: self.default_topic_grant,
            default_group_grant: self.default_group_grant,
            topic_grants: self.topic_grants,
            group_grants: self.group_grants,
        };
        let updated = admin.update_account(&self.brokers.scope_with_slaves(), &account).await?;
        let line = |at: &String| format!("create or update plain access config to {at} success.");
        out.changed(updated, line, None)
    }
}

#[derive(Debug, clap::Args)]
#[command(mut_arg("cluster", |arg| arg.help(EVERY_BROKER)))]
pub struct Delete {
    #[command(flatten)]
    brokers: Brokers,
    /// The account
    #[arg(short = 'a', long = "accessKey")]
    access_key: String,
}

impl Delete {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        let (scope, key) = (self.brokers.scope_with_slaves(), self.access_key);
        let line = |at: &String| format!("delete plain access config account from {at} success.");
        let summary = format!("account's accessKey is:{key}");
        out.changed(admin.delete_account(&scope, &key).await?, line, Some(summary))
    }
}

#[derive(Debug, clap::Args)]
#[command(mut_arg("cluster", |arg| arg.help(EVERY_BROKER)))]
pub struct WhiteList {
    #[command(flatten)]
    brokers: Brokers,
    /// The whole list, joined by commas
    #[arg(short = 'g', long = "globalWhiteRemoteAddresses")]
    patterns: String,
    /// The file, as clusterAclConfigVersion names it [default: plain_acl.yml]
    #[arg(short = 'p', long = "aclFileFullPath")]
    file: Option<String>,
}

impl WhiteList {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        let list = SetWhiteList { patterns: self.patterns, file: self.file };
        let updated = admin.set_white_list(&self.brokers.scope_with_slaves(), &list).await?;
        let line = |at: &String| format!("update global white remote addresses to {at} success.");
        out.changed(updated, line, None)
    }
}

#[derive(Debug, clap::Args)]
#[command(mut_arg("cluster", |arg| arg.help(EVERY_BROKER)))]
pub struct Versions {
    #[command(flatten)]
    brokers: Brokers,
}

const COLUMNS: [&str; 6] = [
    "Cluster Name",
    "Broker Name",
    "Broker Addr",
    "AclFilePath",
    "AclConfigVersionNum",
    "AclLastUpdateTime",
];

impl Versions {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        let all = admin.access_files(&self.brokers.scope_with_slaves()).await?;
        out.report(all, |out, brokers| {
            let rows = brokers.iter().flat_map(|(address, it)| {
                it.files.iter().map(move |(path, version)| {
                    let time = time(version.timestamp);
                    row![it.cluster, it.broker_name, address, path, version.counter, time]
                })
            });
            out.table(&COLUMNS, rows)
        })
    }
}
