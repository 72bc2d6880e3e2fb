//! The remnants of queues: what a topic retains for longer than the log does.
//!
//! Before a segment expires, such messages are copied to its *bundle*, grouped by queue. Their
//! queues keep their entries, and their log offsets still find them. A bundle never changes. Its
//! *card* says what it holds, and stays here when the bundle moves to the archive.
//!
//! | Module | Its job |
//! |---|---|
//! | `card`, `read`, `cache` | What a bundle is, and reading it wherever it lies |
//! | `write` | Making one from a segment, or from another |
//! | `review` | Noticing those that are missing or spent |
//! | `archive` | Moving them away |

mod archive;
mod cache;
mod card;
mod read;
mod review;
mod write;

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::PathBuf,
    sync::Arc,
    time::Instant,
};

use apogee_common::{LogOffset, Timestamp};
pub use archive::Archive;
pub(crate) use archive::Home;
use cache::Blocks;
pub use card::BundleName;
pub(crate) use card::{CARD, Card, SPENT};
use parking_lot::{Mutex, RwLock};

use crate::{
    OpenError,
    disk::{self, Doing, FileError, Files},
    log::Log,
};

pub(crate) struct Bundles {
    files: Files,
    pub folder: PathBuf,
    segment_len: u64,
    own_from: LogOffset,
    pub home: Option<Home>,
    blocks: Blocks,
    /// By the first offset of their segments. Their runs are left on the disk.
    pub cards: RwLock<BTreeMap<LogOffset, Arc<Card>>>,
    /// The segments that an operator has said to go on without.
    lost: RwLock<BTreeSet<LogOffset>>,
    /// Held while bundles are made. It concerns the segments that the checkpoint still needs.
    pub making: Mutex<()>,
    /// Held while the older ones are tended. It says when they may be reviewed again.
    pub tending: Mutex<Option<Instant>>,
    pub trouble: Mutex<Option<String>>,
}

impl Bundles {
    pub fn open(
        files: Files,
        folder: PathBuf,
        log: &Log,
        home: Option<Home>,
        cache_len: u64,
    ) -> Result<Self, OpenError> {
        let (cards, lost, making, tending, trouble) = Default::default();
        let blocks = Blocks::new(cache_len);
        let bundles = Self {
            files,
            folder,
            segment_len: log.segment_len(),
            own_from: log.inherited.unwrap_or_default(),
            home,
            blocks,
            cards,
            lost,
            making,
            tending,
            trouble,
        };
        for (name, extension) in bundles.names()? {
            let path = bundles.path(name, &extension);
            match &*extension {
                CARD => match Card::read(&path) {
                    Ok((card, _)) if card.object.is_some() && bundles.is_given_up(name.base) => {}
                    Ok((card, _)) => bundles.publish(card)?,
                    Err(_) if bundles.is_given_up(name.base) => {}
                    Err(_) => return Err(bundles.missing(name.base, path)),
                },
                // A crash may have cut a retirement short.
                SPENT => disk::remove_file(&bundles.path(name, ""))?,
                "tmp" | "card.tmp" => disk::remove_file(&path)?,
                _ => {}
            }
        }
        Ok(bundles)
    }

    /// The files that are named as a bundle's are, in order, each with its extension.
    pub fn names(&self) -> Result<Vec<(BundleName, String)>, FileError> {
        let names = disk::names_in(&self.folder)?.into_iter().filter_map(|name| {
            let (stem, extension) = name.to_str()?.split_once('.').unwrap_or((name.to_str()?, ""));
            Some((BundleName::parse(stem)?, extension.into()))
        });
        Ok(names.collect())
    }

    pub fn path(&self, name: BundleName, extension: &str) -> PathBuf {
        self.folder.join(name.to_string()).with_extension(extension)
    }

    fn marker(&self, base: LogOffset) -> PathBuf {
        disk::numbered(&self.folder, base.0).with_extension("lost")
    }

    fn is_given_up(&self, base: LogOffset) -> bool {
        self.marker(base).exists()
    }

    fn missing(&self, base: LogOffset, path: PathBuf) -> OpenError {
        OpenError::Bundle { path, marker: self.marker(base) }
    }

    fn base(&self, offset: LogOffset) -> LogOffset {
        LogOffset(offset.0 - offset.0 % self.segment_len)
    }

    fn of(&self, offset: LogOffset) -> Option<Arc<Card>> {
        self.cards.read().get(&self.base(offset)).cloned()
    }

    pub fn before(&self, end: LogOffset) -> Vec<Arc<Card>> {
        self.cards.read().range(..end).map(|(_, card)| card.clone()).collect()
    }

    /// Of two bundles of one segment, the later counts.
    fn next_name(&self, base: LogOffset) -> BundleName {
        let after = self.of(base).map_or(0, |card| card.name.serial + 1);
        BundleName { base, serial: Timestamp::now().0.max(after) }
    }

    /// Has reads go by a card that is on the disk.
    fn publish(&self, card: Card) -> Result<(), FileError> {
        let (name, is_archived) = (card.name, card.object.is_some());
        let old = self.cards.write().insert(name.base, card.into());
        if is_archived {
            disk::remove_file(&self.path(name, ""))?;
        }
        old.filter(|old| old.name != name).map_or(Ok(()), |old| self.spend(&old))
    }

    fn remove(&self, base: LogOffset) -> Result<(), FileError> {
        let old = self.cards.write().remove(&base);
        old.map_or(Ok(()), |old| self.spend(&old))
    }

    /// The card stays, under another name, until the archive is known to hold nothing of it.
    fn spend(&self, card: &Card) -> Result<(), FileError> {
        let (path, spent) = (self.path(card.name, CARD), self.path(card.name, SPENT));
        fs::rename(&path, &spent).doing("retire", &path)?;
        self.files.sync_folder(&self.folder)?;
        disk::remove_file(&self.path(card.name, ""))?;
        self.blocks.close_files();
        if self.home.is_none() && card.object.is_none() {
            disk::remove_file(&spent)
        } else {
            Ok(())
        }
    }
}
