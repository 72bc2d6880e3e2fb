//! Choosing the remote queue for each of ours. Only one at a time keeps their order, and only that
//! one knows how far they have come.

use apogee_common::{Permission, QueueId, QueueOffset, TopicSettings};
use apogee_remoting::protocol::code::{OPEN_LINK, RECALL_COPIES};
use apogee_store::{Change, Lane, Pin, Tie, Topic};
use futures_util::future::join_all;

use crate::{
    Fault, Link, places,
    wire::{self, Open, Opened, Recall},
};

pub const LANES: [Lane; 2] = [Lane::Messages, Lane::Timers];

/// Each broker that takes copies, with its number of queues.
type Targets = Vec<(String, u32)>;

impl Link {
    /// Of every queue. Those that lack one get it.
    pub(crate) async fn pins(&self, journal: &Topic) -> Result<Vec<(QueueId, Pin)>, Fault> {
        let (mut pins, mut loose) = (Vec::new(), Vec::new());
        for id in self.topic.queues().iter().map(|queue| queue.id()) {
            match self.store.pin(self.topic.id, &self.remote.name, id) {
                Some(pin) if self.remote.settings.gone_brokers.contains(&pin.broker) => {
                    let [messages, timers] = LANES.map(|lane| self.lane(journal, id, lane));
                    let from =
                        [messages?, timers?].map(|(_, it)| places::first_left(it, &self.name));
                    loose.push((id, from));
                }
                Some(pin) => pins.push((id, pin)),
                None => loose.push((id, Default::default())),
            }
        }
        if !loose.is_empty() {
            pins.extend(self.pin(loose).await?);
        }
        Ok(pins)
    }

    /// Each queue comes with how far its lanes went to earlier targets.
    pub(crate) async fn pin(
        &self,
        queues: Vec<(QueueId, [QueueOffset; 2])>,
    ) -> Result<Vec<(QueueId, Pin)>, Fault> {
        let mut targets = self.survey(None).await?;
        if targets.is_empty() {
            targets = self.survey(Some(self.remote_settings())).await?;
        }
        let pins = queues.into_iter().map(|(id, from)| {
            let (broker, queue) = choose(&targets, self.plan.rank, id).ok_or(Fault::NoTarget)?;
            Ok((id, Pin { broker: broker.into(), queue, from }))
        });
        let pins = pins.collect::<Result<Vec<_>, Fault>>()?;
        let tie = |(id, pin): &(_, Pin)| Tie::Pin(self.remote.name.clone(), *id, pin.clone());
        self.write(&Vec::from_iter(pins.iter().map(|it| Change::Tie(self.topic.id, tie(it)))))?;
        Ok(pins)
    }

    /// A timer stays on the broker that it went to. The link cannot wait for one that has been
    /// drained and may never answer, so each is asked once.
    pub(crate) async fn recall_from_others(
        &self,
        pinned: &str,
        recalls: &[Recall],
    ) -> Result<(), Fault> {
        let (masters, body) = (self.remote.masters().await?, wire::encode(&recalls, &[]));
        let ask = async |broker: &String| {
            self.remote.line(broker).await?.ask::<()>(RECALL_COPIES, &self.header, &body).await
        };
        let answers = join_all(masters.keys().filter(|it| *it != pinned).map(&ask)).await;
        answers
            .iter()
            .filter_map(|it| it.as_ref().err())
            .for_each(|fault| self.owner.failed(&[], fault));
        Ok(())
    }

    /// For a topic that the remote lacks.
    pub(crate) fn remote_settings(&self) -> TopicSettings {
        let (own, queues) = (self.topic.settings.clone(), self.topic.settings.queues().max(1));
        TopicSettings {
            read_queues: queues,
            write_queues: queues,
            permission: Permission::READ_WRITE,
            ..own
        }
    }

    /// Of the masters that answer.
    async fn survey(&self, create: Option<TopicSettings>) -> Result<Targets, Fault> {
        let (masters, body) =
            (self.remote.masters().await?, wire::encode(&Open { create, source: None }, &[]));
        let ask = async |broker: &String| {
            let opened: Opened =
                self.remote.line(broker).await?.ask(OPEN_LINK, &self.header, &body).await?;
            Ok((broker.clone(), opened.queues.unwrap_or_default()))
        };
        let mut answers: Vec<Result<_, Fault>> = join_all(masters.keys().map(&ask)).await;
        if answers.iter().all(Result::is_err) {
            answers.pop().transpose()?;
        }
        Ok(answers.into_iter().flatten().filter(|(_, queues)| *queues > 0).collect())
    }
}

/// Brokers of different rank start at different remote ones, and go on through all queues in turn.
fn choose(targets: &Targets, rank: usize, queue: QueueId) -> Option<(&str, QueueId)> {
    let total: u64 = targets.iter().map(|(_, queues)| u64::from(*queues)).sum();
    let mut left = u64::from(queue.0).checked_rem(total)?;
    targets.iter().cycle().skip(rank % targets.len()).find_map(|(broker, queues)| {
        let own = (left < u64::from(*queues)).then_some((&**broker, QueueId(left as u32)));
        left = left.saturating_sub(u64::from(*queues));
        own
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn queues_keep_their_numbers_where_they_can_and_else_spread_evenly() {
        let targets = vec![("a".into(), 2), ("b".into(), 3)];
        let chosen = |rank| {
            let all = (0..6).flat_map(|n| choose(&targets, rank, QueueId(n)));
            Vec::from_iter(all.map(|(broker, queue)| format!("{broker}{queue}"))).join(" ")
        };
        assert_eq!(chosen(0), "a0 a1 b0 b1 b2 a0");
        assert_eq!(chosen(3), "b0 b1 b2 a0 a1 b0");
        assert_eq!(choose(&Vec::new(), 0, QueueId(0)), None);
    }
}
