//! Starting a replica afresh from another's files: a checkpoint with its timers, the remnants,
//! and the log up to that checkpoint. Queues and the index are then rebuilt as after any loss.
//!
//! The files arrive in `incoming/` folders, the manifest last. The next opening of the store puts
//! them in place, and can do so again if it is interrupted.

use std::{
    fs, io,
    ops::Range,
    path::{Path, PathBuf},
};

use apogee_common::{LogOffset, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{
    Inherited, Layout, OpenError, Store, WriteError,
    bundles::{BundleName, CARD, Card, Home},
    disk::{self, DiskFile, Doing, FileError, Files},
    manifest::{CHECKPOINT_COPY, FLUSH_NOTE, MANIFEST, Manifest, REMNANTS, TIMERS},
};

pub(crate) const INCOMING: &str = "incoming";
/// Marks in that folder: the old data is worth keeping, the old segments are part of the new log,
/// and the old data is out of the way.
const KEEP: &str = "keep";
const IN_PLACE: &str = "in-place";
const CLEARED: &str = "cleared";

/// One file of a seed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Part {
    Checkpoint,
    Timers(u64),
    Remnant(LogOffset),
    Segment(LogOffset),
    Card(BundleName),
    Bundle(BundleName),
}

/// What all replicas of a log have in common.
#[derive(Debug, Clone, Copy)]
pub struct Lineage<'a> {
    pub log_id: &'a str,
    pub segment_len: u64,
    pub inherited: Option<Inherited>,
}

/// Its files are open, so expiry cannot take them away.
pub struct Seed {
    checkpoint: Vec<u8>,
    files: Vec<(Part, u64, DiskFile)>,
}

impl Seed {
    /// Each with its length.
    pub fn parts(&self) -> Vec<(Part, u64)> {
        let files = self.files.iter().map(|&(part, len, _)| (part, len));
        files.chain([(Part::Checkpoint, self.checkpoint.len() as u64)]).collect()
    }

    /// Leaves out the segments that lie wholly within what the receiver has.
    pub fn around(mut self, held: Range<LogOffset>) -> Self {
        self.files.retain(|&(part, len, _)| {
            !matches!(part, Part::Segment(base) if held.start <= base && base + len <= held.end)
        });
        self
    }

    /// Fills `into` from within one of its [`parts`](Self::parts). May block.
    pub fn read(&self, part: Part, at: u64, into: &mut [u8]) -> Result<(), FileError> {
        match self.files.iter().find(|(own, ..)| *own == part) {
            Some((.., file)) => file.read_at(into, at),
            None => {
                into.copy_from_slice(&self.checkpoint[at as usize..][..into.len()]);
                Ok(())
            }
        }
    }
}

/// A seed that is being received. Its methods may block.
pub struct Incoming {
    files: Files,
    folder: PathBuf,
    log_folder: PathBuf,
    manifest: Manifest,
    home: Option<Home>,
    cards: Vec<PathBuf>,
    open: Option<(Part, DiskFile)>,
}

impl Store {
    /// May block.
    pub fn seed(&self) -> Result<Seed, WriteError> {
        let mut checkpoints = self.checkpoints.lock();
        self.checkpoint_with(&mut checkpoints)?;
        let saved = &mut checkpoints.saved;
        let mut gather = || {
            let timers =
                saved.timer_files().map(|id| (Part::Timers(id), self.root.join(TIMERS), id));
            let remnants = self.remnants.bases().into_iter();
            let remnants = remnants.map(|at| (Part::Remnant(at), self.root.join(REMNANTS), at.0));
            let mut files = Vec::new();
            for (part, folder, number) in timers.chain(remnants) {
                let file = self.files.open(&disk::numbered(&folder, number))?;
                files.push((part, file.len()?, file));
            }
            // Under the lock, no file of a listed bundle goes.
            for card in self.bundles.cards.read().range(..saved.mark.log_start).map(|it| it.1) {
                let own = card.object.is_none().then_some((Part::Bundle(card.name), ""));
                for (part, extension) in own.into_iter().chain([(Part::Card(card.name), CARD)]) {
                    let file = self.files.open(&self.bundles.path(card.name, extension))?;
                    files.push((part, file.len()?, file));
                }
            }
            for base in self.log.bases(saved.mark.log_start, saved.mark.position) {
                let len = self.log.segment_len().min(saved.mark.position - base);
                files.push((Part::Segment(base), len, self.files.open(&self.log.path(base))?));
            }
            Ok(Seed { checkpoint: saved.export()?, files })
        };
        gather().map_err(WriteError::File)
    }

    /// Makes room for the seed of this log. Nothing changes until the store is next opened.
    /// `in_place` says that this log is a beginning of that one, so that its segments stay.
    pub fn receive_seed(&self, log: Lineage<'_>, in_place: bool) -> Result<Incoming, OpenError> {
        let manifest =
            self.manifest.lock().of_another_log(log.log_id, log.segment_len, log.inherited);
        let layout = manifest.layout.under(&self.root);
        layout.check(&self.root).map_err(OpenError::Layout)?;
        let (folder, log_folder) = (self.root.join(INCOMING), layout.log.join(INCOMING));
        discard(&self.root, &layout)?;
        for folder in [&folder.join(TIMERS), &folder.join(REMNANTS), &log_folder] {
            self.files.create_folder(folder)?;
        }
        if self.marks.appended.get() > LogOffset(0) {
            self.files.replace(&folder.join(if in_place { IN_PLACE } else { KEEP }), |_| Ok(()))?;
        }
        let (files, home) = (self.files.clone(), self.bundles.home.clone());
        Ok(Incoming { files, folder, log_folder, manifest, home, cards: Vec::new(), open: None })
    }

    /// Removes a seed that has arrived, in part or whole. May block.
    pub fn discard_seed(&self) -> Result<(), FileError> {
        let layout = self.manifest.lock().layout.under(&self.root);
        discard(&self.root, &layout)
    }
}

impl Incoming {
    /// The bytes of one part must come together.
    pub fn write(&mut self, part: Part, at: u64, bytes: &[u8]) -> Result<(), FileError> {
        let file = match self.open.take_if(|(own, _)| *own == part) {
            Some((_, file)) => file,
            None => self.close_part().and_then(|()| self.create(part))?,
        };
        self.open.insert((part, file)).1.write_at(bytes, at)
    }

    pub fn finish(mut self) -> Result<(), FileError> {
        self.close_part()?;
        // The other replica deletes its objects when it is done with them, the oldest first.
        for path in &self.cards {
            if Card::read(path)?.0.object.is_some() {
                let no_archive =
                    || io::Error::other("the master has an archiveUrl, and this broker none");
                self.home
                    .as_ref()
                    .ok_or_else(no_archive)
                    .doing("use", path)?
                    .take_in(&self.files, path)?;
            }
        }
        self.manifest.write(&self.files, &self.folder)
    }

    fn create(&mut self, part: Part) -> Result<DiskFile, FileError> {
        let path = match part {
            Part::Checkpoint => self.folder.join(CHECKPOINT_COPY),
            Part::Timers(id) => disk::numbered(&self.folder.join(TIMERS), id),
            Part::Remnant(base) => disk::numbered(&self.folder.join(REMNANTS), base.0),
            Part::Bundle(name) => self.folder.join(REMNANTS).join(name.to_string()),
            Part::Card(name) => {
                let path = self.folder.join(REMNANTS).join(name.to_string()).with_extension(CARD);
                self.cards.push(path.clone());
                path
            }
            Part::Segment(base) => {
                let path = disk::numbered(&self.log_folder, base.0);
                return self.files.allocate(&path, self.manifest.layout.segment_len);
            }
        };
        self.files.replace(&path, |_| Ok(()))
    }

    fn close_part(&mut self) -> Result<(), FileError> {
        self.open.take().map_or(Ok(()), |(_, file)| file.sync())
    }
}

/// Puts a seed that arrived whole in the place of the data, and returns whether there was one.
/// The paths in `layout` must be absolute.
pub(crate) fn install(files: &Files, root: &Path, layout: &Layout) -> Result<bool, FileError> {
    let incoming = root.join(INCOMING);
    let is_whole = incoming.join(MANIFEST).exists();
    if is_whole {
        if !incoming.join(CLEARED).exists() {
            clear(files, root, layout, incoming.join(KEEP).exists())?;
            files.replace(&incoming.join(CLEARED), |_| Ok(()))?;
        }
        move_numbered(files, &layout.log.join(INCOMING), &layout.log)?;
        // File by file, since only a file can be moved again over what a crash has left of a move.
        for folder in [TIMERS, REMNANTS] {
            for name in disk::names_in(&incoming.join(folder))? {
                move_into(files, &incoming.join(folder).join(name), &root.join(folder))?;
            }
        }
        for name in [CHECKPOINT_COPY, MANIFEST] {
            move_into(files, &incoming.join(name), root)?;
        }
    }
    discard(root, layout).map(|()| is_whole)
}

/// Each thing is set aside within its own folder, which may be a volume of its own.
fn clear(files: &Files, root: &Path, layout: &Layout, keep: bool) -> Result<(), FileError> {
    let name = format!("aside-{}", Timestamp::now());
    let beside = |path: &Path| path.with_file_name(&name);
    let log_aside = layout.log.join(&name);
    if !root.join(INCOMING).join(IN_PLACE).exists() {
        move_numbered(files, &layout.log, &log_aside)?;
    }
    let own = [TIMERS, REMNANTS, CHECKPOINT_COPY, FLUSH_NOTE].map(|name| root.join(name));
    for path in own.iter().chain([&layout.checkpoint]) {
        move_into(files, path, &beside(path))?;
    }
    for topic in disk::numbers_in(&layout.queues)? {
        remove_folder(&disk::numbered(&layout.queues, topic))?;
    }
    files.sync_folder(&layout.queues)?;
    let aside = root.join(&name);
    if !keep {
        return [log_aside, beside(&layout.checkpoint), aside]
            .iter()
            .try_for_each(|it| remove_folder(it));
    }
    files.create_folder(&aside)?;
    fs::copy(root.join(MANIFEST), aside.join(MANIFEST)).doing("copy", &root.join(MANIFEST))?;
    tracing::warn!(
        "this replica starts afresh; its old data is in {} and {}, until someone removes it",
        aside.display(),
        log_aside.display()
    );
    Ok(())
}

fn discard(root: &Path, layout: &Layout) -> Result<(), FileError> {
    // The manifest first, so that what a crash leaves cannot pass for a whole seed.
    disk::remove_file(&root.join(INCOMING).join(MANIFEST))?;
    [root, &layout.log].iter().try_for_each(|folder| remove_folder(&folder.join(INCOMING)))
}

fn move_numbered(files: &Files, from: &Path, to: &Path) -> Result<(), FileError> {
    let mut paths = disk::numbers_in(from)?.into_iter().map(|number| disk::numbered(from, number));
    paths.try_for_each(|path| move_into(files, &path, to))
}

/// Durably, and only if `path` is still there.
fn move_into(files: &Files, path: &Path, folder: &Path) -> Result<(), FileError> {
    let Some(name) = path.file_name().filter(|_| path.exists()) else { return Ok(()) };
    files.create_folder(folder)?;
    fs::rename(path, folder.join(name)).doing("move", path)?;
    files.sync_folder(folder).and_then(|()| files.sync_parent(path))
}

fn remove_folder(path: &Path) -> Result<(), FileError> {
    disk::found(fs::remove_dir_all(path).doing("remove", path)).map(drop)
}
