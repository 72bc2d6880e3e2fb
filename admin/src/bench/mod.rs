//! `mqadmin bench`: a load generator for any cluster that speaks RocketMQ's protocol.
//!
//! `target` finds and prepares the brokers. A workload (`send`, `pull` or `receipt`) writes the
//! requests of `stock` into a `pipeline`, and counts the replies in a `tally`.

mod args;
mod pipeline;
mod pull;
mod receipt;
mod send;
mod stock;
mod tally;
mod target;
#[cfg(test)]
mod tests;

use std::io::{self, Write};
use std::net::SocketAddr;
use std::panic;

use apogee_client::Client;
use apogee_common::TopicName;
use apogee_common::record::RecordError;
use apogee_remoting::frame::FrameError;
pub use args::Args;
use args::{Kind, Width};
use pipeline::{PATIENCE, Pipeline};
use stock::Requests;
use tally::{Limit, Report};
use target::Broker;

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
    #[error("the server sent a bad message: {0}")]
    Record(#[from] RecordError),
    #[error("cannot wait for sockets: {0}")]
    Poll(io::Error),
    #[error("cannot print the report: {0}")]
    Print(io::Error),
}

/// Runs the workload and prints its report to standard output.
pub async fn run(client: &Client, args: Args) -> Result<(), Error> {
    let json = args.common.json;
    let report = measure(client, args).await?;
    let text = if json { serde_json::json!(report).to_string() } else { report.to_string() };
    writeln!(io::stdout(), "{text}").map_err(Error::Print)
}

async fn measure(client: &Client, args: Args) -> Result<Report, Error> {
    let brokers = target::prepare(client, &args.common).await?;
    let loaded = tokio::task::spawn_blocking(move || load(brokers, &args)).await;
    loaded.unwrap_or_else(|failure| panic::resume_unwind(failure.into_panic()))
}

fn load(brokers: Vec<Broker>, Args { workload, common }: &Args) -> Result<Report, Error> {
    let requests =
        Requests { form: common.header.into(), topic: &common.topic, group: &common.group };
    let run = Run {
        brokers,
        requests,
        limit: Limit { count: common.count, duration: common.duration },
        spin: common.spin,
    };
    match *workload {
        Kind::Send { width, body } => send::run(&run, width, body),
        Kind::Pull { width } => pull::run(&run, width),
        Kind::Receipt { body, pause } => receipt::run(&run, body, pause),
    }
}

/// What every workload is given.
struct Run<'a> {
    brokers: Vec<Broker>,
    requests: Requests<'a>,
    limit: Limit,
    spin: bool,
}

impl Run<'_> {
    fn connect(&self, width: Width) -> Result<Pipeline, Error> {
        let mut pipeline = Pipeline::new(self.spin)?;
        for _ in 0..width.connections {
            for (index, broker) in self.brokers.iter().enumerate() {
                pipeline.open(index, broker.address, width.in_flight.into())?;
            }
        }
        Ok(pipeline)
    }
}
