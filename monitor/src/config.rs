//! The keys that every server has for its metrics.

use apogee_common::config::syntax::{Choice, Expected, HOST, Number, Optional, Syntax};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exporter {
    None,
    Prometheus,
    /// These two are known so that a file for RocketMQ gets a warning, and not an error.
    Otlp,
    Log,
}

const EXPORTER: Choice<Exporter> = Choice(&[
    ("DISABLE", Exporter::None),
    ("PROM", Exporter::Prometheus),
    ("OTLP_GRPC", Exporter::Otlp),
    ("LOG", Exporter::Log),
]);

apogee_common::settings! {
    pub struct MetricsConfig {
        "metricsExporterType" => exporter: Exporter = Exporter::None, EXPORTER;
        /// Unset, it is the server's `bindAddress`.
        "metricsPromExporterHost" => host: Option<String> = None, Optional(HOST);
        "metricsPromExporterPort" => port: u16 = 5557, Number(0..=u16::MAX);
        /// For every series.
        "metricsLabel" => labels: Vec<(String, String)> = Vec::new(), Pairs;
        /// The most series of one metric.
        "metricsOtelCardinalityLimit" => max_series: usize = 10_000, Number(1..=1_000_000);
    }
}

/// `name:value,name:value`.
struct Pairs;

impl Syntax<Vec<(String, String)>> for Pairs {
    fn parse(&self, text: &str) -> Result<Vec<(String, String)>, Expected> {
        let is_name = |name: &str| {
            name.starts_with(|c: char| c.is_ascii_alphabetic())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
                && name != "le"
        };
        let pair = |entry: &str| {
            let (name, value) = entry.split_once(':').filter(|(name, _)| is_name(name.trim()))?;
            Some((name.trim().into(), value.trim().into()))
        };
        let pairs: Option<_> = text.split_terminator([',', ';']).map(pair).collect();
        pairs.ok_or("name:value joined by commas, with names of ASCII letters, digits and _".into())
    }

    fn show(&self, pairs: &Vec<(String, String)>) -> String {
        Vec::from_iter(pairs.iter().map(|(name, value)| format!("{name}:{value}"))).join(",")
    }
}
