//! Changes to this broker's own access files: 50 to 53.

use std::{collections::BTreeMap, path::Path};

use apogee_acl::{AccountChange, FileVersion, Guard};
use apogee_remoting::{
    json,
    protocol::{
        DataVersion,
        accounts::{AclVersions, DeleteAccount, SetWhiteList, UpdateAccount},
        status,
    },
};

use super::{
    Capabilities,
    answer::{Answered, done, fields},
    refusal::Refused,
};

/// Without access control, anyone could prepare an account for the day when it is turned on.
fn guard(p: &Capabilities) -> Result<&Guard, Refused> {
    let is_off = || Refused::new(status::SYSTEM_ERROR, "this broker does not have aclEnable=true");
    p.node.guard.as_deref().ok_or_else(is_off)
}

pub fn update(p: &Capabilities, request: UpdateAccount) -> Answered {
    guard(p)?.update_account(&AccountChange {
        access_key: &request.access_key,
        secret: request.secret.as_deref(),
        is_admin: request.is_admin,
        white_list: request.white_list.as_deref(),
        default_topic_grant: request.default_topic_grant.as_deref(),
        default_group_grant: request.default_group_grant.as_deref(),
        topic_grants: request.topic_grants.as_deref(),
        group_grants: request.group_grants.as_deref(),
    })?;
    done()
}

pub fn delete(p: &Capabilities, request: DeleteAccount) -> Answered {
    guard(p)?.delete_account(&request.access_key)?;
    done()
}

pub fn set_white_list(p: &Capabilities, SetWhiteList { patterns, file }: SetWhiteList) -> Answered {
    guard(p)?
        .set_white_list(&patterns, file.as_deref().filter(|it| !it.is_empty()).map(Path::new))?;
    done()
}

pub fn versions(p: &Capabilities) -> Answered<AclVersions> {
    let entry = |FileVersion { path, counter, modified }| {
        (path.display().to_string(), DataVersion { counter, state_version: 0, timestamp: modified })
    };
    let all = Vec::from_iter(guard(p)?.versions()?.into_iter().map(entry));
    let text = |json: Vec<u8>| String::from_utf8_lossy(&json).into_owned();
    fields(AclVersions {
        cluster: p.config.broker_cluster_name.clone(),
        broker_name: p.config.broker_name.clone(),
        address: p.config.address(),
        first: text(json::to_vec(&all.first().map(|&(_, version)| version))),
        all: text(json::to_vec(&BTreeMap::from_iter(all))),
    })
}
