//! Telling a remote what each group has consumed here.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use apogee_common::{GroupName, LogOffset, QueueId, QueueOffset};
use apogee_remoting::protocol::code::COPY_PROGRESS;
use apogee_store::{Queue, ReadError, Step, Topic, WriteError};
use futures_util::future::join_all;
use tokio::time::{sleep, timeout};

use super::{Ranges, acked, claims::Claimer, owings::Fired, without};
use crate::{
    Fault, Link, places,
    remote::Line,
    wire::{self, Heard, Report, Verdict},
};

const PERIOD: Duration = Duration::from_millis(200);
const RETRY: Duration = Duration::from_millis(500);
/// For a master that did not answer the last round, which holds up all others while it is waited for.
const PROBE: Duration = Duration::from_secs(1);
/// A stretch is told when all its claims are taken, so one that is held up must be short.
const STRETCH: u64 = 4096;
/// How many messages a round looks at: new ones, and those that were told too early before.
const FRESH_BUDGET: u64 = 48 << 10;
const STALE_BUDGET: u64 = 16 << 10;

pub struct Teller {
    link: Arc<Link>,
    memory: Memory,
    /// Held so that they stay open between rounds.
    lines: Vec<Arc<Line>>,
    /// The brokers that failed in the last round, and why.
    suspects: BTreeMap<String, String>,
}

#[derive(Default)]
struct Memory {
    fired: Fired,
    /// The end of what has been claimed of each queue.
    tried: BTreeMap<(GroupName, QueueId), QueueOffset>,
    /// The groups that every remote master has had a report of, and the link's openings until then.
    known: BTreeSet<GroupName>,
    openings: u64,
}

struct Stretch {
    queue: Arc<Queue>,
    offsets: Range<QueueOffset>,
    /// Its place in the report.
    claims: Range<usize>,
}

#[derive(Default)]
struct Round {
    reports: Vec<Report>,
    stretches: Vec<Vec<Stretch>>,
    /// Of the two budgets.
    spent: [u64; 2],
}

impl Teller {
    pub fn new(link: Arc<Link>) -> Self {
        Self { link, memory: Memory::default(), lines: Vec::new(), suspects: BTreeMap::new() }
    }

    pub async fn run(mut self) {
        let mut rested_at = None::<(LogOffset, u64)>;
        loop {
            let now =
                (self.link.store.positions().confirmed, self.link.openings.load(Ordering::Relaxed));
            let round =
                if rested_at == Some(now) { Ok(Round::default()) } else { self.round(now.1).await };
            rested_at = round.as_ref().is_ok_and(|it| it.reports.is_empty()).then_some(now);
            match round {
                Ok(round) if round.spent[0] >= FRESH_BUDGET => {}
                Ok(_) | Err(Fault::Read(ReadError::Expired)) => sleep(PERIOD).await,
                Err(fault) => {
                    self.link.owner.failed(&[], &fault);
                    sleep(RETRY).await;
                }
            }
        }
    }

    async fn round(&mut self, openings: u64) -> Result<Round, Fault> {
        let (link, mut memory) = (self.link.clone(), std::mem::take(&mut self.memory));
        if std::mem::replace(&mut memory.openings, openings) != openings {
            memory.known.clear();
        }
        let gathered = link.blocking(move |link| Ok((memory.gather(link), memory)));
        let round;
        (round, self.memory) = gathered.await?;
        let round = round?;
        if round.reports.is_empty() {
            return Ok(round);
        }
        let (masters, body) = (link.remote.masters().await?, wire::encode(&round.reports, &[]));
        let call = async |broker: &str, body: &[u8]| {
            let line = link.remote.line(broker).await?;
            Ok((line.ask::<Vec<Heard>>(COPY_PROGRESS, &link.header, body).await?, line))
        };
        let (suspects, nothing) =
            (std::mem::take(&mut self.suspects), wire::encode(&Vec::<Report>::new(), &[]));
        let ask = async |broker: &String| {
            let _probed = match suspects.get(broker) {
                Some(cause) => {
                    let probed = timeout(PROBE, call(broker, &nothing)).await;
                    Some(probed.unwrap_or_else(|_| Err(Fault::Earlier(cause.clone())))?)
                }
                None => None,
            };
            call(broker, &body).await
        };
        let (mut answers, mut lines, mut fault) = (Vec::new(), Vec::new(), None::<Fault>);
        for (broker, answer) in masters.keys().zip(join_all(masters.keys().map(&ask)).await) {
            match answer {
                Ok((heard, line)) => (answers.push(heard), lines.push(line)).0,
                Err(error) => {
                    drop(self.suspects.insert(broker.clone(), fault.insert(error).to_string()))
                }
            }
        }
        self.lines = lines;
        self.settle(&round, &answers, fault.is_none())?;
        fault.map_or(Ok(round), Err)
    }

    /// `is_whole` if every master has answered.
    fn settle(
        &mut self,
        round: &Round,
        answers: &[Vec<Heard>],
        is_whole: bool,
    ) -> Result<(), Fault> {
        let (link, mut changes) = (&self.link, Vec::new());
        for (n, (Report { group, .. }, stretches)) in
            round.reports.iter().zip(&round.stretches).enumerate()
        {
            let heard = Vec::from_iter(answers.iter().filter_map(|heard| heard.get(n)));
            let (name, topic) = (places::told(&link.remote.name, group), &link.topic.name);
            let refusal = heard.iter().find_map(|it| it.refusal.clone());
            let is_heard = is_whole && refusal.is_none();
            if let Some(cause) = refusal {
                link.owner.failed(&[], &Fault::Group(group.clone(), cause));
            } else if is_whole && !heard.is_empty() {
                self.memory.known.insert(group.clone());
            }
            if heard.iter().any(|it| it.is_new) {
                let forget = |queue: &Arc<Queue>| {
                    places::step(&name, topic, queue, Step::Reset(QueueOffset(0)))
                };
                changes.extend(link.topic.queues().iter().map(forget));
                self.memory.tried.retain(|(own, _), _| own != group);
            }
            let is_taken = |claim| match heard.iter().filter_map(|it| it.verdicts.get(claim)).max()
            {
                Some(Verdict::Foreign) => is_heard,
                verdict => verdict == Some(&Verdict::Taken),
            };
            for Stretch { queue, offsets, claims } in stretches {
                // What has not come there in the life of a segment must not be kept for it for ever.
                let is_hopeless = || is_whole && has_left_the_log(link, queue, offsets.end);
                if claims.clone().all(is_taken) || is_hopeless() {
                    changes.push(places::ack(&name, topic, queue, offsets.clone()));
                }
            }
        }
        Ok(link.write(&changes)?)
    }
}

fn has_left_the_log(link: &Link, queue: &Queue, end: QueueOffset) -> bool {
    let last = link.store.entry(queue, QueueOffset(end.0 - 1));
    last.is_ok_and(|last| last.is_none_or(|it| it.log_offset < link.store.log_start()))
}

impl Memory {
    /// May block.
    fn gather(&mut self, link: &Link) -> Result<Round, Fault> {
        let (groups, mut round) = (link.owner.groups(), Round::default());
        let journal = link.store.journal(&link.topic.name).ok_or(WriteError::NoQueue)?;
        self.follow(link, &groups)?;
        let of_queues =
            |group| Vec::from_iter(link.topic.queues().iter().map(|it| untold(link, it, group)));
        let untold = Vec::from_iter(groups.iter().map(of_queues));
        let mut owings = self.fired.owings(link)?;
        for (group, untold) in groups.into_iter().zip(untold) {
            let settings = link.store.group(&group).map(Arc::unwrap_or_clone).unwrap_or_default();
            let (mut report, mut stretches) =
                (Report { group, settings, claims: Vec::new() }, Vec::new());
            for (queue, untold) in
                link.topic.queues().iter().zip(untold).filter(|(_, it)| !it.is_empty())
            {
                let owing = owings.remove(&(report.group.clone(), queue.id())).unwrap_or_default();
                let place = (link, &*journal, queue);
                self.claim(
                    place,
                    without(untold, &owing),
                    &mut round.spent,
                    &mut report,
                    &mut stretches,
                )?;
            }
            if !stretches.is_empty() || !self.known.contains(&report.group) {
                round.reports.push(report);
                round.stretches.push(stretches);
            }
        }
        Ok(round)
    }

    fn claim(
        &mut self,
        (link, journal, queue): (&Link, &Topic, &Arc<Queue>),
        untold: Ranges,
        spent: &mut [u64; 2],
        report: &mut Report,
        stretches: &mut Vec<Stretch>,
    ) -> Result<(), ReadError> {
        let (claimer, start) = (Claimer::new(link, journal, queue), link.store.span(queue).start);
        let tried = self.tried.entry((report.group.clone(), queue.id())).or_default();
        for mut rest in untold {
            while !rest.is_empty() {
                let is_stale = rest.start < *tried;
                let end = if is_stale { rest.end.min(*tried) } else { rest.end };
                let (spent, budget) = (
                    &mut spent[usize::from(is_stale)],
                    [FRESH_BUDGET, STALE_BUDGET][usize::from(is_stale)],
                );
                if *spent >= budget {
                    rest.start = end;
                    continue;
                }
                let end = if claimer.reads_records() {
                    end.min(rest.start.max(start) + STRETCH)
                } else {
                    end
                };
                let (offsets, first) = (rest.start..end, report.claims.len());
                report.claims.extend(claimer.claims(offsets.clone())?);
                *spent += (end - rest.start).min(STRETCH);
                stretches.push(Stretch {
                    queue: queue.clone(),
                    offsets,
                    claims: first..report.claims.len(),
                });
                (rest.start, *tried) = (end, end.max(*tried));
            }
        }
        Ok(())
    }

    /// Has exactly these groups keep messages until they are told.
    fn follow(&mut self, link: &Link, groups: &[GroupName]) -> Result<(), WriteError> {
        let names =
            BTreeSet::from_iter(groups.iter().map(|it| places::told(&link.remote.name, it)));
        let (mut changes, mut stale) = (Vec::new(), BTreeSet::new());
        for queue in link.topic.queues() {
            let present = queue
                .cursor_names()
                .into_iter()
                .filter(|it| places::is_told(it, &link.remote.name));
            let present = BTreeSet::from_iter(present);
            let begin =
                |name| places::ack(name, &link.topic.name, queue, QueueOffset(0)..QueueOffset(0));
            changes.extend(names.difference(&present).map(begin));
            stale.extend(present.difference(&names).cloned());
        }
        // Only on this topic: the group may consume others.
        for name in &stale {
            changes.extend(
                link.topic
                    .queues()
                    .iter()
                    .map(|it| places::step(name, &link.topic.name, it, Step::Forget)),
            );
        }
        self.known.retain(|group| groups.contains(group));
        self.tried.retain(|(group, _), _| groups.contains(group));
        link.write(&changes)
    }
}

/// As far as the link has copied the queue, since the remote can ack nothing beyond that. What a
/// policy has skipped counts only where the group consumes: a standby's limits take nothing from it.
fn untold(link: &Link, queue: &Queue, group: &GroupName) -> Ranges {
    let ranges = |name: &str| places::progress(queue, name).as_ref().map(acked).unwrap_or_default();
    // Before `skipped_to`, so that it holds no later skip.
    let all = ranges(group);
    let uncopied = places::first_left(queue, &link.name)..QueueOffset(u64::MAX);
    let skipped_to =
        queue.cursor(group, |it| it.skipped_to).filter(|_| !link.owner.has_members(group));
    let skipped = QueueOffset(0)..skipped_to.unwrap_or_default();
    without(
        without(without(all, &[skipped]), &[uncopied]),
        &ranges(&places::told(&link.remote.name, group)),
    )
}
