//! Where an agent may work.

use std::path::{Component, Path, PathBuf};

use super::ResolvedPath;

/// The home folder, and the folders in which an agent may work.
#[derive(Clone, Debug)]
pub struct Folders {
    home: ResolvedPath,
    worktree: ResolvedPath,
    further: Vec<ResolvedPath>,
    session_tmp: Option<ResolvedPath>,
    fenced: bool,
}

impl Folders {
    /// Only the worktree is allowed at first.
    pub fn new(home: ResolvedPath, worktree: ResolvedPath) -> Self {
        Self { home, worktree, further: Vec::new(), session_tmp: None, fenced: false }
    }

    /// Allows one more folder.
    pub fn allow(&mut self, folder: ResolvedPath) {
        self.further.push(folder);
    }

    /// Names the folder on the host that the sandbox shows as `/tmp`.
    pub fn set_session_tmp(&mut self, folder: ResolvedPath) {
        self.session_tmp = Some(folder);
    }

    /// Makes the allowed folders all there is, as for a tenant: no mode or approval opens a file beyond them.
    pub fn fence(&mut self) {
        self.fenced = true;
    }

    /// Whether the allowed folders are all there is.
    pub(crate) fn is_fenced(&self) -> bool {
        self.fenced
    }

    /// The user's home folder, which is not an allowed one.
    pub fn home(&self) -> &ResolvedPath {
        &self.home
    }

    /// The project's top folder.
    pub fn worktree(&self) -> &ResolvedPath {
        &self.worktree
    }

    /// The folders that settings add.
    pub fn further(&self) -> &[ResolvedPath] {
        &self.further
    }

    /// Whether the path lies in an allowed folder.
    pub fn contains(&self, path: &ResolvedPath, sandboxed: bool) -> bool {
        self.is_in_project(path) || self.is_scratch(path, sandboxed)
    }

    /// Whether the path lies in the session's own `/tmp`. Outside a sandbox, `/tmp` is everybody's.
    pub(crate) fn is_scratch(&self, path: &ResolvedPath, sandboxed: bool) -> bool {
        let private_tmp = sandboxed && path.real().starts_with("/tmp") && path.written().starts_with("/tmp");
        (private_tmp && !self.is_in_project(path) && !self.holds_project(path))
            || self.session_tmp.as_ref().is_some_and(|tmp| path.is_within(tmp))
    }

    /// Where a file tool finds what sandboxed commands know under this path, if that lies in the session's own `/tmp`.
    /// An allowed folder or a home folder below the real `/tmp` is the same for both.
    pub fn in_session_tmp(&self, path: &Path) -> Option<PathBuf> {
        let session_tmp = self.session_tmp.as_ref()?;
        let below = path.strip_prefix("/tmp").ok()?;
        let mut shared = self.project().chain([&self.home, session_tmp]).flat_map(ResolvedPath::spellings);
        let lies_in = |folder: &Path| {
            folder != Path::new("/tmp") && folder.starts_with("/tmp") && path.starts_with(folder)
        };
        let climbs = below.components().any(|part| part == Component::ParentDir);
        (!climbs && !shared.any(lies_in)).then(|| session_tmp.written().join(below))
    }

    fn project(&self) -> impl Iterator<Item = &ResolvedPath> {
        std::iter::once(&self.worktree).chain(&self.further)
    }

    fn is_in_project(&self, path: &ResolvedPath) -> bool {
        self.project().any(|folder| path.is_within(folder))
    }

    /// A worktree or a home folder below `/tmp` is not scratch, and nor are the folders that lead to it.
    fn holds_project(&self, path: &ResolvedPath) -> bool {
        let below_tmp = |folder: &&ResolvedPath| folder.real().starts_with("/tmp");
        let mut kept = self.project().chain([&self.home]).filter(below_tmp);
        kept.any(|folder| {
            path.real().starts_with(folder.real())
                || (folder.real().starts_with(path.real()) && path.real() != Path::new("/tmp"))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::path::tests::Links;

    #[test]
    fn a_worktree_reached_through_a_link_holds_its_files() {
        let facts = Links(&[("/h/project", "/w"), ("/h/other", "/w")]);
        let folders = Folders::new(ResolvedPath::already_real("/h"), ResolvedPath::already_real("/w"));
        let cwd = ResolvedPath::new(Path::new("/h/project/src"), &facts);
        assert!(folders.contains(&cwd.join("/h/project/a", &facts), false));
        assert!(folders.contains(&cwd.join("a", &facts), false));
        assert!(!folders.contains(&cwd.join("/h/other/a", &facts), false));
        assert!(!folders.contains(&cwd.join("/w-old/a", &facts), false));
    }

    #[test]
    fn tmp_is_the_sessions_own_only_in_a_sandbox() {
        let folders =
            Folders::new(ResolvedPath::already_real("/tmp/x/h"), ResolvedPath::already_real("/tmp/x/w"));
        let scratch = |path, sandboxed| folders.is_scratch(&ResolvedPath::already_real(path), sandboxed);
        assert!(scratch("/tmp/a", true));
        assert!(!scratch("/tmp/a", false));
        assert!(!scratch("/tmp/x/w/a", true) && !scratch("/tmp/x/h/a", true) && !scratch("/tmp/x", true));
    }

    #[test]
    fn file_tools_follow_commands_into_tmp_but_for_the_folders_that_both_share() {
        let real = ResolvedPath::already_real;
        let mut folders = Folders::new(real("/h"), real("/tmp/w"));
        folders.allow(real("/tmp/shared"));
        folders.set_session_tmp(real("/h/own"));
        let moved = |path| folders.in_session_tmp(Path::new(path));
        assert_eq!(moved("/tmp/a/b"), Some("/h/own/a/b".into()));
        assert_eq!(
            ["/tmp/w/a", "/tmp/shared/a", "/tmp/../h/a", "/tmp-old/a"].map(moved),
            [const { None }; 4]
        );
    }
}
