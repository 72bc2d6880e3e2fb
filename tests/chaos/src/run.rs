//! One run: start, strike and heal each fault in turn, let all settle, and check.

use std::{collections::BTreeSet, fs, path::Path, time::Duration};

use tokio::time::{Instant, sleep, timeout};

use crate::{
    Error, Options,
    faults::{Blow, Class, Turn},
    history::Holding,
    load::{self, SENDERS, Shared},
    network::Host,
    operator::{Cast, Operator, PATIENCE},
    processes::Processes,
    summary::{self, Episode},
};

const POLL: Duration = Duration::from_millis(50);
/// Longer than anyone waits for a silent peer.
const SILENCE: Duration = Duration::from_millis(3500);
/// For a fault that may stop writes for as long as it lasts.
const MAX_HOLD: Duration = Duration::from_secs(8);

struct Run {
    processes: Processes,
    operator: Operator,
    history: Shared,
    episodes: Vec<Episode>,
}

/// Prints the summary, and returns the violations.
pub async fn run(options: &Options, turns: Vec<Turn>, folder: &Path) -> Result<Vec<String>, Error> {
    let processes = Processes::start_all(options, folder).await?;
    let (history, episodes) = Default::default();
    let mut run = Run { processes, operator: Operator::new(), history, episodes };
    let holdings = run.play(turns, options.rate).await;
    summary::print(&run.episodes, &run.history.lock());
    fs::write(folder.join("clients.log"), summary::failed_sends(&run.history.lock()))?;

    let mut errors =
        Vec::from_iter(Host::servers().filter_map(|it| run.processes.check_log(it).err()));
    let mut violations = Vec::new();
    match holdings {
        Ok(all) => violations = run.history.lock().check(&all[0], &all[1..]),
        Err(error) => errors.push(error),
    }
    let errors = errors.iter().map(ToString::to_string);
    Ok(errors.chain(violations.iter().map(ToString::to_string)).collect())
}

impl Run {
    /// Returns what the replicas hold in the end, the master first.
    async fn play(&mut self, turns: Vec<Turn>, rate: u32) -> Result<Vec<Holding>, Error> {
        let create = async |run: &Self| {
            run.operator.create_topic(run.operator.whole_cast().await?.master).await
        };
        self.until("the cluster to form", create).await?;
        let mut senders = load::start_senders(&self.history, rate);
        let mut consumers = load::start_consumers(&self.history);
        for turn in turns {
            self.take(&turn).await?;
        }
        let cast = self.next_cast(true).await?;
        senders.shutdown().await;
        let is_drained = async |run: &Self| run.history.lock().unpopped().is_empty().then_some(());
        // The check names what is left.
        self.until("the last pops", is_drained).await.ok();
        consumers.shutdown().await;
        self.audit(&cast).await
    }

    async fn take(&mut self, turn: &Turn) -> Result<(), Error> {
        let is_whole = turn.awaits_recovery || self.episodes.is_empty();
        let mut cast = self.next_cast(is_whole).await?;
        cast.slaves.rotate_left(turn.sides[0].into());
        cast.followers.rotate_left(turn.sides[1].into());
        let (fault, Cast { master, slaves: [slave, _], leader, .. }) = (turn.fault, &cast);
        let (now, number) = (summary::time_of_day(Instant::now()), self.episodes.len() + 1);
        let name = fault.name;
        println!("{now} {number:>3}. {name} (master {master}, slave {slave}, leader {leader})");
        self.episodes.push(Episode::begin(fault, &cast, is_whole && turn.awaits_effect));

        for &blow in fault.blows {
            blow.strike(&cast, &mut self.processes)?;
            if let Blow::Elect(part) = blow {
                self.operator.elect(&cast, part.host(&cast)).await;
            }
        }
        if turn.awaits_effect {
            timeout(MAX_HOLD, self.effect_of(turn, &cast)).await.ok();
        }
        sleep(turn.linger).await;
        for blow in fault.blows {
            blow.heal(&cast, &mut self.processes).await?;
        }
        Ok(())
    }

    /// Returns once the cluster has dealt with a fault, and takes writes.
    async fn effect_of(&self, turn: &Turn, before: &Cast) {
        let blows = turn.fault.blows;
        let kills = blows.iter().filter(|blow| matches!(blow, Blow::Kill(_))).count();
        if matches!(turn.fault.class, Class::Crash | Class::Hang | Class::Handover) {
            while self.operator.cast().await.is_none_or(|now| now.master == before.master) {
                sleep(POLL).await;
            }
        } else if blows.iter().any(|blow| blow.is_silent()) {
            sleep(SILENCE).await;
        } else if kills == 3 {
            return;
        }
        let since = Instant::now();
        while self.writers_since(since) == 0 {
            sleep(POLL).await;
        }
    }

    /// Also ends the last episode.
    async fn next_cast(&mut self, is_whole: bool) -> Result<Cast, Error> {
        let since = Instant::now();
        let probe = async |run: &Self| match is_whole {
            true => run.operator.whole_cast().await.filter(|_| run.writers_since(since) == SENDERS),
            false => run.operator.cast().await,
        };
        let cast = self.until("the cluster to recover", probe).await?;
        if let Some(last) = self.episodes.last_mut() {
            last.end(&cast, &self.history.lock());
        }
        Ok(cast)
    }

    /// How many senders have begun a send since then that was acknowledged.
    fn writers_since(&self, time: Instant) -> usize {
        let history = self.history.lock();
        let acknowledged = history.sends_since(time).iter().filter(|send| send.place().is_some());
        acknowledged.map(|send| send.sender).collect::<BTreeSet<_>>().len()
    }

    async fn audit(&mut self, cast: &Cast) -> Result<Vec<Holding>, Error> {
        let end =
            async |run: &Self| run.operator.whole_cast().await.and(run.operator.common_end().await);
        let end = self.until("the logs to end at one offset", end).await?;
        let mut holdings = Vec::new();
        for replica in [cast.master, cast.slaves[0], cast.slaves[1]] {
            let read = async |run: &Self| run.operator.read_all(replica).await;
            let queues = self.until("a replica to be read", read).await?;
            holdings.push(Holding {
                replica,
                queues,
                log: self.processes.commit_log(replica, end)?,
            });
        }
        self.processes.stop_all().await?;
        Ok(holdings)
    }

    async fn until<T>(
        &mut self,
        what: &str,
        probe: impl AsyncFn(&Self) -> Option<T>,
    ) -> Result<T, Error> {
        let start = Instant::now();
        while start.elapsed() < PATIENCE {
            self.processes.check()?;
            match probe(self).await {
                Some(answer) => return Ok(answer),
                None => sleep(POLL).await,
            }
        }
        Err(Error::Stalled(what.into()))
    }
}
