//! Which `hexward` hosts are told to call, and how that keeps up with upgrades.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use hexward::Places;
use hexward_env::program::{ORIGIN_LINK, running_file};

use super::Scope;
use super::copy::{MACHINE_FOLDERS, ProgramCopy, is_build, is_called_in_place, is_within_reach};
use crate::error::Error;

/// The running program.
pub(crate) fn own_program() -> Result<String, Error> {
    as_text(running_file()?)
}

fn as_text(program: PathBuf) -> Result<String, Error> {
    program.into_os_string().into_string().map_err(|path| {
        Error::Input(format!("cannot name {} in a settings file: its path is not UTF-8", path.display()))
    })
}

fn own_folder() -> io::Result<PathBuf> {
    let mut folder = running_file()?;
    folder.pop();
    Ok(folder)
}

/// Whether a host that starts `link` starts hexward: this program, or one that a later install has put in its place.
pub(crate) fn leads_to_own_program(link: &Path, places: &Places) -> bool {
    let is_own = |program: PathBuf| {
        running_file().is_ok_and(|own| own == program)
            || Scope::ALL.iter().any(|scope| ProgramCopy::of(*scope, places).program() == program)
            || MACHINE_FOLDERS.iter().any(|folder| Path::new(folder).join("hexward") == program)
    };
    link.is_absolute() && link.canonicalize().is_ok_and(is_own)
}

/// The program for an install to name.
pub(crate) struct Provided {
    pub program: String,
    /// The copy, if it was made or changed.
    pub changed: Option<PathBuf>,
    /// What may go wrong for lack of a copy.
    pub note: Option<String>,
}

/// Brings the copy up to date, if hosts are to call one.
pub(crate) fn provide(scope: Scope, places: &Places) -> Result<Provided, Error> {
    let (folder, copy) = (own_folder()?, ProgramCopy::of(scope, places));
    let in_place = |note| Ok(Provided { program: own_program()?, changed: None, note });
    if is_called_in_place(&folder) || copy.program() == running_file()? {
        let is_open = |path: &Path| path.metadata().is_ok_and(|found| found.mode() & 0o001 != 0);
        return in_place((scope == Scope::Managed && !folder.ancestors().all(is_open)).then(|| {
            format!(
                "Other users cannot run the programs in {}, so their calls will be blocked.",
                folder.display()
            )
        }));
    }
    match copy.update(&folder) {
        Ok(has_changed) => {
            // As the client will see it, once a substitute root has become the real one.
            let program = as_text(ProgramCopy::of(scope, &places.with_system_root("/")).program())?;
            Ok(Provided { program, changed: has_changed.then(|| copy.program()), note: None })
        }
        Err(error) if places.writable_folders().holder_of(&folder).is_some() => {
            Err(Error::unwritable(copy.program(), error))
        }
        Err(error) => in_place(Some(format!(
            "hexward cannot keep a copy as {} ({error}), so install again whenever you move it.",
            copy.program().display()
        ))),
    }
}

/// Removes the copy. Call it once no host that can be seen from here calls it.
pub(crate) fn withdraw(scope: Scope, places: &Places) {
    // A receipt may stand for a host in a folder that another shell's variables name.
    if scope == Scope::Managed || !super::file::has_receipts(places) {
        ProgramCopy::of(scope, places).remove();
    }
}

/// Whether a host that calls `program` gets what an install from here would give it.
pub(crate) fn is_current(program: &Path, scope: Scope, places: &Places) -> bool {
    let (Ok(folder), copy) = (own_folder(), ProgramCopy::of(scope, places)) else { return true };
    let is_running = running_file().is_ok_and(|own| own == program);
    if program == copy.program() {
        is_running || (copy.origin().as_ref() == Some(&folder) && !copy.differs_from(&folder))
    } else {
        is_running && is_called_in_place(&folder)
    }
}

/// Whether the running program is installed, and so may take over from one that is gone. A build is not.
pub(crate) fn may_take_over() -> bool {
    own_folder().is_ok_and(|folder| !is_build(&folder) && !folder.join(ORIGIN_LINK).is_symlink())
}

/// Puts the running programs in the user's copy, if they have replaced those that it was made from.
pub(crate) fn take_over_copy(places: &Places) -> Option<String> {
    let (folder, copy) = (own_folder().ok()?, ProgramCopy::of(Scope::User, places));
    copy.origin().filter(|origin| *origin == folder || !origin.join("hexward").exists())?;
    match is_within_reach(&folder, places) {
        true => copy.differs_from(&folder).then(|| left_to_person(&folder)),
        false => renew(&copy, &folder),
    }
}

/// For a hook that runs from a copy: takes over an upgrade of its origin, or says why a person has to.
pub(crate) fn follow_origin(places: &Places) -> Option<String> {
    let (scope, copy) = ProgramCopy::at(own_folder().ok()?, places)?;
    let origin = copy.origin().filter(|origin| copy.differs_from(origin))?;
    let (shown, is_there) = (origin.display(), origin.join("hexward").exists());
    match scope {
        // Root's own folders look empty to other users.
        Scope::Managed => is_there.then(|| {
            format!("the programs in {shown} have changed. To have agents use them, run `sudo hexward install --managed`.")
        }),
        Scope::User if !is_there => Some(format!(
            "the programs in {shown} are gone, and a copy guards this session. If you have moved them, run \
             `hexward install`. To be rid of hexward, run `{} uninstall`.",
            copy.program().display()
        )),
        Scope::User if is_within_reach(&origin, places) => Some(left_to_person(&origin)),
        Scope::User => renew(&copy, &origin),
    }
}

fn left_to_person(origin: &Path) -> String {
    let shown = origin.display();
    format!(
        "the programs in {shown} have changed, and commands can write there. If you trust them, run \
         `{shown}/hexward install`. Until then, a copy of the old ones guards you."
    )
}

fn renew(copy: &ProgramCopy, origin: &Path) -> Option<String> {
    let shown = origin.display();
    match copy.update(origin) {
        Ok(has_changed) => has_changed.then(|| format!("agents now use the programs in {shown}.")),
        Err(error) => Some(format!(
            "agents go on with the old programs, because those in {shown} cannot be copied: {error}. Run \
             `hexward install` to try again."
        )),
    }
}
