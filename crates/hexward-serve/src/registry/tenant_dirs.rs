//! A tenant's place on this machine: a home, a state folder and an environment of its own.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use hexward::Places;

use crate::Error;
use crate::model::Tenant;
use crate::store::{private_folder, write_file};

/// All that a tenant inherits of the service's environment, unless the operator names more.
const INHERITED: [&str; 6] = ["PATH", "LANG", "LC_ALL", "TZ", "SSL_CERT_FILE", "SSL_CERT_DIR"];

/// Under the operator's state folder, which is a built-in deny for every tenant.
pub(crate) fn service_dir(operator: &Places) -> PathBuf {
    operator.state_dir().join("service")
}

pub(crate) struct TenantDirs<'a> {
    pub(crate) operator: &'a Places,
    pub(crate) tenant: &'a Tenant,
}

impl TenantDirs<'_> {
    /// Its `XDG_STATE_HOME`.
    pub(crate) fn state_home(&self) -> PathBuf {
        service_dir(self.operator).join("state").join(&self.tenant.name)
    }

    /// All that counts against its disk quota.
    pub(crate) fn owned_folders(&self) -> Vec<PathBuf> {
        self.tenant.profile.worktrees.iter().cloned().chain([self.state_home(), self.cache_root()]).collect()
    }

    /// For what concerns the tenant as a whole. It needs no worktree to be on this machine.
    pub(crate) fn home_places(&self) -> Result<Places, Error> {
        self.places_in(&self.home())
    }

    /// The operator's home is not the tenant's, so neither are the operator's git credentials or SSH agent.
    pub(crate) fn places_in(&self, worktree: &Path) -> Result<Places, Error> {
        self.create_home()?;
        let inherited = INHERITED.iter().map(|name| (*name, *name));
        let named = self.tenant.profile.variables.iter().map(|(name, from)| (name.as_str(), from.as_str()));
        let given = inherited
            .chain(named)
            .filter_map(|(name, from)| Some((name, self.operator.var(from)?.to_owned())));
        let own: [(&str, OsString); 4] = [
            ("HOME", self.home().into()),
            ("XDG_STATE_HOME", self.state_home().into()),
            ("XDG_CACHE_HOME", self.cache_root().join("cache").into()),
            ("USER", self.tenant.name.as_str().into()),
        ];
        Ok(Places::new(worktree, given.chain(own)).map_err(Error::guard)?.hosted_by(self.operator))
    }

    /// Its stored settings as a file, named by their content so that no call reads another version's.
    pub(crate) fn settings_file(&self) -> Result<Option<PathBuf>, Error> {
        let Some(text) = &self.tenant.profile.settings else { return Ok(None) };
        let name = format!("settings-{}.json", hexward_env::sha256(text).get(..16).unwrap_or_default());
        let file = self.state_home().join(name);
        if fs::read_to_string(&file).ok().as_ref() != Some(text) {
            write_file(&file, text, false)?;
        }
        Ok(Some(file))
    }

    fn cache_root(&self) -> PathBuf {
        self.operator.cache_dir().join("tenants").join(&self.tenant.name)
    }

    fn home(&self) -> PathBuf {
        self.cache_root().join("home")
    }

    /// Git refuses to commit without an identity.
    fn create_home(&self) -> Result<(), Error> {
        let (identity, name) = (self.home().join(".gitconfig"), &self.tenant.name);
        if identity.exists() {
            return Ok(());
        }
        private_folder(&self.state_home())?;
        write_file(&identity, &format!("[user]\n\tname = {name}\n\temail = {name}@hexward.invalid\n"), false)
    }
}
