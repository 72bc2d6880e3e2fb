//! Copying another replica's log.

use std::{
    convert::Infallible,
    time::{Duration, Instant},
};

use apogee_common::{LogOffset, Timestamp};
use apogee_remoting::protocol::{replication::LinkStatus, roster::Member};
use apogee_store::{Lineage, ReplicateError, Store, TruncateError};
use tokio::{sync::Notify, task::yield_now, time::sleep};

use crate::{
    Commit, LinkError, Node,
    rate::Rate,
    rules::{Outline, Plan},
    wire::{self, CHUNK_LEN, Hello, MAX_SILENCE, MAX_WORK, Message, Reader, Request, Writer},
};

const QUICK_RETRY: Duration = Duration::from_millis(100);
/// After trouble that an operator must look into.
const SLOW_RETRY: Duration = Duration::from_secs(2);
/// A disk that lags slows the copying, but never stops it: only the data says what is confirmed,
/// and memory is freed only by that.
const CONGESTION_PAUSE: Duration = Duration::from_millis(5);

/// A fresh start has arrived, and takes effect when the store is opened again.
pub struct Seeded;

impl Node {
    /// Follows whichever master `locate` gives the HA address of. In controller mode that master
    /// must have `epoch`, and counts this replica as `member`, if at all.
    pub async fn follow<F: Future<Output = Option<String>>>(
        &self,
        locate: impl Fn() -> F,
        epoch: Option<u32>,
        member: Option<Member>,
    ) -> Seeded {
        let (ha_address, format) = (self.ha_address.clone(), self.store.known_format());
        let (hello, mut damaged, mut needs_seed) =
            (Hello { ha_address, format, epoch, member }, None, false);
        loop {
            let Some(master) = locate().await else {
                self.note_trouble(None, "no name server knows of one".into());
                sleep(QUICK_RETRY).await;
                continue;
            };
            let error = match self.follow_once(&master, &hello, needs_seed).await {
                Ok(seeded) => return seeded,
                Err(error) => error,
            };
            // Twice is the master's own damage, which a seed carries over as it is.
            if let LinkError::Replicate(ReplicateError::Damaged { offset, .. }) = error {
                needs_seed = damaged.replace(offset) == Some(offset);
            }
            let is_passing = matches!(
                error,
                LinkError::Io(_) | LinkError::Closed | LinkError::Silent(_) | LinkError::Refused(_)
            );
            self.note_trouble(Some(master), error.to_string());
            sleep(if is_passing { QUICK_RETRY } else { SLOW_RETRY }).await;
        }
    }

    fn note_trouble(&self, master: Option<String>, trouble: String) {
        let mut link = self.link.lock();
        if link.trouble.as_ref() != Some(&trouble) {
            tracing::warn!(master, "not following the master: {trouble}");
        }
        (link.master, link.trouble) = (master, Some(trouble));
    }

    async fn follow_once(
        &self,
        master: &str,
        hello: &Hello,
        needs_seed: bool,
    ) -> Result<Seeded, LinkError> {
        let request = Request::Follow(hello.clone());
        let (mut reader, mut writer) = wire::connect(master, &self.card, request).await?;
        let (source, format) = outline(&mut reader).await?;
        let Some(start) = self.line_up(&source, needs_seed, &mut reader, &mut writer).await? else {
            return Ok(Seeded);
        };
        tracing::info!(master, %start, "following the master");
        if hello.epoch.is_none() {
            self.peers.set([(master.into(), format)]);
        }
        let status =
            LinkStatus { master: Some(master.into()), is_connected: true, ..LinkStatus::default() };
        (*self.link.lock(), *self.alone_since.lock()) = (status, None);
        let (_connected, pinged) = (Connected(self), Notify::new());
        tokio::select! {
            biased;
            ended = self.receive(&mut reader, &pinged) => Err(ended.err().unwrap_or(LinkError::Protocol)),
            Err(error) = self.acknowledge(start, &mut writer, &pinged) => Err(error),
        }
    }

    /// Makes this log a prefix of `source`, asks for the rest and returns where that starts; or
    /// takes a seed.
    pub(crate) async fn line_up(
        &self,
        source: &Outline,
        needs_seed: bool,
        reader: &mut Reader,
        writer: &mut Writer,
    ) -> Result<Option<LogOffset>, LinkError> {
        let mut own = self.outline();
        loop {
            let (store, log_id, end) = (self.store.clone(), source.log_id.clone(), own.end);
            let start = match own
                .plan(source)
                .map(|plan| if needs_seed { Plan::Seed } else { plan })?
            {
                Plan::Seed => return self.take_seed(source, reader, writer).await.map(|()| None),
                Plan::Adopt => self.on_disk(move || store.adopt(&log_id)).await?.map(|()| end)?,
                Plan::Follow(at) if at == end && store.held() == end => at,
                Plan::Follow(at) => match self.on_disk(move || cut(&store, at, end)).await? {
                    Err(LinkError::Truncate(TruncateError::BeforeCheckpoint {
                        checkpoint,
                        ..
                    })) => {
                        own.checkpoint = checkpoint;
                        continue;
                    }
                    start => start?,
                },
            };
            return writer.send(&Message::Start(start)).await.map(|()| Some(start));
        }
    }

    async fn take_seed(
        &self,
        source: &Outline,
        reader: &mut Reader,
        writer: &mut Writer,
    ) -> Result<(), LinkError> {
        let own = self.outline();
        let held = own.reusable_for(source);
        match held {
            Some(_) => tracing::info!("copying the other's state, and what this log lacks of it"),
            None => tracing::warn!(
                "this log cannot be continued from the other's, so a fresh start is being copied"
            ),
        }
        let (store, Outline { log_id, segment_len, inherited, .. }) =
            (self.store.clone(), source.clone());
        let prepare = move || {
            store.receive_seed(Lineage { log_id: &log_id, segment_len, inherited }, held.is_some())
        };
        let mut incoming = self.on_disk(prepare).await??;
        writer
            .send(
                &held.map_or(Message::Seed, |held| Message::SeedAround { start: own.start, held }),
            )
            .await?;
        loop {
            let (part, at, bytes) = match reader.next(MAX_WORK).await? {
                (Message::Part { part, at }, bytes) => (part, at, bytes.to_vec()),
                (Message::End, _) => return Ok(self.on_disk(move || incoming.finish()).await??),
                (other, _) => return Err(other.unexpected()),
            };
            let write = move || incoming.write(part, at, &bytes).map(|()| incoming);
            incoming = self.on_disk(write).await??;
        }
    }

    /// Applies the log as it comes, up to its end if the source names one.
    pub(crate) async fn receive(
        &self,
        reader: &mut Reader,
        pinged: &Notify,
    ) -> Result<(), LinkError> {
        let (mut partial, mut rate) = (Vec::new(), Rate::default());
        loop {
            match reader.next(MAX_SILENCE).await? {
                (Message::Data { at, confirmed }, bytes) => {
                    self.store.confirm(confirmed);
                    if partial.is_empty() {
                        partial.extend_from_slice(&bytes[self.store.replicate(at, bytes)?..]);
                    } else {
                        let at = LogOffset(at.0.saturating_sub(partial.len() as u64));
                        partial.extend_from_slice(bytes);
                        partial.drain(..self.store.replicate(at, &partial)?);
                    }
                    rate.count(bytes.len(), Instant::now());
                    self.note_data(confirmed, &rate);
                    pinged.notify_one();
                    // More is waiting, and would leave no turn for the acks or for clients.
                    if bytes.len() == CHUNK_LEN {
                        yield_now().await;
                    }
                }
                (Message::Taken(serial), _) => self.side.forget(serial),
                (Message::End, _) => return Ok(()),
                (other, _) => return Err(other.unexpected()),
            }
            if self.store.is_congested() {
                sleep(CONGESTION_PAUSE).await;
            }
        }
    }

    fn note_data(&self, confirmed: LogOffset, rate: &Rate) {
        let mut link = self.link.lock();
        (link.read_at, link.confirmed) = (Timestamp::now(), confirmed.0 as i64);
        link.bytes_per_second = rate.per_second;
    }

    /// Tells the master how far the log is held here, and what was committed here.
    async fn acknowledge(
        &self,
        mut acked: LogOffset,
        writer: &mut Writer,
        pinged: &Notify,
    ) -> Result<Infallible, LinkError> {
        let (mut side, mut told) = (self.side.0.subscribe(), 0);
        loop {
            while side.borrow().serial > told {
                let (serial, commits) = side.borrow().after(told);
                writer
                    .send(&Message::Progress { serial, commits: Commit::flip_times(commits) })
                    .await?;
                told = serial;
            }
            tokio::select! {
                biased;
                () = pinged.notified() => {}
                () = self.store.holds_more(acked) => {}
                _ = side.changed() => continue,
            }
            acked = self.store.held();
            writer.send(&Message::Ack(acked)).await?;
            self.link.lock().written_at = Timestamp::now();
        }
    }
}

/// With the format that the source knows.
pub(crate) async fn outline(reader: &mut Reader) -> Result<(Outline, u32), LinkError> {
    let mut inherited = None;
    loop {
        match reader.next(MAX_SILENCE).await?.0 {
            Message::Inherited(part) if inherited.is_none() => inherited = Some(part),
            Message::Outline { log, format } => return Ok((Outline { inherited, ..log }, format)),
            other => return Err(other.unexpected()),
        }
    }
}

/// Returns where the log then ends, which is earlier than `at` if the cut met damage.
fn cut(store: &Store, at: LogOffset, end: LogOffset) -> Result<LogOffset, LinkError> {
    if at < end {
        store.truncate(at)?;
    }
    store.flush()?;
    Ok(store.positions().appended)
}

struct Connected<'a>(&'a Node);

impl Drop for Connected<'_> {
    fn drop(&mut self) {
        let mut link = self.0.link.lock();
        (link.is_connected, link.bytes_per_second) = (false, 0);
        *self.0.alone_since.lock() = Some(Instant::now());
        self.0.orphaned.notify_one();
    }
}
