//! Who may make which request of a name server.

use std::{net::SocketAddr, sync::Arc};

use apogee_acl::{Guard, Need, Request};
use apogee_remoting::{
    frame::Frame,
    protocol::{code::*, status},
    server::Refusal,
};

/// A code that is not listed here is refused.
pub fn authorise(guard: &Arc<Guard>, from: SocketAddr, frame: &Frame<'_>) -> Result<(), Refusal> {
    let code = frame.head().code;
    let request = Request { from, code, fields: frame.fields().collect(), body: frame.body };
    let denied = |denial| Refusal::new(status::NO_PERMISSION, denial);
    let caller = guard.identify(&request).map_err(denied)?;
    let allowed = match code {
        GET_ROUTE | GET_CLUSTERS => Ok(()),
        LIST_TOPICS | LIST_SYSTEM_TOPICS | LIST_CLUSTER_TOPICS | GET_KV | LIST_KV
        | GET_NAMESRV_CONFIG => caller.require(Need::Admin),
        REGISTER_BROKER | BROKER_HEARTBEAT | CHECK_DATA_VERSION | GET_REPLICAS => {
            caller.require(Need::Admin)
        }
        UNREGISTER_BROKER
        | PUT_KV
        | DELETE_KV
        | WIPE_WRITE_PERMISSION
        | ADD_WRITE_PERMISSION
        | ADD_ROUTE
        | DELETE_ROUTE
        | UPDATE_NAMESRV_CONFIG => caller.change(&request),
        _ => return Err(Refusal::unsupported(code)),
    };
    allowed.map_err(denied)
}
