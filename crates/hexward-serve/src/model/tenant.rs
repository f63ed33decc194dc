//! A tenant: what the operator has given it, and what its admins have added.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use hexward::Action;
use hexward::hooks::{Event, Hook};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ActionName, Quotas, Time};
use crate::Error;

/// A team whose agents are guarded apart from all others.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Tenant {
    /// Its name.
    pub name: String,
    /// What the operator has set.
    pub profile: Profile,
    /// When it was added.
    pub added_at: Time,
    /// Its records stay after that, and so its name cannot be given to another.
    pub(crate) removed_at: Option<Time>,
    pub(crate) rules: Vec<TenantRule>,
    pub(crate) hooks: Vec<TenantHook>,
}

/// The part of a tenant that only the operator can change, since it reaches the machine.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Profile {
    /// The folders in which it works. The first is the default.
    pub worktrees: Vec<PathBuf>,
    /// The text of a settings file of its own.
    pub settings: Option<String>,
    /// The sandbox's back end.
    pub backend: Option<String>,
    /// The variables of its environment, each with the name of the service's variable that holds the value.
    pub variables: BTreeMap<String, String>,
    /// The origins to which its admins may point HTTP hooks.
    pub hook_origins: Vec<String>,
    /// Requests a second, on each replica; 0 for no limit.
    pub rate: u32,
    /// Commands that run and asks that wait at once, on each replica.
    pub concurrency: u32,
    /// How long an ask waits for an answer, and a yes for its call.
    pub approval_seconds: u64,
    /// What it may use of the machine.
    #[serde(default)]
    pub quotas: Quotas,
}

impl Default for Profile {
    fn default() -> Self {
        Self {
            worktrees: Vec::new(),
            settings: None,
            backend: None,
            variables: BTreeMap::new(),
            hook_origins: Vec::new(),
            rate: 0,
            concurrency: 32,
            approval_seconds: 300,
            quotas: Quotas::default(),
        }
    }
}

impl Profile {
    pub(crate) fn admits_hook(&self, url: &str) -> bool {
        let origin = |url: &str| url::Url::parse(url).ok().map(|url| url.origin());
        origin(url).is_some_and(|wanted| {
            self.hook_origins.iter().any(|given| origin(given).as_ref() == Some(&wanted))
        })
    }
}

/// A rule that an admin of the tenant added.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct TenantRule {
    /// Given by the service.
    #[serde(default)]
    pub(crate) id: String,
    #[schemars(with = "ActionName")]
    pub(crate) action: Action,
    /// Such as `Bash(git push:*)`. In a path, `/x` starts at the worktree.
    pub(crate) pattern: String,
    /// What the agent is told.
    pub(crate) reason: Option<String>,
}

/// An HTTP hook that an admin of the tenant added.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct TenantHook {
    /// Given by the service.
    #[serde(default)]
    pub(crate) id: String,
    /// Such as `PreToolUse`.
    #[schemars(with = "String")]
    pub(crate) event: Event,
    /// At an origin that the operator has allowed.
    pub(crate) url: String,
    pub(crate) matcher: Option<String>,
    /// The order among the tenant's hooks, lowest first; 50 by default.
    pub(crate) priority: Option<u8>,
    #[serde(default)]
    pub(crate) veto: bool,
    /// 10 by default, and at most 60.
    pub(crate) timeout_seconds: Option<u8>,
}

impl TenantHook {
    /// It runs before all of the operator's hooks, so that it cannot rewrite a call that those have passed.
    pub(crate) fn hook(&self) -> Result<Hook, Error> {
        let invalid = |error: hexward::hooks::InvalidHook| Error::Invalid(error.to_string());
        let mut hook = Hook::http(&self.url)
            .map_err(invalid)?
            .priority(i32::MIN + i32::from(self.priority.unwrap_or(50)))
            .timeout(Duration::from_secs(self.timeout_seconds.unwrap_or(10).clamp(1, 60).into()));
        if let Some(matcher) = &self.matcher {
            hook = hook.matcher(matcher).map_err(invalid)?;
        }
        Ok(if self.veto { hook.veto() } else { hook })
    }
}
