//! What a run asks of the cluster, as `mqadmin` would.

use std::time::Duration;

use apogee_client::Client;
use apogee_common::{Permission, QueueId, QueueOffset};
use apogee_remoting::protocol::{
    MessageQueue,
    controller::{ElectMaster, InSyncSet},
    topics::UpdateTopic,
};
use futures_util::future::{join_all, select_ok};

use crate::{
    history::{Queues, Seen},
    load::{QUEUES, TOPIC, topic},
    network::{CONTROLLERS, Host, REPLICAS},
};

pub const BROKER_NAME: &str = "broker-a";
/// Only a run that is failing waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Who is what, by the controller's leader.
#[derive(Clone)]
pub struct Cast {
    pub master: Host,
    pub slaves: [Host; 2],
    pub leader: Host,
    pub followers: [Host; 2],
    pub set: InSyncSet,
}

/// Its calls give `None` for any failure, since the way on is always to ask again.
pub struct Operator(Client);

impl Operator {
    pub fn new() -> Self {
        Self(Client::new(vec![Host::NameServer.address()], Duration::from_secs(3)))
    }

    pub async fn cast(&self) -> Option<Cast> {
        let ask = |node: Host| {
            Box::pin(async move {
                let sets =
                    self.0.controller(&node.address()).in_sync_sets(&[BROKER_NAME.into()]).await;
                sets.map(|sets| (node, sets))
            })
        };
        let ((leader, mut sets), _) = select_ok(CONTROLLERS.map(ask)).await.ok()?;
        let set = sets.groups.remove(BROKER_NAME)?;
        let master = Host::at(set.master_address.as_ref()?)?;
        let others = |all: [Host; 3], one| Vec::from_iter(all.into_iter().filter(|&it| it != one));
        let slaves = others(REPLICAS, master).try_into().ok()?;
        let followers = others(CONTROLLERS, leader).try_into().ok()?;
        Some(Cast { master, slaves, leader, followers, set })
    }

    /// If all nodes have one leader, and all replicas are in sync by its word and the master's.
    pub async fn whole_cast(&self) -> Option<Cast> {
        let cast = self.cast().await?;
        for node in cast.followers {
            let metadata = self.0.controller(&node.address()).metadata().await.ok()?;
            metadata.leader_address.filter(|leader| *leader == cast.leader.address())?;
        }
        let status = self.0.broker(&cast.master.address()).ha_status().await.ok()?;
        let alive = cast.set.in_sync.iter().filter(|replica| replica.is_alive).count();
        (alive == 3 && status.is_master && status.slaves_in_sync == 2).then_some(cast)
    }

    /// Returns once the name server knows it.
    pub async fn create_topic(&self, master: Host) -> Option<()> {
        let request = UpdateTopic {
            topic: topic(),
            read_queues: QUEUES,
            write_queues: QUEUES,
            permission: Permission::READ_WRITE,
            sys_flag: 0,
            ordered: false,
            attribute_changes: String::new(),
            template: String::new(),
            filter_type: String::new(),
        };
        self.0.broker(&master.address()).update_topic(&request).await.ok()?;
        self.0.route(TOPIC).await.ok().map(drop)
    }

    pub async fn elect(&self, cast: &Cast, successor: Host) -> Option<()> {
        let mut replicas = cast.set.in_sync.iter().chain(&cast.set.behind);
        let request = ElectMaster {
            cluster: "DefaultCluster".into(),
            broker_name: BROKER_NAME.into(),
            broker_id: replicas.find(|it| it.address == successor.address())?.id.cast_signed(),
            is_designated: true,
        };
        self.0.controller(&cast.leader.address()).elect_master(&request).await.ok().map(drop)
    }

    /// If all replicas' logs end at the same offset.
    pub async fn common_end(&self) -> Option<usize> {
        let end =
            async |host: Host| Some(self.0.broker(&host.address()).epochs().await.ok()?.log_end);
        let ends = join_all(REPLICAS.map(end)).await;
        ends[0].filter(|_| ends.iter().all(|end| *end == ends[0])).map(|end| end.0 as usize)
    }

    /// All that a replica serves.
    pub async fn read_all(&self, replica: Host) -> Option<Queues> {
        let (address, mut all) = (replica.address(), Queues::new());
        for queue in (0..QUEUES).map(QueueId) {
            let queue = MessageQueue { topic: topic(), broker_name: BROKER_NAME.into(), queue };
            let mut offset = QueueOffset(0);
            loop {
                let pulled =
                    self.0.broker(&address).pull("audit", &queue, "*", offset, 1024).await.ok()?;
                if pulled.messages.is_empty() {
                    break;
                }
                let seen = pulled.messages.iter().map(|message| Seen::of(&message.record()));
                all.extend(seen.map(|seen| (seen.place, seen.body)));
                offset = pulled.next_offset;
            }
        }
        Some(all)
    }
}
