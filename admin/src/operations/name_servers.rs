//! What goes to every name server.

use std::collections::BTreeMap;

use apogee_client::NameServer;
use apogee_common::TopicName;
use apogee_remoting::protocol::kv::ORDERED_TOPICS;

use super::{Admin, Answers, Changed, Error, Named, Partial, gather};

impl Admin {
    /// Each name server answers with the number of topics that it has for the broker.
    pub async fn set_writable(
        &self,
        broker_name: &str,
        writable: bool,
    ) -> Result<Answers<u64>, Error> {
        self.ask_name_servers(async |server| {
            match server.set_writable(broker_name, writable).await? {
                // Name servers answer a mistyped name with success.
                0 => Err(Error::NoBroker {
                    name_server: server.address().into(),
                    broker: broker_name.into(),
                }),
                topics => Ok(topics),
            }
        })
        .await
    }

    pub async fn put_kv(&self, namespace: &str, key: &str, value: &str) -> Result<Changed, Error> {
        self.on_name_servers(async |server| server.put_kv(namespace, key, value).await).await
    }

    pub async fn delete_kv(&self, namespace: &str, key: &str) -> Result<Changed, Error> {
        self.on_name_servers(async |server| server.delete_kv(namespace, key).await).await
    }

    /// The queues of an ordered topic, as each name server has them.
    pub async fn order_confs(&self, topic: &TopicName) -> Result<Answers<String>, Error> {
        self.ask_name_servers(async |server| {
            let absent =
                Error::NoOrderConf { name_server: server.address().into(), topic: topic.clone() };
            server.kv(ORDERED_TOPICS, topic).await?.ok_or(absent)
        })
        .await
    }

    pub async fn name_server_configs(&self) -> Result<Answers<BTreeMap<String, String>>, Error> {
        self.ask_name_servers(async |server| Ok(server.config().await?)).await
    }

    pub async fn update_name_server_config(
        &self,
        key: &str,
        value: &str,
    ) -> Result<Partial<Changed>, Error> {
        let done =
            self.ask_name_servers(async |server| Ok(server.update_config(key, value).await?));
        Ok(done.await?.map(Changed::from))
    }

    /// Fails unless all have taken the change.
    pub(super) async fn on_name_servers(
        &self,
        apply: impl AsyncFn(NameServer<'_>) -> Result<(), apogee_client::Error>,
    ) -> Result<Changed, Error> {
        let done = self.ask_name_servers(async |server| Ok(apply(server).await?)).await?;
        done.failures.check().map(|()| done.value.into())
    }

    async fn ask_name_servers<T>(
        &self,
        call: impl AsyncFn(NameServer<'_>) -> Result<T, Error>,
    ) -> Result<Answers<T>, Error> {
        let servers = self.client.name_servers()?.into_iter();
        let calls = servers.map(async |server| Ok((server.address().into(), call(server).await?)));
        Ok(gather(calls).await.map(Named))
    }
}
