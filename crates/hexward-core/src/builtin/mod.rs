//! Layer 6: the denies that are constants of the program. No setting, mode, hook or call lifts one.

mod checkouts;
mod entry_points;
pub mod git_config;
pub(crate) mod git_keys;
mod git_setup;
mod names;
mod places;

pub(crate) use checkouts::Checkouts;
pub use names::GUARDED_IN_REPOSITORY;
pub use places::Protection;
use serde::{Deserialize, Serialize};

/// One of the built-in denies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum BuiltinDeny {
    /// Permission and sandbox settings: neither read nor changed.
    Settings,
    /// The rest of a `.claude` or `.hexward` folder, but for work products.
    AgentFolder,
    /// hexward's audit log, keys, pins and sockets: neither read nor changed.
    State,
    /// A host's credentials: neither read nor changed.
    HostCredentials,
    /// hexward's program and the hook programs in force.
    Programs,
    /// Other hosts' settings, and lists of MCP servers.
    HostSettings,
    /// What a shell runs when it starts.
    ShellStartup,
    /// The user's and the system's git configuration.
    GitUserConfig,
    /// A repository's configuration. Git may change it where the content is harmless.
    GitConfig,
    /// A repository's hooks. Git may add its samples.
    GitHooks,
    /// `.git` and `commondir`, which tell git where its configuration is.
    GitPointer,
    /// The commands by which a person manages hexward.
    OperatorCommand,
    /// Wiping `/`, the home folder or a disk.
    Wipe,
    /// A tenant's file tool that leaves the tenant's folders.
    TenantFence,
    /// A call that is too large, too deep or too incomplete to be judged.
    Unreadable,
    /// What a hook manager or an editor runs unasked. A program's change to it is held, and a call that names it
    /// is not denied: it asks, and a person's yes lets that call through.
    EntryPoint,
}

impl BuiltinDeny {
    /// Every built-in deny of level 0, which leaves out [`EntryPoint`](Self::EntryPoint).
    pub const ALL: &'static [Self] = &[
        Self::Settings,
        Self::AgentFolder,
        Self::State,
        Self::HostCredentials,
        Self::Programs,
        Self::HostSettings,
        Self::ShellStartup,
        Self::GitUserConfig,
        Self::GitConfig,
        Self::GitHooks,
        Self::GitPointer,
        Self::OperatorCommand,
        Self::Wipe,
        Self::TenantFence,
        Self::Unreadable,
    ];

    /// The name under which decisions cite it.
    pub fn rule(self) -> &'static str {
        self.text().0
    }

    /// What it guards, as in "permission and sandbox settings".
    pub fn subject(self) -> &'static str {
        self.text().1
    }

    /// What to do instead.
    pub fn remedy(self) -> &'static str {
        match self {
            Self::Settings => {
                "`hexward rules` lists the rules in force; only a person can open or change the file."
            }
            Self::State | Self::HostCredentials => "Go on without it, or ask a person to look.",
            Self::OperatorCommand | Self::Wipe => {
                "If this is meant, ask a person to run it in their own terminal."
            }
            Self::EntryPoint => {
                "Change it in a call that names it, such as an edit, so that a person is asked."
            }
            Self::TenantFence => "Stay inside the worktree.",
            Self::Unreadable => "Send a smaller or complete call.",
            _ => "Describe the change, and ask a person to make it.",
        }
    }

    /// Whether reading is refused as well as changing.
    pub fn is_sealed(self) -> bool {
        matches!(self, Self::Settings | Self::State | Self::HostCredentials)
    }

    /// Whether a program's change to what it guards is held for review, and not refused.
    pub fn is_held(self) -> bool {
        matches!(
            self,
            Self::Settings
                | Self::AgentFolder
                | Self::Programs
                | Self::HostSettings
                | Self::ShellStartup
                | Self::GitUserConfig
                | Self::GitConfig
                | Self::GitHooks
                | Self::EntryPoint
        )
    }

    fn text(self) -> (&'static str, &'static str) {
        match self {
            Self::Settings => ("built-in:settings", "permission and sandbox settings"),
            Self::AgentFolder => ("built-in:agent-folder", "an agent's own configuration"),
            Self::State => ("built-in:state", "hexward's audit log, keys and pins"),
            Self::HostCredentials => ("built-in:host-credentials", "the credentials of an agent's host"),
            Self::Programs => ("built-in:programs", "hexward's program and the hooks in force"),
            Self::HostSettings => ("built-in:host-settings", "hosts' settings and MCP server lists"),
            Self::ShellStartup => ("built-in:shell-startup", "shell start-up files"),
            Self::GitUserConfig => {
                ("built-in:git-user-config", "the user's and the system's git configuration")
            }
            Self::GitConfig => ("built-in:git-config", "git configuration, which can run programs"),
            Self::GitHooks => ("built-in:git-hooks", "git hooks"),
            Self::GitPointer => ("built-in:git-pointer", "the place of git's configuration and hooks"),
            Self::OperatorCommand => ("built-in:operator-command", "the commands that manage hexward"),
            Self::Wipe => ("built-in:wipe", "the root folder, the home folder and disks"),
            Self::TenantFence => ("built-in:tenant-fence", "what lies outside a tenant's folders"),
            Self::EntryPoint => ("built-in:entry-point", "what hook managers and editors run unasked"),
            Self::Unreadable => ("built-in:unreadable", "against calls that cannot be judged"),
        }
    }
}
