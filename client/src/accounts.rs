//! The calls that change a broker's access files.

use std::collections::BTreeMap;

use apogee_remoting::{
    json,
    protocol::{
        DataVersion,
        accounts::{AclVersions, DeleteAccount, SetWhiteList, UpdateAccount},
        code,
    },
};
use serde::Serialize;

use crate::{Broker, Error};

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AccessFiles {
    pub cluster: String,
    pub broker_name: String,
    /// By path.
    pub files: BTreeMap<String, DataVersion>,
}

impl Broker<'_> {
    pub async fn update_account(self, account: &UpdateAccount) -> Result<(), Error> {
        self.0.order(code::UPDATE_ACCOUNT, account, &[]).await
    }

    pub async fn delete_account(self, key: &str) -> Result<(), Error> {
        self.0.order(code::DELETE_ACCOUNT, &DeleteAccount { access_key: key.into() }, &[]).await
    }

    pub async fn set_white_list(self, list: &SetWhiteList) -> Result<(), Error> {
        self.0.order(code::SET_WHITE_LIST, list, &[]).await
    }

    pub async fn access_files(self) -> Result<AccessFiles, Error> {
        let AclVersions { cluster, broker_name, all, .. } =
            self.0.fields(code::GET_ACL_VERSIONS, &()).await?;
        let files = json::from_slice(all.as_bytes()).map_err(|error| self.0.error(error))?;
        Ok(AccessFiles { cluster, broker_name, files })
    }
}
