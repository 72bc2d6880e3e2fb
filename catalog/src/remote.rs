//! The other clusters, to which topics may be copied.

use std::{collections::BTreeSet, fmt};

use apogee_common::{
    ClusterName,
    config::syntax::{HOST_AND_PORT, List, NAME, Syntax},
};
use serde::{Deserialize, Deserializer, Serialize, de};

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("the remote cluster {0} needs {1}")]
pub struct RemoteError(ClusterName, &'static str);

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Remote {
    /// `host:port`, joined by `;`.
    pub namesrv: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub access_key: Option<String>,
    #[serde(default, skip_serializing)]
    pub secret_key: Option<Secret>,
    #[serde(default)]
    pub tls: bool,
    /// Who signs its servers' certificates: a file on each of our brokers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trust_cert_path: Option<String>,
    /// Its broker groups that will never come back, so that no queue waits for them.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub gone_brokers: BTreeSet<String>,
}

#[derive(Clone, PartialEq, Eq)]
pub struct Secret(pub String);

impl<'de> Deserialize<'de> for Secret {
    /// The usual error would show the value.
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        String::deserialize(from)
            .map(Self)
            .map_err(|_| de::Error::custom("a secretKey needs quotes"))
    }
}

impl Secret {
    /// What operators are shown in its place.
    pub const HIDDEN: &str = "(hidden)";

    /// Whether a catalog's entry holds one.
    pub fn is_in(key: &str) -> bool {
        key.starts_with("remote ") && key.ends_with(" secretKey")
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::HIDDEN)
    }
}

impl Remote {
    pub fn name_servers(&self) -> Vec<String> {
        List(HOST_AND_PORT).parse(&self.namesrv).unwrap_or_default()
    }

    pub(crate) fn check(&self, name: &ClusterName) -> Result<(), RemoteError> {
        let is_name = |text: &String| NAME.parse(text).is_ok() && !text.contains(',');
        let need = if self.name_servers().is_empty() {
            "its name servers, as host:port joined by ;"
        } else if self.access_key.is_some() != self.secret_key.is_some() {
            "both accessKey and secretKey, or neither"
        } else if !self.access_key.iter().chain(&self.gone_brokers).all(is_name) {
            "an accessKey and goneBrokers of up to 127 bytes without spaces"
        } else if self.trust_cert_path.is_some() && !self.tls {
            "tls for its trustCertPath"
        } else {
            return Ok(());
        };
        Err(RemoteError(name.clone(), need))
    }

    /// The fields that are set, besides `namesrv`.
    pub(crate) fn fields(&self) -> impl Iterator<Item = (&'static str, String)> {
        let gone = Vec::from_iter(self.gone_brokers.iter().cloned()).join(",");
        let fields = [
            ("accessKey", self.access_key.clone()),
            ("secretKey", self.secret_key.clone().map(|it| it.0)),
            ("tls", self.tls.then(|| "true".into())),
            ("trustCertPath", self.trust_cert_path.clone()),
            ("goneBrokers", Some(gone).filter(|it| !it.is_empty())),
        ];
        fields.into_iter().filter_map(|(key, value)| Some((key, value?)))
    }

    pub(crate) fn set(&mut self, field: &str, value: &str) {
        match field {
            "" => self.namesrv = value.into(),
            "accessKey" => self.access_key = Some(value.into()),
            "secretKey" => self.secret_key = Some(Secret(value.into())),
            "tls" => self.tls = value == "true",
            "trustCertPath" => self.trust_cert_path = Some(value.into()),
            "goneBrokers" => self.gone_brokers = value.split(',').map(Into::into).collect(),
            _ => {}
        }
    }
}
