//! Finding the other replicas of a group with fixed roles, through the name servers.

use std::collections::BTreeSet;

use apogee_remoting::{
    Dialer,
    client::Response,
    header::Header,
    protocol::{
        code,
        registration::{GetReplicas, Replicas},
        replication::HaAddress,
        route::MASTER_ID,
        status,
    },
};
use futures_util::future::join_all;

use crate::wire::CONNECT_LIMIT;

pub struct NameServers {
    pub addresses: Vec<String>,
    pub group: GetReplicas,
    pub dialer: Dialer,
}

impl NameServers {
    /// The master's HA address.
    pub async fn master(&self) -> Option<String> {
        for address in self.replicas(|id| id == MASTER_ID).await {
            if let found @ Some(_) = self.ha_address(&address).await {
                return found;
            }
        }
        None
    }

    /// Where clients reach the replicas with such ids, by the word of any name server.
    pub(crate) async fn replicas(&self, is_wanted: impl Fn(u64) -> bool) -> BTreeSet<String> {
        let calls = self.addresses.iter().map(|it| self.ask(it, code::GET_REPLICAS, &self.group));
        let replies = join_all(calls).await.into_iter().flatten();
        let all =
            replies.flat_map(|reply| reply.json::<Replicas>()).flat_map(|it| it.group.addresses);
        all.filter(|&(id, _)| is_wanted(id)).map(|(_, address)| address).collect()
    }

    pub(crate) async fn ha_address(&self, broker: &str) -> Option<String> {
        Some(self.ask(broker, code::GET_HA_ADDRESS, &()).await?.header::<HaAddress>().ok()?.address)
    }

    async fn ask(
        &self,
        address: &str,
        code: i32,
        header: &impl Header<'static>,
    ) -> Option<Response> {
        let connection = self.dialer.open(address, CONNECT_LIMIT).await.ok()?;
        let reply = connection.call(code, header, &[], CONNECT_LIMIT).await;
        reply.ok().filter(|reply| reply.code == status::SUCCESS)
    }
}
