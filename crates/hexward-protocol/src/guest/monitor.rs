//! What hexward tells the monitor of a container or VM, and the files of the instance's folder.
//!
//! Whoever uses the instance holds a lease, which is a connection to the monitor and so ends with its holder.
//! The monitor's standard input is the first lease, and brings the [`InstanceSpec`].

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The monitor's socket, in the instance's folder.
pub const SOCKET: &str = "keeper.sock";
/// What the programs write, in the instance's folder.
pub const LOG: &str = "log";

/// Asks for a lease beside others.
pub const SHARE: u8 = b's';
/// Asks for the only lease.
pub const TAKE: u8 = b't';
/// Gives a lease. A connection that gets none is closed.
pub const GRANTED: u8 = b'y';
/// From the first holder: the instance has booted, and others may have it.
pub const READY: u8 = b'r';
/// Returns a lease. One that ends without this was a killed process's, and the instance retires.
pub const LEAVE: u8 = b'l';
/// Gives no more leases, and ends the instance after the last.
pub const RETIRE: u8 = b'o';
/// Ends the instance now.
pub const END: u8 = b'e';
/// Tells the holders that the instance is ending. The end of the log follows.
pub const ENDING: u8 = b'x';

const LOG_TAIL: u64 = 2000;

/// How an instance is made and removed. Everything runs in its folder.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct InstanceSpec {
    /// Started in order. When one ends, the instance does.
    pub programs: Vec<Program>,
    /// All the variables of the programs and of the cleanup.
    pub environment: Vec<(OsString, OsString)>,
    /// How long the programs have to end by themselves once their standard input is closed.
    pub grace: Duration,
    /// Commands that are run at the end, unless every program ended by itself with success.
    pub cleanup: Vec<Vec<OsString>>,
    /// Further folders to remove at the end.
    pub leftovers: Vec<PathBuf>,
}

/// One process of an instance.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Program {
    /// Its path and arguments.
    pub arguments: Vec<OsString>,
    /// It is started once this exists.
    pub awaits: Option<PathBuf>,
    /// Whether the kernel is to kill it if the monitor is killed.
    pub is_tied: bool,
}

/// The first line on the first lease.
#[derive(Debug, Serialize, Deserialize)]
pub struct MonitorSpec {
    /// What to keep.
    pub instance_spec: InstanceSpec,
    /// How long to keep it without a lease.
    pub keep_warm: Duration,
    /// Whether the first lease is the only one while it lasts.
    pub is_taken: bool,
    /// A process with whose end the instance retires.
    pub owner: Option<u32>,
}

/// The end of an instance's log.
pub fn log_tail(log: &Path) -> Vec<u8> {
    let mut tail = Vec::new();
    let _ = File::open(log).and_then(|mut log| {
        log.seek(SeekFrom::Start(log.metadata()?.len().saturating_sub(LOG_TAIL)))?;
        log.take(LOG_TAIL).read_to_end(&mut tail)
    });
    tail
}

/// Removes a folder in which some folders have no permissions, and some empty ones are root's.
pub fn remove(folder: &Path) {
    if fs::remove_dir(folder).or_else(|_| fs::remove_dir_all(folder)).is_ok()
        || !folder.symlink_metadata().is_ok_and(|found| found.is_dir())
    {
        return;
    }
    let _ = fs::set_permissions(folder, fs::Permissions::from_mode(0o700));
    for path in fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()) {
        if fs::remove_file(&path).is_err() {
            remove(&path);
        }
    }
    let _ = fs::remove_dir(folder);
}
