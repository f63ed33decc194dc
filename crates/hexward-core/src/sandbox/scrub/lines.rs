//! Settings that are written a key to a line.

use super::{Format, is_secret, names_proxy};

/// The value of the last entry with this key, or with this section and key. An XML element counts too.
pub(in crate::sandbox) fn value_of<'a>(text: &'a str, wanted: &str) -> Option<&'a str> {
    let (mut section, mut found) = ("", None);
    for line in text.lines().map(str::trim) {
        section = section_in(line).unwrap_or(section);
        let (key, value) = match line.split_once(&format!("<{wanted}>")) {
            Some((_, rest)) => (wanted, rest.split('<').next().unwrap_or_default()),
            None => split(line, if line.contains('=') { Format::Lines } else { Format::Yaml }),
        };
        if key == wanted || wanted.split_once('.') == Some((section, key)) {
            found = Some(value.trim().trim_matches(['"', '\'']));
        }
    }
    found
}

pub(super) fn clean(text: &str, format: Format) -> String {
    let (mut lines, mut clean, mut is_in_secret_section) = (text.lines().peekable(), String::new(), false);
    while let Some(first) = lines.next() {
        let first = without_comment(first, format);
        if first.trim().is_empty() {
            continue;
        }
        if let Some(section) = section_in(first.trim()).filter(|_| format == Format::Lines) {
            is_in_secret_section = is_secret(section, "") && !section.starts_with("registries.");
            clean.extend([first, "\n"].into_iter().filter(|_| !is_in_secret_section));
            continue;
        }
        let (key, value) = split(first.trim(), format);
        let is_unwanted = is_in_secret_section || names_proxy(key);
        let has_secret_key = is_secret(key, if value.contains('{') { "" } else { value });
        let mut entry = first.to_owned();
        while let Some(next) =
            lines.next_if(|next| continues(&entry, next, format, is_unwanted || has_secret_key))
        {
            entry.extend(["\n", next]);
        }
        let kept = if is_unwanted || has_secret_key { None } else { without_inner_secrets(&entry, format) };
        match kept {
            Some(entry) => clean.extend([&entry, "\n"]),
            None if format == Format::Properties && !is_unwanted => clean.extend([key, "=\n"]),
            None => {}
        }
    }
    clean
}

fn section_in(line: &str) -> Option<&str> {
    Some(line.strip_prefix('[')?.strip_suffix(']')?.trim_matches(['[', ']']))
}

/// A line's key, without quotes, and its value.
fn split(line: &str, format: Format) -> (&str, &str) {
    let line = line.trim_start_matches("- ").trim_start_matches(':');
    let end = match format {
        Format::Yaml => line.find(": ").or_else(|| line.strip_suffix(':').map(str::len)).or(line.find(" \"")),
        Format::Properties => line.find(['=', ':', ' ', '\t']),
        _ => line.find(['=', ' ', '\t']),
    };
    let (key, value) = end.and_then(|end| line.split_at_checked(end)).unwrap_or(("", line));
    (key.trim_matches(['"', '\'']), value.trim_start_matches(['=', ':', ' ', '\t']))
}

/// People keep old passwords in comments.
fn without_comment(line: &str, format: Format) -> &str {
    let marks: &[char] = if format == Format::Properties { &['#', '!'] } else { &['#', ';'] };
    if line.trim_start().starts_with(marks) {
        return "";
    }
    let mut starts = outside_quotes(line).filter(|(_, c)| *c == '#' && format != Format::Properties);
    let before = starts.find_map(|(at, _)| line.get(..at).filter(|before| before.ends_with([' ', '\t'])));
    before.map_or(line, str::trim_end)
}

/// Whether `next` belongs to the entry. In YAML that is asked only for one that goes, since the lines below a key
/// are entries too.
fn continues(entry: &str, next: &str, format: Format, is_going: bool) -> bool {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let is_below = indent(next) > indent(entry) || next.trim().is_empty();
    let is_open = || {
        let depth =
            outside_quotes(entry).map(|(_, c)| i32::from("[{".contains(c)) - i32::from("]}".contains(c)));
        depth.sum::<i32>() > 0
            || ["\"\"\"", "'''"].iter().any(|quotes| entry.matches(quotes).count() % 2 == 1)
    };
    match format {
        Format::Properties => entry.ends_with('\\'),
        Format::Yaml => {
            let is_its_item = indent(next) == indent(entry)
                && next.trim_start().starts_with("- ")
                && !entry.trim_start().starts_with("- ");
            is_open() || is_going && (is_below || is_its_item)
        }
        _ => is_open() || is_going && is_below && !next.trim_start().starts_with('['),
    }
}

/// The entry less the secret keys of a flat inline table. `None` if it holds a secret in another way.
fn without_inner_secrets(entry: &str, format: Format) -> Option<String> {
    let inner = if format == Format::Yaml { Format::Yaml } else { Format::Lines };
    let has_secret = |text: &str| {
        let words: Vec<&str> =
            text.split([' ', '\t', '\n', ',', '{', '}', '[', ']']).filter(|it| !it.is_empty()).collect();
        let is_key =
            |position: usize, word: &str| word.ends_with(':') || words.get(position + 1) == Some(&"=");
        words.iter().enumerate().any(|(position, word)| match word.split_once('=') {
            Some((key, value)) if !key.is_empty() => is_secret(key, value),
            _ if is_key(position, word) => is_secret(word, ""),
            _ => is_secret("", word),
        })
    };
    let value = split(entry.trim(), format).1;
    if !has_secret(value) {
        return Some(entry.into());
    }
    let table =
        value.strip_prefix('{')?.strip_suffix('}').filter(|table| !table.contains(['{', '[', '\n']))?;
    let ends = outside_quotes(table).filter(|(_, c)| *c == ',').map(|(at, _)| at).chain([table.len()]);
    let pairs = ends.scan(0, |start, end| table.get(std::mem::replace(start, end + 1)..end)).map(str::trim);
    let is_harmless = |pair: &&str| {
        let (key, value) = split(pair, inner);
        !is_secret(key, value)
    };
    let kept: Vec<&str> = pairs.filter(is_harmless).collect();
    (!kept.is_empty()).then(|| entry.replacen(value, &format!("{{ {} }}", kept.join(", ")), 1))
}

/// The characters that are in no string, with their positions.
fn outside_quotes(text: &str) -> impl Iterator<Item = (usize, char)> {
    let (mut open, mut is_escaped) = (None, false);
    text.char_indices().filter(move |(_, c)| {
        match open {
            _ if std::mem::take(&mut is_escaped) => {}
            Some('"') if *c == '\\' => is_escaped = true,
            Some(quote) => open = (quote != *c).then_some(quote),
            None if ['"', '\''].contains(c) => open = Some(*c),
            None => return true,
        }
        false
    })
}
