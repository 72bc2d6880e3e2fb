//! An admin's changes to the files. As in RocketMQ, a file that is rewritten loses its comments.

use std::{
    fs,
    path::{Path, PathBuf},
    time::UNIX_EPOCH,
};

use apogee_common::{Timestamp, durable};

use crate::{
    FileError, Guard,
    accounts::{Accounts, MAIN_FILE},
    yaml::{MAX_FILE_LEN, Mapping, Source},
};

/// What is `None` stays as it is. Lists are joined by commas.
#[derive(Default)]
pub struct AccountChange<'a> {
    pub access_key: &'a str,
    pub secret: Option<&'a str>,
    pub is_admin: bool,
    pub white_list: Option<&'a str>,
    pub default_topic_grant: Option<&'a str>,
    pub default_group_grant: Option<&'a str>,
    pub topic_grants: Option<&'a str>,
    pub group_grants: Option<&'a str>,
}

pub struct FileVersion {
    pub path: PathBuf,
    /// How often admins have changed it.
    pub counter: u64,
    pub modified: Timestamp,
}

#[derive(Debug, thiserror::Error)]
pub enum EditError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error("nothing was changed: {0}")]
    Invalid(String),
    #[error("there is no such account")]
    NoAccount,
    #[error("that is not one of the access files; clusterAclConfigVersion lists them")]
    NoFile,
}

/// All of these block.
impl Guard {
    /// A new account goes into `plain_acl.yml`.
    pub fn update_account(&self, change: &AccountChange<'_>) -> Result<(), EditError> {
        let key = change.access_key.trim();
        self.edit(
            |sources| Ok(holder(sources, key)),
            |file| {
                let accounts = &mut file.entry("accounts").mappings;
                let at = accounts.iter().position(|it| has_key(it, key)).unwrap_or(accounts.len());
                accounts.resize_with(accounts.len().max(at + 1), Mapping::default);
                change.apply(&mut accounts[at]);
            },
        )
    }

    pub fn delete_account(&self, key: &str) -> Result<(), EditError> {
        self.edit(
            |sources| holder(sources, key).ok_or(EditError::NoAccount).map(Some),
            |file| file.entry("accounts").mappings.retain(|account| !has_key(account, key)),
        )
    }

    /// Replaces the global white list of one file, by default `plain_acl.yml`.
    pub fn set_white_list(&self, patterns: &str, file: Option<&Path>) -> Result<(), EditError> {
        let find = |sources: &[Source], path: &Path| sources.iter().position(|it| it.path == path);
        self.edit(
            |sources| file.map(|path| find(sources, path).ok_or(EditError::NoFile)).transpose(),
            |file| file.set("globalWhiteRemoteAddresses", &items(patterns)),
        )
    }

    pub fn versions(&self) -> Result<Vec<FileVersion>, FileError> {
        let version = |source: Source| {
            let modified = fs::metadata(&source.path).and_then(|it| it.modified());
            let modified = modified.map_err(|error| FileError::new(&source.path, error))?;
            let millis = modified.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis();
            let counter = counter(&source.parse(Ok)?);
            Ok(FileVersion { path: source.path, counter, modified: Timestamp(millis as _) })
        };
        self.accounts.sources()?.into_iter().map(version).collect()
    }

    /// Changes the file that `pick` picks, or else `plain_acl.yml`.
    fn edit(
        &self,
        pick: impl FnOnce(&[Source]) -> Result<Option<usize>, EditError>,
        change: impl FnOnce(&mut Mapping),
    ) -> Result<(), EditError> {
        self.accounts.change(|home, sources| {
            // A fault that someone is about to mend must not be blamed on this change.
            Accounts::parse(sources)?;
            let path = home.join(MAIN_FILE);
            let (at, mut file) = match pick(sources)?.or((sources[0].path == path).then_some(0)) {
                Some(at) => (at, sources[at].parse(Ok)?),
                None => {
                    sources.insert(0, Source { path, bytes: Vec::new() });
                    (0, Mapping::default())
                }
            };
            change(&mut file);
            let mut version = Mapping::default();
            version.set("counter", &[counter(&file).saturating_add(1).to_string()]);
            version.set("timestamp", &[Timestamp::now().0.to_string()]);
            file.entry("dataVersion").mappings = vec![version];
            sources[at].bytes = (file.to_lines().join("\n") + "\n").into();
            if sources[at].bytes.len() as u64 > MAX_FILE_LEN {
                return Err(EditError::Invalid("the file would be over 2 MiB".into()));
            }
            let accounts = Accounts::parse(sources).map_err(|it| EditError::Invalid(it.cause))?;
            let Source { path, bytes } = &sources[at];
            durable::replace(path, bytes).map_err(|error| FileError::new(path, error))?;
            Ok(accounts)
        })
    }
}

impl AccountChange<'_> {
    fn apply(&self, account: &mut Mapping) {
        let given = |value: &&str| !value.is_empty();
        for (key, values) in [
            ("accessKey", Some(vec![self.access_key])),
            ("secretKey", self.secret.filter(given).map(|it| vec![it])),
            ("whiteRemoteAddress", self.white_list.map(|it| vec![it])),
            ("admin", Some(vec![if self.is_admin { "true" } else { "false" }])),
            ("defaultTopicPerm", self.default_topic_grant.filter(given).map(|it| vec![it])),
            ("defaultGroupPerm", self.default_group_grant.filter(given).map(|it| vec![it])),
            ("topicPerms", self.topic_grants.map(items)),
            ("groupPerms", self.group_grants.map(items)),
        ] {
            values.into_iter().for_each(|values| account.set(key, &values));
        }
    }
}

fn has_key(account: &Mapping, key: &str) -> bool {
    account.clone().text("accessKey").is_some_and(|text| text.value == key)
}

fn holder(sources: &[Source], key: &str) -> Option<usize> {
    let holds = |mut file: Mapping| Ok(file.mappings("accounts").iter().any(|it| has_key(it, key)));
    sources.iter().position(|source| source.parse(holds) == Ok(true))
}

fn counter(file: &Mapping) -> u64 {
    let text = file.clone().mappings("dataVersion").pop().and_then(|mut it| it.text("counter"));
    text.and_then(|text| text.value.parse().ok()).unwrap_or(0)
}

/// Splits at commas, but not inside `10.0.0.{1,2}`.
fn items(list: &str) -> Vec<&str> {
    let mut is_in_set = false;
    let is_separator = |c| {
        is_in_set = c == '{' || is_in_set && c != '}';
        c == ',' && !is_in_set
    };
    list.split(is_separator).filter(|item| !item.trim().is_empty()).collect()
}
