//! Asking producers about the transactions that they have left undecided.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use apogee_common::{LogOffset, Timestamp};
use apogee_store::{Change, Transaction, Wait};
use foldhash::HashMap;
use tokio::{task::spawn_blocking, time::sleep};

use super::{TransactionError, Transactions};
use crate::{
    copies,
    groups::append_all,
    members::{Client, Notice},
};

/// A check is late by a quarter of the shorter of the two keys, but within these.
const MIN_TICK: Duration = Duration::from_millis(10);
const MAX_TICK: Duration = Duration::from_secs(1);
/// For one group in one tick. Java's producer queues 2,000 checks, and drops the rest.
const MAX_CHECKS: usize = 1000;

impl Transactions {
    pub async fn keep_checking(self: Arc<Self>) {
        let shortest = self.config.transaction_timeout.min(self.config.transaction_check_interval);
        loop {
            sleep((shortest / 4).clamp(MIN_TICK, MAX_TICK)).await;
            if self.store.open_transactions() > 0 {
                let this = self.clone();
                if let Ok(Err(error)) = spawn_blocking(move || this.check(Timestamp::now())).await {
                    tracing::error!("cannot check transactions: {error}");
                }
            }
        }
    }

    pub fn has_given_up(&self, open: &Transaction) -> bool {
        open.checks >= self.config.transaction_check_max
    }

    fn is_due(&self, open: &Transaction, now: Timestamp) -> bool {
        let patience = match (open.checks, open.immunity_millis) {
            (0, Some(immunity)) => immunity,
            (0, None) => self.config.transaction_timeout.as_millis() as u64,
            _ => self.config.transaction_check_interval.as_millis() as u64,
        };
        !self.has_given_up(open) && now - open.touched_at > patience
    }

    /// Sends the checks that are due, and counts those that could be sent. May block.
    fn check(&self, now: Timestamp) -> Result<(), TransactionError> {
        let (mut groups, mut sent) = (HashMap::default(), Vec::new());
        // An offset that is not confirmed may yet name another message, which would get the verdict.
        let confirmed = self.store.positions().confirmed;
        let open = self.store.transactions().take_while(|&(half, _)| half < confirmed);
        for (half, open) in open.filter(|(_, open)| self.is_due(open, now)) {
            let (producers, count) = groups
                .entry(open.producer_group.clone())
                .or_insert_with(|| (self.members.producers(&open.producer_group), 0));
            if producers.is_empty() || *count == MAX_CHECKS {
                continue;
            }
            match self.ask(half, &open, producers) {
                Ok(true) => {
                    *count += 1;
                    sent.push(Change::Checked(half));
                }
                Ok(false) => *count = MAX_CHECKS,
                Err(error) => {
                    if let Some(count) = self.unreadable.count(Instant::now()) {
                        tracing::error!(count, %half, "cannot send transactions' checks: {error}");
                    }
                }
            }
        }
        append_all(&self.store, &sent)?;
        Ok(())
    }

    /// Returns whether a producer was reached. Each check goes to another, in case one is stuck.
    fn ask(
        &self,
        half: LogOffset,
        open: &Transaction,
        producers: &[Arc<Client>],
    ) -> Result<bool, TransactionError> {
        let (mut stored, mut shown) = (Vec::new(), Vec::new());
        self.store.record((half, open.len), Wait::ForDisk, &mut stored)?;
        copies::show(&copies::parse(&stored)?, 0, &mut shown);
        let record = copies::parse(&shown)?;
        let first = (half.0 + u64::from(open.checks)) as usize % producers.len();
        let mut in_turn = producers.iter().cycle().skip(first).take(producers.len());
        let is_sent = in_turn.any(|producer| (producer.notify)(Notice::Check(&record)));
        if is_sent && open.checks + 1 == self.config.transaction_check_max {
            tracing::warn!(
                id = %record.id(), group = ?open.producer_group,
                "sent a transaction's last check; if it stays undecided, see mqadmin transactions"
            );
        }
        Ok(is_sent)
    }
}
