//! The policies of namespaces and topics, and the schemas of topics.

use apogee_catalog::{Catalog, CatalogError, Policy, Schema, Setting};
use apogee_common::{NamespaceName, TopicName, namespace_of};
use serde::Serialize;

use super::{Admin, Error, Snapshot};

#[derive(Debug, Clone)]
pub enum Level {
    Namespace(NamespaceName),
    Topic(TopicName),
}

impl Level {
    fn policy<'a>(&self, catalog: &'a mut Catalog) -> Result<&'a mut Policy, CatalogError> {
        match self {
            Self::Namespace(name) => {
                let missing = || CatalogError::NoNamespace(name.to_string());
                Ok(&mut catalog.namespaces.get_mut(name).ok_or_else(missing)?.policy)
            }
            Self::Topic(name) => Ok(&mut topic_in(catalog, name)?.policy),
        }
    }
}

fn topic_in<'a>(
    catalog: &'a mut Catalog,
    name: &TopicName,
) -> Result<&'a mut apogee_catalog::Topic, CatalogError> {
    catalog.namespace(namespace_of(name))?;
    Ok(catalog.topics.entry(name.clone()).or_default())
}

#[derive(Debug, Clone, Serialize)]
pub struct SchemaVersion {
    pub topic: TopicName,
    pub version: usize,
    pub latest: usize,
    #[serde(flatten)]
    pub schema: Schema,
}

impl SchemaVersion {
    /// The latest, unless another is named.
    pub fn of(catalog: &Catalog, topic: &TopicName, version: Option<usize>) -> Result<Self, Error> {
        catalog.namespace(namespace_of(topic))?;
        let schemas = catalog.topics.get(topic).map(|it| &it.schemas).filter(|it| !it.is_empty());
        let schemas = schemas.ok_or_else(|| Error::NoSchema(topic.clone()))?;
        let (version, latest) = (version.unwrap_or(schemas.len()), schemas.len());
        let schema = version.checked_sub(1).and_then(|n| schemas.get(n)).cloned();
        let schema = schema.ok_or_else(|| Error::NoVersion(topic.clone(), latest))?;
        Ok(Self { topic: topic.clone(), version, latest, schema })
    }
}

impl Snapshot {
    pub fn policy(&self, level: &Level) -> Result<Vec<Setting>, Error> {
        let (namespace, topic) = match level {
            Level::Namespace(name) => (&**name, None),
            Level::Topic(name) => (namespace_of(name), Some(name)),
        };
        self.catalog.namespace(namespace)?;
        Ok(self.catalog.in_force(namespace, topic, &self.defaults))
    }
}

impl Admin {
    /// Sets all of the keys or none. One without a value is removed.
    pub async fn change_policy(
        &self,
        level: &Level,
        keys: &[(&str, Option<&str>)],
    ) -> Result<(), Error> {
        let changed = self.edit(|catalog| {
            let policy = level.policy(catalog)?;
            Ok(keys.iter().try_for_each(|&(key, value)| policy.set(key, value))?)
        });
        changed.await.map(drop)
    }

    /// Adds a version, unless the latest says the same.
    pub async fn update_schema(
        &self,
        topic: &TopicName,
        schema: &Schema,
    ) -> Result<SchemaVersion, Error> {
        let updated = self.edit(|catalog| {
            let schemas = &mut topic_in(catalog, topic)?.schemas;
            if !schemas.last().is_some_and(|latest| latest.says_the_same(schema)) {
                schemas.push(schema.clone());
            }
            Ok(())
        });
        SchemaVersion::of(&updated.await?.0, topic, None)
    }

    /// Returns how many versions there were.
    pub async fn delete_schema(&self, topic: &TopicName) -> Result<usize, Error> {
        let deleted = self.edit(|catalog| {
            let latest = SchemaVersion::of(catalog, topic, None)?.latest;
            topic_in(catalog, topic)?.schemas.clear();
            Ok(latest)
        });
        Ok(deleted.await?.1)
    }
}
