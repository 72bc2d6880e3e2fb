//! What a server does before it serves: read its settings, then print them or start its log.

use std::{error::Error, path::Path};

use apogee_common::config::{ConfigError, Settings, Sources, tls::TlsConfig};
use apogee_monitor::MetricsConfig;

use crate::{Outcome, logging::LogConfig};

/// The keys that all servers have, and the sources of the rest.
pub struct Setup {
    sources: Sources,
    log: LogConfig,
    pub tls: TlsConfig,
    metrics: MetricsConfig,
}

impl Setup {
    pub fn read(file: Option<&Path>) -> Result<Self, ConfigError> {
        let mut sources = Sources::of_process(file)?;
        let (log, tls, metrics) = (sources.settings()?, sources.settings()?, sources.settings()?);
        Ok(Self { sources, log, tls, metrics })
    }

    pub fn settings<C: Settings>(&mut self) -> Result<C, ConfigError> {
        self.sources.settings()
    }

    /// Starts the log, with warnings of the keys that no settings took. Metrics start later.
    pub fn start_logging(self, role: &str) -> Result<MetricsConfig, Box<dyn Error>> {
        self.log.start(role)?;
        self.sources.warnings().iter().for_each(|warning| tracing::warn!("{warning}"));
        Ok(self.metrics)
    }

    /// Prints `properties` and the common keys. The files of a running server are left alone.
    pub fn print(mut self, properties: &str) -> Outcome {
        let own =
            self.tls.to_properties() + &self.metrics.to_properties() + &self.log.to_properties();
        self.log.to_files = false;
        self.start_logging("")?;
        Ok(crate::say(format_args!("{properties}{own}"))?)
    }
}
