//! Who may make which request of a controller. Brokers and other nodes count as admins.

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
    let allowed = match code {
        REPORT
        | WATCH_CATALOG
        | PUT_CATALOG
        | PLACE_TOPIC
        | LIST_PLACEMENTS
        | RAFT_INTRODUCE..=RAFT_TRANSFER
        | GET_CONTROLLER_METADATA
        | GET_IN_SYNC_SETS
        | GET_CONTROLLER_CONFIG => {
            guard.identify(&request).and_then(|caller| caller.require(Need::Admin))
        }
        ELECT_MASTER | RETIRE_REPLICAS | SET_CONTROLLER_PEERS | UPDATE_CONTROLLER_CONFIG => {
            guard.identify(&request).and_then(|caller| caller.change(&request))
        }
        _ => return Err(Refusal::unsupported(code)),
    };
    allowed.map_err(|denial| Refusal::new(status::NO_PERMISSION, denial))
}
