//! From a request to its handler, past the checks that keep other sites out.

use std::{
    collections::BTreeSet,
    net::{IpAddr, SocketAddr},
    time::Duration,
};

use apogee_admin::operations::{Admin, Error};
use bytes::Bytes;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::{
    HeaderMap, Method, Request, StatusCode,
    body::Incoming,
    header::{AUTHORIZATION, CONTENT_TYPE, HOST, ORIGIN},
    http::uri::Authority,
};
use serde_json::json;
use tokio::time::timeout;

use crate::{
    actions::{self, from_body},
    history::History,
    reply::{self, Refusal, Reply, Response, Success},
    sessions::Sessions,
    views::{self, from_query},
};

/// The largest message that a broker takes unless it is told otherwise, and some.
const MAX_BODY_LEN: usize = 5 << 20;
const BODY_LIMIT: Duration = Duration::from_secs(30);

pub struct Site {
    /// With the console's own account, which serves no request.
    pub admin: Admin,
    pub history: History,
    sessions: Sessions,
    hosts: Vec<String>,
}

impl Site {
    pub fn new(admin: Admin, hosts: Vec<String>) -> Self {
        Self { admin, hosts, history: History::default(), sessions: Sessions::default() }
    }

    pub async fn answer(&self, request: Request<Incoming>, peer: SocketAddr) -> Response {
        self.route(request, peer).await.unwrap_or_else(Refusal::into_response)
    }

    async fn route(
        &self,
        request: Request<Incoming>,
        peer: SocketAddr,
    ) -> Result<Response, Refusal> {
        let (head, body) = request.into_parts();
        self.check_host(&head.headers)?;
        let is_read = [Method::GET, Method::HEAD].contains(&head.method);
        let name = match head.uri.path().strip_prefix("/api/") {
            None if is_read => return reply::asset(head.uri.path()),
            Some(name) if is_read || head.method == Method::POST => name,
            _ => {
                return Err(Refusal::new(
                    StatusCode::METHOD_NOT_ALLOWED,
                    "only GET and POST are served",
                ));
            }
        };
        check_origin(&head.headers)?;
        let token =
            text(&head.headers, AUTHORIZATION.as_str()).and_then(|it| it.strip_prefix("Bearer "));
        let reply = match is_read {
            true => self.get(name, head.uri.query().unwrap_or_default(), token).await,
            false => self.post(name, &read(&head.headers, body).await?, token, peer).await,
        };
        reply.map(Success::into_response)
    }

    async fn get(&self, name: &str, query: &str, token: Option<&str>) -> Reply {
        if name == "session" {
            parameters!(from_query(query), {});
            return self.describe(token).await;
        }
        let (admin, _) = self.sessions.admit(&self.admin, token).await?;
        // These two have something to say of a cluster without brokers.
        let present = match admin.all_broker_names().await {
            Err(Error::NoBrokers) if ["cluster", "doctor"].contains(&name) => BTreeSet::new(),
            present => present?,
        };
        reply::qualified(
            views::show(name, query, &admin, &self.history).await,
            self.history.absences(present),
        )
    }

    async fn post(&self, name: &str, body: &[u8], token: Option<&str>, peer: SocketAddr) -> Reply {
        match name {
            "signIn" => {
                let token = self.sessions.open(&self.admin, from_body(body)?, peer.ip()).await?;
                reply::whole(json!({ "token": token }))
            }
            "signOut" => {
                self.sessions.close(token);
                reply::whole(())
            }
            _ => {
                let (admin, account) = self.sessions.admit(&self.admin, token).await?;
                let absences = self.history.absences(admin.all_broker_names().await?);
                let done = reply::qualified(actions::perform(name, body, &admin).await, absences);
                done.inspect(
                    |_| tracing::info!(account, from = %peer, "the console has run {name}"),
                )
            }
        }
    }

    async fn describe(&self, token: Option<&str>) -> Reply {
        let servers = self.admin.client().name_servers().unwrap_or_default();
        reply::whole(json!({
            "signInRequired": self.sessions.is_required(&self.admin).await?,
            "account": self.sessions.account(token),
            "version": env!("CARGO_PKG_VERSION"),
            "nameServers": Vec::from_iter(servers.iter().map(|it| it.address())),
        }))
    }

    /// A site can point its own name at our address, and would then be of the same origin.
    fn check_host(&self, headers: &HeaderMap) -> Result<(), Refusal> {
        let authority = text(headers, HOST.as_str()).and_then(|it| it.parse::<Authority>().ok());
        let host = authority.as_ref().map_or("", Authority::host);
        let mut names = self.hosts.iter().map(String::as_str).chain(["localhost"]);
        if host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || names.any(|name| name.eq_ignore_ascii_case(host))
        {
            return Ok(());
        }
        let cause = format!("the console does not answer to the name {host:?}; see --allowHost");
        Err(Refusal::new(StatusCode::FORBIDDEN, cause))
    }
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

/// Browsers send the first header only to loopback and over TLS. A script sends neither.
fn check_origin(headers: &HeaderMap) -> Result<(), Refusal> {
    let is_ours = match (text(headers, "sec-fetch-site"), text(headers, ORIGIN.as_str())) {
        (Some(site), _) => ["same-origin", "none"].contains(&site),
        (None, Some(origin)) => {
            origin.split_once("://").map(|it| it.1) == text(headers, HOST.as_str())
        }
        (None, None) => true,
    };
    is_ours
        .then_some(())
        .ok_or_else(|| Refusal::new(StatusCode::FORBIDDEN, "the request came from another site"))
}

/// No other site can send this type without asking first, and we never agree.
async fn read(headers: &HeaderMap, body: Incoming) -> Result<Bytes, Refusal> {
    let kind = text(headers, CONTENT_TYPE.as_str()).and_then(|it| it.split(';').next());
    if !kind.is_some_and(|it| it.trim().eq_ignore_ascii_case("application/json")) {
        let cause = "the Content-Type must be application/json";
        return Err(Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, cause));
    }
    let read = timeout(BODY_LIMIT, Limited::new(body, MAX_BODY_LEN).collect()).await;
    match read.map_err(|_| Refusal::malformed("the body did not come in time"))? {
        Ok(body) => Ok(body.to_bytes()),
        Err(error) if error.is::<LengthLimitError>() => {
            let cause = format_args!("the body may have up to {MAX_BODY_LEN} bytes");
            Err(Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, cause))
        }
        Err(error) => Err(Refusal::malformed(error)),
    }
}
