//! Reading records from bytes that may be damaged.

use std::net::{IpAddr, SocketAddr};

use super::{Draft, MAGIC, MAGIC_LONG_TOPIC, Placement, Reader, SEAL_LEN, Seal, crc, sys_flag};
use crate::{
    LogOffset, MessageId, QueueId, QueueOffset, Timestamp,
    properties::{Properties, RECORD_CRC},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum RecordError {
    #[error("no record starts here")]
    Magic,
    #[error("the lengths in the record do not add up")]
    Layout,
    #[error("the checksum does not match")]
    Checksum,
}

/// One record, borrowed from its bytes.
#[derive(Debug, Clone, Copy)]
pub struct Record<'a> {
    /// The whole record.
    pub bytes: &'a [u8],
    pub body_crc: u32,
    pub queue: QueueId,
    pub flag: i32,
    pub queue_offset: QueueOffset,
    pub log_offset: LogOffset,
    pub sys_flag: i32,
    pub born_at: Timestamp,
    pub born_host: SocketAddr,
    pub stored_at: Timestamp,
    pub store_host: SocketAddr,
    pub reconsume_times: i32,
    pub prepared_offset: LogOffset,
    pub body: &'a [u8],
    pub topic: &'a str,
    pub properties: Properties<'a>,
}

impl<'a> Record<'a> {
    /// The size that a record starting with these bytes claims to have.
    #[inline]
    pub fn claimed_size(bytes: &[u8]) -> Result<usize, RecordError> {
        let mut head = Reader(bytes);
        match (head.u32()?, head.u32()?) {
            (size, MAGIC | MAGIC_LONG_TOPIC) => Ok(size as usize),
            _ => Err(RecordError::Magic),
        }
    }

    /// Reads the record at the start of `bytes`. Checksums are left to [`verify`].
    #[inline]
    pub fn parse(bytes: &'a [u8]) -> Result<Self, RecordError> {
        let bytes = Reader(bytes).bytes(Self::claimed_size(bytes)?)?;
        let mut fields = Reader(bytes);
        let (_size, magic) = (fields.u32()?, fields.u32()?);
        let (body_crc, queue, flag) = (fields.u32()?, fields.u32()?, fields.i32()?);
        let (queue_offset, log_offset, sys_flag) = (fields.u64()?, fields.u64()?, fields.i32()?);
        let record = Self {
            bytes,
            body_crc,
            queue: QueueId(queue),
            flag,
            queue_offset: QueueOffset(queue_offset),
            log_offset: LogOffset(log_offset),
            sys_flag,
            born_at: Timestamp(fields.u64()?),
            born_host: host(&mut fields, sys_flag & sys_flag::BORN_IPV6 != 0)?,
            stored_at: Timestamp(fields.u64()?),
            store_host: host(&mut fields, sys_flag & sys_flag::STORE_IPV6 != 0)?,
            reconsume_times: fields.i32()?,
            prepared_offset: LogOffset(fields.u64()?),
            body: fields.sized::<4>()?,
            topic: {
                let name = if magic == MAGIC { fields.sized::<1>() } else { fields.sized::<2>() };
                str::from_utf8(name?).map_err(|_| RecordError::Layout)?
            },
            properties: Properties(fields.sized::<2>()?),
        };
        if fields.0.is_empty() { Ok(record) } else { Err(RecordError::Layout) }
    }

    /// The check that clients make. It also fits RocketMQ's records, which have no other.
    pub fn verify_body(&self) -> Result<(), RecordError> {
        if crc(self.body) == self.body_crc { Ok(()) } else { Err(RecordError::Checksum) }
    }

    pub fn id(&self) -> MessageId {
        MessageId { broker: self.store_host, offset: self.log_offset }
    }

    /// What a copy of this record starts from. It has no properties yet.
    pub fn draft(&self) -> Draft<'a> {
        Draft {
            flag: self.flag,
            sys_flag: self.sys_flag,
            born_at: self.born_at,
            reconsume_times: self.reconsume_times,
            prepared_offset: self.prepared_offset,
            ..Draft::new(self.topic, self.queue, self.body, self.born_host)
        }
    }

    pub fn placement(&self) -> Placement {
        let Self { log_offset, queue_offset, stored_at, store_host, .. } = *self;
        Placement { log_offset, queue_offset, stored_at, store_host }
    }

    /// Where the next record starts.
    pub fn end(&self) -> LogOffset {
        self.log_offset + self.bytes.len() as u64
    }
}

#[inline]
fn host(fields: &mut Reader<'_>, ipv6: bool) -> Result<SocketAddr, RecordError> {
    let ip =
        if ipv6 { IpAddr::from(fields.array::<16>()?) } else { IpAddr::from(fields.array::<4>()?) };
    Ok(SocketAddr::new(ip, fields.u32()? as u16))
}

/// The log offset that a record starting with these bytes claims to have.
#[inline]
pub fn claimed_offset(bytes: &[u8]) -> Option<LogOffset> {
    bytes.get(28..)?.first_chunk().map(|field| LogOffset(u64::from_be_bytes(*field)))
}

/// Checks that `bytes` are exactly one record that we wrote at `offset`, with every byte intact.
#[inline]
pub fn verify(bytes: &[u8], offset: LogOffset) -> Result<(), RecordError> {
    let (content, found) = bytes.split_last_chunk::<SEAL_LEN>().ok_or(RecordError::Layout)?;
    if !Seal::of(content).is(found) {
        Err(RecordError::Checksum)
    } else if claimed_offset(content) != Some(offset) {
        Err(RecordError::Magic)
    } else {
        Ok(())
    }
}

/// The same in a log that RocketMQ wrote up to `own_from`. Only the bodies of its records have checksums.
#[inline]
pub fn verify_any(bytes: &[u8], offset: LogOffset, own_from: LogOffset) -> Result<(), RecordError> {
    if offset >= own_from {
        return verify(bytes, offset);
    }
    match Record::parse(bytes)? {
        record if record.bytes.len() != bytes.len() => Err(RecordError::Layout),
        record if record.log_offset != offset => Err(RecordError::Magic),
        record => record.verify_body(),
    }
}

/// The same without knowing the log, for a record whose sender has verified it.
pub fn verify_copy(bytes: &[u8], offset: LogOffset) -> Result<(), RecordError> {
    let seal = bytes.split_last_chunk::<SEAL_LEN>().filter(|(_, it)| it.starts_with(RECORD_CRC));
    verify_any(bytes, offset, seal.map_or(LogOffset(u64::MAX), |_| offset))
}

/// The records in the body of a pull or lookup reply. Ends after the first error.
pub struct Records<'a>(pub &'a [u8]);

impl<'a> Iterator for Records<'a> {
    type Item = Result<Record<'a>, RecordError>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.0.is_empty() {
            return None;
        }
        let record = Record::parse(self.0);
        self.0 = record.as_ref().map_or(&[], |record| &self.0[record.bytes.len()..]);
        Some(record)
    }
}
