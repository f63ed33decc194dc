//! Having the layers mounted in the running sandbox.

use std::ffi::OsStr;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use hexward_core::sandbox::git::ignore_line;
use hexward_protocol::init::Order;
use hexward_protocol::init::mounts::{Entry, HeldContent, HeldMount};
use hexward_undo::held::Version;
use rustix::fs::Stat;

use super::super::{Broker, Outcome, Stop};
use super::Namespace;
use super::layers::Layer;
use crate::backends::native::{covers, init, layout};
use crate::enforce::hiding::checkout_around;
use crate::plan::mounts::Content;
use crate::plan::tool_files::IGNORE_FILE;

/// Each overlay comes back as a descriptor, and a message takes only so many.
const MOST_AT_ONCE: usize = 64;

impl Broker {
    /// The first process has answered with the sandbox's mount namespace.
    pub(crate) fn learn_namespace(&mut self, namespace: Option<&OwnedFd>) {
        self.held.namespace = Namespace::Known(namespace.and_then(|namespace| namespace.try_clone().ok()));
    }

    /// Stops until layers can be mounted. Nothing may have been changed before this, since the call is repeated.
    pub(in super::super) fn require_namespace(&mut self) -> Outcome<()> {
        match self.held.namespace {
            Namespace::Known(_) => return Ok(()),
            Namespace::Unasked => self.channel.notify(&Order::SendMountNamespace, &[]),
            Namespace::Asked => {}
        }
        self.held.namespace = Namespace::Asked;
        Err(Stop::Later)
    }

    /// Before the command's first call, shows it what earlier commands have left.
    pub(in super::super) fn show_earlier(&mut self) -> Outcome<()> {
        if !self.held.is_due {
            return Ok(());
        }
        self.require_namespace()?;
        self.held.is_due = false;
        let earlier: Vec<(PathBuf, Version, Version)> = self
            .held
            .earlier
            .iter()
            .map(|(path, entry)| (path.clone(), entry.base.clone(), entry.held.clone()))
            .collect();
        let (mut overlays, mut last_top) = (Vec::new(), None::<PathBuf>);
        let mut failure = None;
        for (path, base, held) in earlier {
            if last_top.as_ref().is_some_and(|top| path.starts_with(top)) {
                continue;
            }
            let top = self.top_of_layer(&path);
            let is_spared = top == path && base == Version::Folder;
            self.held.spared.extend(is_spared.then(|| path.clone()));
            let prepared = match held {
                _ if is_spared && !self.is_wholly_protected(&path) => continue,
                _ if is_spared || top != path => self.prepare_overlay(&top).map(Some),
                Version::Folder => self.prepare_overlay(&top).map(Some),
                _ => self.add_file_layer(&path).map(|()| None),
            };
            match prepared {
                Ok(overlay) => overlays.extend(overlay),
                Err(cause) => failure = failure.or(Some(format!("{}: {cause}", top.display()))),
            }
            last_top = Some(top);
        }
        if let Some(why) = self.mount_with_files(overlays).err().map(|cause| cause.to_string()).or(failure) {
            self.reporter.insist(format!(
                "this command sees the host's files in place of held changes ({why}). Ask a person to run \
                 `hexward review`."
            ));
        }
        self.held.protected_start.take().map_or(Ok(()), |folder| self.prepare_to_enter(&folder))
    }

    pub(super) fn add_overlay(&mut self, top: &Path) -> io::Result<()> {
        let overlay = self.prepare_overlay(top)?;
        self.mount_with_files(vec![overlay])
    }

    /// To be called after each change, before its caller goes on.
    pub(in super::super) fn show_changed_files(&mut self) -> Outcome<()> {
        let Some(path) = self.held.changed_files.first().cloned() else { return Ok(()) };
        self.mount_with_files(Vec::new()).map_err(|cause| self.cannot_hold(&path, &cause))
    }

    fn mount_with_files(&mut self, mut mounts: Vec<HeldMount>) -> io::Result<()> {
        let (mut files, ignored) = (std::mem::take(&mut self.held.changed_files), self.held.ignored.clone());
        files.sort_unstable();
        files.dedup();
        for path in &files {
            mounts.extend(
                self.mount_for_file(path)?.map(|content| HeldMount { path: layout::text(path), content }),
            );
        }
        let mut list =
            if ignored == self.held.ignored { Vec::new() } else { self.ignore_list(ignored.iter()) };
        while !mounts.is_empty() || !list.is_empty() {
            let some = mounts.split_off(mounts.len().saturating_sub(MOST_AT_ONCE));
            let overlays = some.iter().filter(|mount| matches!(mount.content, HeldContent::Overlay { .. }));
            let tops: Vec<PathBuf> =
                overlays.map(|mount| OsStr::from_bytes(mount.path.as_bytes()).into()).collect();
            let Namespace::Known(Some(namespace)) = &self.held.namespace else {
                return Err(io::Error::other("the sandbox cannot be entered"));
            };
            let root = &self.write_policy.tree.root;
            let roots = init::cover(&self.held.init, namespace, root, std::mem::take(&mut list), some)
                .map_err(|fault| {
                    io::Error::other(format!("the kernel would not mount it: {}", fault.cause()))
                })?;
            self.held.layers.extend(tops.into_iter().zip(roots.into_iter().map(Layer::Folder)));
        }
        // An overlay marks a filled folder when it first looks into it. To `tar`, that would be a change.
        std::mem::take(&mut self.held.seeded).iter().for_each(|path| drop(self.held.place(path)));
        match files.iter().all(|path| self.shows_layer(path)) {
            true => Ok(()),
            false => Err(io::Error::other("the kernel does not show the change")),
        }
    }

    /// What must be mounted so that the sandbox shows a single file as its layer has it.
    fn mount_for_file(&mut self, path: &Path) -> io::Result<Option<HeldContent>> {
        let Some(Layer::File(_, file)) = self.held.layers.get(path) else { return Ok(None) };
        let content = HeldContent::File(layout::text(file));
        self.held.ignored.remove(path);
        if self.held.place(path)?.found.is_some() {
            if self.shows_layer(path) {
                return Ok(None);
            }
            return self.held.lease()?.reserve(path, false).map(|()| Some(content));
        } else if self.held.lease()?.give_up(path)? {
            self.held.layers.remove(path);
            return Ok(None);
        }
        self.held.ignored.insert(path.into());
        Ok((!self.shows_layer(path)).then_some(HeldContent::Absent))
    }

    fn shows_layer(&self, path: &Path) -> bool {
        let identity = |found: Option<Stat>| found.map(|found| (found.st_dev, found.st_ino));
        let shown = self.write_policy.tree.at(path.into()).ok().and_then(|place| place.found);
        self.held.place(path).ok().is_none_or(|place| identity(place.found) == identity(shown))
    }

    /// The steps that give git an ignore list with the files that are deleted now, in place of the `former` ones.
    fn ignore_list<'a>(&self, former: impl Iterator<Item = &'a PathBuf>) -> Vec<Entry> {
        let line = |path: &PathBuf| Some(ignore_line(path.strip_prefix(checkout_around(path)?).ok()?));
        let Some(mut lines) = covers::ignore_list(&self.write_policy.tree) else { return Vec::new() };
        for gone in former.filter_map(line) {
            lines.iter().rposition(|line| *line == gone).into_iter().for_each(|at| drop(lines.remove(at)));
        }
        lines.extend(self.held.ignored.iter().filter_map(line));
        layout::late_cover(
            Path::new(IGNORE_FILE),
            Content::Text { content: &lines.concat(), executable: false },
            true,
        )
    }
}
