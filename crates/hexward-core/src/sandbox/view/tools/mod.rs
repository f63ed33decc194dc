//! The user's development tools: their programs, caches and settings, without their credentials.
//!
//! Each is a row in `table.rs`. A mount costs time, so a command gets only what it may have a use for.

mod locate;
mod provide;
mod table;

use std::collections::BTreeSet;
use std::path::Path;

pub use self::provide::{Reader, Toolbox};
use self::table::TOOLS;
use crate::analysis::{Program, Step, Target};
use crate::sandbox::scrub::Format;

struct Tool {
    /// With this on `PATH`, the tool has its folders to write in even where it is not in use.
    program: &'static str,
    /// It is in use if the command names `program` or one of these, or if the project has one of `manifests`.
    also: &'static [&'static str],
    /// Names of files. One that begins with a dot matches as an extension too.
    manifests: &'static [&'static str],
    home: &'static str,
    places: &'static [Place],
}

/// What a tool has at a location.
#[derive(Clone, Copy)]
enum Place {
    /// Programs. They can be read, and are under a private layer while the tool is in use.
    Installed(&'static str),
    /// Downloads. They show through a private layer while the tool is in use.
    Cache(&'static str),
    /// A folder that the tool must be able to write. Nothing of the host's shows.
    Private(&'static str),
    /// A file, or a folder of files, shown without its credentials.
    Settings(&'static str, Format),
    /// A settings file, and the start of a line by which it learns the tool's `home`, unless it says so already.
    Told(&'static str, &'static str),
    /// Hidden at every one of the alternatives, even in a granted folder.
    Credentials(&'static str),
    /// The same for what lies in one of the tool's shown folders. Names may have wildcards.
    Logins(&'static str),
}

impl Place {
    fn location(self) -> &'static str {
        let (Self::Installed(location)
        | Self::Cache(location)
        | Self::Private(location)
        | Self::Settings(location, _)
        | Self::Told(location, _)
        | Self::Credentials(location)
        | Self::Logins(location)) = self;
        location
    }
}

impl Tool {
    fn is_in_use(&self, steps: &[Step], manifests: &BTreeSet<String>) -> bool {
        let named = steps.iter().filter_map(|step| step.program.base_name());
        // `python3.12` is `python`.
        let mut named = named.map(|name| name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.'));
        named.any(|name| !name.is_empty() && (name == self.program || self.also.contains(&name)))
            || manifests.iter().any(|name| self.has_manifest(name))
    }

    fn has_manifest(&self, name: &str) -> bool {
        self.manifests.iter().any(|known| name == *known || known.starts_with('.') && name.ends_with(known))
    }
}

/// Whether a file of this name says which tools a project uses.
pub fn is_manifest(name: &str) -> bool {
    TOOLS.iter().any(|tool| tool.has_manifest(name))
}

/// All names of manifests. Whoever remembers where there are some must forget it when these change.
pub fn manifests() -> impl Iterator<Item = &'static str> {
    TOOLS.iter().flat_map(|tool| tool.manifests).copied()
}

/// Whether the sandbox follows this variable to a tool's folder.
pub(in crate::sandbox) fn follows(variable: &str) -> bool {
    let locations = |tool: &'static Tool| tool.places.iter().map(|place| place.location()).chain([tool.home]);
    let mut alternatives = TOOLS.iter().flat_map(locations).flat_map(str::split_whitespace);
    alternatives
        .any(|one| locate::variable_in(one).is_some_and(|(name, _)| name.eq_ignore_ascii_case(variable)))
}

/// These start no program, read no settings and keep no cache.
#[rustfmt::skip]
const SELF_CONTAINED: &[&str] = &[
    ":", "[", "basename", "cat", "cd", "cmp", "cp", "cut", "date", "diff", "dirname", "echo", "false", "grep", "head", "ls",
    "mkdir", "mv", "nl", "printf", "pwd", "rm", "rmdir", "sleep", "tail", "test", "touch", "tr", "true", "uniq", "wc",
];

/// Whether a command has no use for any tool, since it only handles files in the worktree.
pub fn is_self_contained(steps: &[Step], worktree: &Path) -> bool {
    let is_near = |path: &Path| path.starts_with(worktree) || path == Path::new("/dev/null");
    let is_plain = |step: &Step| {
        matches!(&step.program, Program::Named(name) if SELF_CONTAINED.contains(&name.as_str()))
            && step.uncertain.is_none()
            && step
                .args
                .iter()
                .all(|arg| arg.known && !arg.text.starts_with(['/', '~']) && !arg.text.contains(".."))
            && step.files.iter().all(|file| {
                !matches!(file.target, Target::Hidden(_)) && file.roots().all(|root| is_near(root.real()))
            })
    };
    !steps.is_empty() && steps.iter().all(is_plain)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_location_is_written_in_the_tables_language() {
        for tool in TOOLS {
            for place in tool.places {
                for one in place.location().split(' ') {
                    let is_known = ["$", "@", "^", "~/", "/"].iter().any(|start| one.starts_with(start));
                    assert!(
                        is_known || (one == "." || one.starts_with("./")) && !tool.home.is_empty(),
                        "{one}"
                    );
                    let is_fixed = one.starts_with(['$', '~']);
                    assert!(is_fixed || !matches!(place, Place::Credentials(_) | Place::Logins(_)), "{one}");
                }
            }
        }
    }

    #[test]
    fn manifests_and_variables_are_known_by_name() {
        assert!(["go.mod", "App.csproj", ".pre-commit-config.yaml"].into_iter().all(is_manifest));
        assert!(!["ago.mod", "main.go", ""].into_iter().any(is_manifest));
        assert!(follows("GOCACHE") && follows("NPM_CONFIG_CACHE") && !follows("MAIL_CACHE_DIR"));
    }
}
