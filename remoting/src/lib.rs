//! RocketMQ's wire protocol.
