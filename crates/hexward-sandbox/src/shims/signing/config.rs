//! The user's git configuration for signing, less what a command could have written.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use hexward_env::Places;
use hexward_env::program::printed_by;
use hexward_protocol::shim::{DEFAULT_KEY, Format};
use hexward_shell::{CommandKind, Word};

pub(super) struct Config<'a> {
    places: &'a Places,
    settings: BTreeMap<String, String>,
}

pub(super) enum SshKey<'a> {
    File(PathBuf),
    /// Written out. An agent has its private half.
    Public(&'a str),
}

impl<'a> Config<'a> {
    pub(super) fn read(places: &'a Places) -> Result<Self, String> {
        let mut git = hexward_env::git::git(places.worktree(), places).map_err(|error| error.to_string())?;
        let listed = printed_by(git.args(["config", "--list", "--show-origin", "-z"]));
        let listed =
            listed.ok_or("the sandbox cannot read git's configuration; see what `git config --list` says")?;
        // A command can add only harmless keys to these, and none that is read here is one.
        let guarded =
            places.git_dirs().map(|(own, common)| [own.join("config.worktree"), common.join("config")]);
        let is_users = |origin: &str| {
            origin.strip_prefix("file:").map(|file| places.worktree().join(file)).is_none_or(|file| {
                guarded.iter().flatten().any(|own| *own == file)
                    || places.writable_folders().holder_of(&file).is_none()
            })
        };
        let (mut parts, mut settings) = (listed.split('\0'), BTreeMap::new());
        while let Some((origin, setting)) = parts.next().zip(parts.next()) {
            let Some((key, value)) = setting.split_once('\n') else { continue };
            let key = if key == "gpg.program" { Format::OpenPgp.key() } else { key };
            if (key.starts_with("gpg.") || key == "user.signingkey") && is_users(origin) {
                settings.insert(key.into(), value.into());
            }
        }
        Ok(Self { places, settings })
    }

    pub(super) fn program(&self, format: Format) -> PathBuf {
        self.expanded(self.settings.get(format.key()).map_or(format.program(), String::as_str))
    }

    /// The file that a key names, unless a command could put a link to another in its place.
    pub(super) fn path(&self, key: &str) -> Option<PathBuf> {
        let path = self.expanded(self.settings.get(key)?);
        (path.is_absolute() && self.places.writable_folders().holder_of(&path).is_none()).then_some(path)
    }

    pub(super) fn ssh_key(&self) -> Option<SshKey<'_>> {
        let value = self.settings.get("user.signingkey")?;
        match value.strip_prefix("key::") {
            Some(key) => Some(SshKey::Public(key)),
            None if value.starts_with("ssh-") => Some(SshKey::Public(value)),
            None => self.path("user.signingkey").map(SshKey::File),
        }
    }

    /// Whether git in the sandbox asks for the key that it would ask for outside.
    pub(super) fn is_users_key(&self, format: Format, asked: &str) -> bool {
        match (format, self.ssh_key()) {
            (Format::Ssh, Some(SshKey::File(path))) => {
                path == Path::new(asked) || path.canonicalize().is_ok_and(|real| real == Path::new(asked))
            }
            (Format::Ssh, Some(SshKey::Public(key))) => key.trim() == asked.trim(),
            (Format::Ssh, None) => asked.trim() == DEFAULT_KEY,
            // Without the setting, git names the committer, and gpg picks that person's key.
            _ => self.settings.get("user.signingkey").is_none_or(|key| key == asked),
        }
    }

    pub(super) fn default_key_command(&self) -> Option<Vec<String>> {
        let script = hexward_shell::parse(self.settings.get("gpg.ssh.defaultkeycommand")?).ok()?;
        match &script.statements.first()?.first.commands.first()?.kind {
            CommandKind::Simple { words, .. } => words.iter().map(Word::literal).collect(),
            _ => None,
        }
    }

    fn expanded(&self, path: &str) -> PathBuf {
        path.strip_prefix("~/").map_or_else(|| path.into(), |below| self.places.home().join(below))
    }
}
