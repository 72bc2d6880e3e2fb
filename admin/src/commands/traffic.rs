//! `statsAll`.

use apogee_common::TopicName;

use super::{Error, output::Output, text::row};
use crate::operations::{Admin, GroupTraffic, Traffic};

#[derive(Debug, clap::Args)]
pub struct StatsAll {
    /// Only what has had messages in the last 24 hours
    #[arg(short = 'a', long = "activeTopic")]
    active: bool,
    /// Only this topic
    #[arg(short, long)]
    topic: Option<TopicName>,
}

impl StatsAll {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        let mut traffic = admin.traffic(self.topic).await?;
        if self.active {
            traffic.value.retain_mut(|it| {
                it.groups.retain(|group| it.sent.last_day > 0 || group.delivered.last_day > 0);
                it.sent.last_day > 0 || !it.groups.is_empty()
            });
        }
        let titles = [
            "Topic",
            "Consumer Group",
            "Accumulation",
            "InTPS",
            "OutTPS",
            "InMsg24Hour",
            "OutMsg24Hour",
        ];
        out.report(traffic, |out, topics| out.table(&titles, topics.iter().flat_map(rows)))
    }
}

fn rows(Traffic { topic, sent, groups }: &Traffic) -> Vec<Vec<String>> {
    let rate = format!("{:.2}", sent.per_second);
    if groups.is_empty() {
        return vec![row![topic, "", 0, rate, "", sent.last_day, "NO_CONSUMER"]];
    }
    let rows = groups.iter().map(|GroupTraffic { group, delivered, lag }| {
        row![
            topic,
            group,
            lag,
            rate,
            format!("{:.2}", delivered.per_second),
            sent.last_day,
            delivered.last_day
        ]
    });
    rows.collect()
}
