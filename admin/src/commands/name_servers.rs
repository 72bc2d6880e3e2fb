//! `wipeWritePerm`, `addWritePerm`, `updateKvConfig` and `deleteKvConfig`.

use super::{Error, output::Output};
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
        let changed = admin.set_writable(&broker, writable).await?;
        for (server, topics) in changed.value {
            out.line(format_args!(
                "{verb} write perm of broker[{broker}] in name server[{server}] OK, {topics}"
            ))?;
        }
        Ok(changed.failures.check()?)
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
        admin.delete_kv(&self.namespace, &self.key).await?;
        Ok(out.line("delete kv config from namespace success.")?)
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
        admin.put_kv(&self.at.namespace, &self.at.key, &self.value).await?;
        Ok(out.line("create or update kv config to namespace success.")?)
    }
}
