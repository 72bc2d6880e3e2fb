//! The controller: one Raft group that elects masters and keeps the catalog.
//!
//! - [`election`]: the rules, which do no I/O.
//! - `groups`: drives the rules with reports and time, and proposes what they decide.
//! - `catalog`: hands brokers the catalog, and takes their changes to it.
//! - `raft`: how the nodes agree, find each other and are replaced.
//! - `store`: the log, the vote and the agreed state on disk.
//! - `session`, `access`, `limits`, `tools`: the requests of brokers and operators.

mod access;
mod catalog;
mod config;
pub mod election;
mod groups;
mod limits;
mod peers;
mod placement;
mod quiet;
mod raft;
mod session;
mod store;
mod tools;

use std::{io, net::SocketAddr, sync::Arc, thread, time::Duration};

use apogee_acl::{FileError, Guard};
use apogee_client::DialerError;
use apogee_common::config::{ConfigError, Live};
use apogee_monitor::Probe;
use apogee_remoting::server::ListenError;
use catalog::Catalog;
pub use config::ControllerConfig;
use futures_util::future::BoxFuture;
use groups::{Groups, GroupsProbe};
pub use peers::Node;
use raft::Consensus;
use session::ControllerSession;
pub use store::StoreError;
use tokio::{
    runtime,
    sync::{oneshot, watch},
};

const MAX_IDLE: Duration = Duration::from_secs(120);

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Access(#[from] FileError),
    #[error(transparent)]
    Dialer(#[from] DialerError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Listen(#[from] ListenError),
    #[error("cannot start the controller's thread: {0}")]
    Thread(#[from] io::Error),
    #[error(transparent)]
    Failed(#[from] Failure),
}

/// Why a controller stopped by itself; usually its disk took no more writes.
#[derive(Debug, Clone, thiserror::Error)]
#[error("the controller cannot go on: {0}")]
pub struct Failure(String);

impl Failure {
    fn panic() -> Self {
        Self("its thread ended".into())
    }
}

/// A running controller, on a thread of its own so that a busy process does not delay it.
///
/// Dropping it is like a crash. Its port and its store are free when the drop returns.
pub struct Controller {
    address: SocketAddr,
    probe: Arc<GroupsProbe>,
    failure: watch::Receiver<Option<Failure>>,
    worker: Worker,
}

struct Worker {
    stop: Option<oneshot::Sender<()>>,
    thread: Option<thread::JoinHandle<()>>,
}

impl Controller {
    /// Returns once it listens, which may be before its group has a leader.
    pub fn start(config: ControllerConfig) -> BoxFuture<'static, Result<Self, StartError>> {
        // Boxed, so that Raft is compiled here and not again in each program.
        Box::pin(Self::launch(config))
    }

    async fn launch(config: ControllerConfig) -> Result<Self, StartError> {
        config.check()?;
        let ((stop, stopped), (started, start)) = (oneshot::channel(), oneshot::channel());
        let (failed, failure) = watch::channel(None);
        let log = quiet::without_raft();
        let thread = thread::Builder::new().name("controller".into()).spawn(move || {
            let _log = tracing::dispatcher::set_default(&log);
            let mut started = Some(started);
            let listening = |news| _ = started.take().map(|it| it.send(Ok(news)));
            match (run(config, listening, stopped), started) {
                (Err(error), Some(started)) => _ = started.send(Err(error)),
                (Err(StartError::Failed(failure)), None) => _ = failed.send(Some(failure)),
                _ => {}
            }
        })?;
        let worker = Worker { stop: Some(stop), thread: Some(thread) };
        let (address, probe) = start.await.map_err(|_| Failure::panic())??;
        Ok(Self { address, probe: Arc::new(probe), failure, worker })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn probe(&self) -> Arc<dyn Probe> {
        self.probe.clone()
    }

    /// Resolves if it has stopped by itself. Its port is closed then.
    pub async fn failed(&self) -> Failure {
        let mut failure = self.failure.clone();
        let failure = failure.wait_for(Option::is_some).await;
        failure.ok().and_then(|it| it.clone()).unwrap_or_else(Failure::panic)
    }

    /// Frees the port and the store, without blocking the caller's thread.
    pub async fn stop(self) {
        let worker = self.worker;
        _ = tokio::task::spawn_blocking(|| drop(worker)).await;
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.stop.take();
        _ = self.thread.take().map(thread::JoinHandle::join);
    }
}

fn run(
    mut config: ControllerConfig,
    listening: impl FnOnce((SocketAddr, GroupsProbe)),
    stopped: oneshot::Receiver<()>,
) -> Result<(), StartError> {
    let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
    let guard = config.acl_enable.then(|| Guard::open(&config.rocketmq_home)).transpose()?;
    let dialer =
        apogee_client::server_dialer(&config.rocketmq_home, config.acl_enable, &config.tls)?;
    let listener = runtime.block_on(async { config.listen() })?;
    let own = config.own()?.clone();
    let store::Store { id, log, machine, closer } =
        store::open(&config.store_path, &config.group, &own.name)?;
    let live = Live::open(config.clone())?;
    let outcome = runtime.block_on(async {
        let consensus = Arc::new(Consensus::start(id, own, &config, dialer, log, machine).await?);
        let groups = Arc::new(Groups::new(consensus.clone(), live));
        let catalog = Arc::new(Catalog::new(consensus.clone()));
        let open =
            |peer| ControllerSession::new(groups.clone(), catalog.clone(), guard.clone(), &peer);
        listening((listener.address(), GroupsProbe(Arc::downgrade(&groups))));
        tokio::select! {
            () = listener.serve(MAX_IDLE, open) => Ok(()),
            () = groups.run() => Ok(()),
            failure = consensus.run() => Err(failure),
            _ = stopped => Ok(()),
        }
    });
    // A lookup of a host name may hang for long.
    runtime.shutdown_background();
    drop(closer);
    Ok(outcome?)
}
