//! The copy of hexward's programs that hosts call.
//!
//! Package managers move and remove programs without a word to anyone, and a host that misses its hook blocks every
//! call. A copy in a folder of hexward's own stays where it is. It is also out of reach of a project's commands.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use hexward::Places;
use hexward_env::WritableFolders;
use hexward_env::program::{HostProgram, ORIGIN_LINK, OWN_PROGRAMS, printed_by};

use super::Scope;

/// Programs here are called where they are. An upgrade keeps their path, and AppArmor knows them by it.
pub(super) const MACHINE_FOLDERS: [&str; 2] = ["/usr/bin", "/usr/local/bin"];

const MANAGED_FOLDER: &str = "usr/local/lib/hexward/bin";
const MAIN: &str = "hexward";
/// Without these, a host's commands are refused.
const ESSENTIAL: [&str; 2] = ["hexward-init", "hexward-proxy"];

/// Whether hosts call the programs in this folder themselves: those of the machine, and those that someone is working on.
pub(super) fn is_called_in_place(folder: &Path) -> bool {
    MACHINE_FOLDERS.iter().any(|known| folder == Path::new(known)) || is_build(folder)
}

/// Whether this is a folder in which cargo builds. A command can put the same file in a virtualenv's `bin`.
pub(super) fn is_build(folder: &Path) -> bool {
    !folder.ends_with("bin") && folder.join(".cargo-lock").exists()
}

/// The folder of a copy, which need not exist.
pub(super) struct ProgramCopy(PathBuf);

impl ProgramCopy {
    pub fn of(scope: Scope, places: &Places) -> Self {
        Self(match scope {
            Scope::User => places.programs_dir(),
            Scope::Managed => places.system_root().join(MANAGED_FOLDER),
        })
    }

    /// The copy in this folder, whatever the variables say that an agent was started with. `None` if a command could
    /// have made the folder look like one, and so have chosen its origin.
    pub fn at(folder: PathBuf, places: &Places) -> Option<(Scope, Self)> {
        let scope = if folder.ends_with(MANAGED_FOLDER) { Scope::Managed } else { Scope::User };
        // A built-in deny guards the user's, wherever it lies.
        let is_users = Self::of(Scope::User, places).program() == folder.join(MAIN);
        (is_users || places.writable_folders().holder_of(&folder).is_none()).then_some((scope, Self(folder)))
    }

    /// Its `hexward`, by the path that a process started from there finds for itself.
    pub fn program(&self) -> PathBuf {
        self.0.canonicalize().as_ref().unwrap_or(&self.0).join(MAIN)
    }

    /// The folder that it was made from.
    pub fn origin(&self) -> Option<PathBuf> {
        self.0.join(ORIGIN_LINK).read_link().ok()
    }

    /// Whether `origin` holds other programs than it does. A copy keeps each file's time.
    pub fn differs_from(&self, origin: &Path) -> bool {
        let stamp = |file: PathBuf| {
            let found = file.metadata().ok()?;
            // Some file systems keep no fractions of a second.
            Some((found.len(), found.mtime()))
        };
        names().any(|name| stamp(origin.join(name)) != stamp(self.0.join(name)))
    }

    /// Takes over the programs in `origin`. Returns whether any changed. If that fails, the old ones go on working.
    pub fn update(&self, origin: &Path) -> io::Result<bool> {
        make_folder(&self.0)?;
        let folder = File::open(&self.0)?;
        folder.lock()?;
        let is_new = self.origin().as_deref() != Some(origin);
        if !is_new && !self.differs_from(origin) {
            return Ok(false);
        }
        // A package manager may be halfway through.
        let is_lost = |name: &&str| self.0.join(name).exists() && !origin.join(name).exists();
        if let Some(name) = ESSENTIAL.into_iter().find(is_lost) {
            return Err(io::Error::other(format!("{name} is not among them")));
        }
        let drafts = self.0.join(".drafts");
        let _ = fs::remove_dir_all(&drafts);
        let updated = draft(origin, &drafts).and_then(|()| self.commit(&drafts));
        let _ = fs::remove_dir_all(&drafts);
        updated.map(|()| true)
    }

    /// Live sessions may start a program at any moment, so each is replaced in one step. The link goes last: until
    /// then, the copy counts as outdated.
    fn commit(&self, drafts: &Path) -> io::Result<()> {
        for name in names().rev().chain([ORIGIN_LINK]) {
            let (draft, file) = (drafts.join(name), self.0.join(name));
            if draft.symlink_metadata().is_ok() {
                fs::rename(draft, file)?;
            } else if file.exists() {
                fs::remove_file(file)?;
            }
        }
        Ok(())
    }

    pub fn remove(&self) {
        for name in names().chain([ORIGIN_LINK]) {
            let _ = fs::remove_file(self.0.join(name));
        }
        for folder in self.0.ancestors().take(2) {
            let _ = fs::remove_dir(folder);
        }
    }
}

/// Whether a command can have written one of the programs in a folder. Each may be a link to anywhere.
pub(super) fn is_within_reach(folder: &Path, places: &Places) -> bool {
    names().any(|name| places.writable_folders().holder_of(&folder.join(name)).is_some())
}

/// No host starts the service.
fn names() -> impl DoubleEndedIterator<Item = &'static str> {
    OWN_PROGRAMS.into_iter().filter(|name| *name != "hexward-serve")
}

/// Every user runs a managed copy, whatever root's umask is.
fn make_folder(folder: &Path) -> io::Result<()> {
    let missing: Vec<&Path> = folder.ancestors().take_while(|folder| !folder.exists()).collect();
    fs::create_dir_all(folder)?;

    missing
        .into_iter()
        .take(2)
        .try_for_each(|folder| fs::set_permissions(folder, Permissions::from_mode(0o755)))
}

fn draft(origin: &Path, drafts: &Path) -> io::Result<()> {
    fs::create_dir(drafts)?;
    symlink(origin, drafts.join(ORIGIN_LINK))?;
    for name in names() {
        let mut source = match File::open(origin.join(name)) {
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            source => source?,
        };
        let (changed, mut file) = (source.metadata()?.modified()?, File::create(drafts.join(name))?);
        io::copy(&mut source, &mut file)?;
        file.set_permissions(Permissions::from_mode(0o755))?;
        file.set_modified(changed)?;
        // After a crash the file could be empty, and to a shell that is a hook which approves.
        file.sync_all()?;
    }
    // The origin may be half written, or this file system may run no programs.
    let program = HostProgram::search(&drafts.join(MAIN), None, &WritableFolders::default()).ok();
    let version = program.and_then(|program| printed_by(program.command().arg("--version")));
    match version.filter(|version| version.starts_with("hexward ")) {
        Some(_) => Ok(()),
        None => Err(io::Error::other("the copy does not start")),
    }
}
