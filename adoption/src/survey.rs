//! One pass over RocketMQ's log, and what follows from it together with the config files.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    ops::Range,
    time::Duration,
};

use apogee_common::{
    GroupName, LogOffset, Permission, QueueId, QueueOffset, Timestamp, TopicName, TopicSettings,
    record::{Record, sys_flag},
};
use apogee_remoting::protocol::pop::ConsumeMode;
use apogee_store::{
    Change, Estate, Found, Inherited, InheritedTopic, Inventory, LogReader, Mode, Step, TopicId,
    held_for,
};
use serde::Serialize;
use xxhash_rust::xxh3::Xxh3Default;

use crate::{
    Error, Folder,
    config::Config,
    delays::Delays,
    pops::{Place, Pops, REVIVE_PREFIX},
    queues::Queues,
    transactions::Transactions,
};

/// RocketMQ's own topics, besides those that hold messages back.
const UNUSED: [&str; 4] =
    [TopicName::TEMPLATE, "SELF_TEST_TOPIC", "OFFSET_MOVED_EVENT", "CHECKPOINT_TOPIC"];
/// RocketMQ 5.5 lists these topics even where it does not use RocksDB.
const ROCKSDB_PREFIX: &str = "RMQ_SYS_ROCKSDB_";

#[derive(Debug, Clone, Default, Serialize)]
pub struct Report {
    #[serde(flatten)]
    pub inventory: Inventory,
    pub modes: u64,
    /// What does not carry over.
    pub notes: Vec<String>,
}

#[derive(Default)]
struct Findings {
    delays: Delays,
    transactions: Transactions,
    pops: Pops,
    first_stored_at: Option<Timestamp>,
    abandoned: u64,
    estate: Estate,
    report: Report,
}

pub(crate) fn number(text: Option<&[u8]>) -> Option<u64> {
    str::from_utf8(text?).ok()?.parse().ok()
}

pub(crate) fn fingerprint(parts: &[&[u8]]) -> u128 {
    let mut hash = Xxh3Default::new();
    for part in parts {
        hash.update(&part.len().to_be_bytes());
        hash.update(part);
    }
    hash.digest128()
}

fn is_internal(topic: &str) -> bool {
    TopicName::is_rocketmqs(topic)
        || UNUSED.contains(&topic)
        || [REVIVE_PREFIX, ROCKSDB_PREFIX].iter().any(|prefix| topic.starts_with(prefix))
}

/// RocketMQ makes such topics unasked, but lets clients send to them.
fn is_unasked(topic: &str) -> bool {
    topic == "BenchmarkTest" || topic.starts_with("rmq_sys_")
}

/// It changes nothing. `watch` is shown each record, with the offsets that the segments span.
pub fn survey(
    folder: &Folder,
    levels: &[Duration],
    mut watch: impl FnMut(&Record<'_>, &Range<LogOffset>),
) -> Result<(Estate, Report), Error> {
    folder.check()?;
    let (config, layout) = (Config::read(&folder.root.join("config"))?, &folder.layout);
    let mut log = LogReader::of_rocketmq(&layout.log, layout.segment_len, LogOffset(0))?;
    let mut queues = Queues::read(&layout.queues, log.range.start, folder.doubtful_from()?)?;
    if log.range.is_empty() && queues.dispatched > LogOffset(0) {
        let folder = layout.log.display();
        return Err(Error::Unsupported(format!(
            "it has queues, but {folder} has no log; see storePathCommitLog"
        )));
    }
    log.durable = queues.dispatched;

    let (mut found, mut last) = (Findings::default(), Vec::new());
    let end = log.scan(|seen| match seen {
        Found::Damage(at, _) => {
            found.report.inventory.fault(log.damage(&at));
            Ok(())
        }
        Found::Record(record) => {
            watch(record, &log.range);
            found.estate.inherited.last = record.log_offset;
            record.bytes.clone_into(&mut last);
            found.see(record, &mut queues, &config, levels)
        }
    })?;
    if end < queues.dispatched {
        let fault = format!("the log ends at {end}, though its queues reach {}", queues.dispatched);
        found.report.inventory.fault(fault);
    }
    (found.estate.segment_len, found.estate.log_start) = (log.segment_len(), log.range.start);
    found.estate.inherited =
        Inherited { end, digest: Inherited::digest_of(&last), ..found.estate.inherited };
    found.add_topics(&config, queues)?;
    found.add_groups(&config);
    found.add_waiting();
    Ok(found.finish(&config))
}

impl Findings {
    fn see(
        &mut self,
        record: &Record<'_>,
        queues: &mut Queues,
        config: &Config,
        levels: &[Duration],
    ) -> Result<(), Error> {
        self.report.inventory.records += 1;
        self.estate.clock = self.estate.clock.max(record.stored_at);
        let since = *self.first_stored_at.get_or_insert(record.stored_at);
        if record.sys_flag & sys_flag::TRANSACTION == sys_flag::COMMITTED {
            self.transactions.end(record);
        }
        let refuse = |why: &str| {
            Err(Error::Unsupported(format!("{why} (log offset {})", record.log_offset)))
        };
        match (record.topic, held_for(record)) {
            (topic, real) if real.unwrap_or(topic).starts_with(REVIVE_PREFIX) => {
                if let Err(error) = self.pops.see(record, config, since) {
                    let at = record.log_offset;
                    self.report.inventory.fault(format_args!(
                        "the POP record at log offset {at} is unreadable: {error:.200}"
                    ));
                }
            }
            (TopicName::HALVES, Some(real)) => self.transactions.prepare(record, real),
            (TopicName::LEVELS | TopicName::WHEEL, Some(real)) => {
                self.delays.hold(record, real, config, levels)
            }
            (TopicName::VERDICTS, _) => self.transactions.note_verdicts(record),
            (TopicName::ABANDONED, _) => {
                self.transactions.end(record);
                self.abandoned += 1;
            }
            (TopicName::STATE, _) => {
                return refuse("Apogee has written to this log; restore apogee.toml");
            }
            (topic, _) if topic.starts_with(ROCKSDB_PREFIX) => {
                return refuse("it keeps transactions in RocksDB");
            }
            // Neither a half message of old nor a rollback is in a queue.
            (topic, _) if is_internal(topic) || record.sys_flag & sys_flag::PREPARED != 0 => {}
            _ => {
                self.delays.see(record);
                queues.add(record, config)?;
            }
        }
        Ok(())
    }

    fn add_topics(&mut self, config: &Config, mut queues: Queues) -> Result<(), Error> {
        self.note(
            queues.passed_over,
            "messages are in none of RocketMQ's queues: their topic was deleted and made again, or \
             consumequeue/ is damaged",
        );
        let names = BTreeSet::from_iter(config.topics.keys().chain(queues.topics.keys()).cloned());
        for name in names.into_iter().filter(|name| !is_internal(name)) {
            let own = queues.topics.remove(&name).unwrap_or_default();
            let messages: u64 =
                own.values().map(|it| it.edges.end.offset - it.edges.start.offset).sum();
            let topic = match name.parse::<TopicName>() {
                _ if messages == 0 && is_unasked(&name) => continue,
                Ok(topic) if !topic.is_system() => topic,
                // Such as the one named after a host.
                _ if messages == 0 => continue,
                _ if name.starts_with("%RETRY%") && name.contains('+') => {
                    return Err(Error::Unsupported(format!(
                        "{name} has messages, and enableRetryTopicV2 is not supported"
                    )));
                }
                _ => {
                    return Err(Error::Unsupported(format!(
                        "the topic {name:?} has messages, and no valid name"
                    )));
                }
            };
            let settings = match config.topics.get(&name) {
                Some(settings) => settings.clone(),
                None if messages == 0 => continue,
                // RocketMQ was killed before it had saved it.
                None => TopicSettings::new(
                    own.keys().max().map_or(0, |id| id.0 + 1),
                    Permission::READ_WRITE,
                ),
            };
            for (id, queue) in own.iter().filter(|(_, queue)| queue.lost > 0) {
                self.report
                    .inventory
                    .fault(format_args!("{topic} queue {id} lacks {} of its messages", queue.lost));
            }
            for (id, _) in own.iter().filter(|(_, queue)| queue.is_astray()) {
                let fault = format_args!("the files of {topic} queue {id} do not fit the log");
                self.report.inventory.fault(fault);
            }
            self.report.inventory.messages += messages;
            let queues = own.into_iter().filter(|(id, _)| id.0 < TopicSettings::MAX_QUEUES);
            let queues = queues.map(|(id, queue)| (id, queue.edges)).collect();
            self.estate.topics.insert(topic, InheritedTopic { settings, queues });
        }
        Ok(())
    }

    fn add_groups(&mut self, config: &Config) {
        let groups =
            config.groups.iter().map(|(name, it)| Change::SetGroup(name.clone(), it.clone()));
        self.estate.changes.extend(groups);
        self.estate.changes.extend(config.modes.iter().map(|it| {
            let share = it.share.try_into().unwrap_or(0);
            let mode = if it.mode == ConsumeMode::Pop { Mode::Pop { share } } else { Mode::Pull };
            Change::SetMode(it.group.clone(), it.topic.clone(), mode)
        }));
        let mut places: BTreeMap<Place, _> = mem::take(&mut self.pops.0);
        for (key, queues) in &config.offsets {
            let Some((topic, group)) = key.split_once('@') else { continue };
            queues.keys().for_each(|&id| {
                _ = places.entry((topic.into(), group.into(), QueueId(id))).or_default()
            });
        }
        for ((topic, group, queue), out) in places {
            let committed = config.offset(&topic, &group, queue);
            self.add_place(&topic, &group, queue, committed, out.into_keys().collect());
        }
    }

    /// All before `committed` is acked, but for what is `out`.
    fn add_place(
        &mut self,
        topic: &str,
        group: &str,
        queue: QueueId,
        committed: Option<QueueOffset>,
        mut out: BTreeSet<QueueOffset>,
    ) -> Option<()> {
        let (topic, inherited) = self.estate.topics.get_key_value(topic)?;
        let group = group.parse::<GroupName>().ok().filter(|it| !GroupName::is_rocketmqs(it))?;
        let edges = inherited.queues.get(&queue).cloned();
        let edges = edges.or((queue.0 < inherited.settings.queues()).then(Range::default))?;
        let span = edges.start.offset..edges.end.offset;
        out.retain(|offset| span.contains(offset));
        // A slave's offsets can be ahead of its log.
        let committed = committed.or(out.first().copied())?.min(span.end);
        let floor = out.first().map_or(committed, |&first| first.min(committed));
        let ends = out.range(..committed).skip(1).copied().chain([committed]);
        let acked = out.range(..committed).zip(ends).map(|(&hole, end)| hole + 1..end);
        let steps = [Step::Commit(floor)]
            .into_iter()
            .chain(acked.filter(|it| !it.is_empty()).map(Step::Ack));
        self.estate.changes.extend(steps.map(|step| Change::Consume {
            group: group.clone(),
            topic: topic.clone(),
            queue,
            step,
        }));
        self.report.inventory.offsets += 1;
        self.report.inventory.unacked += out.len() as u64;
        Some(())
    }

    fn add_waiting(&mut self) {
        let topics =
            BTreeSet::from_iter(self.estate.topics.keys().map(|name| TopicId::inherited(name)));
        let (timers, homeless): (_, Vec<_>) =
            mem::take(&mut self.delays).pending().partition(|it| topics.contains(&it.topic));
        let undecided = mem::take(&mut self.transactions).undecided().into_iter();
        let (transactions, more): (_, BTreeMap<_, _>) =
            undecided.partition(|(_, it)| topics.contains(&it.topic));
        (self.estate.timers, self.estate.transactions) = (timers, transactions);
        self.note(
            (homeless.len() + more.len()) as u64,
            "delayed or half messages are for topics that were deleted",
        );
    }

    fn note(&mut self, count: u64, text: &str) {
        self.report.notes.extend((count > 0).then(|| format!("{count} {text}")));
    }

    fn finish(mut self, config: &Config) -> (Estate, Report) {
        self.note(self.abandoned, "transactions that RocketMQ gave up on stay in the log, where only inspectStore --dump finds them");
        self.note(
            config.forbidden as u64,
            "groups are forbidden some topics, which does not carry over; use plain_acl.yml",
        );
        let (estate, mut report) = (self.estate, self.report);
        report.modes = config.modes.len() as u64;
        report.inventory = Inventory {
            log_start: estate.log_start,
            log_end: estate.inherited.end,
            topics: estate.topics.len() as u64,
            groups: config.groups.len() as u64,
            timers: estate.timers.len() as u64,
            transactions: estate.transactions.len() as u64,
            ..report.inventory
        };
        (estate, report)
    }
}
