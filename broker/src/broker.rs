//! A broker's life: it runs until it is stopped, and starts again if its data is replaced.

use std::{io, sync::Arc};

use apogee_client::DialerError;
use apogee_common::config::ConfigError;
use apogee_ha::{LinkError, NoteError};
use apogee_monitor::Probe;
use apogee_remoting::server::ListenError;
use apogee_store::{OpenError, Options, WriteError};
use futures_util::future::BoxFuture;
use tokio::{
    sync::watch,
    task::{JoinError, JoinSet},
};

use crate::{
    config::BrokerConfig,
    probe::BrokerProbe,
    role::Ending,
    run::{Run, Stage},
};

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Access(#[from] apogee_acl::FileError),
    #[error(transparent)]
    Dialer(#[from] DialerError),
    #[error(transparent)]
    Listen(#[from] ListenError),
    #[error(
        "the host of {0} has no IP address; correct brokerIP1, or the first of advertisedListeners"
    )]
    Host(String),
    #[error(transparent)]
    Adoption(#[from] apogee_adoption::Error),
    #[error(transparent)]
    Open(#[from] OpenError),
    #[error(transparent)]
    Write(#[from] WriteError),
    #[error(transparent)]
    Note(#[from] NoteError),
    #[error("a slave has records that this master lacks, but they cannot be taken back: {0}")]
    Reclaim(LinkError),
    #[error("archiveUrl cannot be used: {0}")]
    Archive(io::Error),
    #[error("cannot start a thread: {0}")]
    Thread(#[from] io::Error),
    #[error(transparent)]
    Task(#[from] JoinError),
}

/// A running broker. Dropping it without [`stop`](Self::stop) is like a crash.
pub struct Broker {
    address: String,
    grpc_port: Option<u16>,
    stop: watch::Sender<bool>,
    stage: watch::Receiver<Stage>,
    probe: Arc<BrokerProbe>,
    life: JoinSet<Result<(), StartError>>,
}

impl Broker {
    /// Returns once the broker takes connections, and its name servers have had a chance to hear of
    /// it. In controller mode it may have no role yet.
    pub fn start(config: BrokerConfig) -> BoxFuture<'static, Result<Self, StartError>> {
        // Boxed, so that the broker is compiled here and not again in each program.
        Box::pin(Self::start_with(config, |_| {}))
    }

    /// Lets `adjust` set what no key does, such as the disk.
    pub async fn start_with(
        config: BrokerConfig,
        adjust: impl FnOnce(&mut Options),
    ) -> Result<Self, StartError> {
        config.check()?;
        let mut run = Run::open(config, adjust).await?;
        let (stop, (reached, stage)) = (watch::Sender::new(false), watch::channel(Stage::Opening));
        let (address, stopped, mut life) = (run.address.clone(), stop.subscribe(), JoinSet::new());
        let probe = Arc::new(BrokerProbe::new(stop.subscribe()));
        let (shown, grpc_port) = (probe.clone(), run.parts.config.grpc_server_port);
        life.spawn(async move {
            loop {
                shown.show(Some(&run.parts));
                let ending = run.serve(&stopped, &reached).await;
                shown.show(None);
                match ending {
                    Ok(Ending::Seeded) => run = run.reopen().await?,
                    ending => return ending.and(run.close().await),
                }
            }
        });
        let broker = Self { address, grpc_port, stop, stage, probe, life };
        if broker.reaches(Stage::Serving).await { Ok(broker) } else { Err(broker.failure().await) }
    }

    /// Waits until routes have named it as their master, or it has ended.
    pub async fn became_master(&self) {
        self.reaches(Stage::Master).await;
    }

    async fn reaches(&self, wanted: Stage) -> bool {
        self.stage.clone().wait_for(|&stage| stage >= wanted).await.is_ok()
    }

    /// Where clients are told to connect, as `host:port`.
    pub fn address(&self) -> &str {
        &self.address
    }

    pub fn grpc_port(&self) -> Option<u16> {
        self.grpc_port
    }

    pub fn probe(&self) -> Arc<dyn Probe> {
        self.probe.clone()
    }

    /// Hands over if it is an elected master, leaves the routes, closes all connections, and puts
    /// everything on disk.
    pub async fn stop(self) -> Result<(), StartError> {
        self.run_until(async {}).await
    }

    /// [Stops](Self::stop) at `signal`. It returns earlier only with an error.
    pub async fn run_until(mut self, signal: impl Future) -> Result<(), StartError> {
        tokio::select! {
            Some(ended) = self.life.join_next() => return ended?,
            _ = signal => self.stop.send_replace(true),
        };
        self.life.join_next().await.unwrap_or(Ok(Ok(())))?
    }

    async fn failure(self) -> StartError {
        let ended = self.run_until(std::future::pending::<()>()).await;
        ended.expect_err("a broker that was not told to stop ends only with an error")
    }
}
