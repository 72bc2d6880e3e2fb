//! The broker as a whole: its store, its timers and its replicas.

use std::time::Duration;

use apogee_common::Timestamp;
use apogee_monitor::Sheet;
use apogee_store::{ReadError, TimerKey};

use crate::parts::Capabilities;

/// A backlog of timers is counted up to this.
const MAX_COUNTED_TIMERS: usize = 10_000;
const DISK: [(&str, &str); 2] = [("storage_type", "local"), ("storage_medium", "disk")];

pub fn measure(p: &Capabilities, sheet: &mut Sheet) {
    let (permission, groups) = (p.topics.permission().0, p.store.groups().len() as u64);
    sheet.gauge("rocketmq_broker_permission", "brokerPermission", &[], permission);
    sheet.gauge("rocketmq_consumer_group_number", "Consumer groups", &[], groups);
    replication(p, sheet);
    policies(p, sheet);
    for outcome in [store(p, sheet), timers(p, sheet)] {
        outcome.unwrap_or_else(|error| tracing::warn!("some metrics are missing: {error}"));
    }
}

fn store(Capabilities { store, .. }: &Capabilities, sheet: &mut Sheet) -> Result<(), ReadError> {
    let at = store.positions();
    for (name, help, bytes) in [
        ("apogee_log_bytes", "The size of the log", at.appended - store.log_start()),
        ("rocketmq_storage_flush_behind_bytes", "Not on the disk yet", at.appended - at.flushed),
        ("rocketmq_storage_dispatch_behind_bytes", "Not in the key index", store.unindexed_bytes()),
    ] {
        sheet.gauge(name, help, &DISK, bytes);
    }
    sheet.histogram("apogee_flush_latency_seconds", "Syncs of the log", &[], &store.flush_times());
    sheet.gauge("apogee_disk_full", "Whether sends are refused for it", &[], store.is_full());
    let usage = store.disk_usage()?;
    sheet.gauge("rocketmq_storage_size_bytes", "Used of the log's volume", &DISK, usage.used);
    sheet.gauge("apogee_disk_used_bytes", "Of the log's volume", &[], usage.used);
    sheet.gauge("apogee_disk_available_bytes", "Of the log's volume", &[], usage.available);
    let name = "rocketmq_storage_message_reserve_time_milliseconds";
    sheet.time(name, "The age of the oldest message", &DISK, age(store.oldest_message()?));
    Ok(())
}

fn policies(Capabilities { catalog, store, .. }: &Capabilities, sheet: &mut Sheet) {
    let (retained, stamp) = (store.retained(), catalog.book().edition.stamp);
    for (name, help, value) in [
        (
            "apogee_catalog_version",
            "That of the catalog in force",
            stamp.map_or(0, |it| it.version),
        ),
        (
            "apogee_catalog_stale",
            "Whether it cannot be followed",
            catalog.trouble().is_some().into(),
        ),
        ("apogee_remnant_bytes", "Retained beyond the log, on the disk", retained.local_bytes),
        ("apogee_archive_bytes", "Retained in the archive", retained.archived_bytes),
        (
            "apogee_archive_unreachable",
            "Whether its last use failed",
            retained.trouble.is_some().into(),
        ),
    ] {
        sheet.gauge(name, help, &[], value);
    }
}

fn timers(p: &Capabilities, sheet: &mut Sheet) -> Result<(), ReadError> {
    let (now, first) = (Timestamp::now(), p.store.timers_after(TimerKey::default(), 1)?);
    let is_behind = first.last.is_some_and(|key| key.due <= now);
    let page = is_behind.then(|| p.store.timers_after(TimerKey::default(), MAX_COUNTED_TIMERS));
    let mut due = page.transpose()?.unwrap_or_default().timers;
    due.retain(|timer| timer.key.due <= now);
    let help = "Delayed messages that are due and not delivered, up to 10000";
    sheet.gauge("rocketmq_timer_dequeue_lag", help, &DISK, due.len() as u64);
    let (name, oldest) = ("rocketmq_timer_dequeue_latency_milliseconds", due.first());
    sheet.time(name, "How late the first of them is", &DISK, age(oldest.map(|it| it.key.due)));
    Ok(())
}

fn replication(Capabilities { node, role, .. }: &Capabilities, sheet: &mut Sheet) {
    let status = node.status();
    sheet.gauge("apogee_broker_is_master", "Whether it takes writes", &[], role.is_master());
    sheet.gauge("apogee_broker_epoch", "Grows with each term of a master", &[], node.tip().epoch);
    let (help, is_short) = ("Whether sends lack replicas", node.copies.shortfall().is_some());
    sheet.gauge("apogee_replication_shortfall", help, &[], is_short);
    if !status.is_master {
        return;
    }
    let (help, times) = ("From sending log to a slave's answer", node.copy_times.lock().clone());
    sheet.histogram("apogee_replication_latency_seconds", help, &[], &times);
    sheet.gauge("apogee_replication_slaves_in_sync", "Of a master", &[], status.slaves_in_sync);
    for slave in &status.slaves {
        let (labels, lag) = ([("replica", &*slave.address)], slave.lag.unsigned_abs());
        sheet.gauge("apogee_replication_lag_bytes", "Log that a slave lacks", &labels, lag);
    }
}

pub fn age(since: Option<Timestamp>) -> Duration {
    Duration::from_millis(since.map_or(0, |since| Timestamp::now() - since))
}
