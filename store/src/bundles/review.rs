//! Noticing the bundles that are missing, and those that are spent.

use std::{sync::Arc, time::Instant};

use apogee_common::{LogOffset, QueueOffset};
use foldhash::HashMap;

use super::{Card, card::Run};
use crate::{ExpireError, OpenError, Queue, Store, disk};

/// A review reads every card, so it gets this share of the time at most.
const REVIEW_SHARE: u32 = 100;

impl Store {
    /// Refuses to go on if a queue has a message that neither the log nor a bundle holds.
    pub(crate) fn check_bundles(&self) -> Result<(), OpenError> {
        let (bundles, log_start) = (&self.bundles, self.log.start());
        let queues = self.state.queues().into_iter().filter(|_| log_start > LogOffset(0));
        let mut covered: HashMap<_, _> =
            queues.map(|it| (it.key, (self.span(&it).start, it))).collect();
        for card in bundles.before(log_start) {
            let (base, path) = (card.name.base, bundles.path(card.name, ""));
            if card.object.is_none() && !path.metadata().is_ok_and(|file| file.len() == card.len) {
                if !bundles.is_given_up(base) {
                    return Err(bundles.missing(base, path));
                }
                bundles.cards.write().remove(&base);
                continue;
            }
            for run in bundles.runs(&card)? {
                if let Some((next, queue)) = covered.get_mut(&run.queue) {
                    self.excuse(queue, *next, run.offsets.start)?;
                    *next = run.offsets.end.max(*next);
                }
            }
        }
        covered
            .values()
            .try_for_each(|(next, queue)| self.excuse(queue, *next, QueueOffset(u64::MAX)))
    }

    /// Each message in `from..to` must be in the log, or in a segment that an operator has given up.
    fn excuse(
        &self,
        queue: &Queue,
        mut from: QueueOffset,
        to: QueueOffset,
    ) -> Result<(), OpenError> {
        while from < to
            && let Some(entry) =
                self.entry(queue, from)?.filter(|it| it.log_offset < self.log.start())
        {
            let (bundles, base) = (&self.bundles, self.log.base(entry.log_offset));
            // An entry that was rebuilt without its record names no segment.
            if entry.len > 0 && !bundles.is_given_up(base) {
                let card = format!("{}-*.card", disk::numbered(&bundles.folder, base.0).display());
                return Err(bundles.missing(base, card.into()));
            }
            if bundles.lost.write().insert(base) {
                tracing::error!(segment = %base, "going on without some retained messages");
            }
            let segment_end = base + self.log.segment_len();
            from = match entry.len {
                0 => from + 1,
                _ => self.search(queue, |entry| entry.log_offset < segment_end)?.max(from + 1),
            };
        }
        Ok(())
    }

    /// Removes the bundles that no queue needs any more, and shrinks those that are half spent.
    /// It does nothing if it has run of late. May block.
    pub fn review_bundles(&self) -> Result<(), ExpireError> {
        let (mut again, started) = (self.bundles.tending.lock(), Instant::now());
        if self.bundles.cards.read().is_empty() || again.is_some_and(|again| started < again) {
            return Ok(());
        }
        let due = self.spent_by_now();
        *again = Some(started + started.elapsed() * REVIEW_SHARE);
        let (due, mut outcome) = due;
        if due.is_empty() {
            return outcome;
        }
        // What is in memory may be taken back by a crash or a cut.
        let saved = self.save_starts()?;
        let is_live =
            |run: &Run| saved.queues.get(&run.queue).is_some_and(|&it| it < run.offsets.end);
        for card in due.iter().filter(|card| card.name.base < saved.log) {
            let shrink = || match is_half_spent(&self.bundles.runs(card)?, is_live) {
                true => self.bundles.shrink(card, is_live),
                false => Ok(()),
            };
            outcome = outcome.and(shrink().map_err(|error| self.read_trouble(error)));
        }
        outcome
    }

    /// By the queues in memory. A card that cannot be read hides no other.
    fn spent_by_now(&self) -> (Vec<Arc<Card>>, Result<(), ExpireError>) {
        if !self.retention.lock().is_decided {
            return (Vec::new(), Ok(()));
        }
        let kept =
            |queue: &Queue| self.keeping(queue).map_or(QueueOffset(u64::MAX), |it| it.outlives);
        let queues = self.state.queues().into_iter().map(|it| (it.key, (it.clone(), kept(&it))));
        let queues = HashMap::from_iter(queues);
        let is_live = |run: &Run| {
            queues.get(&run.queue).is_some_and(|(it, _)| it.edges().start.offset < run.offsets.end)
        };
        let judge = |card: &Card| {
            let runs = self.bundles.runs(card)?;
            for run in &runs {
                // Its segment has expired, so what need not outlive that is spent.
                if let Some((queue, kept)) = queues.get(&run.queue) {
                    self.trim(queue, run.offsets.end.min(*kept))?;
                }
            }
            Ok(is_half_spent(&runs, is_live))
        };
        let (mut cards, mut outcome) = (self.bundles.before(self.log.start()), Ok(()));
        cards.retain(|card| judge(card).map_err(|error| outcome = Err(error)).unwrap_or(false));
        (cards, outcome)
    }
}

/// A run counts whole until it is spent, so that a bundle which ages evenly is never rewritten.
fn is_half_spent(runs: &[Run], is_live: impl Fn(&Run) -> bool) -> bool {
    let size = |run: &Run| run.bytes + 1;
    2 * runs.iter().filter(|run| is_live(run)).map(size).sum::<u64>() <= runs.iter().map(size).sum()
}
