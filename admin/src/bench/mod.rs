//! `mqadmin bench`: a load generator for any cluster that speaks RocketMQ's protocol.
//!
//! `target` finds and prepares the brokers. A workload (`send`, `pull`, `receipt`, `pop`,
//! `transaction`, `timer` or `lateness`) writes the requests of `stock` into a `pipeline`, and
//! counts the replies in a `tally`. Where replies prove too little, it checks the `offsets`.

mod args;
mod lateness;
mod message;
mod offsets;
mod pipeline;
mod pop;
mod pull;
mod receipt;
mod send;
mod stock;
mod tally;
mod target;
#[cfg(test)]
mod tests;
mod timer;
mod transaction;

use std::io;
use std::net::SocketAddr;
use std::panic;

use apogee_client::Client;
use apogee_common::record::RecordError;
use apogee_common::{GroupName, TopicName};
use apogee_remoting::Dialer;
use apogee_remoting::frame::FrameError;
use apogee_remoting::header::HeaderError;
pub use args::Args;
use args::{Body, Common, Kind, Timers, Width};
use pipeline::{PATIENCE, Pipeline};
use stock::{Mark, Requests};
use tally::Limit;
pub use tally::Report;
use target::Broker;

/// Requests under way may all be in our buffers at once.
const MAX_BYTES_IN_FLIGHT: usize = 1 << 30;

/// Any of these ends the run without a report: figures from a run with failures would mislead.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Setup(#[from] apogee_client::Error),
    #[error("{0:?} is not host:port with a host that resolves")]
    Address(String),
    #[error("the name server knows no master, or none in the cluster that -c names")]
    NoMaster,
    #[error("the topic {0} holds no messages; fill it with `mqadmin bench send`")]
    NoBacklog(TopicName),
    #[error("the group {0} has nothing left to pop; use a new group, or `mqadmin bench send`")]
    NothingToPop(GroupName),
    #[error("POP's request codes do not fit a binary header; use --header json")]
    BinaryPop,
    #[error("a message was delivered again; use a new group, or raise --invisible")]
    Redelivered,
    #[error("the time --at came before all timers were scheduled; give a later one")]
    DueTooSoon,
    #[error("--alongside needs another topic than the timers'")]
    SameTopic,
    #[error(
        "{mark} moved by {found} for {expected} messages; some were lost or repeated, or another \
         client uses the topic"
    )]
    Miscount { mark: Mark, expected: u64, found: u64 },
    #[error("over 1 GiB would be in flight; lower --size, --in-flight or --connections")]
    TooWide,
    #[error("a {request} was answered with code {code}: {remark:?}")]
    Refused { request: &'static str, code: i32, remark: String },
    #[error("the connection to {address} failed: {source}")]
    Connection { address: SocketAddr, source: io::Error },
    #[error("{0} closed the connection")]
    Closed(SocketAddr),
    #[error("a reply or a message did not arrive within {PATIENCE:?}")]
    Silence,
    #[error("the server sent {0}")]
    Unexpected(&'static str),
    #[error("the server sent a bad frame: {0}")]
    Frame(#[from] FrameError),
    #[error("the server sent a bad reply: {0}")]
    Header(#[from] HeaderError),
    #[error("the server sent a bad message: {0}")]
    Record(#[from] RecordError),
    #[error("cannot wait for sockets: {0}")]
    Poll(io::Error),
}

/// Runs the workload.
pub async fn measure(client: &Client, args: Args) -> Result<Report, Error> {
    let brokers = target::prepare(client, &args.common).await?;
    let alongside = match &args.workload {
        Kind::Timer(Timers { alongside: Some(topic), .. }) => {
            if *topic == args.common.topic {
                return Err(Error::SameTopic);
            }
            let common = Common { topic: topic.clone(), ..args.common.clone() };
            Some((target::prepare(client, &common).await?, common))
        }
        _ => None,
    };
    let dialer = client.dialer().clone();
    let loaded = tokio::task::spawn_blocking(move || {
        let alongside =
            alongside.as_ref().map(|(brokers, common)| Run::new(brokers, common, &dialer));
        load(&args.workload, &Run::new(&brokers, &args.common, &dialer), alongside.as_ref())
    });
    loaded.await.unwrap_or_else(|failure| panic::resume_unwind(failure.into_panic()))
}

fn load(workload: &Kind, run: &Run, alongside: Option<&Run>) -> Result<Report, Error> {
    match *workload {
        Kind::Send { width, body } => send::run(run, width, body, false),
        Kind::Flood { width, body } => send::run(run, width, body, true),
        Kind::Pull { width } => pull::run(run, width),
        Kind::Receipt { body, pause } => receipt::run(run, body, pause),
        Kind::Pop { width, invisible } => pop::run(run, width, invisible),
        Kind::Transaction { width, body } => transaction::run(run, width, body),
        Kind::Timer(ref timers) => timer::run(run, timers, alongside),
        Kind::Lateness(args) => lateness::run(run, args),
    }
}

/// What every workload is given.
struct Run<'a> {
    brokers: &'a [Broker],
    requests: Requests<'a>,
    limit: Limit,
    spin: bool,
    dialer: &'a Dialer,
}

impl<'a> Run<'a> {
    fn new(brokers: &'a [Broker], common: &'a Common, dialer: &'a Dialer) -> Self {
        let requests =
            Requests { form: common.header.into(), topic: &common.topic, group: &common.group };
        let limit = Limit { count: common.count, duration: common.duration };
        Self { brokers, requests, limit, spin: common.spin, dialer }
    }

    fn connect_senders(&self, width: Width, body: Body) -> Result<Pipeline, Error> {
        let pipeline = self.connect(width)?;
        let fits = pipeline.slots() * body.size as usize <= MAX_BYTES_IN_FLIGHT;
        if fits { Ok(pipeline) } else { Err(Error::TooWide) }
    }

    fn connect(&self, width: Width) -> Result<Pipeline, Error> {
        let mut pipeline = Pipeline::new(self.spin, self.dialer)?;
        for _ in 0..width.connections {
            for (index, broker) in self.brokers.iter().enumerate() {
                pipeline.open(index, broker.address, width.in_flight.into())?;
            }
        }
        Ok(pipeline)
    }
}
