//! `mqadmin`: RocketMQ's commands, flags and columns. `docs/mqadmin.md` describes them.
//!
//! A command is a struct of flags, a method that runs an operation and shows its result on an
//! `Output`, and a line in the table below.

mod accounts;
mod brokers;
mod catalog;
mod clients;
mod completions;
mod controllers;
mod doctor;
mod error;
mod export;
mod flags;
mod groups;
mod links;
mod lists;
mod lookup;
mod members;
mod message;
mod name_servers;
mod offsets;
mod output;
mod parse;
mod placement;
mod policies;
mod progress;
mod queues;
mod reading;
mod replicas;
mod retries;
mod routes;
mod sending;
mod story;
mod tenants;
mod text;
mod timers;
mod topics;
mod traces;
mod traffic;
mod transactions;
mod upkeep;

use std::{io, time::Duration};

use clap::Parser;
pub use completions::Completions;
pub use error::Error;
use futures_util::future::LocalBoxFuture;
pub use output::Output;
pub use parse::parse;
pub use text::{Text, printable};

use crate::{bench, operations::Admin};

macro_rules! commands {
    ($($(#[$meta:meta])* $name:ident($flags:ty) => $method:ident,)*) => {
        /// Administers an Apogee or Apache RocketMQ cluster
        #[derive(Debug, Parser)]
        #[command(name = "mqadmin", version, rename_all = "camelCase")]
        pub enum Command {
            $($(#[$meta])* $name(On<$flags>),)*
        }

        impl Command {
            // An `async fn` would be compiled in the caller's crate, with every command in one unit.
            pub fn run(self, out: &mut dyn io::Write) -> LocalBoxFuture<'_, Result<(), Error>> {
                match self {
                    $(Self::$name(on) => on.start(out, <$flags>::$method),)*
                }
            }
        }
    };
}

commands! {
    /// Find what is wrong with a cluster, and how to mend it
    Doctor(doctor::Doctor) => run,
    /// List the brokers, with their load
    ClusterList(brokers::ClusterList) => run,
    /// Print brokers' figures
    BrokerStatus(brokers::Status) => run,
    /// Print brokers' configs
    GetBrokerConfig(brokers::GetConfig) => run,
    /// Change a key of running brokers
    UpdateBrokerConfig(brokers::UpdateConfig) => run,
    /// Show each topic's traffic, and that of its groups
    StatsAll(traffic::StatsAll) => run,
    /// Remove queue files whose messages have expired
    #[command(name = "cleanExpiredCQ")]
    CleanExpiredCQ(upkeep::Clean) => queues,
    /// Remove the files of deleted topics
    CleanUnusedTopic(upkeep::Clean) => topics,
    /// Remove expired segments of the log now, whatever the hour
    DeleteExpiredCommitLog(upkeep::Clean) => log,
    /// Write topics and groups to a file
    ExportMetadata(export::ExportMetadata) => run,
    /// Write the masters' main settings to a file
    ExportConfigs(export::ExportConfigs) => run,
    /// Show how far slaves have copied their master's log
    HaStatus(replicas::Status) => run,
    /// Show where each master's term begins and ends in the replicas' logs
    GetBrokerEpoch(replicas::Epochs) => run,
    /// Show which replica is the master, and which are in sync
    GetSyncStateSet(controllers::ShowInSync) => run,
    /// Make another replica the master
    ElectMaster(controllers::Elect) => run,
    /// Spread masters evenly over hosts, by planned switches
    BalanceMasters(placement::Balance) => run,
    /// Stop sends to a broker group, and wait until it is safe to remove
    DrainBroker(placement::Drain) => run,
    /// List what the controller has decided about elastic topics, and why
    PlacementLog(placement::Log) => run,
    /// Have the controller forget replicas
    CleanBrokerMetadata(controllers::Retire) => run,
    /// Show the controller's nodes and its leader
    GetControllerMetaData(controllers::Nodes) => metadata,
    /// Print the config of nodes of the controller
    GetControllerConfig(controllers::Nodes) => config,
    /// Change a key of running nodes of the controller
    UpdateControllerConfig(controllers::UpdateConfig) => run,
    /// Change which nodes the controller consists of
    UpdateControllerPeers(controllers::SetPeers) => run,
    /// Create a topic, or replace its settings
    UpdateTopic(topics::Update) => run,
    /// Create or replace the topics in a file
    UpdateTopicList(lists::FromFile) => topics,
    /// Change a topic's permission, and nothing else
    UpdateTopicPerm(topics::UpdatePermission) => run,
    /// Delete a topic from a cluster
    DeleteTopic(topics::Delete) => run,
    /// List the topics
    TopicList(routes::List) => run,
    /// Show which brokers hold a topic
    TopicRoute(routes::ShowRoute) => run,
    /// List the clusters that hold a topic
    TopicClusterList(routes::Clusters) => run,
    /// Show how consumers would divide a topic's queues
    #[command(name = "allocateMQ")]
    AllocateMQ(routes::Allocate) => run,
    /// Show the offsets of a topic's queues
    TopicStatus(queues::Status) => run,
    /// Print the entries of one queue
    QueryCq(queues::Entries) => run,
    /// Create a consumer group, or replace its settings
    UpdateSubGroup(groups::Update) => run,
    /// Create or replace the consumer groups in a file
    UpdateSubGroupList(lists::FromFile) => groups,
    /// Delete a consumer group
    DeleteSubGroup(groups::Delete) => run,
    /// Print a group's settings
    GetConsumerConfig(groups::GetConfig) => run,
    /// Have a group's push consumers pop a topic, or pull it
    SetConsumeMode(groups::SetMode) => run,
    /// Show how far groups have come, and what holds one back
    ConsumerProgress(progress::Progress) => run,
    /// Show a group's members, subscriptions and queue locks
    ConsumerConnection(clients::Consumers) => run,
    /// Ask a group's members what they are doing
    ConsumerStatus(members::Status) => run,
    /// List the producers of a group
    ProducerConnection(clients::Producers) => run,
    /// List the producers that are connected to a broker
    Producer(clients::AllProducers) => run,
    /// Move a group's offsets to a time, whether or not it is running
    ResetOffsetByTime(offsets::Reset) => run,
    /// Move a group to the end of a topic
    SkipAccumulatedMessage(offsets::SkipAll) => run,
    /// Give a group the offsets that another has on a topic
    CloneGroupOffset(offsets::CloneOffsets) => run,
    /// Count a group's oldest unfinished messages as consumed
    SkipMessages(offsets::Skip) => run,
    /// List the messages that a group has popped and not acked, and who holds them
    AckHoles(retries::AckHoles) => run,
    /// List a group's dead letters, or return them to it
    DeadLetters(retries::DeadLetters) => run,
    /// List, cancel or reschedule delayed messages that are not due yet
    Timers(timers::Timers) => run,
    /// List undecided transactions, or settle one
    Transactions(transactions::Transactions) => run,
    /// Send one message
    SendMessage(sending::Send) => run,
    /// Time sends to a broker's own topic
    SendMsgStatus(sending::TimeBroker) => run,
    /// Time sends to each queue of a topic
    #[command(name = "checkMsgSendRT")]
    CheckMsgSendRT(sending::TimeTopic) => run,
    /// Print a topic's messages, without committing
    ConsumeMessage(reading::Consume) => run,
    /// Print a topic's messages by time and tag
    PrintMsg(reading::Print) => run,
    /// Print one queue's messages, or count their tags
    PrintMsgByQueue(reading::PrintQueue) => run,
    /// Print messages by their offset ids
    QueryMsgById(lookup::ById) => run,
    /// List the messages that have a key
    QueryMsgByKey(lookup::ByKey) => run,
    /// Print a message by the id that its producer gave it
    QueryMsgByUniqueKey(lookup::ByUniqueKey) => run,
    /// Print the message at an offset of a queue
    QueryMsgByOffset(lookup::ByOffset) => run,
    /// Tell where a message is, and what each group has done with it
    ExplainMessage(story::Explain) => run,
    /// Show who sent a message, and who consumed it
    QueryMsgTraceById(traces::ById) => run,
    /// Withdraw a broker from producers' routes
    WipeWritePerm(name_servers::WritePermission) => wipe,
    /// Undo wipeWritePerm
    AddWritePerm(name_servers::WritePermission) => add,
    /// Set a key in the name servers' KV config
    UpdateKvConfig(name_servers::PutKv) => run,
    /// Remove a key from the name servers' KV config
    DeleteKvConfig(name_servers::KvKey) => delete,
    /// Print, set or remove the queues of an ordered topic
    UpdateOrderConf(name_servers::OrderConf) => run,
    /// Print the name servers' configs
    GetNamesrvConfig(name_servers::GetConfig) => run,
    /// Change a key of running name servers
    UpdateNamesrvConfig(name_servers::UpdateConfig) => run,
    /// Create an account on brokers, or change it
    UpdateAclConfig(accounts::Update) => run,
    /// Delete an account from brokers
    #[command(visible_alias = "deleteAclConfig")]
    DeleteAccessConfig(accounts::Delete) => run,
    /// Replace brokers' list of hosts that need no account
    UpdateGlobalWhiteAddr(accounts::WhiteList) => run,
    /// List brokers' access files, and how often each was changed
    ClusterAclConfigVersion(accounts::Versions) => run,
    /// Create a tenant, or change it
    UpdateTenant(tenants::UpdateTenant) => run,
    /// List the tenants
    TenantList(tenants::List) => tenants,
    /// Delete a tenant
    DeleteTenant(tenants::DeleteTenant) => run,
    /// Create a namespace
    UpdateNamespace(tenants::UpdateNamespace) => run,
    /// List the namespaces
    NamespaceList(tenants::List) => namespaces,
    /// Delete a namespace
    DeleteNamespace(tenants::DeleteNamespace) => run,
    /// Set keys of a namespace's or a topic's policy
    SetPolicy(policies::Set) => run,
    /// Remove keys from a policy, so that the level above decides
    RemovePolicy(policies::Remove) => run,
    /// Show each key's value in force, and where it comes from
    GetPolicy(policies::Subject) => get,
    /// Add a version to a topic's schema
    UpdateSchema(policies::UpdateSchema) => run,
    /// Print a version of a topic's schema
    GetSchema(policies::GetSchema) => run,
    /// Delete all versions of a topic's schema
    DeleteSchema(policies::DeleteSchema) => run,
    /// Add or change a cluster to which topics can be copied
    UpdateRemoteCluster(links::UpdateRemote) => run,
    /// List those clusters
    RemoteClusterList(links::ListRemotes) => run,
    /// Forget such a cluster
    DeleteRemoteCluster(links::DeleteRemote) => run,
    /// Show how topics are being copied to and from other clusters
    ReplicationStatus(links::Status) => run,
    /// Print tenants, namespaces, policies, schemas and remote clusters as TOML
    ExportCatalog(catalog::Export) => run,
    /// Make the catalog what a TOML file says
    ApplyCatalog(catalog::Apply) => run,
    /// List the files, objects, offsets and catalog entries that nothing refers to
    FindOrphans(catalog::FindOrphans) => run,
    /// Load a cluster and report rates and latency percentiles
    Bench(bench::Args) => run,
}

// A command's own flags, and those that all have.
#[derive(Debug, clap::Args)]
pub struct On<F: clap::Args> {
    #[command(flatten)]
    flags: F,
    /// Name servers, as host:port joined by ';'
    #[arg(short = 'n', long = "namesrvAddr", env = "NAMESRV_ADDR", value_name = "ADDRS")]
    #[arg(global = true)]
    name_servers: Option<String>,
    /// Print each result as a line of JSON
    #[arg(long, global = true)]
    json: bool,
    /// How long each connect and each call may take
    #[arg(long, global = true, value_name = "DURATION", default_value = "5s", value_parser = flags::limit)]
    timeout: Duration,
}

impl<F: clap::Args + 'static> On<F> {
    /// Boxed, so that the stack need not have room for every command at once.
    pub fn start<'a>(
        self,
        to: &'a mut dyn io::Write,
        command: impl AsyncFnOnce(F, &Admin, &mut Output<'_>) -> Result<(), Error> + 'a,
    ) -> LocalBoxFuture<'a, Result<(), Error>> {
        Box::pin(async move {
            let mut out = Output::new(to, self.json);
            let name_servers = flags::addresses(&self.name_servers.unwrap_or_default());
            let (dialer, warnings) = apogee_client::tool_dialer()?;
            warnings.iter().for_each(|warning| out.warn(warning));
            let admin = Admin::new(name_servers, self.timeout).with_dialer(dialer);
            let admin = admin.watched_by(out.watcher());
            command(self.flags, &admin, &mut out).await
        })
    }
}

impl bench::Args {
    async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        let report = bench::measure(admin.client(), self).await?;
        out.show(&report, |out| out.lines(report.to_string().lines()))
    }
}

#[test]
fn no_two_flags_clash() {
    <Command as clap::CommandFactory>::command().debug_assert();
}
