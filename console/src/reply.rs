//! What the console sends: values and errors as JSON, and its own files.

use std::{collections::BTreeSet, fmt::Display};

use apogee_admin::operations::{Error, Partial};
use apogee_catalog::CatalogError;
use apogee_remoting::protocol::status;
use bytes::Bytes;
use http_body_util::Full;
use hyper::{
    StatusCode,
    header::{self, HeaderValue},
};
use include_dir::{Dir, include_dir};
use serde::Serialize;
use serde_json::json;

static ASSETS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/assets");

/// Nothing but our own files runs or loads, no text becomes markup, and no site can frame a page.
const POLICY: &str = "default-src 'self'; frame-ancestors 'none'; base-uri 'none'; \
                      form-action 'none'; require-trusted-types-for 'script'";

pub type Response = hyper::Response<Full<Bytes>>;
pub type Reply = Result<Success, Refusal>;

pub struct Success {
    /// In JSON.
    value: String,
    failures: BTreeSet<String>,
}

impl Success {
    pub fn into_response(self) -> Response {
        respond(
            "application/json",
            format!(r#"{{"value":{},"failures":{}}}"#, self.value, json!(self.failures)),
        )
    }
}

/// Adds what may explain a short list, or that something was not found.
pub fn qualified(reply: Reply, doubts: Vec<String>) -> Reply {
    match reply {
        Ok(mut success) => {
            success.failures.extend(doubts);
            Ok(success)
        }
        Err(refusal) if refusal.status == StatusCode::NOT_FOUND && !doubts.is_empty() => {
            Err(Refusal::new(
                StatusCode::BAD_GATEWAY,
                format_args!("{}; but {}", refusal.cause, doubts.join("; ")),
            ))
        }
        Err(refusal) => Err(refusal),
    }
}

#[derive(Debug)]
pub struct Refusal {
    pub status: StatusCode,
    cause: String,
}

impl Refusal {
    /// Parsers quote what they stumble on, which may be megabytes long.
    pub fn new(status: StatusCode, cause: impl Display) -> Self {
        Self { status, cause: cause.to_string().chars().take(4000).collect() }
    }

    pub fn malformed(cause: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, cause)
    }

    pub fn no_route() -> Self {
        Self::new(StatusCode::NOT_FOUND, "there is no such route")
    }

    pub fn into_response(self) -> Response {
        let mut response = respond("application/json", json!({ "error": self.cause }).to_string());
        *response.status_mut() = self.status;
        response
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::new(status_of(&error), error)
    }
}

fn status_of(error: &Error) -> StatusCode {
    match error {
        _ if error.is_denial() => StatusCode::FORBIDDEN,
        Error::Several(all) => all.iter().map(status_of).max().unwrap_or(StatusCode::BAD_GATEWAY),
        Error::Client(cause @ apogee_client::Error::Server { .. }) | Error::NoTopic(cause, _) => {
            match cause.code() {
                Some(status::UNSUPPORTED) => StatusCode::NOT_IMPLEMENTED,
                Some(status::NO_TOPIC | status::NO_GROUP | status::NOT_FOUND) => {
                    StatusCode::NOT_FOUND
                }
                Some(status::UNAVAILABLE | status::NOT_LEADER) | None => StatusCode::BAD_GATEWAY,
                Some(_) => StatusCode::BAD_REQUEST,
            }
        }
        Error::NoCatalog | Error::FixedRoles(_) => StatusCode::NOT_IMPLEMENTED,
        Error::Client(apogee_client::Error::NoWritableQueue(_)) => StatusCode::CONFLICT,
        Error::NoBrokers | Error::NoMaster(_) | Error::NoLeader(_) => StatusCode::BAD_GATEWAY,
        Error::NoCluster { .. }
        | Error::NoBroker { .. }
        | Error::NoGroup(..)
        | Error::NoProgress(..)
        | Error::NoMessage(_)
        | Error::NotQueued(..)
        | Error::Catalog(CatalogError::NoTenant(_) | CatalogError::NoNamespace(_)) => {
            StatusCode::NOT_FOUND
        }
        _ => StatusCode::BAD_REQUEST,
    }
}

pub fn whole(value: impl Serialize) -> Reply {
    partial(Partial::whole(value))
}

pub fn partial(Partial { value, failures }: Partial<impl Serialize>) -> Reply {
    let value = serde_json::to_string(&value);
    let value = value.map_err(|error| Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, error))?;
    Ok(Success { value, failures: failures.causes() })
}

pub fn asset(path: &str) -> Result<Response, Refusal> {
    let name = path.strip_prefix('/').filter(|name| !name.is_empty()).unwrap_or("index.html");
    let kind = match name.rsplit_once('.').map(|(_, extension)| extension) {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => return Err(Refusal::no_route()),
    };
    Ok(respond(kind, ASSETS.get_file(name).ok_or_else(Refusal::no_route)?.contents()))
}

fn respond(kind: &'static str, body: impl Into<Bytes>) -> Response {
    let mut response = Response::new(Full::new(body.into()));
    for (name, value) in [
        (header::CONTENT_TYPE, kind),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
