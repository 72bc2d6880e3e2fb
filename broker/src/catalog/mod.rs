//! This broker's copy of the catalog, and what that means for each topic.
//!
//! - `rules`: one edition, made ready for the data path.
//! - `follow`: keeping up with the controller.
//! - `change`: what operators read and write through this broker.

mod change;
mod follow;
mod rules;

use std::{
    collections::HashMap,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use apogee_acl::{Charge, Guard};
use apogee_catalog::CatalogError;
use apogee_common::config::Live;
use apogee_ha::{Node, Note, NoteError};
use apogee_remoting::protocol::catalog::Edition;
use apogee_store::{Store, Topic};
pub use change::ChangeError;
use follow::Controller;
pub use follow::FollowError;
use parking_lot::{Mutex, RwLock};
pub use rules::{Book, Outlet, Retention, Rules};
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use crate::config::BrokerConfig;

#[derive(Serialize, Deserialize)]
struct Saved(Arc<Edition>);

impl Note for Saved {
    const FILE: &str = "catalog.json";
    const LOSS: &str = "policies until the controller answers";
}

pub struct Catalog {
    store: Arc<Store>,
    config: Arc<Live<BrokerConfig>>,
    guard: Option<Arc<Guard>>,
    controller: Option<Controller>,
    book: RwLock<Arc<Book>>,
    /// Whether any topic has rules. It spares the data path the lookup.
    has_rules: AtomicBool,
    /// Held while the book is replaced.
    standing: Mutex<Standing>,
    trouble: Mutex<Option<String>>,
    /// For one waiter.
    pub changed: Notify,
}

#[derive(Default)]
struct Standing {
    /// Whether the book has ever come from the controller, in this run or an earlier one.
    is_known: bool,
    is_saved: bool,
    /// Whether it is acted on, and whether messages may be deleted by it.
    is_trusted: bool,
    is_current: bool,
}

impl Catalog {
    /// With the copy on the disk. Blocks.
    pub fn open(
        store: Arc<Store>,
        config: Arc<Live<BrokerConfig>>,
        node: &Node,
        root: &Path,
    ) -> Result<Self, NoteError> {
        let saved = Saved::load(root)?.map(|saved| saved.0);
        let controller = Controller::new(&config.configured.controller_addr, &node.card.dialer);
        let path = root.join(Saved::FILE);
        // Dropping its policies could delete messages, so that takes more than a missing key.
        if controller.is_none() && saved.as_ref().is_some_and(|it| it.stamp.is_some()) {
            tracing::warn!(
                "controllerAddr is not set, but {} holds until it is removed",
                path.display()
            );
        }
        let (is_known, is_trusted) = (saved.is_some(), controller.is_none());
        let book = Book::new(saved.unwrap_or_default(), &config.read(), None).map_err(|error| {
            NoteError::Read { path, cause: std::io::Error::other(error), loss: Saved::LOSS }
        })?;
        let catalog = Self {
            store,
            config,
            guard: node.guard.clone(),
            controller,
            book: Arc::new(book).into(),
            has_rules: false.into(),
            standing: Standing { is_known, is_saved: is_known, is_trusted, is_current: is_trusted }
                .into(),
            trouble: Mutex::default(),
            changed: Notify::new(),
        };
        catalog.enforce();
        Ok(catalog)
    }

    pub fn book(&self) -> Arc<Book> {
        self.book.read().clone()
    }

    #[inline]
    pub fn has_rules(&self) -> bool {
        self.has_rules.load(Ordering::Relaxed)
    }

    #[inline]
    pub fn rules(&self, topic: &Topic) -> Option<Arc<Rules>> {
        self.has_rules().then(|| self.book.read().rules(topic))?
    }

    pub fn is_trusted(&self) -> bool {
        self.standing.lock().is_trusted
    }

    /// A copy from before a restart may have a shorter retention than the controller's.
    pub fn is_current(&self) -> bool {
        self.standing.lock().is_current
    }

    /// How long a message lives without a policy.
    pub fn log_life(&self) -> Duration {
        self.config.read().file_reserved_time
    }

    /// Why it does not follow the controller.
    pub fn trouble(&self) -> Option<String> {
        self.trouble.lock().clone()
    }

    /// Takes up the broker's own limits anew. Blocks.
    pub fn follow_config(&self, config: &BrokerConfig) {
        let (_standing, old) = (self.standing.lock(), self.book());
        if let Ok(book) = Book::new(old.edition.clone(), config, Some(&old)) {
            *self.book.write() = book.into();
            self.enforce();
        }
    }

    /// Goes by an edition from the controller, unless it has a later one. Blocks.
    fn install(&self, edition: Arc<Edition>) -> Result<(), CatalogError> {
        let (mut standing, old) = (self.standing.lock(), self.book());
        let version = |edition: &Edition| edition.stamp.map(|stamp| stamp.version);
        let is_newer = version(&edition) > version(&old.edition);
        if is_newer {
            let config = self.config.read().clone();
            let book = Book::new(edition, &config, Some(&old))?;
            tracing::info!(version = version(&book.edition), "took up the catalog");
            self.has_rules.fetch_or(book.has_rules(), Ordering::Relaxed);
            *self.book.write() = book.into();
            // What it keeps anew must not expire before the log says so.
            self.store.change_retention(|it| it.is_decided = false);
        }
        if is_newer || !standing.is_current {
            let is_saved = standing.is_saved && !is_newer;
            *standing = Standing { is_known: true, is_saved, is_trusted: true, is_current: true };
            self.enforce();
        }
        if !standing.is_saved {
            let saved = Saved(self.book().edition.clone()).save(&self.store);
            standing.is_saved = saved.inspect_err(|error| tracing::error!("{error}")).is_ok();
        }
        Ok(())
    }

    /// Goes by the copy on the disk, if there is one, since the controller is away.
    fn fall_back(&self) {
        let mut standing = self.standing.lock();
        if standing.is_known && !standing.is_trusted {
            standing.is_trusted = true;
            self.enforce();
        }
    }

    fn enforce(&self) {
        let book = self.book();
        self.has_rules.store(book.has_rules(), Ordering::Relaxed);
        self.guard.iter().for_each(|guard| guard.set_charges(charges(&book.catalog)));
        self.changed.notify_one();
    }
}

fn charges(catalog: &apogee_catalog::Catalog) -> HashMap<String, Charge> {
    let mut charges = HashMap::<_, Charge>::new();
    for (name, tenant) in &catalog.tenants {
        for key in &tenant.admin_keys {
            let charge = charges.entry(key.clone()).or_default();
            charge.tenants.insert(name.clone());
            charge.namespaces.extend(catalog.namespaces_of(name).cloned());
        }
    }
    charges
}
