//! The OCI bundle that runsc starts.

use std::num::NonZeroU64;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::{fs, io};

use hexward_protocol::guest::mounts::{BindMount, TREES, Tree};
use rustix::fs::Access;
use serde_json::{Value, json};

use crate::backends::guest::container::{AGENT_WORDS, Attachment, Source, Stage};

/// The agent's, inside gVisor: to make every address local, see refusals, open listeners at low ports, and take all
/// of these away from a command.
const CAPABILITIES: [&str; 4] = ["CAP_NET_ADMIN", "CAP_NET_RAW", "CAP_NET_BIND_SERVICE", "CAP_SETPCAP"];
/// gVisor's own memory is in the same control group as the command's.
const OWN_MEMORY_MB: u64 = 48;

/// Writes `config.json`, and the trees that it expects to be mounted.
pub(super) fn write(stage: &Stage, name: &str, memory_mb: Option<NonZeroU64>) -> io::Result<()> {
    let (mut mounts, mut trees) = (Vec::new(), Vec::new());
    let mut root = stage.root.clone();
    let top = Attachment { target: "/".into(), source: Source::Bind { path: root.clone(), writable: false } };
    for (Attachment { target, source }, bind_mounts) in folded([&top].into_iter().chain(&stage.attachments)) {
        let destination = text(target)?;
        let (source, layer, access) = match source {
            Source::Bind { path, writable } => (path, None, if *writable { "rw" } else { "ro" }),
            Source::Overlay { layer, work } => (target, Some([layer.clone(), work.clone()]), "rw"),
            Source::Memory => {
                mounts.push(in_memory(destination));
                continue;
            }
        };
        let mut source = source.clone();
        if layer.is_some() || !bind_mounts.is_empty() {
            let point = stage.folder.join(format!("tree-{}", trees.len()));
            fs::create_dir(&point)?;
            trees.push(Tree {
                source: std::mem::replace(&mut source, point.clone()),
                point,
                layer,
                bind_mounts,
            });
        }
        if *target == top.target {
            root = source;
            continue;
        }
        let options = ["rbind", "nosuid", access];
        mounts.push(
            json!({"destination": destination, "type": "bind", "source": text(&source)?, "options": options}),
        );
    }
    fs::write(stage.folder.join(TREES), serde_json::to_vec(&trees)?)?;
    mounts.push(in_memory("/dev/shm"));
    ["/proc", "/dev", "/sys"].into_iter().try_for_each(|folder| stage.make(Path::new(folder), true))?;
    let namespaces = ["pid", "network", "ipc", "uts", "mount"].map(|kind| json!({"type": kind}));
    let bytes = memory_mb.map(|size| size.get().saturating_add(OWN_MEMORY_MB).min(1 << 40) << 20);
    let resources = bytes.map_or(Value::Null, |bytes| json!({"memory": {"limit": bytes, "swap": bytes}}));
    let config = json!({
        "ociVersion": "1.0.2",
        "root": {"path": text(&root)?, "readonly": true},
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
    fs::write(stage.folder.join("config.json"), config.to_string())
}

fn in_memory(destination: &str) -> Value {
    json!({"destination": destination, "type": "tmpfs", "source": "tmpfs", "options": ["mode=1777"]})
}

/// gVisor's own mounts, each with those that the host's kernel can lay into it. One of gVisor's costs as much as
/// fifty of the kernel's.
fn folded<'a>(attachments: impl Iterator<Item = &'a Attachment>) -> Vec<(&'a Attachment, Vec<BindMount>)> {
    let mut own: Vec<(&Attachment, Vec<BindMount>)> = Vec::new();
    for attachment in attachments.filter(|attachment| !is_closed_already(&attachment.target)) {
        let around = own.iter_mut().rfind(|(outer, _)| attachment.target.starts_with(&outer.target));
        match around.and_then(|(outer, bind_mounts)| Some((as_bind_mount(attachment, outer)?, bind_mounts))) {
            Some((bind_mount, bind_mounts)) => bind_mounts.push(bind_mount),
            None => own.push((attachment, Vec::new())),
        }
    }
    own
}

fn as_bind_mount(inner: &Attachment, outer: &Attachment) -> Option<BindMount> {
    let (Source::Bind { path, writable }, Source::Bind { writable: may_write, .. }) =
        (&inner.source, &outer.source)
    else {
        return None;
    };
    let below = inner.target.strip_prefix(&outer.target).ok()?;
    // Where a link such as `/etc/resolv.conf` leads, only gVisor knows.
    let has_link = inner.target.ancestors().take_while(|step| *step != outer.target).any(Path::is_symlink);
    let fits = (*may_write || !writable) && below.file_name().is_some() && !has_link;
    (fits && text(below).is_ok()).then(|| BindMount {
        below: below.into(),
        source: path.clone(),
        writable: *writable,
    })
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
