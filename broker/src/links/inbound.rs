//! Taking what other clusters send. Everything here may block, and the log must settle before the
//! sender is told.

use std::{error::Error, sync::Arc};

use apogee_acl::Caller;
use apogee_common::{
    Permission, Timestamp, TopicSettings, namespace_of,
    properties::UNIQUE_KEY,
    record::{self, Draft, Record, Records},
};
use apogee_remoting::protocol::links::OnLink;
use apogee_replicator::Fault;
use apogee_replicator::wire::{self, Heard, Open, Opened, Part, Recall, Report, Timing, WireError};
use apogee_store::{
    Appender, Change, Lane, Origin, Queue, Serial, Tie, TieKey, Timer, Topic, WriteError,
};

use super::{LinkError, Links};
use crate::{
    copies,
    limits::Reading,
    topics::TopicError,
    traffic::{Kind, Tally},
};

/// What one hold of the append lock takes, so that sends get their turns in between.
const RUN_LEN: usize = 256;

struct Item<'a> {
    record: Record<'a>,
    timing: Timing,
}

/// One part on its way into its queue.
struct Intake<'a> {
    links: &'a Links,
    link: &'a OnLink,
    topic: &'a Topic,
    queue: &'a Arc<Queue>,
    part: &'a Part,
    /// Where its stream must be.
    at: Option<Serial>,
}

impl Links {
    fn check(&self, OnLink { topic, tenant, from, to }: &OnLink) -> Result<(), LinkError> {
        let own = &self.config.broker_cluster_name;
        if **to != *own || from == to {
            return Err(LinkError::Misdirected(own.clone()));
        }
        // The link's account may serve many tenants, each of which chooses its namespaces' names.
        let book = self.topics.catalog.book();
        if let Some(own) =
            book.catalog.namespaces.get(namespace_of(topic)).filter(|it| it.tenant != *tenant)
        {
            return Err(LinkError::Fault(Fault::OtherTenant(own.tenant.clone())));
        }
        if topic.belongs_to_a_group() {
            Err(TopicError::Reserved(topic.clone()).into())
        } else {
            Ok(())
        }
    }

    /// A topic's own permission is for clients, so that a standby can be closed to them.
    fn open_queues(&self, topic: &Topic) -> u32 {
        if self.topics.permission().allows(Permission::WRITE) {
            topic.settings.read_queues
        } else {
            0
        }
    }

    pub fn open(&self, link: &OnLink, body: &[u8], session: &Arc<()>) -> Result<Opened, LinkError> {
        self.check(link)?;
        let Open { create, source } = wire::decode(body)?;
        if create.as_ref().is_some_and(|it| !(1..=TopicSettings::MAX_QUEUES).contains(&it.queues()))
        {
            return Err(WireError::Malformed.into());
        }
        let topic = match (self.store.topic(&link.topic), create) {
            (None, Some(settings)) => self.topics.create_like(&link.topic, settings)?,
            (None, None) => return Ok(Opened { queues: None, inlets: Vec::new() }),
            (Some(topic), _) => topic,
        };
        source.inspect(|_| self.traffic.links.heard((topic.id, &link.from), session));
        let mut inlets = self.store.inlets(topic.id);
        inlets.retain(|it| Some(it.stream.source) == source);
        Ok(Opened { queues: Some(self.open_queues(&topic)), inlets })
    }

    pub fn receive(&self, link: &OnLink, body: &[u8], session: &Arc<()>) -> Result<(), LinkError> {
        self.check(link)?;
        let (topic, mut plain) = (self.topics.get(&link.topic)?, Vec::new());
        let (parts, records) = wire::decode_with_records::<Vec<Part>>(body, &mut plain)?;
        // Also for an idle link, which would else stay pinned to a broker that is being drained.
        if self.open_queues(&topic) == 0 {
            return Err(LinkError::Closed);
        }
        self.traffic.links.heard((topic.id, &link.from), session);
        let (mut records, mut reading) = (Records(records), None);
        for part in &parts {
            let queue = topic.queue(part.queue).filter(|_| part.queue.0 < self.open_queues(&topic));
            let queue = queue.ok_or(LinkError::Closed)?;
            let items = items(part, &mut records).ok_or(WireError::Malformed)?;
            Intake { links: self, link, topic: &topic, queue, part, at: part.after }
                .take(&items, &mut reading)?;
        }
        self.topics
            .catalog
            .rules(&topic)
            .filter(|it| it.evicts())
            .inspect(|_| self.lifetimes.grew(&topic));
        Ok(())
    }

    /// A broker that takes no more copies still ends the timers that it has.
    pub fn recall(&self, link: &OnLink, body: &[u8]) -> Result<(), LinkError> {
        self.check(link)?;
        let Some(topic) = self.store.topic(&link.topic) else { return Ok(()) };
        for Recall { stream, key, unique_key } in wire::decode::<Vec<_>>(body)? {
            let cancel = |timer| self.store.change(vec![Change::CancelTimer(timer)]);
            self.timers
                .with_copy_of(&topic, (stream, key), &unique_key, |it| it.map(cancel))?
                .transpose()?;
        }
        Ok(())
    }

    pub fn hear(
        &self,
        link: &OnLink,
        body: &[u8],
        caller: Option<&Caller>,
    ) -> Result<Vec<Heard>, LinkError> {
        self.check(link)?;
        let Some(topic) = self.store.topic(&link.topic) else { return Ok(Vec::new()) };
        let policy = self.topics.catalog.book().policy(&topic.name);
        let expects = |name: &str| {
            [&link.from, &link.to].into_iter().chain(policy.clusters()).any(|it| **it == *name)
        };
        let hear = |report: &Report| {
            if let Err(refusal) = self.check_report(report, caller) {
                return Ok(Heard { refusal: Some(refusal.to_string()), ..Heard::default() });
            }
            let has_members = self.holders.members.group(&report.group).is_some();
            Ok(apogee_replicator::hear(&self.store, &topic, report, has_members, expects)?)
        };
        wire::decode::<Vec<_>>(body)?.iter().map(hear).collect()
    }

    fn check_report(
        &self,
        Report { group, settings, .. }: &Report,
        caller: Option<&Caller>,
    ) -> Result<(), Box<dyn Error>> {
        caller.map_or(Ok(()), |it| it.require_manager_of(namespace_of(group)))?;
        self.groups.check_name(group)?;
        if settings.retry_queues > TopicSettings::MAX_QUEUES {
            return Err(WireError::Malformed.into());
        }
        Ok(())
    }
}

/// `None` unless they are whole and in order.
fn items<'a>(part: &Part, records: &mut Records<'a>) -> Option<Vec<Item<'a>>> {
    let items = (0..part.records as usize).map(|n| {
        let record = records
            .next()?
            .ok()
            .filter(|it| record::verify_copy(it.bytes, it.log_offset).is_ok())?;
        let timing = if part.stream.lane == Lane::Timers {
            *part.timings.get(n)?
        } else {
            Timing::default()
        };
        Some(Item { record, timing })
    });
    let items: Vec<_> = items.collect::<Option<_>>()?;
    let offsets = items.iter().map(|it| it.record.queue_offset);
    offsets.chain([part.last.offset + 1]).is_sorted_by(|a, b| a < b).then_some(items)
}

impl Intake<'_> {
    fn take(mut self, items: &[Item<'_>], reading: &mut Option<Reading>) -> Result<(), LinkError> {
        let Links { topics, produce, timers, .. } = self.links;
        let rules = topics
            .catalog
            .rules(self.topic)
            .filter(|it| !it.evicts() && self.part.stream.lane == Lane::Messages);
        let (mut reservations, mut refusal) = (Vec::new(), Ok(()));
        if let Some(backlog) = rules.as_ref().and_then(|rules| rules.backlog.as_ref()) {
            refusal = items.iter().try_for_each(|item| {
                let len = item.record.bytes.len() as u64;
                produce
                    .reserve_copy(backlog, reading, self.topic, len)
                    .map(|it| reservations.push(it))
            });
        }
        let items = if refusal.is_ok() { items } else { &items[..reservations.len()] };
        let recalls_none =
            |a: &Item<'_>, b: &Item<'_>| a.timing.recalls.or(b.timing.recalls).is_none();
        for run in items.chunk_by(recalls_none).flat_map(|run| run.chunks(RUN_LEN)) {
            match run[0].timing.recalls.map(|key| (self.part.stream, key)) {
                None => self.store(run, None)?,
                Some(key) => {
                    let name = run[0].record.properties.get(UNIQUE_KEY).unwrap_or_default();
                    timers.with_copy_of(self.topic, key, name, |it| self.store(run, it))??;
                }
            }
        }
        refusal?;
        if items.is_empty() || self.at != Some(self.part.last) {
            let rest =
                (self.at != Some(self.part.last)).then(|| self.arrival(self.part.last, None));
            self.append(|_, log| log.changes(Vec::from_iter(rest)))?;
        }
        Ok(())
    }

    fn arrival(&self, serial: Serial, due: Option<Timestamp>) -> Change {
        let origin = Origin { stream: self.part.stream, serial, due };
        Change::Arrive { topic: self.topic.id, queue: self.part.queue, origin }
    }

    /// Another connection may bring the same messages, so the stream's place is checked under the lock.
    fn append(
        &mut self,
        fill: impl FnOnce(&mut Self, &mut Appender<'_>) -> Result<(), WriteError>,
    ) -> Result<(), LinkError> {
        let (store, key) = (&self.links.store, TieKey::Inlet(self.part.stream, self.part.queue));
        let (appended, _) = store.append(|log| {
            let last = if let Some(Tie::Inlet(it)) = store.tie(self.topic.id, &key) {
                Some(it.last)
            } else {
                None
            };
            if self.queue.is_retired() || last != self.at {
                return Err(LinkError::OutOfOrder);
            }
            Ok(fill(self, log)?)
        })?;
        appended
    }

    fn store(&mut self, run: &[Item<'_>], recalled: Option<Timer>) -> Result<(), LinkError> {
        let (mut tally, mut properties) = (Tally { requests: 1, ..Tally::default() }, Vec::new());
        let stored = self.append(|this, log| {
            run.iter().try_for_each(|item| {
                properties.clear();
                copies::properties(&item.record, |_| true, &mut properties);
                this.at = Some(this.write(log, item, &properties, recalled)?);
                tally += Tally { requests: 0, messages: 1, bytes: item.record.bytes.len() as u64 };
                Ok(())
            })
        });
        let kind = if self.part.stream.lane == Lane::Timers { Kind::Delayed } else { Kind::Normal };
        self.links.traffic.links.received((self.topic.id, &self.link.from), self.part.queue, tally);
        if kind == Kind::Normal || run[0].timing.due.is_some() {
            self.links.traffic.inflow.stored(self.topic.id, kind, tally, Timestamp::now());
        }
        stored
    }

    fn write(
        &self,
        log: &mut Appender<'_>,
        Item { record, timing }: &Item<'_>,
        properties: &[u8],
        recalled: Option<Timer>,
    ) -> Result<Serial, WriteError> {
        let (topic, queue, source) = (&*self.topic.name, self.part.queue, record.log_offset);
        let draft = Draft { topic, queue, properties, prepared_offset: source, ..record.draft() };
        let serial = Serial { offset: record.queue_offset, ..self.part.last };
        let arrival = self.arrival(serial, timing.due);
        if self.part.stream.lane == Lane::Messages {
            return log.copy(source, self.queue, &draft, [arrival]).map(|_| serial);
        }
        let schedule =
            timing.due.map(|due| Change::Schedule { topic: self.topic.id, due: log.due(due) });
        let changes = Vec::from_iter(
            recalled.map(Change::CancelTimer).into_iter().chain(schedule).chain([arrival]),
        );
        match timing.due {
            Some(_) => log.hold(&draft, changes).map(|_| serial),
            None => log.changes(changes).map(|()| serial),
        }
    }
}
