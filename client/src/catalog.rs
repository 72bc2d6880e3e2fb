//! The calls that read and change the catalog, and those that look at what it brings about.

use apogee_remoting::{
    json,
    protocol::{
        catalog::{CatalogNews, CatalogView, ChangeCatalog, PutCatalog, WatchCatalog},
        code,
        links::{GetLinks, LinkStatus},
        orphans::{FindOrphans, Orphans},
    },
};

use crate::{Broker, Controller, Error, server::success};

impl Broker<'_> {
    pub async fn catalog(self) -> Result<CatalogView, Error> {
        self.0.json(code::GET_CATALOG, &()).await
    }

    pub async fn change_catalog(self, request: &ChangeCatalog) -> Result<(), Error> {
        self.0.order(code::CHANGE_CATALOG, &(), &json::to_vec(request)).await
    }

    pub async fn links(self, request: &GetLinks) -> Result<Vec<LinkStatus>, Error> {
        self.0.json(code::GET_LINKS, request).await
    }

    pub async fn orphans(self, request: &FindOrphans, cleans: bool) -> Result<Orphans, Error> {
        self.0.json(if cleans { code::CLEAN_ORPHANS } else { code::FIND_ORPHANS }, request).await
    }
}

impl Controller<'_> {
    pub async fn watch_catalog(self, request: &WatchCatalog) -> Result<CatalogNews, Error> {
        let read = |response| Ok(success(response)?.json()?);
        self.0.exchange(code::WATCH_CATALOG, &(), &json::to_vec(request), read).await
    }

    pub async fn put_catalog(self, request: &PutCatalog) -> Result<(), Error> {
        self.0.order(code::PUT_CATALOG, &(), &json::to_vec(request)).await
    }
}
