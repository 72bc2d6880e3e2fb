//! Keeping a push consumer's messages hidden while it works on them.
//!
//! A renewal leaves the handle as it is, so an ack may come through any entry point.

use std::{mem, sync::Arc, time::Duration};

use apogee_common::TopicName;
use apogee_remoting::protocol::pop::Extend;
use foldhash::HashMap;
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

use crate::{
    Config,
    acks::{Handle, Source},
    caller::{Caller, Proof},
    client::Client,
    proto::Code,
};

/// A consumer that is stuck for so long loses the message.
const MAX_LOAN: Duration = Duration::from_secs(3 * 3600);
/// For the messages of a consumer that leaves. It may still ack them.
const PARTING_MILLIS: u64 = 1000;
const AT_ONCE: usize = 512;

#[derive(Clone)]
struct Loan {
    source: Arc<Source>,
    /// That of the receive.
    proof: Option<Arc<Proof>>,
    since: Instant,
}

/// By topic and handle.
#[derive(Default)]
pub struct Loans(Mutex<HashMap<(TopicName, String), Loan>>);

impl Loans {
    /// A loan is renewed in its second period and in each one after, so one is always to spare.
    pub fn period(config: &Config) -> Duration {
        (config.renewed_invisible / 3).max(Duration::from_millis(1))
    }

    pub fn add(&self, caller: &Caller, source: &Arc<Source>, handle: String) {
        let loan =
            Loan { source: source.clone(), proof: caller.proof.clone(), since: Instant::now() };
        self.0.lock().insert((source.topic.clone(), handle), loan);
    }

    pub fn forget(&self) {
        self.0.lock().clear();
    }

    pub fn end(&self, source: &Source, handle: &str) {
        let mut all = self.0.lock();
        if !all.is_empty() {
            all.remove(&(source.topic.clone(), handle.into()));
        }
    }
}

impl Client {
    pub fn renewal(&self) -> Extend {
        let invisible_millis = self.entry.config.renewed_invisible.as_millis() as u64;
        Extend { invisible_millis, keeps_handle: true }
    }

    pub async fn renew_loans(self: &Arc<Self>) {
        let period = Loans::period(&self.entry.config);
        let due = {
            let mut all = self.loans.0.lock();
            all.retain(|_, loan| loan.since.elapsed() < MAX_LOAN);
            let due = all.iter().filter(|(_, loan)| loan.since.elapsed() >= period);
            Vec::from_iter(due.map(|((_, handle), loan)| (handle.clone(), loan.clone())))
        };
        // A broker that does not answer must not cost the other loans their next renewal.
        timeout(period, self.extend_all(due, self.renewal())).await.ok();
    }

    pub async fn return_loans(self: &Arc<Self>) {
        let all = mem::take(&mut *self.loans.0.lock()).into_iter();
        let all = all.map(|((_, handle), loan)| (handle, loan)).collect();
        self.extend_all(all, Extend { invisible_millis: PARTING_MILLIS, keeps_handle: true }).await;
    }

    async fn extend_all(self: &Arc<Self>, mut loans: Vec<(String, Loan)>, how: Extend) {
        loans
            .sort_by_cached_key(|(handle, _)| self.lines.has_failed_lately(Handle::broker(handle)));
        let extend = |(handle, Loan { source, proof, .. }): (String, Loan)| {
            let (caller, how) =
                (Caller { client: self.clone(), patience: None, proof }, how.clone());
            async move {
                let extended = caller.extend(&source, &handle, how).await;
                if extended.is_err_and(|status| status.code() == Code::InvalidReceiptHandle) {
                    caller.client.loans.end(&source, &handle);
                }
            }
        };
        stream::iter(loans).for_each_concurrent(AT_ONCE, extend).await;
    }
}
