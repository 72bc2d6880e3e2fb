//! The broker's disk, and the limits that the kernel sets this very process: 7041.

use std::fs;

use apogee_remoting::protocol::resources::Resources;
use rustix::process::{Resource, getrlimit};

use super::{
    Capabilities,
    answer::{Answered, json},
};

pub fn report(p: &Capabilities) -> Answered {
    let (store, config) = (&p.store, p.live.read().clone());
    json(&Resources {
        disk_percent: store.disk_usage()?.percent(),
        hurry_percent: config.disk_max_used_space_ratio,
        refuse_percent: config.disk_space_warning_level_ratio,
        retention_hours: config.file_reserved_time.as_secs() / 3600,
        store_trouble: store.health().err().map(|error| error.to_string()),
        replica_trouble: p.node.copies.shortfall().map(|shortfall| shortfall.to_string()),
        catalog_trouble: p.catalog.trouble(),
        archive_trouble: store.retained().trouble,
        segments: (store.positions().appended - store.log_start()).div_ceil(store.segment_len()),
        max_mappings: kernel_setting("vm/max_map_count"),
        open_files: fs::read_dir("/proc/self/fd").ok().map(|files| files.count() as u64),
        max_open_files: getrlimit(Resource::Nofile).current,
        max_backlog: kernel_setting("net/core/somaxconn"),
    })
}

fn kernel_setting(name: &str) -> Option<u64> {
    fs::read_to_string(format!("/proc/sys/{name}")).ok()?.trim().parse().ok()
}
