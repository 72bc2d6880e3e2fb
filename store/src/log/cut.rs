//! Cutting the log, after a crash or when a replica has diverged.

use std::{
    ops::Range,
    path::{Path, PathBuf},
    sync::atomic::Ordering,
};

use apogee_common::{LogOffset, Timestamp};
use rustix::{fs::SeekFrom, io::Errno};

use super::Log;
use crate::disk::{self, DiskFile, Doing, FileError};

const CHUNK_LEN: u64 = 1 << 20;

impl Log {
    /// Makes everything cold. No [`Tail`](super::Tail) may be used afterwards.
    pub fn unmap(&self) {
        self.hot_from.store(u64::MAX, Ordering::Relaxed);
        self.maps.write().clear();
    }

    /// Durably leaves only zeros from `at` on, after copying what was there into `aside`.
    ///
    /// Without the zeros, an old record could line up with the end of a new one and come back.
    pub fn cut(&self, at: LogOffset, aside: &Path) -> Result<(), FileError> {
        self.unmap();
        let mut newest = self.newest.lock();
        // Newest first, so that a crash in between leaves no gap.
        for base in self.segments()?.into_iter().rev().take_while(|&base| base >= self.base(at)) {
            let segment = self.file(base)?;
            let used = at - base..used_end(&segment, at - base)?;
            if !used.is_empty() {
                self.files.create_folder(aside)?;
                let path = unused_name(aside, base + used.start);
                self.files.replace(&path, |copy| copy_out(&segment, used.clone(), copy))?;
                let bytes = used.end - used.start;
                tracing::warn!(offset = %at, bytes, saved = %path.display(), "cut the end of the log");
            }
            if base > at {
                disk::remove_file(&segment.path)?;
                self.files.sync_parent(&segment.path)?;
            } else {
                chunks(used).try_for_each(|(at, zeros)| segment.write_at(&zeros, at))?;
                segment.sync()?;
            }
        }
        // Like the sync above, also when nothing was cut: a killed process may have left that undone.
        self.files.sync_folder(&self.folder)?;
        self.open.clear();
        *newest = None;
        Ok(())
    }
}

fn unused_name(aside: &Path, offset: LogOffset) -> PathBuf {
    let mut time = Timestamp::now();
    loop {
        let path = aside.join(format!("{offset:020}-{time}"));
        if !path.exists() {
            return path;
        }
        time = time + 1;
    }
}

/// `range` as zeroed buffers, each with its offset.
fn chunks(range: Range<u64>) -> impl Iterator<Item = (u64, Vec<u8>)> {
    let end = range.end;
    range.step_by(CHUNK_LEN as usize).map(move |at| (at, vec![0; CHUNK_LEN.min(end - at) as usize]))
}

fn copy_out(segment: &DiskFile, range: Range<u64>, copy: &DiskFile) -> Result<(), FileError> {
    chunks(range.clone()).try_for_each(|(at, mut bytes)| {
        segment.read_at(&mut bytes, at)?;
        copy.write_at(&bytes, at - range.start)
    })
}

/// Just past the last byte from `from` on that is not zero, or `from` if there is none.
fn used_end(segment: &DiskFile, from: u64) -> Result<u64, FileError> {
    // The file system knows which parts were never written. Ask before reading, because
    // read-ahead makes more of them count as data.
    let seek = |to| rustix::fs::seek(&segment.file, to);
    let (mut extents, mut at) = (Vec::new(), from);
    loop {
        let start = match seek(SeekFrom::Data(at)) {
            Err(Errno::NXIO) => break,
            start => start.doing("inspect", &segment.path)?,
        };
        at = seek(SeekFrom::Hole(start)).doing("inspect", &segment.path)?;
        extents.push(start..at);
    }
    let mut end = from;
    let zeros = vec![0; CHUNK_LEN as usize];
    for (at, mut bytes) in extents.into_iter().flat_map(chunks) {
        segment.read_at(&mut bytes, at)?;
        if bytes != zeros[..bytes.len()] {
            end = at + bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last as u64 + 1);
        }
    }
    Ok(end)
}
