//! Which commands a tenant may still run when its disk is full.

use hexward_core::analysis::{Analysis, FileUse, Nature, Program, Step};
use hexward_core::path::Access;

/// Whether the command can only read, delete, and empty files that are there.
pub(super) fn only_frees(analysis: &Analysis) -> bool {
    let is_silent =
        analysis.steps.iter().all(|step| matches!(step.program.base_name(), None | Some(":" | "true")));
    analysis.unreadable.is_none() && analysis.steps.iter().all(|step| step_only_frees(step, is_silent))
}

fn step_only_frees(step: &Step, is_silent: bool) -> bool {
    let is_device = |file: &FileUse| file.named().is_some_and(|path| path.written().starts_with("/dev"));
    let is_there = |file: &FileUse| file.named().is_some_and(|path| path.real().is_file());
    let mut written = step
        .files
        .iter()
        .filter(|file| matches!(file.access, Access::Write | Access::MakeFolder) && !is_device(file));
    let is_harmless = match step.program.base_name() {
        // A redirect is a step of its own, and takes whatever the other steps print.
        None => step.program == Program::None && written.all(|file| is_silent && is_there(file)),
        Some(":" | "true" | "truncate") => written.all(is_there),
        Some("rm" | "rmdir" | "unlink" | "chmod") => written.all(|file| !file.redirect),
        // Its readers write the index, and would leave a lock behind if that failed.
        Some("git") => {
            step.args.first().is_some_and(|verb| verb.text == "clean") && written.all(|file| !file.redirect)
        }
        // `-delete` and `-exec` make it uncertain for allow rules. What it starts is a step of its own.
        Some("find") => return written.next().is_none(),
        Some(_) => step.nature == Nature::Reads && written.next().is_none(),
    };
    is_harmless && step.uncertain.is_none()
}
