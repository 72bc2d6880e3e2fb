//! Deciding whether a broker group gets a topic that has the policy `placement=elastic`.
//!
//! Queues are only ever added, and once for each group, so load cannot make a decision swing back.

use std::collections::VecDeque;

use apogee_common::Timestamp;
use apogee_remoting::protocol::placement::{Bid, Holding, Placement};
use parking_lot::Mutex;

const MAX_KEPT: usize = 2000;

/// The latest decisions of this node, the oldest first.
#[derive(Default)]
pub struct Placements(Mutex<VecDeque<Placement>>);

impl Placements {
    pub fn decide(&self, bid: Bid) -> Placement {
        let (like, reason) = match judge(&bid) {
            Ok((like, reason)) => (Some(like.into()), reason),
            Err(reason) => (None, reason),
        };
        let (topic, broker_name) = (bid.topic, format!("{:.255}", bid.broker_name));
        let reason = format!("{reason:.1000}");
        let new = Placement { at: Timestamp::now(), topic, broker_name, like, reason };
        let mut all = self.0.lock();
        let is_same = |old: &Placement| Placement { at: new.at, ..old.clone() } == new;
        // A broker that was turned down asks again.
        if new.like.is_some() || !all.iter().any(|old| old.topic == new.topic && is_same(old)) {
            let done = if new.like.is_some() { "spread a topic" } else { "left a topic as it is" };
            tracing::info!(topic = %new.topic, to = ?new.broker_name, why = ?new.reason, "{done}");
            if all.len() == MAX_KEPT {
                all.pop_front();
            }
            all.push_back(new.clone());
        }
        new
    }

    pub fn list(&self) -> Vec<Placement> {
        self.0.lock().iter().cloned().collect()
    }
}

/// The holder whose queues the bidder gets and why, or why it gets none.
fn judge(bid: &Bid) -> Result<(&str, String), String> {
    let mut largest = None;
    for (name, holding) in &bid.holders {
        match holding {
            Holding::Queues(queues) => largest = largest.max(Some((*queues, name.as_str()))),
            Holding::Ordered(how) => {
                return Err(format!("new queues would break its order: on {name}, {how}"));
            }
            Holding::Broadcast(group) => {
                return Err(format!(
                    "group {group} reads it by broadcast, and would miss the first messages of new queues"
                ));
            }
            Holding::Unknown(why) => {
                return Err(format!("{name} does not tell whether it is ordered: {why}"));
            }
        }
    }
    let (queues, like) = largest.filter(|it| it.0 > 0).ok_or("it takes no writes anywhere")?;
    Ok((
        like,
        format!("it is elastic, and this group lacked it; it gets {queues} queues, as on {like}"),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bid(holders: &[(&str, Holding)]) -> Bid {
        let holders = holders.iter().map(|(name, it)| (name.to_string(), it.clone())).collect();
        Bid { topic: "orders".parse().unwrap(), broker_name: "new".into(), holders }
    }

    #[test]
    fn one_holder_that_may_be_harmed_stops_the_spread_and_is_noted_once() {
        let (all, queues) = (Placements::default(), |name, count| (name, Holding::Queues(count)));
        let broadcast = Holding::Broadcast("x".parse().unwrap());
        for doubt in [Holding::Ordered("x".into()), broadcast, Holding::Unknown("x".into())] {
            let bid = bid(&[queues("a", 4), ("b", doubt)]);
            assert_eq!([(); 2].map(|()| all.decide(bid.clone()).like), [None, None]);
        }
        assert_eq!(all.decide(bid(&[queues("a", 0)])).like, None);
        assert_eq!(all.decide(bid(&[queues("a", 8), queues("b", 4)])).like.as_deref(), Some("a"));
        assert_eq!(all.list().len(), 5);
    }
}
