//! The commands that go to every name server.

use std::collections::BTreeSet;

use apogee_common::TopicName;
use apogee_remoting::protocol::kv::ORDERED_TOPICS;

use super::{Error, flags::Setting, output::Output};
use crate::operations::Admin;

#[derive(Debug, clap::Args)]
pub struct WritePermission {
    /// The broker's name
    #[arg(short = 'b', long = "brokerName")]
    broker: String,
}

impl WritePermission {
    pub(super) async fn wipe(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        self.set(false, admin, out).await
    }

    pub(super) async fn add(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        self.set(true, admin, out).await
    }

    async fn set(self, writable: bool, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        let (verb, broker) = (if writable { "add" } else { "wipe" }, self.broker);
        out.report(admin.set_writable(&broker, writable).await?, |out, servers| {
            out.lines(servers.iter().map(|(server, topics)| {
                format!(
                    "{verb} write perm of broker[{broker}] in name server[{server}] OK, {topics}"
                )
            }))
        })
    }
}

#[derive(Debug, clap::Args)]
pub struct KvKey {
    /// The key's namespace, such as ORDER_TOPIC_CONFIG
    #[arg(short = 's', long)]
    namespace: String,
    /// The key
    #[arg(short, long)]
    key: String,
}

impl KvKey {
    pub(super) async fn delete(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        let changed = admin.delete_kv(&self.namespace, &self.key).await?;
        out.show(&changed, |out| out.line("delete kv config from namespace success."))
    }
}

#[derive(Debug, clap::Args)]
pub struct PutKv {
    #[command(flatten)]
    at: KvKey,
    /// Its new value
    #[arg(short, long, allow_hyphen_values = true)]
    value: String,
}

impl PutKv {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        let changed = admin.put_kv(&self.at.namespace, &self.at.key, &self.value).await?;
        out.show(&changed, |out| out.line("create or update kv config to namespace success."))
    }
}

#[derive(Debug, clap::Args)]
pub struct OrderConf {
    /// The topic
    #[arg(short, long)]
    topic: TopicName,
    /// What to do
    #[arg(short, long, ignore_case = true)]
    method: Method,
    /// The queues to put, as broker:count joined by ';'
    #[arg(short = 'v', long = "orderConf", required_if_eq("method", "put"), value_parser = order_conf)]
    conf: Option<String>,
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
enum Method {
    Get,
    Put,
    Delete,
}

/// Producers throw on any other, and can then send nothing to the topic.
fn order_conf(text: &str) -> Result<String, &'static str> {
    let is_sound = |entry: &str| {
        entry
            .split_once(':')
            .is_some_and(|(broker, count)| !broker.is_empty() && count.parse::<u16>().is_ok())
    };
    let text = text.trim();
    let is_list = !text.is_empty() && text.split_terminator(';').all(is_sound);
    is_list.then(|| text.into()).ok_or("expected broker:count, joined by ';'")
}

impl OrderConf {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        let (topic, conf) = (self.topic, self.conf.unwrap_or_default());
        let (changed, line) = match self.method {
            Method::Get => {
                return out.report(admin.order_confs(&topic).await?, |out, servers| {
                    let confs = BTreeSet::from_iter(servers.iter().map(|(_, conf)| conf));
                    out.lines(confs.iter().map(|it| {
                        format!("get orderConf success. topic=[{topic}], orderConf=[{it}]")
                    }))
                });
            }
            Method::Put => (
                admin.put_kv(ORDERED_TOPICS, &topic, &conf).await?,
                format!("update orderConf success. topic=[{topic}], orderConf=[{conf}]"),
            ),
            Method::Delete => (
                admin.delete_kv(ORDERED_TOPICS, &topic).await?,
                format!("delete orderConf success. topic=[{topic}]"),
            ),
        };
        out.show(&changed, |out| out.line(line))
    }
}

#[derive(Debug, clap::Args)]
pub struct GetConfig {}

impl GetConfig {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        out.report(admin.name_server_configs().await?, |out, servers| {
            servers.iter().try_for_each(|(address, config)| out.config(address, config))
        })
    }
}

#[derive(Debug, clap::Args)]
pub struct UpdateConfig {
    #[command(flatten)]
    setting: Setting,
}

impl UpdateConfig {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        let updated =
            admin.update_name_server_config(&self.setting.key, &self.setting.value).await?;
        out.report(updated, |out, updated| self.setting.print("name server", updated, out))
    }
}
