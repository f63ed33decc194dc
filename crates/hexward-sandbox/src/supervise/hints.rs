//! Explaining refused reads, which the kernel makes without telling anybody but the program that asked.
//!
//! Where output passes through hexward, that program's own complaint names the path.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use hexward_core::path::{Access, ResolvedPath, tidied};
use hexward_core::sandbox::FsPolicy;
use hexward_env::facts::HostFacts;
use memchr::memmem;

use super::withheld::Tail;
use crate::report::Reporter;

const COMPLAINTS: &[&str] = &["ermission denied", "o such file or directory", "to be a git repository"];
/// What a program says when it tries to change a file on which something is mounted.
const ABOUT_MOUNTS: &[&str] = &["ead-only file system", "esource busy"];
/// Each costs a few look-ups.
const MOST_LINES: usize = 200;
const LONGEST_LINE: usize = 4096;

pub(super) struct Hints {
    pub(super) policy: FsPolicy,
    pub(super) facts: HostFacts,
    pub(super) cwd: PathBuf,
    /// Set for a tenant of the service, who must not learn what exists beyond its own files.
    pub(super) tenant_home: Option<PathBuf>,
    pub(super) reporter: Arc<Reporter>,
    pub(super) lines_read: AtomicUsize,
    pub(super) tail: Arc<Tail>,
}

impl Hints {
    /// `unfinished` carries a line from one read to the next: programs write their complaints in pieces.
    pub(super) fn read(&self, unfinished: &mut Vec<u8>, output: &[u8]) {
        self.tail.add(output);
        let (lines, rest) = output.split_at(memchr::memrchr(b'\n', output).map_or(0, |last| last + 1));
        if let Some(first) = memchr::memchr(b'\n', lines) {
            let (end_of_first, others) = lines.split_at(first);
            unfinished.extend(end_of_first);
            self.read_lines(&std::mem::take(unfinished));
            self.read_lines(others);
        }
        unfinished.extend(rest.iter().take(LONGEST_LINE.saturating_sub(unfinished.len())));
    }

    fn read_lines(&self, output: &[u8]) {
        self.each_path(COMPLAINTS, output, Self::explain);
        self.each_path(ABOUT_MOUNTS, output, Self::note_if_protected);
    }

    fn each_path(&self, complaints: &[&str], output: &[u8], act: fn(&Self, &Path)) {
        for position in complaints.iter().flat_map(|complaint| memmem::find_iter(output, complaint)) {
            if self.lines_read.fetch_add(1, Ordering::Relaxed) >= MOST_LINES {
                return;
            }
            let (before, after) = output.split_at(position);
            let start = before.rsplit(|byte| *byte == b'\n').next().unwrap_or_default();
            let end = after.split(|byte| *byte == b'\n').next().unwrap_or_default();
            let line = String::from_utf8_lossy(&[start, end].concat()).into_owned();
            let words = line.split(|c: char| c.is_whitespace() || ":,'\"`‘’()".contains(c));
            words
                .filter(|word| word.contains(['/', '.']))
                .take(8)
                .for_each(|word| act(self, Path::new(word)));
        }
    }

    fn note_if_protected(&self, named: &Path) {
        let resolved = ResolvedPath::already_real(&self.cwd).join(named, &self.facts);
        let is_allowed =
            self.policy.grant_over(resolved.real()).is_some_and(|(_, grant)| grant.exposure.writes_through());
        let deny = self.policy.barrier(resolved.real(), Access::Write).and_then(|obstacle| obstacle.builtin);
        if is_allowed && deny.is_some_and(|deny| deny.is_held()) {
            self.reporter.note_closed_file(resolved.real());
        }
    }

    fn explain(&self, named: &Path) {
        let spelled = tidied(&self.cwd, named);
        if self.is_foreign(&spelled) {
            return self.refuse_if_unreadable(&spelled, &spelled);
        }
        let named = if self.tenant_home.is_some() { &spelled } else { named };
        let resolved = ResolvedPath::already_real(&self.cwd).join(named, &self.facts);
        let path = resolved.real();
        if self.is_foreign(path) {
            self.refuse_if_unreadable(path, &spelled);
        } else if path.exists() {
            self.refuse_if_unreadable(path, path);
        }
    }

    fn is_foreign(&self, path: &Path) -> bool {
        let is_outside = |home: &PathBuf| !path.starts_with(home) && self.policy.grant_over(path).is_none();
        self.tenant_home.as_ref().is_some_and(is_outside)
    }

    fn refuse_if_unreadable(&self, path: &Path, shown: &Path) {
        let is_kernels = ["/dev", "/proc", "/sys"].iter().any(|folder| path.starts_with(folder));
        if !is_kernels
            && !self.policy.has_grant_within(path)
            && !self.reporter.has_refused(shown)
            && let Err(obstacle) = self.policy.judge(path, Access::Read)
        {
            self.reporter.refuse_file(shown, Access::Read, &obstacle);
        }
    }
}
