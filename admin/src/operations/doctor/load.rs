//! Whether the broker groups of a cluster get like shares of the sends.
//!
//! It goes by ratios, over the shortest time that has enough messages, so a quiet cluster counts too.

use std::collections::BTreeMap;

use apogee_common::TopicName;
use apogee_remoting::protocol::placement::{SendWindow, Sends};
use futures_util::future::join_all;

use super::{Findings, Severity::Warning};
use crate::operations::Admin;

const UNEVEN: f64 = 2.0;
/// Of the busiest group. With fewer, chance could make up the difference.
const MIN_MESSAGES: u64 = 60;
const MAX_TOPICS: usize = 3;

/// The busiest and the idlest group, and the topics that make most of the difference.
#[derive(Debug, PartialEq)]
struct Skew<'a> {
    busy: (&'a str, f64),
    idle: (&'a str, f64),
    topics: Vec<(&'a TopicName, f64)>,
}

fn per_minute(window: &SendWindow, messages: u64) -> f64 {
    messages as f64 * 60_000.0 / window.millis.max(1) as f64
}

fn skew(groups: &[(String, Sends)]) -> Option<Skew<'_>> {
    let total =
        |it: &SendWindow| it.messages.values().fold(0, |sum: u64, n| sum.saturating_add(*n));
    let rate = |it: &SendWindow| per_minute(it, total(it));
    let ((busy, most), (idle, least)) =
        (0..groups.first()?.1.windows.len()).find_map(|length| {
            let all =
                groups.iter().filter_map(|(name, it)| Some((&**name, it.windows.get(length)?)));
            let by_rate =
                |a: &(_, &SendWindow), b: &(_, &SendWindow)| rate(a.1).total_cmp(&rate(b.1));
            let (busy, idle) = (all.clone().max_by(by_rate)?, all.min_by(by_rate)?);
            (total(busy.1) >= MIN_MESSAGES).then_some((busy, idle))
        })?;
    let excess = most.messages.iter().map(|(topic, &count)| {
        let there = least.messages.get(topic).map_or(0.0, |&count| per_minute(least, count));
        (topic, (per_minute(most, count) - there) / (rate(most) - rate(least)))
    });
    let mut topics = Vec::from_iter(excess.filter(|(_, share)| *share > 0.0));
    topics.sort_by(|a, b| b.1.total_cmp(&a.1));
    topics.truncate(MAX_TOPICS);
    let (busy, idle) = ((busy, rate(most)), (idle, rate(least)));
    (busy.1 > idle.1 * UNEVEN).then_some(Skew { busy, idle, topics })
}

impl Admin {
    /// RocketMQ's brokers and those being drained are left out. Other checks tell of silent ones.
    pub(super) async fn examine_load(&self, cluster: Option<&str>, findings: &mut Findings) {
        let groups = self.brokers_in(cluster).await.unwrap_or_default();
        let answers = groups.iter().map(async |it| self.master(it).ok()?.sends().await.ok());
        let mut clusters = BTreeMap::<_, Vec<_>>::new();
        for (group, sends) in groups.iter().zip(join_all(answers).await) {
            let sends = sends.filter(|it| it.is_writable).map(|it| (group.name.clone(), it));
            clusters.entry(&group.cluster).or_default().extend(sends);
        }
        for Skew { busy, idle, topics } in clusters.values().filter_map(|groups| skew(groups)) {
            let (mut causes, mut missing) = (Vec::new(), Vec::new());
            for (topic, share) in topics {
                let route = self.client.route(topic).await.ok();
                let is_missing = route.is_some_and(|it| it.broker(idle.0).is_none());
                let lack = if is_missing { format!(", not on {}", idle.0) } else { String::new() };
                causes.push(format!("{topic} ({:.0} %{lack})", share.min(1.0) * 100.0));
                missing.extend(is_missing.then_some(topic));
            }
            let what = format!(
                "{} takes {:.1} messages a minute and {} takes {:.1}; the difference is from {}",
                busy.0,
                busy.1,
                idle.0,
                idle.1,
                causes.join(", ")
            );
            let advice = "Let those topics spread. Of one that is on both, compare the numbers of \
                          queues, and how producers choose them";
            let remedy = findings.add(Warning, "uneven-load", what, advice);
            missing.into_iter().fold(remedy, |remedy, topic| {
                remedy.mqadmin("setPolicy -t {} placement=elastic", &[topic])
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// With the messages of the topics `x` and `y`, in a minute and in an hour.
    fn group(name: &str, counts: [[u64; 2]; 2]) -> (String, Sends) {
        let windows = [60_000, 3_600_000].into_iter().zip(counts).map(|(millis, counts)| {
            let topics = ["x", "y"].map(|it| it.parse().unwrap());
            SendWindow { millis, messages: topics.into_iter().zip(counts).collect() }
        });
        (name.into(), Sends { is_writable: true, windows: windows.collect() })
    }

    #[test]
    fn a_quiet_cluster_is_judged_by_the_hour_and_a_busy_one_by_the_minute() {
        let quiet = [group("a", [[2, 1], [120, 60]]), group("b", [[0, 1], [0, 60]])];
        let x = "x".parse().unwrap();
        assert_eq!(
            skew(&quiet),
            Some(Skew { busy: ("a", 3.0), idle: ("b", 1.0), topics: vec![(&x, 1.0)] })
        );
        let mended = [group("a", [[90, 0], [9000, 0]]), group("b", [[80, 0], [80, 0]])];
        assert_eq!(skew(&mended), None);
        assert_eq!(skew(&[group("a", [[9, 0], [9, 0]]), group("b", [[0; 2]; 2])]), None);
    }
}
