//! Settings that are written as a program, in which a line cannot simply be left out.

use super::is_secret;

/// Empties each literal that looks secret, or that follows a secret's name on its line.
pub(super) fn clean(text: &str) -> String {
    let is_code = |line: &&str| !["#", "//"].iter().any(|mark| line.trim_start().starts_with(mark));
    text.lines().filter(is_code).map(|line| clean_line(line) + "\n").collect()
}

fn clean_line(mut rest: &str) -> String {
    let (mut clean, mut follows_secret) = (String::new(), false);
    let is_in_name = |c: char| c.is_alphanumeric() || c == '_';
    while let Some(first) = rest.chars().next() {
        let is_quoted = ['"', '\''].contains(&first);
        let is_assigned = clean.ends_with('=') && !is_quoted && !first.is_whitespace();
        let length = match first {
            _ if is_quoted => rest.match_indices(first).nth(1).map(|(end, _)| end + 1),
            _ if is_assigned => rest.find([' ', '\t', ';', ')', '"', '\'']).map(|end| end.max(1)),
            _ if is_in_name(first) => rest.find(|c| !is_in_name(c)),
            _ => Some(first.len_utf8()),
        };
        let (piece, after) = length.and_then(|length| rest.split_at_checked(length)).unwrap_or((rest, ""));
        // What comes from a variable is not in the file.
        let is_literal =
            (is_quoted || is_assigned) && !piece.trim_start_matches('"').starts_with(['$', '=', '(']);
        if is_literal && (follows_secret || is_secret("", piece)) {
            clean.extend([first, first].into_iter().filter(|_| is_quoted));
        } else {
            clean.push_str(piece);
        }
        follows_secret |= piece.len() > 1 && is_secret(piece.trim_matches(['"', '\'']), "");
        rest = after;
    }
    clean
}
