//! Emptying a broker group, so that it can be removed.

use std::time::Duration;

use apogee_common::{Permission, TopicName};
use apogee_remoting::protocol::{placement::Debts, route::BrokerGroup};
use tokio::time::{Instant, sleep};

use super::{Admin, Error};

const KEY: &str = "brokerPermission";
const POLL: Duration = Duration::from_secs(1);
const MAX_NAMED: usize = 10;

impl Admin {
    pub async fn debts(&self, name: &str) -> Result<Debts, Error> {
        Ok(self.master(&self.broker_named(name).await?)?.debts().await?)
    }

    /// Unless `forced`, not if that would leave a topic without a queue, or break its order.
    pub async fn start_drain(&self, name: &str, forced: bool) -> Result<(), Error> {
        let (group, debts) = (self.broker_named(name).await?, self.debts(name).await?);
        if !forced && debts.grace_millis.is_none() {
            let look = async |(topic, order)| self.objection(&group, topic, order).await;
            let found = self.each("topics", Vec::from_iter(debts.topics), look).await;
            let found: Vec<_> =
                found.into_iter().filter_map(Result::transpose).collect::<Result<_, _>>()?;
            if !found.is_empty() {
                let more =
                    (found.len() > MAX_NAMED).then(|| format!("{} more", found.len() - MAX_NAMED));
                let named = Vec::from_iter(found.into_iter().take(MAX_NAMED).chain(more));
                return Err(Error::Undrainable(name.into(), named.join(", and ")));
            }
        }
        self.permit(&group, |old| old.without(Permission::WRITE)).await
    }

    pub async fn cancel_drain(&self, name: &str) -> Result<(), Error> {
        self.permit(&self.broker_named(name).await?, |old| old.with(Permission::WRITE)).await
    }

    async fn objection(
        &self,
        group: &BrokerGroup,
        topic: TopicName,
        order: Option<String>,
    ) -> Result<Option<String>, Error> {
        let route = self.route(&topic).await?;
        let takers = route
            .queues
            .iter()
            .filter(|it| it.write_queues > 0 && it.permission.allows(Permission::WRITE));
        let (here, elsewhere): (Vec<_>, Vec<_>) =
            takers.partition(|it| it.broker_name == group.name);
        let conf = self.client.order_conf(&topic).await?;
        let order = order.or(conf.map(|_| "it has an order conf".into()));
        Ok(match order {
            _ if here.is_empty() => None,
            _ if elsewhere.is_empty() => Some(format!("no other group takes sends to {topic}")),
            order => order.map(|how| format!("the order of {topic} would break ({how})")),
        })
    }

    /// The slaves first: one of them may be the master by the time that the master is done.
    async fn permit(
        &self,
        group: &BrokerGroup,
        change: impl Fn(Permission) -> Permission,
    ) -> Result<(), Error> {
        for address in group.addresses.values().rev() {
            let broker = self.client.broker(address);
            let old = broker.config().await?.get(KEY).and_then(|it| it.parse().ok());
            let old = Permission(old.ok_or_else(|| Error::NoPermission(address.clone()))?);
            if change(old) != old {
                broker.update_config(KEY, &change(old).to_string()).await?;
            }
        }
        Ok(())
    }

    /// Returns once nothing is owed. `watch` sees each reading, and the failures that it outlasts.
    pub async fn await_drain<E: From<Error>>(
        &self,
        name: &str,
        mut watch: impl FnMut(Result<&Debts, Error>) -> Result<(), E>,
    ) -> Result<Debts, E> {
        let mut most = 0;
        loop {
            let started = Instant::now();
            match self.debts(name).await {
                Ok(debts) if debts.are_paid() => return Ok(debts),
                Ok(Debts { grace_millis: None, .. }) => {
                    return Err(Error::Undrained(name.into()).into());
                }
                Ok(debts) => {
                    most = debts.messages().max(most);
                    self.tell("messages", most - debts.messages(), most);
                    watch(Ok(&debts))?;
                }
                Err(error) if error.is_denial() => return Err(error.into()),
                // A drain takes long enough for a failover.
                Err(error) => watch(Err(error))?,
            }
            // Counting millions of timers is work for the broker.
            sleep(POLL.max(started.elapsed() * 4)).await;
        }
    }
}
