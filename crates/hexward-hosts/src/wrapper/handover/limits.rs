//! What the host's sandbox keeps from a command in the project, which hexward's must keep from it too. The mounts tell,
//! whichever flag, file or profile asked for it.

use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use hexward::Places;
use rustix::fs::Access;
use rustix::io::Errno;

use crate::process::Process;

/// A host makes these read-only as a whole. hexward guards what runs programs in them, and lets git do its work.
const GUARDED_ANYWAY: [&str; 2] = [".git", ".codex"];

pub(super) struct Limits {
    /// Deny rules.
    pub denies: Vec<String>,
    pub is_read_only: bool,
}

impl Limits {
    /// Those of a process in the host's sandbox, in the project where its session began.
    pub fn of(inside: Process, project: &Places) -> io::Result<Self> {
        let root = inside.file("root");
        let as_seen = |path: &Path| PathBuf::from(format!("{root}{}", path.display()));
        let is_read_only =
            |path: &Path| rustix::fs::access(as_seen(path), Access::WRITE_OK) == Err(Errno::ROFS);
        let mut limits = Self { denies: Vec::new(), is_read_only: is_read_only(project.cwd()) };
        if limits.is_read_only {
            limits.denies.push(format!("Edit({})", pattern(project.worktree())));
        }
        let table = fs::read(inside.file("mountinfo"))?;
        for point in String::from_utf8_lossy(&table).lines().filter_map(mount_point) {
            let is_in_project = point.starts_with(project.worktree()) && !project.cwd().starts_with(&point);
            if !is_in_project || GUARDED_ANYWAY.iter().any(|name| point.ends_with(name)) {
                continue;
            }
            let identity = |path: &Path| path.metadata().map(|found| (found.dev(), found.ino())).ok();
            // A host covers a name that does not exist with an empty folder, which `git stash -u` has to remove.
            if fs::read_dir(&point).is_ok_and(|mut entries| entries.next().is_none()) {
                limits.denies.extend(is_read_only(&point).then(|| format!("Edit({}/*)", pattern(&point))));
            } else if identity(&point) != identity(&as_seen(&point)) {
                limits.denies.push(format!("Read({})", pattern(&point)));
            } else if is_read_only(&point) {
                limits.denies.push(format!("Edit({})", pattern(&point)));
            }
        }
        Ok(limits)
    }
}

/// The fifth field of a line of `mountinfo`.
fn mount_point(line: &str) -> Option<PathBuf> {
    let escapes = [("\\040", " "), ("\\011", "\t"), ("\\012", "\n"), ("\\134", "\\")];
    let field = line.split(' ').nth(4)?.to_owned();
    Some(escapes.iter().fold(field, |field, (escape, text)| field.replace(escape, text)).into())
}

/// Matches the path, and all below it.
fn pattern(path: &Path) -> String {
    let escaped = |c: char| "*?[\\".contains(c).then_some('\\').into_iter().chain([c]);
    std::iter::once('/').chain(path.to_string_lossy().chars().flat_map(escaped)).collect()
}
