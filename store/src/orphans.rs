//! Finding the files and archived objects that nothing refers to, and moving them to a backup.

use std::{
    collections::BTreeSet,
    fs, io,
    path::{Path, PathBuf},
    time::Duration,
};

use apogee_common::{LogOffset, Timestamp};

use crate::{
    Store, TopicId,
    bundles::{BundleName, CARD, SPENT},
    disk::{self, Doing, FileError},
    manifest::{REMNANTS, TIMERS},
    replica::INCOMING,
};

const BACKUP: &str = "orphans";
const PATIENCE: Duration = Duration::from_secs(3);
/// A draft that is younger may be being written.
const DRAFT_AGE: Duration = Duration::from_secs(600);

/// Each is a name, with the place of its backup once it is there.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Strays {
    pub files: Vec<(PathBuf, Option<PathBuf>)>,
    pub objects: Vec<(String, Option<String>)>,
    /// The other replicas that have objects in this group's folder of the archive.
    pub other_replicas: BTreeSet<String>,
}

impl Store {
    /// The name under which this replica archives.
    pub fn archive_id(&self) -> Option<&str> {
        self.bundles.home.as_ref().map(|home| &*home.id)
    }

    /// Where this run of [`strays`](Self::strays) keeps files.
    pub fn backup_folder(&self, at: Timestamp) -> PathBuf {
        self.root.join(BACKUP).join(at.to_string())
    }

    /// With a time to name it by, they are moved to a backup. With a `retired` replica, they are
    /// just the objects of that one. May block.
    pub fn strays(
        &self,
        retired: Option<&str>,
        backup: Option<Timestamp>,
    ) -> Result<Strays, FileError> {
        let bundles = &self.bundles;
        let turns =
            bundles.making.try_lock_for(PATIENCE).zip(bundles.tending.try_lock_for(PATIENCE));
        let busy = || io::Error::other("remnants are being written; try again");
        let _turns = turns.ok_or_else(busy).doing("inspect", &bundles.folder)?;
        let mut strays = Strays::default();
        if retired.is_none() {
            let checkpoints = self.checkpoints.lock();
            for path in self.stray_files(checkpoints.frozen_deletions())? {
                let moved = backup.map(|at| self.set_aside(&path, at)).transpose()?;
                strays.files.push((path, moved));
            }
        }
        let Some(home) = &bundles.home else { return Ok(strays) };
        let (archive, folder) = (&home.archive, home.archive.folder());
        let listed = archive.list(folder).doing("list in the archive", folder.as_ref())?;
        // A spent one is on its way out, and a new one may be uploaded but not yet noted.
        let mut known: BTreeSet<_> =
            bundles.names()?.into_iter().map(|it| home.key(it.0)).collect();
        known.extend(bundles.cards.read().values().filter_map(|card| card.object.clone()));
        let seeded = disk::names_in(&self.root.join(INCOMING).join(REMNANTS))?.into_iter();
        let seeded = seeded.filter_map(|it| BundleName::parse(it.to_str()?.split('.').next()?));
        known.extend(seeded.map(|name| home.key(name)));
        for key in listed {
            let rest = key.strip_prefix(folder).unwrap_or_default().trim_start_matches('/');
            let other = rest.split_once('/').map(|(id, _)| id).filter(|&id| id != home.id);
            strays.other_replicas.extend(other.map(String::from));
            if other == retired && !known.contains(&key) {
                let moved = backup.map(|at| format!("{BACKUP}/{at}/{key}"));
                let moving = moved
                    .iter()
                    .try_for_each(|to| archive.copy(&key, to).and_then(|()| archive.delete(&key)));
                moving.doing("move in the archive", key.as_ref())?;
                strays.objects.push((key, moved));
            }
        }
        Ok(strays)
    }

    fn stray_files(&self, mut topics: BTreeSet<TopicId>) -> Result<Vec<PathBuf>, FileError> {
        let layout = self.manifest.lock().layout.under(&self.root);
        let number = |name: &str| name.parse::<u64>().ok().filter(|_| name.len() == 20);
        let mut strays = Vec::new();
        let mut scan = |folder: &Path, is_known: &dyn Fn(&str) -> bool| {
            let names = disk::names_in(folder)?.into_iter();
            let unknown =
                names.filter(|name| !name.to_str().is_some_and(|it| is_kept(it) || is_known(it)));
            strays
                .extend(unknown.map(|name| folder.join(name)).filter(|path| !is_young_draft(path)));
            Ok::<_, FileError>(())
        };
        scan(&layout.log, &|name| number(name).is_some_and(|it| it % layout.segment_len == 0))?;
        scan(&layout.index, &|name| number(name).is_some())?;
        scan(&self.root.join(TIMERS), &|name| number(name).is_some())?;
        scan(&self.bundles.folder, &|name| match BundleName::parse(
            name.split('.').next().unwrap_or(name),
        ) {
            Some(own) => [CARD, SPENT].iter().any(|it| self.bundles.path(own, it).exists()),
            None => number(name.strip_suffix(".lost").unwrap_or(name)).is_some(),
        })?;
        // The next checkpoint removes a deleted topic's folder, and till then a crash may need it.
        let writer = self.writer.lock();
        let live: Vec<_> = self.state.topics().iter().map(|topic| topic.id).collect();
        let end = self.marks.appended.get();
        topics.extend(writer.applier.touched_topics().chain(live.iter().copied()));
        drop(writer);
        let is_topic =
            |id| topics.contains(&TopicId(id)) || (end..=self.marks.appended.get()).contains(&id);
        scan(&layout.queues, &|name| number(name).map(LogOffset).is_some_and(is_topic))?;
        for TopicId(id) in live {
            let is_queue =
                |(id, first): (&str, &str)| id.parse::<u32>().is_ok() && number(first).is_some();
            scan(&disk::numbered(&layout.queues, id.0), &|name| {
                name.split_once('-').is_some_and(is_queue)
            })?;
        }
        // An operator may have put one of the store's paths inside another.
        let own = layout.all_paths(&self.root);
        strays.retain(|path| {
            path.parent() != Some(&self.root) && !own.iter().any(|it| it.starts_with(path))
        });
        Ok(strays)
    }

    /// The log's folder may be a volume of its own, so what lies outside the root stays there.
    fn set_aside(&self, path: &Path, at: Timestamp) -> Result<PathBuf, FileError> {
        let rename = |to: PathBuf| {
            to.parent().map_or(Ok(()), fs::create_dir_all)?;
            fs::rename(path, &to).map(|()| to)
        };
        let name = path.file_name().unwrap_or_default();
        let beside = || rename(path.with_file_name(BACKUP).join(at.to_string()).join(name));
        match path.strip_prefix(&self.root).map(|rest| rename(self.backup_folder(at).join(rest))) {
            Ok(Err(error)) if error.kind() == io::ErrorKind::CrossesDevices => beside(),
            Ok(moved) => moved,
            Err(_) => beside(),
        }
        .doing("move", path)
    }
}

/// What was set aside on purpose, or is not ours to judge.
fn is_kept(name: &str) -> bool {
    matches!(name, BACKUP | INCOMING | "lost+found") || name.starts_with("aside-")
}

fn is_young_draft(path: &Path) -> bool {
    let age = || path.metadata().ok()?.modified().ok()?.elapsed().ok();
    path.extension().is_some_and(|it| it == "tmp") && age().is_none_or(|age| age < DRAFT_AGE)
}
