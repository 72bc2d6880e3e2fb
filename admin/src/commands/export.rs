//! `exportMetadata` and `exportConfigs`.

use std::{
    fs,
    io::{self, Write},
    path::PathBuf,
};

use serde::Serialize;
use serde_json::json;
use tempfile::NamedTempFile;

use super::{Error, flags::Brokers, output::Output};
use crate::operations::{Admin, MetadataParts};

#[derive(Debug, clap::Args)]
struct Folder {
    /// The folder to write to
    #[arg(short = 'f', long = "filePath", default_value = "/tmp/rocketmq/export")]
    path: PathBuf,
}

impl Folder {
    /// The file is replaced whole. So is a link that another user has left in its place.
    fn export(
        &self,
        name: &str,
        value: &impl Serialize,
        out: &mut Output<'_>,
    ) -> Result<(), Error> {
        let path = self.path.join(name);
        let write = || -> io::Result<()> {
            fs::create_dir_all(&self.path)?;
            let file = NamedTempFile::new_in(&self.path)?;
            file.as_file().write_all(&serde_json::to_vec_pretty(value)?)?;
            file.as_file().sync_all()?;
            Ok(file.persist(&path).map(drop)?)
        };
        write().map_err(|cause| Error::file(&path, cause))?;
        let path = path.to_string_lossy();
        out.show(&json!({ "path": path, "export": value }), |out| {
            out.line(format_args!("export {path} success"))
        })
    }
}

#[derive(Debug, clap::Args)]
pub struct ExportMetadata {
    #[command(flatten)]
    brokers: Brokers,
    #[command(flatten)]
    folder: Folder,
    /// Only topics, to topic.json
    #[arg(short, long, conflicts_with = "groups")]
    topic: bool,
    /// Only groups, to subscriptionGroup.json
    #[arg(short = 'g', long = "subscriptionGroup")]
    groups: bool,
    /// Retry and dead-letter topics too
    #[arg(short = 's', long = "specialTopic")]
    group_topics: bool,
}

impl ExportMetadata {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        let parts = MetadataParts {
            topics: !self.groups,
            groups: !self.topic,
            group_topics: self.group_topics,
        };
        let name = match (self.topic, self.groups) {
            (true, _) => "topic.json",
            (_, true) => "subscriptionGroup.json",
            _ => "metadata.json",
        };
        self.folder.export(name, &admin.export_metadata(&self.brokers.scope(), parts).await?, out)
    }
}

#[derive(Debug, clap::Args)]
pub struct ExportConfigs {
    /// The cluster
    #[arg(short = 'c', long = "clusterName")]
    cluster: String,
    #[command(flatten)]
    folder: Folder,
}

impl ExportConfigs {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        self.folder.export("configs.json", &admin.export_configs(&self.cluster).await?, out)
    }
}
