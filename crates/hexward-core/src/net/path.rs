//! The path of a request, and the patterns that it is matched against.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;

/// A path's decoded segments, without a final empty one. None if servers may disagree on where it leads.
pub(super) fn segments(path: &str) -> Option<Vec<Cow<'_, str>>> {
    path.strip_prefix('/')?.split_terminator('/').map(decoded).collect()
}

/// An encoded slash is in npm's and GitLab's names, so it passes where it cannot lead upwards.
fn decoded(segment: &str) -> Option<Cow<'_, str>> {
    let text = percent_decode_str(segment).decode_utf8().ok()?;
    // Some servers drop what follows a semicolon, and some a trailing space.
    let is_step = |part: &str| part.split(';').next().unwrap_or_default().trim_matches(['.', ' ']).is_empty();
    let is_encoded_twice = percent_decode_str(&text).ne(text.bytes());
    let is_odd = text.contains(|c: char| c.is_control() || c == '\\') || text.split('/').any(is_step);
    (!is_odd && !is_encoded_twice).then_some(text)
}

/// Why the text is no pattern for paths.
pub(super) fn fault(pattern: &str) -> Option<&'static str> {
    let fixed =
        pattern.strip_suffix("/**").map_or(pattern, |start| if start.is_empty() { "/" } else { start });
    let is_misplaced = |part: &str| {
        part != "*"
            && choices(part).any(|choice| choice.contains(['*', '{', '}']) || decoded(choice).is_none())
    };
    match fixed.strip_prefix('/') {
        None => Some("has no path that starts with `/`"),
        Some(parts) if parts.split_terminator('/').any(is_misplaced) => {
            Some("has a path with a part that is neither a name, `{one,other}`, `*`, nor a final `**`")
        }
        Some(_) => None,
    }
}

fn choices(part: &str) -> impl Iterator<Item = &str> {
    let list = part.strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
    list.unwrap_or(part).split(move |c| c == ',' && list.is_some())
}

/// Whether the pattern covers a path. `**` covers no segment as well as many.
pub(super) fn matches(pattern: &str, segments: &[impl AsRef<str>], ignores_case: bool) -> bool {
    let mut segments = segments.iter().map(AsRef::as_ref);
    for part in pattern.split_terminator('/').skip(1) {
        if part == "**" {
            return true;
        }
        let Some(segment) = segments.next() else { return false };
        let is_same =
            |name: Cow<'_, str>| name == segment || ignores_case && name.eq_ignore_ascii_case(segment);
        let is_covered = match part {
            "*" => !segment.contains(['/', '?', '#', ';']),
            _ => choices(part).filter_map(decoded).any(is_same),
        };
        if !is_covered {
            return false;
        }
    }
    segments.next().is_none()
}

/// A path as a pattern that covers only itself.
pub(super) fn escaped(path: &str) -> String {
    let spell = |c: char| match c {
        '*' | '{' | '}' | '?' | ' ' => format!("%{:02X}", u32::from(c)),
        _ => c.to_string(),
    };
    format!("/{}", path.trim_matches('/').chars().map(spell).collect::<String>())
}
