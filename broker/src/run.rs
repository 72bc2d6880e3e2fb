//! One run of a broker on one set of data: putting it together, and taking it apart in order.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use apogee_acl::Guard;
use apogee_common::config::Live;
use apogee_ha::{Candidacy, Card, Node, Peers, Reporter};
use apogee_remoting::server::Listener;
use apogee_store::{FlushMode, Options, Store, Workers};
use futures_util::future::OptionFuture;
use tokio::{
    sync::{oneshot, watch},
    task::{JoinSet, spawn_blocking},
    time::sleep,
};

use crate::{
    StartError,
    archive::Archive,
    catalog::Catalog,
    config::{BrokerConfig, BrokerRole},
    front::Session,
    grpc,
    parts::Capabilities,
    ports::Ports,
    role::{Ending, Office, elected::Elected, fixed},
    store_options::{set_expiry, store_options},
};

/// How often what has been silent for too long is forgotten.
const SWEEP_PERIOD: Duration = Duration::from_secs(5);
const STOP_POLL: Duration = Duration::from_millis(1);

/// How far a run has come.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Stage {
    Opening,
    Serving,
    Master,
}

pub struct Run {
    pub address: String,
    /// Until they are served.
    ports: Option<Ports>,
    tasks: JoinSet<()>,
    office: Option<Office>,
    reporter: Option<Reporter>,
    /// The task that saves replication's small files, and what ends it.
    notes: (JoinSet<()>, oneshot::Sender<()>),
    workers: Workers,
    pub parts: Arc<Capabilities>,
    options: Options,
    /// Keeps RocketMQ from starting on a directory that was its own.
    _rocketmq: Option<apogee_adoption::Lock>,
}

impl Run {
    pub async fn open(
        mut config: BrokerConfig,
        adjust: impl FnOnce(&mut Options),
    ) -> Result<Self, StartError> {
        let ports = Ports::bind(&mut config)?;
        let host = resolve(&config.address()).await?;
        if config.overrides_broker_ip1() {
            tracing::warn!("brokerIP1 has no effect, because advertisedListeners is set");
        }
        if config.bind_address.is_loopback() && !host.ip().is_loopback() {
            tracing::warn!(
                "clients will be sent to {host}, but the broker listens on loopback only; \
                 unless that port is forwarded, set brokerIP1 or bindAddress"
            );
        }
        let is_async =
            config.broker_role == BrokerRole::AsyncMaster && !config.enable_controller_mode;
        if is_async && config.in_sync_replicas > 1 {
            tracing::warn!("an ASYNC_MASTER waits for no slave, so inSyncReplicas has no effect");
        }
        let mut options = store_options(&config, host);
        adjust(&mut options);
        spawn_blocking(move || Self::recover(config, options, ports)).await?
    }

    /// Blocks.
    fn recover(config: BrokerConfig, options: Options, ports: Ports) -> Result<Self, StartError> {
        let (root, address) = (&options.root, config.address());
        let guard = config.acl_enable.then(|| Guard::open(&config.rocketmq_home)).transpose()?;
        let dialer =
            apogee_client::server_dialer(&config.rocketmq_home, config.acl_enable, &config.tls)?;
        let peers =
            Arc::new(Peers::load(root, Card { broker_name: config.broker_name.clone(), dialer })?);
        let archive = config.archive_url.as_ref().map(|url| Archive::open(url, &config));
        let archive = archive.transpose().map_err(StartError::Archive)?.map(|it| Arc::new(it) as _);
        let store = Options { replicas: Some(peers.clone()), archive, ..options.clone() };
        let _rocketmq = apogee_adoption::adopt(&store, &config.message_delay_level)?;
        let store = Arc::new(Store::open(store)?);
        store.stand_down();
        // Now that the folder is locked, and before anything can expire.
        let live = Arc::new(Live::open(config.clone())?);
        store.change_retention(|rules| set_expiry(rules, &live.read()));
        let (ha_address, slaves) = (config.ha_address(), config.awaited_slaves());
        let node = Arc::new(Node::open(store.clone(), root, peers, guard, ha_address, slaves)?);
        let catalog = Arc::new(Catalog::open(store.clone(), live.clone(), &node, root)?);
        let (mut saving, (end_notes, notes_end)) = (JoinSet::new(), oneshot::channel());
        saving.spawn(node.keep_notes(notes_end));
        let workers = Workers::start(&store)?;
        let candidacy = config.enable_controller_mode.then(|| candidacy(&config, &options));
        let reporter = candidacy.map(|it| Reporter::start(node.clone(), root, it)).transpose()?;
        let parts = Arc::new(Capabilities::assemble(live, store, node, catalog));
        let (ports, tasks, notes) = (Some(ports), JoinSet::new(), (saving, end_notes));
        Ok(Self {
            address,
            ports,
            tasks,
            office: None,
            reporter,
            notes,
            workers,
            parts,
            options,
            _rocketmq,
        })
    }

    pub async fn serve(
        &mut self,
        stop: &watch::Receiver<bool>,
        stage: &watch::Sender<Stage>,
    ) -> Result<Ending, StartError> {
        let (parts, mut stop) = (self.parts.clone(), stop.clone());
        let Some(ports) = self.ports.take() else { return Ok(Ending::Stopped) };
        let is_slave = parts.config.broker_role == BrokerRole::Slave;
        match (&self.reporter, is_slave) {
            (Some(reporter), _) => drop(self.tasks.spawn(reporter.keep_saving())),
            (None, true) => fixed::become_slave(&parts),
            (None, false) => {}
        }
        let node = parts.node.clone();
        self.tasks.spawn(ports.ha.accept(move |incoming| node.clone().serve(incoming)));
        if self.reporter.is_none() && !is_slave {
            self.office = tokio::select! {
                office = fixed::become_master(&parts) => office?,
                // Clients then try elsewhere at once, instead of waiting for their time to run out.
                () = ports.main.turn_away() => None,
                () = ports.vip.turn_away() => None,
                Some(()) = OptionFuture::from(ports.grpc.as_ref().map(Listener::turn_away)) => None,
            };
            if self.office.is_none() {
                return Ok(Ending::Seeded);
            }
        }
        for listener in [ports.main, ports.vip] {
            let (parts, max_idle) = (parts.clone(), parts.config.server_channel_max_idle_time);
            self.tasks
                .spawn(listener.serve(max_idle, move |peer| Session::new(parts.clone(), peer)));
        }
        if let Some(listener) = ports.grpc {
            self.tasks.spawn(grpc::serve(parts.clone(), listener));
        }
        self.start_chores();
        parts.routes.announced(&parts.topics).await;
        stage.send_replace(if parts.role.is_master() { Stage::Master } else { Stage::Serving });
        Ok(match &self.reporter {
            Some(reporter) => {
                Elected { parts: &parts, reporter, stop, stage }.play(&mut self.office).await
            }
            None => tokio::select! {
                _ = stop.wait_for(|&stop| stop) => Ending::Stopped,
                ending = fixed::follow(&parts), if is_slave => ending,
            },
        })
    }

    fn start_chores(&mut self) {
        let (parts, tasks) = (self.parts.clone(), &mut self.tasks);
        tasks.spawn(parts.routes.clone().keep_current(parts.topics.clone()));
        tasks.spawn(parts.topics.clone().keep_up_with_the_master(parts.role.clone()));
        tasks.spawn(parts.catalog.clone().keep_following(parts.role.clone()));
        tasks.spawn(parts.topics.clone().keep_up_with_the_catalog());
        tasks.spawn(parts.lifetimes.clone().keep_tending(parts.topics.changes()));
        let (enabled, store) =
            (parts.config.notify_consumer_ids_changed_enable, parts.store.clone());
        tasks.spawn(parts.members.clone().keep_notifying(move |group| {
            enabled && store.group(group).is_none_or(|settings| settings.notify_members)
        }));
        tasks.spawn(async move {
            loop {
                sleep(SWEEP_PERIOD.min(parts.config.channel_expired_timeout / 4)).await;
                parts.members.expire();
                parts.locks.sweep();
                parts.traffic.sweep();
            }
        });
    }

    /// Opens the store again, on the same ports, which puts a seed in the place of its data.
    pub async fn reopen(self) -> Result<Self, StartError> {
        let (mut config, options) = (self.parts.live.configured.clone(), self.options.clone());
        let store = self.close_as(false).await?;
        // Its folder stays locked while any task has it.
        while Arc::strong_count(&store) > 1 {
            sleep(STOP_POLL).await;
        }
        drop(store);
        let ports = Ports::bind(&mut config)?;
        spawn_blocking(move || Self::recover(config, options, ports)).await?
    }

    pub async fn close(self) -> Result<(), StartError> {
        self.close_as(true).await.map(drop)
    }

    /// `keeps_data` says whether the next run will have all that this one has.
    async fn close_as(mut self, keeps_data: bool) -> Result<Arc<Store>, StartError> {
        let parts = &self.parts;
        parts.routes.withdraw().await;
        let is_writing = self.office.is_some();
        let write_commits = || if is_writing { parts.offsets.write() } else { Ok(()) };
        if let Some(office) = self.office {
            office.leave(parts).await;
        }
        // For the slaves. If it fails, the next one says so.
        write_commits().ok();
        parts.node.let_slaves_catch_up().await;
        self.tasks.shutdown().await;
        // A connection on another thread finishes its turn, and may answer commits in it.
        while Arc::strong_count(parts) > 1 {
            sleep(STOP_POLL).await;
        }
        let commits_written = write_commits();
        parts.node.stand_down().await;
        let (mut saving, end_notes) = self.notes;
        drop(end_notes);
        saving.join_next().await;
        let (store, workers, reporter) = (parts.store.clone(), self.workers, self.reporter);
        let finish = move || {
            drop(workers);
            let closed = store.close().and(commits_written);
            reporter.map(|it| it.stop(keeps_data && closed.is_ok())).transpose()?;
            Ok(closed.map(|()| store)?)
        };
        spawn_blocking(finish).await?
    }
}

fn candidacy(config: &BrokerConfig, options: &Options) -> Candidacy {
    Candidacy {
        controllers: config.controller_addr.clone(),
        cluster: config.broker_cluster_name.clone(),
        address: config.address(),
        priority: config.broker_election_priority,
        is_learner: config.async_learner,
        allows_unclean: config.enable_elect_unclean_master,
        period: config.broker_heartbeat_interval,
        timeout: config.controller_heartbeat_timeout,
        is_durable: options.flush == FlushMode::Sync,
    }
}

/// The address for message ids.
async fn resolve(address: &str) -> Result<SocketAddr, StartError> {
    apogee_remoting::resolve(address).await.ok_or_else(|| StartError::Host(address.into()))
}
