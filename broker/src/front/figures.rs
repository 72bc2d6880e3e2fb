//! The figures that tools show for the broker: 28 and 315.
//!
//! Apache's rocketmq-exporter shows nothing of 28 if one key is missing or in another format.

use std::time::Duration;

use apogee_common::{Histogram, Timestamp, TopicName};
use apogee_remoting::{
    frame::VERSION,
    protocol::{
        Table,
        stats::{GetRates, Rate, Rates},
        status,
    },
};
use apogee_store::Usage;

use super::{
    Capabilities,
    answer::{Answered, json},
    refusal::Refused,
};
use crate::traffic::{Kind, Meter, Overall, Tally, Traffic, Window};

/// RocketMQ's classes of send times, each with its end. It counts whole milliseconds.
const SEND_CLASSES: [(&str, u64); 13] = [
    ("<=0ms", 1),
    ("0~10ms", 10),
    ("10~50ms", 50),
    ("50~100ms", 100),
    ("100~200ms", 200),
    ("200~500ms", 500),
    ("500ms~1s", 1000),
    ("1~2s", 2000),
    ("2~3s", 3000),
    ("3~4s", 4000),
    ("4~5s", 5000),
    ("5~10s", 10_000),
    ("10s~", u64::MAX),
];

#[derive(Default)]
struct Figures(Table);

impl Figures {
    fn set(&mut self, key: impl Into<String>, value: impl ToString) {
        self.0.table.insert(key.into(), value.to_string());
    }

    /// Per second over the last 10 seconds, minute and 10 minutes.
    fn set_rates(&mut self, key: &str, meters: &[&Meter], unit: fn(Tally) -> u64) {
        let now = Timestamp::now();
        let rates = [Window::TEN_SECONDS, Window::MINUTE, Window::TEN_MINUTES].map(|window| {
            let rates = meters.iter().map(|meter| meter.read(window, now).per_second(unit));
            format!("{:.2}", rates.sum::<f64>())
        });
        self.set(key, rates.join(" "));
    }

    fn set_totals(&mut self, direction: &str, Overall { meter, mornings, .. }: &Overall) {
        self.set(format!("msg{direction}TotalYesterdayMorning"), mornings[0]);
        self.set(format!("msg{direction}TotalTodayMorning"), mornings[1]);
        self.set(format!("msg{direction}TotalTodayNow"), meter.total.messages);
    }

    fn add_sends(&mut self, traffic: &Traffic) {
        let (stored, times) = (traffic.inflow.overall(), traffic.sends.recent());
        let Tally { messages, bytes, .. } = stored.meter.total;
        self.set_totals("Put", &stored);
        self.set_rates("putTps", &[&stored.meter], |it| it.messages);
        self.set("putMessageTimesTotal", messages);
        self.set("putMessageSizeTotal", bytes);
        self.set("putMessageAverageSize", format_args!("{:.1}", mean(bytes, messages)));
        let failed = traffic.sends.by_codes().into_iter().filter(|(it, _)| it.1 != status::SUCCESS);
        self.set("putMessageFailedTimes", failed.map(|(_, times)| times.count()).sum::<u64>());
        self.set("putMessageEntireTimeMax", traffic.sends.slowest().as_millis());
        self.set("putMessageDistributeTime", distribution(&times));
        for (key, share) in [("putLatency99", 0.99), ("putLatency999", 0.999)] {
            self.set(key, format_args!("{:.2}", times.quantile(share).as_secs_f64() * 1000.0));
        }
        // Ours alone, for live charts.
        let latest = traffic.sends.latest();
        for (key, share) in [("putLatency50Now", 0.5), ("putLatency99Now", 0.99)] {
            self.set(key, format_args!("{:.3}", latest.quantile(share).as_secs_f64() * 1000.0));
        }
    }

    fn add_pulls(&mut self, traffic: &Traffic) {
        let (delivered, misses) = (traffic.outflow.overall(), traffic.outflow.misses());
        self.set_totals("Get", &delivered);
        // 4.x reads the key with one r.
        for key in ["getTransferredTps", "getTransferedTps"] {
            self.set_rates(key, &[&delivered.meter], |it| it.messages);
        }
        self.set_rates("getFoundTps", &[&delivered.meter], |it| it.requests);
        self.set_rates("getMissTps", &[&misses], |it| it.requests);
        self.set_rates("getTotalTps", &[&delivered.meter, &misses], |it| it.requests);
        self.set("getMessageEntireTimeMax", traffic.outflow.slowest_read().as_millis());
    }

    /// Of things that this broker does without, as RocketMQ has them when they are unused.
    fn add_absent(&mut self) {
        for pool in ["send", "pull", "query"] {
            for figure in ["Size", "Capacity", "HeadWaitTimeMills"] {
                self.set(format!("{pool}ThreadPoolQueue{figure}"), 0);
            }
        }
        for key in
            ["pageCacheLockTimeMills", "dispatchMaxBuffer", "startAcceptSendRequestTimeStamp"]
        {
            self.set(key, 0);
        }
        self.set("remainTransientStoreBufferNumbs", i32::MAX);
    }
}

/// 28. May block.
pub fn broker(Capabilities { store, traffic, .. }: &Capabilities) -> Answered {
    let (mut figures, positions) = (Figures::default(), store.positions());
    figures.set("brokerActive", true);
    figures.set("brokerVersion", VERSION);
    // Scripts match on RocketMQ's part.
    figures.set("brokerVersionDesc", "V5_3_3_Apogee");
    figures.set("bootTimestamp", traffic.started_at);
    figures.set("runtime", uptime((Timestamp::now() - traffic.started_at) / 1000));
    figures.set("commitLogMinOffset", store.log_start());
    figures.set("commitLogMaxOffset", positions.appended);
    figures.set("earliestMessageTimeStamp", store.oldest_message()?.unwrap_or_else(Timestamp::now));
    figures.set("dispatchBehindBytes", store.unindexed_bytes());
    // The exporter takes the number for bytes, whatever the unit.
    let unflushed = positions.appended - positions.flushed;
    figures.set("remainHowManyDataToFlush", format_args!("{unflushed} B"));
    let (usage, ratio) = (store.disk_usage()?, |it: Usage| f64::from(it.percent()) / 100.0);
    figures.set("commitLogDiskRatio", ratio(usage));
    figures.set("consumeQueueDiskRatio", ratio(store.queue_disk_usage()?));
    let [total, free] = [usage.used + usage.available, usage.available].map(size);
    figures.set("commitLogDirCapacity", format_args!("Total : {total}, Free : {free}."));
    let retained = store.retained();
    figures.set("remnantBytes", retained.local_bytes);
    figures.set("archiveBytes", retained.archived_bytes);
    figures.add_sends(traffic);
    figures.add_pulls(traffic);
    figures.add_absent();
    json(&figures.0)
}

/// 315.
pub fn rates(p: &Capabilities, GetRates { name, key }: GetRates) -> Answered {
    // Tools pass over this code in silence.
    let missing = || {
        let cause = format_args!("The stats <{name:.64}> <{key:.512}> not exist");
        Refused::new(status::SYSTEM_ERROR, cause)
    };
    let (subject, unit) = name.rsplit_once('_').ok_or_else(missing)?;
    let unit: fn(Tally) -> u64 = match unit {
        "NUMS" => |it| it.messages,
        "SIZE" if subject != "SNDBCK_PUT" => |it| it.bytes,
        _ => return Err(missing()),
    };
    let (meter, now) = (meter(p, subject, &key).ok_or_else(missing)?, Timestamp::now());
    let [minute, hour, day] = [Window::MINUTE, Window::HOUR, Window::DAY].map(|window| {
        let reading = meter.read(window, now);
        let (sum, per_second) = (unit(reading.tally), reading.per_second(unit));
        Rate { sum, per_second, per_request: mean(sum, reading.tally.requests) }
    });
    json(&Rates { minute, hour, day })
}

fn meter(p: &Capabilities, subject: &str, key: &str) -> Option<Meter> {
    let Traffic { inflow, outflow, .. } = &*p.traffic;
    let is_cluster = key == p.config.broker_cluster_name;
    let group = || {
        let (topic, group) = key.split_once('@')?;
        p.store.topic(topic).and(p.store.group(group)).map(|_| outflow.group(group, topic))
    };
    match (subject, key) {
        // Where RocketMQ keeps such messages, and `exportMetrics` looks for them.
        ("TOPIC_PUT", TopicName::HALVES) => Some(inflow.of_kind(Kind::Half)),
        ("TOPIC_PUT", TopicName::LEVELS) => Some(inflow.of_kind(Kind::Delayed)),
        ("TOPIC_PUT", topic) => Some(inflow.topic(p.store.topic(topic)?.id).meter),
        ("GROUP_GET", _) => Some(group()?.delivered),
        ("SNDBCK_PUT", _) => Some(group()?.failed),
        ("BROKER_PUT", _) if is_cluster => Some(inflow.overall().meter),
        ("BROKER_GET", _) if is_cluster => Some(outflow.overall().meter),
        _ => None,
    }
}

fn mean(sum: u64, count: u64) -> f64 {
    sum as f64 / count.max(1) as f64
}

fn distribution(times: &Histogram) -> String {
    let mut buckets = times.buckets().peekable();
    let classes = SEND_CLASSES.map(|(name, end)| {
        let is_within = |&(bound, _): &(Option<Duration>, u64)| {
            bound.map_or(u64::MAX, |bound| bound.as_millis() as u64) <= end
        };
        let count: u64 = std::iter::from_fn(|| buckets.next_if(is_within)).map(|it| it.1).sum();
        format!("[{name}]:{count} ")
    });
    classes.concat()
}

fn uptime(seconds: u64) -> String {
    let (days, hours, minutes) = (seconds / 86_400, seconds / 3600 % 24, seconds / 60 % 60);
    format!("[ {days} days, {hours} hours, {minutes} minutes, {} seconds ]", seconds % 60)
}

fn size(bytes: u64) -> String {
    match bytes.max(1).ilog(1024) as usize {
        0 => format!("{bytes} B"),
        power => {
            let scaled = bytes as f64 / 1024_f64.powi(power as i32);
            format!("{scaled:.1} {}iB", &"KMGTPE"[power - 1..power])
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_have_rocketmqs_formats() {
        assert_eq!([0, 1023, 1536, 5 << 30].map(size), ["0 B", "1023 B", "1.5 KiB", "5.0 GiB"]);
        assert_eq!(uptime(93_784), "[ 1 days, 2 hours, 3 minutes, 4 seconds ]");
        let mut times = Histogram::default();
        for (micros, count) in [(20, 1), (900, 2), (2000, 4), (9000, 8), (99_000_000, 16)] {
            times.record(Duration::from_micros(micros), count);
        }
        let shown = distribution(&times);
        assert!(shown.starts_with("[<=0ms]:3 [0~10ms]:12 [10~50ms]:0 "), "{shown}");
        assert!(shown.ends_with(" [5~10s]:0 [10s~]:16 "), "{shown}");
    }
}
