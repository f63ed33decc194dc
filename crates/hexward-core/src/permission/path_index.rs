//! Path rules by a name or an extension that they need, so that a path is tried against few of them.

use std::collections::HashMap;

use super::rule::{Matcher, PermissionRule};

#[derive(Clone, Debug, Default)]
pub(super) struct PathIndex {
    /// In lower case.
    by_keyword: HashMap<String, Vec<usize>>,
    without_keyword: Vec<usize>,
}

impl PathIndex {
    pub(super) fn of<'a>(rules: impl Iterator<Item = (usize, &'a PermissionRule)>) -> Self {
        let mut index = Self::default();
        for (position, rule) in rules {
            let keyword = if let Matcher::Path(rule) = &rule.matcher { rule.pattern.keyword() } else { None };
            match keyword {
                Some(word) => index.by_keyword.entry(word.to_ascii_lowercase()).or_default().push(position),
                None => index.without_keyword.push(position),
            }
        }
        index
    }

    /// The positions, in order, of the rules that may match. `None` if any may: other letters can fold to ASCII.
    pub(super) fn candidates(&self, path: &[u8]) -> Option<Vec<usize>> {
        let path = str::from_utf8(path).ok().filter(|path| path.is_ascii())?.to_ascii_lowercase();
        let words = path.split('/').flat_map(|name| [Some(name), name.rsplit_once('.').map(|(_, end)| end)]);
        let mut found = self.without_keyword.clone();
        found.extend(words.flatten().filter_map(|word| self.by_keyword.get(word)).flatten());
        found.sort_unstable();
        found.dedup();
        Some(found)
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use crate::path::{Access, Folders, ResolvedPath};
    use crate::permission::Action;
    use crate::permission::rule::{PermissionRule, Source};
    use crate::permission::rule_set::RuleSet;

    #[test]
    fn no_rule_that_matches_is_left_out() {
        let folders = Folders::new(ResolvedPath::already_real("/h"), ResolvedPath::already_real("/w"));
        let patterns = [
            "key",
            "*.pem",
            "a/**/b.txt",
            "*.{crt,p8}",
            "{x.a,y.b}",
            "c[.]d",
            "e\\.f",
            "dir/**",
            "*rc",
            "ß",
            "**",
        ];
        let (mut rules, source) = (RuleSet::default(), Source::program(&folders).into());
        for pattern in (0..20).map(|number| format!("other{number}")).chain(patterns.map(String::from)) {
            rules.push(PermissionRule::parse(&format!("Read({pattern})"), Action::Deny, &source).unwrap());
        }
        for path in [
            "KEY",
            "\u{212a}ey",
            "key/x",
            "x.y.PEM/z",
            "a/m/b.txt",
            "q.p8",
            "x.a",
            "c.d",
            "e.f",
            "dir/x",
            "ẞ",
            ".rc",
        ] {
            let path = Path::new("/w").join(path);
            let matches = |rule: &&PermissionRule| rule.matches_path(&path, Access::Read);
            let all: Vec<_> = rules.path_rules().filter(matches).map(PermissionRule::pattern).collect();
            let indexed: Vec<_> =
                rules.for_path(&path).filter(matches).map(PermissionRule::pattern).collect();
            assert!(all.len() > 1 && all == indexed, "{path:?}: {all:?} {indexed:?}");
        }
        assert!(rules.for_path(Path::new("/w/src/main.rs")).count() < patterns.len());
    }
}
