//! Command lines as RocketMQ's `mqadmin` takes them.

use std::ffi::OsString;

use clap::Parser;

/// Reads a [`Command`](super::Command), or more. Like RocketMQ's `mqadmin`, it takes its name in any letter case.
pub fn parse<P: Parser>(args: impl IntoIterator<Item: Into<OsString>>) -> Result<P, clap::Error> {
    let mut args: Vec<OsString> = args.into_iter().map(Into::into).collect();
    let all = P::command();
    if let Some(given) = args.get_mut(1)
        && let Some(known) =
            all.get_subcommands().find(|c| given.eq_ignore_ascii_case(c.get_name()))
    {
        *given = known.get_name().into();
        if matches!(known.get_name(), "electMaster" | "cleanBrokerMetadata") {
            args.iter_mut().for_each(spell_out_broker_name);
        }
    }
    P::try_parse_from(args)
}

/// clap has no short flags of two letters, and would read RocketMQ's `-bn` as `-b n`.
fn spell_out_broker_name(arg: &mut OsString) {
    let rest = arg.to_str().and_then(|arg| arg.strip_prefix("-bn"));
    if let Some(rest) = rest.filter(|rest| rest.is_empty() || rest.starts_with('=')) {
        *arg = format!("--brokerName{rest}").into();
    }
}
