//! `exportCatalog`, `applyCatalog` and `findOrphans`.

use std::path::PathBuf;

use apogee_catalog::{Catalog, MAX_FILE_LEN};
use apogee_common::durable;
use apogee_remoting::protocol::catalog::EntryChange;
use serde_json::json;

use super::{
    Error,
    flags::read_file,
    output::Output,
    text::{NONE, plain, row},
};
use crate::operations::{self, Admin, Cleaning, Found, Snapshot};

pub(super) async fn read(admin: &Admin, out: &Output<'_>) -> Result<Snapshot, operations::Error> {
    let snapshot = admin.catalog().await?;
    snapshot
        .stale
        .iter()
        .for_each(|cause| out.warn(format_args!("this is a broker's last copy: {cause}")));
    Ok(snapshot)
}

#[derive(Debug, clap::Args)]
pub struct Export {
    /// Write it here instead of printing it
    #[arg(short, long)]
    file: Option<PathBuf>,
}

impl Export {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        let catalog = read(admin, out).await?.catalog;
        let Some(path) = self.file else {
            return out.show(&catalog.as_file(), |out| out.document(&catalog.to_toml()));
        };
        durable::replace(&path, catalog.to_toml().as_bytes())
            .map_err(|it| Error::file(&path, it))?;
        out.show(&json!({ "file": path }), |out| {
            out.line(format_args!("export {} success", path.display()))
        })
    }
}

#[derive(Debug, clap::Args)]
pub struct Apply {
    /// TOML, as exportCatalog writes it
    #[arg(short, long)]
    file: PathBuf,
    /// Check it and list the changes, but make none
    #[arg(long = "dryRun")]
    dry_run: bool,
    /// Also remove the tenants, namespaces, policies and schemas that are not in the file
    #[arg(long)]
    prune: bool,
}

impl Apply {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        let Self { file: path, dry_run, prune } = self;
        let file = Catalog::from_toml(&read_file(&path, MAX_FILE_LEN)?)
            .map_err(|it| Error::file(&path, it))?;
        if file == Catalog::default() {
            return Err(Error::file(
                &path,
                "it names no tenant, namespace, topic or remote cluster",
            ));
        }
        let applied = admin.apply_catalog(&file, prune, dry_run).await?;
        out.show(&applied, |out| {
            out.lines(applied.changes.iter().map(describe))?;
            out.lines(
                applied
                    .not_in_file
                    .iter()
                    .map(|key| format!("  {key} is not in the file, and stays without --prune")),
            )?;
            let mood = if dry_run { " (a dry run: none was made)" } else { "" };
            out.line(format_args!("Changes: {}{mood}", applied.changes.len()))
        })
    }
}

fn describe(EntryChange { key, before, after }: &EntryChange) -> String {
    // Of a schema, that is its type.
    let short = |value: &String| value.split(' ').next().unwrap_or_default().to_owned();
    let line = match (before.as_ref().map(short), after.as_ref().map(short)) {
        (Some(before), Some(after)) => format!("~ {key}: {before} -> {after}"),
        (None, after) => format!("+ {key}: {}", after.unwrap_or_default()),
        (Some(before), None) => format!("- {key}: {before}"),
    };
    line.trim_end_matches(": ").into()
}

#[derive(Debug, clap::Args)]
pub struct FindOrphans {
    /// Move them to a backup
    #[arg(long)]
    clean: bool,
    /// With --clean, the folder for the backup of catalog entries. Brokers keep the rest
    #[arg(long, value_name = "DIR", default_value = ".")]
    backup: PathBuf,
    /// Also move the archived objects of this replica, which is gone for good
    #[arg(long, value_name = "ID", requires = "clean")]
    replica: Option<String>,
}

impl FindOrphans {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        let cleaning =
            self.clean.then_some(Cleaning { folder: self.backup, replica: self.replica });
        out.report(admin.orphans(cleaning.as_ref()).await?, |out, found| {
            let rows = found.iter().map(|Found { broker, orphan }| {
                let [broker, backup] =
                    [broker, &orphan.backup].map(|it| it.as_deref().unwrap_or(NONE));
                row![plain(&json!(orphan.kind)), broker, orphan.name, backup]
            });
            if !found.is_empty() {
                out.table(&["Kind", "Broker", "Name", "Backup"], rows)?;
            }
            out.line(format_args!("Orphans: {}", found.len()))
        })
    }
}
