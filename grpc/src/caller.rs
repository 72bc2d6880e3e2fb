//! Who makes a call, by its headers, and the requests that are made of brokers in their name.

use std::{sync::Arc, time::Duration};

use apogee_common::{GroupName, TopicName, split_mark};
use apogee_remoting::{
    client::Response,
    frame::Language,
    header::Header,
    protocol::translated::{TimeProof, Translated},
};
use http::HeaderMap;

use crate::{
    client::{Client, Clients},
    lines::{Line, Target},
    proto::{Code, Resource, Status},
    status::checked,
};

const MAX_CLIENT_ID_LEN: usize = 1024;
/// Longer than a broker waits for its disk or its slaves.
pub const CALL_LIMIT: Duration = Duration::from_secs(8);

/// `MQv2-HMAC-SHA1 Credential=KEY, SignedHeaders=x-mq-date-time, Signature=HEX`, and that time.
pub struct Proof {
    access_key: String,
    time: String,
    signature: String,
}

#[derive(Clone)]
pub struct Caller {
    pub client: Arc<Client>,
    /// How long it waits for the reply.
    pub patience: Option<Duration>,
    pub proof: Option<Arc<Proof>>,
}

impl Caller {
    pub fn new(clients: &Clients, headers: HeaderMap) -> Result<Self, Status> {
        let text = |name: &str| str::from_utf8(headers.get(name)?.as_bytes()).ok();
        let proof = text("authorization").and_then(|authorization| {
            let part = |key| authorization.split([' ', ',']).find_map(|it| it.strip_prefix(key));
            // C++ and Rust add a region and a service.
            let access_key = part("Credential=")?.split('/').next()?.into();
            let (time, signature) = (text("x-mq-date-time")?.into(), part("Signature=")?.into());
            Some(Arc::new(Proof { access_key, time, signature }))
        });
        let access_key = proof.as_ref().map(|it| &*it.access_key);
        // Brokers judge each request. This keeps a stranger from causing any.
        if let Some(guard) = &clients.entry.config.guard {
            let signed = proof.as_ref().map(|it| (&*it.time, &*it.signature));
            let identified = guard.identify_by_time((clients.peer, 0), access_key, signed);
            identified.map_err(|denial| Status::new(Code::Unauthorized, denial))?;
        }
        let id = text("x-mq-client-id").filter(|id| (1..=MAX_CLIENT_ID_LEN).contains(&id.len()));
        let id = id.ok_or_else(|| {
            let cause = format_args!("x-mq-client-id must have 1 to {MAX_CLIENT_ID_LEN} bytes");
            Status::new(Code::ClientIdRequired, cause)
        })?;
        let client = clients.get(id, access_key, || language(text("x-mq-language")))?;
        Ok(Self { client, patience: text("grpc-timeout").and_then(timeout), proof })
    }

    /// Returns the broker's reply, whatever its code.
    pub async fn call<'h>(
        &'h self,
        line: &Line,
        (code, header, body): (i32, impl Header<'h>, &[u8]),
        limit: Duration,
    ) -> Result<Response, Status> {
        let header = self.signed(header);
        self.client.lines.watch(line, false, line.connection.call(code, &header, body, limit)).await
    }

    /// For a request that the broker holds for up to `wait`. It takes no other call's turn.
    pub async fn wait<'h>(
        &'h self,
        line: &Line,
        (code, header): (i32, impl Header<'h>),
        wait: Duration,
    ) -> Result<Response, Status> {
        let (header, limit) = (self.signed(header), wait + CALL_LIMIT);
        let call = line.connection.call_out_of_turn(code, &header, &[], limit);
        self.client.lines.watch(line, true, call).await.and_then(checked)
    }

    /// For a request that may be made twice, which it is if a failover cuts it off.
    pub async fn ask<'h>(
        &'h self,
        target: Target<'_>,
        code: i32,
        header: impl Header<'h> + Clone,
    ) -> Result<Response, Status> {
        let mut is_first = true;
        loop {
            let line = self.line(target).await?;
            let reply = self.call(&line, (code, header.clone(), &[]), CALL_LIMIT).await;
            match reply.and_then(checked) {
                Err(status) if is_first && status.code() == Code::HaNotAvailable => {
                    is_first = false
                }
                reply => return reply,
            }
        }
    }

    pub fn signed<'h>(&'h self, header: impl Header<'h>) -> impl Header<'h> {
        let proof = self.proof.as_deref();
        let proof = TimeProof {
            access_key: proof.map(|it| &*it.access_key),
            signed_time: proof.map(|it| &*it.time),
            signature: proof.map(|it| &*it.signature),
        };
        (header, (Translated { is_grpc: true }, proof))
    }
}

fn language(name: Option<&str>) -> Language {
    Language::named(match &*name.unwrap_or_default().to_ascii_uppercase() {
        "GOLANG" => b"GO",
        "DOT_NET" => b"DOTNET",
        "HTTP" | "NODEJS" => b"NODE_JS",
        other => other.as_bytes(),
    })
}

fn timeout(text: &str) -> Option<Duration> {
    let (count, unit) = text.split_at_checked(text.len().checked_sub(1)?)?;
    let nanos = match unit {
        "H" => 3_600_000_000_000,
        "M" => 60_000_000_000,
        "S" => 1_000_000_000,
        "m" => 1_000_000,
        "u" => 1000,
        "n" => 1,
        _ => return None,
    };
    Duration::from_nanos(nanos).checked_mul(count.parse().ok()?)
}

impl Resource {
    pub fn topic(&self) -> Result<TopicName, Status> {
        self.full_name().parse().map_err(|error| Status::new(Code::IllegalTopic, error))
    }

    pub fn group(&self) -> Result<GroupName, Status> {
        self.full_name().parse().map_err(|error| Status::new(Code::IllegalConsumerGroup, error))
    }

    /// As a remoting client with this namespace would write it.
    fn full_name(&self) -> String {
        let Self { namespace, name } = self;
        let (mark, own) = split_mark(name);
        match own.strip_prefix(namespace) {
            Some(rest) if namespace.is_empty() || rest.starts_with('%') => name.clone(),
            _ => format!("{mark}{namespace}%{own}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_namespace_is_added_once_and_after_the_kind_of_topic() {
        let full = |namespace: &str, name: &str| {
            Resource { namespace: namespace.into(), name: name.into() }.full_name()
        };
        assert_eq!(full("", "orders"), "orders");
        assert_eq!(full("shop", "shopping"), "shop%shopping");
        assert_eq!(full("shop", "shop%orders"), "shop%orders");
        assert_eq!(full("shop", "%DLQ%billing"), "%DLQ%shop%billing");
    }

    #[test]
    fn timeouts_have_units() {
        assert_eq!(timeout("2999m"), Some(Duration::from_millis(2999)));
        assert_eq!(timeout("99999999H"), Some(Duration::from_secs(99_999_999 * 3600)));
        assert_eq!(["", "S", "5", "-1S", "5秒"].map(timeout), [None; 5]);
    }
}
