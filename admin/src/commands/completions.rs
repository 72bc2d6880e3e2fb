//! `completions`.

use clap_complete::Shell;
use serde_json::json;

use super::{Error, output::Output};

#[derive(Debug, clap::Args)]
pub struct Completions {
    shell: Shell,
}

impl Completions {
    pub fn print(self, mut tool: clap::Command, out: &mut Output<'_>) -> Result<(), Error> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut tool, "mqadmin", &mut script);
        // It is ours, and its tabs must stay tabs.
        out.show(&json!({ "script": String::from_utf8_lossy(&script) }), |out| {
            out.0.write_all(&script)
        })
    }
}
