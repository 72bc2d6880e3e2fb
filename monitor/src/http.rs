//! The port, and its three routes.

use std::{
    convert::Infallible,
    net::{IpAddr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use apogee_remoting::server::{ListenError, Listener};
use hyper::{
    Method, Request, Response, StatusCode,
    header::{CONTENT_TYPE, HeaderValue},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::{TokioIo, TokioTimer};
use parking_lot::Mutex;
use tokio::{
    net::TcpStream,
    task::{JoinSet, spawn_blocking},
    time::timeout,
};

use crate::{Exporter, Health, MetricsConfig, Probe, Sheet};

const REQUEST_LIMIT: Duration = Duration::from_secs(5);
const CONNECTION_LIMIT: Duration = Duration::from_secs(60);
const MAX_REQUEST_LEN: usize = 16 << 10;

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("{0}; give each server on a host its own metricsPromExporterPort")]
    Listen(#[from] ListenError),
    #[error("metricsPromExporterHost {0} has no IP address")]
    Host(String),
}

/// It serves until it is dropped, if the config asks for that.
pub struct Monitor {
    shared: Arc<Shared>,
    _task: JoinSet<()>,
}

struct Shared {
    config: MetricsConfig,
    /// None while the server starts.
    probes: Mutex<Vec<Arc<dyn Probe>>>,
    /// Scrapes take turns, so that many cost no more than one core.
    turn: Arc<tokio::sync::Mutex<()>>,
}

impl Monitor {
    /// Start it first, so that a long recovery is seen to be alive.
    pub async fn start(config: MetricsConfig, usual_ip: IpAddr) -> Result<Self, StartError> {
        let shared = Arc::new(Shared { config, probes: Mutex::default(), turn: Arc::default() });
        let mut task = JoinSet::new();
        match shared.config.exporter {
            Exporter::None => {}
            Exporter::Otlp | Exporter::Log => {
                tracing::warn!("there are no metrics: metricsExporterType can only be PROM");
            }
            Exporter::Prometheus => {
                let listener = Listener::bind(resolve(&shared.config, usual_ip).await?)?;
                tracing::info!("metrics are at http://{}/metrics", listener.address());
                let shared = shared.clone();
                task.spawn(listener.accept(move |it| shared.clone().serve(it.socket)));
            }
        }
        Ok(Self { shared, _task: task })
    }

    /// Takes the roles of this process, once all have started.
    pub fn watch(&self, probes: impl IntoIterator<Item = Arc<dyn Probe>>) {
        *self.shared.probes.lock() = probes.into_iter().collect();
    }
}

async fn resolve(config: &MetricsConfig, usual_ip: IpAddr) -> Result<SocketAddr, StartError> {
    let Some(host) = &config.host else { return Ok((usual_ip, config.port).into()) };
    let found = apogee_remoting::resolve((host.trim_matches(['[', ']']), config.port)).await;
    found.ok_or_else(|| StartError::Host(host.clone()))
}

impl Shared {
    async fn serve(self: Arc<Self>, socket: TcpStream) {
        let answer = service_fn(|request: Request<_>| {
            let (shared, (head, _)) = (self.clone(), request.into_parts());
            async move { Ok::<_, Infallible>(shared.answer(&head.method, head.uri.path()).await) }
        });
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(REQUEST_LIMIT)
            .max_buf_size(MAX_REQUEST_LEN)
            .keep_alive(false)
            .serve_connection(TokioIo::new(socket), answer);
        if let Ok(Err(error)) = timeout(CONNECTION_LIMIT, connection).await {
            tracing::debug!("on the metrics port: {error}");
        }
    }

    async fn answer(self: Arc<Self>, method: &Method, path: &str) -> Response<String> {
        let health = || self.probes.lock().iter().map(|probe| probe.health()).max();
        let (status, text) = match path {
            _ if method != Method::GET && method != Method::HEAD => {
                (StatusCode::METHOD_NOT_ALLOWED, "only GET is served\n".into())
            }
            "/metrics" => match self.scrape().await {
                Ok(text) => (StatusCode::OK, text),
                Err(cause) => (StatusCode::INTERNAL_SERVER_ERROR, cause),
            },
            "/healthz" | "/readyz" => match health().unwrap_or(Health::Unready("starting")) {
                Health::Ready => (StatusCode::OK, "ok\n".into()),
                Health::Unready(_) if path == "/healthz" => (StatusCode::OK, "ok\n".into()),
                Health::Unready(cause) | Health::Failed(cause) => {
                    (StatusCode::SERVICE_UNAVAILABLE, format!("{cause}\n"))
                }
            },
            _ => (StatusCode::NOT_FOUND, "there are /metrics, /healthz and /readyz\n".into()),
        };
        let (mut response, form) =
            (Response::new(text), "text/plain; version=0.0.4; charset=utf-8");
        *response.status_mut() = status;
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(form));
        response
    }

    async fn scrape(self: Arc<Self>) -> Result<String, String> {
        let turn = self.turn.clone().lock_owned().await;
        let scrape = spawn_blocking(move || {
            let (_turn, probes) = (turn, self.probes.lock().clone());
            let mut sheet = Sheet::new(&self.config);
            let is_ready = probes.iter().map(|it| it.health()).max() == Some(Health::Ready);
            sheet.gauge("apogee_ready", "Whether /readyz succeeds", &[], is_ready);
            probes.iter().for_each(|probe| probe.measure(&mut sheet));
            sheet.finish().map_err(|error| error.to_string())
        });
        scrape.await.map_err(|error| error.to_string())?
    }
}
