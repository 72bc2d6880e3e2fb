//! The small JSON files that replication keeps under the store's root.

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
};

use apogee_store::Store;
use serde::{Serialize, de::DeserializeOwned};
use tokio::task::spawn_blocking;

#[derive(Debug, thiserror::Error)]
pub enum NoteError {
    #[error("cannot read {path}: {cause}; restore it, or remove it to go on without {loss}")]
    Read { path: PathBuf, cause: io::Error, loss: &'static str },
    #[error("{0}")]
    Write(io::Error),
}

pub trait Note: Serialize + DeserializeOwned {
    const FILE: &str;
    /// Completes "to go on without".
    const LOSS: &str;

    fn load(root: &Path) -> Result<Option<Self>, NoteError> {
        let path = root.join(Self::FILE);
        match fs::read(&path).and_then(|bytes| Ok(serde_json::from_slice(&bytes)?)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            read => {
                read.map(Some).map_err(|cause| NoteError::Read { path, cause, loss: Self::LOSS })
            }
        }
    }

    /// Durably. May block.
    fn save(&self, store: &Store) -> Result<(), NoteError> {
        let save = || store.keep(Self::FILE, &serde_json::to_vec(self)?).map_err(io::Error::other);
        save().map_err(NoteError::Write)
    }
}

/// For a note whose loss does no lasting harm: a failure is only logged.
pub async fn save_or_log(note: impl Note + Send + 'static, store: &Arc<Store>) {
    let store = store.clone();
    if let Ok(Err(error)) = spawn_blocking(move || note.save(&store)).await {
        tracing::error!("{error}");
    }
}
