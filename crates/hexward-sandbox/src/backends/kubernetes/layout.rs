//! Where a pod needs a mount. Its image is read-only, and its user can make no folder there.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use hexward_core::sandbox::{Exposure, FsPolicy, Origin};
use hexward_protocol::guest::OWN_FOLDER;
use hexward_protocol::pod::Mount;
use hexward_protocol::vm::scan::Stamp;
use hexward_protocol::vm::wire::Kind;

use crate::SandboxError;
use crate::backends::guest::mirror::is_copied;

/// The pod has its own of these, and of all that is in them.
const PODS_OWN: [&str; 7] =
    ["/dev", "/proc", "/sys", "/etc/group", "/etc/hosts", "/etc/resolv.conf", ACCOUNTS];
/// Gets a line for the pod's user.
const ACCOUNTS: &str = "/etc/passwd";
/// Images close it to every other user.
const ROOTS_HOME: &str = "/root";

pub(super) struct Layout {
    pub mounts: Vec<Mount>,
    /// The grants that the mirror is not to send.
    pub left_out: Vec<PathBuf>,
}

#[derive(Clone, Copy, PartialEq)]
enum Shape<'a> {
    Folder,
    File,
    Link(&'a Path),
}

impl Layout {
    /// The home folder is always one mount, so that the caches which commands get there need no other pod.
    pub fn of(policy: &FsPolicy, home: &Path) -> Result<Self, SandboxError> {
        let (mut wanted, mut left_out) = (BTreeMap::from([(Path::new(ACCOUNTS), Shape::File)]), Vec::new());
        for (path, grant) in policy.grants() {
            let shape = match &grant.exposure {
                _ if is_copied(grant) => match Stamp::at(path).map(|stamp| stamp.kind) {
                    Some(Kind::Folder) => Some(Shape::Folder),
                    Some(Kind::File) => Some(Shape::File),
                    _ => None,
                },
                Exposure::Private(_) => Some(Shape::Folder),
                Exposure::Text(_) | Exposure::Borrowed(_) => Some(Shape::File),
                Exposure::Link(target) if grant.origin != Origin::System => Some(Shape::Link(target)),
                _ => None,
            };
            // The image has its own toolchains.
            let is_foreign =
                grant.origin == Origin::Toolchain || PODS_OWN.iter().any(|own| path.starts_with(own));
            match shape.filter(|_| !is_foreign) {
                Some(shape) => drop(wanted.insert(path, shape)),
                None => left_out.push(path),
            }
        }
        if wanted.contains_key(Path::new("/")) {
            return Err(SandboxError::failed(
                "a pod cannot be given all of /; grant the folders that are needed",
            ));
        }
        let is_in_roots = wanted.keys().chain([&home]).any(|path| path.starts_with(ROOTS_HOME));
        let standing =
            [Path::new(OWN_FOLDER), home].into_iter().chain(is_in_roots.then_some(Path::new(ROOTS_HOME)));
        wanted.extend(standing.filter(|path| path.parent().is_some()).map(|path| (path, Shape::Folder)));

        let is_inner =
            |path: &Path| path.ancestors().skip(1).any(|top| wanted.get(top) == Some(&Shape::Folder));
        left_out.retain(|path| !is_inner(path));
        let mut mounts = Vec::new();
        for (&path, &shape) in wanted.iter().filter(|(path, _)| !is_inner(path)) {
            let part = if let Shape::Link(target) = shape { target } else { path };
            // In a link's place, the folder to which it leads is mounted once more.
            left_out.extend((part != path).then_some(path));
            if part == path || wanted.get(part) == Some(&Shape::Folder) {
                mounts.push(Mount { path: text(path)?, part: text(part)?, is_file: shape == Shape::File });
            }
        }
        Ok(Self { mounts, left_out: left_out.into_iter().map(Into::into).collect() })
    }
}

fn text(path: &Path) -> Result<String, SandboxError> {
    path.to_str().map(Into::into).ok_or_else(|| {
        SandboxError::failed(format_args!(
            "Kubernetes takes only UTF-8 as a mount's name; rename {}",
            path.display()
        ))
    })
}

#[cfg(test)]
mod tests {
    use hexward_env::Places;
    use hexward_testkit::Scratch;

    use super::*;

    #[test]
    fn only_the_outermost_grants_are_mounts_and_what_has_no_place_is_left_out() {
        let scratch = Scratch::new("");
        let places = Places::new(&scratch.work, scratch.env.clone()).unwrap();
        let mut policy = FsPolicy::new(crate::SandboxManager::for_tests(&places).fs_policy().walls().clone());
        let text = || Exposure::Text(Vec::new());
        for (path, exposure, origin) in [
            ("/tmp", Exposure::Private(None), Origin::Session),
            ("/var/tmp", Exposure::Link("/tmp".into()), Origin::Session),
            ("/etc/hosts", text(), Origin::Session),
            ("/opt/token", text(), Origin::Session),
            ("/opt/cargo/registry", Exposure::Private(None), Origin::Toolchain),
            ("/root/me/.gitconfig", text(), Origin::Toolchain),
            ("/run/hexward/git/ignore", text(), Origin::Session),
        ] {
            policy.grant(path, exposure, origin);
        }
        let layout = Layout::of(&policy, Path::new("/root/me")).unwrap();
        let mounts =
            layout.mounts.iter().map(|mount| (mount.path.as_str(), mount.part.as_str(), mount.is_file));
        let own = |path, is_file| (path, path, is_file);
        let folders = ["/root", "/run/hexward", "/tmp"].map(|path| own(path, false));
        let files = ["/etc/passwd", "/opt/token"].map(|path| own(path, true));
        assert_eq!(Vec::from_iter(mounts), [&files[..], &folders, &[("/var/tmp", "/tmp", false)]].concat());
        assert_eq!(layout.left_out, ["/etc/hosts", "/opt/cargo/registry", "/var/tmp"].map(PathBuf::from));
    }
}
