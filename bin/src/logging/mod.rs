//! The log: text or JSON, on standard error or in rotated files.

mod config;
mod file;

use std::{
    env,
    fmt::Display,
    io::{self, IsTerminal},
    panic,
    sync::atomic::{AtomicBool, Ordering},
};

pub use config::LogConfig;
use tracing::{Level, Metadata, Subscriber};
use tracing_subscriber::{
    Layer,
    filter::Targets,
    fmt::{self, MakeWriter, writer::BoxMakeWriter},
    layer::SubscriberExt,
};

use self::{config::Format, file::RotatedFile};
use crate::Outcome;

/// Events with this target pass at any level, and have files of their own.
const AUDIT: &str = "audit";
/// The target of what a program also prints. It passes at any level.
const CONSOLE: &str = "console";

static IS_IN_FILES: AtomicBool = AtomicBool::new(false);

impl LogConfig {
    /// Logs from the level in `APOGEE_LOG` up. Files are named after `role`.
    pub fn start(&self, role: &str) -> Outcome {
        let level = match env::var("APOGEE_LOG") {
            Ok(level) if !level.is_empty() => {
                level.parse().map_err(|error| format!("APOGEE_LOG: {error}"))?
            }
            _ => Level::INFO,
        };
        tracing::subscriber::set_global_default(self.subscriber(role, level)?)?;
        if self.to_files {
            IS_IN_FILES.store(true, Ordering::Relaxed);
            let print = panic::take_hook();
            panic::set_hook(Box::new(move |panic| {
                print(panic);
                copy_failure(panic);
            }));
        }
        Ok(())
    }

    fn subscriber(
        &self,
        role: &str,
        level: Level,
    ) -> Result<impl Subscriber + use<>, file::OpenError> {
        let open = |suffix| {
            let path = self.folder.join(format!("{role}.{suffix}"));
            RotatedFile::open(path, self.file_bytes, self.file_count)
        };
        let writer = match self.to_files {
            true => BoxMakeWriter::new(Files { main: open("log")?, audit: open("audit.log")? }),
            false => BoxMakeWriter::new(io::stderr),
        };
        let is_terminal = !self.to_files && io::stderr().is_terminal();
        let colour = is_terminal && env::var_os("NO_COLOR").is_none_or(|v| v.is_empty());
        // Reporting a failed write would panic on the same closed stream.
        let lines = fmt::layer().with_writer(writer).log_internal_errors(false);
        let lines = match self.format {
            Format::Text => lines.with_ansi(colour).with_target(false).boxed(),
            Format::Json => lines.json().flatten_event(true).boxed(),
        };
        // No finer: the finest level of all decides whether a controller lets Raft narrate.
        let always = [AUDIT, CONSOLE].map(|target| (target, Level::INFO));
        let filter = Targets::new().with_default(level).with_targets(always);
        Ok(tracing_subscriber::registry().with(lines).with(filter))
    }
}

/// Puts a line of standard output into the log's file, if there is one.
pub(crate) fn copy_news(line: impl Display) {
    if IS_IN_FILES.load(Ordering::Relaxed) {
        tracing::info!(target: CONSOLE, "{line}");
    }
}

/// Puts a line of standard error into the log's file, if there is one.
pub(crate) fn copy_failure(line: impl Display) {
    if IS_IN_FILES.load(Ordering::Relaxed) {
        tracing::error!(target: CONSOLE, "{line}");
    }
}

struct Files {
    main: RotatedFile,
    audit: RotatedFile,
}

impl<'a> MakeWriter<'a> for Files {
    type Writer = &'a RotatedFile;

    fn make_writer(&'a self) -> Self::Writer {
        &self.main
    }

    fn make_writer_for(&'a self, event: &Metadata<'_>) -> Self::Writer {
        if event.target() == AUDIT { &self.audit } else { &self.main }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn audit_events_pass_at_any_level_into_their_own_file() {
        let folder = tempfile::tempdir().unwrap();
        let config = LogConfig {
            format: Format::Json,
            to_files: true,
            folder: folder.path().into(),
            ..LogConfig::default()
        };
        tracing::subscriber::with_default(config.subscriber("role", Level::ERROR).unwrap(), || {
            tracing::info!(target: "audit", account = "a\nb", "refused");
            tracing::warn!("too mild");
            tracing::error!("grave");
        });
        let only_line = |name| -> serde_json::Value {
            serde_json::from_slice(&fs::read(folder.path().join(name)).unwrap()).unwrap()
        };
        assert_eq!(only_line("role.log")["message"], "grave");
        let audit = only_line("role.audit.log");
        assert_eq!([&audit["message"], &audit["account"]], ["refused", "a\nb"]);
    }
}
