//! The skills that a user has installed for all projects, which an agent may read.

use std::path::Path;

use super::ResolvedPath;
use crate::facts::{Entry, Facts};

/// Where the agents keep them, below the home folder.
pub(crate) const SKILL_FOLDERS: &[&str] = &[
    ".agents/skills",
    ".claude/skills",
    ".codex/skills",
    ".config/opencode/skills",
    ".copilot/skills",
    ".gemini/skills",
];

/// Whether a link in one of those folders leads to a skill, rather than to anything else of the user's.
pub(crate) fn is_skill(folder: &ResolvedPath, facts: &dyn Facts) -> bool {
    facts.entry(folder.join("SKILL.md", facts).real()) == Entry::File
}

/// Whether the path is written as one in the user's skills, and leads there.
pub(crate) fn is_in_skills(path: &ResolvedPath, home: &ResolvedPath, facts: &dyn Facts) -> bool {
    let in_home =
        [home.real(), home.written()].into_iter().find_map(|home| path.written().strip_prefix(home).ok());
    let found = in_home
        .and_then(|below| SKILL_FOLDERS.iter().find_map(|top| Some((top, below.strip_prefix(top).ok()?))));
    let Some((top, below)) = found else { return false };
    let all = home.join(top, facts);
    let linked = || all.join(below.iter().next().map_or(Path::new(""), Path::new), facts);
    path.real().starts_with(all.real())
        || (path.real().starts_with(linked().real()) && is_skill(&linked(), facts))
}
