//! Writing records.

use std::net::{IpAddr, SocketAddr};

use super::{MAGIC, MAGIC_LONG_TOPIC, MAX_SHORT_TOPIC, SEAL_LEN, Seal, crc, sys_flag};
use crate::{LogOffset, QueueId, QueueOffset, Timestamp};

/// What the sender decides about a record.
#[derive(Debug, Clone, Copy)]
pub struct Draft<'a> {
    pub topic: &'a str,
    pub queue: QueueId,
    pub flag: i32,
    pub sys_flag: i32,
    pub born_at: Timestamp,
    pub born_host: SocketAddr,
    pub reconsume_times: i32,
    pub prepared_offset: LogOffset,
    pub body: &'a [u8],
    /// Whole pairs, of at most [`MAX_PROPERTIES_LEN`](super::MAX_PROPERTIES_LEN) bytes.
    pub properties: &'a [u8],
}

/// What the store decides about a record.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Placement {
    pub log_offset: LogOffset,
    pub queue_offset: QueueOffset,
    pub stored_at: Timestamp,
    pub store_host: SocketAddr,
}

impl<'a> Draft<'a> {
    /// A record with nothing but a body, made on `host`.
    pub fn new(topic: &'a str, queue: QueueId, body: &'a [u8], host: SocketAddr) -> Self {
        Self {
            topic,
            queue,
            flag: 0,
            sys_flag: 0,
            born_at: Timestamp(0),
            born_host: host,
            reconsume_times: 0,
            prepared_offset: LogOffset(0),
            body,
            properties: &[],
        }
    }

    #[inline]
    pub fn size(&self, store_host: SocketAddr) -> usize {
        const FIXED: usize = 91;
        const IPV6_EXTRA: usize = 12;
        let ipv6_hosts = usize::from(self.born_host.is_ipv6()) + usize::from(store_host.is_ipv6());
        FIXED
            + ipv6_hosts * IPV6_EXTRA
            + usize::from(self.topic.len() > MAX_SHORT_TOPIC)
            + self.body.len()
            + self.topic.len()
            + self.properties.len()
            + SEAL_LEN
    }

    /// Appends the record, [`size`](Self::size) bytes, to `out`.
    pub fn write(&self, at: &Placement, out: &mut Vec<u8>) {
        let (start, size) = (out.len(), self.size(at.store_host));
        let long_topic = self.topic.len() > MAX_SHORT_TOPIC;
        let mut flags = self.sys_flag & !(sys_flag::BORN_IPV6 | sys_flag::STORE_IPV6);
        flags |= if self.born_host.is_ipv6() { sys_flag::BORN_IPV6 } else { 0 };
        flags |= if at.store_host.is_ipv6() { sys_flag::STORE_IPV6 } else { 0 };

        out.reserve(size);
        out.extend((size as u32).to_be_bytes());
        out.extend(if long_topic { MAGIC_LONG_TOPIC } else { MAGIC }.to_be_bytes());
        out.extend(crc(self.body).to_be_bytes());
        out.extend(self.queue.0.to_be_bytes());
        out.extend(self.flag.to_be_bytes());
        out.extend(at.queue_offset.0.to_be_bytes());
        out.extend(at.log_offset.0.to_be_bytes());
        out.extend(flags.to_be_bytes());
        out.extend(self.born_at.0.to_be_bytes());
        host(out, self.born_host);
        out.extend(at.stored_at.0.to_be_bytes());
        host(out, at.store_host);
        out.extend(self.reconsume_times.to_be_bytes());
        out.extend(self.prepared_offset.0.to_be_bytes());
        out.extend((self.body.len() as u32).to_be_bytes());
        out.extend_from_slice(self.body);
        if long_topic {
            out.push((self.topic.len() >> 8) as u8);
        }
        out.push(self.topic.len() as u8);
        out.extend_from_slice(self.topic.as_bytes());
        out.extend(((self.properties.len() + SEAL_LEN) as u16).to_be_bytes());
        out.extend_from_slice(self.properties);
        for piece in Seal::of(&out[start..]).pieces() {
            out.extend_from_slice(piece);
        }
    }
}

#[inline]
fn host(out: &mut Vec<u8>, host: SocketAddr) {
    match host.ip() {
        IpAddr::V4(ip) => out.extend(ip.octets()),
        IpAddr::V6(ip) => out.extend(ip.octets()),
    }
    out.extend(u32::from(host.port()).to_be_bytes());
}
