//! An agent's `hexward undo`. The store is out of the sandbox's reach, so after a person's yes it runs outside.

use std::ffi::OsString;

use hexward_audit::Permit;
use hexward_core::permission::Approver;
use hexward_env::Places;
use hexward_env::program::HostProgram;

use crate::SandboxError;

/// The words to run in the command's place: hexward's own program, and no shell. `None` for any other call.
pub(super) fn arguments(permit: &Permit, places: &Places) -> Result<Option<Vec<OsString>>, SandboxError> {
    let Some(given) = permit.analysis().lone_undo().filter(|_| permit.approver() == Approver::Person) else {
        return Ok(None);
    };
    let program = HostProgram::own("hexward", places).map_err(SandboxError::at("find hexward"))?;
    let words = ["undo", "--yes"].into_iter().chain(given).map(OsString::from);
    Ok(Some([program.path().into()].into_iter().chain(words).collect()))
}
