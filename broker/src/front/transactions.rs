//! Verdicts on transactions, from producers and from operators.

use apogee_common::{LogOffset, properties::UNIQUE_KEY, record::Record};
use apogee_remoting::{
    frame::Frame,
    protocol::transactions::{
        CheckTransaction, EndTransaction, ListTransactions, OpenTransaction, OpenTransactions,
        SettleTransaction, Verdict,
    },
    server::Replies,
};
use apogee_store::{ReadError, Wait};

use super::{
    Session,
    answer::{Answered, Call, Changed, changed, done, json, list_limit, off_reactor},
    refusal::Refused,
};
use crate::transactions::{TransactionError, Transactions, Undecided};

impl Session {
    pub(super) fn end_transaction(
        &mut self,
        frame: &Frame<'_>,
        replies: &mut Replies,
    ) -> Result<(), Refused> {
        let EndTransaction { half, producer_group, verdict, .. } = frame.header()?;
        let (head, commit) = (frame.head(), verdict == Verdict::Commit);
        let may_settle = self.may_settle(half)?;
        let call =
            Call { session: self, request: head, request_len: producer_group.len(), replies };
        if verdict == Verdict::Unknown {
            call.now(done()?);
            return Ok(());
        }
        let settled = match may_settle {
            true => self.parts.transactions.settle(half, Some(producer_group), commit, Wait::Never),
            false => Err(TransactionError::NotOpen(half)),
        };
        match settled {
            Ok(end) => call.settled(changed(end, ())),
            // A check can cross the verdict, so most that come twice are nothing to look into.
            Err(TransactionError::NotOpen(_)) if head.is_one_way() => {}
            Err(TransactionError::NotOpen(_)) => call.later(self.end_slowly(half, None, commit)),
            Err(TransactionError::Read(ReadError::WouldBlock)) => {
                call.later(self.end_slowly(half, Some(producer_group.into()), commit));
            }
            Err(error) => {
                // The producer may never hear of it, but will be asked again.
                tracing::debug!(%half, "refused a transaction's verdict: {error}");
                return Err(error.into());
            }
        }
        Ok(())
    }

    /// Without a group it only confirms an earlier verdict: what has opened since was not judged.
    fn end_slowly(
        &self,
        half: LogOffset,
        group: Option<String>,
        commit: bool,
    ) -> impl Future<Output = Answered> + use<> {
        let (parts, turns, tenure) = (self.parts.clone(), self.blocking.clone(), self.tenure);
        async move {
            let p = parts.clone();
            let settle = move || {
                let settle =
                    |it: &str| p.transactions.settle(half, Some(it), commit, Wait::ForDisk);
                match group.as_deref().map(settle) {
                    // The first verdict shows before its copy can be read.
                    None | Some(Err(TransactionError::NotOpen(_))) => {
                        Ok((false, p.store.append(|_| ())?.1))
                    }
                    Some(settled) => Ok((true, settled?)),
                }
            };
            let (is_first, end) = off_reactor(&turns, settle).await?;
            parts.settled(tenure, end).await?;
            if !is_first {
                off_reactor(&turns, move || Ok(parts.transactions.confirm(half, commit)?)).await?;
            }
            done()
        }
    }
}

pub fn check<'a>(half: &Record<'a>) -> CheckTransaction<'a> {
    let unique_key = half.properties.get(UNIQUE_KEY).unwrap_or_default();
    CheckTransaction {
        topic: half.topic,
        queue_offset: half.queue_offset,
        half: half.log_offset,
        unique_key,
        transaction_id: unique_key,
        id: half.id(),
    }
}

pub fn settle(
    transactions: &Transactions,
    SettleTransaction { id, commit }: SettleTransaction,
) -> Result<Changed, Refused> {
    let end = transactions.overrule(id, commit)?;
    tracing::info!(%id, commit, "an operator settled a transaction");
    Ok(changed(end, ()))
}

pub fn list(transactions: &Transactions, request: ListTransactions) -> Answered {
    let (topic, group) = (request.topic.as_ref(), request.producer_group.as_deref());
    let (oldest, total) = transactions.list(topic, group, list_limit(request.limit));
    let show = |Undecided { transaction, topic, names, stored_at }| OpenTransaction {
        id: names.id,
        unique_key: names.unique_key,
        keys: names.keys,
        topic,
        producer_group: transaction.producer_group.to_string(),
        stored_at,
        checks: transaction.checks,
        given_up: transactions.has_given_up(&transaction),
    };
    json(&OpenTransactions { total, oldest: oldest.into_iter().map(show).collect() })
}
