//! How each kind of value is spelt, and which values are allowed.

use std::fmt::Display;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use crate::Permission;

/// What a refused value should have been; it follows the word "expected".
pub type Expected = String;

/// Reads a `T` from trimmed text, and writes it so that it reads back the same.
pub trait Syntax<T> {
    fn parse(&self, text: &str) -> Result<T, Expected>;
    fn show(&self, value: &T) -> String;
}

/// `true` or `false`, in any letter case.
pub const FLAG: Choice<bool> = Choice(&[("true", true), ("false", false)]);

/// One of a few words, in any letter case.
pub struct Choice<T: 'static>(pub &'static [(&'static str, T)]);

impl<T: Copy + PartialEq> Syntax<T> for Choice<T> {
    fn parse(&self, text: &str) -> Result<T, Expected> {
        let chosen = self.0.iter().find(|(word, _)| word.eq_ignore_ascii_case(text));
        let words = || self.0.iter().map(|&(word, _)| word).collect::<Vec<_>>().join(" or ");
        chosen.map(|&(_, value)| value).ok_or_else(words)
    }

    fn show(&self, value: &T) -> String {
        self.0.iter().filter(|(_, choice)| choice == value).map(|&(word, _)| word).collect()
    }
}

/// A decimal integer within a range.
pub struct Number<T>(pub RangeInclusive<T>);

impl<T: FromStr + Display + PartialOrd> Syntax<T> for Number<T> {
    fn parse(&self, text: &str) -> Result<T, Expected> {
        within(&self.0, text, "a whole number")
    }

    fn show(&self, value: &T) -> String {
        value.to_string()
    }
}

fn within<T>(range: &RangeInclusive<T>, text: &str, what: &str) -> Result<T, Expected>
where
    T: FromStr + Display + PartialOrd,
{
    let number = text.parse().ok().filter(|number| range.contains(number));
    number.ok_or_else(|| format!("{what} from {} to {}", range.start(), range.end()))
}

macro_rules! duration_in {
    ($name:ident, $units:literal, $unit_millis:literal) => {
        #[doc = concat!("A duration in whole ", $units, ", within a range.")]
        pub struct $name(pub RangeInclusive<u32>);

        impl Syntax<Duration> for $name {
            fn parse(&self, text: &str) -> Result<Duration, Expected> {
                let count = within(&self.0, text, concat!("a whole number of ", $units))?;
                Ok(Duration::from_millis($unit_millis) * count)
            }

            fn show(&self, value: &Duration) -> String {
                (value.as_millis() / Duration::from_millis($unit_millis).as_millis()).to_string()
            }
        }
    };
}

duration_in!(Millis, "milliseconds", 1);
duration_in!(Seconds, "seconds", 1000);
duration_in!(Hours, "hours", 3_600_000);

/// Text that passes a test.
pub struct Text {
    accepts: fn(&str) -> bool,
    expected: &'static str,
}

/// The name of a cluster, broker or the like. RocketMQ's wire formats separate names by spaces.
pub const NAME: Text = Text {
    accepts: |text| {
        (1..=127).contains(&text.len()) && !text.contains(|c: char| c.is_whitespace() || c == '#')
    },
    expected: "a name of 1 to 127 bytes without spaces or #",
};

/// An IP address or a host name, which is not resolved here.
pub const HOST: Text = Text {
    accepts: |text| Ip.parse(text).is_ok() || is_host_name(text),
    expected: "an IP address or a host name, without a port",
};

/// `host:port`, with an IPv6 address in brackets.
pub const HOST_AND_PORT: Text = Text {
    accepts: |text| {
        text.rsplit_once(':').is_some_and(|(host, port)| {
            let is_ip = host.parse::<Ipv4Addr>().is_ok() || text.parse::<SocketAddr>().is_ok();
            (is_ip || is_host_name(host)) && port.parse::<u16>().is_ok_and(|port| port != 0)
        })
    },
    expected: "host:port (an IPv6 address in brackets)",
};

/// A last label of digits alone marks a mistyped IP address.
fn is_host_name(text: &str) -> bool {
    let in_label = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
    let mut labels = text.strip_suffix('.').unwrap_or(text).split('.');
    text.len() <= 253
        && labels.clone().all(|label| !label.is_empty() && label.chars().all(in_label))
        && labels.next_back().is_some_and(|last| last.contains(|c: char| !c.is_ascii_digit()))
}

impl Syntax<String> for Text {
    fn parse(&self, text: &str) -> Result<String, Expected> {
        if (self.accepts)(text) { Ok(text.to_owned()) } else { Err(self.expected.into()) }
    }

    fn show(&self, value: &String) -> String {
        value.clone()
    }
}

/// An IPv4 address, or an IPv6 address with or without brackets.
pub struct Ip;

impl Syntax<IpAddr> for Ip {
    fn parse(&self, text: &str) -> Result<IpAddr, Expected> {
        let bracketed = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
        let parsed = bracketed.map_or(text.parse(), |inner| inner.parse().map(IpAddr::V6));
        parsed.map_err(|_| "an IP address".into())
    }

    fn show(&self, value: &IpAddr) -> String {
        value.to_string()
    }
}

/// A file or folder. Shell notation is refused: taken literally, it puts data where nobody looks.
pub struct FilePath;

impl Syntax<PathBuf> for FilePath {
    fn parse(&self, text: &str) -> Result<PathBuf, Expected> {
        if text.is_empty() || text.starts_with(['~', '$']) || text.contains("${") {
            return Err("a path written in full; ~ and variables are not expanded".into());
        }
        Ok(text.into())
    }

    fn show(&self, value: &PathBuf) -> String {
        value.display().to_string()
    }
}

/// A value that may be left empty.
pub struct Optional<S>(pub S);

impl<T, S: Syntax<T>> Syntax<Option<T>> for Optional<S> {
    fn parse(&self, text: &str) -> Result<Option<T>, Expected> {
        (!text.is_empty()).then(|| self.0.parse(text)).transpose()
    }

    fn show(&self, value: &Option<T>) -> String {
        value.as_ref().map(|value| self.0.show(value)).unwrap_or_default()
    }
}

/// Any number of values joined by `;`.
pub struct List<S>(pub S);

impl<T, S: Syntax<T>> Syntax<Vec<T>> for List<S> {
    fn parse(&self, text: &str) -> Result<Vec<T>, Expected> {
        let items = text.split(';').map(str::trim).filter(|item| !item.is_empty());
        let items: Result<_, _> = items.map(|item| self.0.parse(item)).collect();
        items.map_err(|expected| format!("{expected}, or several joined by ;"))
    }

    fn show(&self, values: &Vec<T>) -> String {
        values.iter().map(|value| self.0.show(value)).collect::<Vec<_>>().join(";")
    }
}

/// RocketMQ's `messageDelayLevel`: `1s 5m 2h 1d`.
pub struct DelayLevels;

impl DelayLevels {
    const UNITS: [(char, u64); 4] = [('d', 86_400), ('h', 3600), ('m', 60), ('s', 1)];
}

impl Syntax<Vec<Duration>> for DelayLevels {
    fn parse(&self, text: &str) -> Result<Vec<Duration>, Expected> {
        let level = |level: &str| {
            Self::UNITS.iter().find_map(|&(unit, seconds)| {
                let count = level.strip_suffix([unit, unit.to_ascii_uppercase()])?;
                Some(Duration::from_secs(u64::from(count.parse::<u32>().ok()?) * seconds))
            })
        };
        let levels: Option<Vec<_>> = text.split_whitespace().map(level).collect();
        levels.filter(|all| !all.is_empty()).ok_or("delays such as 1s 5m 2h 1d".into())
    }

    fn show(&self, levels: &Vec<Duration>) -> String {
        let show = |total: u64| {
            let fits =
                |(_, seconds): &(_, u64)| total >= *seconds && total.is_multiple_of(*seconds);
            let (unit, seconds) = Self::UNITS.into_iter().find(fits).unwrap_or(('s', 1));
            format!("{}{unit}", total / seconds)
        };
        levels.iter().map(|level| show(level.as_secs())).collect::<Vec<_>>().join(" ")
    }
}

/// An hour of the day, shown with two digits as in RocketMQ's `deleteWhen=04`.
pub struct HourOfDay;

impl Syntax<u8> for HourOfDay {
    fn parse(&self, text: &str) -> Result<u8, Expected> {
        within(&(0..=23), text, "an hour")
    }

    fn show(&self, hour: &u8) -> String {
        format!("{hour:02}")
    }
}

/// The sum of 4 for read, 2 for write and 1 for inherit.
pub struct PermissionBits;

impl Syntax<Permission> for PermissionBits {
    fn parse(&self, text: &str) -> Result<Permission, Expected> {
        let what = "a sum of 4 (read), 2 (write) and 1 (inherit),";
        within(&(0..=Permission::ALL.0), text, what).map(Permission)
    }

    fn show(&self, permission: &Permission) -> String {
        permission.to_string()
    }
}
