//! The accounts and white lists of `conf/plain_acl.yml` and `conf/acl/`.

use std::{
    collections::{BTreeSet, HashMap},
    fs, io,
    path::Path,
    sync::Arc,
};

use apogee_common::NamespaceName;

use crate::{
    Credentials, FileError,
    addresses::{self, Addresses},
    yaml::{Fault, Mapping, Source, Text},
};

pub const MAIN_FILE: &str = "conf/plain_acl.yml";
const MAX_FILES: usize = 256;
const MAX_DEPTH: usize = 4;
const FILE_KEYS: &str = "globalWhiteRemoteAddresses, accounts";
const ACCOUNT_KEYS: &str = "accessKey, secretKey, whiteRemoteAddress, admin, defaultTopicPerm, \
                            defaultGroupPerm, topicPerms, groupPerms, namespaces";

#[derive(Default)]
pub struct Accounts {
    pub white_list: Addresses,
    /// By access key.
    pub all: HashMap<Box<[u8]>, Arc<Account>>,
}

pub struct Account {
    pub credentials: Credentials,
    pub white_list: Addresses,
    pub is_admin: bool,
    pub topics: Grants,
    pub groups: Grants,
    /// Outside these it may do nothing, admin or not.
    pub namespaces: Option<BTreeSet<NamespaceName>>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Grant {
    pub publish: bool,
    pub subscribe: bool,
}

pub struct Grants {
    default: Grant,
    listed: HashMap<String, Grant>,
}

impl Accounts {
    pub fn read(home: &Path) -> Result<Vec<Source>, FileError> {
        let main = home.join(MAIN_FILE);
        let mut sources = Vec::from_iter(Source::read(&main)?);
        read_folder(&home.join("conf/acl"), MAX_DEPTH, &mut sources)?;
        if sources.is_empty() {
            return Err(FileError::new(&main, "aclEnable=true needs it, or files in conf/acl"));
        }
        Ok(sources)
    }

    pub fn parse(sources: &[Source]) -> Result<Self, FileError> {
        let mut accounts = Self::default();
        sources.iter().try_for_each(|source| source.parse(|file| accounts.add(file)))?;
        Ok(accounts)
    }

    fn add(&mut self, mut file: Mapping) -> Result<(), Fault> {
        allow(&mut self.white_list, file.texts("globalWhiteRemoteAddresses"))?;
        for entry in file.mappings("accounts") {
            let (line, account) = (entry.line(), Account::parse(entry)?);
            let key = account.credentials.access_key.as_bytes().into();
            if self.all.insert(key, account.into()).is_some() {
                return Err((line, "an earlier account has the same accessKey".into()));
            }
        }
        file.mappings("dataVersion");
        file.finish(FILE_KEYS)
    }
}

/// Names with a dot in front are editors' drafts, or Kubernetes' second path to the same files.
fn read_folder(folder: &Path, depth: usize, sources: &mut Vec<Source>) -> Result<(), FileError> {
    let listed = fs::read_dir(folder).and_then(|all| all.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<_> = match listed {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        listed => listed.map_err(|error| FileError::new(folder, error))?,
    };
    paths.sort();
    for path in paths {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        match path.is_dir() {
            _ if name.starts_with('.') => {}
            true if depth == 0 => return Err(FileError::new(&path, "folders nest too deeply")),
            true => read_folder(&path, depth - 1, sources)?,
            false if !name.ends_with(".yml") && !name.ends_with(".yaml") => {}
            false if sources.len() == MAX_FILES => {
                return Err(FileError::new(folder, format_args!("over {MAX_FILES} files")));
            }
            false => sources.extend(Source::read(&path)?),
        }
    }
    Ok(())
}

fn allow(list: &mut Addresses, patterns: Vec<Text>) -> Result<(), Fault> {
    patterns.iter().try_for_each(|it| list.add(&it.value).ok_or(it.fault(addresses::EXPECTED)))
}

/// An empty list may be meant as "none" or as "all".
fn confinement(line: u64, account: &mut Mapping) -> Result<BTreeSet<NamespaceName>, Fault> {
    let names = account.texts("namespaces");
    if names.is_empty() {
        return Err((line, "expected a list of namespaces; remove the key to allow all".into()));
    }
    names.iter().map(|it| it.value.parse().map_err(|_| it.fault("expected a namespace"))).collect()
}

impl Account {
    fn parse(mut entry: Mapping) -> Result<Self, Fault> {
        let credentials = Credentials::take(&mut entry);
        let mut white_list = Addresses::default();
        allow(&mut white_list, entry.texts("whiteRemoteAddress"))?;
        let is_admin = entry.text("admin").map_or(Ok(false), |text| {
            text.value.to_lowercase().parse().map_err(|_| text.fault("expected true or false"))
        })?;
        let topics = Grants::parse(entry.text("defaultTopicPerm"), entry.texts("topicPerms"))?;
        let groups = Grants::parse(entry.text("defaultGroupPerm"), entry.texts("groupPerms"))?;
        let namespaces = entry.line_of("namespaces").map(|line| confinement(line, &mut entry));
        let namespaces = namespaces.transpose()?;
        entry.finish(ACCOUNT_KEYS)?;
        Ok(Self { credentials: credentials?, white_list, is_admin, topics, groups, namespaces })
    }
}

impl Grants {
    fn parse(default: Option<Text>, entries: Vec<Text>) -> Result<Self, Fault> {
        let default = default.map_or(Ok(Grant::default()), |it| Grant::parse(&it.value, &it))?;
        let mut listed = HashMap::new();
        for entry in entries {
            let pair = entry.value.split_once('=');
            let (name, grant) = pair.ok_or(entry.fault("expected name=PERMISSION"))?;
            let grant = Grant::parse(grant, &entry)?;
            if listed.insert(name.trim().into(), grant).is_some_and(|other| other != grant) {
                return Err(entry.fault("this name is listed above with another permission"));
            }
        }
        Ok(Self { default, listed })
    }

    pub fn on(&self, name: &str) -> Grant {
        *self.listed.get(name).unwrap_or(&self.default)
    }
}

impl Grant {
    fn parse(text: &str, at: &Text) -> Result<Self, Fault> {
        let (publish, subscribe) = match &*text.replace(' ', "").to_uppercase() {
            "DENY" => (false, false),
            "PUB" => (true, false),
            "SUB" => (false, true),
            "PUB|SUB" | "SUB|PUB" => (true, true),
            _ => return Err(at.fault("expected the permission PUB, SUB, PUB|SUB or DENY")),
        };
        Ok(Self { publish, subscribe })
    }
}
