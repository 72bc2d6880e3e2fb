//! The store's options, from the broker's keys.

use std::{fs, net::SocketAddr, path};

use apogee_store::{Confirmation, FlushMode, Layout, Options, Retention};

use crate::config::{BrokerConfig, FlushDiskType};

/// [`set_expiry`] completes them.
pub fn store_options(config: &BrokerConfig, host: SocketAddr) -> Options {
    // In a config file a relative path starts at the working folder, not at the store's root.
    let absolute = |path| path::absolute(&path).unwrap_or(path);
    let usual = Options::new(&config.store_path_root_dir);
    Options {
        layout: Layout {
            segment_len: config.mapped_file_size_commit_log,
            queue_file_len: config.mapped_file_size_consume_queue,
            log: absolute(config.commit_log_path()),
            queues: absolute(config.consume_queue_path()),
            index: absolute(config.index_path()),
            checkpoint: absolute(config.checkpoint_path()),
            abort: absolute(config.abort_path()),
        },
        host,
        flush: match config.flush_disk_type {
            FlushDiskType::Async => FlushMode::Async,
            FlushDiskType::Sync => FlushMode::Sync,
        },
        confirmation: match config.enable_controller_mode {
            true => Confirmation::External,
            false => Confirmation::OnAppend,
        },
        flush_every: config.flush_interval_commit_log,
        retention: Retention {
            // Until the catalog says which topics are retained.
            is_decided: false,
            force_percent: config
                .clean_file_forcibly_enable
                .then_some(config.disk_space_clean_forcibly_ratio),
            refuse_percent: config.disk_space_warning_level_ratio,
            check_every: config.clean_resource_interval,
            ..usual.retention.clone()
        },
        bundle_cache_len: config.archive_cache_size,
        hot_bytes: memory() / 100 * u64::from(config.access_message_in_memory_max_ratio),
        ..usual
    }
}

/// The rules that may change at run time.
pub fn set_expiry(rules: &mut Retention, config: &BrokerConfig) {
    rules.keep_for = config.file_reserved_time;
    rules.hours.clone_from(&config.delete_when);
    rules.hurry_percent = config.disk_max_used_space_ratio;
}

/// The machine's memory, or the container's if that is less.
fn memory() -> u64 {
    let machine = rustix::system::sysinfo();
    let machine = machine.totalram * u64::from(machine.mem_unit);
    let limit = fs::read_to_string("/sys/fs/cgroup/memory.max").ok();
    limit.and_then(|limit| limit.trim().parse().ok()).unwrap_or(machine).min(machine)
}
