//! How this process introduces itself to the servers that it calls.

use std::{fmt, sync::Arc, time::Duration};

use tokio::net::ToSocketAddrs;

use crate::{
    client::{CallError, Connection},
    frame::Frames,
};

/// Gives the fields to add to a request with these fields and this body.
type Signer = dyn Fn(&[(&[u8], &[u8])], &[u8]) -> Vec<(&'static str, String)> + Send + Sync;

/// The default signs nothing.
#[derive(Clone, Default)]
pub struct Dialer(Option<Arc<Signer>>);

impl Dialer {
    pub fn signing(signer: Arc<Signer>) -> Self {
        Self(Some(signer))
    }

    /// Every call on the connection is signed.
    pub async fn open(
        &self,
        address: impl ToSocketAddrs,
        limit: Duration,
    ) -> Result<Connection, CallError> {
        let mut connection = Connection::open(address, limit).await?;
        connection.dialer = self.clone();
        Ok(connection)
    }

    /// For a protocol that has no frames of this kind.
    pub fn signature(&self, body: &[u8]) -> Vec<(&'static str, String)> {
        self.0.as_ref().map(|signer| signer(&[], body)).unwrap_or_default()
    }

    /// Signs the whole frames that `out` holds from `start` on.
    #[inline]
    pub fn sign(&self, out: &mut Vec<u8>, start: usize) {
        let Some(signer) = &self.0 else { return };
        for frame in Frames::new(&mut out.split_off(start)) {
            let added = signer(&Vec::from_iter(frame.fields()), frame.body);
            frame.write_with(frame.head(), &added, out);
        }
    }
}

impl fmt::Debug for Dialer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Dialer").field("signs", &self.0.is_some()).finish()
    }
}
