//! One remnant: records in log order, then a table of where each block of them starts.
//!
//! A record that was damaged when the remnant was made is an empty block, and stays damaged.

use std::path::Path;

use apogee_common::{
    LogOffset,
    record::{self, Record, RecordError},
};

use crate::{
    Damage, OpenError, ReadError,
    disk::{DiskFile, FileError, Files},
};

/// Finding a record reads one block. A larger record has a block to itself.
const BLOCK_LEN: usize = 16 << 10;
const WRITE_LEN: usize = 1 << 20;
/// The number of blocks (4), then a CRC-32 of the table and that number (4).
const FOOTER_LEN: u64 = 8;
const ROW_LEN: u64 = 16;

pub(super) struct Remnant {
    file: DiskFile,
    /// The log offset of each block's first record, and the block's place in the file.
    blocks: Vec<(LogOffset, u64)>,
    pub records_len: u64,
}

impl Remnant {
    /// Makes `path` a remnant of what `next` appends, a record at a time, until it gives no offset.
    /// For a damaged record it gives the offset and appends nothing.
    pub fn write(
        files: &Files,
        path: &Path,
        mut next: impl FnMut(&mut Vec<u8>) -> Result<Option<LogOffset>, FileError>,
    ) -> Result<Self, FileError> {
        let (mut blocks, mut records_len) = (Vec::<(LogOffset, u64)>::new(), 0);
        let file = files.replace(path, |file| {
            let (mut bytes, mut written) = (Vec::new(), 0);
            while let Some(offset) = next(&mut bytes)? {
                let end = written + bytes.len() as u64;
                let is_closed = |start| start == records_len || end - start > BLOCK_LEN as u64;
                if end == records_len || blocks.last().is_none_or(|&(_, start)| is_closed(start)) {
                    blocks.push((offset, records_len));
                }
                records_len = end;
                if bytes.len() >= WRITE_LEN {
                    file.write_at(&bytes, written)?;
                    bytes.clear();
                    written = end;
                }
            }
            let table_start = bytes.len();
            bytes.extend(blocks.iter().flat_map(|it| [it.0.0, it.1]).flat_map(u64::to_be_bytes));
            bytes.extend((blocks.len() as u32).to_be_bytes());
            bytes.extend(crc32fast::hash(&bytes[table_start..]).to_be_bytes());
            file.write_at(&bytes, written)
        })?;
        Ok(Self { file, blocks, records_len })
    }

    pub fn open(files: &Files, path: &Path) -> Result<Self, OpenError> {
        let damaged = || Err(OpenError::Remnant(path.into()));
        let (file, mut footer) = (files.open(path)?, [[0; 4]; 2]);
        let Some(table_end) = file.len()?.checked_sub(FOOTER_LEN) else { return damaged() };
        file.read_at(footer.as_flattened_mut(), table_end)?;
        let table_len = u64::from(u32::from_be_bytes(footer[0])) * ROW_LEN;
        let Some(records_len) = table_end.checked_sub(table_len) else { return damaged() };
        let mut table = vec![0; table_len as usize + 4];
        file.read_at(&mut table, records_len)?;
        if crc32fast::hash(&table).to_be_bytes() != footer[1] {
            return damaged();
        }
        let row = |row: &[[u8; 8]; 2]| {
            (LogOffset(u64::from_be_bytes(row[0])), u64::from_be_bytes(row[1]))
        };
        let blocks = table.as_chunks().0.as_chunks().0.iter().map(row).collect();
        Ok(Self { file, blocks, records_len })
    }

    pub fn read(
        &self,
        offset: LogOffset,
        own_from: LogOffset,
        out: &mut Vec<u8>,
    ) -> Result<(), ReadError> {
        let after = self.blocks.partition_point(|&(first, _)| first <= offset);
        let (first, start) = self.blocks[after.checked_sub(1).ok_or(ReadError::Expired)?];
        let end = self.blocks.get(after).map_or(self.records_len, |&(_, start)| start);
        let mut block = vec![0; end.saturating_sub(start) as usize];
        self.file.read_at(&mut block, start)?;
        let found = match find(&block, offset, own_from) {
            Ok(None) if first == offset => Err(RecordError::Layout),
            Err(cause) => salvage(&block, offset, own_from).map(Some).ok_or(cause),
            found => found,
        };
        let found =
            found.map_err(|cause| Damage { segment: self.file.path.clone(), offset, cause });
        out.extend_from_slice(found?.ok_or(ReadError::Expired)?);
        Ok(())
    }
}

/// The verified record at `offset`. `None` only if the block is intact, so that it cannot be there.
fn find(
    block: &[u8],
    offset: LogOffset,
    own_from: LogOffset,
) -> Result<Option<&[u8]>, RecordError> {
    let (mut rest, mut others) = (block, Vec::new());
    while !rest.is_empty() {
        let bytes = rest.split_off(..Record::claimed_size(rest)?).ok_or(RecordError::Layout)?;
        match record::claimed_offset(bytes).ok_or(RecordError::Layout)? {
            own if own == offset => {
                return record::verify_any(bytes, offset, own_from).map(|()| Some(bytes));
            }
            own => others.push((bytes, own)),
        }
    }
    others
        .into_iter()
        .try_for_each(|(bytes, own)| record::verify_any(bytes, own, own_from))
        .map(|()| None)
}

/// Finds an intact record that lies behind a damaged one.
fn salvage(block: &[u8], offset: LogOffset, own_from: LogOffset) -> Option<&[u8]> {
    let rests = (0..block.len()).map(|at| &block[at..]);
    let named = rests.filter(|rest| record::claimed_offset(rest) == Some(offset));
    let mut records = named.filter_map(|rest| rest.get(..Record::claimed_size(rest).ok()?));
    records.find(|bytes| record::verify_any(bytes, offset, own_from).is_ok())
}
