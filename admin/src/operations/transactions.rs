//! Transactions that no producer has decided.

use apogee_common::MessageId;
use apogee_remoting::protocol::{
    route::BrokerGroup,
    transactions::{ListTransactions, OpenTransaction},
};

use super::{Admin, Error, Listing, MAX_LISTED, Partial, masters::named_by};

impl Admin {
    pub async fn transactions(
        &self,
        request: &ListTransactions,
        cluster: Option<&str>,
    ) -> Result<Partial<Listing<OpenTransaction>>, Error> {
        let groups = self.transaction_holders(request, cluster).await?;
        Ok(self.transactions_on(&groups, request).await.map(|all| all.cut_to(request.limit)))
    }

    /// Settles the transaction with this offset id or unique key, and returns its broker's name.
    /// `among` narrows the search that is needed unless the id names a broker.
    pub async fn settle(
        &self,
        id: &str,
        commit: bool,
        among: &ListTransactions,
        cluster: Option<&str>,
    ) -> Result<String, Error> {
        let groups = self.transaction_holders(among, cluster).await?;
        let (group, id) = match id.parse().ok().and_then(|id| Some((named_by(id, &groups)?, id))) {
            Some(named) => named,
            None => self.find_transaction(&groups, among, id).await?,
        };
        self.master(group)?.settle(id, commit).await?;
        Ok(group.name.clone())
    }

    /// A producer that retries a send leaves several with one unique key. Committing all would
    /// deliver duplicates, so the choice is the operator's, and every master must answer.
    async fn find_transaction<'a>(
        &self,
        groups: &'a [BrokerGroup],
        among: &ListTransactions,
        id: &str,
    ) -> Result<(&'a BrokerGroup, MessageId), Error> {
        let request = ListTransactions { limit: MAX_LISTED, ..among.clone() };
        let Partial { value: all, failures } = self.transactions_on(groups, &request).await;
        failures.check()?;
        let matching = all.first.iter().filter(|(_, it)| it.id == id || it.unique_key == id);
        let found = matching.filter_map(|(name, it)| {
            Some((groups.iter().find(|group| group.name == *name)?, it.id.parse().ok()?))
        });
        match found.collect::<Vec<(_, MessageId)>>().as_slice() {
            [one] => Ok(*one),
            [] if all.unlisted() > 0 => Err(Error::TransactionUnlisted(id.into())),
            [] => Err(Error::NoTransaction(id.into())),
            several => {
                Err(Error::SeveralTransactions(several.iter().map(|it| it.1.to_string()).collect()))
            }
        }
    }

    async fn transaction_holders(
        &self,
        request: &ListTransactions,
        cluster: Option<&str>,
    ) -> Result<Vec<BrokerGroup>, Error> {
        match &request.topic {
            Some(topic) => self.brokers_of(topic, cluster).await,
            None => self.brokers_in(cluster).await,
        }
    }

    async fn transactions_on(
        &self,
        groups: &[BrokerGroup],
        request: &ListTransactions,
    ) -> Partial<Listing<OpenTransaction>> {
        let all = self.list(
            groups,
            async |master| master.transactions(request).await.map(|it| (it.total, it.oldest)),
            |transaction| transaction.stored_at,
        );
        all.await
    }
}
