//! Finding bwrap, and what this version of it can do.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::Stdio;

use hexward_env::files;
use hexward_env::program::HostProgram;
use hexward_settings::keys::bubblewrap::PROGRAM;

use crate::SandboxError;
use crate::host_env::HostEnv;

/// The one to which a distribution's security policy applies, and so the first choice.
const SYSTEMS: &str = "/usr/bin/bwrap";

pub(super) struct Program {
    pub(super) path: PathBuf,
    help: String,
}

impl Program {
    pub(super) fn find(host_env: HostEnv) -> Result<Self, SandboxError> {
        let installed = || {
            host_env.program(SYSTEMS).or_else(|| host_env.program("bwrap")).map(|found| found.path().into())
        };
        let path = host_env.path_setting(PROGRAM)?.or_else(installed).unwrap_or_else(|| SYSTEMS.into());
        let missing = |cause| {
            SandboxError::failed(format_args!(
                "the back end `bubblewrap` cannot run {} ({cause}). Install the package bubblewrap, or name the \
                 program in {PROGRAM}.",
                path.display()
            ))
        };
        let program = HostProgram::find(&path, host_env.places()).map_err(missing)?;
        // Distributions add options to old versions, so the help is asked, once for each file.
        let file = path.metadata().map_err(missing)?;
        let stamp = format!("hexward bwrap 1 {} {} {}\n", file.ino(), file.ctime(), file.ctime_nsec());
        let memory = host_env.places().state_dir().join("sandbox/bwrap-help");
        if let Some(help) = files::read_text(&memory).filter(|help| help.starts_with(&stamp)) {
            return Ok(Self { path, help });
        }
        let asked = program.command().arg("--help").stdin(Stdio::null()).output().map_err(missing)?;
        let help = stamp + &String::from_utf8_lossy(&asked.stdout);
        if asked.status.success() {
            // Without it the next start is slower, and no less right.
            let _ = files::replace(&memory, help.as_bytes());
        }
        Ok(Self { path, help })
    }

    pub(super) fn offers(&self, option: &str) -> bool {
        self.help.contains(&format!(" {option} "))
    }
}
