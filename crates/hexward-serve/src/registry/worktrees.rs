//! Which folders can be given to a tenant.

use std::path::{Path, PathBuf};
use std::{env, fs};

use hexward_core::sandbox::Grant;

use super::Registry;
use crate::Error;
use crate::model::Tenant;

/// Every sandbox shows these, so what lies in them is nobody's alone.
const SHOWN_TO_ALL: [&str; 11] =
    ["/usr", "/opt", "/etc", "/bin", "/sbin", "/lib", "/lib64", "/nix", "/proc", "/sys", "/dev"];

const SHOWN: &str = "which every sandbox shows";

impl Registry {
    /// The tenant's worktrees with no link in them, if no other tenant and nothing of the service's shares one.
    pub(super) fn own_worktrees(&self, tenant: &Tenant) -> Result<Vec<PathBuf>, Error> {
        if tenant.profile.worktrees.is_empty() {
            return Err(Error::Invalid(
                "a tenant needs a folder to work in; name one with --worktree".into(),
            ));
        }
        let mut taken = self.reserved();
        for other in self.tenants()?.into_iter().filter(|other| other.name != tenant.name) {
            let whose = format!("a worktree of the tenant {}", other.name);
            taken.extend(other.profile.worktrees.into_iter().map(|folder| (folder, whose.clone())));
        }
        let unprivileged = hexward::Guard::builder().places(self.dirs(tenant).home_places()?).checker()?;
        let mut worktrees = Vec::new();
        for written in &tenant.profile.worktrees {
            let real = fs::canonicalize(written.join(".")).map_err(Error::file(written))?;
            let is_shown = |(_, grant): (&Path, &Grant)| grant.exposure.is_hosts();
            let shown =
                unprivileged.sandbox()?.fs_policy().grant_over(&real).filter(|found| is_shown(*found));
            taken.extend(shown.map(|(folder, _)| (folder.to_owned(), SHOWN.to_owned())));
            if let Some((folder, whose)) = taken.iter().find(|(folder, _)| overlap(folder, &real)) {
                let (real, folder) = (real.display(), folder.display());
                return Err(Error::Invalid(format!(
                    "{real} cannot be a worktree, since it overlaps {folder}, {whose}; choose a folder of its own, such as one under /srv"
                )));
            }
            taken.push((real.clone(), "which is named already".into()));
            worktrees.push(real);
        }
        Ok(worktrees)
    }

    fn reserved(&self) -> Vec<(PathBuf, String)> {
        let operator = &self.operator;
        let own = [operator.state_dir(), operator.cache_dir(), operator.config_dir()].map(Path::to_owned);
        let own = own.into_iter().chain(self.secret_files.iter().cloned());
        let programs =
            env::split_paths(operator.var("PATH").unwrap_or_default()).filter(|path| path.is_absolute());
        let own = own.map(|path| (path, "which belongs to the service"));
        let programs = programs.map(|path| (path, "which is on the service's PATH"));
        let shown = SHOWN_TO_ALL.map(|path| (PathBuf::from(path), SHOWN));
        own.chain(programs).chain(shown).map(|(path, whose)| (real(&path), whose.to_owned())).collect()
    }
}

fn overlap(one: &Path, other: &Path) -> bool {
    one.starts_with(other) || other.starts_with(one)
}

/// Resolves as much of the path as exists.
fn real(path: &Path) -> PathBuf {
    let resolved = |start: &Path| {
        Some(fs::canonicalize(start).ok()?.iter().chain(path.strip_prefix(start).ok()?).collect())
    };
    path.ancestors().find_map(resolved).unwrap_or_else(|| path.to_owned())
}
