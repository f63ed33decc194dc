//! Finding what a name stands for, in a tree that holds only what the plan grants.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStringExt;
use std::path::{Component, Path, PathBuf};

use hexward_core::path::Access;
use hexward_core::sandbox::Exposure;
use hexward_protocol::wasm::Name;
use rustix::fs::FileType;
use rustix::io::Errno;

use super::temporary::Temporary;
use super::{Files, Outcome, Stop};
use crate::tree::Place;

/// The kernel gives up after as many links.
const MOST_LINKS: usize = 40;
pub(super) const DEVICES: [&str; 5] = ["full", "null", "random", "urandom", "zero"];
pub(super) const STREAMS: [&str; 3] = ["stdin", "stdout", "stderr"];

pub(super) struct Resolved {
    /// Absolute and without links, as the module sees it.
    pub(super) path: PathBuf,
    pub(super) node: Node,
}

pub(super) enum Node {
    /// A place of the host's, at which something may or may not be.
    Host(Place),
    /// A folder that only leads to granted things.
    Way,
    Text(Vec<u8>),
    Link(PathBuf),
    Device,
    Stream(u8),
    Absent,
}

impl Resolved {
    pub(super) fn kind(&self) -> Option<FileType> {
        match &self.node {
            Node::Host(place) => place.kind(),
            Node::Way => Some(FileType::Directory),
            Node::Text(_) => Some(FileType::RegularFile),
            Node::Link(_) => Some(FileType::Symlink),
            Node::Device | Node::Stream(_) => Some(FileType::CharacterDevice),
            Node::Absent => None,
        }
    }
}

impl Files {
    /// `access` is what the module means to do, and serves only to explain a refusal on the way.
    pub(super) fn find(&self, name: &Name, follow: bool, access: Access) -> Outcome<Resolved> {
        let path: &Path = name.path.as_ref();
        if path.as_os_str().is_empty() {
            return Err(Errno::NOENT.into());
        }
        let start = name.from.as_ref().map_or_else(|| self.start_of(path), AsRef::as_ref);
        let resolved = self.walk(&start.join(path), follow, access)?;
        let must_be_folder = name.wants_folder() || name.names_no_entry();
        match resolved.kind() {
            Some(kind) if must_be_folder && !kind.is_dir() => Err(Errno::NOTDIR.into()),
            None if name.names_no_entry() => Err(Errno::NOENT.into()),
            _ => Ok(resolved),
        }
    }

    /// WASI has no working folder, and its C library sends `/lib/a` and `lib/a` as the same text.
    ///
    /// A name that the working folder has is taken from there. So is a lone name that it does not have yet,
    /// unless that name at the top leads to something writable.
    fn start_of(&self, path: &Path) -> &Path {
        let (root, mut parts) = (Path::new("/"), path.components());
        let Some(Component::Normal(first)) = parts.next() else { return &self.cwd };
        let at_top = root.join(first);
        let leads_to_writable = || {
            let is_below = |granted: &Path| granted.starts_with(&at_top);
            self.policy().grants().any(|(granted, grant)| grant.exposure.is_writable() && is_below(granted))
        };
        let is_here = self.resolved_at(self.cwd.join(first)).is_ok_and(|resolved| resolved.kind().is_some());
        if is_here || (parts.next().is_none() && !leads_to_writable()) { &self.cwd } else { root }
    }

    fn walk(&self, path: &Path, follow: bool, access: Access) -> Outcome<Resolved> {
        let last_first = |path: &Path| path.iter().rev().map(OsStr::to_owned).collect::<Vec<OsString>>();
        let (mut folder, mut pending, mut links) = (PathBuf::from("/"), last_first(path), 0);
        while let Some(name) = pending.pop() {
            if name == ".." {
                folder.pop();
                continue;
            } else if name == "." {
                continue;
            }
            let here = folder.join(&name);
            let whole =
                |pending: &[OsString]| here.iter().chain(pending.iter().rev().map(|name| &**name)).collect();
            if !pending.is_empty() && self.is_on_the_way(&here) {
                folder = here;
                continue;
            }
            if self.is_hidden(&folder) && !self.policy().has_grant_within(&here) {
                return Err(self.explain(Errno::ACCESS, whole(&pending), access));
            }
            let resolved = self.resolved_at(here.clone())?;
            match resolved.kind() {
                Some(FileType::Symlink) if follow || !pending.is_empty() => {
                    links += 1;
                    if links > MOST_LINKS {
                        return Err(Errno::LOOP.into());
                    }
                    let target = self.target_of(&resolved)?;
                    // A path's parts leave out the ending that insists on a folder.
                    let text = target.as_os_str().as_encoded_bytes();
                    pending.extend((text.ends_with(b"/") || text.ends_with(b"/.")).then(|| ".".into()));
                    pending.extend(last_first(&target));
                }
                _ if pending.is_empty() => return Ok(resolved),
                Some(FileType::Directory) => folder = here,
                Some(_) => return Err(Errno::NOTDIR.into()),
                None if matches!(resolved.node, Node::Absent) => {
                    return Err(self.outside(whole(&pending), access));
                }
                None => return Err(Errno::NOENT.into()),
            }
        }
        self.resolved_at(folder)
    }

    /// Whether it is known to be a folder without a look at the host.
    fn is_on_the_way(&self, path: &Path) -> bool {
        match self.policy().grant_over(path) {
            Some((top, grant)) if top == path => grant.exposure.is_private(),
            Some((_, grant)) if grant.exposure.is_hosts() => false,
            _ => path.parent().is_none() || self.policy().has_grant_within(path),
        }
    }

    pub(super) fn is_hidden(&self, path: &Path) -> bool {
        self.policy().grant_over(path).is_some() && self.policy().judge(path, Access::Read).is_err()
    }

    /// What is at a path that has no link in it.
    pub(super) fn resolved_at(&self, path: PathBuf) -> Outcome<Resolved> {
        let on_host = |real: PathBuf| self.write_policy.tree.at(real).map(Node::Host);
        let is_way = || path.parent().is_none() || self.policy().has_grant_within(&path);
        let node = match self.policy().grant_over(&path) {
            // Whatever is granted: here `/proc/self` would be hexward.
            _ if path.starts_with("/proc") => Node::Absent,
            None if path.starts_with("/dev") => device_at(&path),
            None if is_way() => Node::Way,
            None => Node::Absent,
            Some((top, grant)) => {
                let below = |real: &Path| real.iter().chain(path.iter().skip(top.iter().count())).collect();
                match &grant.exposure {
                    Exposure::Link(target) if top == path => Node::Link(target.clone()),
                    Exposure::Text(content) if top == path => Node::Text(content.clone()),
                    Exposure::Link(_) | Exposure::Text(_) => Node::Absent,
                    Exposure::Private(_) if top != path && is_way() => Node::Way,
                    Exposure::Private(Some(real)) | Exposure::Borrowed(real) => on_host(below(real))?,
                    Exposure::Private(None) => on_host(below(self.temporary()?))?,
                    _ => on_host(path.clone())?,
                }
            }
        };
        Ok(Resolved { path, node })
    }

    fn temporary(&self) -> Outcome<&Path> {
        if self.temporary.get().is_none() {
            let made = Temporary::new(&self.places);
            let _ =
                self.temporary.set(made.map_err(|error| Errno::from_io_error(&error).unwrap_or(Errno::IO))?);
        }
        Ok(self.temporary.get().ok_or(Errno::IO)?.path())
    }

    pub(super) fn target_of(&self, link: &Resolved) -> Outcome<PathBuf> {
        match &link.node {
            Node::Link(target) => Ok(target.clone()),
            Node::Host(place) => {
                self.require_readable(&link.path)?;
                let target = rustix::fs::readlinkat(&place.folder, place.name(), Vec::new())?;
                Ok(OsString::from_vec(target.into_bytes()).into())
            }
            Node::Absent => Err(Errno::NOENT.into()),
            _ => Err(Errno::INVAL.into()),
        }
    }

    /// "No such file", with the reason if the host has it.
    pub(super) fn outside(&self, path: PathBuf, access: Access) -> Stop {
        let is_kernels = ["/dev", "/proc", "/sys"].iter().any(|folder| path.starts_with(folder));
        let is_on_host = match access {
            Access::Write => path.parent().is_some_and(Path::is_dir),
            Access::MakeFolder => !path.exists() && path.parent().is_some_and(Path::is_dir),
            _ => path.exists(),
        };
        if is_on_host && !is_kernels { self.explain(Errno::NOENT, path, access) } else { Errno::NOENT.into() }
    }

    fn explain(&self, error: Errno, path: PathBuf, access: Access) -> Stop {
        match self.policy().judge(&path, access) {
            // Programs look for many files in passing.
            Err(obstacle) if access != Access::List => {
                Stop::Refuse(error, Box::new((path, access, obstacle)))
            }
            _ => error.into(),
        }
    }
}

fn device_at(path: &Path) -> Node {
    let name = path.strip_prefix("/dev").ok().and_then(Path::to_str);
    match (0..).zip(STREAMS).find(|(_, stream)| Some(*stream) == name) {
        Some((number, _)) => Node::Stream(number),
        None if name == Some("") => Node::Way,
        None if DEVICES.iter().any(|device| Some(*device) == name) => Node::Device,
        None => Node::Absent,
    }
}
