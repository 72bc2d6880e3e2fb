//! Reading several layers of timers as one.

use super::{TimerKey, Vote};
use crate::disk::FileError;

pub(super) type Item = Result<(TimerKey, Vote), FileError>;
/// One layer, in the order of its keys.
pub(super) type Source<'a> = Box<dyn Iterator<Item = Item> + 'a>;

/// Yields each key once, with what is left of its votes after opposite ones have cancelled out.
pub(super) struct Merge<'a> {
    /// Each with its next entry. They are few, so a heap would not pay.
    sources: Vec<(Option<(TimerKey, Vote)>, Source<'a>)>,
}

impl<'a> Merge<'a> {
    pub fn new(sources: Vec<Source<'a>>) -> Result<Self, FileError> {
        let start = |mut source: Source<'a>| Ok((source.next().transpose()?, source));
        Ok(Self { sources: sources.into_iter().map(start).collect::<Result<_, FileError>>()? })
    }

    /// Leaves out the keys that have no vote left.
    pub fn votes(self) -> impl Iterator<Item = Item> {
        self.filter_map(|tally| tally.map(|(key, vote)| Some((key, vote?))).transpose())
    }
}

impl Iterator for Merge<'_> {
    type Item = Result<(TimerKey, Option<Vote>), FileError>;

    fn next(&mut self) -> Option<Self::Item> {
        let key = self.sources.iter().filter_map(|(head, _)| Some(head.as_ref()?.0)).min()?;
        let (mut sum, mut last) = (0, None);
        for (head, source) in &mut self.sources {
            if let Some((_, vote)) = head.take_if(|(own, _)| *own == key) {
                (sum, last) = (sum + if vote.is_cancel { -1 } else { 1 }, Some(vote));
                match source.next().transpose() {
                    Ok(next) => *head = next,
                    Err(error) => return Some(Err(error)),
                }
            }
        }
        Some(Ok((key, last.filter(|_| sum != 0).map(|vote| Vote { is_cancel: sum < 0, ..vote }))))
    }
}
