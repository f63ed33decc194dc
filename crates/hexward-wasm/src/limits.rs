//! Memory and processor time. Fuel is wasmtime's to count, and the clock is hexward's to watch.

use hexward_protocol::wasm::{Limits, Message};
use rustix::process::{Resource, Rlimit};
use wasmtime::ResourceLimiter;

use crate::wasi::Link;

/// What the compiler and the runner may use beside the module's own memory.
const RUNNERS_SHARE: u64 = 2 << 30;

/// Limits the whole process, so that compiling a hostile module is bounded too.
pub(crate) fn bind_process(limits: Limits) -> rustix::io::Result<()> {
    lower(Resource::Core, 0, 0)?;
    if let Some(seconds) = limits.cpu_seconds.map(u64::from) {
        lower(Resource::Cpu, seconds, seconds.saturating_add(1))?;
    }
    if let Some(bytes) = bytes_of(limits).map(|bytes| bytes.saturating_add(RUNNERS_SHARE)) {
        lower(Resource::Data, bytes, bytes)?;
    }
    Ok(())
}

fn lower(resource: Resource, current: u64, maximum: u64) -> rustix::io::Result<()> {
    let ceiling = rustix::process::getrlimit(resource).maximum.unwrap_or(u64::MAX);
    let limit = Rlimit { current: Some(current.min(ceiling)), maximum: Some(maximum.min(ceiling)) };
    rustix::process::setrlimit(resource, limit)
}

fn bytes_of(limits: Limits) -> Option<u64> {
    limits.memory_mb.map(|size| size.get().saturating_mul(1 << 20))
}

/// One allowance for all of a module's memories and tables together.
pub(crate) struct Budget {
    left: u64,
    has_refused: bool,
    link: Link,
}

impl Budget {
    pub(crate) fn new(limits: Limits, link: Link) -> Self {
        Self { left: bytes_of(limits).unwrap_or(u64::MAX), has_refused: false, link }
    }

    pub(crate) fn has_refused(&self) -> bool {
        self.has_refused
    }

    fn spend(&mut self, current: usize, desired: usize, maximum: Option<usize>, unit: usize) -> bool {
        // The module's own ceiling is no limit of the sandbox's.
        if maximum.is_some_and(|maximum| desired > maximum) {
            return false;
        }
        let left = self.left.checked_sub(desired.saturating_sub(current).saturating_mul(unit) as u64);
        if left.is_none() && !std::mem::replace(&mut self.has_refused, true) {
            self.link.tell(&Message::MemoryRefused);
        }
        self.left = left.unwrap_or(self.left);
        left.is_some()
    }
}

impl ResourceLimiter for Budget {
    fn memory_growing(&mut self, now: usize, desired: usize, most: Option<usize>) -> wasmtime::Result<bool> {
        Ok(self.spend(now, desired, most, 1))
    }

    fn table_growing(&mut self, now: usize, desired: usize, most: Option<usize>) -> wasmtime::Result<bool> {
        Ok(self.spend(now, desired, most, size_of::<usize>()))
    }
}
