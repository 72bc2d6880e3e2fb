//! Pops: 200050 and 200054. One that memory can answer is answered in place; the others are deferred.

use std::{fmt::Write, sync::Arc, time::Duration};

use apogee_acl::Caller;
use apogee_common::{GroupName, QueueId};
use apogee_remoting::{
    frame::{Frame, Head},
    protocol::{
        pop::{Available, AwaitAvailable, ORDERED_MARK, Pop, Popped},
        status,
        translated::Translated,
    },
    server::{Replies, Reply},
};
use apogee_store::{ReadError, Tenure, Wait, WriteError};
use tokio::{sync::Semaphore, task::yield_now, time::Instant};

use super::{
    Capabilities, Session,
    access::require_still,
    answer::{Answered, fields, off_reactor},
    pull::{MAX_HOLD, allowed},
    refusal::Refused,
};
use crate::{
    pop::{Lent, Loan, PopError, Want},
    pull::Filter,
};

const MAX_ATTEMPT_LEN: usize = 255;

fn hold(millis: i64) -> Duration {
    Duration::from_millis(millis.try_into().unwrap_or(0)).min(MAX_HOLD)
}

impl Session {
    pub(super) fn pop(&self, frame: &Frame<'_>, replies: &mut Replies) -> Result<(), Refused> {
        let (head, parts, request) = (frame.head(), &self.parts, frame.header::<Pop>()?);
        if !parts.role.is_master() {
            return Err(WriteError::NotMaster.into());
        }
        let filter = match request.expression {
            None | Some("") => Filter::All,
            Some(text) => Filter::parse(request.expression_type.unwrap_or_default(), text)?,
        };
        let attempt = request.ordered.then(|| request.attempt.unwrap_or_default());
        let Translated { is_grpc } = frame.header()?;
        let want = Want {
            // The gRPC front door pops nothing to give a group its start.
            max_messages: request.max_messages.try_into().unwrap_or(0).max((!is_grpc).into()),
            invisible_millis: request.invisible_millis,
            backs_off: !is_grpc,
            from_first: request.init_mode == Pop::FROM_FIRST,
            filter: allowed(&parts.config, filter)?,
            ..self.want(request.group, request.topic, request.queue, attempt)?
        };
        let hold = hold(request.wait_millis);
        let first = match parts.pops.pop(&want, Wait::Never) {
            Err(PopError::Read(ReadError::WouldBlock | ReadError::Expired)) => None,
            loan => Some(loan?),
        };
        match first {
            Some(loan) if !loan.messages.is_empty() && parts.is_settled(self.tenure, loan.end) => {
                answer(&want, &loan, replies.to(head));
            }
            first => {
                let bytes = first.as_ref().map_or(0, |loan| loan.records.len());
                let (parts, turns) = (parts.clone(), self.blocking.clone());
                let (tenure, deadline) = (self.tenure, Instant::now() + hold);
                let caller = self.access.caller.clone();
                let held = Held { parts, turns, caller, tenure, head, want, deadline };
                replies.defer(bytes + request.expression.map_or(0, str::len), held.reply(first));
            }
        }
        Ok(())
    }

    pub(super) fn await_available(
        &self,
        request: &AwaitAvailable<'_>,
    ) -> Result<impl Future<Output = Answered<Available>> + use<>, Refused> {
        let attempt = request.ordered.then(|| request.attempt.unwrap_or_default());
        let want = self.want(request.group, request.topic, request.queue, attempt)?;
        let (parts, deadline) = (self.parts.clone(), Instant::now() + hold(request.wait_millis));
        Ok(async move { fields(Available { any: parts.pops.available(&want, deadline).await? }) })
    }

    fn want(
        &self,
        group: &str,
        topic: &str,
        queue: i32,
        attempt: Option<&str>,
    ) -> Result<Want, Refused> {
        if attempt.is_some_and(|attempt| attempt.len() > MAX_ATTEMPT_LEN) {
            let cause = format_args!("attemptId may have up to {MAX_ATTEMPT_LEN} bytes");
            return Err(Refused::new(status::INVALID_PARAMETER, cause));
        }
        let (connection, group) = (self.connection(), group.parse::<GroupName>()?);
        let holder = self.parts.members.consumer_id(&group, connection);
        Ok(Want {
            connection,
            holder: holder.unwrap_or_else(|| self.address.to_string().into()),
            group,
            topic: topic.parse()?,
            queue: queue.try_into().ok().map(QueueId),
            max_messages: 1,
            invisible_millis: 0,
            backs_off: true,
            from_first: false,
            filter: Filter::All,
            attempt: attempt.map(Into::into),
        })
    }
}

fn answer(want: &Want, loan: &Loan, reply: Reply<'_>) {
    let (mut starts, mut offsets, mut counts) = (String::new(), String::new(), String::new());
    let is_ordered = want.attempt.is_some();
    // Writing to a string cannot fail.
    for part in loan.messages.chunk_by(|a, b| (a.is_retry, a.queue) == (b.is_retry, b.queue)) {
        let (mark, Lent { queue, offset, .. }) = (u8::from(part[0].is_retry), &part[0]);
        // Redeliveries come in any order, and Java's batch ack counts up from the start.
        let start = part.iter().map(|lent| lent.offset).fold(*offset, Ord::min);
        write!(starts, ";{mark} {queue} {start}").ok();
        write!(offsets, ";{mark} {queue} {offset}").ok();
        for lent in &part[1..] {
            offsets.extend([",", itoa::Buffer::new().format(lent.offset.0)]);
        }
        for Lent { offset, deliveries, .. } in part.iter().filter(|_| is_ordered) {
            write!(counts, ";{mark} qo{queue}%{offset} {}", deliveries - 1).ok();
        }
    }
    let list = |text: String| text.strip_prefix(';').map(String::from);
    let header = Popped {
        popped_at: loan.popped_at,
        invisible_millis: want.invisible_millis,
        revive_queue: if is_ordered { ORDERED_MARK } else { 0 },
        rest: loan.rest,
        starts: list(starts),
        offsets: list(offsets),
        redeliveries: list(counts),
    };
    let code = if loan.messages.is_empty() { status::POP_NOTHING_NEW } else { status::SUCCESS };
    reply.send(code, "", &header, &[&loan.records]);
}

/// A pop that waits for a message, for the disk, or for its loan to settle.
struct Held {
    parts: Arc<Capabilities>,
    turns: Arc<Semaphore>,
    caller: Option<Caller>,
    tenure: Tenure,
    head: Head,
    want: Want,
    deadline: Instant,
}

impl Held {
    async fn reply(self, first: Option<Loan>) -> Vec<u8> {
        let (loan, mut frame) = (self.run(first).await, Vec::new());
        match loan {
            Ok(loan) => answer(&self.want, &loan, Reply::new(self.head, &mut frame)),
            Err(Refused(refusal)) => Reply::new(self.head, &mut frame).refuse(&refusal),
        }
        frame
    }

    async fn run(&self, first: Option<Loan>) -> Result<Loan, Refused> {
        let mut loan = match first {
            Some(loan) => loan,
            None => self.attempt().await?,
        };
        let mut is_first = true;
        while loan.messages.is_empty() {
            // A long run of unwanted messages must not keep the reactor, or outlast the wait.
            if !std::mem::take(&mut is_first) {
                yield_now().await;
            }
            let pops = &self.parts.pops;
            if Instant::now() >= self.deadline || !pops.available(&self.want, self.deadline).await?
            {
                return Ok(loan);
            }
            // The client asks again, and then finds the master.
            if !self.parts.role.is_master() || self.parts.store.tenure() != self.tenure {
                return Ok(loan);
            }
            let Want { group, topic, .. } = &self.want;
            require_still(&self.parts.store, self.caller.as_ref(), group, topic)?;
            loan = self.attempt().await?;
        }
        self.parts.settled(self.tenure, loan.end).await.map(|()| loan)
    }

    async fn attempt(&self) -> Result<Loan, Refused> {
        match self.parts.pops.pop(&self.want, Wait::Never) {
            Err(PopError::Read(ReadError::WouldBlock | ReadError::Expired)) => {
                // Not `pops`: a master that stands down waits for all who hold that.
                let (parts, want) = (self.parts.clone(), self.want.clone());
                off_reactor(&self.turns, move || Ok(parts.pops.pop(&want, Wait::ForDisk)?)).await
            }
            loan => Ok(loan?),
        }
    }
}
