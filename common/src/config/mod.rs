//! Config files: RocketMQ's `broker.conf` and `namesrv.properties`, or the same keys in TOML.
//!
//! A program declares its keys once with [`settings!`](crate::settings), each with its
//! [`syntax`]. The [`Settings`] trait then loads, prints and sets them by name, and
//! [`Sources`] lays the environment over a file.
//!
//! ```
//! use std::time::Duration;
//! use apogee_common::config::{Settings, syntax::{Millis, Number}};
//!
//! apogee_common::settings! {
//!     /// What the server reads at start.
//!     pub struct ServerConfig {
//!         /// The port to listen on.
//!         "listenPort" => port: u16 = 9876, Number(0..=u16::MAX);
//!         /// How often to scan.
//!         "scanInterval" | "scanIntervalMills" => scan: Duration = Duration::from_secs(5), Millis(1..=60_000);
//!     }
//! }
//!
//! let mut config = ServerConfig::default();
//! config.set("scanIntervalMills", "250")?;
//! assert_eq!(config.to_properties(), "listenPort=9876\nscanInterval=250\n");
//! # Ok::<(), apogee_common::config::ConfigError>(())
//! ```

mod environment;
mod error;
mod file;
mod homes;
pub mod listeners;
mod live;
mod settings;
mod sources;
pub mod syntax;
#[cfg(test)]
mod tests;
pub mod tls;
mod warning;

pub use error::{ConfigError, Place, Problem};
pub use homes::{rocketmq_home, user_home};
pub use live::{ChangeError, Changeable, Live};
pub use settings::{Key, Origins, Settings};
pub use sources::Sources;
pub use warning::Warning;
