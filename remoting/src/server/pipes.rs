//! Connections from within this process, served like any other.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use tokio::{io::duplex, sync::Semaphore};

use super::{Peer, Session, buffers, connection, rally::Rally};
use crate::tls::Stream;

const CAPACITY: usize = 64 << 10;

pub struct Pipes(Arc<Semaphore>);

impl Default for Pipes {
    fn default() -> Self {
        Self(buffers::budget().into())
    }
}

impl Pipes {
    /// Returns the caller's end, and the work of serving the other as if it came `from` there.
    pub fn open<S: Session>(
        &self,
        from: SocketAddr,
        session: impl FnOnce(Peer) -> S,
    ) -> (Stream, impl Future<Output = ()> + Send + 'static) {
        let ((near, far), (peer, pushes)) = (duplex(CAPACITY), Peer::new(from));
        let (far, session, budget) = (Stream::Right(Box::new(far)), session(peer), self.0.clone());
        let served = async move {
            let serve =
                connection::serve(far, session, pushes, budget, Rally::off(), Duration::MAX);
            if let Err(reason) = serve.await {
                reason.log(from);
            }
        };
        (Stream::Right(Box::new(near)), served)
    }
}
