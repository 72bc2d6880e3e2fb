//! One connection, and all its calls in one task: what is read together reaches the log together.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use apogee_remoting::tls::Incoming;
use bytes::Bytes;
use futures_util::{StreamExt, stream::FuturesUnordered};
use h2::{RecvStream, server::SendResponse};
use http::{HeaderMap, Request};
use prost::Message;
use tokio::time::{Instant, sleep, timeout};

use crate::{
    Entry,
    caller::Caller,
    client::Clients,
    proto::{Code, Outcome, Status},
    wire::{Ending, Reader, Writer},
};

const SERVICE: &str = "/apache.rocketmq.v2.MessagingService/";
/// A FIFO push consumer keeps one open for each queue.
const MAX_STREAMS: u32 = 8192;
const STREAM_WINDOW: u32 = 1 << 20;
const CONNECTION_WINDOW: u32 = 4 << 20;
const MAX_HEADERS_LEN: u32 = 16 << 10;
/// Of a request, apart from a message's body.
pub const MAX_REQUEST_LEN: usize = 256 << 10;
/// For the handshake, and for a request to arrive.
const PATIENCE: Duration = Duration::from_secs(30);

pub async fn serve(entry: Arc<Entry>, incoming: Incoming) {
    let peer = SocketAddr::new(incoming.peer.ip().to_canonical(), incoming.peer.port());
    if let Err(error) = run(&Clients::new(entry, peer), incoming).await {
        tracing::debug!(%peer, "closed a gRPC connection: {error}");
    }
}

async fn run(clients: &Clients, incoming: Incoming) -> Result<(), h2::Error> {
    let Some(stream) = incoming.open(PATIENCE).await else { return Ok(()) };
    let handshake = h2::server::Builder::new()
        .max_concurrent_streams(MAX_STREAMS)
        .initial_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .max_header_list_size(MAX_HEADERS_LEN)
        .handshake(stream);
    let Ok(connection) = timeout(PATIENCE, handshake).await else { return Ok(()) };
    let (mut connection, mut calls) = (connection?, FuturesUnordered::new());
    let (max_idle, mut called_at) = (clients.entry.config.max_idle, Instant::now());
    let (idle, tending) = (sleep(max_idle), clients.keep_tending());
    tokio::pin!(idle, tending);
    loop {
        tokio::select! {
            biased;
            // Before the connection, which then writes their replies in one go.
            Some(()) = calls.next() => {}
            accepted = connection.accept() => {
                let Some((request, respond)) = accepted.transpose()? else { return Ok(()) };
                calls.push(call(clients, request, respond));
                called_at = Instant::now();
            }
            () = &mut tending => {}
            () = &mut idle, if !max_idle.is_zero() => match called_at.elapsed() < max_idle {
                true => idle.as_mut().reset(called_at + max_idle),
                false => return Ok(()),
            },
        }
    }
}

async fn call(clients: &Clients, request: Request<RecvStream>, respond: SendResponse<Bytes>) {
    let ((head, body), mut out) = (request.into_parts(), Writer::new(respond));
    let mut input = Reader::new(body, &clients.entry.memory);
    let method = head.uri.path().strip_prefix(SERVICE).unwrap_or_default();
    let served = dispatch(clients, method, head.headers, &mut input, &mut out).await;
    let ending = served.unwrap_or_else(|status| {
        // A client that waits for settings takes notice of nothing else.
        let ending = match status.code() {
            _ if method != "Telemetry" => Ending::Ok,
            Code::Unauthorized | Code::Forbidden => Ending::Denied(status.message.clone()),
            _ => Ending::Unavailable(status.message.clone()),
        };
        out.push(&Outcome { status });
        ending
    });
    out.end(ending).await;
    timeout(PATIENCE, input.finish()).await.ok();
}

async fn dispatch(
    clients: &Clients,
    method: &str,
    headers: HeaderMap,
    input: &mut Reader<'_>,
    out: &mut Writer,
) -> Result<Ending, Status> {
    let caller = Caller::new(clients, headers)?;
    // The rarer calls are boxed, because every call has room for the largest.
    macro_rules! rare {
        ($handler:ident) => {
            out.push(&Box::pin(caller.$handler(read(input, 0).await?)).await?)
        };
    }
    match method {
        "SendMessage" => {
            out.push(&caller.send(read(input, clients.entry.config.max_body_len).await?).await?)
        }
        "AckMessage" => out.push(&caller.ack(read(input, 0).await?).await?),
        "ReceiveMessage" => Box::pin(caller.receive(read(input, 0).await?, out)).await?,
        "ChangeInvisibleDuration" => rare!(change_invisible),
        "ForwardMessageToDeadLetterQueue" => rare!(forward),
        "EndTransaction" => rare!(end_transaction),
        "RecallMessage" => rare!(recall),
        "QueryRoute" => rare!(query_route),
        "QueryAssignment" => rare!(query_assignment),
        "Heartbeat" => rare!(heartbeat),
        "NotifyClientTermination" => rare!(farewell),
        "Telemetry" => Box::pin(caller.telemetry(input, out)).await?,
        _ => return Ok(Ending::Unimplemented(format!("Apogee does not serve {method:?}"))),
    }
    Ok(Ending::Ok)
}

async fn read<M: Message + Default>(input: &mut Reader<'_>, body_len: usize) -> Result<M, Status> {
    let request = timeout(PATIENCE, input.next(MAX_REQUEST_LEN + body_len)).await;
    let request = request.map_err(|_| Status::new(Code::RequestTimeout, "the request is late"))?;
    request?.ok_or_else(|| Status::new(Code::BadRequest, "the request is missing or cut short"))
}
