//! The broker: capabilities over a store, and the front door that speaks remoting.
//!
//! A capability knows nothing of request codes or sockets. The front door decodes a request,
//! calls one capability and encodes the result.
//!
//! | Module | Its job |
//! |---|---|
//! | `topics` | Which topics exist, who may use them, and telling name servers |
//! | `produce`, `pull`, `pop` | Messages in and out |
//! | `timers`, `transactions`, `retries` | Messages that wait, and their `copies` |
//! | `groups` | What is stored about a group: settings, offsets, queue locks |
//! | `members` | Who is connected, and what each subscribes to |
//! | `catalog` | Tenants and policies, as the controller has them |
//! | `limits`, `lifetimes`, `archive` | What policies do: rates and quotas, TTL and retention |
//! | `links` | Running the replicator, and taking what other clusters send |
//! | `story` | What has become of one message |
//! | `traffic`, `probe` | Counts and rates, and the metrics made of them |
//! | `role` | Master, slave, or in between |
//! | `front` | Remoting, and relaying it to the master |
//! | `grpc` | Hosting the gRPC front door, whose calls come in as remoting |
//! | [`config`], [`Broker`], `run`, `parts`, `ports` | Starting and stopping |

mod archive;
mod broker;
mod catalog;
pub mod config;
mod copies;
mod front;
mod groups;
mod grpc;
mod lifetimes;
mod limits;
mod links;
mod members;
mod parts;
mod placement;
mod pop;
mod ports;
mod probe;
mod produce;
mod pull;
mod retries;
mod role;
mod run;
mod store_options;
mod story;
mod throttle;
mod timers;
mod topics;
mod traffic;
mod transactions;

pub use apogee_store::OpenError;
pub use broker::{Broker, StartError};
