//! The HA port: sending the log, a seed or a single record to the replica that asks.

use std::{convert::Infallible, mem, net::SocketAddr, ops::Range, sync::Arc, time::Duration};

use apogee_acl::{Caller, Denial, Need};
use apogee_common::LogOffset;
use apogee_remoting::tls::{Incoming, Stream};
use apogee_store::{ReadError, Wait};
use tokio::{
    sync::watch,
    task::{spawn_blocking, yield_now},
    time::{sleep, timeout},
};

use crate::{
    Commit, Leader, LinkError, Node,
    wire::{
        self, CHUNK_LEN, GREETING, Hello, MAX_SILENCE, MAX_WORK, Message, PING_PERIOD, Proof,
        Reader, Request, Writer,
    },
};

/// A follower may hear of an election before its winner does.
const OFFICE_PATIENCE: Duration = Duration::from_secs(2);
/// Where no reply waits for slaves, a busy log is sent this often, in fewer and larger writes.
const ASYNC_PACE: Duration = Duration::from_millis(1);
const OTHER_LOG: &str =
    "the two logs that RocketMQ left differ; empty the directory whose data is not wanted";
const MAX_ADDRESS_LEN: usize = 300;
const RIGHTS_PERIOD: Duration = Duration::from_millis(500);

impl Node {
    /// Serves one connection to the HA port.
    pub async fn serve(self: Arc<Self>, incoming: Incoming) {
        let peer = incoming.peer;
        let Some(stream) = incoming.open(MAX_SILENCE).await else { return };
        match self.answer(peer, stream).await {
            Ok(()) | Err(LinkError::Closed) => {}
            Err(error @ LinkError::Protocol) => tracing::debug!(%peer, "on the HA port: {error}"),
            Err(error) => tracing::warn!(%peer, "stopped sending the log: {error}"),
        }
    }

    async fn answer(&self, from: SocketAddr, stream: Stream) -> Result<(), LinkError> {
        let (mut reader, mut writer) = wire::split(stream);
        let (request, caller) = match reader.opening().await? {
            (Message::Open { broker_name, request }, proof) => {
                match self.admit(from, &broker_name, proof) {
                    Ok(caller) => (request, caller),
                    Err(cause) => return writer.send(&Message::Refused(cause)).await,
                }
            }
            (other, _) => return Err(other.unexpected()),
        };
        tokio::select! {
            ended = self.carry_out(request, reader, writer) => ended,
            Some(denial) = demotion(caller) => Err(LinkError::Refused(denial.to_string())),
        }
    }

    async fn carry_out(
        &self,
        request: Request,
        reader: Reader,
        mut writer: Writer,
    ) -> Result<(), LinkError> {
        match request {
            Request::Follow(hello) => match self.leader_for(&hello).await {
                Ok(leader) => self.lead(&leader, hello, reader, writer).await,
                Err(cause) => writer.send(&Message::Refused(cause)).await,
            },
            Request::Reclaim => self.give_back(reader, writer).await,
            Request::Fetch(wanted) => {
                let store = self.store.clone();
                writer.unsent =
                    spawn_blocking(move || store.copy_of(&wanted)).await?.unwrap_or_default();
                writer.flush().await
            }
        }
    }

    /// Every request here shows the whole log, so each needs an admin.
    fn admit(
        &self,
        from: SocketAddr,
        broker_name: &str,
        proof: &[u8],
    ) -> Result<Option<Caller>, String> {
        let proof: Proof = postcard::from_bytes(proof).unwrap_or_default();
        let fields = proof.iter().map(|(key, value)| (key.as_bytes(), value.as_bytes())).collect();
        let request = apogee_acl::Request { from, code: 0, fields, body: GREETING };
        let caller = self.guard.as_ref().map(|guard| guard.identify(&request).and_then(admin));
        let caller = caller.transpose().map_err(|denial| denial.to_string())?;
        let own = &self.card.broker_name;
        if broker_name == own { Ok(caller) } else { Err(format!("this is {own}")) }
    }

    async fn leader_for(&self, hello: &Hello) -> Result<Arc<Leader>, String> {
        let (epoch, format) = (hello.epoch, self.store.format());
        if hello.format < format {
            return Err(format!("the log has format {format}; upgrade this replica"));
        }
        if hello.ha_address.len() > MAX_ADDRESS_LEN || hello.ha_address == self.ha_address {
            return Err("a replica needs an HA address of its own; see brokerIP2".into());
        }
        let mut leaders = self.leader.subscribe();
        let fits =
            |leader: &Option<Arc<Leader>>| leader.as_ref().is_some_and(|it| it.epoch() == epoch);
        let leader = timeout(OFFICE_PATIENCE, leaders.wait_for(fits)).await;
        leader.ok().and_then(|leader| leader.ok()?.clone()).ok_or_else(|| match epoch {
            Some(epoch) => format!("it is not the master of epoch {epoch}"),
            None => "it is not a master with a fixed role".into(),
        })
    }

    /// Shows the follower the log's outline. Returns where it wants to start, unless it took a seed.
    async fn agree(
        &self,
        reader: &mut Reader,
        writer: &mut Writer,
    ) -> Result<Option<LogOffset>, LinkError> {
        let log = self.outline();
        if let Some(part) = log.inherited {
            writer.send(&Message::Inherited(part)).await?;
        }
        writer.send(&Message::Outline { log, format: self.store.known_format() }).await?;
        match reader.next(MAX_WORK).await?.0 {
            Message::Start(at) if at <= self.store.positions().appended => Ok(Some(at)),
            Message::Seed => self.send_seed(Range::default(), writer).await.map(|()| None),
            Message::SeedAround { start, held } => {
                let store = self.store.clone();
                match spawn_blocking(move || store.continues(held)).await? {
                    true => self.send_seed(start..held.end, writer).await?,
                    false => writer.send(&Message::Refused(OTHER_LOG.into())).await?,
                }
                Ok(None)
            }
            other => Err(other.unexpected()),
        }
    }

    async fn lead(
        &self,
        leader: &Arc<Leader>,
        hello: Hello,
        mut reader: Reader,
        mut writer: Writer,
    ) -> Result<(), LinkError> {
        let mut leaders = self.leader.subscribe();
        let is_over = leaders.wait_for(|it| !it.as_ref().is_some_and(|it| Arc::ptr_eq(it, leader)));
        let link = async {
            let Some(start) = self.agree(&mut reader, &mut writer).await? else { return Ok(()) };
            tracing::info!(replica = ?hello.ha_address, %start, "a replica follows");
            let link = Attached { leader, number: leader.connected(hello, start) };
            let (taken, to_confirm) = watch::channel((0, start));
            let Err(error) = tokio::select! {
                ended = self.ship(&link, start, to_confirm, &mut writer) => ended,
                ended = self.listen(&link, taken, &mut reader) => ended,
            };
            Err(error)
        };
        tokio::select! {
            biased;
            _ = is_over => Ok(()),
            ended = link => ended,
        }
    }

    /// `taken` gives the follower's last commits that were merged, and the log's end after that.
    async fn ship(
        &self,
        link: &Attached<'_>,
        mut sent: LogOffset,
        mut taken: watch::Receiver<(u64, LogOffset)>,
        writer: &mut Writer,
    ) -> Result<Infallible, LinkError> {
        let is_awaited = self.copies.slaves > 0 || link.leader.epoch().is_some();
        loop {
            let len = self.gather(&mut sent, &mut writer.unsent).await?;
            let (serial, end) = *taken.borrow();
            if sent >= end && taken.has_changed().unwrap_or(false) {
                Message::Taken(serial).encode(&mut writer.unsent, |_| ());
                taken.mark_unchanged();
            }
            if !link.leader.sent(link.number, sent, len) {
                return Err(LinkError::Closed);
            }
            writer.flush().await?;
            if !is_awaited && (1..CHUNK_LEN).contains(&len) {
                sleep(ASYNC_PACE).await;
            }
            timeout(PING_PERIOD, self.store.grown(sent)).await.ok();
            // The other connections that are ready append first, and share this write.
            yield_now().await;
        }
    }

    async fn listen(
        &self,
        link: &Attached<'_>,
        taken: watch::Sender<(u64, LogOffset)>,
        reader: &mut Reader,
    ) -> Result<Infallible, LinkError> {
        loop {
            match reader.next(MAX_SILENCE).await?.0 {
                Message::Ack(held) => link.leader.acked(link.number, held),
                Message::Progress { serial, commits } => {
                    (link.leader.merge)(Commit::flip_times(commits))?;
                    taken.send_replace((serial, self.store.positions().appended));
                }
                other => return Err(other.unexpected()),
            }
        }
    }

    /// A slave's answer to its starting master.
    async fn give_back(&self, mut reader: Reader, mut writer: Writer) -> Result<(), LinkError> {
        if self.leader.borrow().is_some() {
            return writer.send(&Message::Refused("it is a master itself".into())).await;
        }
        let (serial, commits) = self.side.0.borrow().after(0);
        writer.send(&Message::Progress { serial, commits: Commit::flip_times(commits) }).await?;
        let Some(mut sent) = self.agree(&mut reader, &mut writer).await? else { return Ok(()) };
        while self.gather(&mut sent, &mut writer.unsent).await? > 0 {
            writer.flush().await?;
        }
        writer.send(&Message::End).await
    }

    /// Appends a frame with the next of the log, which may be none, and returns how much that is.
    async fn gather(&self, sent: &mut LogOffset, out: &mut Vec<u8>) -> Result<usize, LinkError> {
        let read = |store: &apogee_store::Store, from, wait, out: &mut Vec<u8>| {
            let (start, confirmed) = (out.len(), store.positions().confirmed);
            let data = Message::Data { at: from, confirmed };
            let read = data.encode(out, |out| store.log_bytes(from, CHUNK_LEN, wait, out));
            read.inspect_err(|_| out.truncate(start))
        };
        let (from, start) = (*sent, out.len());
        let mut next = read(&self.store, from, Wait::Never, out);
        if matches!(next, Err(ReadError::WouldBlock)) {
            let (store, mut own) = (self.store.clone(), mem::take(out));
            (next, *out) =
                spawn_blocking(move || (read(&store, from, Wait::ForDisk, &mut own), own)).await?;
        }
        *sent = next?;
        Ok(if *sent == from { 0 } else { out.len() - start })
    }

    /// The receiver has the log within `held`.
    async fn send_seed(
        &self,
        held: Range<LogOffset>,
        writer: &mut Writer,
    ) -> Result<(), LinkError> {
        let store = self.store.clone();
        let seed = Arc::new(spawn_blocking(move || store.seed()).await??.around(held));
        for (part, len) in seed.parts() {
            for at in (0..len).step_by(CHUNK_LEN) {
                let (seed, mut frame) = (seed.clone(), mem::take(&mut writer.unsent));
                let read = move || {
                    let read = Message::Part { part, at }.encode(&mut frame, |out| {
                        let start = out.len();
                        out.resize(start + CHUNK_LEN.min((len - at) as usize), 0);
                        seed.read(part, at, &mut out[start..])
                    });
                    read.map(|()| frame)
                };
                writer.unsent = spawn_blocking(read).await??;
                writer.flush().await?;
            }
        }
        writer.send(&Message::End).await
    }
}

fn admin(caller: Caller) -> Result<Caller, Denial> {
    caller.require(Need::Admin).map(|()| caller)
}

/// Waits until the caller is no longer an admin. Without access control it ends at once.
async fn demotion(caller: Option<Caller>) -> Option<Denial> {
    let caller = caller?;
    loop {
        sleep(RIGHTS_PERIOD).await;
        if let Err(denial) = caller.renewed().and_then(admin) {
            return Some(denial);
        }
    }
}

/// A link that the leader knows of, until this is dropped.
struct Attached<'a> {
    leader: &'a Leader,
    number: u64,
}

impl Drop for Attached<'_> {
    fn drop(&mut self) {
        self.leader.disconnected(self.number);
    }
}
