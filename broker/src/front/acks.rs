//! Acks: 200051, 200151, and 200053. A connection's single acks are stored together, as sends are.

use apogee_remoting::{
    frame::{Frame, Head},
    protocol::{
        pop::{self, BatchAcks, Extend, Extended, ORDERED_MARK},
        status,
    },
    server::{Replies, Reply},
};

use super::{
    Session,
    answer::{Changed, changed},
    refusal::Refused,
};
use crate::pop::{Ack, AckError, Pops};

const MAX_BATCH: usize = 1 << 16;

#[derive(Default)]
pub struct Acks<'a> {
    heads: Vec<Head>,
    acks: Vec<Ack<'a>>,
}

fn ack<'a>(request: &pop::Ack<'a>) -> Ack<'a> {
    let pop::Ack { group, topic, queue, offset, handle } = *request;
    Ack { group, topic, queue, offset, popped_at: handle.popped_at }
}

impl<'a> Acks<'a> {
    pub fn is_empty(&self) -> bool {
        self.acks.is_empty()
    }

    /// Whether to store these before adding more, to keep the append lock's hold short.
    pub fn is_full(&self) -> bool {
        self.acks.len() >= 256
    }

    pub fn add(&mut self, frame: &Frame<'a>) -> Result<(), Refused> {
        self.acks.push(ack(&frame.header()?));
        self.heads.push(frame.head());
        Ok(())
    }
}

fn answer(result: Result<(), Refused>, reply: Reply<'_>) {
    match result {
        Ok(()) => reply.ok(&(), &[]),
        Err(Refused(refusal)) => reply.refuse(&refusal),
    }
}

impl Session {
    pub(super) fn store_acks(&self, acks: &mut Acks<'_>, replies: &mut Replies) {
        let (results, end) = self.parts.pops.ack(&acks.acks);
        acks.acks.clear();
        let results = acks.heads.drain(..).zip(results);
        if self.parts.is_settled(self.tenure, end) {
            return results.for_each(|(head, it)| answer(it.map_err(Into::into), replies.to(head)));
        }
        let (results, settled) =
            (results.collect::<Vec<_>>(), self.parts.settled(self.tenure, end));
        replies.defer(size_of_val(&results[..]), async move {
            let (settled, mut frames) = (settled.await, Vec::new());
            for (head, result) in results {
                let result = result.map_err(Into::into).and_then(|()| settled.clone());
                answer(result, Reply::new(head, &mut frames));
            }
            frames
        });
    }
}

/// One stale handle fails the request, but the other messages are acked.
pub fn batch(pops: &Pops, request: &BatchAcks) -> Result<Changed, Refused> {
    let topics = request.acks.iter().map(|batch| match &*batch.retry_mark {
        "" | "0" => Ok(batch.topic.clone()),
        _ => batch.group.pop_retry_topic(&batch.topic),
    });
    let topics = topics.collect::<Result<Vec<_>, _>>()?;
    let acks = request.acks.iter().zip(&topics).flat_map(|(batch, topic)| {
        let (group, queue, popped_at) = (&*batch.group, batch.queue, batch.popped_at);
        batch.offsets().map(move |offset| Ack { group, topic, queue, offset, popped_at })
    });
    let acks: Vec<_> = acks.take(MAX_BATCH + 1).collect();
    if !(1..=MAX_BATCH).contains(&acks.len()) {
        let cause = format_args!("a batch must ack 1 to {MAX_BATCH} messages");
        return Err(Refused::new(status::INVALID_PARAMETER, cause));
    }
    let (results, end) = pops.ack(&acks);
    results.into_iter().collect::<Result<(), AckError>>()?;
    Ok(changed(end, ()))
}

pub fn extend(
    pops: &Pops,
    request: &pop::Ack<'_>,
    Extend { invisible_millis, keeps_handle }: Extend,
) -> Result<Changed<Extended>, Refused> {
    let (popped_at, end) = pops.extend(&ack(request), invisible_millis, keeps_handle)?;
    let revive_queue = if request.handle.is_ordered() { ORDERED_MARK } else { 0 };
    Ok(changed(end, Extended { popped_at, invisible_millis, revive_queue }))
}
