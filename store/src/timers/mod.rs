//! The pending timers, in the order in which they fire.
//!
//! There may be too many for memory, so they lie in layers: what has changed since the checkpoint
//! in memory, and the rest in sorted files. Timers fire in order, so one key says which have
//! fired, and no file is touched for it. A cancellation is an entry that cancels out the timer's.

mod merge;
mod run;

use std::{
    collections::{BTreeMap, btree_map},
    mem,
    ops::Bound,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use apogee_common::{LogOffset, Timestamp};
use merge::{Merge, Source};
use parking_lot::Mutex;
pub(crate) use run::RunFiles;
use run::{Run, RunName};
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use crate::{Store, TopicId, disk::FileError};

/// How far ahead the one who fires timers looks. It needs no waking for a later one.
const HORIZON_MILLIS: u64 = 1000;

#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct TimerKey {
    pub due: Timestamp,
    /// Of the held record, so timers with one due time fire in the order that they were sent.
    pub offset: LogOffset,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Timer {
    pub key: TimerKey,
    pub len: u32,
    pub topic: TopicId,
}

/// What a layer says about a key.
#[derive(Clone, Copy)]
struct Vote {
    topic: TopicId,
    len: u32,
    is_cancel: bool,
}

type Layer = BTreeMap<TimerKey, Vote>;

/// What a checkpoint remembers of the timers.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct TimersMark {
    /// No timer up to this one is pending.
    passed: TimerKey,
    runs: Vec<RunName>,
}

impl TimersMark {
    pub fn ids(&self) -> impl Iterator<Item = u64> {
        self.runs.iter().map(|run| run.id)
    }

    pub fn shares_a_run_with(&self, other: &Self) -> bool {
        self.runs.iter().any(|own| other.runs.iter().any(|run| run.id == own.id))
    }
}

/// Some of the pending timers.
#[derive(Debug, Default)]
pub struct TimerPage {
    pub timers: Vec<Timer>,
    /// The last key that was looked at, cancelled or not; `None` once there are no more.
    pub last: Option<TimerKey>,
}

#[derive(Default)]
pub(crate) struct Timers {
    layers: Mutex<Layers>,
    fresh_len: AtomicUsize,
    sooner: Notify,
}

#[derive(Default)]
struct Layers {
    passed: TimerKey,
    fresh: Layer,
    /// On its way into a file.
    frozen: Arc<Layer>,
    /// Oldest and largest first.
    runs: Vec<Arc<Run>>,
    /// When the one who fires timers will look again.
    alarm: Timestamp,
}

fn cast(layer: &mut Layer, key: TimerKey, vote: Vote) {
    match layer.entry(key) {
        btree_map::Entry::Vacant(entry) => drop(entry.insert(vote)),
        btree_map::Entry::Occupied(entry) if entry.get().is_cancel != vote.is_cancel => {
            entry.remove();
        }
        btree_map::Entry::Occupied(_) => {}
    }
}

fn entries(layer: &Layer, after: TimerKey) -> impl Iterator<Item = (TimerKey, Vote)> {
    layer.range((Bound::Excluded(after), Bound::Unbounded)).map(|(key, vote)| (*key, *vote))
}

impl Timers {
    pub fn open(files: &RunFiles, mark: &TimersMark) -> Result<Self, FileError> {
        let layers = Layers { passed: mark.passed, runs: files.open(mark)?, ..Layers::default() };
        Ok(Self { layers: layers.into(), ..Self::default() })
    }

    pub fn replace(&self, new: Self) {
        *self.layers.lock() = new.layers.into_inner();
        self.fresh_len.store(new.fresh_len.into_inner(), Ordering::Relaxed);
        self.sooner.notify_one();
    }

    /// How many entries the next checkpoint will take out of memory.
    #[inline]
    pub fn fresh_len(&self) -> usize {
        self.fresh_len.load(Ordering::Relaxed)
    }

    pub fn passed(&self) -> TimerKey {
        self.layers.lock().passed
    }

    pub fn were_used(&self) -> bool {
        let layers = self.layers.lock();
        layers.passed != TimerKey::default()
            || !(layers.fresh.is_empty() && layers.frozen.is_empty() && layers.runs.is_empty())
    }

    pub fn set(&self, Timer { key, len, topic }: Timer, is_cancel: bool) {
        let mut layers = self.layers.lock();
        if key > layers.passed {
            cast(&mut layers.fresh, key, Vote { topic, len, is_cancel });
            self.fresh_len.store(layers.fresh.len(), Ordering::Relaxed);
        }
        if !is_cancel && key.due < layers.alarm {
            layers.alarm = key.due;
            self.sooner.notify_one();
        }
    }

    pub fn pass(&self, key: TimerKey) {
        let mut layers = self.layers.lock();
        layers.passed = layers.passed.max(key);
        while let Some(first) = layers.fresh.first_entry().filter(|first| *first.key() <= key) {
            first.remove();
        }
        self.fresh_len.store(layers.fresh.len(), Ordering::Relaxed);
    }

    /// Sets the layer in memory aside for [`write_frozen`](Self::write_frozen).
    pub fn freeze(&self) -> TimersMark {
        let layers = &mut *self.layers.lock();
        let fresh = mem::take(&mut layers.fresh);
        if layers.frozen.is_empty() {
            layers.frozen = Arc::new(fresh);
        } else {
            let frozen = Arc::make_mut(&mut layers.frozen);
            fresh.into_iter().for_each(|(key, vote)| cast(frozen, key, vote));
        }
        self.fresh_len.store(0, Ordering::Relaxed);
        TimersMark { passed: layers.passed, runs: Vec::new() }
    }

    /// Moves the frozen layer into a file, and completes the mark that `freeze` gave. Safe to retry.
    ///
    /// Files no larger than the new one are merged into it, so there are few, and an entry is
    /// rewritten only as often as their number doubles.
    pub fn write_frozen(&self, files: &RunFiles, mark: &mut TimersMark) -> Result<(), FileError> {
        let (frozen, mut runs) = {
            let layers = self.layers.lock();
            (layers.frozen.clone(), layers.runs.clone())
        };
        // Not what has fired since: a crash may take that back.
        let passed = mark.passed;
        runs.retain(|run| run.name.last > passed);
        let (mut len, mut merged) = (frozen.len() as u64, Vec::new());
        while let Some(run) = runs.pop_if(|run| run.name.len <= len) {
            len += run.name.len;
            merged.push(run);
        }
        let mut sources = run::sources(&merged, passed)?;
        sources.push(Box::new(entries(&frozen, passed).map(Ok)));
        runs.extend(files.write(Merge::new(sources)?.votes())?);
        mark.runs = runs.iter().map(|run| run.name).collect();
        let mut layers = self.layers.lock();
        (layers.frozen, layers.runs) = (Arc::default(), runs);
        Ok(())
    }

    /// Looks at up to `limit` keys past `after` that are due by `until`.
    pub fn page(
        &self,
        after: TimerKey,
        until: Timestamp,
        limit: usize,
    ) -> Result<TimerPage, FileError> {
        let layers = self.layers.lock();
        let (after, frozen, runs) =
            (after.max(layers.passed), layers.frozen.clone(), layers.runs.clone());
        let is_due = |key: &TimerKey| key.due <= until;
        let fresh = entries(&layers.fresh, after).take_while(|(key, _)| is_due(key));
        let fresh: Vec<_> = fresh.take(limit).collect();
        drop(layers);
        let mut sources: Vec<Source<'_>> = run::sources(&runs, after)?;
        sources.push(Box::new(entries(&frozen, after).map(Ok)));
        sources.push(Box::new(fresh.into_iter().map(Ok)));
        let mut page = TimerPage::default();
        for tally in Merge::new(sources)?.take(limit) {
            let (key, vote) = tally?;
            if !is_due(&key) {
                break;
            }
            page.timers.extend(vote.and_then(|vote| vote.pending(key)));
            page.last = Some(key);
        }
        Ok(page)
    }
}

impl Vote {
    fn pending(self, key: TimerKey) -> Option<Timer> {
        (!self.is_cancel).then_some(Timer { key, len: self.len, topic: self.topic })
    }
}

/// These may block.
impl Store {
    /// The pending timers among the next `limit` keys, those of deleted topics included.
    pub fn timers_after(&self, after: TimerKey, limit: usize) -> Result<TimerPage, FileError> {
        self.state.timers.page(after, Timestamp(u64::MAX), limit)
    }

    pub fn timer(&self, key: TimerKey) -> Result<Option<Timer>, FileError> {
        let before = TimerKey { offset: LogOffset(key.offset.0.saturating_sub(1)), ..key };
        Ok(self.state.timers.page(before, key.due, 1)?.timers.pop().filter(|it| it.key == key))
    }

    /// The first timers that are due at `now`. Until the next call none can be added before the
    /// page's last, so that the one caller may pass them in order.
    pub fn due_timers(&self, now: Timestamp, limit: usize) -> Result<TimerPage, FileError> {
        // Also backwards, or a clock that was briefly ahead would put off every new timer.
        self.writer.lock().timers_claimed = now;
        self.state.timers.page(TimerKey::default(), now, limit)
    }

    /// When to ask for due timers again, unless [`sooner_timer`](Self::sooner_timer) comes first.
    pub fn next_timer(&self, now: Timestamp) -> Result<Timestamp, FileError> {
        let (timers, horizon) = (&self.state.timers, now + HORIZON_MILLIS);
        timers.layers.lock().alarm = horizon;
        let next = timers.page(TimerKey::default(), horizon, 1)?.last.map_or(horizon, |it| it.due);
        let mut layers = timers.layers.lock();
        layers.alarm = layers.alarm.min(next);
        Ok(layers.alarm)
    }

    pub async fn sooner_timer(&self) {
        self.state.timers.sooner.notified().await;
    }
}
