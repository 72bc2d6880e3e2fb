//! What a broker may report. All of it may end up in the log, in every snapshot and in sums.

use apogee_common::config::syntax::{NAME, Syntax};
use apogee_remoting::{
    json,
    protocol::{roster::Report, status},
    server::Refusal,
};

pub const MAX_GROUPS: usize = 4096;
/// Those that have gone count until they are retired.
pub const MAX_LISTED_REPLICAS: usize = 128;

const MAX_REPORT_LEN: usize = 64 << 10;
const MAX_ADDRESS_LEN: usize = 260;
const MAX_RUNS: usize = 1024;
const MAX_TIMEOUT_MILLIS: u64 = 3_600_000;
/// RocketMQ's tool reads epochs as a Java `int`.
const MAX_NUMBER: u64 = i32::MAX as u64 - 1;

pub fn decode_report(body: &[u8]) -> Result<Report, Refusal> {
    let refusal = |what| {
        Refusal::new(
            status::INVALID_PARAMETER,
            format_args!("the report is refused for its {what}"),
        )
    };
    if body.len() > MAX_REPORT_LEN {
        return Err(refusal("length"));
    }
    let report: Report = json::from_slice(body)?;
    let Report { replica, wish, known, .. } = &report;
    let is_name = |name: &str| NAME.parse(name).is_ok() && !name.contains(char::is_control);
    let is_address =
        |it: &str| it.len() <= MAX_ADDRESS_LEN && it.bytes().all(|byte| byte.is_ascii_graphic());
    let checks = [
        (is_name(&report.cluster), "cluster name"),
        (is_name(&report.broker_name), "broker name"),
        (is_address(&replica.address) && !replica.address.is_empty(), "address"),
        (is_address(&replica.ha_address), "HA address"),
        (replica.id <= MAX_NUMBER, "broker id"),
        (u64::from(report.tip.epoch) <= MAX_NUMBER, "epoch"),
        (known.is_none_or(|stamp| stamp.version < 1 << 62), "roster version"),
        (report.heir_of.len() <= MAX_RUNS, "number of earlier runs"),
        (wish.as_ref().is_none_or(|it| it.members.len() <= MAX_LISTED_REPLICAS), "in-sync set"),
        ((1..=MAX_TIMEOUT_MILLIS).contains(&report.timeout_millis), "timeout"),
    ];
    checks.iter().find(|(holds, _)| !holds).map_or(Ok(report), |&(_, what)| Err(refusal(what)))
}
