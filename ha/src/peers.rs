//! The other replicas of this broker's group, as far as it knows them.

use std::{
    collections::BTreeMap,
    io::{self, Read, Write},
    net::{TcpStream, ToSocketAddrs},
    path::Path,
    sync::Arc,
};

use apogee_remoting::frame::MAX_FRAME_LEN;
use apogee_store::{Replicas, Store, Wanted};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::{
    NoteError,
    notes::{self, Note},
    wire::{CONNECT_LIMIT, Card, Request},
};

const MAX_PEERS: usize = 64;

/// The format that each can apply, by HA address.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Known(BTreeMap<String, u32>);

impl Note for Known {
    const FILE: &str = "replicas.json";
    const LOSS: &str = "the addresses of the other replicas, which are learnt again";
}

/// They are on disk too, since recovery may need them before any has been heard from.
pub struct Peers {
    pub(crate) card: Card,
    known: watch::Sender<Known>,
}

impl Peers {
    pub fn load(root: &Path, card: Card) -> Result<Self, NoteError> {
        let known = watch::Sender::new(Known::load(root)?.unwrap_or_default());
        Ok(Self { card, known })
    }

    pub fn addresses(&self) -> Vec<String> {
        self.known.borrow().0.keys().cloned().collect()
    }

    /// The newest format that all of them can apply, if there are any.
    pub(crate) fn format(&self) -> Option<u32> {
        self.known.borrow().0.values().copied().min()
    }

    pub(crate) fn add(&self, address: &str, format: u32) {
        let mut known = self.known.borrow().0.clone();
        known.insert(address.into(), format);
        self.set(known);
    }

    pub(crate) fn set(&self, peers: impl IntoIterator<Item = (String, u32)>) {
        let new = Known(peers.into_iter().take(MAX_PEERS).collect());
        self.known.send_if_modified(|known| std::mem::replace(known, new.clone()) != new);
    }

    /// Saves every change from this call on.
    pub(crate) fn keep_saving(&self, store: Arc<Store>) -> impl Future<Output = ()> + use<> {
        let mut known = self.known.subscribe();
        async move {
            while known.changed().await.is_ok() {
                let note = known.borrow_and_update().clone();
                notes::save_or_log(note, &store).await;
            }
        }
    }

    fn fetch_from(&self, address: &str, wanted: &Wanted) -> io::Result<Vec<u8>> {
        let connect = |address| TcpStream::connect_timeout(&address, CONNECT_LIMIT).ok();
        let socket = address.to_socket_addrs()?.find_map(connect);
        let socket = socket.ok_or(io::ErrorKind::NotConnected)?;
        socket.set_read_timeout(Some(CONNECT_LIMIT))?;
        let server = socket.peer_addr()?;
        let mut stream = self.card.dialer.wrap(socket, server)?;
        stream.write_all(&self.card.opening(Request::Fetch(wanted.clone())))?;
        let mut record = Vec::new();
        // However it ends, the checksum tells whether the record is whole.
        stream.take(MAX_FRAME_LEN as u64).read_to_end(&mut record).ok();
        Ok(record)
    }
}

impl Replicas for Peers {
    fn fetch(&self, wanted: &Wanted) -> Option<Vec<u8>> {
        let mut copies = self.addresses().into_iter().flat_map(|it| self.fetch_from(&it, wanted));
        copies.find(|record| apogee_common::record::verify_copy(record, wanted.offset).is_ok())
    }
}
