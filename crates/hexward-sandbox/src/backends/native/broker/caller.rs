//! What `/proc` tells about the thread that waits for an answer.

use std::fs;
use std::time::{Duration, Instant};

use rustix::fs::Mode;
use rustix::process::Pid;

/// How long a umask is remembered. It may have been read just before the kernel changed it, or its thread may end.
const UMASK_KEPT: Duration = Duration::from_millis(20);

/// The umasks of the threads that have lately made files, each with the time when it was read.
#[derive(Default)]
pub(super) struct Umasks(Vec<(Pid, Mode, Instant)>);

impl Umasks {
    pub(super) fn of(&mut self, thread: Pid) -> Mode {
        let now = Instant::now();
        self.0.retain(|(.., read)| now - *read < UMASK_KEPT);
        if let Some((_, mask, _)) = self.0.iter().find(|(known, ..)| *known == thread) {
            return *mask;
        }
        let mask = Status::of(thread).umask();
        self.0.push((thread, mask, now));
        mask
    }

    pub(super) fn forget(&mut self) {
        self.0.clear();
    }
}

pub(super) struct Status(Vec<u8>);

impl Status {
    pub(super) fn of(thread: Pid) -> Self {
        Self(fs::read(format!("/proc/{}/status", thread.as_raw_pid())).unwrap_or_default())
    }

    fn umask(&self) -> Mode {
        Mode::from_raw_mode(self.number("Umask", 8).unwrap_or(0o077) as u32)
    }

    pub(super) fn process(&self) -> Option<Pid> {
        Pid::from_raw(self.number("Tgid", 10)? as i32)
    }

    /// Whether this thread has a signal to handle. One for the whole process goes to the first thread.
    pub(super) fn is_signalled(&self) -> bool {
        let signals = |name| self.number(name, 16).unwrap_or(0);
        let is_first = self.number("Pid", 10) == self.number("Tgid", 10);
        (signals("SigPnd") | if is_first { signals("ShdPnd") } else { 0 }) & !signals("SigBlk") != 0
    }

    fn number(&self, name: &str, radix: u32) -> Option<u64> {
        let mut lines = self.0.split(|byte| *byte == b'\n');
        let digits = lines.find_map(|line| line.strip_prefix(name.as_bytes())?.strip_prefix(b":\t"))?;
        u64::from_str_radix(str::from_utf8(digits).ok()?, radix).ok()
    }
}
