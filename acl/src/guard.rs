//! Who sent a request, and whether they may.

use std::{
    collections::{BTreeSet, HashMap},
    net::SocketAddr,
    path::Path,
    ptr,
    sync::Arc,
    time::Instant,
};

use apogee_common::{GroupName, NamespaceName, TenantName, TopicName, namespace_of};
use parking_lot::RwLock;

use crate::{
    Credentials, Field, FileError,
    accounts::{Account, Accounts},
    audit::{self, RefusalBudget},
    signature::{self, ACCESS_KEY, NO_WHITE_LIST},
    watch::Watched,
};

pub struct Request<'a> {
    /// The client's, also where another broker relays it.
    pub from: SocketAddr,
    /// For the audit log.
    pub code: i32,
    pub fields: Vec<Field<'a>>,
    pub body: &'a [u8],
}

#[derive(Debug, Clone, Copy)]
pub enum Need<'a> {
    /// On a topic, like the next two. That of a retry topic is its group's.
    Publish(&'a str),
    Subscribe(&'a str),
    Either(&'a str),
    Group(&'a str),
    /// To be an admin of the namespace that this topic or group is in.
    Manage(&'a str),
    /// To be an admin of anything. The request's handler sees to the rest.
    Manager,
    Admin,
}

/// What the catalog gives the admin of some tenants.
#[derive(Debug, Clone, Default)]
pub struct Charge {
    pub tenants: BTreeSet<TenantName>,
    pub namespaces: BTreeSet<NamespaceName>,
}

/// It does not tell a stranger which access keys exist.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Denial {
    #[error(
        "access is denied: the request is not signed; servers and mqadmin sign from conf/tools.yml"
    )]
    Unsigned,
    #[error("access is denied: the access key or the signature is wrong")]
    Unproven,
    #[error("access is denied: this needs an admin account")]
    NotAdmin,
    #[error("access is denied: the account is confined to other namespaces than {0:?}")]
    Confined(String),
    #[error("access is denied: this needs an admin of the namespace {0:?}, or of the cluster")]
    NotManager(String),
    #[error("access is denied: the account lacks {grant} on the {kind} {name:?}")]
    Lacks { grant: &'static str, kind: &'static str, name: String },
}

pub struct Guard {
    pub(crate) accounts: Watched<Accounts>,
    /// By access key.
    charges: RwLock<HashMap<String, Charge>>,
    throttle: RefusalBudget,
}

/// The proven sender of one request, with its rights as they were when that came.
#[derive(Clone)]
pub struct Caller {
    guard: Arc<Guard>,
    from: SocketAddr,
    code: i32,
    /// `None` on the global white list.
    account: Option<Arc<Account>>,
    may_be_listed: bool,
    is_signed: bool,
    is_admin: bool,
    /// Whether its refusals are logged.
    is_audited: bool,
}

impl Guard {
    /// Reads the files under an installation's folder, and follows their changes.
    pub fn open(home: &Path) -> Result<Arc<Self>, FileError> {
        let accounts = Watched::start(home, Accounts::read, Accounts::parse)?;
        Ok(Arc::new(Self { accounts, charges: RwLock::default(), throttle: RefusalBudget::new() }))
    }

    pub fn set_charges(&self, charges: HashMap<String, Charge>) {
        *self.charges.write() = charges;
    }

    pub fn identify(self: &Arc<Self>, request: &Request<'_>) -> Result<Caller, Denial> {
        let &Request { from, code, ref fields, body } = request;
        let may_be_listed = signature::find(fields, NO_WHITE_LIST).is_none();
        self.admit((from, code), may_be_listed, signature::find(fields, ACCESS_KEY), |it| {
            it.has_signed(fields, body)
        })
    }

    /// For a gRPC SDK, which signs the time of its call.
    pub fn identify_by_time(
        self: &Arc<Self>,
        (from, code): (SocketAddr, i32),
        access_key: Option<&str>,
        time_and_signature: Option<(&str, &str)>,
    ) -> Result<Caller, Denial> {
        self.admit((from, code), true, access_key.map(str::as_bytes), |it| {
            time_and_signature.is_some_and(|(time, signature)| it.has_signed_time(time, signature))
        })
    }

    /// As in RocketMQ, a white list stands in for the signature and for all permissions.
    fn admit(
        self: &Arc<Self>,
        (from, code): (SocketAddr, i32),
        may_be_listed: bool,
        key: Option<&[u8]>,
        has_signed: impl FnOnce(&Credentials) -> bool,
    ) -> Result<Caller, Denial> {
        let (is_listed, account) = self.accounts.with(|accounts| {
            let is_listed = may_be_listed && accounts.white_list.contains(from.ip());
            (is_listed, key.filter(|_| !is_listed).and_then(|key| accounts.all.get(key).cloned()))
        });
        let guard = self.clone();
        let caller = Caller {
            guard,
            from,
            code,
            account,
            may_be_listed,
            is_signed: false,
            is_admin: true,
            is_audited: true,
        };
        match &caller.account {
            None if is_listed => Ok(caller),
            None if key.is_none() => Err(caller.refuse(Denial::Unsigned)),
            Some(it) if may_be_listed && it.white_list.contains(from.ip()) => Ok(caller),
            Some(it) if has_signed(&it.credentials) => {
                Ok(Caller { is_signed: true, is_admin: it.is_admin, ..caller })
            }
            _ => Err(caller.refuse(Denial::Unproven)),
        }
    }
}

impl Caller {
    /// With the rights that the files give now, for a request that lasts.
    pub fn renewed(&self) -> Result<Self, Denial> {
        let signer = self.account.as_ref().filter(|_| self.is_signed);
        let is_same = |now: &Credentials| {
            signer.is_some_and(|it| ptr::eq(&it.credentials, now) || it.credentials == *now)
        };
        let key = self.name().map(str::as_bytes);
        self.guard.admit((self.from, self.code), self.may_be_listed, key, is_same)
    }

    /// For choosing what to show, where a "no" refuses nothing.
    pub fn may(&self, need: Need<'_>) -> bool {
        Self { is_audited: false, ..self.clone() }.require(need).is_ok()
    }

    pub fn require(&self, need: Need<'_>) -> Result<(), Denial> {
        let Some(account) = self.account.as_ref().filter(|_| !self.is_cluster_admin()) else {
            return Ok(());
        };
        if let Need::Publish(topic) | Need::Subscribe(topic) | Need::Either(topic) = need
            && let Some(group) = TopicName::retry_group_of(topic)
        {
            return self.require(Need::Group(group));
        }
        let is_manager = || self.is_admin || self.is_charged(|_| true);
        let (is_granted, grant, kind, name) = match need {
            // Tools read in this group's name. The topic is checked by itself.
            Need::Manager | Need::Group(GroupName::TOOLS) if is_manager() => return Ok(()),
            Need::Admin | Need::Manager => return Err(self.refuse(Denial::NotAdmin)),
            Need::Manage(name) => return self.require_manager_of(namespace_of(name)),
            Need::Group(group) => (account.groups.on(group).subscribe, "SUB", "group", group),
            Need::Publish(topic) => (account.topics.on(topic).publish, "PUB", "topic", topic),
            Need::Subscribe(topic) => (account.topics.on(topic).subscribe, "SUB", "topic", topic),
            Need::Either(topic) => {
                (account.topics.on(topic) != Default::default(), "PUB or SUB", "topic", topic)
            }
        };
        let is_tool = matches!(need, Need::Group(GroupName::TOOLS));
        if !is_tool && account.namespaces.is_some() && !self.may_enter(namespace_of(name)) {
            return Err(self.refuse(Denial::Confined(format!("{:.255}", namespace_of(name)))));
        }
        let lacks = || Denial::Lacks { grant, kind, name: format!("{name:.255}") };
        let is_allowed = is_granted || self.manages(namespace_of(name));
        if is_allowed { Ok(()) } else { Err(self.refuse(lacks())) }
    }

    pub fn require_manager_of(&self, namespace: &str) -> Result<(), Denial> {
        let denial = || self.refuse(Denial::NotManager(format!("{namespace:.255}")));
        if self.manages(namespace) { Ok(()) } else { Err(denial()) }
    }

    pub fn is_cluster_admin(&self) -> bool {
        self.is_admin && self.account.as_ref().is_none_or(|it| it.namespaces.is_none())
    }

    pub fn may_enter(&self, namespace: &str) -> bool {
        let confinement = self.account.as_ref().and_then(|it| it.namespaces.as_ref());
        confinement.is_none_or(|names| names.contains(namespace))
    }

    pub fn manages(&self, namespace: &str) -> bool {
        self.may_enter(namespace)
            && (self.is_admin || self.is_charged(|it| it.namespaces.contains(namespace)))
    }

    pub fn manages_tenant(&self, tenant: &str) -> bool {
        self.is_cluster_admin() || self.is_charged(|it| it.tenants.contains(tenant))
    }

    fn is_charged(&self, with: impl FnOnce(&Charge) -> bool) -> bool {
        self.name().is_some_and(|key| self.guard.charges.read().get(key).is_some_and(with))
    }

    /// Requires an admin, and puts the request on record.
    pub fn change(&self, request: &Request<'_>) -> Result<(), Denial> {
        self.change_with([Need::Admin], request)
    }

    /// The same for a change that needs less.
    pub fn change_with<'a>(
        &self,
        needs: impl IntoIterator<Item = Need<'a>>,
        request: &Request<'_>,
    ) -> Result<(), Denial> {
        [Need::Manager].into_iter().chain(needs).try_for_each(|need| self.require(need))?;
        let (account, detail) = (self.name(), audit::detail(request));
        tracing::info!(target: audit::TARGET, account, from = %self.from, code = self.code, detail, "an admin asks for a change");
        Ok(())
    }

    /// Only a key that exists is named: any other may be a secret in the wrong place.
    fn name(&self) -> Option<&str> {
        self.account.as_ref().map(|account| &*account.credentials.access_key)
    }

    fn refuse(&self, denial: Denial) -> Denial {
        if self.is_audited
            && let Some(unlogged) = self.guard.throttle.admit(Instant::now())
        {
            let (account, unlogged) = (self.name(), (unlogged > 0).then_some(unlogged));
            tracing::warn!(target: audit::TARGET, account, from = %self.from, code = self.code, unlogged, "{denial}");
        }
        denial
    }
}
