//! The ways to answer a request: at once, from a thread that may block, or once the log has settled.

use std::sync::Arc;

use apogee_common::LogOffset;
use apogee_remoting::{
    frame::Head,
    header::Header,
    json,
    protocol::status,
    server::{Replies, Reply},
};
use serde::Serialize;
use tokio::{sync::Semaphore, task::spawn_blocking, time::timeout};

use super::{Capabilities, Session, refusal::Refused};

/// A successful reply.
pub struct Answer<H = ()> {
    pub header: H,
    pub body: Vec<u8>,
}

pub type Answered<H = ()> = Result<Answer<H>, Refused>;

pub fn done() -> Answered {
    fields(())
}

pub fn fields<H>(header: H) -> Answered<H> {
    Ok(Answer { header, body: Vec::new() })
}

pub fn json(body: &impl Serialize) -> Answered {
    Ok(Answer { header: (), body: json::to_vec(body) })
}

fn encode<H: Header<'static>>(request: Head, answer: Answered<H>) -> Vec<u8> {
    let mut frame = Vec::new();
    match answer {
        Ok(answer) => Reply::new(request, &mut frame).ok(&answer.header, &answer.body),
        Err(Refused(refusal)) => Reply::new(request, &mut frame).refuse(&refusal),
    }
    frame
}

/// Runs `work` off the reactor, when it is this connection's turn.
pub async fn off_reactor<T: Send + 'static>(
    turns: &Semaphore,
    work: impl FnOnce() -> Result<T, Refused> + Send + 'static,
) -> Result<T, Refused> {
    let _turn = turns.acquire().await;
    spawn_blocking(work).await.map_err(|error| Refused::new(status::SYSTEM_ERROR, error))?
}

/// One request that awaits its answer.
pub struct Call<'a> {
    pub session: &'a Session,
    pub request: Head,
    pub request_len: usize,
    pub replies: &'a mut Replies,
}

impl Call<'_> {
    pub fn now<H: Header<'static>>(self, answer: Answer<H>) {
        self.replies.to(self.request).ok(&answer.header, &answer.body);
    }

    /// For work that reads the disk or walks all topics.
    pub fn blocking<R: Send + 'static, H: Header<'static> + Send + 'static>(
        self,
        request: R,
        work: impl FnOnce(&Capabilities, R) -> Answered<H> + Send + 'static,
    ) {
        let (parts, turns, head) =
            (self.session.parts.clone(), self.session.blocking.clone(), self.request);
        self.replies.defer(self.request_len, async move {
            encode(head, off_reactor(&turns, move || work(&parts, request)).await)
        });
    }

    /// For a change: it is answered as a send is.
    pub fn settled(self, end: LogOffset, answer: Answer) {
        self.settled_then(end, answer, async |_| {});
    }

    /// For a change to routes: whoever hears of success can expect name servers to know it.
    pub fn announced(self, end: LogOffset) {
        let answer = Answer { header: (), body: Vec::new() };
        self.settled_then(end, answer, |parts| async move {
            parts.routes.announced(&parts.topics).await
        });
    }

    fn settled_then<F: Future<Output = ()> + Send>(
        self,
        end: LogOffset,
        answer: Answer,
        then: impl FnOnce(Arc<Capabilities>) -> F + Send + 'static,
    ) {
        let (parts, head) = (self.session.parts.clone(), self.request);
        let settled = timeout(parts.config.sync_flush_timeout, parts.store.settled(end));
        self.replies.defer(answer.body.len(), async move {
            let result = match settled.await {
                Ok(Ok(())) => {
                    then(parts).await;
                    Ok(answer)
                }
                Ok(Err(error)) => Err(error.into()),
                Err(_) => {
                    Err(Refused::new(status::UNAVAILABLE, "the change is made but not yet on disk"))
                }
            };
            encode(head, result)
        });
    }
}
