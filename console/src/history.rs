//! The last hour's rates and lag, and since when each group has stood where it does. It is in memory.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet, HashMap, VecDeque},
    time::{Duration, Instant},
};

use apogee_admin::operations::{Admin, Error, GroupReport, Load, Vitals, lag};
use apogee_common::{GroupName, QueueOffset, Timestamp};
use apogee_remoting::protocol::MessageQueue;
use serde::Serialize;
use tokio::time::sleep;

const PERIOD: Duration = Duration::from_secs(5);
/// A round that takes long is followed by so many times as much rest, so a large cluster is asked less.
const REST: u32 = 20;
/// After a refusal, which goes into an audit log.
const DENIED_PERIOD: Duration = Duration::from_secs(600);
const SPAN_MILLIS: u64 = 3_600_000;
/// Pages add points too, but not more often than this.
const MIN_STEP_MILLIS: u64 = 2000;
/// Clients commit every 5 s.
const STANDSTILL_MILLIS: u64 = 12_000;

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Point<T> {
    at: Timestamp,
    #[serde(flatten)]
    value: T,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct Lag {
    lag: u64,
}

#[derive(Default)]
struct Series<T>(VecDeque<Point<T>>);

impl<T: PartialEq + Clone> Series<T> {
    fn add(&mut self, at: Timestamp, value: T) {
        if self.0.back().is_none_or(|last| at - last.at >= MIN_STEP_MILLIS) {
            self.0.push_back(Point { at, value });
        }
        while self.0.pop_front_if(|first| at - first.at > SPAN_MILLIS).is_some() {}
    }

    fn points(&self) -> Vec<Point<T>> {
        self.0.iter().cloned().collect()
    }
}

#[derive(Default)]
struct Group {
    lag: Series<Lag>,
    /// For each queue with lag: the floor, and when it was first seen there.
    floors: BTreeMap<MessageQueue, (QueueOffset, Timestamp)>,
}

#[derive(Default)]
pub struct History {
    load: RefCell<Series<Load>>,
    groups: RefCell<HashMap<GroupName, Group>>,
    /// When each broker group was last in the routes. Name servers forget one that has died.
    brokers: RefCell<BTreeMap<String, Timestamp>>,
}

impl History {
    pub async fn keep_sampling(&self, own: &Admin) {
        let fork = || own.fork(own.client().dialer().clone());
        let load = repeat(async || {
            let brokers = fork()
                .brokers(None)
                .await?
                .unless_none(|all| all.iter().all(|it| it.figures.is_empty()))?;
            self.absences(brokers.value.iter().map(|it| it.name.clone()).collect());
            let loads = brokers.value.iter().map(|it| Vitals::new(&it.figures).load);
            if brokers.failures.is_empty() {
                self.note_load(loads);
            }
            Ok(())
        });
        let lag = repeat(async || {
            let reports = fork().group_reports(None).await?.unless_none(Vec::is_empty)?;
            // A broker that does not answer would look like a drop.
            if reports.failures.is_empty() {
                reports
                    .value
                    .iter()
                    .for_each(|(group, report)| self.note_group(group, report, Timestamp::now()));
            }
            let is_recent = |it: &Point<Lag>| Timestamp::now() - it.at <= SPAN_MILLIS;
            self.groups.borrow_mut().retain(|_, it| it.lag.0.back().is_some_and(is_recent));
            Ok(())
        });
        tokio::join!(load, lag);
    }

    /// Takes note of the broker groups that are there, and says which have gone within the last hour.
    pub fn absences(&self, present: BTreeSet<String>) -> Vec<String> {
        let (mut known, now) = (self.brokers.borrow_mut(), Timestamp::now());
        known.retain(|name, at| !present.contains(name) && now - *at <= SPAN_MILLIS);
        let gone = known.iter().map(|(name, at)| {
            format!(
                "{name} was last in the routes {} s ago, so what it holds is missing here",
                (now - *at) / 1000
            )
        });
        let gone = gone.collect();
        known.extend(present.into_iter().map(|name| (name, now)));
        gone
    }

    pub fn note_load(&self, brokers: impl IntoIterator<Item = Load>) {
        Load::total(brokers)
            .into_iter()
            .for_each(|it| self.load.borrow_mut().add(Timestamp::now(), it));
    }

    pub fn note_group(&self, name: &GroupName, report: &GroupReport, now: Timestamp) {
        let mut groups = self.groups.borrow_mut();
        let group = groups.entry(name.clone()).or_default();
        group.lag.add(now, Lag { lag: report.lag });
        let floors = report.queues.iter().filter(|(_, it)| lag(it) > 0).map(|(queue, progress)| {
            let same = group.floors.get(queue).filter(|(floor, _)| *floor == progress.floor());
            (queue.clone(), same.copied().unwrap_or((progress.floor(), now)))
        });
        group.floors = floors.collect();
    }

    pub fn load(&self) -> Vec<Point<Load>> {
        self.load.borrow().points()
    }

    pub fn lag(&self, group: &str) -> Vec<Point<Lag>> {
        self.groups.borrow().get(group).map(|it| it.lag.points()).unwrap_or_default()
    }

    pub fn latest_lag(&self, group: &str) -> u64 {
        let groups = self.groups.borrow();
        groups.get(group).and_then(|it| it.lag.0.back()).map_or(0, |it| it.value.lag)
    }

    pub fn stands_still(
        &self,
        group: &str,
        queue: &MessageQueue,
        floor: QueueOffset,
        now: Timestamp,
    ) -> bool {
        let groups = self.groups.borrow();
        let seen = groups.get(group).and_then(|it| it.floors.get(queue));
        seen.is_some_and(|&(seen, since)| seen == floor && now - since >= STANDSTILL_MILLIS)
    }
}

async fn repeat(sample: impl AsyncFn() -> Result<(), Error>) {
    loop {
        let start = Instant::now();
        sleep(match sample().await {
            Err(error) if error.is_denial() => DENIED_PERIOD,
            Err(_) => PERIOD,
            Ok(()) => PERIOD.max(start.elapsed() * REST).min(Duration::from_secs(60)),
        })
        .await;
    }
}

#[cfg(test)]
mod tests {
    use apogee_common::QueueId;
    use apogee_remoting::protocol::stats::QueueProgress;

    use super::*;

    #[test]
    fn a_group_stands_still_only_while_its_floor_does_and_an_hour_is_kept() {
        let (history, group) = (History::default(), "g".parse::<GroupName>().unwrap());
        let queue = MessageQueue {
            topic: "t".parse().unwrap(),
            broker_name: "b".into(),
            queue: QueueId(0),
        };
        let is_still_at = |seconds: u64, floor: u64| {
            let (mut report, now, committed) =
                (GroupReport::default(), Timestamp(seconds * 1000), QueueOffset(floor));
            let progress = QueueProgress {
                max_offset: QueueOffset(9),
                committed,
                pulled: committed,
                acked_ahead: 0,
                last_consumed_millis: 0,
            };
            report.queues.insert(queue.clone(), progress);
            history.note_group(&group, &report, now);
            history.stands_still(&group, &queue, committed, now)
        };
        let steps = [(0, 1), (1, 1), (12, 1), (15, 2), (26, 2), (27, 2), (30, 9), (3620, 9)];
        let still = steps.map(|(seconds, floor)| is_still_at(seconds, floor));
        assert_eq!(still, [false, false, true, false, false, true, false, false]);
        assert_eq!(
            Vec::from_iter(history.lag(&group).iter().map(|it| it.at.0 / 1000)),
            [26, 30, 3620]
        );
    }
}
