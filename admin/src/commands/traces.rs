//! `queryMsgTraceById`.

use apogee_common::TopicName;

use super::{
    Error,
    flags::Period,
    output::Output,
    text::{or_none, row, time},
};
use crate::operations::{Admin, KeyQuery, TRACE_TOPIC, TraceStep};

#[derive(Debug, clap::Args)]
pub struct ById {
    /// The id that the producer gave the message
    #[arg(short = 'i', long = "msgId")]
    id: String,
    /// The topic that clients send traces to
    #[arg(short = 't', long = "traceTopic", default_value = TRACE_TOPIC)]
    topic: TopicName,
    #[command(flatten)]
    period: Period,
    /// Read at most so many batches of traces
    #[arg(short = 'c', long = "maxNum", default_value_t = 64, value_parser = clap::value_parser!(u16).range(1..))]
    count: u16,
}

impl ById {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        self.period.check()?;
        let query = KeyQuery {
            topic: self.topic,
            cluster: None,
            key: self.id,
            unique: false,
            from_time: self.period.begin,
            to_time: self.period.end,
            max_messages: self.count,
        };
        out.report(admin.trace(&query).await?, |out, steps| {
            steps.chunk_by(|a, b| (a.is_send, &a.group) == (b.is_send, &b.group)).try_for_each(
                |steps| {
                    let (group, time) = match steps[0].is_send {
                        true => ("ProducerGroup", "SendTime"),
                        false => ("ConsumerGroup", "ConsumerTime"),
                    };
                    out.table(
                        &["Type", group, "ClientHost", time, "CostTimes", "Status"],
                        steps.iter().map(cells),
                    )?;
                    out.line("")
                },
            )
        })
    }
}

fn cells(step: &TraceStep) -> Vec<String> {
    let time = time(step.timestamp);
    row![
        if step.is_send { "Pub" } else { "Sub" },
        or_none(&step.group),
        step.client_host,
        time.split(',').next().unwrap_or_default(),
        format_args!("{}ms", step.millis),
        if step.success { "success" } else { "failed" },
    ]
}
