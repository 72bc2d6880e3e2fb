//! Fixed roles: a sync master and one or two slaves, moved one random step at a time.
//!
//! The terms. An acknowledged record may be lost only if a wiped disk, or a power cut under
//! `ASYNC_FLUSH`, took it from the master, and no slave that the master reached at its next start
//! had it. There is one more case. A master that starts on an empty disk and misses a slave begins
//! a second history, and after the next wipe it cannot know which of the two is wanted.
//!
//! Consumers see what is merely appended, so nothing more is promised to them.

use apogee_ha::rules::Plan;

use crate::{
    ledger::Violation,
    log::{Log, Record},
    run::{Bug, Run},
};

const STEPS: u64 = 400;
const MASTER: usize = 0;

struct Group<'a> {
    run: &'a mut Run,
    syncs: bool,
    wipes: bool,
    master: Log,
    is_up: bool,
    /// Sends before this position have had their answer.
    answered: usize,
    /// What faults took from the master since it last started.
    taken: Vec<Record>,
    is_forked: bool,
    slaves: Vec<Slave>,
}

struct Slave {
    node: usize,
    log: Log,
    is_reachable: bool,
    is_connected: bool,
}

pub fn play(run: &mut Run) -> Result<(), Violation> {
    let count = run.pick(&[1, 2]);
    let slave = |node| Slave { node, log: Log::new(run), is_reachable: true, is_connected: false };
    let slaves = (1..=count).map(slave).collect();
    let (master, syncs, wipes) = (Log::new(run), run.chance(30), run.chance(50));
    let (is_up, answered, taken, is_forked) = Default::default();
    let mut group = Group { run, syncs, wipes, master, is_up, answered, taken, is_forked, slaves };
    for step in 0..STEPS {
        group.run.now = step;
        group.step();
        group.run.ledger.verdict()?;
    }
    group.heal()
}

impl Group<'_> {
    fn step(&mut self) {
        let index = self.run.below(self.slaves.len());
        match self.run.below(100) {
            0..25 if self.is_up => self.send(),
            0..15 => self.start(),
            25..60 if self.is_up => self.replicate(index),
            60..66 => {
                let log = if self.run.chance(50) {
                    &mut self.master
                } else {
                    &mut self.slaves[index].log
                };
                log.sync();
                log.take_checkpoint(log.end());
                if self.run.chance(20) {
                    log.expire();
                }
            }
            70..78 => self.slaves[index].is_reachable = self.run.chance(60),
            78..82 => self.stop_master(),
            82..84 => self.stop_slave(index),
            _ => {}
        }
        if self.is_up {
            self.run.ledger.require_last(|position, record| self.master.holds(position, record));
        }
    }

    fn send(&mut self) {
        self.master.write(self.run);
        if self.syncs {
            self.master.sync();
        }
        if self.run.bug == Some(Bug::AckEarly) {
            self.acknowledge(self.master.end());
        }
    }

    fn acknowledge(&mut self, end: usize) {
        for position in self.answered..end {
            let record = self.master.records[position];
            if !self.slaves.iter().any(|slave| slave.log.holds(position, record)) {
                self.run.ledger.fail(Violation::Unreplicated(position));
            }
            self.run.ledger.acknowledge(position, record);
            self.run.tally.add("fixed roles: sends acknowledged", 1);
        }
        self.answered = self.answered.max(end);
    }

    fn replicate(&mut self, index: usize) {
        let slave = &mut self.slaves[index];
        slave.is_connected &= slave.is_reachable && slave.log.end() >= self.master.start;
        if slave.is_connected {
            let rest = &self.master.records[slave.log.end()..];
            rest.iter().take(self.run.below(8)).for_each(|&record| slave.log.append(record));
            if self.syncs {
                slave.log.sync();
            }
            let held = slave.log.end();
            self.acknowledge(held);
        } else if slave.is_reachable {
            slave.is_connected = align(&mut slave.log, &self.master, slave.node, self.run);
            if !slave.is_connected && !self.is_forked {
                self.run.ledger.fail(Violation::Mismatch);
            }
        }
    }

    fn stop_master(&mut self) {
        self.is_up = false;
        self.slaves.iter_mut().for_each(|slave| slave.is_connected = false);
        match self.run.below(10) {
            0..4 => self.taken.extend(self.master.lose_power(self.run)),
            4..6 if self.wipes => {
                self.taken.append(&mut self.master.records);
                self.master = Log::new(self.run);
            }
            _ => {}
        }
        trace!(self.run, "n{MASTER} stops with {:?}", self.master);
    }

    fn stop_slave(&mut self, index: usize) {
        let slave = &mut self.slaves[index];
        slave.is_connected = false;
        match self.run.below(10) {
            0..5 => drop(slave.log.lose_power(self.run)),
            5 if self.wipes => slave.log = Log::new(self.run),
            _ => slave.log.sync(),
        }
        trace!(self.run, "n{} restarts with {:?}", slave.node, slave.log);
    }

    fn start(&mut self) {
        let reached = || self.slaves.iter().filter(|slave| slave.is_reachable).map(|it| &it.log);
        let is_empty = self.master.end() == 0;
        let is_held = |record: &Record| reached().any(|log| log.records.contains(record));
        let lost = self.taken.drain(..).filter(|it| (is_empty && self.is_forked) || !is_held(it));
        let excused = self.run.ledger.excuse(lost);
        self.run.tally.add("fixed roles: losses within the terms", excused);
        self.is_forked |=
            is_empty && self.slaves.iter().any(|it| !it.is_reachable && it.log.end() > 0);

        let own = self.master.outline();
        let ahead = reached().filter(|log| log.outline().is_ahead_of(&own));
        if let Some(source) = ahead.max_by_key(|log| log.tip())
            && align(&mut self.master, source, MASTER, self.run)
        {
            let rest = &source.records[self.master.end()..];
            rest.iter().for_each(|&record| self.master.append(record));
            self.run.note(
                MASTER,
                match is_empty {
                    true => "fixed roles: empty masters restored",
                    false => "fixed roles: tails taken from a slave",
                },
            );
        }
        self.master.open_epoch(self.master.tip().epoch + 1, self.run);
        self.master.records.iter().for_each(|&record| self.run.ledger.reinstate(record));
        (self.is_up, self.answered) = (true, self.master.end());
        trace!(self.run, "n{MASTER} starts with {:?}", self.master);
        self.run.ledger.require_all(&self.master);
    }

    fn heal(&mut self) -> Result<(), Violation> {
        self.slaves.iter_mut().for_each(|slave| slave.is_reachable = true);
        if !self.is_up {
            self.start();
        }
        self.send();
        for index in 0..self.slaves.len() {
            let log = &mut self.slaves[index].log;
            if self.is_forked && log.outline().plan(&self.master.outline()).is_err() {
                // As the slave's report tells the operator to.
                *log = Log::new(self.run);
            }
            (0..STEPS).for_each(|_| self.replicate(index));
        }
        let is_equal = self.slaves.iter().all(|slave| slave.log.records == self.master.records);
        if !is_equal || self.answered < self.master.end() {
            self.run.ledger.fail(Violation::Stuck("a slave does not catch up"));
        }
        self.run.ledger.require_all(&self.master);
        self.run.ledger.verdict()
    }
}

/// Makes `log` a prefix of `source`, unless it is another log.
fn align(log: &mut Log, source: &Log, node: usize, run: &mut Run) -> bool {
    let outline = source.outline();
    let Ok(plan) = log.outline().plan(&outline) else {
        run.note(node, "fixed roles: other logs refused");
        return false;
    };
    if plan == Plan::Seed {
        *log = source.seed();
        run.note(node, "fixed roles: seeds");
    } else if log.prepare(plan, &outline) > 0 {
        run.note(node, "fixed roles: truncations");
    }
    let mut pairs = log.records.iter().zip(&source.records);
    if let Some(position) = pairs.position(|(own, theirs)| own != theirs) {
        run.ledger.fail(Violation::TwoRecords(position));
    }
    true
}
