//! `updateTopicList` and `updateSubGroupList`.

use std::path::PathBuf;

use encoding_rs::UTF_8;
use serde::de::DeserializeOwned;

use super::{
    Error,
    flags::{Brokers, read_file},
    output::Output,
};
use crate::operations::{Admin, Scope};

const MAX_FILE_LEN: u64 = 64 << 20;

#[derive(Debug, clap::Args)]
pub struct FromFile {
    #[command(flatten)]
    brokers: Brokers,
    /// A JSON array, of entries like those in exportMetadata's tables
    #[arg(short, long)]
    filename: PathBuf,
}

impl FromFile {
    pub(super) async fn topics(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        let topics = self.entries()?;
        let updated = admin.update_topics(&self.brokers.scope(), &topics).await?;
        out.changed(updated, |at| submitted("topic", at), None)
    }

    pub(super) async fn groups(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        let (groups, scope) = (self.entries()?, self.brokers.scope());
        let kind = if matches!(scope, Scope::Address(_)) { "group" } else { "subscription group" };
        out.changed(admin.update_groups(&scope, &groups).await?, |at| submitted(kind, at), None)
    }

    fn entries<T: DeserializeOwned>(&self) -> Result<Vec<T>, Error> {
        let (path, bytes) = (&self.filename, read_file(&self.filename, MAX_FILE_LEN)?);
        // This follows a byte order mark, be it of UTF-16.
        let (text, _, is_lossy) = UTF_8.decode(&bytes);
        if is_lossy {
            return Err(Error::file(path, "it is not UTF-8"));
        }
        let entries: Vec<T> =
            serde_json::from_str(&text).map_err(|cause| Error::file(path, cause))?;
        if entries.is_empty() { Err(Error::file(path, "the list is empty")) } else { Ok(entries) }
    }
}

fn submitted(kind: &str, address: &str) -> String {
    format!("submit batch of {kind} config to {address} success, please check the result later.")
}
