//! Changes that go to every name server.

use apogee_client::NameServer;

use super::{Admin, Error, Partial, gather};

impl Admin {
    /// Returns each name server's address, with the number of topics that it has for the broker.
    pub async fn set_writable(
        &self,
        broker_name: &str,
        writable: bool,
    ) -> Result<Partial<Vec<(String, u64)>>, Error> {
        let calls = self.client.name_servers()?.into_iter().map(async |server| {
            let name_server = server.address().to_owned();
            match server.set_writable(broker_name, writable).await? {
                // Name servers answer a mistyped name with success.
                0 => Err(Error::NoBroker { name_server, broker: broker_name.into() }),
                topics => Ok((name_server, topics)),
            }
        });
        Ok(gather(calls).await)
    }

    pub async fn put_kv(&self, namespace: &str, key: &str, value: &str) -> Result<(), Error> {
        self.on_name_servers(async |server| server.put_kv(namespace, key, value).await).await
    }

    pub async fn delete_kv(&self, namespace: &str, key: &str) -> Result<(), Error> {
        self.on_name_servers(async |server| server.delete_kv(namespace, key).await).await
    }

    pub(super) async fn on_name_servers(
        &self,
        apply: impl AsyncFn(NameServer<'_>) -> Result<(), apogee_client::Error>,
    ) -> Result<(), Error> {
        let calls =
            self.client.name_servers()?.into_iter().map(async |server| Ok(apply(server).await?));
        gather(calls).await.failures.check()
    }
}
