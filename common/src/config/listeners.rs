//! Listeners: the names of the networks from which clients come, each with an address or a port.

use std::net::SocketAddr;

use super::syntax::{Expected, HOST_AND_PORT, Syntax};

const MAX_LISTENERS: usize = 8;
const MAX_NAME_LEN: usize = 32;

/// A value for each listener, in the order in which they were written. Names are in lower case.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Listeners<T>(pub Vec<(String, T)>);

impl<T> Default for Listeners<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Listeners<T> {
    pub fn get(&self, listener: &str) -> Option<&T> {
        self.0.iter().find(|(name, _)| name == listener).map(|(_, value)| value)
    }

    pub fn first(&self) -> Option<&T> {
        self.0.first().map(|(_, value)| value)
    }
}

/// `name:value,name:value`. A `;` joins them too, as it does other lists and TOML's arrays.
pub struct PerListener<S>(pub S);

/// A broker's addresses, in its config and in its registration.
pub const ADVERTISED: PerListener<Reachable> = PerListener(Reachable);

impl<T, S: Syntax<T>> Syntax<Listeners<T>> for PerListener<S> {
    fn parse(&self, text: &str) -> Result<Listeners<T>, Expected> {
        let mut all = Listeners::default();
        for entry in text.split([',', ';']).map(str::trim).filter(|entry| !entry.is_empty()) {
            let (name, value) = entry.split_once(':').unwrap_or((entry, ""));
            let value = self.0.parse(value.trim()).map_err(|expected| {
                format!("entries joined by commas, each a listener's name, a colon and {expected}")
            })?;
            let name = name.trim().to_ascii_lowercase();
            if !is_name(&name) {
                return Err(format!("names of 1 to {MAX_NAME_LEN} ASCII letters, digits, - or _"));
            }
            if all.get(&name).is_some() || all.0.len() == MAX_LISTENERS {
                return Err(format!("up to {MAX_LISTENERS} listeners, each only once"));
            }
            all.0.push((name, value));
        }
        Ok(all)
    }

    fn show(&self, all: &Listeners<T>) -> String {
        let entries = all.0.iter().map(|(name, value)| format!("{name}:{}", self.0.show(value)));
        entries.collect::<Vec<_>>().join(",")
    }
}

fn is_name(text: &str) -> bool {
    (1..=MAX_NAME_LEN).contains(&text.len())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}

/// A `host:port` that can be given to clients.
pub struct Reachable;

impl Syntax<String> for Reachable {
    fn parse(&self, text: &str) -> Result<String, Expected> {
        if text.parse::<SocketAddr>().is_ok_and(|address| address.ip().is_unspecified()) {
            return Err(
                "an address that clients can connect to, which 0.0.0.0 and :: are not".into()
            );
        }
        HOST_AND_PORT.parse(text)
    }

    fn show(&self, address: &String) -> String {
        address.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_spelling_reads_back_as_the_clean_one() {
        let clean = "internal:broker-0.svc:10911,external:[2001:db8::1]:30905";
        let loose = "INTERNAL : broker-0.svc:10911 ; External:[2001:db8::1]:30905,";
        let parsed = ADVERTISED.parse(loose).unwrap();
        assert_eq!(ADVERTISED.show(&parsed), clean);
        assert_eq!(parsed.first().unwrap(), "broker-0.svc:10911");
        assert_eq!(parsed.get("external").unwrap(), "[2001:db8::1]:30905");
        assert_eq!(ADVERTISED.parse(""), Ok(Listeners::default()));
    }

    #[test]
    fn mistakes_are_named() {
        let many = Vec::from_iter((0..=MAX_LISTENERS).map(|n| format!("l{n}:h:1"))).join(",");
        for (text, cause) in [
            ("host:10911", "a listener's name, a colon and host:port"),
            ("a://host:10911", "host:port"),
            ("a:2001:db8::1:10911", "in brackets"),
            ("a:0.0.0.0:10911", "connect to"),
            ("a:[::]:10911", "connect to"),
            ("a b:host:1", "ASCII letters"),
            (":host:1", "ASCII letters"),
            ("a:host:1,A:other:1", "only once"),
            (&many, "up to 8"),
        ] {
            let expected = ADVERTISED.parse(text).unwrap_err();
            assert!(expected.contains(cause), "{text}: {expected}");
        }
    }
}
