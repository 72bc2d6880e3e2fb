//! `/metrics`, `/healthz` and `/readyz`. `docs/monitoring.md` describes them.
//!
//! Each role has a [`Probe`], which writes its figures on a [`Sheet`] when a scrape asks. So no
//! request pays for a label, and what has been deleted leaves no series behind.

mod config;
mod http;
mod sheet;

pub use config::{Exporter, MetricsConfig};
pub use http::{Monitor, StartError};
pub use sheet::{Labels, Sheet};

/// From best to worst. The text says why.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Health {
    Ready,
    /// It needs time, or another server. A restart would not help.
    Unready(&'static str),
    Failed(&'static str),
}

pub trait Probe: Send + Sync + 'static {
    /// Must not block.
    fn health(&self) -> Health;

    /// May block.
    fn measure(&self, sheet: &mut Sheet);
}
