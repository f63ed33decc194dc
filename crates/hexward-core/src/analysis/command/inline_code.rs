//! The commands that text in another language plainly hands to a shell: inline code, an editor's commands, make's rules.

use super::Call;
use crate::analysis::programs::{Role, Trait};
use crate::analysis::shell::Value;

/// What stands before a command in inline code.
const CALLS: &[&str] = &[
    "system(",
    "system ",
    "exec(",
    "exec ",
    "os.execute(",
    "passthru(",
    "popen(",
    "popen3(",
    "proc_open(",
    "spawn(",
    "spawnSync(",
    "execSync(",
    "execFile(",
    "execFileSync(",
    "Open3.capture2(",
    "Open3.capture2e(",
    "Open3.capture3(",
    "subprocess.run(",
    "subprocess.call(",
    "subprocess.check_call(",
    "subprocess.check_output(",
    "subprocess.getoutput(",
    "subprocess.Popen(",
    "shell-command ",
];
const EDITOR_CALLS: &[&str] = &["!", "terminal ", "term ", "shell ", "spawn "];

pub(super) fn commands(call: &Call<'_>) -> Vec<String> {
    let words = || call.args.iter().map(Value::text);
    let editing = words().chain(call.input.text()).filter(|_| call.read.has(Trait::Editor));
    let escapes = editing.clone().flat_map(str::lines).filter_map(|line| {
        EDITOR_CALLS.iter().find_map(|sign| line.split_once(sign)).map(|(_, command)| command.to_owned())
    });
    let code = call.step.inline_script.as_deref();
    let calls = code.into_iter().chain(editing).flat_map(|code| {
        CALLS.iter().flat_map(move |sign| code.split(sign).skip(1)).filter_map(command_in_arguments)
    });
    let quoted = code.filter(|_| call.read.has(Trait::Backticks)).map(backticked).unwrap_or_default();
    let reads_input = || call.read.values(Role::Run).any(|file| matches!(file.text(), "-" | "/dev/stdin"));
    let makefiles =
        call.read.has(Trait::Makefile).then(|| words().chain(call.input.text().filter(|_| reads_input())));
    let made = makefiles.into_iter().flatten().flat_map(str::lines).flat_map(in_makefile);
    escapes.chain(calls).chain(quoted.into_iter().chain(made).map(str::to_owned)).collect()
}

/// The command that a call's first arguments spell: a string of shell text, or its words, in a list or not.
fn command_in_arguments(text: &str) -> Option<String> {
    let (mut rest, mut words) = (text.trim_start(), Vec::new());
    let is_list = rest.starts_with('[');
    rest = rest.trim_start_matches('[').trim_start();
    while let Some((word, after)) =
        string_at(rest).or_else(|| Some(rest.split_at(rest.find([',', ']']).filter(|_| is_list)?)))
    {
        words.push(word);
        let Some(next) = after.trim_start().strip_prefix(',') else { break };
        rest = next.trim_start().trim_start_matches('[').trim_start();
    }
    match words.as_slice() {
        // What follows shell text is a mode, as in `popen("ls -l", "r")`.
        [text, more @ ..] if !is_list && (more.is_empty() || text.contains(' ')) => Some((*text).to_owned()),
        [] => None,
        _ => Some(hexward_shell::join(words)),
    }
}

fn string_at(text: &str) -> Option<(&str, &str)> {
    text.starts_with(['"', '\'', '`']).then(|| delimited(text))
}

/// What stands between the text's first character and its counterpart, and what follows that.
fn delimited(text: &str) -> (&str, &str) {
    let mut characters = text.char_indices();
    let Some((_, open)) = characters.next() else { return ("", "") };
    let pairs = [('(', ')'), ('[', ']'), ('{', '}'), ('<', '>')];
    let close = pairs.into_iter().find(|pair| pair.0 == open).map_or(open, |pair| pair.1);
    let (mut depth, mut end) = (1, text.len());
    while let Some((at, character)) = characters.next() {
        match character {
            '\\' => drop(characters.next()),
            _ if character == close && depth == 1 => {
                end = at;
                break;
            }
            _ if character == close => depth -= 1,
            _ if character == open => depth += 1,
            _ => {}
        }
    }
    (text.get(open.len_utf8()..end).unwrap_or_default(), characters.as_str())
}

/// The commands in backticks, `%x(…)` and `qx(…)`. In a string, a pattern or a comment, a backtick is mostly Markdown.
fn backticked(code: &str) -> Vec<&str> {
    let is_name = |character: char| character.is_alphanumeric() || "_$@%".contains(character);
    let (mut rest, mut found, mut follows_value) = (code, Vec::new(), false);
    while let Some(first) = rest.chars().next() {
        let (word, after) = rest.split_at(rest.find(|next| !is_name(next)).unwrap_or(rest.len()));
        let has_delimiter = after.starts_with(['(', '[', '{', '<', '/', '|', '!', '#', '~', '"', '\'', '`']);
        rest = match (word, first) {
            ("%x" | "qx", _) if has_delimiter => take(after, &mut found),
            ("m" | "q" | "qq" | "qr" | "%q" | "%Q" | "%r" | "%w", _) if has_delimiter => delimited(after).1,
            ("s" | "tr", _) if has_delimiter => after_substitution(after),
            ("", '`') => take(rest, &mut found),
            ("", '"') => {
                let (text, after) = delimited(rest);
                let inserted = text.split("#{").skip(1).filter(|code| code.starts_with('`'));
                found.extend(inserted.map(|code| delimited(code).0));
                after
            }
            ("", '\'') => delimited(rest).1,
            ("", '/') if !follows_value => delimited(rest).1,
            ("", '#') if !follows_value || rest.starts_with("# ") => {
                rest.split_once('\n').unwrap_or_default().1
            }
            ("", '<') if rest.starts_with("<<") => after_here_document(rest),
            ("", _) => rest.get(first.len_utf8()..).unwrap_or_default(),
            _ => after,
        };
        if first != ' ' {
            let is_keyword = ["if", "unless", "and", "or", "not", "split", "grep", "when"].contains(&word);
            follows_value = !is_keyword && (is_name(first) || ")]}\"'`".contains(first));
        }
    }
    found
}

fn take<'a>(text: &'a str, found: &mut Vec<&'a str>) -> &'a str {
    let (command, after) = delimited(text);
    found.push(command);
    after
}

/// Of `/old/new/` or `{old}{new}`.
fn after_substitution(text: &str) -> &str {
    let (_, after) = delimited(text);
    let from_middle = || text.get(text.len() - after.len() - 1..).unwrap_or_default();
    delimited(if text.starts_with(['(', '[', '{', '<']) { after } else { from_middle() }).1
}

/// What follows the text that `<<END` begins, or else just the `<<`.
fn after_here_document(text: &str) -> &str {
    let after = text.trim_start_matches('<');
    let start = after.trim_start_matches(['~', '-', '"', '\'']);
    let (name, body) = start.split_at(start.find(|next: char| !next.is_ascii_uppercase()).unwrap_or(0));
    if name.is_empty() { after } else { body.split_once(&format!("{name}\n")).unwrap_or_default().1 }
}

/// A line's recipe, what it assigns with `!=`, and each `$(shell …)` in it.
fn in_makefile(line: &str) -> impl Iterator<Item = &str> {
    let after_rule = || Some(line.split_once(':')?.1.split_once(';')?.1);
    let recipe =
        line.strip_prefix('\t').or_else(after_rule).map(|it| it.trim_start_matches([' ', '@', '-', '+']));
    let expansions = ["$(shell", "${shell"].into_iter().flat_map(move |sign| line.match_indices(sign));
    let expanded = expansions
        .take(super::guessing::MOST_GUESSES + 1)
        .filter_map(move |(at, _)| delimited(line.get(at + 1..)?).0.strip_prefix("shell"));
    recipe.into_iter().chain(line.split_once("!=").map(|(_, command)| command)).chain(expanded)
}
