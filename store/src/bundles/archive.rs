//! Moving bundles to an archive, and deleting them there.
//!
//! Each replica has objects of its own, so none ever deletes what another needs.

use std::{fs, io, ops::Range, os::unix::fs::MetadataExt, path::Path, sync::Arc};

use apogee_common::LogOffset;

use super::{BundleName, Bundles, CARD, Card, SPENT};
use crate::{
    Store,
    disk::{self, Doing, FileError, Files},
    manifest::{ARCHIVE_ID, random_id},
};

/// A place for objects. Keys have `/` between their parts. Every call may block.
pub trait Archive: Send + Sync {
    /// The folder of this store's broker group.
    fn folder(&self) -> &str;

    /// Durably, and all at once.
    fn put(&self, key: &str, file: &Path) -> io::Result<()>;

    fn get(&self, key: &str, range: Range<u64>) -> io::Result<Vec<u8>>;

    fn copy(&self, from: &str, to: &str) -> io::Result<()>;

    fn exists(&self, key: &str) -> io::Result<bool>;

    /// It succeeds if there is no such object.
    fn delete(&self, key: &str) -> io::Result<()>;

    /// The keys of all objects in or below a folder.
    fn list(&self, folder: &str) -> io::Result<Vec<String>>;

    /// Fails the calls that are under way, and all later ones.
    fn close(&self);
}

/// This replica's part of an archive.
#[derive(Clone)]
pub(crate) struct Home {
    pub archive: Arc<dyn Archive>,
    pub id: String,
}

impl Home {
    /// The id's file names its own inode. So a copy of the data draws a new id, and does not delete
    /// the objects of the original.
    pub fn open(archive: Arc<dyn Archive>, files: &Files, root: &Path) -> Result<Self, FileError> {
        let path = root.join(ARCHIVE_ID);
        let saved = || {
            let (text, inode) = (fs::read_to_string(&path).ok()?, path.metadata().ok()?.ino());
            u64::from_str_radix(text.strip_suffix(&format!(" {inode}\n"))?, 16).ok()
        };
        let is_saved = saved();
        let id = format!("{:016x}", is_saved.unwrap_or_else(random_id));
        if is_saved.is_none() {
            files.replace(&path, |file| {
                let inode = file.file.metadata().doing("inspect", &path)?.ino();
                file.write_at(format!("{id} {inode}\n").as_bytes(), 0)
            })?;
        }
        Ok(Self { archive, id })
    }

    pub fn key(&self, name: BundleName) -> String {
        format!("{}/{}/{name}", self.archive.folder(), self.id)
    }

    /// Makes sure that this replica has an object for the card at `path`, and has the card say so.
    pub fn take_in(&self, files: &Files, path: &Path) -> Result<Card, FileError> {
        let (mut card, runs) = Card::read(path)?;
        let (archive, key) = (&self.archive, self.key(card.name));
        let stored = match &card.object {
            None => archive.put(&key, &path.with_extension("")),
            Some(other) => archive
                .exists(&key)
                .and_then(|is| if is { Ok(()) } else { archive.copy(other, &key) }),
        };
        stored.doing("write to the archive", key.as_ref())?;
        card.object = Some(key);
        card.write(&runs, files, path).map(|()| card)
    }
}

impl Bundles {
    pub(crate) fn home(&self) -> io::Result<&Home> {
        self.home.as_ref().ok_or_else(|| io::Error::other("this broker has no archiveUrl"))
    }

    pub(super) fn explain(&self, card: &Card, error: io::Error) -> io::Error {
        let marker = self.marker(card.name.base);
        let way_out = || {
            format!(
                "restore it, or give up its messages with a file {}, and restart",
                marker.display()
            )
        };
        match error.kind() {
            io::ErrorKind::NotFound => io::Error::other(format!("{error}; {}", way_out())),
            _ => error,
        }
    }

    /// So that an operator hears of trouble before a consumer meets it. A folder that is not mounted
    /// answers too, so it must show an object that it is known to have.
    fn probe(&self, home: &Home) -> Result<(), FileError> {
        let mut own = self.before(LogOffset(u64::MAX));
        own.retain(|card| card.object == Some(home.key(card.name)));
        let exists = |key: &str| home.archive.exists(key).doing("reach the archive", key.as_ref());
        let Some((oldest, newest)) = own.first().zip(own.last()) else {
            return exists(&home.id).map(drop);
        };
        let key = home.key(newest.name);
        if exists(&key)? || exists(&home.key(oldest.name))? {
            return Ok(());
        }
        Err(self.explain(newest, io::ErrorKind::NotFound.into()))
            .doing("find in the archive", key.as_ref())
    }

    fn delete_spent(&self, home: &Home) -> Result<(), FileError> {
        for (name, _) in self.names()?.into_iter().filter(|(_, extension)| extension == SPENT) {
            let key = home.key(name);
            home.archive.delete(&key).doing("delete from the archive", key.as_ref())?;
            disk::remove_file(&self.path(name, SPENT))?;
        }
        Ok(())
    }
}

impl Store {
    /// Moves one bundle to the archive, and deletes spent ones there. Returns whether there are
    /// more to move. May block.
    pub fn archive_some(&self) -> Result<bool, FileError> {
        let (bundles, _tending) = (&self.bundles, self.bundles.tending.lock());
        let round = || {
            let Some(home) = &bundles.home else {
                let key = bundles.cards.read().values().find_map(|card| card.object.clone());
                let reach =
                    |key: String| bundles.home().doing("read from the archive", key.as_ref());
                return key.map(reach).transpose().map(|_| false);
            };
            let mut waiting = bundles.before(self.checkpoints.lock().saved.mark.log_start);
            waiting.retain(|card| card.object != Some(home.key(card.name)));
            // Copying another's object fails for good if that is gone, so it is last.
            let next = waiting.iter().min_by_key(|card| card.object.is_some());
            bundles.probe(home)?;
            let deleted = bundles.delete_spent(home);
            if let Some(card) = next {
                bundles.publish(home.take_in(&self.files, &bundles.path(card.name, CARD))?)?;
            }
            bundles.blocks.close_files();
            deleted.map(|()| waiting.len() > 1)
        };
        let outcome = round();
        *bundles.trouble.lock() = outcome.as_ref().err().map(ToString::to_string);
        outcome
    }
}
