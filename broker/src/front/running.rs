//! An operator's requests to one running consumer, which the broker passes on: 307 and 309.

use std::time::Duration;

use apogee_common::GroupName;
use apogee_remoting::{
    protocol::{
        code,
        running::{ConsumeDirectly, GetRunningInfo},
        status,
    },
    server::{Peer, PeerReply},
};
use tokio::time::timeout;

use super::{
    Session,
    answer::{Answer, Answered, off_reactor},
    refusal::Refused,
};

/// Tools wait 5 s, and should hear that it is the consumer who is silent.
const INFO_PATIENCE: Duration = Duration::from_secs(4);
/// This one runs the application's code. RocketMQ waits as long.
const CONSUME_PATIENCE: Duration = Duration::from_secs(10);

impl Session {
    pub(super) fn running_info(
        &self,
        request: GetRunningInfo,
    ) -> Result<impl Future<Output = Answered> + use<>, Refused> {
        let (member, turns) =
            (self.member(&request.group, &request.client_id)?, self.blocking.clone());
        Ok(async move {
            // A reply may fill a frame, so only a few may be awaited at once.
            let _turn = turns.acquire().await;
            pass_back(INFO_PATIENCE, member.call(code::GET_RUNNING_INFO, &request, &[])).await
        })
    }

    pub(super) fn consume_directly(
        &self,
        mut request: ConsumeDirectly,
    ) -> Result<impl Future<Output = Answered> + use<>, Refused> {
        let (member, turns) =
            (self.member(&request.group, &request.client_id)?, self.blocking.clone());
        let (store, offset) = (self.parts.store.clone(), request.id.offset);
        request.broker_name = Some(self.parts.config.broker_name.clone());
        Ok(async move {
            let record = off_reactor(&turns, move || Ok(store.message_at(offset)?)).await?;
            let record = record.ok_or_else(|| {
                Refused::new(
                    status::SYSTEM_ERROR,
                    format_args!("no message starts at log offset {offset}"),
                )
            })?;
            let _turn = turns.acquire().await;
            pass_back(CONSUME_PATIENCE, member.call(code::CONSUME_DIRECTLY, &request, &record))
                .await
        })
    }

    fn member(&self, group: &GroupName, client_id: &str) -> Result<Peer, Refused> {
        let members = self.parts.members.group(group).unwrap_or_default().members;
        let newest = members.iter().rfind(|(_, member)| member.client.id == client_id);
        if newest.is_some_and(|(_, member)| member.client.is_grpc) {
            let cause = "this consumer uses gRPC, and such requests are not passed on to it";
            return Err(Refused::new(status::SYSTEM_ERROR, cause));
        }
        let peer =
            newest.and_then(|(connection, _)| self.parts.peers.lock().get(connection).cloned());
        peer.ok_or_else(|| {
            let cause =
                format_args!("the consumer {client_id:.1024} of group {group} is not online");
            Refused::new(status::SYSTEM_ERROR, cause)
        })
    }
}

/// The body goes back unread: each language has its own dialect.
async fn pass_back(patience: Duration, call: impl Future<Output = Option<PeerReply>>) -> Answered {
    let silent = |cause| Refused::new(status::CONSUMER_SILENT, cause);
    match timeout(patience, call).await {
        Ok(Some(PeerReply { code: status::SUCCESS, body, .. })) => Ok(Answer { header: (), body }),
        Ok(Some(PeerReply { code, remark, .. })) => {
            Err(Refused::new(code, format_args!("the consumer refused: {remark:.1024}")))
        }
        Ok(None) => Err(silent("the consumer has gone, or has stopped reading".into())),
        Err(_) => Err(silent(format!("the consumer did not answer within {patience:?}"))),
    }
}
