//! When a client may be told that its change is stored.

use apogee_common::LogOffset;
use apogee_ha::Shortfall;
use apogee_remoting::protocol::status;
use apogee_store::{Tenure, WriteError};
use tokio::time::timeout;

use super::{Capabilities, refusal::Refused};

/// What is amiss with records that stay in the log all the same.
#[derive(Clone, Copy, PartialEq)]
pub enum Flaw {
    Unflushed,
    /// They did not reach enough slaves in time.
    Uncopied,
    Short(Shortfall),
}

/// `tenure` is the store's from before the records up to `end` were appended.
impl Capabilities {
    #[inline]
    pub fn is_settled(&self, tenure: Tenure, end: LogOffset) -> bool {
        self.store.is_settled(end) && self.node.copies.suffice(end) && self.store.tenure() == tenure
    }

    /// Waits for the disk and the replicas.
    pub fn outcome(
        &self,
        tenure: Tenure,
        end: LogOffset,
    ) -> impl Future<Output = Result<Option<Flaw>, Refused>> + use<> {
        let (config, copies) = (&self.config, self.node.copies.clone());
        let is_elected = config.enable_controller_mode;
        let limit = if is_elected { config.slave_timeout } else { config.sync_flush_timeout };
        let settled = timeout(limit, self.store.settled(end));
        let copied = copies.waiter(end).map(|copied| timeout(config.slave_timeout, copied));
        let is_same_tenure = self.store.tenure() == tenure;
        async move {
            if !is_same_tenure {
                return Err(WriteError::Unconfirmed.into());
            }
            let Ok(settled) = settled.await else {
                let late =
                    || Refused::new(status::UNAVAILABLE, "the replicas did not confirm it in time");
                return if is_elected { Err(late()) } else { Ok(Some(Flaw::Unflushed)) };
            };
            settled?;
            Ok(match copied {
                None => copies.shortfall().map(Flaw::Short),
                Some(copied) => match copied.await {
                    Ok(Ok(())) => None,
                    Ok(Err(_)) => Some(Flaw::Short(Shortfall::NoSlave)),
                    Err(_) => Some(Flaw::Uncopied),
                },
            })
        }
    }

    /// The same for any change but a send. Consumers and operators go on with too few replicas.
    pub fn settled(
        &self,
        tenure: Tenure,
        end: LogOffset,
    ) -> impl Future<Output = Result<(), Refused>> + use<> {
        let outcome = self.outcome(tenure, end);
        let late = |place| {
            Refused::new(
                status::UNAVAILABLE,
                format_args!("the change is made but not yet on {place}"),
            )
        };
        async move {
            match outcome.await? {
                None | Some(Flaw::Short(Shortfall::NoSlave | Shortfall::TooFew)) => Ok(()),
                Some(Flaw::Short(blocked)) => Err(blocked.into()),
                Some(Flaw::Unflushed) => Err(late("disk")),
                Some(Flaw::Uncopied) => Err(late("a slave")),
            }
        }
    }
}

/// The code for a send that is stored. Clients take 10, 11 and 12 for results, and do not retry.
pub fn send_code(flaw: Option<Flaw>) -> Result<i32, Refused> {
    match flaw {
        None => Ok(status::SUCCESS),
        Some(Flaw::Unflushed) => Ok(status::FLUSH_TIMEOUT),
        Some(Flaw::Uncopied) => Ok(status::SLAVE_TIMEOUT),
        Some(Flaw::Short(Shortfall::NoSlave)) => Ok(status::NO_SLAVE),
        Some(Flaw::Short(shortfall)) => Err(shortfall.into()),
    }
}
