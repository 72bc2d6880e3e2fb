//! Dividing a topic's queues among a group's members, for clients that leave it to the broker.

use apogee_remoting::protocol::pop::ConsumeMode;
use apogee_store::Mode;

#[derive(Debug, thiserror::Error)]
#[error("the allocation strategy {0:?} is not supported; use AVG or AVG_BY_CIRCLE")]
pub struct UnknownStrategy(String);

#[derive(Clone, Copy)]
pub enum Strategy {
    /// Each member gets a run of neighbouring queues.
    Average,
    /// Queues are dealt out in turn.
    Circle,
}

impl Strategy {
    pub fn named(name: &str) -> Result<Self, UnknownStrategy> {
        match name {
            "AVG" => Ok(Self::Average),
            "AVG_BY_CIRCLE" => Ok(Self::Circle),
            _ => Err(UnknownStrategy(name.chars().take(64).collect())),
        }
    }

    /// Which of `members` owns a queue. It agrees with the clients' own strategies of these names.
    fn owner(self, queue: usize, queues: usize, members: usize) -> usize {
        let (each, larger) = (queues / members, queues % members);
        match self {
            Self::Circle => queue % members,
            Self::Average if queue < larger * (each + 1) => queue / (each + 1),
            Self::Average => (queue - larger) / each,
        }
    }
}

pub fn mode(mode: ConsumeMode, share: i32) -> Mode {
    match mode {
        ConsumeMode::Pull => Mode::Pull,
        ConsumeMode::Pop => Mode::Pop { share: share.try_into().unwrap_or(0) },
    }
}

/// The places, among all queues in order, of those that the `member`th gets. `None` means that it
/// pops from all.
pub fn share(
    mode: Mode,
    strategy: Strategy,
    queues: usize,
    member: usize,
    members: usize,
) -> Option<Vec<usize>> {
    let others = match mode {
        Mode::Pull => 0,
        Mode::Pop { share } if share == 0 || share as usize >= members - 1 => return None,
        Mode::Pop { .. } if members > queues => {
            return Some(member.checked_rem(queues).into_iter().collect());
        }
        Mode::Pop { share } => share as usize,
    };
    let is_shared = |owner: usize| (owner + members - member) % members <= others;
    Some((0..queues).filter(|&queue| is_shared(strategy.owner(queue, queues, members))).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shares(mode: Mode, strategy: Strategy, queues: usize, members: usize) -> String {
        let one = |member| {
            let places = share(mode, strategy, queues, member, members);
            places.map_or("all".into(), |places| places.iter().map(usize::to_string).collect())
        };
        (0..members).map(one).collect::<Vec<String>>().join("|")
    }

    #[test]
    fn queues_are_divided_as_rocketmq_divides_them() {
        use Strategy::{Average, Circle};
        assert_eq!(shares(Mode::Pull, Average, 8, 3), "012|345|67");
        assert_eq!(shares(Mode::Pull, Average, 2, 3), "0|1|");
        assert_eq!(shares(Mode::Pull, Circle, 8, 3), "036|147|25");
        assert_eq!(shares(Mode::Pop { share: 0 }, Average, 1, 3), "all|all|all");
        assert_eq!(shares(Mode::Pop { share: 1 }, Average, 4, 4), "01|12|23|03");
        assert_eq!(shares(Mode::Pop { share: 1 }, Average, 2, 3), "0|1|0");
    }
}
