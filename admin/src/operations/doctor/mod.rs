//! Examining a cluster: what is wrong, and how to mend it. It changes nothing.

mod groups;
mod hosts;
mod layout;
mod links;
mod load;

use std::time::Duration;

use serde::Serialize;

use super::{Admin, Error};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// Messages are being refused or held back, or lack a copy.
    Problem,
    /// It may be meant, or may do no harm yet.
    Warning,
}

#[derive(Debug, Clone, Serialize)]
pub struct Finding {
    pub severity: Severity,
    /// Which check found it, for scripts.
    pub check: &'static str,
    pub what: String,
    pub advice: String,
    /// For a shell, in the order in which to run them.
    pub commands: Vec<String>,
}

#[derive(Debug, Clone, Copy)]
pub struct Thresholds {
    /// A group is suspect once its oldest unfinished message is this old.
    pub stuck_after: Duration,
    /// It is stuck if it has still not moved after this long.
    pub watch: Duration,
}

impl Default for Thresholds {
    /// Clients commit every 5 s.
    fn default() -> Self {
        Self { stuck_after: Duration::from_secs(300), watch: Duration::from_secs(10) }
    }
}

/// What has been found so far.
struct Findings {
    all: Vec<Finding>,
    /// As `-n` takes them.
    name_servers: String,
}

impl Findings {
    fn add(
        &mut self,
        severity: Severity,
        check: &'static str,
        what: String,
        advice: &str,
    ) -> Remedy<'_> {
        self.all.push(Finding {
            severity,
            check,
            what,
            advice: advice.into(),
            commands: Vec::new(),
        });
        Remedy(self)
    }

    /// Each cause once, however many checks it cuts short.
    fn unanswered(&mut self, error: Error) {
        let what = match error {
            Error::Several(errors) => return errors.into_iter().for_each(|it| self.unanswered(it)),
            // The check of the layout has said so.
            Error::NoMaster(_) => return,
            error => error.to_string(),
        };
        if !self.all.iter().any(|finding| finding.what == what) {
            let advice =
                "See that the server runs, can be reached from here, and admits this account";
            self.add(Severity::Problem, "unanswered", what, advice);
        }
    }

    fn note<T>(&mut self, outcome: Result<T, impl Into<Error>>) -> Option<T> {
        outcome.map_err(|error| self.unanswered(error.into())).ok()
    }
}

/// Adds commands to the latest finding.
struct Remedy<'a>(&'a mut Findings);

impl Remedy<'_> {
    /// `command` is split at spaces, and each `{}` in it is the next of the values.
    fn mqadmin(self, command: &str, values: &[&dyn ToString]) -> Self {
        let mut values =
            values.iter().map(|value| value.to_string()).chain([self.0.name_servers.clone()]);
        let words = ["mqadmin"].into_iter().chain(command.split(' ')).chain(["-n", "{}"]);
        let words = words.map(|word| match word {
            "{}" => quoted(&values.next().unwrap_or_default()),
            word => word.into(),
        });
        let line = words.collect::<Vec<_>>().join(" ");
        self.shell(line)
    }

    fn shell(self, line: String) -> Self {
        self.0.all.last_mut().into_iter().for_each(|finding| finding.commands.push(line.clone()));
        self
    }
}

/// Names come from servers, and the line will be pasted into a shell.
fn quoted(word: &str) -> String {
    let word = word.replace(char::is_control, "?");
    shlex::try_quote(&word).map(Into::into).unwrap_or_default()
}

impl Admin {
    /// Problems first. A server that does not answer is one.
    pub async fn examine(
        &self,
        cluster: Option<&str>,
        thresholds: Thresholds,
    ) -> Result<Vec<Finding>, Error> {
        let name_servers: Vec<_> =
            self.client.name_servers()?.iter().map(|it| it.address()).collect();
        let mut findings = Findings { all: Vec::new(), name_servers: name_servers.join(";") };
        let brokers = self.examine_name_servers(cluster, &mut findings).await?;
        self.examine_controllers(&brokers, &mut findings).await;
        self.examine_topics(&brokers, &mut findings).await;
        self.examine_hosts(&brokers, &mut findings).await;
        if !brokers.is_empty() {
            self.examine_links(&mut findings).await;
            self.examine_load(cluster, &mut findings).await;
            self.examine_groups(cluster, thresholds, &mut findings).await;
        }
        findings.all.sort_by_key(|finding| finding.severity);
        Ok(findings.all)
    }
}

#[test]
fn a_name_stays_one_word_in_a_command() {
    let mut findings = Findings { all: Vec::new(), name_servers: "a:1;b:2".into() };
    findings
        .add(Severity::Problem, "", String::new(), "")
        .mqadmin("x -t {} -b {}", &[&"a|b {}", &"$(c)'\n"]);
    let words = shlex::split(&findings.all[0].commands[0]).unwrap();
    assert_eq!(words, ["mqadmin", "x", "-t", "a|b {}", "-b", "$(c)'?", "-n", "a:1;b:2"]);
}
