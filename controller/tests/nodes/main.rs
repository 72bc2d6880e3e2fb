//! Controllers in this process, with brokers that do nothing but report.

mod broker;
mod electing;
mod fixture;
mod refusing;
mod replacing;
