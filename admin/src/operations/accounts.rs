//! Brokers' access files. Each broker has its own, so slaves need every change too.

use apogee_client::AccessFiles;
use apogee_remoting::protocol::accounts::{SetWhiteList, UpdateAccount};

use super::{Admin, Answers, Changed, Error, Partial, Scope};

impl Admin {
    pub async fn update_account(
        &self,
        scope: &Scope,
        account: &UpdateAccount,
    ) -> Result<Partial<Changed>, Error> {
        self.change(scope, async |broker| broker.update_account(account).await).await
    }

    pub async fn delete_account(
        &self,
        scope: &Scope,
        key: &str,
    ) -> Result<Partial<Changed>, Error> {
        self.change(scope, async |broker| broker.delete_account(key).await).await
    }

    pub async fn set_white_list(
        &self,
        scope: &Scope,
        list: &SetWhiteList,
    ) -> Result<Partial<Changed>, Error> {
        self.change(scope, async |broker| broker.set_white_list(list).await).await
    }

    pub async fn access_files(&self, scope: &Scope) -> Result<Answers<AccessFiles>, Error> {
        self.ask(scope, async |broker| broker.access_files().await).await
    }
}
