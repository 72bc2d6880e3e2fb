//! The console's port, on a thread of its own, so that a large page takes nothing from a broker.

use std::{
    convert::Infallible,
    io,
    net::{self, Ipv4Addr, SocketAddr},
    rc::Rc,
    thread,
    time::Duration,
};

use apogee_admin::operations::Admin;
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::{
    net::{TcpListener, TcpStream},
    runtime,
    sync::oneshot,
    task::{JoinSet, LocalSet, spawn_local},
    time::sleep,
};

use crate::site::Site;

const MAX_CONNECTIONS: usize = 512;
const MAX_HEAD_LEN: usize = 64 << 10;
/// Also for an idle connection.
const HEAD_LIMIT: Duration = Duration::from_secs(30);

#[derive(Debug, Clone)]
pub struct ConsoleConfig {
    pub address: SocketAddr,
    /// The names that it answers to, besides `localhost` and IP addresses.
    pub hosts: Vec<String>,
}

impl Default for ConsoleConfig {
    fn default() -> Self {
        Self { address: (Ipv4Addr::LOCALHOST, 8080).into(), hosts: Vec::new() }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the console cannot listen on {address}: {cause}")]
pub struct StartError {
    address: SocketAddr,
    cause: io::Error,
}

/// It serves until it is dropped.
pub struct Console {
    address: SocketAddr,
    _stop: oneshot::Sender<Infallible>,
}

impl Console {
    /// `admin` names the cluster. Its own account only samples the history.
    pub fn start(config: ConsoleConfig, admin: &Admin) -> Result<Self, StartError> {
        let address = config.address;
        Self::spawn(config, admin.fork(admin.client().dialer().clone()))
            .map_err(|cause| StartError { address, cause })
    }

    fn spawn(config: ConsoleConfig, admin: Admin) -> io::Result<Self> {
        let listener = net::TcpListener::bind(config.address)?;
        listener.set_nonblocking(true)?;
        let (address, (_stop, stopped)) = (listener.local_addr()?, oneshot::channel());
        let (started, outcome) = std::sync::mpsc::channel();
        thread::Builder::new().name("console".into()).spawn(move || {
            let prepared =
                runtime::Builder::new_current_thread().enable_all().build().and_then(|it| {
                    let listener = it.block_on(async { TcpListener::from_std(listener) })?;
                    Ok((it, listener))
                });
            let (runtime, listener) = match prepared {
                Ok(prepared) => prepared,
                Err(error) => return drop(started.send(error)),
            };
            drop(started);
            LocalSet::new().block_on(&runtime, async {
                let site = Rc::new(Site::new(admin, config.hosts));
                tokio::select! {
                    _ = stopped => {}
                    () = site.history.keep_sampling(&site.admin) => {}
                    () = accept(listener, &site) => {}
                }
            });
        })?;
        outcome.recv().map_or(Ok(Self { address, _stop }), Err)
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }
}

async fn accept(listener: TcpListener, site: &Rc<Site>) {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                Ok((socket, peer)) => _ = connections.spawn_local(serve(site.clone(), socket, peer)),
                // Usually out of descriptors; retrying at once would spin.
                Err(_) => sleep(Duration::from_millis(100)).await,
            },
            Some(_) = connections.join_next() => {}
        }
    }
}

async fn serve(site: Rc<Site>, socket: TcpStream, peer: SocketAddr) {
    socket.set_nodelay(true).ok();
    let answer = service_fn(|request: hyper::Request<_>| {
        let (site, is_action) = (site.clone(), !request.method().is_safe());
        let answer = async move { site.answer(request, peer).await };
        // A closed tab must not leave an action done on half of the brokers.
        async move { if is_action { spawn_local(answer).await } else { Ok(answer.await) } }
    });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEAD_LIMIT)
        .max_buf_size(MAX_HEAD_LEN)
        .serve_connection(TokioIo::new(socket), answer);
    if let Err(error) = connection.await {
        tracing::debug!("on the console's port: {error}");
    }
}
