//! One remnant: records in log order, then a table of where each block of them starts.

use std::{io, path::Path};

use apogee_common::{
    LogOffset,
    record::{self, Record, RecordError},
};

use crate::{
    Damage, ReadError,
    disk::{DiskFile, Doing, FileError, Files},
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
                if blocks.last().is_none_or(|&(_, start)| end - start > BLOCK_LEN as u64) {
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

    pub fn open(files: &Files, path: &Path) -> Result<Self, FileError> {
        let damaged = || {
            let cause = "it is damaged; restore it, or remove it to go on without its messages";
            Err(io::Error::new(io::ErrorKind::InvalidData, cause)).doing("read", path)
        };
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

    pub fn read(&self, offset: LogOffset, out: &mut Vec<u8>) -> Result<(), ReadError> {
        let after = self.blocks.partition_point(|&(first, _)| first <= offset);
        let (_, start) = self.blocks[after.checked_sub(1).ok_or(ReadError::Expired)?];
        let end = self.blocks.get(after).map_or(self.records_len, |&(_, start)| start);
        let mut block = vec![0; end.saturating_sub(start) as usize];
        self.file.read_at(&mut block, start)?;
        let damage = |cause| Damage { segment: self.file.path.clone(), offset, cause };
        let mut rest = &block[..];
        while !rest.is_empty() {
            let len = Record::claimed_size(rest).map_err(damage)?.max(1);
            let bytes = rest.split_off(..len).ok_or_else(|| damage(RecordError::Layout))?;
            if record::claimed_offset(bytes) == Some(offset) {
                record::verify(bytes, offset).map_err(damage)?;
                out.extend_from_slice(bytes);
                return Ok(());
            }
        }
        Err(ReadError::Expired)
    }
}
