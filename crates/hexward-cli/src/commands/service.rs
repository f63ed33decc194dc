//! `hexward serve` and `hexward tenant`, which the program `hexward-serve` carries out.

use std::env;
use std::os::unix::process::CommandExt;
use std::process::ExitCode;

use hexward_env::WritableFolders;
use hexward_env::program::HostProgram;

use crate::failure::Failure;

/// That program takes the place of this process, so signals and the exit status need no passing on.
pub fn exec() -> Result<ExitCode, Failure> {
    // Whoever trusts this program trusts its folder. Nothing else is searched, so no home folder is needed.
    let file = env::current_exe()?.with_file_name("hexward-serve");
    let program = HostProgram::search(&file, None, &WritableFolders::default()).map_err(|_| {
        let file = file.display();
        Failure::new(format!("{file} is missing; install hexward again, with all its programs in one folder"))
    })?;
    let error = program.command().args(env::args_os().skip(1)).envs(env::vars_os()).current_dir(".").exec();
    Err(Failure::new(format!(
        "{} cannot be started: {error}; install hexward again",
        program.path().display()
    )))
}
