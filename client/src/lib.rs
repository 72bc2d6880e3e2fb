//! How our programs talk to a cluster, ours or RocketMQ's.
//!
//! - [`Client`] keeps the connections, and asks whichever name server answers.
//! - [`NameServer`], [`Broker`] and [`Controller`] are the typed calls to one server.
//! - [`Message`] is what [`Client::send`] sends, and [`Stored`] what pulls and lookups return.
//! - [`Registrar`] keeps a broker's routes on the name servers.

mod accounts;
mod broker;
mod catalog;
mod client;
mod controller;
mod delivery;
mod error;
mod inspection;
mod message;
mod name_server;
mod placement;
mod producer;
mod registrar;
mod server;
mod signing;

pub use accounts::AccessFiles;
pub use apogee_acl::Credentials;
pub use broker::{Broker, PullOutcome};
pub use client::Client;
pub use controller::Controller;
pub use error::{Error, Failure};
pub use inspection::Upkeep;
pub use message::{Message, Stored};
pub use name_server::NameServer;
pub use producer::{PRODUCER_GROUP, Receipt, SendStatus};
pub use registrar::{Listing, Registrar, RegistrarConfig, TopicTable};
pub use signing::{DialerError, dialer_for, server_dialer, tool_dialer};
