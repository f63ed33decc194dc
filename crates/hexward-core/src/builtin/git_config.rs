//! Which git configuration makes git run a program.

use std::iter::Peekable;
use std::str::Chars;

/// Sections in which every key names a program, or more configuration.
const PROGRAM_SECTIONS: &[&str] = &[
    "browser",
    "credential",
    "filter",
    "guitool",
    "hook",
    "imap",
    "include",
    "includeif",
    "instaweb",
    "man",
    "protocol",
    "sendemail",
    "tar",
    "uploadpack",
];

/// Git and its extensions name such keys alike, so endings also cover keys that are yet to come.
const PROGRAM_ENDINGS: &[&str] = &[
    "askpass",
    "browser",
    "cmd",
    "command",
    "driver",
    "editor",
    "external",
    "filter",
    "fsmonitor",
    "gitproxy",
    "helper",
    "hook",
    "pager",
    "path",
    "program",
    "receivepack",
    "templatedir",
    "textconv",
    "tool",
    "uploadpack",
    "vcs",
    "viewer",
];

/// What an alias may stand for without a way to start something else.
const PLAIN_SUBCOMMANDS: &[&str] = &[
    "add", "branch", "checkout", "commit", "diff", "log", "reset", "restore", "show", "stash", "status",
    "switch",
];

/// One setting of a configuration file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Setting {
    /// `section.name` or `section.subsection.name`; section and name are in lower case.
    pub key: String,
    /// Its value; a key that stands alone is `true`.
    pub value: String,
}

/// Whether the setting makes git run a program. A value that is not known is taken at its worst.
pub(crate) fn runs_program(key: &str, value: Option<&str>) -> bool {
    let key = key.to_ascii_lowercase();
    let section = key.split('.').next().unwrap_or_default();
    let name = key.rsplit('.').next().unwrap_or_default();
    let Some(value) = value.map(str::trim) else {
        return ["!x", "ext::x", "/x"].iter().any(|worst| runs_program(&key, Some(worst)));
    };
    let is_switch = ["true", "false", "yes", "no", "on", "off", "0", "1"].contains(&value);
    match (section, name) {
        ("alias", _) => !is_plain_alias(value),
        ("submodule", "update") => value.starts_with('!'),
        ("submodule", "path") | ("core", "quotepath") | ("remote", "partialclonefilter") => false,
        ("core", "worktree") => !value.starts_with("../"),
        ("core", "fsmonitor") | ("pager", _) => !is_switch,
        (_, "url" | "pushurl" | "remote" | "pushremote" | "pushdefault") => value.starts_with("ext::"),
        ("url", _) => key.starts_with("url.ext::"),
        _ => {
            PROGRAM_SECTIONS.contains(&section) || PROGRAM_ENDINGS.iter().any(|ending| name.ends_with(ending))
        }
    }
}

fn is_plain_alias(value: &str) -> bool {
    value.split_whitespace().next().is_some_and(|first| PLAIN_SUBCOMMANDS.contains(&first))
        && !value.contains("--out")
}

/// Checks the new content of a configuration file. What the old content had may stay.
/// The error says what is refused, as in "it sets core.fsmonitor, which makes git run a program".
pub fn vet(new: &[u8], old: &[u8]) -> Result<(), String> {
    let settings = parse(new).ok_or("it is not a configuration that hexward can read")?;
    let before = parse(old).unwrap_or_default();
    let offends =
        |setting: &&Setting| runs_program(&setting.key, Some(&setting.value)) && !before.contains(setting);
    match settings.iter().find(offends) {
        Some(setting) => Err(format!("it sets {}, which makes git run a program", setting.key)),
        None => Ok(()),
    }
}

/// Reads a configuration file as git does. `None` if git would reject it.
pub fn parse(content: &[u8]) -> Option<Vec<Setting>> {
    let text = String::from_utf8_lossy(content).replace("\r\n", "\n");
    // Git's strings end at a NUL, so it would read another key than the one seen here.
    if text.contains('\0') {
        return None;
    }
    let mut input = text.strip_prefix('\u{feff}').unwrap_or(&text).chars().peekable();
    let (mut section, mut settings) = (String::new(), Vec::new());
    while let Some(&next) = input.peek() {
        match next {
            '#' | ';' => skip_line(&mut input),
            '[' => section = section_header(&mut input)?,
            _ if next.is_ascii_whitespace() => drop(input.next()),
            _ if next.is_ascii_alphabetic() => {
                let key = format!("{section}.{}", word(&mut input, &['-']));
                settings.push(Setting { key, value: value(&mut input)? });
            }
            _ => return None,
        }
    }
    Some(settings)
}

type Input<'a> = Peekable<Chars<'a>>;

fn skip_line(input: &mut Input<'_>) {
    input.find(|c| *c == '\n');
}

fn skip_blanks(input: &mut Input<'_>) {
    while input.next_if(|c| matches!(c, ' ' | '\t')).is_some() {}
}

fn word(input: &mut Input<'_>, also: &[char]) -> String {
    std::iter::from_fn(|| input.next_if(|c| c.is_ascii_alphanumeric() || also.contains(c)))
        .map(|c| c.to_ascii_lowercase())
        .collect()
}

fn section_header(input: &mut Input<'_>) -> Option<String> {
    input.next();
    let mut section = word(input, &['-', '.']);
    skip_blanks(input);
    if input.next_if_eq(&'"').is_some() {
        section.push('.');
        loop {
            match input.next()? {
                '"' => break,
                '\n' => return None,
                '\\' => section.push(input.next().filter(|c| *c != '\n')?),
                other => section.push(other),
            }
        }
    }
    (input.next()? == ']').then_some(section)
}

fn value(input: &mut Input<'_>) -> Option<String> {
    skip_blanks(input);
    match input.next() {
        None | Some('\n') => return Some("true".to_owned()),
        Some('=') => {}
        Some(_) => return None,
    }
    let (mut value, mut blanks, mut quoted) = (String::new(), String::new(), false);
    loop {
        let next = match input.next() {
            None | Some('\n') => return (!quoted).then_some(value),
            Some('#' | ';') if !quoted => {
                skip_line(input);
                return Some(value);
            }
            Some(blank @ (' ' | '\t' | '\r')) if !quoted => {
                blanks.extend((!value.is_empty()).then_some(blank));
                continue;
            }
            Some(next) => next,
        };
        value.push_str(&std::mem::take(&mut blanks));
        match next {
            '"' => quoted = !quoted,
            '\\' => match input.next() {
                None | Some('\n') => {}
                Some('n') => value.push('\n'),
                Some('t') => value.push('\t'),
                Some('b') => value.push('\u{8}'),
                Some(escaped @ ('\\' | '"')) => value.push(escaped),
                Some(_) => return None,
            },
            other => value.push(other),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_everyday_git_writes_is_harmless() {
        let config = b"[core]\n\tbare = false\n\tworktree = ../../../lib\n\tquotePath = off\n[remote \"o\"]\n\turl = ../none\n\
            \tfetch = +refs/heads/*:refs/remotes/o/*\n[branch \"main\"]\n\tremote = o\n[user]\n\tname = \"A B\" # me\n\
            [alias]\n\tst = status -sb\n[submodule \"lib\"]\n\tactive\n";
        assert_eq!(vet(config, b""), Ok(()));
    }

    #[test]
    fn programs_are_found_in_any_spelling() {
        for config in [
            "[core]\nfsmonitor = ./x",
            "[CORE] HooksPath=tools",
            "[core]\nx = 1 # \\\nsshCommand = y",
            "[alias]\nx = \"!\"sh",
            "[alias]\nx = -c core.pager=y log",
            "[diff \"a\\\"]\"]\ntextconv = x",
            "[filter.a]\nclean = x",
            "[includeIf \"gitdir:/\"]\npath = x",
            "[submodule \"a\"]\nupdate = \\\n!x",
            "[remote \"o\"]\nurl = ext::sh -c x",
            "[hook \"lint\"]\ncommand = x",
            "[core \"fsmonitor\0\"]\nx = y",
            "[core",
        ] {
            assert!(vet(config.as_bytes(), b"").is_err(), "{config}");
        }
    }

    #[test]
    fn what_a_person_set_may_stay_but_not_change() {
        let old = b"[core]\nhooksPath = .husky\n";
        assert!(vet(b"[core]\nhookspath = .husky\n[user]\nname = x\n", old).is_ok());
        assert!(vet(b"[core]\nhooksPath = mine\n", old).is_err());
    }

    #[test]
    fn an_unknown_value_is_taken_at_its_worst() {
        assert!(runs_program("alias.x", None) && runs_program("core.fsmonitor", None));
        assert!(!runs_program("user.name", None));
    }
}
