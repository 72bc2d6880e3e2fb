//! The catalog: 7051 and 7052.

use std::sync::Arc;

use apogee_acl::Caller;
use apogee_remoting::{json::from_slice, protocol::catalog::ChangeCatalog};
use tokio::sync::Semaphore;

use super::{
    Session,
    answer::{Answered, done, json, off_reactor},
};

impl Session {
    /// What an answer needs that outlasts the request's turn.
    fn for_later(&self) -> (Arc<super::Capabilities>, Option<Caller>, Arc<Semaphore>) {
        (self.parts.clone(), self.access.caller.clone(), self.blocking.clone())
    }

    pub(super) fn get_catalog(&self) -> impl Future<Output = Answered> + use<> {
        let (parts, caller, turns) = self.for_later();
        async move {
            let view = parts.catalog.view(caller).await?;
            off_reactor(&turns, move || json(&view)).await
        }
    }

    pub(super) fn change_catalog(&self, body: Vec<u8>) -> impl Future<Output = Answered> + use<> {
        let (parts, caller, turns) = self.for_later();
        async move {
            let request: ChangeCatalog =
                off_reactor(&turns, move || Ok(from_slice(&body)?)).await?;
            let mut prefixes = None;
            if caller.as_ref().is_some_and(|caller| !caller.is_cluster_admin()) {
                parts.count_topics().await;
                prefixes = parts.topics.prefixes();
            }
            let (client, own) =
                (parts.cluster.lock().clone(), parts.config.broker_cluster_name.clone());
            let clusters =
                client.clusters().await.into_iter().flat_map(|it| it.clusters.into_keys());
            parts
                .catalog
                .change(request, caller, prefixes, clusters.chain([own]).collect())
                .await?;
            // Whoever hears of success can expect the routes to follow.
            parts.topics.changed();
            parts.routes.announced(&parts.topics).await;
            done()
        }
    }
}
