//! The one way for a command to print: it shows a value, which becomes text or a line of JSON.

use std::{
    fmt::Display,
    io,
    time::{Duration, Instant},
};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use serde::Serialize;

use super::{
    Error,
    text::{Text, printable_json},
};
use crate::operations::{Changed, Partial, Progress};

/// Work that is over by then gets no bar.
const BAR_DELAY: Duration = Duration::from_millis(500);
const BAR: &str = "{wide_bar} {human_pos} of {human_len} {msg}";

pub struct Output<'a> {
    to: &'a mut dyn io::Write,
    is_json: bool,
    /// On standard error, if that is a terminal.
    bar: ProgressBar,
}

impl<'a> Output<'a> {
    pub fn new(to: &'a mut dyn io::Write, is_json: bool) -> Self {
        let style = ProgressStyle::with_template(BAR).expect("the template is valid");
        Self { to, is_json, bar: ProgressBar::hidden().with_style(style) }
    }

    /// Prints the value, or else what `text` makes of it.
    pub fn show(
        &mut self,
        value: &impl Serialize,
        text: impl FnOnce(&mut Text<'_>) -> io::Result<()>,
    ) -> Result<(), Error> {
        Ok(self.bar.suspend(|| match self.is_json {
            true => writeln!(self.to, "{}", printable_json(&serde_json::to_string(value)?)),
            false => text(&mut Text(self.to)),
        })?)
    }

    /// A line that only sets values off from each other, so JSON does without it.
    pub fn aside(&mut self, line: impl Display) -> Result<(), Error> {
        if self.is_json { Ok(()) } else { self.show(&(), |out| out.line(line)) }
    }

    /// On standard error, so that scripts can still read the results.
    pub fn warn(&self, line: impl Display) {
        _ = self.bar.suspend(|| Text(&mut io::stderr()).line(format_args!("warning: {line}")));
    }

    /// Shows what the servers answered, and then fails if any of them did.
    pub fn report<T: Serialize>(
        &mut self,
        answers: Partial<T>,
        text: impl FnOnce(&mut Text<'_>, &T) -> io::Result<()>,
    ) -> Result<(), Error> {
        self.show(&answers.value, |out| text(out, &answers.value))?;
        Ok(answers.failures.check()?)
    }

    /// Reports a change with a line for each server that took it, and `summary` if all did.
    pub fn changed(
        &mut self,
        changed: Partial<Changed>,
        line: impl Fn(&String) -> String,
        summary: Option<String>,
    ) -> Result<(), Error> {
        let summary = summary.filter(|_| changed.failures.is_empty());
        self.report(changed, |out, changed| {
            out.lines(changed.servers.iter().map(line).chain(summary))
        })
    }

    /// What an operation tells of its progress.
    pub fn watcher(&self) -> impl Fn(Progress) + Send + Sync + use<> {
        let (bar, started) = (self.bar.clone(), Instant::now());
        move |Progress { unit, done, total }| {
            bar.set_length(total);
            bar.set_position(done);
            bar.set_message(unit);
            if bar.is_hidden() && started.elapsed() > BAR_DELAY {
                bar.set_draw_target(ProgressDrawTarget::stderr());
            }
        }
    }
}

impl Drop for Output<'_> {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}

#[test]
fn json_keeps_every_character_and_lets_none_reach_the_terminal() {
    let (mut printed, text) = (Vec::new(), "\x1b[2J\n\u{9b}\u{202E}订单");
    Output::new(&mut printed, true).show(&[text], |out| out.line("unused")).unwrap();
    assert_eq!(str::from_utf8(&printed), Ok("[\"\\u001b[2J\\n\\u009b\\u202e订单\"]\n"));
    assert_eq!(serde_json::from_slice::<[String; 1]>(&printed).unwrap(), [text]);
}
