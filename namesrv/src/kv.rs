//! The key-value config, in the file format of RocketMQ's name server.

use std::{collections::BTreeMap, fs, io, path::PathBuf, sync::Arc};

use apogee_common::durable;
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};
use tokio::{sync::Mutex, task::spawn_blocking};

/// Every change rewrites the file, and a namespace must fit in one reply.
const MAX_FILE_LEN: usize = 8 << 20;

#[derive(Debug, thiserror::Error)]
pub enum KvError {
    #[error("cannot read the KV config {path:?}: {source}")]
    Read { path: PathBuf, source: io::Error },
    #[error(
        "the KV config {path:?} is damaged ({source}); restore it, or remove it to start empty"
    )]
    Damaged { path: PathBuf, source: serde_json::Error },
    #[error("cannot write the KV config {path:?}: {source}")]
    Write { path: PathBuf, source: io::Error },
    #[error("the KV config would have {0} bytes; the limit is {MAX_FILE_LEN}")]
    Full(usize),
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Contents {
    #[serde(rename = "configTable")]
    namespaces: BTreeMap<String, BTreeMap<String, String>>,
}

#[derive(Clone)]
pub struct Kv {
    /// Only ever what is on disk.
    contents: Arc<RwLock<Contents>>,
    /// Held for a whole change, so changes apply one by one in the order of their arrival.
    file: Arc<Mutex<PathBuf>>,
}

impl Kv {
    /// A missing file is an empty config, and is created by the first change.
    pub fn open(path: PathBuf) -> Result<Self, KvError> {
        let contents = match fs::read(&path).map(|bytes| serde_json::from_slice(&bytes)) {
            Ok(Ok(contents)) => contents,
            Ok(Err(source)) => return Err(KvError::Damaged { path, source }),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Contents::default(),
            Err(source) => return Err(KvError::Read { path, source }),
        };
        Ok(Self { contents: Arc::new(contents.into()), file: Arc::new(path.into()) })
    }

    pub fn get(&self, namespace: &str, key: &str) -> Option<String> {
        self.contents.read().namespaces.get(namespace)?.get(key).cloned()
    }

    pub fn list(&self, namespace: &str) -> Option<BTreeMap<String, String>> {
        self.contents.read().namespaces.get(namespace).cloned()
    }

    /// Sets or removes a key, durably.
    pub async fn change(
        self,
        namespace: String,
        key: String,
        value: Option<String>,
    ) -> Result<(), KvError> {
        let path = self.file.clone().lock_owned().await;
        let failed = {
            let path = path.clone();
            |source| KvError::Write { path, source }
        };
        let change = spawn_blocking(move || {
            let mut contents = self.contents.read().clone();
            let entries = contents.namespaces.entry(namespace).or_default();
            let grows = value.is_some();
            match value {
                Some(value) => entries.insert(key, value),
                None => entries.remove(&key),
            };
            contents.namespaces.retain(|_, entries| !entries.is_empty());
            let bytes = apogee_remoting::json::to_standard_vec(&contents);
            if grows && bytes.len() > MAX_FILE_LEN {
                return Err(KvError::Full(bytes.len()));
            }
            durable::replace(&path, &bytes)
                .map_err(|source| KvError::Write { path: path.clone(), source })?;
            *self.contents.write() = contents;
            Ok(())
        });
        change.await.map_err(|error| failed(error.into()))?
    }

    /// Waits for the change that is being written, if any.
    pub async fn settle(&self) {
        drop(self.file.lock().await);
    }
}
