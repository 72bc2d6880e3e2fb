//! `doctor`.

use std::time::Duration;

use super::{Error, flags, output::Output};
use crate::operations::{Admin, Finding, Severity, Thresholds};

#[derive(Debug, clap::Args)]
pub struct Doctor {
    /// Only this cluster
    #[arg(short = 'c', long = "clusterName")]
    cluster: Option<String>,
    /// Suspect a group whose oldest unfinished message is this old
    #[arg(long = "stuckAfter", value_name = "DURATION", default_value = "5m", value_parser = flags::wait)]
    stuck_after: Duration,
    /// Call it stuck if it does not move in this long. Clients commit every 5 s
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = flags::wait)]
    watch: Duration,
}

impl Doctor {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        let Self { cluster, stuck_after, watch } = self;
        let findings = admin.examine(cluster.as_deref(), Thresholds { stuck_after, watch }).await?;
        let problems = findings.iter().filter(|it| it.severity == Severity::Problem).count();
        out.show(&findings, |out| {
            for Finding { severity, what, advice, commands, .. } in &findings {
                let label = if *severity == Severity::Problem { "PROBLEM" } else { "WARNING" };
                out.lines([format!("{label}: {what}"), format!("  {advice}.")])?;
                out.lines(commands.iter().map(|command| format!("    {command}")))?;
                out.line("")?;
            }
            out.line(format_args!("Problems: {problems}. Warnings: {}.", findings.len() - problems))
        })?;
        if problems == 0 { Ok(()) } else { Err(Error::Unwell) }
    }
}
