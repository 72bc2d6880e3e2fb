//! The calls that concern one name server.

use std::collections::BTreeMap;

use apogee_remoting::protocol::{
    code,
    kv::{KvKey, KvValue, PutKv},
    route::{ChangeWritePermission, Clusters, DeleteRoute, WriteAdded, WriteWiped},
    status,
};

use crate::{
    Error,
    server::{Server, none_if},
};

#[derive(Clone, Copy)]
pub struct NameServer<'a>(pub(crate) Server<'a>);

impl<'a> NameServer<'a> {
    pub fn address(self) -> &'a str {
        self.0.address
    }

    pub async fn clusters(self) -> Result<Clusters, Error> {
        self.0.json(code::GET_CLUSTERS, &()).await
    }

    pub async fn config(self) -> Result<BTreeMap<String, String>, Error> {
        self.0.properties(code::GET_NAMESRV_CONFIG).await
    }

    pub async fn update_config(self, key: &str, value: &str) -> Result<(), Error> {
        self.0.set_property(code::UPDATE_NAMESRV_CONFIG, key, value).await
    }

    pub async fn delete_route(self, topic: &str, cluster: &str) -> Result<(), Error> {
        let request = DeleteRoute { topic: topic.into(), cluster: Some(cluster.into()) };
        self.0.order(code::DELETE_ROUTE, &request, &[]).await
    }

    /// Withdraws a broker's queues from producers, or offers them again. Returns how many topics
    /// the broker has.
    pub async fn set_writable(self, broker_name: &str, writable: bool) -> Result<u64, Error> {
        let request = ChangeWritePermission { broker_name: broker_name.into() };
        Ok(if writable {
            self.0.fields::<WriteAdded>(code::ADD_WRITE_PERMISSION, &request).await?.topics
        } else {
            self.0.fields::<WriteWiped>(code::WIPE_WRITE_PERMISSION, &request).await?.topics
        })
    }

    pub async fn kv(self, namespace: &str, key: &str) -> Result<Option<String>, Error> {
        let request = KvKey { namespace: namespace.into(), key: key.into() };
        let found = self.0.fields::<KvValue>(code::GET_KV, &request).await;
        none_if(status::NOT_FOUND, found.map(|found| found.value))
    }

    pub async fn put_kv(self, namespace: &str, key: &str, value: &str) -> Result<(), Error> {
        let request = PutKv { namespace: namespace.into(), key: key.into(), value: value.into() };
        self.0.order(code::PUT_KV, &request, &[]).await
    }

    pub async fn delete_kv(self, namespace: &str, key: &str) -> Result<(), Error> {
        let request = KvKey { namespace: namespace.into(), key: key.into() };
        self.0.order(code::DELETE_KV, &request, &[]).await
    }
}
