//! A run has a network and process ids of its own. So no packet leaves it, and when it ends, in
//! whatever way, the kernel ends all that it started.

use std::{
    env, io,
    path::PathBuf,
    process::{self, Command, Stdio},
    thread,
};

use crate::{Error, Options};

const MARK: &str = "IN_APOGEE_CHAOS_SANDBOX";

pub fn is_inside() -> bool {
    process::id() == 1 && env::var_os(MARK).is_some()
}

/// Runs this program again, inside. Returns whether it succeeds.
pub fn enter(options: &Options) -> Result<bool, Error> {
    let mut unshare = Command::new("unshare");
    if !rustix::process::geteuid().is_root() {
        unshare.args(["--user", "--map-root-user"]);
    }
    unshare.args(["--net", "--pid", "--fork", "--kill-child", "--mount-proc"]);
    unshare.arg(env::current_exe()?).args(env::args_os().skip(1));
    if options.bin_dir.is_none() {
        build()?;
    }
    // Users other than root often lack the folders of `ip`.
    let path = env::var("PATH").unwrap_or_default() + ":/usr/sbin:/sbin";
    let mut inside = spawn(unshare.env(MARK, "1").env("PATH", path).stdin(Stdio::piped()))?;
    let _lifeline = inside.stdin.take();
    Ok(inside.wait()?.success())
}

/// The first process of a namespace is deaf to Ctrl-C, but sees its input close.
pub fn end_with_the_caller() {
    thread::spawn(|| {
        io::copy(&mut io::stdin(), &mut io::sink()).ok();
        process::exit(1);
    });
}

/// Where the programs are.
pub fn bin_dir(options: &Options) -> io::Result<PathBuf> {
    let beside = || Ok(env::current_exe()?.with_file_name(""));
    options.bin_dir.as_ref().map_or_else(beside, |given| given.canonicalize())
}

/// In the profile of this program, so that they come to lie beside it.
fn build() -> Result<(), Error> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--package", "apogee", "--bins", "--manifest-path"]);
    cargo.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml"));
    let status = spawn(cargo.args((!cfg!(debug_assertions)).then_some("--release")))?.wait()?;
    if status.success() { Ok(()) } else { Err(Error::Failed("cargo build".into(), status)) }
}

pub fn spawn(command: &mut Command) -> Result<process::Child, Error> {
    command
        .spawn()
        .map_err(|error| Error::Spawn(command.get_program().display().to_string(), error))
}
