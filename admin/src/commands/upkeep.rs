//! `cleanExpiredCQ`, `cleanUnusedTopic` and `deleteExpiredCommitLog`.

use apogee_client::Upkeep;

use super::{Error, output::Output};
use crate::operations::{Admin, Scope};

#[derive(Debug, clap::Args)]
pub struct Clean {
    /// Only this broker, as host:port
    #[arg(short = 'b', long = "brokerAddr")]
    address: Option<String>,
    /// Only the brokers of this cluster
    #[arg(short, long)]
    cluster: Option<String>,
}

impl Clean {
    pub(super) async fn queues(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        self.run(Upkeep::ExpiredQueues, admin, out).await
    }

    pub(super) async fn topics(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        self.run(Upkeep::DeletedTopics, admin, out).await
    }

    pub(super) async fn log(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        self.run(Upkeep::ExpiredLog, admin, out).await
    }

    async fn run(self, what: Upkeep, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        let scope = self.address.map(Scope::Address).or(self.cluster.map(Scope::All));
        let cleaned = admin.clean(&scope.unwrap_or(Scope::Everywhere), what).await?;
        let verdict = if cleaned.failures.is_empty() { "success" } else { "false" };
        out.report(cleaned, |out, _| out.line(verdict))
    }
}
