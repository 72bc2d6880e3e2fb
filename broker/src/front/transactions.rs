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
        &self,
        frame: &Frame<'_>,
        replies: &mut Replies,
    ) -> Result<(), Refused> {
        let EndTransaction { half, producer_group, verdict, .. } = frame.header()?;
        let (head, commit) = (frame.head(), verdict == Verdict::Commit);
        let call =
            Call { session: self, request: head, request_len: producer_group.len(), replies };
        if verdict == Verdict::Unknown {
            call.now(done()?);
            return Ok(());
        }
        match self.parts.transactions.settle(half, Some(producer_group), commit, Wait::Never) {
            Ok(end) => call.settled(changed(end, ())),
            // A check can cross the verdict, so most that come twice are nothing to look into.
            Err(TransactionError::NotOpen(_)) if head.is_one_way() => {}
            Err(TransactionError::NotOpen(_) | TransactionError::Read(ReadError::WouldBlock)) => {
                call.later(self.end_slowly(half, producer_group.into(), commit));
            }
            Err(error) => {
                // The producer may never hear of it, but will be asked again.
                tracing::debug!(%half, "refused a transaction's verdict: {error}");
                return Err(error.into());
            }
        }
        Ok(())
    }

    fn end_slowly(
        &self,
        half: LogOffset,
        group: String,
        commit: bool,
    ) -> impl Future<Output = Answered> + use<> {
        let (parts, turns, tenure) = (self.parts.clone(), self.blocking.clone(), self.tenure);
        async move {
            let p = parts.clone();
            let settle =
                move || match p.transactions.settle(half, Some(&group), commit, Wait::ForDisk) {
                    // The first verdict shows before its copy can be read.
                    Err(TransactionError::NotOpen(_)) => Ok((false, p.store.append(|_| ())?.1)),
                    settled => Ok((true, settled?)),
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
