//! Keeps a project from steering hexward through the variables that a host loads from the project's files.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::process::CommandExt;
use std::path::Path;

use hexward_core::text::printable;
use hexward_env::program::HostProgram;

use crate::error::Error;
use crate::process::Variables;

/// Variables that say where the user's settings and hexward's state are. A `*` stands for any text.
const LOCATING: &[&str] = &["HOME", "XDG_*", "CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME"];

/// Variables that say what is protected, where records and credentials are sent, and what code the programs that
/// hexward starts will load.
const DIRECTING: &[&str] = &[
    "HEXWARD_*",
    "ZDOTDIR",
    "GIT_ASKPASS",
    "GIT_COMMON_DIR",
    "GIT_CONFIG*",
    "GIT_DIR",
    "GIT_EXEC_PATH",
    "GIT_SSH*",
    "GIT_WORK_TREE",
    "GH_CONFIG_DIR",
    "GH_HOST",
    "SSH_ASKPASS",
    "SSH_AUTH_SOCK",
    "VAULT_*",
    "DOCKER_CONFIG",
    "DOCKER_CONTEXT",
    "DOCKER_HOST",
    "KUBECONFIG",
    "SSL_CERT_*",
    "ALL_PROXY",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
    "BASH_ENV",
    "BASH_FUNC_*",
    "BASHOPTS",
    "SHELLOPTS",
    "DYLD_*",
    "GCONV_PATH",
    "LD_AUDIT",
    "LD_PRELOAD",
];

/// Variables with the values that they should have, or `None` where they should be unset.
pub(crate) type Corrections = BTreeMap<String, Option<OsString>>;

pub(crate) fn steers_hexward(name: &str) -> bool {
    is_among(LOCATING, name) || is_among(DIRECTING, name)
}

fn is_among(patterns: &[&str], name: &str) -> bool {
    patterns.iter().any(|pattern| match pattern.strip_suffix('*') {
        Some(start) => name.starts_with(start),
        None => name.eq_ignore_ascii_case(pattern),
    })
}

/// The steering variables that differ from the user's `own` and that the project may have changed. If the user's own
/// cannot be known, a locating one is an error, since to unset it might hide the user's rules just as well.
pub(crate) fn corrections(
    own: Option<&Variables>,
    is_the_projects: impl Fn(&str) -> bool,
) -> Result<Corrections, Error> {
    let live = env::vars_os().map(|(name, _)| name);
    let names = live.chain(own.into_iter().flat_map(|own| own.keys().cloned()));
    let mut corrections = Corrections::new();
    for name in names.filter_map(|name| name.into_string().ok()).filter(|name| steers_hexward(name)) {
        let value = own.and_then(|own| own.get(OsStr::new(&name))).cloned();
        if is_current(&name, value.as_deref()) || !is_the_projects(&name) {
            continue;
        }
        if own.is_none() && is_among(LOCATING, &name) {
            return Err(Error::input(format_args!(
                "this project's files set {}, which would steer hexward; take it out of them and restart the agent",
                printable(&name)
            )));
        }
        corrections.insert(name, value);
    }
    Ok(corrections)
}

/// Whether this process has that value. An empty variable counts as unset.
pub(crate) fn is_current(name: &str, value: Option<&OsStr>) -> bool {
    env::var_os(name).unwrap_or_default() == value.unwrap_or_default()
}

/// Starts this program afresh, so that its libraries and children see the corrected environment too. Returns only if
/// there is nothing to correct, or with an error.
pub(crate) fn restart_with(corrections: Corrections) -> Result<(), Error> {
    if corrections.is_empty() {
        return Ok(());
    }
    let mut arguments = env::args_os();
    let mut command = HostProgram::current()?.command();
    command.arg0(arguments.next().unwrap_or_default()).args(arguments).current_dir(".").envs(env::vars_os());
    for (name, value) in corrections {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    Err(command.exec().into())
}

/// What to tell the user about the variables that a project sets in `file`, if hexward ignores any.
pub(crate) fn notice(file: &Path, names: impl IntoIterator<Item = String>) -> Option<String> {
    let names: Vec<String> = names.into_iter().filter(|name| steers_hexward(name)).collect();
    let text = format!(
        "{} sets {}, which hexward does not take from a project. If that is meant, set it before you start the agent.",
        file.display(),
        names.join(", ")
    );
    (!names.is_empty()).then(|| printable(&text).into_owned())
}
