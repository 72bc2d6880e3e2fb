//! The figures of one scrape.

use std::{collections::BTreeMap, time::Duration};

use apogee_common::Histogram;
use prometheus::{
    TextEncoder,
    core::Collector,
    process_collector::ProcessCollector,
    proto::{self, LabelPair, Metric, MetricFamily, MetricType},
};

use crate::MetricsConfig;

pub type Labels<'a> = &'a [(&'static str, &'a str)];
type Name = &'static str;

pub struct Sheet {
    max_series: usize,
    /// The operator's, and then those of the role that is writing.
    common: [Vec<(String, String)>; 2],
    families: BTreeMap<Name, MetricFamily>,
    dropped: u64,
}

/// In the unit that the metric's name ends with.
fn in_unit(name: &str, time: Duration) -> f64 {
    time.as_nanos() as f64 / if name.ends_with("_milliseconds") { 1e6 } else { 1e9 }
}

impl Sheet {
    pub(crate) fn new(config: &MetricsConfig) -> Self {
        let (families, dropped) = Default::default();
        let common = [config.labels.clone(), Vec::new()];
        Self { max_series: config.max_series, common, families, dropped }
    }

    /// For all that is written from now on.
    pub fn label_all(&mut self, labels: Labels<'_>) {
        self.common[1] = labels.iter().map(|&(name, value)| (name.into(), value.into())).collect();
    }

    pub fn gauge(&mut self, name: Name, help: &str, labels: Labels<'_>, value: impl Into<u64>) {
        self.fraction(name, help, labels, value.into() as f64);
    }

    pub fn time(&mut self, name: Name, help: &str, labels: Labels<'_>, time: Duration) {
        self.fraction(name, help, labels, in_unit(name, time));
    }

    pub fn fraction(&mut self, name: Name, help: &str, labels: Labels<'_>, value: f64) {
        self.add(name, help, MetricType::GAUGE, labels, |metric| {
            let mut gauge = proto::Gauge::default();
            gauge.set_value(value);
            metric.set_gauge(gauge);
        });
    }

    pub fn counter(&mut self, name: Name, help: &str, labels: Labels<'_>, value: u64) {
        self.add(name, help, MetricType::COUNTER, labels, |metric| {
            let mut counter = proto::Counter::default();
            counter.set_value(value as f64);
            metric.set_counter(counter);
        });
    }

    pub fn histogram(&mut self, name: Name, help: &str, labels: Labels<'_>, times: &Histogram) {
        self.add(name, help, MetricType::HISTOGRAM, labels, |metric| {
            let buckets = times.buckets().scan(0, |so_far, (bound, count)| {
                let mut bucket = proto::Bucket::default();
                *so_far += count;
                bucket.set_cumulative_count(*so_far);
                bucket.set_upper_bound(in_unit(name, bound?));
                Some(bucket)
            });
            let mut histogram = proto::Histogram::default();
            histogram.set_bucket(buckets.collect());
            histogram.set_sample_count(times.count());
            histogram.set_sample_sum(in_unit(name, times.sum()));
            metric.set_histogram(histogram);
        });
    }

    fn add(
        &mut self,
        name: Name,
        help: &str,
        kind: MetricType,
        labels: Labels<'_>,
        fill: impl FnOnce(&mut Metric),
    ) {
        let family = self.families.entry(name).or_insert_with(|| {
            let mut family = MetricFamily::default();
            family.set_name(name.into());
            family.set_help(help.into());
            family.set_field_type(kind);
            family
        });
        if family.get_metric().len() >= self.max_series {
            self.dropped += 1;
            return;
        }
        // A label may not come twice, and the later one counts.
        let common = self.common.iter().flatten().map(|(name, value)| (&**name, &**value));
        let mut all = BTreeMap::from_iter(common);
        all.extend(labels.iter().copied());
        let pair = |(name, value): (&str, &str)| {
            let mut pair = LabelPair::default();
            pair.set_name(name.into());
            pair.set_value(value.into());
            pair
        };
        let mut metric = Metric::from_label(all.into_iter().map(pair).collect());
        fill(&mut metric);
        family.mut_metric().push(metric);
    }

    /// In Prometheus's text format.
    pub(crate) fn finish(mut self) -> prometheus::Result<String> {
        self.label_all(&[]);
        let help = "Series past metricsOtelCardinalityLimit";
        self.gauge("apogee_metrics_dropped_series", help, &[], self.dropped);
        let version = [("version", env!("CARGO_PKG_VERSION"))];
        self.gauge("apogee_build_info", "Always 1", &version, true);
        let all = self.families.into_values().chain(ProcessCollector::for_self().collect());
        TextEncoder::new().encode_to_string(&Vec::from_iter(all))
    }
}

#[cfg(test)]
mod tests {
    use apogee_common::config::Settings;

    use super::*;

    #[test]
    fn series_are_bounded_and_text_stays_text() {
        let mut config = MetricsConfig { max_series: 2, ..MetricsConfig::default() };
        config.set("metricsLabel", "zone: a, topic:shadowed").unwrap();
        let mut sheet = Sheet::new(&config);
        for topic in ["a\"} 1\nb\\", "second", "third"] {
            sheet.counter("sent_total", "", &[("topic", topic)], 7);
        }
        let mut times = Histogram::default();
        times.record(Duration::from_micros(200), 2);
        times.record(Duration::from_secs(60), 1);
        sheet.histogram("took_milliseconds", "", &[("topic", "t")], &times);
        let text = sheet.finish().unwrap();
        for line in [
            r#"sent_total{topic="a\"} 1\nb\\",zone="a"} 7"#,
            r#"apogee_metrics_dropped_series{topic="shadowed",zone="a"} 1"#,
            r#"took_milliseconds_bucket{topic="t",zone="a",le="0.1"} 0"#,
            r#"took_milliseconds_bucket{topic="t",zone="a",le="10000"} 2"#,
            r#"took_milliseconds_bucket{topic="t",zone="a",le="+Inf"} 3"#,
            r#"took_milliseconds_sum{topic="t",zone="a"} 60000.4"#,
        ] {
            assert!(text.lines().any(|it| it == line), "{line} is not in {text}");
        }
        assert!(!text.contains("third"));
    }
}
