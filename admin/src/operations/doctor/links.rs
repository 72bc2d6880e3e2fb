//! Whether topics get to their other clusters.

use super::{Findings, Severity::Problem};
use crate::operations::{Admin, LinkReport};

impl Admin {
    /// The other checks tell of the brokers that do not answer.
    pub(super) async fn examine_links(&self, findings: &mut Findings) {
        let links = self.links(None).await.map(|it| it.value).unwrap_or_default();
        for LinkReport { topic, remote, figures, last_error, .. } in
            links.into_iter().filter(|it| it.outbound)
        {
            let what = match last_error {
                Some(error) if !figures.connected => {
                    format!("is not being copied to {remote}: {}", error.cause)
                }
                _ if figures.msg_rate_expired > 0.0 => {
                    format!("is losing messages that {remote} lacks")
                }
                _ => continue,
            };
            findings
                .add(
                    Problem,
                    "link",
                    format!("topic {topic} {what}"),
                    "Remove the cause, and watch its backlog",
                )
                .mqadmin("replicationStatus -t {} --perQueue", &[&topic]);
        }
    }
}
