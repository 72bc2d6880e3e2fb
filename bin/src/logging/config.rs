//! The keys that every server has for its log. `docs/configuration.md` describes them.

use std::path::PathBuf;

use apogee_common::config::{
    syntax::{Choice, FLAG, FilePath, Number},
    user_home,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Text,
    Json,
}

const FORMAT: Choice<Format> = Choice(&[("text", Format::Text), ("json", Format::Json)]);

apogee_common::settings! {
    /// Where the log goes, and in what form.
    pub struct LogConfig {
        "logFormat" => format: Format = Format::Text, FORMAT;
        /// Files take the place of standard error.
        "logToFiles" => to_files: bool = false, FLAG;
        "logDir" => folder: PathBuf = user_home().join("logs/rocketmqlogs"), FilePath;
        "logFileSize" => file_bytes: u64 = 64 << 20, Number(1024..=1 << 40);
        /// For each of the log and the audit log, counting the file that is being written.
        "logFileCount" => file_count: u32 = 10, Number(2..=1000);
    }
}
