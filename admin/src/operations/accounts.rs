//! Brokers' access files. Each broker has its own, so slaves need every change too.

use apogee_client::AccessFiles;
use apogee_remoting::protocol::accounts::{SetWhiteList, UpdateAccount};

use super::{Admin, Answers, Changed, Error, Partial, Scope, brokers::listed, gather};

/// What the cluster makes of the account that an [`Admin`] signs as, or of its signing nothing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Admission {
    Admitted,
    Denied,
}

impl Admin {
    /// It is denied if any server denies it.
    pub async fn admission(&self) -> Result<Admission, Error> {
        let groups = match self.brokers_in(None).await {
            Err(error) if error.is_denial() => return Ok(Admission::Denied),
            groups => groups?,
        };
        let knocks =
            gather(groups.iter().map(async |it| Ok(self.readable(it)?.knock().await?))).await;
        if knocks.failures.has_denial() {
            return Ok(Admission::Denied);
        }
        knocks.unless_none(Vec::is_empty).map(|_| Admission::Admitted)
    }

    /// The brokers that have access control, and yet show their config to this caller.
    pub async fn trusting_brokers(&self) -> Result<Vec<String>, Error> {
        let mut configs = self.ask(&Scope::Everywhere, async |it| it.config().await).await?.value.0;
        configs.retain(|(_, config)| listed(config, "aclEnable").eq(["true"]));
        Ok(configs.into_iter().map(|(address, _)| address).collect())
    }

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
