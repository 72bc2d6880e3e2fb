//! Finds the masters to load, and makes sure that each has the topic and the group.

use std::net::SocketAddr;
use std::ops::Range;

use apogee_client::Client;
use apogee_common::{GroupSettings, Permission, QueueId, QueueOffset, TopicSettings};
use apogee_remoting::protocol::groups::GroupConfig;
use apogee_remoting::protocol::topics::UpdateTopic;
use apogee_remoting::protocol::{MessageQueue, status};

use super::Error;
use super::args::Common;
use super::stock::Queue;

/// A master that is ready for load.
pub struct Broker {
    pub name: String,
    pub address: SocketAddr,
    /// The offsets that each queue held before the run.
    pub stored: Vec<Range<u64>>,
}

impl Broker {
    pub fn queue(&self, index: usize) -> Queue<'_> {
        Queue { broker: &self.name, id: QueueId(index as u32) }
    }
}

pub async fn prepare(client: &Client, args: &Common) -> Result<Vec<Broker>, Error> {
    let mut brokers = Vec::new();
    for group in client.clusters().await?.brokers.values() {
        let chosen = args.cluster.as_ref().is_none_or(|cluster| *cluster == group.cluster);
        let Some(master) = group.master().filter(|_| chosen) else { continue };
        let queue = |id| MessageQueue {
            topic: args.topic.clone(),
            broker_name: group.name.clone(),
            queue: QueueId(id),
        };
        create_missing(client.broker(master), &queue(args.queues - 1), args).await?;
        let mut stored = Vec::new();
        for id in 0..args.queues {
            let Range { start, end } = client.broker(master).range(&queue(id)).await?;
            stored.push(start.0..end.0);
        }
        brokers.push(Broker { name: group.name.clone(), address: resolve(master).await?, stored });
    }
    if brokers.is_empty() { Err(Error::NoMaster) } else { Ok(brokers) }
}

/// Creates only what a pull finds missing, so an existing topic or group keeps its settings. The
/// pull is from the last queue, which a topic that is too small refuses.
async fn create_missing(
    broker: apogee_client::Broker<'_>,
    last_queue: &MessageQueue,
    args: &Common,
) -> Result<(), apogee_client::Error> {
    let probe = || broker.pull(&args.group, last_queue, "*", QueueOffset(0), 1);
    for _missing in ["group", "topic"] {
        match probe().await {
            Err(error) if error.code() == Some(status::NO_GROUP) => {
                let group = GroupConfig::new(args.group.clone(), &GroupSettings::default());
                broker.update_group(&group).await?;
            }
            Err(error) if error.code() == Some(status::NO_TOPIC) => {
                let settings = TopicSettings::new(args.queues, Permission::READ_WRITE);
                broker.update_topic(&UpdateTopic::new(args.topic.clone(), &settings)).await?;
            }
            outcome => return outcome.map(drop),
        }
    }
    probe().await.map(drop)
}

async fn resolve(address: &str) -> Result<SocketAddr, Error> {
    apogee_remoting::resolve(address).await.ok_or_else(|| Error::Address(address.to_owned()))
}
