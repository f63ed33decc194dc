//! Settings that are written as a program, in which a line cannot simply be left out.

use super::is_secret;

/// Leaves out the comments, and empties each literal that looks secret or follows a secret's name in its statement.
pub(super) fn clean(text: &str) -> String {
    // Gradle gives a header's token the plain name `value`.
    let has_header = text.contains("HeaderCredentials");
    let (mut rest, mut clean, mut follows_secret) = (text, String::new(), false);
    let is_in_name = |c: char| c.is_alphanumeric() || c == '_';
    while let Some(first) = rest.chars().next() {
        let line = rest.split('\n').next().unwrap_or_default();
        let starts_word = clean.chars().next_back().is_none_or(char::is_whitespace);
        if let Some(after) = after_comment(rest, line, &clean).filter(|_| starts_word) {
            rest = after;
            continue;
        }
        let is_quoted = ['"', '\''].contains(&first);
        let is_argument = follows_secret && starts_word && first != '-' && ends_in_secret_option(&clean);
        let is_assigned = (clean.ends_with('=') || is_argument) && !is_quoted && !first.is_whitespace();
        let length = match first {
            _ if is_quoted => quoted_length(line, first).or_else(|| {
                let may_go_on = follows_secret && !clean.ends_with(is_in_name);
                quoted_length(rest, first).filter(|end| may_go_on && ends_statement(rest, *end))
            }),
            _ if is_assigned => line.find([' ', '\t', ';', ')', '"', '\'']).map(|end| end.max(1)),
            _ if is_in_name(first) => line.find(|c| !is_in_name(c)),
            _ => Some(first.len_utf8()),
        };
        let (piece, after) = rest.split_at_checked(length.unwrap_or(line.len())).unwrap_or((rest, ""));
        // What comes from a variable is not in the file.
        let is_literal =
            (is_quoted || is_assigned) && !piece.trim_start_matches('"').starts_with(['$', '=', '(']);
        if first == '\n' {
            let before = text.strip_suffix(rest).unwrap_or_default();
            follows_secret &= before.trim_end_matches([' ', '\r']).ends_with(['=', '\\', '(', '+']);
        }
        if is_literal && (follows_secret || is_secret("", piece)) {
            clean.extend([first, first].into_iter().filter(|_| is_quoted));
        } else {
            clean.push_str(piece);
        }
        follows_secret |= piece.len() > 1
            && (is_secret(piece.trim_matches(['"', '\'']), "") || has_header && piece == "value");
        rest = after;
    }
    clean
}

/// What follows the comment with which `rest`, and its first `line`, begin. People keep old passwords in comments.
fn after_comment<'a>(rest: &'a str, line: &str, before: &str) -> Option<&'a str> {
    if line.starts_with('#') || line.starts_with("//") {
        let is_whole_line = before.is_empty() || before.ends_with('\n');
        return rest.get((line.len() + usize::from(is_whole_line)).min(rest.len())..);
    }
    // In a shell that is a pattern, but seldom the first word of a line.
    let is_first = before.rsplit('\n').next().is_some_and(|start| start.trim().is_empty());
    rest.strip_prefix("/*").filter(|_| is_first)?.split_once("*/").map(|(_, after)| after)
}

fn quoted_length(text: &str, quote: char) -> Option<usize> {
    text.match_indices(quote).nth(1).map(|(end, _)| end + 1)
}

/// A quote that more text follows opens a string, and closes none.
fn ends_statement(text: &str, at: usize) -> bool {
    text.get(at..)
        .is_some_and(|after| after.is_empty() || after.starts_with(['\n', '\r', ' ', ';', ')', '"', '\'']))
}

/// As `login --password ` does.
fn ends_in_secret_option(text: &str) -> bool {
    let word = text.strip_suffix(' ').and_then(|text| text.rsplit(char::is_whitespace).next());
    word.and_then(|word| word.strip_prefix("--")).is_some_and(|name| is_secret(name, ""))
}
