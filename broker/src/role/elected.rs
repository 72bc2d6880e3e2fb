//! A replica whose duty a controller gives.

use std::{convert::Infallible, future::pending, sync::Arc, time::Duration};

use apogee_ha::{
    Leader, Quorum, Reporter, Seeded,
    rules::{Duty, InSync, Seat},
};
use apogee_remoting::protocol::{
    roster::{Condition, Replica},
    route::MASTER_ID,
};
use apogee_store::WriteError;
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use super::{Ending, Post, office::Office};
use crate::{parts::Capabilities, run::Stage};

/// Lets the changes that were handed to other threads before the pause reach the log.
const QUIET: Duration = Duration::from_millis(10);
const DRAIN_LIMIT: Duration = Duration::from_secs(1);
/// A master that gets no successor within this goes on, or stops without one.
const HANDOVER_LIMIT: Duration = Duration::from_secs(2);
/// A master that has handed over in order to stop relays what it held up for this long.
const LINGER: Duration = Duration::from_millis(500);
/// A former master keeps its place in routes this long, so that they never lack one in a handover.
const SUCCESSION: Duration = Duration::from_secs(1);
const POLL: Duration = Duration::from_millis(250);

pub struct Elected<'a> {
    pub parts: &'a Arc<Capabilities>,
    pub reporter: &'a Reporter,
    pub stop: watch::Receiver<bool>,
    pub stage: &'a watch::Sender<Stage>,
}

impl Elected<'_> {
    /// Leaves in `office` the work of a master that has stopped as one.
    pub async fn play(&self, office: &mut Option<Office>) -> Ending {
        let (parts, mut seat) = (self.parts, self.reporter.seat());
        let duty_by = |seat: &Seat| seat.duty(parts.node.tip().epoch);
        loop {
            let duty = duty_by(&seat.borrow());
            match &duty {
                Duty::Follow { epoch, master } => parts.stand(self.relay_to(master), *epoch),
                _ => parts.stand(Post::Switching, parts.role.standing().epoch),
            }
            parts.node.stand_down().await;
            parts.node.discard_seed().await;
            parts.offsets.end_writing();
            self.reporter.set_wish(None);
            if let Some(office) = office.take() {
                office.leave(parts).await;
            }
            if *self.stop.borrow() {
                sleep(LINGER).await;
                return Ending::Stopped;
            }
            self.reporter.set_condition(Condition::Fit);
            tokio::select! {
                biased;
                _ = seat.wait_for(|seat| duty_by(seat) != duty) => {}
                ending = self.perform(&duty, office) => return ending,
            }
        }
    }

    async fn perform(&self, duty: &Duty, office: &mut Option<Office>) -> Ending {
        let follow = async {
            let Duty::Follow { epoch, master } = duty else { return self.wait().await };
            tracing::info!(epoch, master = master.address, "another replica is the master");
            let locate = || async { Some(master.ha_address.clone()) };
            let member = (!self.parts.config.async_learner).then(|| self.reporter.member());
            tokio::select! {
                Seeded = self.parts.node.follow(locate, Some(*epoch), member) => Ending::Seeded,
                never = self.relay_while_it_lives(*epoch, master) => match never {},
            }
        };
        match duty {
            Duty::Lead { epoch } => self.lead(*epoch, office).await,
            _ => tokio::select! {
                () = self.stopped() => Ending::Stopped,
                ending = follow => ending,
                never = self.stay_listed() => match never {},
            },
        }
    }

    async fn wait(&self) -> Ending {
        let (mut seat, own) = (self.reporter.seat(), self.parts.node.tip().epoch);
        let is_outdone = |seat: &Seat| {
            seat.roster.as_ref().is_some_and(|it| it.master.is_some() && it.epoch < own)
        };
        if seat.wait_for(is_outdone).await.is_ok() {
            tracing::error!(
                "this log has a later epoch than the master's, so it is left as it is; stop the \
                 replicas whose data is not wanted, retire them with mqadmin cleanBrokerMetadata, \
                 and start them empty"
            );
        }
        pending().await
    }

    async fn stopped(&self) {
        self.stop.clone().wait_for(|&stop| stop).await.ok();
    }

    async fn stay_listed(&self) -> Infallible {
        if self.parts.routes.broker_id() == Some(MASTER_ID) {
            sleep(SUCCESSION).await;
        }
        self.on_each(self.reporter.seat(), |_| {
            self.parts.node.replica_id().into_iter().for_each(|id| self.parts.list_as(id, 0));
        })
        .await
    }

    /// A master that hangs and has no successor would keep consumers from reading here.
    async fn relay_while_it_lives(&self, epoch: u32, master: &Replica) -> Infallible {
        loop {
            sleep(POLL).await;
            let is_lost =
                self.reporter.seat().borrow().is_master_absent() && !self.parts.node.is_following();
            self.parts.stand(if is_lost { Post::Switching } else { self.relay_to(master) }, epoch);
        }
    }

    /// A broker that starts on a new disk finds its predecessor listed at its own address.
    fn relay_to(&self, master: &Replica) -> Post {
        let is_here = master.address == self.parts.config.address();
        if is_here { Post::Switching } else { Post::Relay(master.address.as_str().into()) }
    }

    async fn lead(&self, epoch: u32, office: &mut Option<Office>) -> Ending {
        let Self { parts, reporter, .. } = *self;
        tracing::info!(epoch, "elected master");
        // Requests that have been held for long may be served before the office is taken.
        parts.locks.restart();
        let opened = self.insist(|| parts.node.open_epoch(Some(epoch))).await;
        let roster = reporter.seat().borrow().roster.clone().filter(|it| it.epoch == epoch);
        let Some(()) = opened else { return Ending::Stopped };
        let Some(roster) = roster else { return pending().await };

        let config = &parts.config;
        let copies = (!config.all_ack_in_sync_state_set).then_some(config.in_sync_replicas);
        let in_sync =
            InSync::new(reporter.member(), &roster, config.ha_max_time_slave_not_catchup, copies);
        let min_size = config.min_in_sync_replicas.max(copies.unwrap_or(0));
        let (quorum, offsets) =
            (Quorum::Elected { epoch, in_sync, min_size }, parts.offsets.clone());
        let leader = Leader::start(&parts.node, quorum, move |commits| offsets.merge(commits));
        parts.list_as(MASTER_ID, epoch);
        let hear = self.on_each(reporter.seat(), |seat| {
            let roster = seat.roster.iter().filter(|roster| roster.epoch == epoch);
            roster.for_each(|roster| leader.hear(roster, &seat.advice.absent));
        });
        tokio::select! {
            () = self.serve(epoch, office) => Ending::Stopped,
            () = leader.keep_watching() => Ending::Stopped,
            never = hear => match never {},
            never = self.on_each(leader.wishes(), |wish| reporter.set_wish(wish.clone())) => match never {},
        }
    }

    /// Until the broker is to stop.
    async fn serve(&self, epoch: u32, office: &mut Option<Office>) {
        let (parts, mut seat) = (self.parts, self.reporter.seat());
        // Until then less is confirmed here than the last master may have shown to consumers.
        let take = || async {
            parts.store.settled(parts.store.positions().appended).await?;
            Office::take(parts)
        };
        *office = self.insist(take).await;
        while office.is_some() {
            self.reporter.set_condition(Condition::Fit);
            parts.stand(Post::Master, epoch);
            let is_asked = async { seat.wait_for(|seat| seat.advice.hand_over).await.is_ok() };
            tokio::select! {
                () = self.stopped() => break,
                true = is_asked => {}
                never = self.announce() => match never {},
            }
            self.drain(epoch, Condition::Yielding).await;
            // A successor ends the request too, and this may be woken before `play` hears of one.
            let is_called_off =
                |seat: &Seat| !seat.advice.hand_over && seat.duty(epoch) == Duty::Lead { epoch };
            let is_over = async { seat.wait_for(is_called_off).await.is_ok() };
            if timeout(HANDOVER_LIMIT, is_over).await.is_err() {
                // The controller that asked has fallen silent.
                self.reporter.set_condition(Condition::Fit);
                parts.stand(Post::Master, epoch);
                tokio::select! {
                    () = self.stopped() => break,
                    _ = seat.changed() => {}
                }
            }
        }
        if seat.borrow().roster.as_ref().is_some_and(|roster| roster.in_sync.len() > 1) {
            self.drain(epoch, Condition::Leaving).await;
            sleep(HANDOVER_LIMIT).await;
        }
    }

    async fn announce(&self) -> Infallible {
        self.parts.routes.announced(&self.parts.topics).await;
        self.stage.send_replace(Stage::Master);
        pending().await
    }

    /// Holds new requests up until those in flight are confirmed, then tells the controller.
    async fn drain(&self, epoch: u32, condition: Condition) {
        let store = &self.parts.store;
        tracing::info!("handing over");
        self.parts.stand(Post::Switching, epoch);
        let drained = async {
            sleep(QUIET).await;
            while self.parts.role.is_amid_turns() {
                sleep(QUIET).await;
            }
            self.parts.offsets.write().ok();
            store.settled(store.positions().appended).await
        };
        // Whatever fails here is no worse than a crash.
        timeout(DRAIN_LIMIT, drained).await.ok();
        self.reporter.set_condition(condition);
    }

    /// Tries until it works or the broker is to stop, and meanwhile asks for another master.
    async fn insist<T, F>(&self, attempt: impl Fn() -> F) -> Option<T>
    where
        F: Future<Output = Result<T, WriteError>>,
    {
        let persist = async {
            let mut is_first = true;
            loop {
                match attempt().await {
                    Ok(done) => return done,
                    Err(error) if std::mem::take(&mut is_first) => {
                        tracing::error!("cannot take over as master: {error}");
                    }
                    Err(_) => {}
                }
                // In this order, or replicas that all fail would be elected in turn without a pause.
                sleep(POLL).await;
                self.reporter.set_condition(Condition::Stuck);
            }
        };
        tokio::select! {
            () = self.stopped() => None,
            done = persist => Some(done),
        }
    }

    /// Shows `act` the value now, and again after each change.
    async fn on_each<T: Clone>(
        &self,
        mut values: watch::Receiver<T>,
        act: impl Fn(&T),
    ) -> Infallible {
        loop {
            let value = values.borrow_and_update().clone();
            act(&value);
            if values.changed().await.is_err() {
                return pending().await;
            }
        }
    }
}
