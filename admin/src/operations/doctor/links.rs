//! Whether topics get to their other clusters.

use apogee_common::Timestamp;

use super::{
    Findings,
    Severity::{Problem, Warning},
};
use crate::operations::{Admin, LinkReport};

/// Progress may be refused while messages flow. That error then comes again and again.
const RECENT_MILLIS: u64 = 10_000;

impl Admin {
    /// The other checks tell of the brokers that do not answer.
    pub(super) async fn examine_links(&self, findings: &mut Findings) {
        let links = self.links(None).await.map(|it| it.value).unwrap_or_default();
        for LinkReport { topic, remote, figures, last_error, .. } in
            links.into_iter().filter(|it| it.outbound)
        {
            let mut severity = Problem;
            let what = match last_error {
                Some(error) if !figures.connected => {
                    format!("is not being copied to {remote}: {}", error.cause)
                }
                _ if figures.msg_rate_expired > 0.0 => {
                    format!("is losing messages that {remote} lacks")
                }
                Some(error) if Timestamp::now() - error.at < RECENT_MILLIS => {
                    severity = Warning;
                    format!("has had trouble with {remote}: {}", error.cause)
                }
                _ => continue,
            };
            findings
                .add(
                    severity,
                    "link",
                    format!("topic {topic} {what}"),
                    "Remove the cause, and watch its backlog",
                )
                .mqadmin("replicationStatus -t {} --perQueue", &[&topic]);
        }
    }
}
