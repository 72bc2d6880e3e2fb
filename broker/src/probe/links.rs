//! What passes between each topic and other clusters.

use std::time::Duration;

use apogee_monitor::Sheet;
use apogee_remoting::protocol::links::LinkFigures;
use apogee_store::Topic;

use crate::{
    parts::Capabilities,
    traffic::{QueueFlow, Tally},
};

pub fn measure(p: &Capabilities, topic: &Topic, sheet: &mut Sheet) {
    for (status, flow) in p.links.status(topic) {
        let labels = [("topic", &*topic.name), ("remote_cluster", &*status.remote)];
        let sum = |meter: fn(&QueueFlow) -> Tally| {
            flow.queues.values().map(meter).fold(Tally::default(), |mut all, it| {
                all += it;
                all
            })
        };
        let (received, copied) = (sum(|it| it.received.total), sum(|it| it.copied.total));
        for (name, help, count) in [
            ("apogee_geo_messages_in_total", "Messages from another cluster", received.messages),
            ("apogee_geo_bytes_in_total", "Their bytes", received.bytes),
            (
                "apogee_geo_messages_out_total",
                "Messages that another cluster has stored",
                copied.messages,
            ),
            ("apogee_geo_bytes_out_total", "Their bytes", copied.bytes),
            (
                "apogee_geo_expired_total",
                "Messages dropped uncopied",
                sum(|it| it.lost.total).messages,
            ),
        ] {
            sheet.counter(name, help, &labels, count);
        }
        if !status.outbound {
            continue;
        }
        let all = LinkFigures::total(status.queues.iter().map(|it| &it.figures));
        for (name, help, count) in [
            ("apogee_geo_connected", "Whether all queues are being copied", all.connected.into()),
            ("apogee_geo_backlog_messages", "Messages yet to be copied", all.replication_backlog),
            ("apogee_geo_position", "The offsets that it has reached, added up", all.position.0),
        ] {
            sheet.gauge(name, help, &labels, count);
        }
        let delay = Duration::from_secs_f64(all.replication_delay_in_seconds);
        sheet.time("apogee_geo_delay_seconds", "The age of the oldest of them", &labels, delay);
        for (name, help, time) in [
            ("apogee_geo_connected_since_seconds", "In Unix time", all.connected_since),
            ("apogee_geo_last_error_seconds", "In Unix time", status.last_error.map(|it| it.at)),
        ] {
            time.inspect(|time| sheet.time(name, help, &labels, Duration::from_millis(time.0)));
        }
    }
}
