//! What git may write of its own files, and what it is told of the user's.

use std::path::{Component, Path, PathBuf};

use super::scrub;
use crate::analysis::{Step, Target};
use crate::builtin::git_config::Setting;
use crate::glob::{Case, name_matches};

/// The files that the checkouts and merges among these steps are known to change.
pub fn checked_out(steps: &[Step]) -> impl Iterator<Item = &Path> {
    let uses = steps.iter().flat_map(|step| &step.files).filter(|file| file.by_checkout);
    let changed = uses
        .flat_map(|file| if let Target::Glob(_, changed) = &file.target { changed.as_slice() } else { &[] });
    changed.map(|path| path.real())
}

/// Whether git would never run a hook of this name.
pub fn is_sample_hook(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "sample")
}

/// The path that one of git's pointer files holds: a `.git` file, a `commondir`, or a linked worktree's `gitdir`.
pub fn pointer_text<'a>(file: &Path, content: &'a [u8]) -> Option<&'a str> {
    let text = str::from_utf8(content).ok()?.trim_end_matches(['\n', '\r']);
    let is_bare = file.ends_with("commondir") || file.ends_with("gitdir");
    let text = if is_bare { text } else { text.strip_prefix("gitdir: ")? };
    (!text.is_empty() && !text.contains(char::is_control)).then_some(text)
}

/// Where a `.git` file or a `commondir` at `file` leads, if it is written in the plain way that git writes it.
///
/// A `..` after a name is refused: the name could be a link, and the text would then mislead.
pub fn pointer_target(file: &Path, content: &[u8]) -> Option<PathBuf> {
    let text = pointer_text(file, content)?;
    let (mut target, mut has_descended) = (file.parent()?.to_path_buf(), false);
    for component in Path::new(text).components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir if has_descended => return None,
            Component::ParentDir => drop(target.pop()),
            name => {
                target.push(name);
                has_descended = true;
            }
        }
    }
    Some(target)
}

/// One setting of the user's git configuration as lines of a file, unless it may hold a credential.
pub fn harmless_lines(setting: &Setting) -> Option<String> {
    let (section, _, name) = setting.parts()?;
    let has_password = |text: &str| scrub::addresses(text) != text;
    let is_secret = section == "credential"
        || (section != "alias" && (scrub::names_secret(name) || name.ends_with("pass")))
        || has_password(&setting.key)
        || has_password(&setting.value);
    setting.lines().filter(|_| !is_secret)
}

/// The line of an ignore file that matches exactly this path of a repository.
pub fn ignore_line(relative: &Path) -> Vec<u8> {
    let mut line = vec![b'/'];
    for byte in relative.as_os_str().as_encoded_bytes() {
        match byte {
            b'\n' | b'\r' => line.push(b'?'),
            b'*' | b'?' | b'[' | b'\\' | b' ' => line.extend([b'\\', *byte]),
            _ => line.push(*byte),
        }
    }
    line.push(b'\n');
    line
}

/// Whether a `!` line of this ignore file may take back that a path below its folder is ignored.
pub fn may_include_again(ignore_file: &str, path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let patterns = ignore_file.lines().filter_map(|line| line.trim_end().strip_prefix('!'));
    patterns
        .filter_map(|pattern| pattern.rsplit('/').next())
        .any(|last| name_matches(last, &name, Case::Ignored))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::builtin::git_config::parse;

    #[test]
    fn pointers_are_read_only_in_their_plain_form() {
        let target = |file: &str, text: &str| pointer_target(Path::new(file), text.as_bytes());
        assert_eq!(
            target("/w/lib/.git", "gitdir: ../.git/modules/lib\n"),
            Some("/w/.git/modules/lib".into())
        );
        assert_eq!(target("/w/.git/worktrees/a/commondir", "../..\n"), Some("/w/.git".into()));
        assert_eq!(target("/w/a/.git", "gitdir: /w/.git/worktrees/a"), Some("/w/.git/worktrees/a".into()));
        assert_eq!(target("/w/a/.git", "gitdir: link/../../.git"), None);
        assert_eq!(target("/w/a/.git", "gitdir: mine\0/../.git"), None);
    }

    #[test]
    fn identity_survives_and_credentials_do_not() {
        let given = b"[user]\nname = \"A \\\"B\\\"\"\n[github]\ntoken = t\n[credential]\nhelper = store\n\
            [url \"https://t@host.test/\"]\ninsteadOf = x\n[http]\nextraHeader = t\n[diff \"a.b\"]\nbinary\n";
        let kept: String = parse(given).unwrap().iter().filter_map(harmless_lines).collect();
        assert_eq!(
            parse(kept.as_bytes()),
            parse(b"[user]\nname = A \\\"B\\\"\n[diff \"a.b\"]\nbinary = true")
        );
    }
}
