//! The OCI bundle that runsc starts.

use std::num::NonZeroU64;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use rustix::fs::Access;
use serde_json::{Value, json};

use crate::sandbox::guest::container::{AGENT_WORDS, Source, Stage};

/// The agent's, inside gVisor: to make every address local, see refusals, open doors at low ports, and take all
/// of these away from a command.
const CAPABILITIES: [&str; 4] = ["CAP_NET_ADMIN", "CAP_NET_RAW", "CAP_NET_BIND_SERVICE", "CAP_SETPCAP"];
/// gVisor's own memory is in the same control group as the command's.
const OWN_MEMORY_MB: u64 = 48;

/// Writes `config.json`. Returns the overlays that it expects, each as lower, upper and work folder and mount point.
pub(super) fn write(
    stage: &Stage,
    name: &str,
    memory_mb: Option<NonZeroU64>,
) -> io::Result<Vec<[PathBuf; 4]>> {
    let (mut mounts, mut layers) = (Vec::new(), Vec::new());
    for attachment in stage.attachments.iter().filter(|attachment| !is_closed_already(&attachment.target)) {
        let target = text(&attachment.target)?;
        let bind = |source: &Path, access| {
            let options = ["rbind", "nosuid", access];
            io::Result::Ok(
                json!({"destination": target, "type": "bind", "source": text(source)?, "options": options}),
            )
        };
        mounts.push(match &attachment.source {
            Source::Bind { path, writable } => bind(path, if *writable { "rw" } else { "ro" })?,
            Source::Memory => {
                json!({"destination": target, "type": "tmpfs", "source": "tmpfs", "options": ["mode=1777"]})
            }
            Source::Overlay { layer, work } => {
                let point = stage.folder.join(format!("layer-{}", layers.len()));
                fs::create_dir(&point)?;
                layers.push([attachment.target.clone(), layer.clone(), work.clone(), point.clone()]);
                bind(&point, "rw")?
            }
        });
    }
    mounts.push(
        json!({"destination": "/dev/shm", "type": "tmpfs", "source": "tmpfs", "options": ["mode=1777"]}),
    );
    ["/proc", "/dev", "/sys"].into_iter().try_for_each(|folder| stage.make(Path::new(folder), true))?;
    let namespaces = ["pid", "network", "ipc", "uts", "mount"].map(|kind| json!({"type": kind}));
    let bytes = memory_mb.map(|size| size.get().saturating_add(OWN_MEMORY_MB).min(1 << 40) << 20);
    let resources = bytes.map_or(Value::Null, |bytes| json!({"memory": {"limit": bytes, "swap": bytes}}));
    let config = json!({
        "ociVersion": "1.0.2",
        "root": {"path": text(&stage.root)?, "readonly": true},
        "hostname": rustix::system::uname().nodename().to_string_lossy(),
        "process": {
            // Rootless runsc shows the user as root, and so are the user's files.
            "user": {"uid": 0, "gid": 0},
            "args": AGENT_WORDS,
            "cwd": "/",
            "capabilities": {"bounding": CAPABILITIES, "effective": CAPABILITIES, "permitted": CAPABILITIES},
            "noNewPrivileges": true,
        },
        "mounts": mounts,
        "linux": {"namespaces": namespaces, "cgroupsPath": name, "resources": resources},
    });
    fs::write(stage.folder.join("config.json"), config.to_string()).map(|()| layers)
}

/// runsc opens each file that it mounts over. One that it cannot open needs no mount, if it stays that way.
fn is_closed_already(path: &Path) -> bool {
    let is_anothers =
        |found: fs::Metadata| found.is_file() && found.uid() != rustix::process::geteuid().as_raw();
    path.symlink_metadata().is_ok_and(is_anothers)
        && [Access::READ_OK, Access::WRITE_OK]
            .into_iter()
            .all(|access| rustix::fs::access(path, access).is_err())
}

fn text(path: &Path) -> io::Result<&str> {
    let fault = || {
        io::Error::other(format!("{} is not UTF-8; rename it, or choose another back end", path.display()))
    };
    path.to_str().ok_or_else(fault)
}
