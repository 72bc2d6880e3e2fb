//! RocketMQ's wire protocol.
//!
//! - [`frame`]: bytes to frames and back, in both header forms.
//! - [`header`]: the fields of a frame as a typed struct.
//! - [`json`]: the dialect of bodies.
//! - [`protocol`]: the codes, and the type of each request and reply.
//! - [`server`]: accepts connections and hands their frames to a [`server::Session`].
//! - [`client`]: makes calls on a connection.
//! - [`tls`]: encrypts either end.

pub mod client;
mod dialer;
pub mod frame;
pub mod header;
pub mod json;
pub mod protocol;
pub mod server;
pub mod tls;

pub use dialer::{Dialer, resolve};
