//! Wildcard matching that needs no compiling, because every call loads every rule afresh.

/// Whether `text` matches `pattern`, in which only `*` is special and spans anything.
pub(crate) fn stars_match(pattern: &str, text: &str) -> bool {
    let mut pieces = pattern.split('*');
    let Some(mut rest) = pieces.next().and_then(|first| text.strip_prefix(first)) else { return false };
    let Some(last) = pieces.next_back() else { return rest.is_empty() };
    for piece in pieces {
        match rest.split_once(piece) {
            Some((_, after)) => rest = after,
            None => return false,
        }
    }
    rest.ends_with(last)
}

/// Whether a host name matches. A leading `*.` spans one label or more; any other star stays in its label.
pub(crate) fn labels_match(pattern: &str, name: &str) -> bool {
    let below = pattern.strip_prefix("*.");
    let mut labels = name.rsplit('.');
    let mut parts = below.unwrap_or(pattern).rsplit('.');
    parts.all(|part| labels.next().is_some_and(|label| stars_match(part, label)))
        && labels.next().is_some() == below.is_some()
}

/// Whether letters that differ only in case count as the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Case {
    Exact,
    Ignored,
}

impl Case {
    fn same(self, a: char, b: char) -> bool {
        match self {
            Self::Exact => a == b,
            Self::Ignored if a.is_ascii() && b.is_ascii() => a.eq_ignore_ascii_case(&b),
            Self::Ignored => a.to_lowercase().eq(b.to_lowercase()),
        }
    }

    fn within(self, character: char, low: char, high: char) -> bool {
        let range = low..=high;
        range.contains(&character)
            || (self == Self::Ignored
                && character
                    .to_lowercase()
                    .chain(character.to_uppercase())
                    .any(|other| range.contains(&other)))
    }
}

/// Whether one file name matches a pattern with `*`, `?`, `[a-z]` and `\` escapes.
pub(crate) fn name_matches(pattern: &str, name: &str, case: Case) -> bool {
    let (mut pattern, mut name) = (pattern, name);
    // Only the latest star is ever retried, which keeps the work polynomial.
    let mut retry: Option<(&str, &str)> = None;
    loop {
        if let Some(after) = pattern.strip_prefix('*') {
            pattern = after;
            retry = Some((pattern, name));
            continue;
        }
        let Some((next, rest)) = first_char(name) else { return pattern.is_empty() };
        if let Some(after) = consume(pattern, next, case) {
            (pattern, name) = (after, rest);
            continue;
        }
        let Some((after_star, (_, later))) = retry.and_then(|(p, n)| Some((p, first_char(n)?))) else {
            return false;
        };
        (pattern, name) = (after_star, later);
        retry = Some((pattern, name));
    }
}

fn first_char(text: &str) -> Option<(char, &str)> {
    let mut characters = text.chars();
    characters.next().map(|first| (first, characters.as_str()))
}

/// The rest of the pattern, if its first element matches `character`.
fn consume(pattern: &str, character: char, case: Case) -> Option<&str> {
    let (first, rest) = first_char(pattern)?;
    let (matched, rest) = match first {
        '?' => (true, rest),
        '[' => class(rest, character, case).unwrap_or((character == '[', rest)),
        '\\' => {
            first_char(rest).map_or((character == '\\', rest), |(c, rest)| (case.same(c, character), rest))
        }
        literal => (case.same(literal, character), rest),
    };
    matched.then_some(rest)
}

/// Matches a class whose `[` has been read. `None` if it never closes.
fn class(body: &str, character: char, case: Case) -> Option<(bool, &str)> {
    let negated = body.starts_with(['!', '^']);
    let mut rest = if negated { first_char(body)?.1 } else { body };
    let mut found = false;
    loop {
        let (low, after) = first_char(rest)?;
        let (high, after) = match after.strip_prefix('-').and_then(first_char) {
            Some((high, after)) if high != ']' => (high, after),
            _ => (low, after),
        };
        found |= case.within(character, low, high);
        if let Some(after) = after.strip_prefix(']') {
            return Some((found != negated, after));
        }
        rest = after;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn stars_span_anything() {
        assert!(stars_match("dd * main", "dd x y main"));
        assert!(!stars_match("dd * main", "dd main"));
        assert!(!stars_match("ab*ba", "aba"));
        assert!(stars_match("*", ""));
        assert!(!stars_match("a", "ab"));
    }

    #[test]
    fn an_unclosed_class_and_braces_are_literal() {
        assert!(name_matches("[id", "[id", Case::Exact));
        assert!(name_matches("{a,b}", "{a,b}", Case::Exact));
        assert!(!name_matches("{a,b}", "a", Case::Exact));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 1000, ..Default::default() })]
        #[test]
        fn names_match_as_in_globset(
            pattern in r"(a|B|\.|\*a|\?|\[a-b\]|\[!a\]|\\\*){0,4}\*?",
            name in r"[aAbB*.]{1,4}",
            ignore_case: bool,
        ) {
            prop_assume!(!pattern.contains("**") && !name.ends_with('.'));
            let glob = globset::GlobBuilder::new(&pattern).case_insensitive(ignore_case).build().unwrap();
            let case = if ignore_case { Case::Ignored } else { Case::Exact };
            prop_assert_eq!(name_matches(&pattern, &name, case), glob.compile_matcher().is_match(&name));
        }
    }
}
