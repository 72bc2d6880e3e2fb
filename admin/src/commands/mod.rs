//! `mqadmin`: RocketMQ's commands, flags and columns. `docs/mqadmin.md` describes them.

mod brokers;
mod controllers;
mod flags;
mod groups;
mod lookup;
mod messages;
mod name_servers;
mod offsets;
mod output;
mod progress;
mod replicas;
mod retries;
mod timers;
mod topics;
mod transactions;

use std::{ffi::OsString, io};

use clap::{CommandFactory, Parser};
use output::Output;
pub use output::printable;

use crate::{
    bench,
    operations::{self, Admin},
};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Operation(#[from] operations::Error),
    #[error(transparent)]
    Bench(#[from] bench::Error),
    #[error("cannot print: {0}")]
    Print(#[from] io::Error),
    #[error("{0}")]
    Usage(&'static str),
    #[error("no message was found for {0:?}")]
    NoMessage(String),
    #[error("no member of the group {0} is connected")]
    Offline(apogee_common::GroupName),
    #[error("the master has the message, but could not confirm that it is safe")]
    Unconfirmed,
}

impl From<apogee_client::Error> for Error {
    fn from(error: apogee_client::Error) -> Self {
        Self::Operation(error.into())
    }
}

/// Administers an Apogee or Apache RocketMQ cluster
#[derive(Debug, Parser)]
#[command(name = "mqadmin", version, rename_all = "camelCase")]
pub enum Command {
    /// List the brokers, with their load
    ClusterList(On<brokers::ClusterList>),
    /// Change a key of running brokers
    UpdateBrokerConfig(On<brokers::UpdateConfig>),
    /// Show how far slaves have copied their master's log
    HaStatus(On<replicas::Status>),
    /// Show where each master's term begins and ends in the replicas' logs
    GetBrokerEpoch(On<replicas::Epochs>),
    /// Show which replica is the master, and which are in sync
    GetSyncStateSet(On<controllers::ShowInSync>),
    /// Make another replica the master
    ElectMaster(On<controllers::Elect>),
    /// Have the controller forget replicas
    CleanBrokerMetadata(On<controllers::Retire>),
    /// Show the controller's nodes and its leader
    GetControllerMetaData(On<controllers::Nodes>),
    /// Print the config of nodes of the controller
    GetControllerConfig(On<controllers::Nodes>),
    /// Change which nodes the controller consists of
    UpdateControllerPeers(On<controllers::SetPeers>),
    /// Create a topic, or replace its settings
    UpdateTopic(On<topics::Update>),
    /// Change a topic's permission, and nothing else
    UpdateTopicPerm(On<topics::UpdatePermission>),
    /// Delete a topic from a cluster
    DeleteTopic(On<topics::Delete>),
    /// List the topics
    TopicList(On<topics::List>),
    /// Show which brokers hold a topic
    TopicRoute(On<topics::ShowRoute>),
    /// Show the offsets of a topic's queues
    TopicStatus(On<topics::Status>),
    /// Create a consumer group, or replace its settings
    UpdateSubGroup(On<groups::Update>),
    /// Show how far groups have come, and what holds one back
    ConsumerProgress(On<progress::Progress>),
    /// Show a group's members, subscriptions and queue locks
    ConsumerConnection(On<groups::Connections>),
    /// Have a group's push consumers pop a topic, or pull it
    SetConsumeMode(On<groups::SetMode>),
    /// Move a group's offsets to a time, whether or not it is running
    ResetOffsetByTime(On<offsets::Reset>),
    /// List the messages that a group has popped and not acked, and who holds them
    AckHoles(On<retries::AckHoles>),
    /// Count a group's oldest unfinished messages as consumed
    SkipMessages(On<offsets::Skip>),
    /// List a group's dead letters, or return them to it
    DeadLetters(On<retries::DeadLetters>),
    /// List, cancel or reschedule delayed messages that are not due yet
    Timers(On<timers::Timers>),
    /// List undecided transactions, or settle one
    Transactions(On<transactions::Transactions>),
    /// Send one message
    SendMessage(On<messages::Send>),
    /// Print a topic's messages, without committing
    ConsumeMessage(On<messages::Consume>),
    /// Print messages by their offset ids
    QueryMsgById(On<lookup::ById>),
    /// List the messages that have a key
    QueryMsgByKey(On<lookup::ByKey>),
    /// Print a message by the id that its producer gave it
    QueryMsgByUniqueKey(On<lookup::ByUniqueKey>),
    /// Withdraw a broker from producers' routes
    WipeWritePerm(On<name_servers::WritePermission>),
    /// Undo wipeWritePerm
    AddWritePerm(On<name_servers::WritePermission>),
    /// Set a key in the name servers' KV config
    UpdateKvConfig(On<name_servers::PutKv>),
    /// Remove a key from the name servers' KV config
    DeleteKvConfig(On<name_servers::KvKey>),
    /// Load a cluster and report rates and latency percentiles
    Bench(On<bench::Args>),
}

// A command's own flags, and the cluster that it runs on.
#[derive(Debug, clap::Args)]
pub struct On<F: clap::Args> {
    /// Name servers, as host:port joined by ';'
    #[arg(short = 'n', long = "namesrvAddr", env = "NAMESRV_ADDR", value_name = "ADDRS")]
    #[arg(global = true)]
    name_servers: Option<String>,
    #[command(flatten)]
    flags: F,
}

impl<F: clap::Args> On<F> {
    async fn run(
        self,
        out: &mut Output<'_>,
        command: impl AsyncFnOnce(F, &Admin, &mut Output<'_>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let name_servers = flags::addresses(&self.name_servers.unwrap_or_default());
        let dialer = apogee_client::dialer(&apogee_common::config::rocketmq_home());
        let dialer = dialer.inspect_err(|error| {
            let warning =
                printable(&format!("warning: {error}; requests are not signed")).to_string();
            _ = io::Write::write_fmt(&mut io::stderr(), format_args!("{warning}\n"));
        });
        command(self.flags, &Admin::new(name_servers).with_dialer(dialer.unwrap_or_default()), out)
            .await
    }
}

impl Command {
    /// Like RocketMQ's `mqadmin`, it takes the command's name in any letter case.
    pub fn from_args(args: impl IntoIterator<Item: Into<OsString>>) -> Result<Self, clap::Error> {
        let mut args: Vec<OsString> = args.into_iter().map(Into::into).collect();
        let all = Self::command();
        if let Some(given) = args.get_mut(1)
            && let Some(known) =
                all.get_subcommands().find(|c| given.eq_ignore_ascii_case(c.get_name()))
        {
            *given = known.get_name().into();
            if matches!(known.get_name(), "electMaster" | "cleanBrokerMetadata") {
                args.iter_mut().for_each(spell_out_broker_name);
            }
        }
        Self::try_parse_from(args)
    }

    pub async fn run(self, out: &mut dyn io::Write) -> Result<(), Error> {
        let out = &mut Output(out);
        match self {
            Self::ClusterList(on) => on.run(out, brokers::ClusterList::run).await,
            Self::UpdateBrokerConfig(on) => on.run(out, brokers::UpdateConfig::run).await,
            Self::HaStatus(on) => on.run(out, replicas::Status::run).await,
            Self::GetBrokerEpoch(on) => on.run(out, replicas::Epochs::run).await,
            Self::GetSyncStateSet(on) => on.run(out, controllers::ShowInSync::run).await,
            Self::ElectMaster(on) => on.run(out, controllers::Elect::run).await,
            Self::CleanBrokerMetadata(on) => on.run(out, controllers::Retire::run).await,
            Self::GetControllerMetaData(on) => on.run(out, controllers::Nodes::metadata).await,
            Self::GetControllerConfig(on) => on.run(out, controllers::Nodes::config).await,
            Self::UpdateControllerPeers(on) => on.run(out, controllers::SetPeers::run).await,
            Self::UpdateTopic(on) => on.run(out, topics::Update::run).await,
            Self::UpdateTopicPerm(on) => on.run(out, topics::UpdatePermission::run).await,
            Self::DeleteTopic(on) => on.run(out, topics::Delete::run).await,
            Self::TopicList(on) => on.run(out, topics::List::run).await,
            Self::TopicRoute(on) => on.run(out, topics::ShowRoute::run).await,
            Self::TopicStatus(on) => on.run(out, topics::Status::run).await,
            Self::UpdateSubGroup(on) => on.run(out, groups::Update::run).await,
            Self::ConsumerProgress(on) => on.run(out, progress::Progress::run).await,
            Self::ConsumerConnection(on) => on.run(out, groups::Connections::run).await,
            Self::SetConsumeMode(on) => on.run(out, groups::SetMode::run).await,
            Self::ResetOffsetByTime(on) => on.run(out, offsets::Reset::run).await,
            Self::AckHoles(on) => on.run(out, retries::AckHoles::run).await,
            Self::SkipMessages(on) => on.run(out, offsets::Skip::run).await,
            Self::DeadLetters(on) => on.run(out, retries::DeadLetters::run).await,
            Self::Timers(on) => on.run(out, timers::Timers::run).await,
            Self::Transactions(on) => on.run(out, transactions::Transactions::run).await,
            Self::SendMessage(on) => on.run(out, messages::Send::run).await,
            Self::ConsumeMessage(on) => on.run(out, messages::Consume::run).await,
            Self::QueryMsgById(on) => on.run(out, lookup::ById::run).await,
            Self::QueryMsgByKey(on) => on.run(out, lookup::ByKey::run).await,
            Self::QueryMsgByUniqueKey(on) => on.run(out, lookup::ByUniqueKey::run).await,
            Self::WipeWritePerm(on) => on.run(out, name_servers::WritePermission::wipe).await,
            Self::AddWritePerm(on) => on.run(out, name_servers::WritePermission::add).await,
            Self::UpdateKvConfig(on) => on.run(out, name_servers::PutKv::run).await,
            Self::DeleteKvConfig(on) => on.run(out, name_servers::KvKey::delete).await,
            Self::Bench(on) => {
                on.run(out, async |args, admin, _| Ok(bench::run(admin.client(), args).await?))
                    .await
            }
        }
    }
}

/// clap has no short flags of two letters, and would read RocketMQ's `-bn` as `-b n`.
fn spell_out_broker_name(arg: &mut OsString) {
    let rest = arg.to_str().and_then(|arg| arg.strip_prefix("-bn"));
    if let Some(rest) = rest.filter(|rest| rest.is_empty() || rest.starts_with('=')) {
        *arg = format!("--brokerName{rest}").into();
    }
}

#[test]
fn no_two_flags_clash() {
    Command::command().debug_assert();
}
