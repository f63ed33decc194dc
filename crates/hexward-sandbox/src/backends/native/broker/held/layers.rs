//! Making layers, and filling them with what the command is to see.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use hexward_core::builtin::BuiltinDeny::GitHooks;
use hexward_core::path::Access;
use hexward_core::secret_files;
use hexward_protocol::init::mounts::{HeldContent, HeldMount};
use hexward_undo::held::{Lease, MOST_BYTES, Version};
use rustix::fs::{CWD, FileType, Mode, OFlags, ResolveFlags};

use super::super::Broker;
use super::Holding;
use crate::backends::native::layout::text;
use crate::plan::survey::Finding;
use crate::tree::{self, Place, open_plain};

/// File systems on which an overlay cannot keep its layer: overlay, NFS, FUSE, 9p and eCryptfs.
const UNFIT_FOR_LAYERS: [u32; 5] = [0x794c_7630, 0x6969, 0x6573_5546, 0x0102_1997, 0xf15f];

/// Each keeps a descriptor open.
const MOST_LAYERS: usize = 500;

pub(super) enum Layer {
    /// The private folder that has the file under its own name, or has not.
    File(OwnedFd, PathBuf),
    /// The root of the overlay.
    Folder(OwnedFd),
}

/// What a layer starts with at one path.
enum Seed {
    Absent,
    Folder,
    Link(PathBuf),
    File(Vec<u8>, u32),
}

impl Holding {
    /// The place in its layer. The sandbox's own tree will not do: the host can make a mount drop off.
    pub(super) fn place(&self, path: &Path) -> rustix::io::Result<Place> {
        let folder = match self.layer_over(path).ok_or(rustix::io::Errno::NOENT)? {
            (top, Layer::File(folder, _)) if top == path => rustix::io::fcntl_dupfd_cloexec(folder, 0)?,
            (_, Layer::File(..)) => return Err(rustix::io::Errno::NOTDIR),
            (top, Layer::Folder(root)) => {
                let above = path.parent().and_then(|above| above.strip_prefix(top).ok());
                let above = Path::new(".").join(above.ok_or(rustix::io::Errno::BUSY)?);
                open_plain(root.as_fd(), &above, OFlags::PATH | OFlags::DIRECTORY, ResolveFlags::BENEATH)?
            }
        };
        Place::in_folder(folder, path.into())
    }

    pub(super) fn lease(&mut self) -> io::Result<&mut Lease> {
        let lease = match self.lease.take() {
            Some(lease) => lease,
            None => {
                let lease = self.store.lease(None)?;
                let kind = rustix::fs::statfs(lease.view())?.f_type as u32;
                if UNFIT_FOR_LAYERS.contains(&kind) {
                    self.store.lease(Some(Path::new("/dev/shm")))?
                } else {
                    lease
                }
            }
        };
        Ok(self.lease.insert(lease))
    }

    fn new_folder(&mut self) -> io::Result<PathBuf> {
        self.layers_made += 1;
        let name = self.layers_made.to_string();
        let folder = self.lease()?.view().join(name);
        fs::create_dir(&folder).map(|()| folder)
    }

    /// What an earlier command has left at a path that this one has not changed yet.
    fn earlier_seed(&self, path: &Path) -> Option<io::Result<Seed>> {
        let is_changed = self.touched.get(path).is_some_and(|touched| touched.has_had_layer);
        Some(match &self.earlier.get(path).filter(|_| !is_changed)?.held {
            Version::Absent | Version::Special => Ok(Seed::Absent),
            Version::Folder => Ok(Seed::Folder),
            Version::Link(target) => Ok(Seed::Link(target.clone())),
            file => {
                self.store.content(file).map(|content| Seed::File(content, mode_for(file.is_executable())))
            }
        })
    }
}

impl Broker {
    /// Where the layer for a path is, or would be, mounted.
    pub(super) fn top_of_layer(&self, path: &Path) -> PathBuf {
        let granted = self.write_policy.policy.grant_over(path).map_or(path, |(top, _)| top);
        let above =
            path.ancestors().skip(1).take_while(|folder| *folder != granted && folder.starts_with(granted));
        let protected = || above.filter(|folder| self.is_wholly_protected(folder)).last();
        self.held.layer_over(path).map(|(top, _)| top).or_else(protected).unwrap_or(path).into()
    }

    /// Not so `.claude` or `.git`, which hold writable things too.
    pub(in super::super) fn is_wholly_protected(&self, folder: &Path) -> bool {
        self.write_policy.obstacle(folder, Access::Write).is_some_and(|obstacle| {
            obstacle.builtin == Some(GitHooks)
                || self.write_policy.obstacle(folder, Access::MakeFolder).is_some()
        })
    }

    /// What commands read in place of a file of the host's, and whether it is executable. `None` unless it is hidden.
    pub(super) fn stand_in(&self, path: &Path) -> Option<(&[u8], bool)> {
        self.write_policy.policy.barrier(path, Access::Read)?;
        Some(match self.held.committed.get(path) {
            Some(Finding::Committed { content, executable }) => (content, *executable),
            _ => (secret_files::stand_in(path), false),
        })
    }

    /// Nothing is mounted until the file's mount is brought up to date.
    pub(super) fn add_file_layer(&mut self, path: &Path) -> io::Result<()> {
        self.require_room_for_layer(path)?;
        let seed = self.held.earlier_seed(path).unwrap_or_else(|| self.hosts_seed(path))?;
        let folder = self.held.new_folder()?;
        let file = folder.join(path.file_name().unwrap_or_default());
        if !matches!(seed, Seed::Absent) {
            plant(&file, &seed)?;
        }
        let opened = open_plain(CWD, &folder, OFlags::PATH, ResolveFlags::empty())?;
        self.held.layers.insert(path.into(), Layer::File(opened, file));
        self.held.changed_files.push(path.into());
        Ok(())
    }

    /// Fills the layer of an overlay, which is then to be mounted.
    pub(super) fn prepare_overlay(&mut self, top: &Path) -> io::Result<HeldMount> {
        self.require_room_for_layer(top)?;
        if self.write_policy.policy.barrier(top, Access::Read).is_some() {
            return Err(io::Error::other("the folder would be hidden"));
        }
        self.held.lease()?.reserve(top, true)?;
        let hosts = Place::on_host(top.into())?;
        if hosts.kind() != Some(FileType::Directory) {
            return Err(io::Error::other("a folder would take the place of a file"));
        }
        let mut seeds = self.stand_ins_below(top)?;
        for path in self.held.earlier.keys().filter(|path| path.starts_with(top) && *path != top) {
            seeds.extend(self.held.earlier_seed(path).transpose()?.map(|seed| (path.clone(), seed)));
        }
        let folder = self.held.new_folder()?;
        let (layer, work) = (folder.join("layer"), folder.join("work"));
        fs::create_dir(&layer).and_then(|()| fs::create_dir(&work))?;
        fs::set_permissions(&layer, fs::Permissions::from_mode(tree::mode_of(&hosts).bits() | 0o700))?;
        // What is no folder has nothing below it. Above all, no link is followed.
        let mut last_leaf: Option<&Path> = None;
        for (path, seed) in &seeds {
            if last_leaf.is_none_or(|leaf| !path.starts_with(leaf)) {
                let target = layer.join(path.strip_prefix(top).map_err(io::Error::other)?);
                fs::create_dir_all(target.parent().unwrap_or(&layer)).and_then(|()| plant(&target, seed))?;
                last_leaf = (!matches!(seed, Seed::Folder)).then_some(path.as_path());
            }
        }
        self.held.seeded.extend(seeds.into_keys());
        Ok(HeldMount {
            path: text(top),
            content: HeldContent::Overlay { layer: text(layer), work: text(work) },
        })
    }

    fn require_room_for_layer(&self, top: &Path) -> io::Result<()> {
        let has_layer_within = self.held.layers.keys().any(|other| other.starts_with(top));
        if has_layer_within || self.write_policy.policy.has_grant_within(top) {
            return Err(io::Error::other("something else is mounted there"));
        } else if self.held.layers.len() >= MOST_LAYERS {
            return Err(io::Error::other(format!("changes are held in {MOST_LAYERS} places already")));
        }
        Ok(())
    }

    fn hosts_seed(&self, path: &Path) -> io::Result<Seed> {
        Ok(match (Version::on_host(path)?, self.stand_in(path)) {
            (Version::Absent, _) => Seed::Absent,
            (Version::Link(target), _) => Seed::Link(target),
            (Version::File { .. }, Some((content, is_executable))) => {
                Seed::File(content.into(), mode_for(is_executable))
            }
            (Version::File { .. }, None) => {
                let place = Place::on_host(path.into())?;
                Seed::File(read_whole(tree::open_regular(&place)?)?, tree::mode_of(&place).bits())
            }
            (Version::Folder, _) => return Err(io::Error::other("a file would take the place of a folder")),
            (Version::Special, _) => return Err(io::Error::other("it is not a regular file")),
        })
    }

    /// An overlay shows the host's folder without the covers in it, so their work falls to its layer.
    fn stand_ins_below(&self, top: &Path) -> io::Result<BTreeMap<PathBuf, Seed>> {
        let (mut seeds, mut pending) = (BTreeMap::new(), vec![top.to_owned()]);
        while let Some(folder) = pending.pop() {
            for (name, kind) in
                tree::entries(open_plain(CWD, &folder, OFlags::DIRECTORY, ResolveFlags::empty())?)?
            {
                let path = folder.join(name);
                match (kind, self.stand_in(&path)) {
                    (FileType::Directory, None) => pending.push(path),
                    (FileType::Symlink, _) | (FileType::RegularFile, None) => {}
                    (FileType::RegularFile, Some((content, is_executable))) => {
                        seeds.insert(path, Seed::File(content.into(), mode_for(is_executable)));
                    }
                    _ => drop(seeds.insert(path, Seed::Absent)),
                }
            }
        }
        Ok(seeds)
    }
}

pub(super) fn read_whole(file: File) -> io::Result<Vec<u8>> {
    let mut content = Vec::new();
    if file.metadata()?.len() > MOST_BYTES {
        return Err(io::Error::other(format!("it is larger than {} MB", MOST_BYTES >> 20)));
    }
    file.take(MOST_BYTES).read_to_end(&mut content).map(|_| content)
}

fn mode_for(is_executable: bool) -> u32 {
    if is_executable { 0o755 } else { 0o644 }
}

fn plant(path: &Path, seed: &Seed) -> io::Result<()> {
    match seed {
        // An overlay's mark for a deleted name.
        Seed::Absent => Ok(rustix::fs::mknodat(CWD, path, FileType::CharacterDevice, Mode::empty(), 0)?),
        Seed::Folder => fs::create_dir(path),
        Seed::Link(target) => std::os::unix::fs::symlink(target, path),
        Seed::File(content, mode) => {
            let mut file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
            file.write_all(content).and_then(|()| file.set_permissions(fs::Permissions::from_mode(*mode)))
        }
    }
}
