//! `consumerStatus`.

use std::{collections::BTreeSet, fs, io, path::Path};

use apogee_common::{GroupName, Timestamp};
use apogee_remoting::protocol::running::Figures;
use serde_json::Value;

use super::{
    Error,
    output::Output,
    text::{NONE, Text, pairs, plain, row, version_name},
};
use crate::operations::{Admin, MemberStatus};

const MAX_FILE_NAME_LEN: usize = 200;

#[derive(Debug, clap::Args)]
pub struct Status {
    /// The group
    #[arg(short = 'g', long = "consumerGroup")]
    group: GroupName,
    /// Print this member's report, instead of writing a file for each
    #[arg(short = 'i', long = "clientId")]
    client_id: Option<String>,
    /// Ask only through this broker, as host:port
    #[arg(short = 'b', long = "brokerAddr")]
    address: Option<String>,
    /// Include the stacks of its threads
    #[arg(short = 's', long)]
    jstack: bool,
}

impl Status {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        let (address, only) = (self.address.as_deref(), self.client_id.as_deref());
        let members = admin.member_statuses(&self.group, address, only, self.jstack).await?;
        out.report(members, |out, members| match only {
            Some(_) => members.iter().try_for_each(|member| print_report(member, out)),
            None => print_overview(members, out),
        })
    }
}

fn print_overview(members: &[MemberStatus], out: &mut Text<'_>) -> io::Result<()> {
    let (folder, mut rows) = (Timestamp::now().to_string(), Vec::new());
    for (member, number) in members.iter().zip(1..) {
        let path = Path::new(&folder).join(file_name(&member.client_id, number));
        let mut report = Vec::new();
        print_report(member, &mut Text(&mut report))?;
        let written = fs::create_dir_all(&folder).and_then(|()| fs::write(&path, report));
        written.map_err(|cause| {
            io::Error::new(cause.kind(), format!("{}: {cause}", path.display()))
        })?;
        rows.push(row![number, member.client_id, version_name(member.version), path.display()]);
    }
    out.table(&["Index", "ClientId", "Version", "ConsumerRunningInfoFile"], rows)?;
    let Some(first) = members.first() else { return Ok(()) };
    out.line("")?;
    if members.iter().any(|member| member.subscribed() != first.subscribed()) {
        return out.line("WARN: Different subscription in the same group of consumer!!!");
    }
    // Members that broadcast, or pull by hand, may well share queues.
    let shared =
        members.iter().filter(|it| it.divides_queues).flat_map(|member| member.pulled.keys());
    let is_divided = shared.clone().count() == BTreeSet::from_iter(shared).len();
    out.lines(["Same subscription in the same group of consumer", ""])?;
    out.line(if is_divided { "Rebalance OK" } else { "Rebalance Failed" })?;
    members.iter().try_for_each(|it| {
        out.lines(it.troubles.iter().map(|trouble| format!("{} {trouble}", it.client_id)))
    })
}

/// A client chooses its id, so that is no safe name for a file.
fn file_name(client_id: &str, number: u32) -> String {
    let is_safe = |c: char| c.is_ascii_alphanumeric() || "@#.:_-".contains(c);
    let name = client_id.chars().map(|c| if is_safe(c) { c } else { '_' });
    let name: String = name.take(MAX_FILE_NAME_LEN).collect();
    if name == client_id && !name.trim_matches('.').is_empty() {
        name
    } else {
        format!("{name}+{number}")
    }
}

fn print_report(member: &MemberStatus, out: &mut Text<'_>) -> io::Result<()> {
    const QUEUE: [&str; 3] = ["Topic", "Broker Name", "QID"];
    let listed = |all: &Figures| {
        Vec::from_iter(all.iter().map(|(key, it)| format!("{key:<40}: {}", plain(it))))
    };
    let figure = |figures: &Figures, key: &str| figures.get(key).map_or(NONE.into(), plain);
    out.line("#Consumer Properties#")?;
    out.lines(listed(&member.properties))?;

    out.lines(["", "#Consumer Subscription#"])?;
    out.lines(member.subscriptions.iter().zip(1..).map(|(it, number)| {
        format!(
            "{number:03} Topic: {:<40} ClassFilter: false    SubExpression: {}",
            it.topic, it.expression
        )
    }))?;

    let pulled = || {
        member.pulled.iter().map(|(at, state)| (row![at.topic, at.broker_name, at.queue], state))
    };
    out.lines(["", "#Consumer Offset#"])?;
    let rows = pulled().map(|(at, state)| [at, row![figure(state, "commitOffset")]].concat());
    out.table(&[&QUEUE[..], &["Consumer Offset"]].concat(), rows)?;

    let details = [&QUEUE[..], &["ProcessQueueInfo"]].concat();
    out.lines(["", "#Consumer MQ Detail#"])?;
    out.table(
        &details,
        pulled().map(|(at, it)| [at, row![format!("ProcessQueueInfo [{}]", pairs(it))]].concat()),
    )?;

    out.lines(["", "#Consumer Pop Detail#"])?;
    out.table(
        &details,
        member.popped.iter().cloned().map(|mut state| {
            let at = ["topic", "brokerName", "queueId"]
                .map(|key| plain(&state.remove(key).unwrap_or_default()));
            [at.into(), row![format!("PopProcessQueueInfo [{}]", pairs(&state))]].concat()
        }),
    )?;

    out.lines(["", "#Consumer RT&TPS#"])?;
    let titles = [
        "Topic",
        "Pull RT",
        "Pull TPS",
        "Consume RT",
        "ConsumeOK TPS",
        "ConsumeFailed TPS",
        "ConsumeFailedMsgsInHour",
    ];
    out.table(
        &titles,
        member.rates.iter().map(|(topic, figures)| {
            let rates = ["pullRT", "pullTPS", "consumeRT", "consumeOKTPS", "consumeFailedTPS"];
            let rates = rates.map(|key| {
                figures
                    .get(key)
                    .and_then(Value::as_f64)
                    .map_or(NONE.into(), |it| format!("{it:.2}"))
            });
            [row![topic], rates.into(), row![figure(figures, "consumeFailedMsgs")]].concat()
        }),
    )?;

    out.lines(["", "#User Consume Info#"])?;
    out.lines(listed(&member.user_info))?;
    member.threads.iter().try_for_each(|threads| {
        out.lines(["", "#Consumer jstack#"])?;
        out.lines(threads.replace('\t', "    ").lines())
    })
}

#[test]
fn a_client_id_names_no_file_outside_the_folder() {
    let names = ["10.0.0.1@42#7", "../../.profile", "..", "/x", ""].map(|id| file_name(id, 1));
    assert_eq!(names, ["10.0.0.1@42#7", ".._.._.profile+1", "..+1", "_x+1", "+1"]);
    assert_eq!(file_name(&"x".repeat(1024), 1).len(), MAX_FILE_NAME_LEN + 2);
}
