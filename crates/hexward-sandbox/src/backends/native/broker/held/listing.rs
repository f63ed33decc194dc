//! Listing a folder without the names whose deletion is held, and with the true kinds of new held files.
//!
//! A filter cannot be changed, and this costs each listing a little. So it is only for a command that starts with
//! such names. The command that made the change gets the host's listing until it ends.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::mem::MaybeUninit;
use std::os::fd::RawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use hexward_sys::seccomp::Notification;
use rustix::fs::RawDir;
use rustix::io::Errno;
use rustix::process::{PidfdFlags, PidfdGetfdFlags};

use super::super::caller::Status;
use super::super::resolve::descriptor_entry;
use super::super::{Broker, Outcome, Stop};

/// Where the name begins in a `struct linux_dirent64`.
const HEADER: usize = 19;
const LARGEST_BATCH: usize = 1 << 16;

impl Broker {
    pub(in super::super) fn list(
        &self,
        call: &Notification,
        number: RawFd,
        address: u64,
        room: usize,
    ) -> Outcome {
        let folder = fs::read_link(descriptor_entry(call.thread, number)).map_err(|_| Stop::Pass)?;
        let is_inside = |path: &PathBuf| path.parent() == Some(&folder);
        if !self.held.layers.keys().chain(&self.held.spared).any(is_inside) {
            return Err(Stop::Pass);
        }
        let process = Status::of(call.thread).process().ok_or(Stop::Pass)?;
        let listing = rustix::process::pidfd_open(process, PidfdFlags::empty())
            .and_then(|process| rustix::process::pidfd_getfd(process, number, PidfdGetfdFlags::empty()))
            .map_err(|_| Stop::Pass)?;
        let memory = File::options().write(true).open(format!("/proc/{}/mem", call.thread.as_raw_pid()));
        // Until it is answered, the id cannot have become another's.
        let memory = memory.ok().filter(|_| self.listener.still_waits(call)).ok_or(Stop::Pass)?;
        let mut buffer = vec![MaybeUninit::uninit(); room.min(LARGEST_BATCH)];
        let (mut entries, mut batch) = (RawDir::new(&listing, &mut buffer), Vec::new());
        while let Some(entry) = entries.next().transpose()? {
            let name = entry.file_name().to_bytes();
            let path = folder.join(OsStr::from_bytes(name));
            if matches!(name, b"." | b"..") || !self.looks_absent(&path) {
                let kind = self.kind_in_layer(&path).unwrap_or(entry.file_type());
                let (start, length) = (batch.len(), (HEADER + name.len() + 1).next_multiple_of(8));
                batch.extend([entry.ino(), entry.next_entry_cookie()].map(u64::to_ne_bytes).as_flattened());
                batch.extend((length as u16).to_ne_bytes());
                // `DT_REG` and the others are the kind's bits of a mode.
                batch.push(if kind == rustix::fs::FileType::Unknown {
                    0
                } else {
                    (kind.as_raw_mode() >> 12) as u8
                });
                batch.extend(name);
                batch.resize(start + length, 0);
            }
            if entries.is_buffer_empty() && !batch.is_empty() {
                break;
            }
        }
        memory.write_all_at(&batch, address).map_err(|_| Errno::FAULT)?;
        Ok(batch.len() as i64)
    }
}
