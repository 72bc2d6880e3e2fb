//! A leader that no broker reaches can elect nobody, though Raft is content with it. The network
//! may be split there, or the node may be missing from the brokers' `controllerAddr`.

use std::{convert::Infallible, ops::Range, time::Duration};

use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::Consensus;

const PERIOD: Duration = Duration::from_millis(250);
/// A broker that starts reaches all nodes within this.
const SETTLING_TIME: Duration = Duration::from_secs(2);

/// The latest stretch of time in which some broker counts as alive here.
#[derive(Default)]
pub struct Audience(Mutex<Option<Range<Instant>>>);

impl Audience {
    /// Notes a report, whose broker counts as alive for `timeout`.
    pub fn hear(&self, timeout: Duration) {
        let (now, mut stretch) = (Instant::now(), self.0.lock());
        let old = stretch.take().filter(|it| it.contains(&now)).unwrap_or(now..now);
        *stretch = Some(old.start..old.end.max(now + timeout));
    }

    pub(super) fn is_steady(&self) -> bool {
        self.age().is_some_and(|age| age >= SETTLING_TIME)
    }

    /// `None` if there is no broker.
    fn age(&self) -> Option<Duration> {
        let (now, stretch) = (Instant::now(), self.0.lock());
        stretch.as_ref().filter(|it| it.contains(&now)).map(|it| now - it.start)
    }
}

impl Consensus {
    pub(super) async fn yield_if_unheard(&self) -> Infallible {
        let is_unheard = || self.leads() && self.audience.age().is_none();
        loop {
            sleep(PERIOD).await;
            if !is_unheard() {
                continue;
            }
            let others = self.voters().into_iter().filter(|(id, _)| *id != self.id);
            let asked = others.map(async |(id, node)| {
                let it = self.links.introduce(&node).await.ok()?;
                (it.id == id && it.hears_brokers).then_some((id, node))
            });
            if let Some((id, node)) = join_all(asked).await.into_iter().flatten().next()
                && is_unheard()
            {
                tracing::warn!(
                    "brokers reach {node} and not this node, so that one is to lead; \
                     check the network, and that their controllerAddr lists all nodes"
                );
                _ = self.raft.trigger().transfer_leader(id).await;
                sleep(SETTLING_TIME).await;
            }
        }
    }
}
