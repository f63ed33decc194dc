//! Adding, changing and removing tenants.

use hexward_settings::keys::sandbox::BACKENDS;
use serde_json::json;

use super::Registry;
use crate::Error;
use crate::model::{Profile, Tenant, Time, is_name};

impl Registry {
    /// The tenants that have not been removed, by name.
    pub fn tenants(&self) -> Result<Vec<Tenant>, Error> {
        Ok(self.every_tenant()?.into_iter().filter(|tenant| tenant.removed_at.is_none()).collect())
    }

    /// With those that were removed, whose records stay.
    pub fn every_tenant(&self) -> Result<Vec<Tenant>, Error> {
        let names = self.store.0.tenant_names()?;
        names.iter().filter_map(|name| self.store.get::<Tenant>(name, name).transpose()).collect()
    }

    /// A tenant that has not been removed.
    pub fn tenant(&self, name: &str) -> Result<Tenant, Error> {
        let found = self.store.get::<Tenant>(name, name)?;
        found.filter(|tenant| tenant.removed_at.is_none()).ok_or_else(|| unknown(name))
    }

    /// A running server knows the tenant at once.
    pub fn add_tenant(&self, name: &str, profile: Profile) -> Result<Tenant, Error> {
        if !is_name(name) {
            return Err(Error::Invalid(format!(
                "{name:?} cannot name a tenant: use 1 to 64 letters, digits, '-', '_' and '.', starting with a letter or digit"
            )));
        }
        let taken = || {
            Error::Invalid(format!(
                "there is or was a tenant called {name}; choose another name, or issue a token with `hexward tenant token {name}`"
            ))
        };
        if self.store.get::<Tenant>(name, name)?.is_some() {
            return Err(taken());
        }
        let (rules, hooks) = Default::default();
        let tenant =
            Tenant { name: name.to_owned(), profile, added_at: Time::now(), removed_at: None, rules, hooks };
        let tenant = self.validated(tenant)?;
        self.record_profile(&tenant, "added")?;
        if self.store.insert(name, &tenant)? { Ok(tenant) } else { Err(taken()) }
    }

    /// Replaces what the operator has set. It holds from the tenant's next request on.
    pub fn set_profile(&self, name: &str, profile: Profile) -> Result<(), Error> {
        let changed = self.validated(Tenant { profile, ..self.tenant(name)? })?;
        self.record_profile(&changed, "changed")?;
        self.change_tenant(name, |tenant| tenant.profile = changed.profile.clone())
    }

    /// Its tokens stop working. Its records and worktrees stay.
    pub fn remove_tenant(&self, name: &str) -> Result<(), Error> {
        let tenant = self.tenant(name)?;
        self.record(
            &tenant,
            self.operator_for(&tenant),
            "removed",
            json!({ "kind": "tenant", "name": name }),
        )?;
        self.change_tenant(name, |tenant| tenant.removed_at = Some(Time::now()))
    }

    pub(crate) fn change_tenant(&self, name: &str, change: impl Fn(&mut Tenant)) -> Result<(), Error> {
        let changed = self.store.update(name, name, |mut tenant| {
            change(&mut tenant);
            Ok::<Tenant, Error>(tenant)
        });
        changed?.map(drop).ok_or_else(|| unknown(name))
    }

    /// What would refuse every call of the tenant is refused now, while the operator is looking.
    fn validated(&self, mut tenant: Tenant) -> Result<Tenant, Error> {
        if tenant.profile.concurrency == 0 {
            return Err(Error::Invalid(
                "with a concurrency of 0 no command could run; give at least 1".into(),
            ));
        }
        if let Some(name) = tenant.profile.backend.as_deref().filter(|name| !BACKENDS.contains(name)) {
            return Err(Error::Invalid(format!(
                "there is no sandbox back end {name:?}; choose from: {}",
                BACKENDS.join(", ")
            )));
        }
        tenant.profile.worktrees = self.own_worktrees(&tenant)?;
        tenant.profile.quotas.validate()?;
        let is_origin = |text: &&String| url::Url::parse(text).is_ok_and(|url| url.origin().is_tuple());
        if let Some(text) = tenant.profile.hook_origins.iter().find(|text| !is_origin(text)) {
            return Err(Error::Invalid(format!(
                "{text:?} is not an origin; write it as https://HOST or https://HOST:PORT"
            )));
        }
        let checker = self.builder(&tenant, self.dirs(&tenant).home_places()?)?.checker()?;
        let examined = checker.sandbox()?.examine();
        // The back end may be missing only on the operator's own machine, so this is no reason to refuse.
        for checkup in examined.iter().filter(|checkup| checkup.is_fatal) {
            crate::log(format_args!(
                "commands of {} cannot run on this machine: {}",
                tenant.name, checkup.message
            ));
        }
        checker.notices().iter().for_each(crate::log);
        Ok(tenant)
    }

    fn record_profile(&self, tenant: &Tenant, what: &'static str) -> Result<(), Error> {
        let settings =
            tenant.profile.settings.as_ref().map(|text| format!("sha256 {}", hexward_env::sha256(text)));
        let profile = Profile { settings, ..tenant.profile.clone() };
        let context =
            json!({ "kind": "tenant", "name": tenant.name, "profile": serde_json::to_value(profile).ok() });
        self.record(tenant, self.operator_for(tenant), what, context)
    }
}

pub(super) fn unknown(name: &str) -> Error {
    Error::Unknown(format!(
        "there is no tenant called {name:?}; `hexward tenant list` names those that exist"
    ))
}
