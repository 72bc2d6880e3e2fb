//! What a server does before it serves: read its settings, then print them or start its log.

use std::{env, path::Path};

use apogee_common::config::{ConfigError, Settings, Sources};

use crate::{Outcome, logging::LogConfig};

/// A config file under the environment's `APOGEE_<key>` variables.
pub struct Setup {
    sources: Sources,
    log: LogConfig,
}

impl Setup {
    pub fn read(file: Option<&Path>) -> Result<Self, ConfigError> {
        let mut sources = Sources::default();
        if let Some(file) = file {
            sources.add_file(file)?;
        }
        sources.add_environment(env::vars_os());
        Ok(Self { log: sources.settings()?, sources })
    }

    pub fn settings<C: Settings>(&mut self) -> Result<C, ConfigError> {
        self.sources.settings()
    }

    /// Starts the log, with warnings of the keys that no settings took.
    pub fn start_logging(self, role: &str) -> Outcome {
        self.log.start(role)?;
        self.sources.warnings().iter().for_each(|warning| tracing::warn!("{warning}"));
        Ok(())
    }

    /// Prints `properties` and the log's keys. The files of a running server are left alone.
    pub fn print(mut self, properties: &str) -> Outcome {
        let own = self.log.to_properties();
        self.log.to_files = false;
        self.start_logging("")?;
        Ok(crate::say(format_args!("{properties}{own}"))?)
    }
}
