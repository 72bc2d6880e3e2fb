//! The links between clusters: 7071 to 7075.

use std::sync::Arc;

use apogee_acl::Caller;
use apogee_common::namespace_of;
use apogee_remoting::{
    frame::Frame,
    protocol::{
        code,
        links::{GetLinks, OnLink},
        status,
    },
    server::Replies,
};
use apogee_replicator::wire;
use futures_util::FutureExt;
use tokio::{sync::oneshot, task::spawn_blocking};

use super::{
    Capabilities, Session,
    answer::{Answer, Answered, Call, json},
    refusal::Refused,
    settle::send_code,
};

/// What a connection's link requests share.
#[derive(Default)]
pub struct Inbox {
    /// Lives as long as the connection.
    token: Arc<()>,
    /// Ends when the latest request has been carried out.
    latest: Option<oneshot::Receiver<()>>,
}

impl Session {
    pub(super) fn on_link(
        &mut self,
        code: i32,
        frame: &Frame<'_>,
        replies: &mut Replies,
    ) -> Result<(), Refused> {
        let (link, body) = (frame.header()?, frame.body.into());
        let answer = match code {
            code::OPEN_LINK => self.open_link(link, body).boxed(),
            code::COPY_MESSAGES => self.copy_messages(link, body).boxed(),
            code::RECALL_COPIES => self
                .in_turn(move |p, _| Ok(wire::encode(&p.links.recall(&link, &body)?, &[])))
                .boxed(),
            _ => self.copy_progress(link, body).boxed(),
        };
        Call { session: self, request: frame.head(), request_len: frame.body.len(), replies }
            .later(answer);
        Ok(())
    }

    fn open_link(&mut self, link: OnLink, body: Vec<u8>) -> impl Future<Output = Answered> + use<> {
        let (parts, is_missing) =
            (self.parts.clone(), self.parts.store.topic(&link.topic).is_none());
        let opened = self
            .in_turn(move |p, token| Ok(wire::encode(&p.links.open(&link, &body, token)?, &[])));
        async move {
            if is_missing && parts.catalog.book().counts_topics {
                parts.count_topics().await;
            }
            let opened = opened.await?;
            // Its route is to be there before its messages.
            if is_missing {
                parts.routes.announced(&parts.topics).await;
            }
            Ok(opened)
        }
    }

    fn copy_messages(
        &mut self,
        link: OnLink,
        body: Vec<u8>,
    ) -> impl Future<Output = Answered> + use<> {
        self.in_turn(move |p, token| {
            Ok(p.links.receive(&link, &body, token).map(|()| Vec::new())?)
        })
    }

    /// It need not wait for messages, nor have them wait.
    fn copy_progress(&self, link: OnLink, body: Vec<u8>) -> impl Future<Output = Answered> + use<> {
        let (caller, turns) = (self.access.caller.clone(), self.blocking.clone());
        let hear = move |p: &Capabilities| {
            Ok(wire::encode(&p.links.hear(&link, &body, caller.as_ref())?, &[]))
        };
        self.stored(async move { turns.acquire_owned().await }, hear)
    }

    /// After all earlier ones of this connection. They wait for the log together.
    fn in_turn<W>(&mut self, work: W) -> impl Future<Output = Answered> + use<W>
    where
        W: FnOnce(&Capabilities, &Arc<()>) -> Result<Vec<u8>, Refused> + Send + 'static,
    {
        let ((done, latest), token) = (oneshot::channel::<()>(), self.inbox.token.clone());
        let earlier = self.inbox.latest.replace(latest);
        let turn = async move {
            if let Some(earlier) = earlier {
                earlier.await.ok();
            }
            done
        };
        self.stored(turn, move |p| work(p, &token))
    }

    /// Runs `work` while it holds what `turn` gives, and answers as a send is answered.
    fn stored<T, W>(&self, turn: T, work: W) -> impl Future<Output = Answered> + use<T, W>
    where
        T: Future<Output: Send + 'static>,
        W: FnOnce(&Capabilities) -> Result<Vec<u8>, Refused> + Send + 'static,
    {
        let (parts, tenure) = (self.parts.clone(), self.tenure);
        async move {
            let (own, turn) = (parts.clone(), turn.await);
            let work = move || {
                let _turn = turn;
                own.role.is_master().then_some(()).ok_or(apogee_store::WriteError::NotMaster)?;
                Ok::<_, Refused>((work(&own)?, own.store.positions().appended))
            };
            let (body, end) = spawn_blocking(work)
                .await
                .map_err(|it| Refused::new(status::SYSTEM_ERROR, it))??;
            match send_code(parts.outcome(tenure, end).await?)? {
                status::SUCCESS | status::NO_SLAVE => Ok(Answer { header: (), body }),
                _ => Err(Refused::new(status::UNAVAILABLE, "the disk or a slave is late")),
            }
        }
    }
}

pub fn list(p: &Capabilities, GetLinks { topic }: GetLinks, caller: Option<Caller>) -> Answered {
    let mut topics =
        topic.map_or_else(|| p.store.topics(), |name| Vec::from_iter(p.store.topic(&name)));
    topics.retain(|topic| caller.as_ref().is_none_or(|it| it.manages(namespace_of(&topic.name))));
    json(&Vec::from_iter(topics.iter().flat_map(|it| p.links.status(it)).map(|(status, _)| status)))
}
