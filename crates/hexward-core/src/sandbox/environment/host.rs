//! Variables that belong to the host: they lead out of the sandbox, or describe what it does not have.

use super::secrets::{is_on_or_off, words};
use crate::glob::{Case, name_matches};
use crate::sandbox::view::tools;

/// Agents, displays, daemons and the programs that call them.
#[rustfmt::skip]
const WAYS_OUT: &[&str] = &[
    "SSH_AGENT_*", "GPG_AGENT_INFO", "GNOME_KEYRING_*", "KRB5CCNAME", "*ASKPASS*", "GIT_SSH", "GIT_SSH_COMMAND",
    "GIT_PROXY_COMMAND", "DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY", "ICEAUTHORITY", "DBUS_*", "PULSE_SERVER",
    "PIPEWIRE_REMOTE", "BROWSER", "DOCKER_HOST", "DOCKER_CONTEXT", "CONTAINER_HOST", "BUILDKIT_HOST",
    "CONTAINERD_ADDRESS", "KUBECONFIG", "KUBERNETES_SERVICE_*", "KUBERNETES_PORT*", "AWS_CONTAINER_*", "WSL_INTEROP",
    "*_LISTEN_ON", "NVIM", "NVIM_LISTEN_ADDRESS",
];

/// These make a shell or the loader run something other than the command that was judged.
#[rustfmt::skip]
const STEERING: &[&str] = &[
    "BASH_ENV", "BASHOPTS", "SHELLOPTS", "CDPATH", "GLOBIGNORE", "IFS", "PS4", "LD_PRELOAD", "LD_AUDIT", "GIT_CONFIG",
    "GIT_CONFIG_*",
];

/// The host's login session, terminal and folders. The sandbox has its own, and tools find them without these.
#[rustfmt::skip]
const BOOKKEEPING: &[&str] = &[
    "_", "HOME", "PWD", "OLDPWD", "SHLVL", "TMP", "TEMP", "TMPDIR", "TEMPDIR", "MAIL", "PS1", "PROMPT_COMMAND", "BASH_FUNC_*",
    "XDG_*", "SESSION_MANAGER", "SSH_CLIENT", "SSH_CONNECTION", "SSH_TTY", "GPG_TTY", "TMUX", "TMUX_*", "STY", "ZELLIJ*",
    "*_SESSION_ID", "WT_SESSION", "VSCODE_*", "LISTEN_FDS", "LISTEN_PID", "LISTEN_FDNAMES", "JOURNAL_STREAM",
    "NODE_CHANNEL_*", "HEXWARD_*", "CLAUDE_*", "PYTHONPYCACHEPREFIX",
    // Whole settings, with the keys of the models in them.
    "OPENCODE_*_CONTENT",
];

/// `name` is in upper case, here and below.
pub(super) fn leads_outside(name: &str, value: &str) -> bool {
    let last = words(name).last().unwrap_or_default();
    let names_channel = matches!(last, "PROXY" | "NOPROXY" | "SOCKET" | "IPC") || last.ends_with("SOCK");
    let is_socket = value.starts_with("unix:") || value.ends_with(".sock") || value.ends_with(".socket");
    names_channel && !is_on_or_off(value) || is_socket || is_among(WAYS_OUT, name)
}

pub(super) fn steers(name: &str) -> bool {
    is_among(STEERING, name)
}

/// The place of an unknown cache is among these: without it the tool uses its usual one, which can be written.
pub(super) fn is_bookkeeping(name: &str, value: &str) -> bool {
    let names_cache = ["CACHE", "CACHE_DIR", "CACHE_FOLDER", "CACHE_PATH", "CACHE_HOME"]
        .iter()
        .any(|end| name.ends_with(end));
    is_among(BOOKKEEPING, name) || names_cache && value.starts_with(['/', '~']) && !tools::follows(name)
}

fn is_among(patterns: &[&str], name: &str) -> bool {
    patterns.iter().any(|pattern| match pattern.contains('*') {
        true => name_matches(pattern, name, Case::Exact),
        false => *pattern == name,
    })
}
