//! Reading git's configuration, and vetting a change to it.

use std::iter::Peekable;
use std::str::Chars;

use super::git_keys::{is_harmless, split};

/// One setting of a configuration file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Setting {
    /// `section.name` or `section.subsection.name`; section and name are in lower case.
    pub key: String,
    /// Its value; a key that stands alone is `true`.
    pub value: String,
}

impl Setting {
    /// The key's section, subsection and name.
    pub fn parts(&self) -> Option<(&str, Option<&str>, &str)> {
        let (section, rest) = self.key.split_once('.')?;
        Some(
            rest.rsplit_once('.')
                .map_or((section, None, rest), |(middle, name)| (section, Some(middle), name)),
        )
    }

    /// As lines of a file, with a header of their own.
    pub fn lines(&self) -> Option<String> {
        let (section, subsection, name) = self.parts()?;
        let quoted = |text: &str| text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
        let subsection = subsection.map(|text| format!(" \"{}\"", quoted(text))).unwrap_or_default();
        Some(format!("[{section}{subsection}]\n\t{name} = \"{}\"\n", quoted(&self.value)))
    }
}

/// Checks the new content of a configuration file. What the old content had may stay.
/// The error says what is refused, as in "it sets core.fsmonitor, which is not known to be harmless".
///
/// Where a submodule's relative `core.worktree` leads depends on the file's place, which the caller must judge.
pub fn vet(new: &[u8], old: &[u8]) -> Result<(), String> {
    let settings = parse(new).ok_or("it is not a configuration that hexward can read")?;
    let before = parse(old).unwrap_or_default();
    let may_stand = |setting: &Setting| {
        is_harmless(&setting.key, Some(&setting.value))
            || (setting.key == "core.worktree"
                && setting.value.starts_with("../")
                && !setting.value.contains('\n'))
            || before.iter().any(|earlier| earlier == setting || is_renamed(earlier, setting))
    };
    match settings.iter().find(|setting| !may_stand(setting)) {
        Some(setting) => Err(format!("it sets {}, which is not known to be harmless", setting.key)),
        None => Ok(()),
    }
}

/// Renaming a branch or a remote carries along whatever other tools have noted about it.
fn is_renamed(earlier: &Setting, now: &Setting) -> bool {
    match (split(&earlier.key), split(&now.key)) {
        (
            Some((section @ ("branch" | "remote"), Some(_), name)),
            Some((same_section, Some(_), same_name)),
        ) => (section, name, &earlier.value) == (same_section, same_name, &now.value),
        _ => false,
    }
}

/// Makes in `onto` the change that led from `before` to `after`. A key that `onto` has changed too stays as it is there.
pub fn carry_over(before: &[u8], after: &[u8], onto: &[u8]) -> Option<Vec<u8>> {
    let (old, new, own) = (parse(before)?, parse(after)?, parse(onto)?);
    let values = |settings: &[Setting], key: &str| -> Vec<String> {
        settings.iter().filter(|setting| setting.key == key).map(|setting| setting.value.clone()).collect()
    };
    let is_carried = |setting: &&Setting| {
        let was = values(&old, &setting.key);
        was != values(&new, &setting.key) && was == values(&own, &setting.key)
    };
    let mut lines: Vec<&[u8]> = onto.split_inclusive(|byte| *byte == b'\n').collect();
    for gone in own.iter().filter(is_carried) {
        let mut wanted = parse(&lines.concat())?;
        wanted.remove(wanted.iter().position(|setting| setting == gone)?);
        let name = gone.parts()?.2.as_bytes();
        let is_its = |(at, line): &(usize, &&[u8])| {
            let others =
                || lines.iter().take(*at).chain(lines.iter().skip(at + 1)).copied().collect::<Vec<_>>();
            line.trim_ascii_start().get(..name.len()).is_some_and(|start| start.eq_ignore_ascii_case(name))
                && parse(&others().concat()).as_ref() == Some(&wanted)
        };
        let (at, _) = lines.iter().enumerate().find(is_its)?;
        lines.remove(at);
    }
    let added = new.iter().filter(is_carried).map(Setting::lines).collect::<Option<String>>()?;
    let is_open = !added.is_empty() && lines.last().is_some_and(|line| !line.ends_with(b"\n"));
    lines.extend([if is_open { "\n" } else { "" }, &added].map(str::as_bytes));
    Some(lines.concat())
}

/// A configuration with only those settings that are known to be harmless.
pub fn harmless_part(content: &[u8]) -> Option<String> {
    let settings = parse(content)?;
    settings
        .iter()
        .filter(|setting| is_harmless(&setting.key, Some(&setting.value)))
        .map(Setting::lines)
        .collect()
}

/// Whether two files give each key the same values.
pub fn say_the_same(one: &[u8], other: &[u8]) -> bool {
    let by_key = |content| {
        let mut settings = parse(content)?;
        settings.sort_by(|one, other| one.key.cmp(&other.key));
        Some(settings)
    };
    by_key(one).is_some_and(|settings| Some(settings) == by_key(other))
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
            "[lfs \"extension.x\"]\nclean = x",
            "[lfs \"customtransfer.t\"]\npathx = x",
            "[lfs]\nstandalonetransferagent = t",
            "[branch \"lfs.customtransfer.t.path\"]\nremote = x",
            "[lfs \"https://a/=x\"]\naccess = basic",
            "[user]\nname = a\\nlfs.extension.x.clean=x",
            "[rebase]\ninstructionFormat = %s%nexec x",
            "[pull]\ntwohead = x/y",
            "[branch \"main\"]\nmergeOptions = -s x/y",
            "[svn]\nauthorsProg = x",
            "[remote \"o\"]\nurl = helper://x",
            "[url \"ext:\"]\ninsteadOf = x",
            "[alias]\nx = log --ou'tput'=y",
            "[filter \"lfs\"]\nclean = git-lfs clean -- %f && x",
            "[http]\nsslVerify = false",
            "[trace2]\nnormalTarget = /x",
            "[yet]\nunknown = x",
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
    fn a_renamed_branch_keeps_what_other_tools_noted() {
        let old = b"[branch \"a\"]\nnote = x\n";
        assert!(vet(b"[branch \"b\"]\nnote = x\n", old).is_ok());
        assert!(vet(b"[branch \"b\"]\nnote = y\n", old).is_err());
    }

    #[test]
    fn a_change_is_carried_over_but_for_keys_that_both_sides_have_changed() {
        let before = b"[core]\nbare = false\npager = a\n[user]\nname = x\n";
        let after = b"[core]\nbare = false\npager = b\nhooksPath = h\n[user]\n";
        let onto = b"# mine\n[core]\nbare = false\npager = c\n[user]\n\tName = x\nemail = e";
        let carried = String::from_utf8(carry_over(before, after, onto).unwrap()).unwrap();
        assert_eq!(
            carried,
            "# mine\n[core]\nbare = false\npager = c\n[user]\nemail = e\n[core]\n\thookspath = \"h\"\n"
        );
        assert_eq!(carry_over(before, after, after).unwrap(), after);
    }

    #[test]
    fn an_unknown_value_is_taken_at_its_worst() {
        assert!(!is_harmless("alias.x", None) && !is_harmless("core.fsmonitor", None));
        assert!(is_harmless("user.name", None));
    }
}
