//! `setPolicy`, `removePolicy`, `getPolicy`, and the commands for schemas.

use std::path::PathBuf;

use apogee_catalog::{Origin, Policy, Schema, SchemaKind};
use apogee_common::{NamespaceName, TopicName, namespace_of};
use serde_json::{Value, json};

use super::{
    Error,
    catalog::read,
    flags::read_file,
    output::Output,
    text::{Text, row},
};
use crate::operations::{self, Admin, Level, SchemaVersion};

/// Above what a schema may have, so that its own limit is the one named.
const MAX_SCHEMA_FILE_LEN: u64 = 1 << 20;

#[derive(Debug, clap::Args)]
#[group(required = true, multiple = false)]
pub struct Subject {
    /// A namespace
    #[arg(long)]
    namespace: Option<NamespaceName>,
    /// A topic, with its namespace% in front if it has one
    #[arg(short, long)]
    topic: Option<TopicName>,
}

impl Subject {
    fn level(self) -> Level {
        self.topic
            .map_or_else(|| Level::Namespace(self.namespace.unwrap_or_default()), Level::Topic)
    }

    pub(super) async fn get(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        show(&self.level(), |_| true, admin, out).await
    }
}

async fn show(
    level: &Level,
    is_shown: impl Fn(&str) -> bool,
    admin: &Admin,
    out: &mut Output<'_>,
) -> Result<(), Error> {
    let mut settings = read(admin, out).await?.policy(level)?;
    settings.retain(|setting| is_shown(setting.key));
    let namespace = match level {
        Level::Namespace(name) => name,
        Level::Topic(name) => {
            warn_if_missing(name, admin, out).await;
            namespace_of(name)
        }
    };
    let rows = settings.iter().map(|it| match it.origin {
        Origin::Topic => row![it.key, it.value, "topic"],
        Origin::Namespace => row![it.key, it.value, format!("namespace {namespace}")],
        Origin::Broker => row![it.key, it.value, "broker default"],
    });
    let values =
        settings.iter().map(|it| (it.key, json!({ "value": it.value, "source": it.origin })));
    out.show(&Value::from_iter(values), |out| out.table(&["Key", "Value", "Source"], rows))
}

/// A policy may be set ahead of its topic, but the name may also be mistyped.
async fn warn_if_missing(topic: &TopicName, admin: &Admin, out: &Output<'_>) {
    if let Err(operations::Error::NoTopic(_, suggestion)) = admin.route(topic).await {
        out.warn(format_args!("no broker has the topic {topic} yet{suggestion}"));
    }
}

/// Prints the values that are then in force for those keys.
async fn change(
    subject: Subject,
    keys: Vec<(&str, Option<&str>)>,
    admin: &Admin,
    out: &mut Output<'_>,
) -> Result<(), Error> {
    let level = subject.level();
    admin.change_policy(&level, &keys).await?;
    show(&level, |key| keys.iter().any(|(given, _)| Policy::key(given) == Ok(key)), admin, out)
        .await
}

#[derive(Debug, clap::Args)]
pub struct Set {
    #[command(flatten)]
    subject: Subject,
    /// Such as ttl=7d publishRate=200/s backlogQuota=10GiB. getPolicy lists the keys
    #[arg(required = true, value_name = "KEY=VALUE")]
    values: Vec<String>,
}

impl Set {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        let pairs =
            self.values.iter().map(|it| it.split_once('=').map(|(key, value)| (key, Some(value))));
        let pairs = pairs
            .collect::<Option<_>>()
            .ok_or(Error::Usage("expected key=value, such as ttl=7d"))?;
        change(self.subject, pairs, admin, out).await
    }
}

#[derive(Debug, clap::Args)]
pub struct Remove {
    #[command(flatten)]
    subject: Subject,
    #[arg(required = true, value_name = "KEY")]
    keys: Vec<String>,
}

impl Remove {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        change(self.subject, self.keys.iter().map(|key| (&**key, None)).collect(), admin, out).await
    }
}

#[derive(Debug, clap::Args)]
pub struct UpdateSchema {
    /// The topic
    #[arg(short, long)]
    topic: TopicName,
    /// A JSON Schema, or an Avro schema
    #[arg(short, long)]
    file: PathBuf,
    /// json or avro [default: avro for a record, an enum, a fixed or an .avsc file]
    #[arg(long = "type")]
    kind: Option<SchemaKind>,
}

impl UpdateSchema {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        let Self { topic, file, kind } = self;
        let is_avro = file.extension().is_some_and(|it| it.eq_ignore_ascii_case("avsc"));
        let schema = Schema::new(
            &read_file(&file, MAX_SCHEMA_FILE_LEN)?,
            kind.or(is_avro.then_some(SchemaKind::Avro)),
        );
        let latest =
            admin.update_schema(&topic, &schema.map_err(|it| Error::file(&file, it))?).await?;
        warn_if_missing(&topic, admin, out).await;
        out.show(&latest, |out| heading(&latest, out))
    }
}

fn heading(
    SchemaVersion { topic, version, latest, schema }: &SchemaVersion,
    out: &mut Text<'_>,
) -> std::io::Result<()> {
    out.line(format_args!(
        "{} schema of topic [{topic}], version {version} of {latest}",
        schema.kind
    ))
}

#[derive(Debug, clap::Args)]
pub struct GetSchema {
    /// The topic
    #[arg(short, long)]
    topic: TopicName,
    /// Counted from 1 [default: the latest]
    #[arg(long)]
    version: Option<usize>,
}

impl GetSchema {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        let found = SchemaVersion::of(&read(admin, out).await?.catalog, &self.topic, self.version)?;
        out.show(&found, |out| {
            heading(&found, out).and_then(|()| out.document(&found.schema.definition))
        })
    }
}

#[derive(Debug, clap::Args)]
pub struct DeleteSchema {
    /// The topic
    #[arg(short, long)]
    topic: TopicName,
}

impl DeleteSchema {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        let (versions, topic) = (admin.delete_schema(&self.topic).await?, &self.topic);
        out.show(&json!({ "topic": topic, "versions": versions }), |out| {
            out.line(format_args!("delete schema of topic [{topic}] success."))
        })
    }
}
