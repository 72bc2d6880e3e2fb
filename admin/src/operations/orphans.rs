//! Finding what nothing refers to, and moving it to a backup.

use std::{collections::BTreeSet, path::PathBuf};

use apogee_catalog::Catalog;
use apogee_common::{Timestamp, durable};
use apogee_remoting::protocol::orphans::{FindOrphans, Orphan, OrphanKind};
use serde::Serialize;

use super::{Admin, Error, Partial, Scope};

#[derive(Debug, Clone, Serialize)]
pub struct Found {
    /// The broker's address. The catalog's have none.
    pub broker: Option<String>,
    #[serde(flatten)]
    pub orphan: Orphan,
}

#[derive(Debug, Clone)]
pub struct Cleaning {
    /// For the file that gets the catalog's entries.
    pub folder: PathBuf,
    /// A replica that is gone for good. One that is only down looks the same, and needs its objects.
    pub replica: Option<String>,
}

impl Admin {
    pub async fn orphans(&self, cleaning: Option<&Cleaning>) -> Result<Partial<Vec<Found>>, Error> {
        let (own, cleans) = (FindOrphans { replica: None }, cleaning.is_some());
        let Partial { value: answers, mut failures } =
            self.ask(&Scope::Everywhere, async |broker| broker.orphans(&own, cleans).await).await?;
        let mut known =
            BTreeSet::from_iter(answers.iter().filter_map(|(_, it)| it.replica.clone()));
        let (mut found, mut retired) = (Vec::new(), cleaning.and_then(|it| it.replica.clone()));
        // A broker that has not answered may be any of the other replicas.
        let is_whole = failures.0.is_empty();
        for (address, answer) in answers.0 {
            let mut orphans = answer.found;
            for id in
                answer.other_replicas.into_iter().filter(|id| is_whole && known.insert(id.clone()))
            {
                let Some(id) = retired.take_if(|retired| *retired == id) else {
                    let name = format!("all of replica {id}, which is not running; see --replica");
                    orphans.push(Orphan { kind: OrphanKind::Object, name, backup: None });
                    continue;
                };
                let moved = self
                    .client
                    .broker(&address)
                    .orphans(&FindOrphans { replica: Some(id) }, true)
                    .await;
                orphans.extend(failures.note(moved).unwrap_or_default().found);
            }
            found.extend(
                orphans.into_iter().map(|orphan| Found { broker: Some(address.clone()), orphan }),
            );
        }
        failures.0.extend(retired.filter(|_| is_whole).map(Error::NotRetired));
        let entries = failures.note(self.catalog_orphans(cleaning).await).unwrap_or_default();
        found.extend(entries.into_iter().map(|orphan| Found { broker: None, orphan }));
        Ok(Partial { value: found, failures })
    }

    /// The policies and schemas of topics that no broker has.
    async fn catalog_orphans(&self, cleaning: Option<&Cleaning>) -> Result<Vec<Orphan>, Error> {
        let mut topics = match self.catalog().await {
            Err(Error::NoCatalog) => return Ok(Vec::new()),
            snapshot => snapshot?.catalog.topics,
        };
        for topic in self.holdings().await?.iter().flat_map(|it| &it.topics) {
            topics.remove(topic);
        }
        let orphans = Catalog { topics, ..Catalog::default() };
        let path = cleaning.map(|it| it.folder.join(format!("orphans-{}.toml", Timestamp::now())));
        if let Some(path) = path.as_ref().filter(|_| !orphans.topics.is_empty()) {
            let saved = durable::replace(path, orphans.to_toml().as_bytes());
            saved.map_err(|cause| Error::Backup { path: path.clone(), cause })?;
            let removed = self.edit(|catalog| {
                catalog.topics.retain(|name, own| orphans.topics.get(name) != Some(own));
                Ok(())
            });
            removed.await?;
        }
        let backup = path.map(|path| path.display().to_string());
        let orphan = |name| Orphan {
            kind: OrphanKind::Catalog,
            name: format!("topic {name}"),
            backup: backup.clone(),
        };
        Ok(orphans.topics.keys().map(orphan).collect())
    }
}
