//! The broker: capabilities over a store, and the front door that speaks remoting.
//!
//! A capability knows nothing of request codes or sockets. The front door decodes a request,
//! calls one capability and encodes the result.
//!
//! | Module | Its job |
//! |---|---|
//! | `topics` | Which topics exist, who may use them, and telling name servers |
//! | `produce`, `pull` | Messages in and out |
//! | `groups` | What is stored about a group: settings, offsets, queue locks |
//! | `members` | Who is connected, and what each subscribes to |
//! | `traffic` | Counts and rates, for operators |
//! | `front` | Remoting |
//! | [`config`], [`Broker`] | Starting and stopping |

mod broker;
pub mod config;
mod front;
mod groups;
mod members;
mod produce;
mod pull;
mod store_options;
mod topics;
mod traffic;

pub use apogee_store::OpenError;
pub use broker::{Broker, StartError};
