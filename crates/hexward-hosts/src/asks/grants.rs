//! What a person's yes opens in the sandbox.

use hexward::Decision;
use hexward_core::analysis::Reach;
use hexward_core::text::printable;

/// A sentence to append to the question; nothing if the command needs no more than every command has.
pub(crate) fn of_a_yes(decision: &Decision) -> Option<String> {
    let needs = decision.needs();
    let reaches = needs.reaches.iter().filter_map(|reach| match reach {
        Reach::Host { host, port } => Some(format!("reaching {host}:{port}")),
        Reach::GitRemote(Some(name)) => Some(format!("using the git remote {name} as you")),
        Reach::GitRemote(None) => Some("using this project's git remote as you".into()),
        Reach::Forge => Some("using the service that hosts this repository as you".into()),
        Reach::Packages(manager) => Some(format!("reaching this project's {manager} hosts")),
        _ => None,
    });
    let paths = needs.paths.iter().map(|(path, access)| format!("{access} {}", path.display()));
    let grants: Vec<String> = reaches.chain(paths).collect();
    (!grants.is_empty()).then(|| {
        format!(" A yes also opens the sandbox, for this one command, to {}.", printable(&grants.join("; ")))
    })
}
