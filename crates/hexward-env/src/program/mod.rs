//! The one way to start a program on the host. Clippy forbids every other.
//!
//! A [`HostProgram`] is a file that no sandboxed command can have written, or one that a person named by its path.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, io};

use crate::{Places, WritableFolders};

/// hexward's programs, which are installed in one folder.
pub const OWN_PROGRAMS: [&str; 7] = [
    "hexward",
    "hexward-guest",
    "hexward-init",
    "hexward-kubernetes",
    "hexward-proxy",
    "hexward-serve",
    "hexward-wasm",
];

/// In a copy of [`OWN_PROGRAMS`], the link to the folder that they were copied from.
pub const ORIGIN_LINK: &str = "origin";

/// The features that an install from source needs for the program `hexward-FEATURE`.
const EXTRAS: [&str; 2] = ["kubernetes", "wasm"];

/// Searched after `PATH`, which may be unset or hold only the project's folders.
const SYSTEM_FOLDERS: [&str; 3] = ["/usr/local/bin", "/usr/bin", "/bin"];

/// Variables, other than `PATH`, that list where a program loads code from.
const CODE_PATHS: &[&str] = &[
    "CLASSPATH",
    "GEM_HOME",
    "GEM_PATH",
    "GIT_EXEC_PATH",
    "LD_AUDIT",
    "LD_LIBRARY_PATH",
    "LD_PRELOAD",
    "NODE_PATH",
    "PERL5LIB",
    "PYTHONHOME",
    "PYTHONPATH",
    "PYTHONUSERBASE",
    "RUBYLIB",
];

/// A program that may run outside the sandbox.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostProgram(PathBuf);

impl HostProgram {
    /// The program of that name on the user's `PATH`, or at that absolute path.
    pub fn find(name: impl AsRef<Path>, places: &Places) -> io::Result<Self> {
        Self::search(name.as_ref(), places.var("PATH"), places.writable_folders())
    }

    /// As [`find`](Self::find), for a process that has no [`Places`].
    pub fn search(name: &Path, path: Option<&OsStr>, writable: &WritableFolders) -> io::Result<Self> {
        let mut passed_over = None;
        for file in listed_folders(path).map(|folder| folder.join(name)).filter(|file| is_executable(file)) {
            match writable.holder_of(&file) {
                None => return Ok(Self(file)),
                Some(folder) => passed_over = passed_over.or(Some((file, folder))),
            }
        }
        let message = match passed_over {
            Some((file, folder)) => format!(
                "{} is not run outside the sandbox, because commands can write {}; install it elsewhere",
                file.display(),
                folder.display()
            ),
            None if name.is_absolute() => format!("there is no program {}", name.display()),
            None => format!("{} is not on PATH", name.display()),
        };
        Err(io::Error::new(io::ErrorKind::NotFound, message))
    }

    /// A hook, an MCP server or an approved command. A path is the person's own choice; a bare name is searched for.
    pub fn named_by_person(word: impl AsRef<OsStr>, cwd: &Path, places: &Places) -> io::Result<Self> {
        let word = word.as_ref();
        if word.as_encoded_bytes().contains(&b'/') {
            Ok(Self(cwd.join(word)))
        } else {
            Self::find(word, places)
        }
    }

    /// The program of this process, also after an upgrade has replaced its file.
    pub fn current() -> io::Result<Self> {
        if cfg!(target_os = "linux") {
            Ok(Self("/proc/self/exe".into()))
        } else {
            env::current_exe().map(Self)
        }
    }

    /// One of [`OWN_PROGRAMS`]: beside the program of this process, or else beside the `hexward` on `PATH`.
    pub fn own(name: &str, places: &Places) -> io::Result<Self> {
        let beside = |program: PathBuf| Some(program.with_file_name(name)).filter(|file| is_executable(file));
        let is_out_of_reach = |file: &PathBuf| places.writable_folders().holder_of(file).is_none();
        let installed =
            || beside(Self::find("hexward", places).ok()?.0.canonicalize().ok()?).filter(is_out_of_reach);
        let found = match Self::running_own() {
            // The built-in denies guard these, wherever they are. An upgrade may have moved them since the start.
            Some(running) => beside(running.clone()).or_else(|| (!running.exists()).then(installed)?),
            None => env::current_exe().ok().and_then(beside).filter(is_out_of_reach).or_else(installed),
        };
        found.map(Self).ok_or_else(|| {
            let message = format!("the program {name} is missing; {}", how_to_install(name));
            io::Error::new(io::ErrorKind::NotFound, message)
        })
    }

    /// The file of this process, if that is one of [`OWN_PROGRAMS`].
    pub fn running_own() -> Option<PathBuf> {
        running_file().ok().filter(|file| OWN_PROGRAMS.iter().any(|name| file.ends_with(name)))
    }

    /// Its file.
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// A command for it that starts in `/`, with no variables.
    #[expect(clippy::disallowed_methods, reason = "this is the one way")]
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.0);
        command.env_clear().current_dir("/");
        command
    }
}

/// The path that this process was started from, also after an upgrade has replaced or removed the file.
pub fn running_file() -> io::Result<PathBuf> {
    let file = env::current_exe()?;
    Ok(file.to_str().and_then(|text| text.strip_suffix(" (deleted)")).map(PathBuf::from).unwrap_or(file))
}

/// What a person does to get one of [`OWN_PROGRAMS`].
pub fn how_to_install(name: &str) -> String {
    match name.strip_prefix("hexward-").filter(|feature| EXTRAS.contains(feature)) {
        Some(feature) => format!(
            "add it with `cargo install --locked --path crates/hexward-cli --features {feature}` in hexward's source"
        ),
        None => "install hexward again, with all its programs in one folder on PATH".into(),
    }
}

/// The user's variables for a [`HostProgram`]. What that starts or loads in turn is no command's work either.
pub fn host_variables(places: &Places) -> BTreeMap<OsString, OsString> {
    let writable = places.writable_folders();
    let vetted = |listed: &mut dyn Iterator<Item = PathBuf>| {
        let mut kept = Vec::new();
        for path in listed.filter(|path| path.is_absolute()) {
            if !kept.contains(&path) && writable.holder_of(&path).is_none() {
                kept.push(path);
            }
        }
        env::join_paths(kept).ok().filter(|list| !list.is_empty())
    };
    let mut variables: BTreeMap<OsString, OsString> =
        places.vars().map(|(name, value)| (name.into(), value.into())).collect();
    for name in CODE_PATHS.iter().map(OsStr::new) {
        let kept = variables.remove(name).and_then(|list| vetted(&mut env::split_paths(&list)));
        variables.extend(kept.map(|list| (name.into(), list)));
    }
    // An empty one would mean the working folder.
    let path = vetted(&mut listed_folders(places.var("PATH"))).unwrap_or_else(|| "/dev/null".into());
    variables.insert("PATH".into(), path);
    variables
}

fn listed_folders(path: Option<&OsStr>) -> impl Iterator<Item = PathBuf> {
    let listed = path.into_iter().flat_map(env::split_paths).filter(|folder| folder.is_absolute());
    listed.chain(SYSTEM_FOLDERS.map(PathBuf::from))
}

fn is_executable(file: &Path) -> bool {
    file.metadata().is_ok_and(|found| found.is_file() && found.permissions().mode() & 0o111 != 0)
}

/// What a command prints, if it succeeds.
pub fn printed_by(command: &mut Command) -> Option<String> {
    let output = command.stdin(Stdio::null()).stderr(Stdio::null()).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned())
}
