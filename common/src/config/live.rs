//! Keys that an admin changes while a server runs.
//!
//! The config file is the operator's and may be read-only, so changes go into a file of their own.
//! Each records the configured value that it overrides, and lapses once that is another: whichever
//! of the two was done last counts.

use std::{
    collections::BTreeMap,
    fs, io,
    path::{Path, PathBuf},
};

use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use serde::{Deserialize, Serialize};

use super::{ConfigError, Key, Place, Problem, Settings};
use crate::durable;

pub trait Changeable: Settings + Clone {
    /// None of them names a file, or has a say in who may do what.
    const LIVE_KEYS: &[&str];

    fn changes_path(&self) -> PathBuf;

    /// With the changes of earlier runs. It writes nothing.
    fn in_force(&self) -> Result<Self, ConfigError> {
        apply(self, &read(&self.changes_path())?)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ChangeError {
    #[error("{key:.64} cannot be set at run time; these can: {}", live.join(", "))]
    Fixed { key: String, live: &'static [&'static str] },
    #[error("the request names no key")]
    Empty,
    #[error(transparent)]
    Invalid(#[from] ConfigError),
    #[error("nothing was changed, because {} cannot be written: {cause}", path.display())]
    Unsaved { path: PathBuf, cause: io::Error },
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Change {
    configured: String,
    value: String,
}

type Changes = BTreeMap<String, Change>;

pub struct Live<C> {
    pub configured: C,
    current: RwLock<C>,
    changing: Mutex<()>,
}

impl<C: Changeable> Live<C> {
    /// Blocks.
    pub fn open(configured: C) -> Result<Self, ConfigError> {
        let path = configured.changes_path();
        let saved = read(&path)?;
        let current = apply(&configured, &saved)?;
        let changes = differences(&configured, &current);
        for (key, Change { configured, value }) in &changes {
            tracing::info!("{key} is {value:?}, as set at run time, and not {configured:?}");
        }
        // Or a lapsed change would return with the value that it overrode.
        if changes != saved
            && let Err(error) = write(&path, &changes)
        {
            tracing::warn!("cannot write {}: {error}", path.display());
        }
        Ok(Self { configured, current: current.into(), changing: Mutex::new(()) })
    }

    #[inline]
    pub fn read(&self) -> RwLockReadGuard<'_, C> {
        self.current.read()
    }

    /// Saves and sets all of the entries or none, and shows the result to `follow` before any later
    /// change is made. Blocks.
    pub fn change(
        &self,
        entries: &[(String, String)],
        follow: impl FnOnce(&C),
    ) -> Result<(), ChangeError> {
        let (_turn, mut new) = (self.changing.lock(), self.read().clone());
        if entries.is_empty() {
            return Err(ChangeError::Empty);
        }
        for (key, value) in entries {
            let fixed = || ChangeError::Fixed { key: key.clone(), live: C::LIVE_KEYS };
            new.set(live_key::<C>(key).ok_or_else(fixed)?.name, value)?;
        }
        let path = self.configured.changes_path();
        let saved = write(&path, &differences(&self.configured, &new));
        saved.map_err(|cause| ChangeError::Unsaved { path, cause })?;
        let old = std::mem::replace(&mut *self.current.write(), new.clone());
        for (key, change) in differences(&old, &new) {
            tracing::info!(target: "audit", "{key} is now {:?}", change.value);
        }
        follow(&new);
        Ok(())
    }
}

fn live_key<C: Changeable>(name: &str) -> Option<&'static Key<C>> {
    Key::find(name).filter(|key| C::LIVE_KEYS.contains(&key.name))
}

fn differences<C: Changeable>(old: &C, new: &C) -> Changes {
    let all = C::LIVE_KEYS.iter().filter_map(|name| live_key::<C>(name)).map(|key| {
        (key.name.into(), Change { configured: (key.show)(old), value: (key.show)(new) })
    });
    all.filter(|(_, change)| change.configured != change.value).collect()
}

fn apply<C: Changeable>(configured: &C, changes: &Changes) -> Result<C, ConfigError> {
    let mut current = configured.clone();
    for (name, change) in changes {
        if live_key::<C>(name).is_some_and(|key| (key.show)(configured) == change.configured) {
            let set = current.set(name, &change.value);
            set.map_err(|error| error.problem.at(&Place::file(&configured.changes_path())))?;
        }
    }
    Ok(current)
}

fn read(path: &Path) -> Result<Changes, ConfigError> {
    let parse = |text: String| {
        toml::from_str(&text).map_err(|error| {
            let remedy = "remove the file to do without the changes that were made at run time";
            Problem::Malformed(format!("{}; {remedy}", error.message()))
        })
    };
    match fs::read_to_string(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Changes::new()),
        text => text.map_err(Problem::Unreadable).and_then(parse),
    }
    .map_err(|problem| problem.at(&Place::file(path)))
}

fn write(path: &Path, changes: &Changes) -> io::Result<()> {
    durable::replace(path, toml::to_string(changes).map_err(io::Error::other)?.as_bytes())
}
