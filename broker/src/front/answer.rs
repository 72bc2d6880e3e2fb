//! The ways to answer a request: at once, from a thread that may block, or once the log has settled.

use apogee_common::LogOffset;
use apogee_remoting::{
    frame::Head,
    header::Header,
    json,
    protocol::status,
    server::{Replies, Reply},
};
use serde::Serialize;
use tokio::{sync::Semaphore, task::spawn_blocking};

use super::{Capabilities, Session, refusal::Refused};

/// A successful reply.
pub struct Answer<H = ()> {
    pub header: H,
    pub body: Vec<u8>,
}

pub type Answered<H = ()> = Result<Answer<H>, Refused>;

/// The end of the log after a change, and what to say once that has settled.
pub type Changed<H = ()> = (LogOffset, Answer<H>);

pub fn changed<H>(end: LogOffset, header: H) -> Changed<H> {
    (end, Answer { header, body: Vec::new() })
}

/// How many items a list may have. Each has bounded text, so that they fit into a reply.
pub fn list_limit(asked: u32) -> usize {
    asked.min(10_000) as usize
}

pub fn done() -> Answered {
    fields(())
}

pub fn fields<H>(header: H) -> Answered<H> {
    Ok(Answer { header, body: Vec::new() })
}

pub fn json(body: &impl Serialize) -> Answered {
    Ok(Answer { header: (), body: json::to_vec(body) })
}

pub fn encode<H: Header<'static>>(request: Head, answer: Answered<H>) -> Vec<u8> {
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
        let (parts, turns) = (self.session.parts.clone(), self.session.blocking.clone());
        self.later(async move { off_reactor(&turns, move || work(&parts, request)).await });
    }

    /// For a change: it is answered as a send is.
    pub fn settled<H: Header<'static> + Send + 'static>(self, (end, answer): Changed<H>) {
        let Session { parts, tenure, .. } = self.session;
        if self.request.is_one_way() || parts.is_settled(*tenure, end) {
            return self.now(answer);
        }
        let (settled, head) = (parts.settled(*tenure, end), self.request);
        self.replies
            .defer(answer.body.len(), async move { encode(head, settled.await.map(|()| answer)) });
    }

    /// For a change that must first read the disk.
    pub fn changing<R: Send + 'static, H: Header<'static> + Send + 'static>(
        self,
        request: R,
        work: impl FnOnce(&Capabilities, R) -> Result<Changed<H>, Refused> + Send + 'static,
    ) {
        let (parts, turns) = (self.session.parts.clone(), self.session.blocking.clone());
        let tenure = self.session.tenure;
        self.later(async move {
            let own = parts.clone();
            let (end, answer) = off_reactor(&turns, move || work(&own, request)).await?;
            parts.settled(tenure, end).await.map(|()| answer)
        });
    }

    /// For a change to routes: whoever hears of success can expect name servers to know it.
    pub fn announced(self, end: LogOffset) {
        let parts = self.session.parts.clone();
        let settled = parts.settled(self.session.tenure, end);
        self.later(async move {
            settled.await?;
            parts.routes.announced(&parts.topics).await;
            done()
        });
    }

    /// The same for changes that are too many to make on the reactor, or that need a census.
    pub fn announcing<R: Send + 'static>(
        self,
        request: R,
        work: impl FnOnce(&Capabilities, R) -> Result<LogOffset, Refused> + Send + 'static,
    ) {
        let (parts, turns) = (self.session.parts.clone(), self.session.blocking.clone());
        let tenure = self.session.tenure;
        self.later(async move {
            if parts.catalog.book().counts_topics {
                parts.count_topics().await;
            }
            let own = parts.clone();
            let end = off_reactor(&turns, move || work(&own, request)).await?;
            parts.settled(tenure, end).await?;
            parts.routes.announced(&parts.topics).await;
            done()
        });
    }

    pub fn later<H: Header<'static>>(
        self,
        answer: impl Future<Output = Answered<H>> + Send + 'static,
    ) {
        let head = self.request;
        self.replies.defer(self.request_len, async move { encode(head, answer.await) });
    }
}
