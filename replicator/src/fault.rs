//! Why a link does not get on.

use apogee_catalog::CatalogError;
use apogee_common::{ClusterName, GroupName, TenantName};
use apogee_store::{FileError, ReadError, WriteError};

use crate::wire::WireError;

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    /// One that still holds.
    #[error("{0}")]
    Earlier(String),
    #[error("its name servers know no cluster called {0}, only: {1}")]
    NoCluster(ClusterName, String),
    #[error("its broker group {0} has no master; if it is gone for good, see --goneBrokers")]
    NoMaster(String),
    #[error("none of its brokers has a queue of the topic that takes messages")]
    NoTarget,
    #[error("the schemas cannot be copied: {0}")]
    Schemas(Box<Self>),
    #[error("the namespace was deleted there")]
    NoNamespace,
    #[error("the namespace belongs to the tenant {0} there")]
    OtherTenant(TenantName),
    #[error("the progress of the group {0} is refused: {1}")]
    Group(GroupName, String),
    #[error("the policy has changed")]
    Superseded,
    #[error(transparent)]
    Call(#[from] apogee_client::Error),
    #[error(transparent)]
    Catalog(#[from] CatalogError),
    #[error(transparent)]
    Wire(#[from] WireError),
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error(transparent)]
    Write(#[from] WriteError),
    #[error(transparent)]
    Task(#[from] tokio::task::JoinError),
}
