//! `completions`.

use clap::CommandFactory;
use clap_complete::Shell;
use serde_json::json;

use super::{Command, Error, output::Output};
use crate::operations::Admin;

#[derive(Debug, clap::Args)]
pub struct Completions {
    shell: Shell,
}

impl Completions {
    pub(super) async fn run(self, _: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Command::command(), "mqadmin", &mut script);
        // It is ours, and its tabs must stay tabs.
        out.show(&json!({ "script": String::from_utf8_lossy(&script) }), |out| {
            out.0.write_all(&script)
        })
    }
}
