//! Flags and kinds of value that several commands share.

use apogee_common::Timestamp;
use jiff::{civil::DateTime, tz::TimeZone};

use crate::operations::Scope;

#[derive(Debug, clap::Args)]
#[group(required = true, multiple = false)]
pub struct Brokers {
    /// One broker, as host:port
    #[arg(short = 'b', long = "brokerAddr")]
    address: Option<String>,
    /// Every master of this cluster
    #[arg(short = 'c', long = "clusterName")]
    cluster: Option<String>,
}

impl Brokers {
    pub fn scope(self) -> Scope {
        match self.address {
            Some(address) => Scope::Address(address),
            None => Scope::Masters(self.cluster.unwrap_or_default()),
        }
    }
}

/// A flag that takes `true` or `false`, as RocketMQ's do. To clap a plain `bool` takes no value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Switch(pub bool);

impl std::str::FromStr for Switch {
    type Err = std::str::ParseBoolError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.to_ascii_lowercase().parse().map(Self)
    }
}

/// Milliseconds since 1970, or local time in RocketMQ's notation.
pub fn time(text: &str) -> Result<Timestamp, &'static str> {
    let local = || {
        let (seconds, millis) = text.rsplit_once(':').filter(|(_, millis)| millis.len() == 3)?;
        let time =
            DateTime::strptime("%Y-%m-%d#%H:%M:%S%.f", format!("{seconds}.{millis}")).ok()?;
        Some(time.to_zoned_datetime(TimeZone::system()).ok()?.timestamp().as_millisecond())
    };
    let millis =
        text.parse::<i64>().ok().or_else(local).and_then(|millis| u64::try_from(millis).ok());
    // One short of the limit, so that the end of a range can be made exclusive.
    let millis = millis.map(|millis| millis.min(i64::MAX.unsigned_abs() - 1));
    millis.map(Timestamp).ok_or("expected milliseconds since 1970, or yyyy-MM-dd#HH:mm:ss:SSS")
}

#[test]
fn a_time_reads_back_as_it_is_printed() {
    let parsed = time("2024-02-29#13:14:15:016").unwrap();
    assert_eq!(super::output::local_time(parsed.0.cast_signed()), "2024-02-29 13:14:15,016");
    assert_eq!(time("1700000000000"), Ok(Timestamp(1_700_000_000_000)));
    assert!(["-1", "2023-02-29#00:00:00:000", "yesterday"].iter().all(|text| time(text).is_err()));
}
