//! The codes of replies.

pub const SUCCESS: i32 = 0;
pub const SYSTEM_ERROR: i32 = 1;
pub const UNSUPPORTED: i32 = 3;
/// Stored but not yet flushed. Clients return it as a result and do not retry.
pub const FLUSH_TIMEOUT: i32 = 10;
pub const NO_SLAVE: i32 = 11;
pub const SLAVE_TIMEOUT: i32 = 12;
pub const ILLEGAL_MESSAGE: i32 = 13;
/// The code that every client retries, so the one to shed load with.
pub const UNAVAILABLE: i32 = 14;
pub const NO_PERMISSION: i32 = 16;
pub const NO_TOPIC: i32 = 17;
pub const PULL_NOTHING_NEW: i32 = 19;
pub const PULL_NO_MATCH: i32 = 20;
pub const PULL_OFFSET_MOVED: i32 = 21;
pub const NOT_FOUND: i32 = 22;
pub const BAD_FILTER: i32 = 23;
pub const NO_SUBSCRIPTION: i32 = 24;
pub const STALE_SUBSCRIPTION: i32 = 25;
pub const NO_GROUP: i32 = 26;
pub const INVALID_PARAMETER: i32 = 29;
pub const CONSUMER_OFFLINE: i32 = 206;
pub const CONSUMER_SILENT: i32 = 207;
/// The handle is not that of the message's latest delivery.
pub const STALE_HANDLE: i32 = 208;
pub const POP_NOTHING_NEW: i32 = 210;
pub const FLOW_CONTROL: i32 = 215;
pub const ILLEGAL_OPERATION: i32 = 604;
pub const NOT_LEADER: i32 = 2007;
pub const NO_BROKER_GROUP: i32 = 2008;
pub const CANNOT_RETIRE: i32 = 2009;
pub const ALREADY_MASTER: i32 = 2011;
pub const CANNOT_ELECT: i32 = 2012;
/// Ours alone: the catalog has changed since it was read.
pub const OUTDATED: i32 = 7001;
