//! The patterns of white lists.

use std::{net::IpAddr, ops::RangeInclusive};

use ipnet::IpNet;

pub const EXPECTED: &str = "expected addresses such as 10.0.0.1, 10.0.0.{1,2}, 10.0.0.1-9, \
                            10.0.*.* or 10.0.0.0/8, joined by commas";

#[derive(Debug, Default)]
pub struct Addresses(Vec<RangeInclusive<IpAddr>>);

impl Addresses {
    /// `None` if the pattern is malformed.
    pub fn add(&mut self, pattern: &str) -> Option<()> {
        let (prefix, list) = match pattern.trim().split_once('{') {
            Some((prefix, set)) => (prefix, set.strip_suffix('}')?),
            None => ("", pattern),
        };
        for item in list.split(',').map(str::trim).filter(|item| !item.is_empty()) {
            if item.split(['.', ':']).all(|part| part == "*") && prefix.is_empty() {
                self.0.push(IpAddr::from([0_u8; 4])..=IpAddr::from([u8::MAX; 16]));
            } else {
                self.0.push(range(&format!("{prefix}{item}"))?);
            }
        }
        Some(())
    }

    pub fn contains(&self, address: IpAddr) -> bool {
        self.0.iter().any(|range| range.contains(&address.to_canonical()))
    }
}

/// As in RocketMQ, the first part that is wild or a range decides, and later ones are ignored. So it
/// must not be the very first, or `*.0.0.9` would admit everyone.
fn range(text: &str) -> Option<RangeInclusive<IpAddr>> {
    if let Ok(network) = text.parse::<IpNet>() {
        return Some(network.network()..=network.broadcast());
    }
    let (separator, count, max) =
        if text.contains(':') { (":", 8, "ffff") } else { (".", 4, "255") };
    let parts: Vec<_> = text.split(separator).collect();
    let Some(open) = parts.iter().position(|part| *part == "*" || part.contains('-')) else {
        return text.parse().ok().map(|address: IpAddr| address.to_canonical()).map(|it| it..=it);
    };
    let is_part = |part: &&str| {
        !part.is_empty() && part.chars().all(|c| c.is_ascii_hexdigit() || "*-".contains(c))
    };
    let (low, high) = parts[open].split_once('-').unwrap_or(("0", max));
    let len = if text.contains("::") { parts.len() } else { parts.len().max(count) };
    let bound = |own, rest| {
        let mut parts = [&parts[..open], &[own]].concat();
        parts.resize(len, rest);
        parts.join(separator).parse::<IpAddr>().ok()
    };
    let range = bound(low, "0")?..=bound(high, max)?;
    (open > 0 && parts[open..].iter().all(is_part) && !range.is_empty()).then_some(range)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_pattern_takes_its_addresses_and_no_others() {
        for (pattern, inside, outside) in [
            (" ", "", "0.0.0.0 ::"),
            ("*", "0.0.0.0 9.9.9.9 ::1", ""),
            ("*.*.*.*", "9.9.9.9 ::1", ""),
            ("1.2.3.4", "1.2.3.4 ::ffff:1.2.3.4", "1.2.3.40 ::102:304"),
            ("1.2.3.4, 1.2.3.6", "1.2.3.4 1.2.3.6", "1.2.3.5"),
            ("1.2.3.{4, 6}", "1.2.3.4 1.2.3.6", "1.2.3.5 1.2.3.46"),
            ("1.2.3.4-10", "1.2.3.4 1.2.3.10", "1.2.3.3 1.2.3.11 1.2.4.5"),
            ("1.2.*.*", "1.2.0.0 1.2.255.255", "1.3.0.0 1.20.0.0"),
            ("1.2.3-4.7", "1.2.3.0 1.2.4.255", "1.2.5.7"),
            ("1.*", "1.255.0.9", "2.0.0.0"),
            ("10.1.0.0/16", "10.1.0.0 10.1.255.255", "10.2.0.0"),
            ("fd00::1:{a,B}", "fd00::1:a fd00::1:b", "fd00::1:c"),
            ("fd00::1:9-1f", "fd00::1:a fd00::1:1f", "fd00::1:20"),
            ("fd00::5:*:*", "fd00::5:ffff:1", "fd00::6:0:0"),
            ("fd00:1:*", "fd00:1:ffff::1", "fd00:2::"),
            ("fd00::/8", "fdff::1", "fe00:: 10.0.0.1"),
        ] {
            let mut addresses = Addresses::default();
            addresses.add(pattern).expect(pattern);
            for (list, expected) in [(inside, true), (outside, false)] {
                for address in list.split_whitespace() {
                    let found = addresses.contains(address.parse().unwrap());
                    assert_eq!(found, expected, "{pattern} and {address}");
                }
            }
        }
    }

    #[test]
    fn a_malformed_pattern_is_refused() {
        let patterns = "host 1.2.3 1.2.3.256 1.2.3.9-4 1.2.3.4- 1.2.3.{4 1.2.3.4/33 1.2.*.x \
                        1.2.3.4.* 1.2.3.1* fd00:*:: *.0.0.9 1-9.*";
        for pattern in patterns.split(' ') {
            assert_eq!(Addresses::default().add(pattern), None, "{pattern}");
        }
    }
}
