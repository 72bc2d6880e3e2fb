//! Values as people spell them: `7d`, `30MiB`, `200/s`.

use std::{collections::BTreeSet, time::Duration};

use apogee_common::{
    ClusterName,
    config::syntax::{Expected, Syntax},
};
use bytesize::ByteSize;
use jiff::{Span, SpanRelativeTo};

pub const UNLIMITED: &str = "unlimited";
const NONE: &str = "none";

/// In the largest unit that loses nothing. The last unit must be 1.
fn exactly(amount: u64, units: &[(u64, &str)]) -> String {
    let fits = |(size, _): &&(u64, _)| amount.is_multiple_of(*size) && amount.max(1) >= *size;
    units
        .iter()
        .find(fits)
        .map(|(size, name)| format!("{}{name}", amount / size))
        .unwrap_or_default()
}

/// A duration, to the millisecond.
pub struct Time;

impl Syntax<Duration> for Time {
    fn parse(&self, text: &str) -> Result<Duration, Expected> {
        // A bare `M` may be meant as months or as megabytes.
        let span = text.to_ascii_lowercase().parse::<Span>().ok().filter(|_| !text.ends_with('M'));
        span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok())
            .filter(|time| !time.is_negative() && time.subsec_nanos() % 1_000_000 == 0)
            .map(|time| time.unsigned_abs())
            .ok_or_else(|| "a time in d, h, m, s or ms, such as 7d or 1h30m".into())
    }

    fn show(&self, time: &Duration) -> String {
        let units = [(86_400_000, "d"), (3_600_000, "h"), (60_000, "m"), (1000, "s"), (1, "ms")];
        if time.is_zero() { "0s".into() } else { exactly(time.as_millis() as u64, &units) }
    }
}

/// A number of bytes.
pub struct Size;

impl Syntax<u64> for Size {
    fn parse(&self, text: &str) -> Result<u64, Expected> {
        // `10m` is a time, and `10k` may be meant as messages.
        let has_unit = text.ends_with(['b', 'B']) || text.parse::<u64>().is_ok();
        let size = text.parse::<ByteSize>().ok().filter(|it| has_unit && it.0 < 1 << 60);
        size.map(|it| it.0).ok_or_else(|| "a size such as 500KB or 10GiB".into())
    }

    fn show(&self, &bytes: &u64) -> String {
        let binary = [(1 << 40, "TiB"), (1 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB")];
        let decimal = [(12, "TB"), (9, "GB"), (6, "MB"), (3, "KB"), (0, "B")];
        let mut units = [&binary[..], &decimal.map(|(n, name)| (10u64.pow(n), name))].concat();
        units.sort_by(|a, b| b.cmp(a));
        exactly(bytes, &units)
    }
}

/// A value, or the word that lifts the limit of the level above.
pub struct Limit<S>(pub S);

impl<T, S: Syntax<T>> Syntax<Option<T>> for Limit<S> {
    fn parse(&self, text: &str) -> Result<Option<T>, Expected> {
        let limit = (!text.eq_ignore_ascii_case(UNLIMITED)).then(|| self.0.parse(text));
        limit.transpose().map_err(|expected| format!("{expected}, or {UNLIMITED}"))
    }

    fn show(&self, value: &Option<T>) -> String {
        value.as_ref().map_or(UNLIMITED.into(), |value| self.0.show(value))
    }
}

/// Elsewhere 0 often means "no limit", so where it would lose or refuse everything it is an error.
pub struct Positive<S>(pub S);

impl<T: Default + PartialEq, S: Syntax<T>> Syntax<T> for Positive<S> {
    fn parse(&self, text: &str) -> Result<T, Expected> {
        Some(self.0.parse(text)?).filter(|it| *it != T::default()).ok_or("more than 0".into())
    }

    fn show(&self, value: &T) -> String {
        self.0.show(value)
    }
}

/// Up to one value of each of two kinds, joined by a comma.
fn pair<A, B>(
    text: &str,
    first: impl Fn(&str) -> Option<A>,
    second: impl Fn(&str) -> Option<B>,
) -> Option<(Option<A>, Option<B>)> {
    let (mut a, mut b) = (None, None);
    for part in text.split(',').map(str::trim) {
        let is_repeated = match first(part) {
            Some(value) => a.replace(value).is_some(),
            None => b.replace(second(part)?).is_some(),
        };
        if is_repeated {
            return None;
        }
    }
    Some((a, b))
}

fn joined(parts: [Option<String>; 2]) -> String {
    Vec::from_iter(parts.into_iter().flatten()).join(",")
}

/// Of one second. Whichever is reached first counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Rate {
    pub messages: Option<u64>,
    pub bytes: Option<u64>,
}

pub struct PerSecond;

impl Syntax<Rate> for PerSecond {
    fn parse(&self, text: &str) -> Result<Rate, Expected> {
        let text = text.to_ascii_lowercase();
        let rates = pair(
            &text,
            |it| it.strip_suffix("/s")?.trim().parse().ok().filter(|&count| count > 0),
            |it| Positive(Size).parse(it.strip_suffix("/s")?.trim()).ok(),
        );
        let expected = "a rate above 0, such as 200/s, 30MiB/s or both joined by a comma";
        rates.map(|(messages, bytes)| Rate { messages, bytes }).ok_or(expected.into())
    }

    fn show(&self, rate: &Rate) -> String {
        let bytes = rate.bytes.map(|bytes| Size.show(&bytes));
        joined([rate.messages.map(|it| it.to_string()), bytes].map(|it| Some(it? + "/s")))
    }
}

/// How much a group may leave unconsumed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Quota {
    pub bytes: Option<u64>,
    pub age: Option<Duration>,
}

pub struct SizeOrAge;

impl Syntax<Quota> for SizeOrAge {
    fn parse(&self, text: &str) -> Result<Quota, Expected> {
        let bounds =
            pair(text, |it| Positive(Size).parse(it).ok(), |it| Positive(Time).parse(it).ok());
        let expected = "a size or an age above 0, such as 10GiB, 2h or both joined by a comma";
        bounds.map(|(bytes, age)| Quota { bytes, age }).ok_or(expected.into())
    }

    fn show(&self, quota: &Quota) -> String {
        joined([quota.bytes.map(|it| Size.show(&it)), quota.age.map(|it| Time.show(&it))])
    }
}

/// Names joined by commas, or the word for none.
pub struct Clusters;

impl Syntax<BTreeSet<ClusterName>> for Clusters {
    fn parse(&self, text: &str) -> Result<BTreeSet<ClusterName>, Expected> {
        let names = text.split(',').filter(|_| !text.eq_ignore_ascii_case(NONE));
        let names: Result<_, _> = names.map(|name| name.trim().parse()).collect();
        names.map_err(|_| format!("the names of clusters joined by commas, or {NONE}"))
    }

    fn show(&self, names: &BTreeSet<ClusterName>) -> String {
        let joined = Vec::from_iter(names.iter().map(ClusterName::as_str)).join(",");
        if names.is_empty() { NONE.into() } else { joined }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check<T: PartialEq>(syntax: impl Syntax<T>, good: &[(&str, &str)], bad: &[&str]) {
        for (text, shown) in good {
            assert_eq!(syntax.parse(text).map(|it| syntax.show(&it)).as_deref(), Ok(*shown));
            assert!(syntax.parse(text) == syntax.parse(shown), "{text}");
        }
        bad.iter().for_each(|text| assert!(syntax.parse(text).is_err(), "{text}"));
    }

    #[test]
    fn values_read_back_as_they_are_shown() {
        let times = [("300ms", "300ms"), ("168h", "7d"), ("1h30m", "90m"), ("1.5S", "1500ms")];
        check(Time, &times, &["", "5", "-1s", "1y", "10M", "1us", "99999999999999999999d"]);
        let sizes = [("30MiB", "30MiB"), ("1.5 gib", "1536MiB"), ("2MB", "2MB"), ("1025", "1025B")];
        check(Size, &sizes, &["", "10m", "10k", "-1", "1.5", "1e30B", "99999999999PiB"]);
        let rates = [("200/s", "200/s"), ("30mib/S, 5/s", "5/s,30MiB/s"), ("200B/s", "200B/s")];
        check(PerSecond, &rates, &["200", "0/s", "1/m", "1/s,2/s", "1.5/s", "10k/s", "1/s,"]);
        let quotas = [("10m", "10m"), ("10MB", "10MB"), ("2h,1GiB", "1GiB,2h")];
        check(SizeOrAge, &quotas, &["10M", "0", "0s", "1h,2h"]);
        check(Clusters, &[("west, east", "east,west"), ("None", "none")], &["", "a,", "a;b"]);
        check(Limit(Positive(Time)), &[("Unlimited", "unlimited")], &["0s", "none"]);
    }
}
