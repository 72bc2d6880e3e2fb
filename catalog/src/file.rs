//! The catalog as a TOML file.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use apogee_common::{ClusterName, NamespaceName, TenantName, TopicName};
use serde::{Deserialize, Serialize};
use toml::{Spanned, Value};

use crate::{Catalog, Namespace, Policy, Remote, Schema, Tenant, Topic};

/// Twice what a catalog may hold, for comments and layout.
pub const MAX_FILE_LEN: u64 = 16 << 20;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct FileError {
    pub line: usize,
    pub cause: String,
}

/// `V` is a policy's value.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, bound(deserialize = "V: Deserialize<'de>"))]
struct File<V> {
    #[serde(default)]
    tenants: BTreeMap<TenantName, TenantTable>,
    #[serde(default)]
    namespaces: BTreeMap<NamespaceName, NamespaceTable<V>>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    topics: BTreeMap<TopicName, TopicTable<V>>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    remotes: BTreeMap<ClusterName, Remote>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct TenantTable {
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    allowed_clusters: BTreeSet<String>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    admin_keys: BTreeSet<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, bound(deserialize = "V: Deserialize<'de>"))]
struct NamespaceTable<V> {
    tenant: TenantName,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    policy: BTreeMap<String, V>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, bound(deserialize = "V: Deserialize<'de>"))]
struct TopicTable<V> {
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    policy: BTreeMap<String, V>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    schemas: Vec<Schema>,
}

type Fault = (Option<Range<usize>>, String);

fn policy(values: BTreeMap<String, Spanned<Value>>) -> Result<Policy, Fault> {
    let (mut policy, mut seen) = (Policy::default(), BTreeSet::new());
    for (key, value) in values {
        let text = value.get_ref().as_str().map_or_else(|| value.get_ref().to_string(), Into::into);
        policy.set(&key, Some(&text)).map_err(|error| (Some(value.span()), error.to_string()))?;
        if !seen.insert(key.trim().to_ascii_lowercase()) {
            return Err((Some(value.span()), format!("{key} is set twice")));
        }
    }
    Ok(policy)
}

impl Catalog {
    /// Just what the file names, so it need not pass [`check`](Self::check).
    pub fn from_toml(bytes: &[u8]) -> Result<Self, FileError> {
        let (text, ..) = encoding_rs::UTF_8.decode(bytes);
        // Or a checkout with other line ends would change every schema.
        let text = text.replace("\r\n", "\n");
        Self::parse(&text).map_err(|(span, cause)| {
            let before = text.bytes().take(span.map_or(0, |span| span.start));
            FileError { line: 1 + before.filter(|&byte| byte == b'\n').count(), cause }
        })
    }

    fn parse(text: &str) -> Result<Self, Fault> {
        let file: File<Spanned<Value>> =
            toml::from_str(text).map_err(|error| (error.span(), error.message().into()))?;
        let tenants = file.tenants.into_iter().map(|(name, it)| {
            (name, Tenant { allowed_clusters: it.allowed_clusters, admin_keys: it.admin_keys })
        });
        let namespaces = file.namespaces.into_iter().map(|(name, it)| {
            Ok((name, Namespace { tenant: it.tenant, policy: policy(it.policy)? }))
        });
        let topics = file.topics.into_iter().map(|(name, it)| {
            Ok((name, Topic { policy: policy(it.policy)?, schemas: it.schemas }))
        });
        Ok(Self {
            tenants: tenants.collect(),
            namespaces: namespaces.collect::<Result<_, Fault>>()?,
            topics: topics.collect::<Result<_, Fault>>()?,
            remotes: file.remotes,
            deleted: BTreeSet::new(),
        })
    }

    /// What the file holds, for whoever wants it in another notation.
    pub fn as_file(&self) -> impl Serialize + use<> {
        let values = |policy: &Policy| policy.values().map(|(key, it)| (key.into(), it)).collect();
        let Self { tenants, namespaces, topics, remotes, .. } = self.clone();
        let tenants = tenants.into_iter().map(|(name, it)| {
            (name, TenantTable { allowed_clusters: it.allowed_clusters, admin_keys: it.admin_keys })
        });
        let namespaces = namespaces.into_iter().map(|(name, it)| {
            (name, NamespaceTable { tenant: it.tenant, policy: values(&it.policy) })
        });
        let topics = topics.into_iter().map(|(name, it)| {
            (name, TopicTable { policy: values(&it.policy), schemas: it.schemas })
        });
        File::<String> {
            tenants: tenants.collect(),
            namespaces: namespaces.collect(),
            topics: topics.collect(),
            remotes,
        }
    }

    pub fn to_toml(&self) -> String {
        toml::to_string(&self.as_file()).expect("tables of text have a TOML form")
    }
}
