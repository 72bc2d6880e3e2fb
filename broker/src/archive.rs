//! The store's archive, in a folder or on S3.

use std::{
    fs::File,
    io::{self, Read},
    ops::Range,
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::TryStreamExt;
use object_store::{
    ClientOptions, ObjectStore, ObjectStoreExt, RetryConfig, aws::AmazonS3Builder,
    local::LocalFileSystem, path::Path,
};
use parking_lot::Mutex;
use tokio::{
    runtime::{self, Runtime},
    sync::Semaphore,
    time::timeout,
};
use tokio_util::sync::CancellationToken;

use crate::config::{ArchiveUrl, BrokerConfig};

/// S3 wants parts of at least 5 MiB.
const PART_LEN: u64 = 8 << 20;
/// Each read holds a thread that others need too, so an archive that hangs must not get them all.
const MAX_READS: usize = 16;
const READ_LIMIT: Duration = Duration::from_secs(10);
const RETRY_AFTER: Duration = Duration::from_secs(1);

pub struct Archive {
    objects: Arc<dyn ObjectStore>,
    prefix: Path,
    folder: String,
    /// Its own, since the store's threads belong to none. `None` once it is dropped.
    runtime: Option<Runtime>,
    closed: CancellationToken,
    reads: Semaphore,
    timed_out_at: Mutex<Option<Instant>>,
}

impl Archive {
    /// It reaches out to nothing yet, so a broker starts while its archive is away.
    pub fn open(url: &ArchiveUrl, config: &BrokerConfig) -> io::Result<Self> {
        let (objects, prefix): (Arc<dyn ObjectStore>, _) = match url {
            ArchiveUrl::Folder(path) => {
                let prefix = Path::from_absolute_path(path).map_err(io::Error::other)?;
                (Arc::new(LocalFileSystem::new().with_fsync(true)), prefix)
            }
            ArchiveUrl::S3 { bucket, prefix } => {
                (Arc::new(s3(bucket, config).build()?), Path::from(&**prefix))
            }
        };
        let plain =
            |name: &str| name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
        let mut runtime = runtime::Builder::new_multi_thread();
        Ok(Self {
            objects,
            prefix,
            folder: format!(
                "{}/{}",
                plain(&config.broker_cluster_name),
                plain(&config.broker_name)
            ),
            runtime: Some(runtime.worker_threads(1).thread_name("archive").enable_all().build()?),
            closed: CancellationToken::new(),
            reads: Semaphore::new(MAX_READS),
            timed_out_at: Mutex::default(),
        })
    }

    fn path(&self, key: &str) -> io::Result<Path> {
        let key = Path::parse(key).map_err(io::Error::other)?;
        Ok(self.prefix.parts().chain(key.parts()).collect())
    }

    fn run<T>(&self, work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
        let done =
            self.runtime.as_ref().and_then(|it| it.block_on(self.closed.run_until_cancelled(work)));
        done.unwrap_or_else(|| Err(io::Error::other("the broker is stopping")))
    }

    async fn upload(&self, path: &Path, mut file: File) -> io::Result<()> {
        let mut next = || {
            let mut part = Vec::new();
            (&mut file).take(PART_LEN).read_to_end(&mut part).map(|_| part)
        };
        let mut part = next()?;
        if (part.len() as u64) < PART_LEN {
            return Ok(self.objects.put(path, part.into()).await.map(drop)?);
        }
        let mut upload = self.objects.put_multipart(path).await?;
        let send = async {
            while !part.is_empty() {
                upload.put_part(part.into()).await?;
                part = next()?;
            }
            Ok(upload.complete().await.map(drop)?)
        };
        let sent = send.await;
        if sent.is_err() {
            upload.abort().await.ok();
        }
        sent
    }
}

/// Credentials come from the environment, so that no config that a tool prints holds them.
fn s3(bucket: &str, config: &BrokerConfig) -> AmazonS3Builder {
    apogee_remoting::tls::share_provider();
    let retry = RetryConfig { max_retries: 2, ..RetryConfig::default() };
    // Copying a gigabyte within S3 is one request.
    let limit = ClientOptions::new().with_timeout(Duration::from_secs(120));
    let mut s3 = AmazonS3Builder::from_env()
        .with_bucket_name(bucket)
        .with_client_options(limit)
        .with_retry(retry);
    if let Some(endpoint) = &config.archive_endpoint {
        s3 = s3.with_endpoint(endpoint).with_allow_http(endpoint.starts_with("http://"));
    }
    config.archive_region.iter().fold(s3, AmazonS3Builder::with_region)
}

/// `None` where there is no such object.
fn found<T>(result: object_store::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        result => Ok(Some(result?)),
    }
}

impl apogee_store::Archive for Archive {
    fn folder(&self) -> &str {
        &self.folder
    }

    fn put(&self, key: &str, file: &std::path::Path) -> io::Result<()> {
        self.run(self.upload(&self.path(key)?, File::open(file)?))
    }

    fn get(&self, key: &str, range: Range<u64>) -> io::Result<Vec<u8>> {
        let is_silent = self.timed_out_at.lock().is_some_and(|at| at.elapsed() < RETRY_AFTER);
        let turn = self.reads.try_acquire().ok().filter(|_| !is_silent);
        let _turn = turn.ok_or_else(|| io::Error::other("it is busy or silent; try again"))?;
        self.run(async {
            let read = timeout(READ_LIMIT, self.objects.get_range(&self.path(key)?, range)).await;
            Ok(read.inspect_err(|_| *self.timed_out_at.lock() = Some(Instant::now()))??.into())
        })
    }

    fn copy(&self, from: &str, to: &str) -> io::Result<()> {
        self.run(async { Ok(self.objects.copy(&self.path(from)?, &self.path(to)?).await?) })
    }

    fn exists(&self, key: &str) -> io::Result<bool> {
        self.run(async {
            Ok(found(timeout(READ_LIMIT, self.objects.head(&self.path(key)?)).await?)?.is_some())
        })
    }

    fn delete(&self, key: &str) -> io::Result<()> {
        self.run(async { found(self.objects.delete(&self.path(key)?).await).map(drop) })
    }

    fn list(&self, folder: &str) -> io::Result<Vec<String>> {
        let key =
            |path: Path| Path::from_iter(path.prefix_match(&self.prefix).into_iter().flatten());
        let keys =
            self.objects.list(Some(&self.path(folder)?)).map_ok(|it| key(it.location).into());
        self.run(async { Ok(keys.try_collect().await?) })
    }

    fn close(&self) {
        self.closed.cancel();
    }
}

impl Drop for Archive {
    /// A runtime may not be waited for from within another.
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
