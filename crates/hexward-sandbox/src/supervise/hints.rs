//! Explaining refused reads, which the kernel makes without telling anybody but the program that asked.
//!
//! Where output passes through hexward, that program's own complaint names the path.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use hexward_core::path::{Access, ResolvedPath};
use hexward_core::sandbox::FsPolicy;
use hexward_env::facts::HostFacts;
use memchr::memmem;

use super::withheld::Tail;
use crate::report::Reporter;

const COMPLAINTS: &[&str] = &["ermission denied", "o such file or directory", "to be a git repository"];
/// Each costs a few look-ups.
const MOST_LINES: usize = 200;
const LONGEST_LINE: usize = 4096;

pub(super) struct Hints {
    pub(super) policy: FsPolicy,
    pub(super) facts: HostFacts,
    pub(super) cwd: PathBuf,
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
        for position in COMPLAINTS.iter().flat_map(|complaint| memmem::find_iter(output, complaint)) {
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
                .for_each(|word| self.explain(Path::new(word)));
        }
    }

    fn explain(&self, named: &Path) {
        let resolved = ResolvedPath::already_real(&self.cwd).join(named, &self.facts);
        let path = resolved.real();
        let is_kernels = ["/dev", "/proc", "/sys"].iter().any(|folder| path.starts_with(folder));
        if !is_kernels
            && !self.policy.has_grant_within(path)
            && path.exists()
            && !self.reporter.has_refused(path)
            && let Err(obstacle) = self.policy.judge(path, Access::Read)
        {
            self.reporter.refuse_file(path, Access::Read, &obstacle);
        }
    }
}
