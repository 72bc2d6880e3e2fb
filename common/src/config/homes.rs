//! The folders that default paths start from.

use std::env;
use std::path::PathBuf;

/// `ROCKETMQ_HOME`, or else the parent of the program's folder, with links resolved.
pub fn rocketmq_home() -> PathBuf {
    let beside_program = || {
        let program = env::current_exe().ok()?.canonicalize().ok()?;
        Some(program.parent()?.parent()?.to_owned())
    };
    let named = env::var_os("ROCKETMQ_HOME").filter(|home| !home.is_empty());
    named.map(PathBuf::from).or_else(beside_program).unwrap_or_else(|| ".".into())
}

/// The user's home folder, or the working directory for an account that has none.
pub fn user_home() -> PathBuf {
    env::home_dir().unwrap_or_else(|| ".".into())
}
