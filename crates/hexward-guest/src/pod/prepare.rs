//! The container that runs before the others, and fills their volumes.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::path::Path;

use hexward_protocol::pod::{Mount, PROGRAM, VOLUME};

pub(crate) fn prepare(home: &Path, mounts: &OsStr) -> io::Result<()> {
    fs::copy("/proc/self/exe", PROGRAM)?;
    for mount in serde_json::from_slice::<Vec<Mount>>(mounts.as_encoded_bytes())? {
        let part = Path::new(VOLUME).join(mount.part.trim_start_matches('/'));
        fs::create_dir_all(part.parent().filter(|_| mount.is_file).unwrap_or(&part))?;
        if mount.path == "/etc/passwd" {
            fs::write(part, accounts(home))?;
        } else if mount.is_file {
            File::create(part)?;
        }
    }
    Ok(())
}

/// No image knows the pod's user, and ssh, Java and others fail for one without a name.
fn accounts(home: &Path) -> String {
    let (user, group) = (rustix::process::getuid().as_raw(), rustix::process::getgid().as_raw());
    let home = home.to_str().filter(|home| !home.contains([':', '\n'])).unwrap_or("/tmp");
    format!("root:x:0:0::/root:/bin/sh\nsandbox:x:{user}:{group}:sandbox:{home}:/bin/sh\n")
}
