//! The granted files as the guest is to see them. Nothing that the policy hides is in it.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use hexward_core::builtin::BuiltinDeny::{GitConfig, GitHooks, GitPointer};
use hexward_core::path::Access;
use hexward_core::sandbox::{Exposure, Grant, Origin};
use hexward_core::secret_files;
use hexward_protocol::vm::scan;
use hexward_protocol::vm::scan::Stamp;
use hexward_protocol::vm::wire::{Change, Kind, LONGEST_PATH};

use super::Mirror;
use super::sync_state::StateHash;
use crate::backends::guest;

const HIDDEN_FOLDER: u32 = 0o555;

pub(super) type View<'a> = BTreeMap<PathBuf, Item<'a>>;

pub(super) enum Item<'a> {
    /// The host's own, which it has at `source`.
    Hosts {
        source: PathBuf,
        stamp: Stamp,
        is_sealed: bool,
    },
    /// Made up: a stand-in, a file of the plan's, or a private folder.
    Made {
        kind: Kind,
        mode: u32,
        content: &'a [u8],
        is_sealed: bool,
    },
    Way,
}

impl<'a> Item<'a> {
    fn sealed(kind: Kind, mode: u32, content: &'a [u8]) -> Self {
        Self::Made { kind, mode, content, is_sealed: true }
    }

    pub(super) fn hash(&self) -> StateHash {
        match self {
            Self::Hosts { stamp, is_sealed, .. } => StateHash::of(*stamp, *is_sealed),
            Self::Made { kind, mode, content, is_sealed } => StateHash::new(
                &[b"made", &[*kind as u8][..], &mode.to_le_bytes(), content].concat(),
                *is_sealed,
            ),
            Self::Way => StateHash::WAY,
        }
    }

    pub(super) fn length(&self) -> u64 {
        match self {
            Self::Hosts { stamp, .. } => stamp.length,
            Self::Made { content, .. } => content.len() as u64,
            Self::Way => 0,
        }
    }

    /// The change that puts it at `path`, and its content.
    pub(super) fn open(&self, path: &Path) -> io::Result<(Change, Box<dyn Read + 'a>)> {
        Ok(match self {
            Self::Hosts { source, stamp, is_sealed } => {
                let mut change = Change { is_sealed: *is_sealed, ..stamp.change(path) };
                if *is_sealed {
                    // Commands get the owner's rights, less that to write.
                    change.mode = (change.mode & 0o700) | (((change.mode & 0o500) >> 6) * 0o11);
                }
                (change, stamp.content(source)?)
            }
            &Self::Made { kind, mode, content, is_sealed } => {
                (Change { mode, is_sealed, ..Change::plain(path, kind) }, Box::new(content))
            }
            Self::Way => (Change::plain(path, Kind::Way), Box::new(io::empty())),
        })
    }

    /// What is sent in place of a file that cannot be opened.
    pub(super) fn unreadable(path: &Path) -> (Change, Box<dyn Read + 'a>) {
        (Change { mode: 0, is_sealed: true, ..Change::plain(path, Kind::File) }, Box::new(io::empty()))
    }
}

/// Whether the guest gets the host's files under this grant. Its system and toolchains are the image's.
pub(crate) fn is_copied(grant: &Grant) -> bool {
    matches!(grant.exposure, Exposure::Read | Exposure::Write | Exposure::WriteOnly(_))
        && !matches!(grant.origin, Origin::System | Origin::Toolchain)
}

/// Where the host keeps the session's `/tmp`, if this is the grant of that. The file tools work there too.
pub(super) fn kept_tmp(grant: &Grant) -> Option<&Path> {
    match (&grant.exposure, &grant.origin) {
        (Exposure::Private(kept), Origin::Session) => kept.as_deref(),
        _ => None,
    }
}

impl Mirror {
    pub(super) fn view(&self) -> View<'_> {
        let mut view = View::new();
        let is_placed = |path: &Path| {
            !guest::is_carried(path) && !self.options.left_out.iter().any(|other| other == path)
        };
        for (path, grant) in self.write_policy.policy.grants().filter(|(path, _)| is_placed(path)) {
            let item = match &grant.exposure {
                _ if is_copied(grant) => {
                    self.add_tree(path, path, &mut view);
                    continue;
                }
                Exposure::Private(_) => {
                    kept_tmp(grant).into_iter().for_each(|kept| self.add_tree(path, kept, &mut view));
                    Item::Made { kind: Kind::Folder, mode: 0o1777, content: b"", is_sealed: true }
                }
                Exposure::Text(content) => Item::sealed(Kind::File, 0o644, content),
                Exposure::Link(target) if !matches!(grant.origin, Origin::System | Origin::Toolchain) => {
                    Item::sealed(Kind::Link, 0, target.as_os_str().as_encoded_bytes())
                }
                Exposure::Borrowed(source) => {
                    match Stamp::at(source).filter(|stamp| stamp.kind == Kind::File) {
                        Some(stamp) => Item::Hosts { source: source.clone(), stamp, is_sealed: true },
                        None => continue,
                    }
                }
                _ => continue,
            };
            view.insert(path.into(), item);
        }
        for (path, (content, executable)) in &self.committed {
            view.insert(
                path.clone(),
                Item::sealed(Kind::File, if *executable { 0o755 } else { 0o644 }, content),
            );
        }
        let placed = self.write_policy.policy.grants().map(|(path, _)| path);
        for path in placed.chain(self.committed.keys().map(PathBuf::as_path)) {
            if view.contains_key(path) {
                add_way(path, &mut view);
            }
        }
        view
    }

    /// Adds what the host has at `source`, which the guest sees at `top`.
    fn add_tree<'a>(&'a self, top: &Path, source: &Path, view: &mut View<'a>) {
        let policy = &self.write_policy.policy;
        let inner: Vec<&Path> = policy
            .grants()
            .map(|(path, _)| path)
            .filter(|path| path.starts_with(top) && *path != top)
            .collect();
        let (is_walled, is_root) = (top == source, rustix::process::geteuid().is_root());
        let mut pending =
            Vec::from_iter(Stamp::at(source).map(|stamp| (top.to_owned(), source.to_owned(), stamp)));
        while let Some((path, source, stamp)) = pending.pop() {
            let is_covered = |inner: &&Path| *inner == path || (!is_walled && inner.starts_with(&path));
            if (path != top && inner.iter().any(is_covered)) || path.as_os_str().len() > LONGEST_PATH {
                continue;
            }
            // As under the native back end, root reads another user's file only if everybody can.
            let is_closed = is_root && stamp.owner != 0 && stamp.mode & 0o004 == 0;
            let is_hidden = is_closed || (is_walled && policy.barrier(&path, Access::Read).is_some());
            // A link's text is no secret, and what it leads to is judged by itself.
            let entries = match stamp.kind {
                Kind::File | Kind::Folder if is_hidden => None,
                Kind::Folder => scan::list(&source).ok(),
                _ => Some(Vec::new()),
            };
            let Some(entries) = entries else {
                let item = match stamp.kind {
                    Kind::File if !is_closed => {
                        Item::sealed(Kind::File, 0o444, secret_files::stand_in(&path))
                    }
                    Kind::Folder if is_hidden && !is_closed => Item::sealed(Kind::Folder, HIDDEN_FOLDER, b""),
                    kind => Item::sealed(kind, 0, b""),
                };
                view.insert(path, item);
                continue;
            };
            let entries =
                entries.into_iter().map(|(name, stamp)| (path.join(&name), source.join(name), stamp));
            pending.extend(
                entries
                    .filter(|(path, _, stamp)| !scan::is_unshared(path, stamp.kind, &self.options.unshared)),
            );
            let is_sealed = is_walled && self.is_sealed(&path, stamp.kind);
            view.insert(path, Item::Hosts { source, stamp, is_sealed });
        }
    }

    /// Only a courtesy, by which a write fails at once. What comes back is judged whatever this says.
    fn is_sealed(&self, path: &Path, kind: Kind) -> bool {
        let policy = &self.write_policy.policy;
        let access = if kind == Kind::Folder { Access::MakeFolder } else { Access::Write };
        policy.judge(path, access).is_err_and(|obstacle| match obstacle.builtin {
            // Git distrusts a repository whose `.git` belongs to another user.
            Some(GitPointer) => false,
            Some(GitConfig | GitHooks) => self.write_policy.repository.owns(path),
            // Git removes and writes again what it tracks there, when only the status differs from its index.
            _ => {
                kind != Kind::Folder
                    || policy.grant_over(path).is_none_or(|(_, grant)| !grant.exposure.writes_through())
            }
        })
    }
}

/// Makes the folders above a path exist, and opens the hidden ones, which hold nothing else.
fn add_way(path: &Path, view: &mut View) {
    for folder in path.ancestors().skip(1).filter(|folder| folder.parent().is_some()) {
        if let Item::Made { kind: Kind::Folder, mode: mode @ (0 | HIDDEN_FOLDER), is_sealed, .. } =
            view.entry(folder.into()).or_insert(Item::Way)
        {
            (*mode, *is_sealed) = (0o755, false);
        }
    }
}
