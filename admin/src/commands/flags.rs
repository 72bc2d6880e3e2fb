//! Flags and kinds of value that several commands share.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
    time::Duration,
};

use apogee_common::Timestamp;
use encoding_rs::Encoding;
use jiff::{Span, SpanRelativeTo, civil::DateTime, tz::TimeZone};

use super::{Error, text::Text};
use crate::operations::{Changed, MAX_LISTED, Scope};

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

    pub fn scope_with_slaves(self) -> Scope {
        match self.scope() {
            Scope::Masters(cluster) => Scope::All(cluster),
            scope => scope,
        }
    }
}

#[derive(Debug, clap::Args)]
#[group(required = true)]
pub struct BrokerNames {
    /// The master and slaves with this broker name
    #[arg(short = 'b', long = "brokerName")]
    pub name: Option<String>,
    /// Without -b, all of this cluster
    #[arg(short = 'c', long = "clusterName")]
    pub cluster: Option<String>,
}

#[derive(Debug, clap::Args)]
pub struct Interval {
    /// Print again every so many seconds
    #[arg(short = 'i', long = "interval", value_parser = clap::value_parser!(u32).range(1..))]
    pub seconds: Option<u32>,
}

impl Interval {
    /// Prints once or, with the flag, until that fails.
    pub async fn repeat(
        &self,
        mut print: impl AsyncFnMut() -> Result<(), Error>,
    ) -> Result<(), Error> {
        loop {
            print().await?;
            let Some(seconds) = self.seconds else { return Ok(()) };
            tokio::time::sleep(Duration::from_secs(seconds.into())).await;
        }
    }
}

#[derive(Debug, clap::Args)]
pub struct Limit {
    /// List at most so many
    #[arg(id = "limit", long, value_name = "N", default_value_t = 50)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_LISTED)))]
    pub rows: u32,
}

#[derive(Debug, clap::Args)]
pub struct Setting {
    /// A key of the config file
    #[arg(short, long)]
    pub key: String,
    /// Its new value
    #[arg(short, long, allow_hyphen_values = true)]
    pub value: String,
}

impl Setting {
    pub fn print(&self, role: &str, updated: &Changed, out: &mut Text<'_>) -> io::Result<()> {
        if updated.servers.is_empty() {
            return Ok(());
        }
        out.line(format_args!("update {role} config success![{}]", updated.servers.join(", ")))?;
        out.line(format_args!("{} : {}", self.key, self.value))
    }
}

#[derive(Debug, clap::Args)]
pub struct Period {
    /// The earliest store time: milliseconds, or yyyy-MM-dd#HH:mm:ss:SSS
    #[arg(short = 'b', long = "beginTimestamp", value_parser = time)]
    pub begin: Option<Timestamp>,
    /// The latest store time
    #[arg(short = 'e', long = "endTimestamp", value_parser = time)]
    pub end: Option<Timestamp>,
}

impl Period {
    pub fn check(&self) -> Result<(), Error> {
        match self.begin.zip(self.end) {
            Some((begin, end)) if begin > end => {
                Err(Error::Usage("the earliest time is after the latest"))
            }
            _ => Ok(()),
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

pub fn read_file(path: &Path, limit: u64) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(limit + 1).read_to_end(&mut bytes));
    match read.map_err(|cause| Error::file(path, cause))? as u64 > limit {
        true => Err(Error::file(path, format_args!("it has more than {limit} bytes"))),
        false => Ok(bytes),
    }
}

/// From `host:port` joined by `;`.
pub fn addresses(list: &str) -> Vec<String> {
    list.split(';').map(str::trim).filter(|address| !address.is_empty()).map(Into::into).collect()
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

/// In milliseconds, from the likes of `90s` and `1h30m`.
pub fn duration(text: &str) -> Result<u64, &'static str> {
    let span = text.parse::<Span>().ok();
    span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok())
        .and_then(|duration| u64::try_from(duration.as_millis()).ok())
        .ok_or("expected a duration in d, h, m, s and ms, such as 90s or 1h30m")
}

/// A [`duration`] to wait.
pub fn wait(text: &str) -> Result<Duration, &'static str> {
    duration(text).map(Duration::from_millis)
}

/// The same, but not zero.
pub fn limit(text: &str) -> Result<Duration, &'static str> {
    Some(wait(text)?).filter(|limit| !limit.is_zero()).ok_or("expected more than 0")
}

pub fn charset(name: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(name.as_bytes())
        .ok_or("expected a charset, such as UTF-8 or GBK")
}

/// A [`time`], or `+` and a [`duration`] from now.
pub fn when(text: &str) -> Result<Timestamp, &'static str> {
    let parsed = match text.strip_prefix('+') {
        Some(ahead) => duration(ahead).map(|millis| Timestamp::now() + millis),
        None => time(text),
    };
    parsed.or(Err(
        "expected yyyy-MM-dd#HH:mm:ss:SSS, milliseconds since 1970, or a duration such as +90s",
    ))
}

#[test]
fn a_duration_needs_its_units() {
    let parsed = ["250ms", "90s", "+1h30m", "365d", "0s"].map(|text| duration(text).unwrap());
    assert_eq!(parsed, [250, 90_000, 5_400_000, 31_536_000_000, 0]);
    for text in ["", "90", "-5s", "5s ago", "1y", "99999999999999999999d"] {
        assert!(duration(text).is_err() && when(&format!("+{text}")).is_err(), "{text}");
    }
    let earliest = Timestamp::now() + 90_000;
    let due = when("+90s").unwrap();
    assert!((earliest..=Timestamp::now() + 90_000).contains(&due));
}

#[test]
fn a_time_reads_back_as_it_is_printed() {
    let parsed = time("2024-02-29#13:14:15:016").unwrap();
    assert_eq!(super::text::time(parsed), "2024-02-29 13:14:15,016");
    assert_eq!(time("1700000000000"), Ok(Timestamp(1_700_000_000_000)));
    assert!(["-1", "2023-02-29#00:00:00:000", "yesterday"].iter().all(|text| time(text).is_err()));
}
