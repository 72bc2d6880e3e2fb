//! Why an operation fails.

use std::{fmt, io, path::PathBuf};

use apogee_catalog::CatalogError;
use apogee_common::{GroupName, NamespaceName, TenantName, TopicName};
use apogee_remoting::protocol::status;

use super::MAX_LISTED;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Client(#[from] apogee_client::Error),
    #[error("{0}{1}")]
    NoTopic(apogee_client::Error, Suggestion),
    #[error("there is no cluster {name:?}; the name server knows {known:?}")]
    NoCluster { name: String, known: Vec<String> },
    #[error("the broker {0} has no master")]
    NoMaster(String),
    #[error("{address} is not a master that holds the topic {topic}")]
    NotMaster { address: String, topic: TopicName },
    #[error("{0}: this node of the controller knows no leader")]
    NoLeader(String),
    #[error("the controller knows none of the brokers {0:?}")]
    NotControlled(Vec<String>),
    #[error("{name_server} knows no broker {broker:?}")]
    NoBroker { name_server: String, broker: String },
    #[error("{0} has fixed roles; only a controller can switch its master")]
    FixedRoles(String),
    #[error("{0} is not drained, since {1}; --force drains it all the same")]
    Undrainable(String, String),
    #[error(
        "{0} takes writes again; the drain was cancelled, or a replica that missed it is master"
    )]
    Undrained(String),
    #[error("{0} does not tell its brokerPermission")]
    NoPermission(String),
    #[error("the name server knows the clusters {0:?}; name one")]
    WhichCluster(Vec<String>),
    #[error("the name server knows no broker")]
    NoBrokers,
    #[error("the topic {0} has no readable queue that fits")]
    NoQueue(TopicName),
    #[error("the group {0} has no progress and no connected member{1}")]
    NoProgress(GroupName, Suggestion),
    #[error("no broker has the group {0}{1}")]
    NoGroup(GroupName, Suggestion),
    #[error("the group {group} has no offsets on the topic {topic}")]
    NoOffsets { group: GroupName, topic: TopicName },
    #[error("no member of the group {0} is connected")]
    Offline(GroupName),
    #[error("the group {group} has no member {client_id:?}{suggestion}")]
    NoMember { group: GroupName, client_id: String, suggestion: Suggestion },
    #[error("{0:?} is no push consumer, so it cannot be handed a message")]
    NotPush(String),
    #[error(
        "the group {0} is running, and its members would commit their own offsets; stop it first"
    )]
    Running(GroupName),
    #[error(
        "{0} ignored the offsets, as it does until the group has followed a reset; use resetOffsetByTime"
    )]
    CommitIgnored(String),
    #[error("{0} deleted the group, but cannot disconnect its members")]
    CannotDisconnect(String),
    #[error("no producer of the group {0:?} is connected")]
    NoProducer(String),
    #[error("no broker named {broker:?} holds the topic {topic}")]
    NotHeld { topic: TopicName, broker: String },
    #[error("{name_server} has no order conf for the topic {topic}")]
    NoOrderConf { name_server: String, topic: TopicName },
    #[error("no message was found for {0:?}")]
    NoMessage(String),
    #[error(
        "{0} has no message {1:?} in a queue; being RocketMQ's, it does not show those that it holds back"
    )]
    NotQueued(String, String),
    #[error("{0:?} is no offset id; to find a producer's id, name the topic")]
    NoOffsetId(String),
    #[error(transparent)]
    Body(#[from] apogee_common::record::InflateError),
    #[error("the master has the message, but could not confirm that it is safe")]
    Unconfirmed,
    #[error("the message was sent, but not its trace: {0}")]
    Untraced(apogee_client::Error),
    #[error("no pending message matches {0:?}")]
    NoTimer(String),
    #[error("{0} had fired or been cancelled meanwhile")]
    TimersGone(u64),
    #[error("{0} more match and are unchanged; a broker lists at most {MAX_LISTED} at a time")]
    TimersLeft(u64),
    #[error("no undecided transaction has the id {0:?}")]
    NoTransaction(String),
    #[error("{0:?} is not among the oldest {MAX_LISTED} transactions; give its offset id")]
    TransactionUnlisted(String),
    #[error("several transactions have that id; give one of the offset ids {}", .0.join(", "))]
    SeveralTransactions(Vec<String>),
    #[error("no broker has a catalog; it lives in the controller, so set their controllerAddr")]
    NoCatalog,
    #[error(transparent)]
    Catalog(#[from] CatalogError),
    #[error("the namespace {0} belongs to the tenant {1}")]
    OtherTenant(NamespaceName, TenantName),
    #[error("{0} is in use by {1}; --force deletes it with all of that")]
    InUse(String, String),
    #[error("there is no remote cluster {0}; add it with mqadmin updateRemoteCluster --namesrv")]
    NoRemote(apogee_common::ClusterName),
    #[error(
        "cluster {0} is among the replicationClusters of {1}; take it off with mqadmin setPolicy first"
    )]
    RemoteInUse(apogee_common::ClusterName, String),
    #[error("the namespace {0} is in use by {1}, so it is not pruned; see deleteNamespace")]
    Unpruned(NamespaceName, String),
    #[error("the topic {0} has no schema")]
    NoSchema(TopicName),
    #[error("the schema of {0} has the versions 1 to {1}")]
    NoVersion(TopicName, usize),
    #[error("the versions of the schema of {0} cannot be rewritten; add one, or run deleteSchema")]
    SchemaHistory(TopicName),
    #[error("the topic is deleted, but its policy and schemas are not: {0}")]
    Unforgotten(Box<Self>),
    #[error("{0:?} is a running replica, or has nothing in the archive")]
    NotRetired(String),
    #[error("{}: {cause}", path.display())]
    Backup { path: PathBuf, cause: io::Error },
    #[error(transparent)]
    Name(#[from] apogee_common::NameError),
    #[error("{}", summary(.0))]
    Several(Vec<Self>),
}

impl Error {
    /// Whether a server's access control refused. RocketMQ 4 has no code for that.
    pub fn is_denial(&self) -> bool {
        match self {
            Self::Client(error) => {
                error.code() == Some(status::NO_PERMISSION)
                    || error.code() == Some(status::SYSTEM_ERROR)
                        && error.to_string().contains("AclException")
            }
            Self::Several(errors) => errors.iter().any(Self::is_denial),
            _ => false,
        }
    }
}

/// Work on many topics meets a dead broker many times.
fn summary(errors: &[Error]) -> String {
    const MAX_SHOWN: usize = 20;
    let mut causes = Vec::new();
    for cause in errors.iter().map(Error::to_string) {
        if causes.len() == MAX_SHOWN {
            return format!("{}; and more", causes.join("; "));
        }
        if !causes.contains(&cause) {
            causes.push(cause);
        }
    }
    causes.join("; ")
}

/// The name that was probably meant, if there is one.
#[derive(Debug, Default)]
pub struct Suggestion(Option<String>);

impl Suggestion {
    pub(super) fn among(known: impl IntoIterator<Item: AsRef<str>>, given: &str) -> Self {
        let folded = given.to_lowercase();
        let others = known.into_iter().filter(|name| name.as_ref() != given);
        let rated = others.map(|name| {
            (strsim::osa_distance(&name.as_ref().to_lowercase(), &folded), name.as_ref().to_owned())
        });
        let nearest = rated.min().filter(|(edits, _)| *edits <= (given.len() / 3).min(3));
        Self(nearest.map(|(_, name)| name))
    }
}

impl fmt::Display for Suggestion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|name| write!(f, "; did you mean {name:?}?"))
    }
}

#[test]
fn only_a_near_name_is_suggested() {
    let known = ["orders", "refunds", "t"];
    let meant = ["odrers", "ORDERS", "refund", "payments", "u", "orders"];
    let meant = meant.map(|given| Suggestion::among(known, given).0.unwrap_or_default());
    assert_eq!(meant, ["orders", "orders", "refunds", "", "", ""]);
}
