//! What holds a topic's traffic back: rates, and the quota on its backlog.

mod backlog;
mod rates;

pub use backlog::{Backlog, Excess, Reading, Reservation};
pub use rates::{Allowance, Limiter, Limiters};
