//! What operators are shown of the links. May block.

use std::sync::Arc;

use apogee_common::{ClusterName, Timestamp};
use apogee_remoting::protocol::links::{LinkFigures, LinkStatus, QueueStatus};
use apogee_replicator::places;
use apogee_store::{Queue, Topic};

use super::Links;
use crate::traffic::{LinkFlow, Meter, QueueFlow, Window};

impl Links {
    /// With each cluster that the topic is copied to, or that has copied it here since the start.
    pub fn status(&self, topic: &Topic) -> Vec<(LinkStatus, LinkFlow)> {
        let (mut flows, rules) =
            (self.traffic.links.of(topic.id), self.topics.catalog.rules(topic));
        let outlets = Vec::from_iter(rules.iter().flat_map(|it| &it.outlets).map(|it| &it.remote));
        outlets.iter().for_each(|&remote| _ = flows.entry(remote.clone()).or_default());
        let show = |(remote, flow): (ClusterName, LinkFlow)| {
            let (outbound, inbound_since) =
                (outlets.contains(&&remote), flow.inbound_since(Timestamp::now()));
            let queues = topic.queues().iter().map(|queue| {
                let own = flow.queues.get(&queue.id()).cloned().unwrap_or_default();
                let connected_since = if outbound { own.connected_since } else { inbound_since };
                let figures = LinkFigures {
                    connected: connected_since.is_some(),
                    connected_since,
                    ..rates(&own)
                };
                match outbound {
                    true => self.with_backlog(topic, queue, &remote, figures),
                    false => QueueStatus { queue: queue.id(), target: None, figures },
                }
            });
            let (topic, queues, inbound) =
                (topic.name.clone(), queues.collect(), inbound_since.is_some());
            let last_error = flow.last_error.clone().filter(|_| outbound);
            let is_shown = outbound
                || inbound
                || flow.queues.values().any(|it| it.received.total.messages > 0);
            is_shown.then_some((
                LinkStatus { topic, remote, outbound, inbound, last_error, queues },
                flow,
            ))
        };
        flows.into_iter().filter_map(show).collect()
    }

    fn with_backlog(
        &self,
        topic: &Topic,
        queue: &Arc<Queue>,
        remote: &ClusterName,
        mut figures: LinkFigures,
    ) -> QueueStatus {
        let (place, journal) = (places::copied(remote), self.store.journal(&topic.name));
        let timers = journal.as_ref().and_then(|it| it.queue(queue.id()));
        let timers = timers.map(|lane| (lane, places::first_left(lane, &place)));
        figures.position = places::first_left(queue, &place);
        for (lane, first) in [(queue, figures.position)].into_iter().chain(timers) {
            let age = self
                .store
                .entry(lane, first)
                .ok()
                .flatten()
                .map_or(0, |it| Timestamp::now() - it.stored_at);
            figures.replication_backlog += self.store.span(lane).end - first;
            figures.replication_delay_in_seconds =
                figures.replication_delay_in_seconds.max(age as f64 / 1000.0);
        }
        let target =
            self.store.pin(topic.id, remote, queue.id()).map(|pin| (pin.broker, pin.queue));
        QueueStatus { queue: queue.id(), target, figures }
    }
}

fn rates(flow: &QueueFlow) -> LinkFigures {
    let read = |meter: &Meter| meter.read(Window::TEN_SECONDS, Timestamp::now());
    let (received, copied) = (read(&flow.received), read(&flow.copied));
    LinkFigures {
        msg_rate_in: received.per_second(|it| it.messages),
        msg_rate_out: copied.per_second(|it| it.messages),
        msg_throughput_in: received.per_second(|it| it.bytes),
        msg_throughput_out: copied.per_second(|it| it.bytes),
        msg_rate_expired: read(&flow.lost).per_second(|it| it.messages),
        ..LinkFigures::default()
    }
}
