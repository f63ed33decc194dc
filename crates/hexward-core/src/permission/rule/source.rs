//! Where a rule comes from, which also says what its relative paths mean.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::path::{Folders, ResolvedPath};

/// The kinds of source, lowest rank first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SourceKind {
    /// The user's own settings.
    User,
    /// A project's shared settings.
    Project,
    /// A project's `settings.local.json`.
    Local,
    /// A file named by `--settings`.
    CommandLine,
    /// The program that embeds hexward.
    Program,
    /// An administrator's settings.
    Managed,
    /// hexward itself.
    Builtin,
}

impl SourceKind {
    /// Whether the file comes with a project, so that anyone may have written it.
    pub fn is_project(self) -> bool {
        matches!(self, Self::Project | Self::Local)
    }
}

/// A settings file, or the program itself.
#[derive(Clone, Debug)]
pub struct Source {
    kind: SourceKind,
    file: Option<PathBuf>,
    anchor: ResolvedPath,
    pub(super) home: ResolvedPath,
    /// Where `x` and `./x` start. An allow rule uses the first alone.
    pub(super) working: Vec<ResolvedPath>,
}

impl Source {
    /// A file in whose path rules `/x` starts at `anchor`. `start` is the folder in which the session began.
    pub fn file_at(
        kind: SourceKind,
        file: impl Into<PathBuf>,
        anchor: ResolvedPath,
        start: &ResolvedPath,
        folders: &Folders,
    ) -> Self {
        let mut working = vec![if kind.is_project() { anchor.clone() } else { folders.worktree().clone() }];
        if !kind.is_project()
            && start.real() != folders.worktree().real()
            && start.is_within(folders.worktree())
        {
            working.push(start.clone());
        }
        Self { kind, file: Some(file.into()), anchor, home: folders.home().clone(), working }
    }

    /// The embedding program, whose path rules start at the worktree.
    pub fn program(folders: &Folders) -> Self {
        let worktree = folders.worktree().clone();
        let home = folders.home().clone();
        Self {
            kind: SourceKind::Program,
            file: None,
            anchor: worktree.clone(),
            home,
            working: vec![worktree],
        }
    }

    pub(crate) fn builtin(folders: &Folders) -> Self {
        Self { kind: SourceKind::Builtin, ..Self::program(folders) }
    }

    /// Whether a rule's path spells out a home folder that is at least two levels deep, as `/home/ada/notes` does.
    pub(crate) fn is_in_home(&self, specifier: &str) -> bool {
        self.home
            .spellings()
            .any(|home| home.components().count() > 2 && Path::new(specifier).starts_with(home))
    }

    /// What kind of source it is.
    pub fn kind(&self) -> SourceKind {
        self.kind
    }

    /// The file, unless the rule is built in or was added by a program.
    pub fn file(&self) -> Option<&Path> {
        self.file.as_deref()
    }

    /// The project's folder for a project's file, and otherwise the folder that holds the file.
    pub fn anchor(&self) -> &ResolvedPath {
        &self.anchor
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.file, self.kind) {
            (Some(file), _) => file.display().fmt(f),
            (None, SourceKind::Builtin) => f.write_str("hexward itself"),
            (None, _) => f.write_str("the embedding program"),
        }
    }
}
