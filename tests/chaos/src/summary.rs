//! What the faults cost. Times depend on the machine, so they are shown and never fail a run.

use std::{collections::BTreeMap, time::Duration};

use apogee_common::Timestamp;
use tokio::time::Instant;

use crate::{
    faults::{Class, FAULTS, Fault},
    history::{History, PopEvent, Send},
    network::Host,
    operator::Cast,
};

/// The time from one fault to the next.
pub struct Episode {
    fault: &'static Fault,
    /// It struck a whole cluster, and lasted until that had dealt with it.
    is_measured: bool,
    began: Instant,
    victims: Vec<Host>,
    epoch: u32,
    elections: u32,
    /// The longest time in which no send was acknowledged.
    outage: Duration,
    /// Apart from those made to a victim.
    failed_sends: usize,
}

impl Episode {
    pub fn begin(fault: &'static Fault, cast: &Cast, is_measured: bool) -> Self {
        let victims = fault.blows.iter().filter_map(|it| Some(it.victim()?.host(cast))).collect();
        let (began, epoch) = (Instant::now(), cast.set.epoch);
        let (elections, outage, failed_sends) = Default::default();
        Self { fault, is_measured, began, victims, epoch, elections, outage, failed_sends }
    }

    pub fn end(&mut self, cast: &Cast, history: &History) {
        let ended = history.sends.iter().filter(|it| it.ended > self.began);
        let acks = ended.clone().filter(|it| it.place().is_some()).map(|it| it.ended);
        let mut times: Vec<_> = acks.chain([self.began, Instant::now()]).collect();
        times.sort();
        self.outage = times.windows(2).map(|pair| pair[1] - pair[0]).max().unwrap_or_default();
        let spared = ended.filter(|it| !self.victims.contains(&it.via));
        self.failed_sends = spared.filter_map(Send::failure).count();
        self.elections = cast.set.epoch.saturating_sub(self.epoch);
        let Self { elections, outage, failed_sends, .. } = self;
        let note = if self.is_measured { "" } else { " (not measured)" };
        println!(
            "{:18}elections {elections}, no writes for {outage:.2?}, failed sends {failed_sends}{note}",
            ""
        );
    }
}

pub fn print(episodes: &[Episode], history: &History) {
    println!("\n{:36}struck measured elections failed sends  no writes: median      max", "");
    for fault in FAULTS {
        row(fault.name, episodes.iter().filter(|it| it.fault.name == fault.name));
    }
    println!();
    for (name, class) in [
        ("a master's crash", Class::Crash),
        ("a master's hang or partition", Class::Hang),
        ("a handover", Class::Handover),
        ("a fault beside the master", Class::Harmless),
    ] {
        row(name, episodes.iter().filter(|it| it.fault.class == class));
    }
    println!("\nfaults: {}", episodes.len());
    println!("elections: {}", episodes.iter().map(|it| it.elections).sum::<u32>());
    println!("acknowledged sends: {}", history.sends.iter().filter_map(Send::place).count());
    let mut failures = BTreeMap::<_, usize>::new();
    history
        .sends
        .iter()
        .filter_map(Send::failure)
        .for_each(|it| *failures.entry(it).or_default() += 1);
    println!("failed sends: {}", failures.values().sum::<usize>());
    failures.iter().for_each(|(cause, count)| println!("{count:>8} {cause}"));
    println!("pulled: {}", history.reads.iter().map(|it| it.messages.len()).sum::<usize>());
    let acked = history.pops.iter().filter(|it| matches!(it, PopEvent::Acked(_)));
    println!("popped and acked: {}", acked.count());
}

/// A line for each, to be read beside the servers' logs.
pub fn failed_sends(history: &History) -> String {
    let line = |send: &Send| {
        let (cause, time, took) =
            (send.failure()?, time_of_day(send.ended), send.ended - send.began);
        Some(format!("{time} sender {} to {}, after {took:.2?}: {cause}\n", send.sender, send.via))
    };
    history.sends.iter().filter_map(line).collect()
}

/// In UTC, as the servers log it.
pub fn time_of_day(time: Instant) -> String {
    let millis = Timestamp::now().0 - time.elapsed().as_millis() as u64;
    let (hours, minutes, seconds) =
        (millis / 3_600_000 % 24, millis / 60_000 % 60, millis / 1000 % 60);
    format!("{hours:02}:{minutes:02}:{seconds:02}.{:03}", millis % 1000)
}

/// All figures but the first are of the measured episodes.
fn row<'a>(name: &str, episodes: impl Iterator<Item = &'a Episode> + Clone) {
    let (struck, measured) = (episodes.clone().count(), episodes.filter(|it| it.is_measured));
    let elections: u32 = measured.clone().map(|it| it.elections).sum();
    let failed: usize = measured.clone().map(|it| it.failed_sends).sum();
    let mut outages: Vec<_> = measured.map(|it| it.outage.as_secs_f64()).collect();
    outages.sort_by(f64::total_cmp);
    let count = outages.len();
    if let Some(max) = outages.last() {
        let median = outages[count / 2];
        println!(
            "{name:36}{struck:>6}{count:>9}{elections:>10}{failed:>13}{median:>17.2} s{max:>7.2} s"
        );
    } else if struck > 0 {
        println!("{name:36}{struck:>6}{count:>9}");
    }
}
