//! The id that names a record by where it is: the broker's address and a log offset, in hex.

use std::{
    fmt,
    net::{IpAddr, SocketAddr},
    str::FromStr,
};

use crate::LogOffset;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct MessageId {
    pub broker: SocketAddr,
    pub offset: LogOffset,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("an offset message id is 32 or 56 hex digits: an address, a port and a log offset")]
pub struct MessageIdError;

impl MessageId {
    /// Appends the id in upper-case hex. Every send is answered with one, hence no `fmt`.
    pub fn write(&self, out: &mut Vec<u8>) {
        fn hex<const N: usize>(bytes: [u8; N], out: &mut Vec<u8>) {
            let digit = |nibble: u8| b"0123456789ABCDEF"[usize::from(nibble & 15)];
            out.extend_from_slice(bytes.map(|b| [digit(b >> 4), digit(b)]).as_flattened());
        }
        match self.broker.ip() {
            IpAddr::V4(ip) => hex(ip.octets(), out),
            IpAddr::V6(ip) => hex(ip.octets(), out),
        }
        hex(u32::from(self.broker.port()).to_be_bytes(), out);
        hex(self.offset.0.to_be_bytes(), out);
    }
}

impl fmt::Display for MessageId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut hex = Vec::new();
        self.write(&mut hex);
        f.pad(&String::from_utf8_lossy(&hex))
    }
}

impl FromStr for MessageId {
    type Err = MessageIdError;

    fn from_str(id: &str) -> Result<Self, MessageIdError> {
        if !matches!(id.len(), 32 | 56) || !id.bytes().all(|b| b.is_ascii_hexdigit()) {
            return Err(MessageIdError);
        }
        let number = |hex| u128::from_str_radix(hex, 16).map_err(|_| MessageIdError);
        let (ip, rest) = id.split_at(id.len() - 24);
        let ip = match ip.len() {
            8 => IpAddr::from((number(ip)? as u32).to_be_bytes()),
            _ => IpAddr::from(number(ip)?.to_be_bytes()),
        };
        let port = u16::try_from(number(&rest[..8])?).map_err(|_| MessageIdError)?;
        let offset = LogOffset(number(&rest[8..])? as u64);
        Ok(Self { broker: SocketAddr::new(ip, port), offset })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_round_trip_for_both_address_families() {
        let id =
            |broker: &str| MessageId { broker: broker.parse().unwrap(), offset: LogOffset(255) };
        assert_eq!(id("127.0.0.1:10911").to_string(), "7F00000100002A9F00000000000000FF");
        for id in [id("127.0.0.1:10911"), id("[::1]:1")] {
            assert_eq!(id.to_string().parse(), Ok(id));
        }
        assert_eq!("+F00000100002A9F00000000000000FF".parse::<MessageId>(), Err(MessageIdError));
    }
}
