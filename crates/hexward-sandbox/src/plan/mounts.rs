//! The plan and the survey as a list of mounts, in terms that any engine can carry out.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::path::Path;

use hexward_core::sandbox::{Exposure, FsPolicy, Origin};
use hexward_core::secret_files;

use super::survey::{Finding, Survey};

/// What stands at one path. A list has folders before what is in them, and no `/proc` or `/dev`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Mount<'a> {
    pub(crate) path: &'a Path,
    pub(crate) content: Content<'a>,
    pub(crate) backing: Backing,
    /// The innermost mount around it, or `/`.
    pub(crate) base: &'a Path,
    /// Why the grant at or above it was made. An engine with an image leaves out the system's.
    pub(crate) origin: &'a Origin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Content<'a> {
    /// The host's file or folder of the same path.
    Host {
        writable: bool,
    },
    /// A host's file, socket or folder of sockets, read-only, to which a command may connect.
    Borrowed(&'a Path),
    /// A writable folder of the sandbox's own, kept at this place of the host or else in memory.
    Private(Option<&'a Path>),
    /// The host's folder under this writable layer. An engine without overlays shows the layer alone.
    Layered(&'a Path),
    /// A read-only file.
    Text {
        content: &'a [u8],
        executable: bool,
    },
    Link(&'a Path),
    /// What is there already, mounted on itself: read-only, or only so that it cannot be renamed.
    Again {
        writable: bool,
    },
    /// What a hidden file reads as. It cannot be changed, and a read of it is reported.
    StandIn(&'a [u8]),
    /// An empty folder, or an empty file with no permission at all. Both are read-only.
    Hidden {
        is_folder: bool,
    },
    /// An empty folder for the mounts below it, to be made read-only when those are in place.
    Scaffold,
}

/// What a mount stands on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Backing {
    /// The new root or a scaffold: anything can be created in it.
    Own,
    /// A folder of the host's. The mount point exists, and must not be created if it has vanished.
    Host,
    /// A private folder, in which an earlier command may have left a link at that name.
    Private,
}

impl Mount<'_> {
    pub(crate) fn is_folder(&self) -> bool {
        match self.content {
            Content::Host { .. } | Content::Again { .. } => self.path.is_dir(),
            Content::Borrowed(source) => source.is_dir(),
            Content::Private(_) | Content::Layered(_) | Content::Scaffold => true,
            Content::Text { .. } | Content::StandIn(_) | Content::Link(_) => false,
            Content::Hidden { is_folder } => is_folder,
        }
    }
}

#[derive(Clone, Copy)]
enum Node<'a> {
    Granted(&'a Exposure),
    Found(&'a Finding),
    /// A folder above something protected. As a mount point it cannot be renamed.
    Pinned,
}

/// A broker vets git's own files and refuses renames; without one, mounts must do both.
pub(crate) fn list<'a>(policy: &'a FsPolicy, survey: &'a Survey, has_broker: bool) -> Vec<Mount<'a>> {
    let mut list = List { policy, mounts: Vec::new(), around: Vec::new() };
    let nodes = nodes(policy, survey, has_broker);
    for (path, node) in &nodes {
        while list.around.pop_if(|(mount, _)| !path.starts_with(mount)).is_some() {}
        let shows_something_below = || {
            let after = nodes.range::<Path, _>((Bound::Excluded(*path), Bound::Unbounded));
            let mut below = after.take_while(|(other, _)| other.starts_with(path));
            below.any(|(_, node)| matches!(node, Node::Granted(_) | Node::Found(Finding::Committed { .. })))
        };
        match node {
            Node::Granted(exposure) => list.add_grant(path, exposure),
            Node::Found(Finding::Script(content)) => {
                list.add(path, Content::Text { content, executable: true })
            }
            Node::Found(Finding::Committed { content, executable }) => {
                list.add(path, Content::Text { content, executable: *executable });
            }
            _ if list.innermost().1 != Backing::Host => {}
            Node::Pinned => list.add(path, Content::Again { writable: true }),
            Node::Found(Finding::ReadOnly | Finding::GitsOwn) => {
                list.add(path, Content::Again { writable: false })
            }
            // The system's secrets are closed, as they are to any other user.
            Node::Found(Finding::HiddenFile) if !is_systems(policy, path) => {
                list.add(path, Content::StandIn(secret_files::stand_in(path)))
            }
            Node::Found(Finding::HiddenFile | Finding::Socket) => {
                list.add(path, Content::Hidden { is_folder: false })
            }
            Node::Found(Finding::HiddenFolder) if shows_something_below() => {
                list.add(path, Content::Scaffold)
            }
            Node::Found(Finding::HiddenFolder) => list.add(path, Content::Hidden { is_folder: true }),
        }
    }
    list.mounts
}

fn is_systems(policy: &FsPolicy, path: &Path) -> bool {
    policy.grant_over(path).is_some_and(|(_, grant)| grant.origin == Origin::System)
}

struct List<'a> {
    policy: &'a FsPolicy,
    mounts: Vec<Mount<'a>>,
    /// The mounts around the path at hand, outermost first, with the ground that each gives.
    around: Vec<(&'a Path, Backing)>,
}

impl<'a> List<'a> {
    fn add_grant(&mut self, path: &'a Path, exposure: &'a Exposure) {
        // The way from a private folder to a mount must not be renamed.
        if let (private, Backing::Private) = self.innermost()
            && !matches!(exposure, Exposure::Layered(_))
            && let Some(top) = path.ancestors().skip(1).find(|folder| folder.parent() == Some(private))
        {
            self.add(top, Content::Scaffold);
        }
        let content = match exposure {
            Exposure::Link(_) if self.innermost().1 != Backing::Own => return,
            Exposure::Link(target) => Content::Link(target),
            Exposure::Text(content) => Content::Text { content, executable: false },
            Exposure::Read => Content::Host { writable: false },
            Exposure::Write | Exposure::WriteOnly(_) => Content::Host { writable: true },
            Exposure::Socket => Content::Borrowed(path),
            Exposure::Borrowed(source) => Content::Borrowed(source),
            Exposure::Private(kept) => Content::Private(kept.as_deref()),
            Exposure::Layered(layer) => Content::Layered(layer),
        };
        self.add(path, content);
    }

    fn add(&mut self, path: &'a Path, content: Content<'a>) {
        let (base, backing) = self.innermost();
        let origin = self.policy.grant_over(path).map_or(&Origin::Session, |(_, grant)| &grant.origin);
        self.mounts.push(Mount { path, content, backing, base, origin });
        let gives = match content {
            Content::Text { .. }
            | Content::StandIn(_)
            | Content::Again { .. }
            | Content::Hidden { is_folder: false } => return,
            Content::Scaffold | Content::Hidden { is_folder: true } => Backing::Own,
            Content::Private(_) => Backing::Private,
            // Whatever is granted below a link is granted below its target too.
            Content::Host { .. } | Content::Borrowed(_) | Content::Layered(_) | Content::Link(_) => {
                Backing::Host
            }
        };
        self.around.push((path, gives));
    }

    fn innermost(&self) -> (&'a Path, Backing) {
        self.around.last().copied().unwrap_or((Path::new("/"), Backing::Own))
    }
}

fn nodes<'a>(policy: &'a FsPolicy, survey: &'a Survey, has_broker: bool) -> BTreeMap<&'a Path, Node<'a>> {
    let mut nodes: BTreeMap<_, _> =
        policy.grants().map(|(path, grant)| (path, Node::Granted(&grant.exposure))).collect();
    for (path, finding) in &survey.findings {
        if has_broker && matches!(finding, Finding::GitsOwn) {
            continue;
        }
        match (nodes.get(path.as_path()), finding) {
            (Some(Node::Granted(exposure)), Finding::ReadOnly | Finding::GitsOwn) if exposure.is_hosts() => {
                nodes.insert(path, Node::Granted(&Exposure::Read));
            }
            (Some(Node::Granted(_)), _) => {}
            _ => drop(nodes.insert(path, Node::Found(finding))),
        }
        let allowed =
            policy.grant_over(path).filter(|(_, grant)| !has_broker && grant.exposure.writes_through());
        let above = path
            .ancestors()
            .skip(1)
            .take_while(|folder| allowed.is_some_and(|(top, _)| folder.starts_with(top)));
        // Nothing is renamed in a read-only folder, and an engine would mount a pin there writable.
        let is_read_only = |folder: &&Path| {
            let around =
                folder.ancestors().take_while(|outer| allowed.is_some_and(|(top, _)| outer.starts_with(top)));
            around.filter_map(|outer| survey.findings.get(outer)).any(|found| *found == Finding::ReadOnly)
        };
        // A hidden file would lie open in a folder that was moved among the dependencies. A socket may move.
        for folder in above.filter(|folder| !is_read_only(folder) && *finding != Finding::Socket) {
            nodes.entry(folder).or_insert(Node::Pinned);
        }
    }
    nodes
}
