//! Messages that a group has not finished: dead letters, and holes among its acks.

use apogee_remoting::protocol::{
    retries::{DeadLetter, Hole, ListHoles, SelectDeadLetters},
    route::BrokerGroup,
    status,
};
use futures_util::future::join_all;

use super::{Admin, Error, Listing, Partial, Suggestion, masters::concerned_with};

/// Fewer than a broker would take, so that each call ends well within its time limit.
const REPLAY_BATCH: u64 = 1000;

impl Admin {
    pub async fn holes(
        &self,
        request: &ListHoles,
        cluster: Option<&str>,
    ) -> Result<Partial<Listing<Hole>>, Error> {
        let groups = self.brokers_of(&request.topic, cluster).await?;
        let all = self.list(
            &groups,
            async |master| master.holes(request).await.map(|it| (it.total, it.oldest)),
            |hole| hole.stored_at,
        );
        Ok(all.await.map(|all| all.cut_to(request.limit)))
    }

    pub async fn dead_letters(
        &self,
        request: &SelectDeadLetters,
        cluster: Option<&str>,
    ) -> Result<Partial<Listing<DeadLetter>>, Error> {
        let groups = self.dead_letter_holders(request, cluster).await?;
        let all = self.list(
            &groups,
            async |master| master.dead_letters(request).await.map(|it| (it.total, it.oldest)),
            |letter| letter.died_at,
        );
        Ok(all.await.map(|all| all.cut_to(request.limit)))
    }

    /// Replays all that match now, whatever the request's limit, and returns how many.
    pub async fn replay(
        &self,
        request: &SelectDeadLetters,
        cluster: Option<&str>,
    ) -> Result<Partial<u64>, Error> {
        let groups = self.dead_letter_holders(request, cluster).await?;
        let calls = groups.iter().map(async |group| {
            let mut replayed = 0;
            let outcome = self.replay_on(group, request.clone(), &mut replayed).await;
            (replayed, outcome)
        });
        let mut all = Partial::<u64>::default();
        for (replayed, outcome) in join_all(calls).await {
            all.value = all.value.saturating_add(replayed);
            all.failures.0.extend(outcome.err());
        }
        Ok(all)
    }

    /// A broker replays the oldest first, so stopping at the number that it had at the start
    /// leaves those that die again meanwhile.
    async fn replay_on(
        &self,
        group: &BrokerGroup,
        mut request: SelectDeadLetters,
        replayed: &mut u64,
    ) -> Result<(), Error> {
        let master = self.master(group)?;
        request.limit = 1;
        let total = master.dead_letters(&request).await?.total;
        while *replayed < total {
            request.limit = (total - *replayed).min(REPLAY_BATCH) as u32;
            match master.replay(&request).await? {
                // The rest have expired, or another operator has replayed them.
                0 => break,
                count => *replayed = replayed.saturating_add(count),
            }
            self.tell("dead letters", *replayed, total);
        }
        Ok(())
    }

    async fn dead_letter_holders(
        &self,
        request: &SelectDeadLetters,
        cluster: Option<&str>,
    ) -> Result<Vec<BrokerGroup>, Error> {
        let holders = match self.client.route(&request.group.dead_letter_topic()).await {
            // The first dead letter creates the topic.
            Err(error) if error.code() == Some(status::NO_TOPIC) => {
                let Partial { value: known, failures } = self.groups(cluster).await?;
                // An account that may not list groups may still ask about its own.
                if failures.has_denial() {
                    self.group_report(&request.group, None, cluster).await?.failures.check()?;
                } else if !known.contains(&request.group) {
                    let meant =
                        Suggestion::among(known.iter().map(|it| it.as_str()), &request.group);
                    return Err(failures.or(Error::NoProgress(request.group.clone(), meant)));
                }
                Vec::new()
            }
            route => route?.brokers,
        };
        let mut groups = self.brokers_in(cluster).await?;
        groups.retain(|group| holders.iter().any(|holder| holder.name == group.name));
        Ok(concerned_with(request.id.as_deref(), groups))
    }
}
