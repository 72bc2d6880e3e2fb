//! What goes into each topic, and how its groups keep up.

use std::collections::BTreeSet;

use apogee_common::{GroupName, QueueOffset, Timestamp};
use apogee_monitor::{Labels, Sheet};
use apogee_store::{Queue, ReadError, Topic, TopicId};
use foldhash::HashMap;

use super::{flag, links, node::age};
use crate::{
    groups::Standing,
    parts::Capabilities,
    traffic::{Event, GroupFlow, Kind, TopicFlow},
};

const KINDS: [(Kind, &str); 4] = [
    (Kind::Normal, "normal"),
    (Kind::Ordered, "fifo"),
    (Kind::Delayed, "delay"),
    (Kind::Half, "transaction"),
];
const REFUSALS: [(Event, &str); 3] = [
    (Event::OverRate, "publishRate"),
    (Event::OverQuota, "backlogQuota"),
    (Event::Misfit, "schemaValidation"),
];

pub fn measure(p: &Capabilities, sheet: &mut Sheet) {
    let mut topics = p.store.topics();
    // So that the same series fit under the limit each time.
    topics.sort_by(|a, b| a.name.cmp(&b.name));
    sheet.gauge("rocketmq_topic_number", "Topics", &[], topics.len() as u64);
    let mut halves = HashMap::<TopicId, u64>::default();
    p.store.transactions().for_each(|(_, it)| *halves.entry(it.topic).or_default() += 1);
    for topic in &topics {
        let (name, is_system) =
            (("topic", &*topic.name), ("is_system", flag(topic.name.is_system())));
        let open = halves.get(&topic.id).copied().unwrap_or_default();
        let flow = p.traffic.inflow.topic(topic.id);
        inflow(&flow, open, [name, is_system], sheet);
        for (event, policy) in REFUSALS.into_iter().filter(|_| p.catalog.rules(topic).is_some()) {
            let (help, labels) = ("Sends that a policy refused", [name, ("policy", policy)]);
            sheet.counter("apogee_sends_refused_total", help, &labels, flow.count(event));
        }
        let is_retry = ("is_retry", flag(topic.name.retry_group().is_some()));
        let labels = |group| [name, is_system, is_retry, ("consumer_group", group)];
        let served = BTreeSet::from_iter(p.traffic.outflow.groups(&topic.name));
        for group in &served {
            outflow(&p.traffic.outflow.group(group, &topic.name), &labels(group), sheet);
        }
        // A slave's would count twice in every sum.
        let queues = topic.queues().iter().filter(|_| p.role.is_master());
        let placed = BTreeSet::from_iter(queues.flat_map(|queue| queue.groups()));
        for group in &placed {
            Lag::of(p, group, topic).write(&labels(group), sheet);
        }
        if p.role.is_master() {
            links::measure(p, topic, sheet);
        }
    }
}

fn inflow(flow: &TopicFlow, open: u64, labels: [(&'static str, &str); 2], sheet: &mut Sheet) {
    for (kind, name) in KINDS.into_iter().filter(|&(kind, _)| flow.sent(kind).messages > 0) {
        let (sent, labels) = (flow.sent(kind), [labels[0], labels[1], ("message_type", name)]);
        sheet.counter("rocketmq_messages_in_total", "Messages stored", &labels, sent.messages);
        sheet.counter("rocketmq_throughput_in_total", "Their bytes", &labels, sent.bytes);
    }
    let has_timers = flow.count(Event::Scheduled) + flow.count(Event::Fired) > 0;
    let has_halves = open + flow.count(Event::Committed) + flow.count(Event::RolledBack) > 0;
    for (is_used, event, name, help) in [
        (has_timers, Event::Scheduled, "rocketmq_timer_enqueue_total", "Messages delayed"),
        (has_timers, Event::Fired, "rocketmq_timer_dequeue_total", "Delayed messages delivered"),
        (has_halves, Event::Committed, "rocketmq_commit_messages_total", "Transactions committed"),
        (has_halves, Event::RolledBack, "rocketmq_rollback_messages_total", "And rolled back"),
    ] {
        if is_used {
            sheet.counter(name, help, &labels[..1], flow.count(event));
        }
    }
    if has_halves {
        sheet.gauge("rocketmq_half_messages", "Undecided transactions", &labels[..1], open);
    }
}

fn outflow(flow: &GroupFlow, labels: Labels<'_>, sheet: &mut Sheet) {
    let (delivered, failed) = (flow.delivered.total, flow.failed.total.messages);
    for (name, help, count) in [
        ("rocketmq_messages_out_total", "Messages delivered", delivered.messages),
        ("rocketmq_throughput_out_total", "Their bytes", delivered.bytes),
        (
            "apogee_consumer_retries_total",
            "Messages sent back to retry",
            failed - flow.dead_letters,
        ),
        ("rocketmq_send_to_dlq_messages_total", "Messages given up on", flow.dead_letters),
        ("apogee_messages_expired_total", "Messages skipped for their ttl", flow.expired),
        ("apogee_messages_evicted_total", "Messages dropped for a backlogQuota", flow.evicted),
    ] {
        sheet.counter(name, help, labels, count);
    }
    if let Some(times) = &flow.ack_times {
        let help = "From a delivery to its ack or commit";
        sheet.histogram("apogee_consumer_ack_latency_seconds", help, labels, times);
    }
}

/// Of one group, over the queues of one topic.
#[derive(Default)]
struct Lag {
    in_flight: u64,
    ready: u64,
    bytes: u64,
    holes: u64,
    /// When the oldest unfinished message was stored, and the oldest that is yet to be delivered.
    unfinished: Option<Timestamp>,
    undelivered: Option<Timestamp>,
}

impl Lag {
    fn of(p: &Capabilities, group: &GroupName, topic: &Topic) -> Self {
        let mut lag = Self::default();
        for queue in topic.queues().iter().take(topic.settings.read_queues as usize) {
            let standing = Standing::of((&p.store, &p.offsets, &p.traffic), (group, topic, queue));
            let pulled = standing.pulled().min(standing.end);
            lag.in_flight += pulled - standing.committed();
            lag.ready += standing.end - pulled;
            let holes =
                queue.cursor(group, |cursor| {
                    let progress = cursor.progress.as_ref()?;
                    Some(progress.unacked_in(
                        standing.floor..progress.acked().last()?.start.max(standing.floor),
                    ))
                });
            lag.holes += holes.flatten().unwrap_or_default();
            if standing.floor < standing.end
                && let Err(error) = lag.read_backlog(p, queue, &standing)
            {
                tracing::debug!(%group, topic = %topic.name, "cannot measure a backlog: {error}");
            }
        }
        lag
    }

    fn read_backlog(
        &mut self,
        p: &Capabilities,
        queue: &Queue,
        at: &Standing,
    ) -> Result<(), ReadError> {
        let entry = |offset| p.store.entry(queue, offset);
        let (first, last) = (entry(at.floor)?, entry(QueueOffset(at.end.0 - 1))?);
        if let Some((first, last)) = first.zip(last) {
            self.bytes +=
                (last.bytes_before + u64::from(last.len)).saturating_sub(first.bytes_before);
        }
        for (oldest, entry) in
            [(&mut self.unfinished, first), (&mut self.undelivered, entry(at.pulled())?)]
        {
            *oldest = oldest.iter().copied().chain(entry.map(|it| it.stored_at)).min();
        }
        Ok(())
    }

    fn write(&self, labels: Labels<'_>, sheet: &mut Sheet) {
        for (name, help, count) in [
            ("rocketmq_consumer_lag_messages", "Unfinished messages", self.in_flight + self.ready),
            ("rocketmq_consumer_inflight_messages", "Those delivered", self.in_flight),
            ("rocketmq_consumer_ready_messages", "Those not delivered", self.ready),
            ("apogee_consumer_lag_bytes", "From the first unfinished message on", self.bytes),
            ("apogee_consumer_holes", "Unacked messages before an acked one", self.holes),
        ] {
            sheet.gauge(name, help, labels, count);
        }
        for (name, help, oldest) in [
            (
                "rocketmq_consumer_lag_latency_milliseconds",
                "The oldest unfinished",
                self.unfinished,
            ),
            (
                "rocketmq_consumer_queueing_latency_milliseconds",
                "The oldest undelivered",
                self.undelivered,
            ),
        ] {
            sheet.time(name, help, labels, age(oldest));
        }
    }
}
