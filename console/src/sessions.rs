//! Whether people must sign in, and who has.
//!
//! A session is a key to sign with. Servers judge each request, so a removed account loses its
//! rights at once. Its token travels in a header: a cookie would also go to the host's other ports.

use std::{
    cell::{Cell, RefCell},
    collections::{HashMap, VecDeque},
    net::IpAddr,
    time::{Duration, Instant},
};

use apogee_admin::operations::{Admin, Admission};
use apogee_catalog::Secret;
use apogee_client::{Credentials, dialer_for};
use apogee_remoting::Dialer;
use hyper::StatusCode;
use serde::Deserialize;

use crate::reply::Refusal;

const LIFETIME: Duration = Duration::from_secs(12 * 3600);
/// Of one account. Its oldest gives way.
const MAX_SESSIONS: usize = 100;
const MAX_KEY_LEN: usize = 1024;
/// Sign-ins that have not succeeded within the last minute, from one address and from all.
const MAX_TRIES: usize = 10;
const MAX_TRIES_OF_ALL: usize = 1000;
const MINUTE: Duration = Duration::from_secs(60);
/// For how long it is believed that the cluster admits strangers, or that it does not. Each refusal
/// is a line in its audit log.
const OPEN_FOR: Duration = Duration::from_secs(5);
const LOCKED_FOR: Duration = Duration::from_secs(600);

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct SignIn {
    access_key: String,
    secret_key: Secret,
}

struct Session {
    account: String,
    dialer: Dialer,
    since: Instant,
}

#[derive(Default)]
pub struct Sessions {
    by_token: RefCell<HashMap<String, Session>>,
    tries: RefCell<VecDeque<(Instant, IpAddr)>>,
    /// Whether signing in is required, and until when that holds.
    finding: Cell<Option<(bool, Instant)>>,
}

fn as_stranger(own: &Admin) -> Admin {
    own.fork(dialer_for(None, own.client().dialer()))
}

fn random() -> Result<String, Refusal> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes)
        .map_err(|it| Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, it))?;
    Ok(hex::encode(bytes))
}

impl Sessions {
    /// The cluster as the holder of `token` sees it, and that account's name.
    pub async fn admit(
        &self,
        own: &Admin,
        token: Option<&str>,
    ) -> Result<(Admin, Option<String>), Refusal> {
        match self.with(token, |it| (own.fork(it.dialer.clone()), Some(it.account.clone()))) {
            Some(known) => Ok(known),
            None if self.is_required(own).await? => {
                Err(Refusal::new(StatusCode::UNAUTHORIZED, "sign in first"))
            }
            None => Ok((as_stranger(own), None)),
        }
    }

    pub fn account(&self, token: Option<&str>) -> Option<String> {
        self.with(token, |it| it.account.clone())
    }

    fn with<R>(&self, token: Option<&str>, look: impl FnOnce(&Session) -> R) -> Option<R> {
        self.by_token.borrow().get(token?).filter(|it| it.since.elapsed() < LIFETIME).map(look)
    }

    /// While no server answers, the last finding stands.
    pub async fn is_required(&self, own: &Admin) -> Result<bool, Refusal> {
        let last = self.finding.get();
        if let Some((is_required, _)) = last.filter(|(_, until)| Instant::now() < *until) {
            return Ok(is_required);
        }
        let stranger = as_stranger(own);
        let is_required = match stranger.admission().await {
            Ok(admission) => admission == Admission::Denied,
            Err(error) => return last.map(|(is_required, _)| is_required).ok_or(error.into()),
        };
        // RocketMQ cannot be asked to ignore its white list.
        if !is_required
            && let Some(broker) = stranger.trusting_brokers().await.unwrap_or_default().first()
        {
            self.finding.set(None);
            let cause = format_args!(
                "{broker} has this host on its white list, so it cannot tell accounts apart; run the console elsewhere"
            );
            return Err(Refusal::new(StatusCode::FORBIDDEN, cause));
        }
        self.finding.set(Some((
            is_required,
            Instant::now() + if is_required { LOCKED_FOR } else { OPEN_FOR },
        )));
        Ok(is_required)
    }

    /// Returns the token.
    pub async fn open(
        &self,
        own: &Admin,
        request: SignIn,
        from: IpAddr,
    ) -> Result<String, Refusal> {
        let SignIn { access_key: account, secret_key: Secret(secret) } = request;
        if !self.is_required(own).await? {
            return Err(Refusal::malformed(
                "the cluster has no access control, so there is no signing in",
            ));
        }
        let attempt = self.begin_try(from)?;
        let dialer = dialer_for(Some(Credentials::new(&account, &secret)), own.client().dialer());
        if account.len() > MAX_KEY_LEN
            || own.fork(dialer.clone()).admission().await? == Admission::Denied
        {
            return Err(Refusal::new(
                StatusCode::UNAUTHORIZED,
                "the access key or the secret is wrong",
            ));
        }
        self.tries.borrow_mut().retain(|it| *it != attempt);

        // A white list of RocketMQ's, the account's own for one, would have admitted any secret.
        let decoy = dialer_for(Some(Credentials::new(&account, &random()?)), own.client().dialer());
        if own.fork(decoy).admission().await? == Admission::Admitted {
            self.finding.set(None);
            let cause = "the cluster takes any secret for this key from the console's host; see its white lists";
            return Err(Refusal::new(StatusCode::FORBIDDEN, cause));
        }

        let (token, mut all) = (random()?, self.by_token.borrow_mut());
        let mut starts =
            Vec::from_iter(all.values().filter(|it| it.account == account).map(|it| it.since));
        starts.sort_unstable();
        let oldest = starts.first().filter(|_| starts.len() >= MAX_SESSIONS);
        all.retain(|_, it| it.since.elapsed() < LIFETIME && Some(&it.since) != oldest);
        all.insert(token.clone(), Session { account, dialer, since: Instant::now() });
        Ok(token)
    }

    /// It counts before the answer comes, or many at once would all pass.
    fn begin_try(&self, from: IpAddr) -> Result<(Instant, IpAddr), Refusal> {
        let mut tries = self.tries.borrow_mut();
        tries.retain(|(at, _)| at.elapsed() < MINUTE);
        if tries.len() >= MAX_TRIES_OF_ALL
            || tries.iter().filter(|it| it.1 == from).count() >= MAX_TRIES
        {
            return Err(Refusal::new(
                StatusCode::TOO_MANY_REQUESTS,
                "too many sign-ins have failed; wait a minute",
            ));
        }
        let attempt = (Instant::now(), from);
        tries.push_back(attempt);
        Ok(attempt)
    }

    pub fn close(&self, token: Option<&str>) {
        token.and_then(|token| self.by_token.borrow_mut().remove(token));
    }
}
