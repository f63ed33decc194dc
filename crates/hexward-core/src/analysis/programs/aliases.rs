//! The other spellings of programs and of their subcommands.

/// A program, and another name that a rule may use for it.
const SAME_PROGRAMS: &[(&str, &str)] = &[
    ("python", "python3"),
    ("pip", "pip3"),
    ("nodejs", "node"),
    ("gmake", "make"),
    ("gsed", "sed"),
    ("gawk", "awk"),
    ("mawk", "awk"),
    ("gtar", "tar"),
    ("mvnw", "mvn"),
    ("gradlew", "gradle"),
    ("bundler", "bundle"),
    ("yarnpkg", "yarn"),
];

/// A program's subcommands, each with its aliases after a `|`, and whether any unambiguous start will do.
fn subcommands(program: &str) -> Option<(&'static str, bool)> {
    Some(match program {
        "npm" => (
            "access adduser|add-user audit bugs|issues cache completion config|c dedupe|ddp deprecate diff \
             ci|clean-install|ic|install-clean|isntall-clean|install-ci-test|cit|clean-install-test|sit \
             dist-tag|dist-tags docs|home doctor edit exec|x explain|why explore find-dupes fund get help|hlep \
             init|create|innit install|add|i|in|ins|inst|insta|instal|isnt|isnta|isntal|isntall|install-test|it \
             link|ln login logout ls|list|ll|la org|ogr outdated owner|author pack ping pkg prefix profile prune \
             publish query rebuild|rb repo restart root run|run-script|rum|urn sbom search|find|s|se set \
             shrinkwrap stage star stars start stop team test|tst|t token trust undeprecate unpublish unstar \
             uninstall|unlink|remove|rm|r|un update|u|up|upgrade|udpate version|verison view|info|show|v whoami",
            true,
        ),
        "pnpm" => {
            ("install|i remove|rm|uninstall|un update|up|upgrade run|run-script test|t|tst link|ln", false)
        }
        "bun" => ("install|i add|a remove|rm|uninstall", false),
        "cargo" => ("build|b check|c doc|d test|t run|r remove|rm", false),
        "git" => ("add|stage", false),
        "gem" => ("install|i uninstall update push pristine yank owner signin|login unpack info", true),
        "bundle" => ("install|i update exec|e|ex|exe add remove init info env", true),
        "composer" => {
            ("install|i update|u|upgrade require|r remove|rm|uninstall run-script|run exec init", true)
        }
        "hg" => {
            ("push pull purge|clean revert commit|ci strip update|up|checkout|co remove|rm status|st", true)
        }
        "svn" => ("commit|ci delete|del|remove|rm update|up checkout|co", false),
        "brew" => ("install|instal uninstall|remove|rm", false),
        "mise" => ("install|i use|u exec|x run|r upgrade|up uninstall", false),
        "helm" => ("uninstall|delete|del|un", false),
        _ => return None,
    })
}

/// The subcommand that the first word after `program` stands for: `install` for npm's `i`, `publish` for its `pub`.
pub(crate) fn full_subcommand<'w>(program: &str, word: &'w str) -> &'w str {
    let Some((known, takes_starts)) = subcommands(program) else { return word };
    let with = |is_meant: fn(&str, &str) -> bool| {
        let meant = known.split(' ').filter(move |names| names.split('|').any(|name| is_meant(name, word)));
        meant.filter_map(|names| names.split('|').next())
    };
    let by_start = || {
        let mut meant = with(|name, word| name.starts_with(word));
        meant.next().filter(|_| takes_starts && meant.next().is_none())
    };
    with(|name, word| name == word).next().or_else(by_start).unwrap_or(word)
}

/// The further names by which a deny or ask rule reaches a program: `python3` and `python` for `python3.12`.
/// `known_as` is the name under which the tables have it.
pub(crate) fn other_names(program: &str, known_as: Option<&str>) -> Vec<String> {
    let bare = program.strip_suffix(".exe").unwrap_or(program);
    let stem = bare.trim_end_matches(|c: char| c.is_ascii_digit() || matches!(c, '.' | '-' | '_'));
    let version = bare.get(stem.len()..).unwrap_or_default();
    // The digits of `base64` or `ec2` are no version.
    let is_versioned = !version.is_empty() && (known_as == Some(stem) || version.contains(['.', '-']));
    let shorter = version.match_indices('.').filter_map(|(at, _)| bare.get(..stem.len() + at));
    let unversioned = shorter.chain([stem]).filter(|_| is_versioned);
    let same = SAME_PROGRAMS.iter().filter(|(name, _)| *name == bare).map(|(_, other)| *other);
    unversioned.chain([bare]).chain(same).filter(|name| *name != program).map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_start_counts_only_where_the_program_takes_it_and_it_is_unambiguous() {
        let words =
            [("npm", "pub"), ("npm", "i"), ("npm", "p"), ("npm", "star"), ("cargo", "bui"), ("npm", "")];
        let full = words.map(|(program, word)| full_subcommand(program, word));
        assert_eq!(full, ["publish", "install", "p", "star", "bui", ""]);
    }

    #[test]
    fn a_version_is_left_off_part_by_part() {
        assert_eq!(other_names("python3.12", Some("python")), ["python3", "python"]);
        assert_eq!(other_names("acme-1.5", None), ["acme-1", "acme"]);
        assert_eq!(other_names("npm.exe", Some("npm")), ["npm"]);
        assert!(other_names("base64", Some("base64")).is_empty() && other_names("ec2", None).is_empty());
    }
}
