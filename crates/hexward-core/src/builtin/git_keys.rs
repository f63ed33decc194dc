//! The keys and values of git's configuration that are known to be harmless.
//!
//! Harmless means that it makes neither git nor an extension run a program, write outside the repository or
//! give away a credential. Git and its extensions keep adding keys that do, so whatever is not listed is refused.

use self::Values::{Alias, Any, Inside, OneOf, Switch, Url, WordsOf};

/// The values with which a key is harmless.
#[derive(Clone, Copy)]
enum Values {
    Any,
    /// True or false, where other text would name a program.
    Switch,
    OneOf(&'static [&'static str]),
    WordsOf(&'static [&'static str]),
    /// A remote's name, a path, or an address that needs no helper program.
    Url,
    /// A relative path that does not lead upwards.
    Inside,
    Alias,
}

const STRATEGIES: &[&str] = &["ort", "recursive", "resolve", "octopus", "ours", "subtree"];
const MERGE_OPTIONS: &[&str] =
    &["--ff", "--no-ff", "--ff-only", "--squash", "--commit", "--no-commit", "--log", "--no-edit"];
const SCHEMES: &[&str] = &["https", "http", "ssh", "git", "file", "git+ssh", "ssh+git"];

/// What an alias may stand for without a way to start something else.
const PLAIN_SUBCOMMANDS: &[&str] = &[
    "add",
    "blame",
    "branch",
    "checkout",
    "commit",
    "diff",
    "log",
    "reset",
    "restore",
    "rev-parse",
    "shortlog",
    "show",
    "stash",
    "status",
    "switch",
    "tag",
];

/// A section, with `.*` if it has a subsection; the names in it, or `*` for all; and their values.
const HARMLESS: &[(&str, &str, Values)] = &[
    ("add", "ignoreerrors", Any),
    ("advice", "*", Any),
    ("alias", "*", Alias),
    ("am", "keepcr messageid threeway", Any),
    ("apply", "ignorewhitespace whitespace", Any),
    ("author", "email name", Any),
    ("blame", "blankboundary coloring date markignoredlines markunblamablelines showemail showroot", Any),
    ("blame", "ignorerevsfile", Inside),
    ("branch", "autosetupmerge autosetuprebase sort", Any),
    ("branch.*", "description merge rebase gh-merge-base vscode-merge-base", Any),
    ("branch.*", "mergeoptions", WordsOf(MERGE_OPTIONS)),
    ("branch.*", "pushremote remote", Url),
    ("checkout", "defaultremote guess thresholdforparallelism workers", Any),
    ("clean", "requireforce", Any),
    ("clone", "defaultremotename filtersubmodules rejectshallow", Any),
    ("color", "*", Any),
    ("color.*", "*", Any),
    ("column", "*", Any),
    ("commit", "cleanup gpgsign status verbose", Any),
    ("commit", "template", Inside),
    ("committer", "email name", Any),
    (
        "core",
        "bare filemode ignorecase logallrefupdates precomposeunicode repositoryformatversion symlinks",
        Any,
    ),
    (
        "core",
        "abbrev autocrlf commentchar commentstring eol quotepath safecrlf warnambiguousrefs whitespace",
        Any,
    ),
    ("core", "attributesfile excludesfile notesref sharedrepository sparsecheckout sparsecheckoutcone", Any),
    (
        "core",
        "bigfilethreshold checkstat commitgraph compression deltabasecachelimit fscache fsync fsyncmethod",
        Any,
    ),
    ("core", "ignorestat longpaths loosecompression multipackindex packedgitlimit packedgitwindowsize", Any),
    ("core", "preloadindex splitindex trustctime untrackedcache usereplacerefs", Any),
    ("core", "fsmonitor", Switch),
    (
        "diff",
        "algorithm autorefreshindex colormoved colormovedws context dirstat dstprefix ignoresubmodules",
        Any,
    ),
    (
        "diff",
        "indentheuristic interhunkcontext mnemonicprefix noprefix relative renamelimit renames srcprefix",
        Any,
    ),
    ("diff", "statgraphwidth statnamewidth submodule suppressblankempty wordregex wserrorhighlight", Any),
    ("diff.*", "algorithm binary funcname wordregex xfuncname", Any),
    ("extensions", "compatobjectformat objectformat preciousobjects relativeworktrees worktreeconfig", Any),
    ("extensions", "partialclone", Url),
    ("extensions", "refstorage", OneOf(&["files", "reftable"])),
    ("feature", "experimental manyfiles", Any),
    ("fetch", "all fsckobjects negotiationalgorithm output parallel prune prunetags recursesubmodules", Any),
    ("fetch", "showforcedupdates unpacklimit writecommitgraph", Any),
    ("filter.lfs", "clean", OneOf(&["git-lfs clean -- %f"])),
    ("filter.lfs", "process", OneOf(&["git-lfs filter-process", "git-lfs filter-process --skip"])),
    ("filter.lfs", "required", Switch),
    ("filter.lfs", "smudge", OneOf(&["git-lfs smudge -- %f", "git-lfs smudge --skip -- %f"])),
    ("format", "coverletter numbered pretty signature signoff subjectprefix thread useautobase", Any),
    (
        "gc",
        "aggressivedepth aggressivewindow auto autodetach autopacklimit cruftpacks packrefs pruneexpire",
        Any,
    ),
    ("gc", "reflogexpire reflogexpireunreachable worktreepruneexpire writecommitgraph", Any),
    ("gitflow.branch", "develop master", Any),
    ("gitflow.prefix", "bugfix feature hotfix release support versiontag", Any),
    ("gpg", "format mintrustlevel", Any),
    ("grep", "column extendedregexp fullname linenumber patterntype threads", Any),
    ("http", "lowspeedlimit lowspeedtime maxrequests postbuffer version", Any),
    ("http", "sslverify", OneOf(&["true"])),
    ("i18n", "commitencoding logoutputencoding", Any),
    ("index", "skiphash sparse threads version", Any),
    ("init", "defaultbranch defaultobjectformat defaultrefformat", Any),
    (
        "lfs",
        "activitytimeout allowincompletepush concurrenttransfers dialtimeout fetchexclude fetchinclude",
        Any,
    ),
    ("lfs", "fetchrecentalways fetchrecentcommitsdays fetchrecentrefsdays locksverify pruneoffsetdays", Any),
    ("lfs", "repositoryformatversion setlockablereadonly skipdownloaderrors tlstimeout", Any),
    ("lfs", "pushurl url", Url),
    ("lfs.*", "access locksverify maxretries", Any),
    (
        "log",
        "abbrevcommit date decorate diffmerges excludedecoration follow mailmap showroot showsignature",
        Any,
    ),
    ("mailmap", "file", Inside),
    ("maintenance", "auto autodetach strategy", Any),
    (
        "merge",
        "autostash branchdesc conflictstyle defaulttoupstream directoryrenames ff log renamelimit",
        Any,
    ),
    ("merge", "renames renormalize stat verbosity", Any),
    ("merge.*", "driver", OneOf(&["true"])),
    ("merge.*", "name", Any),
    ("notes", "displayref mergestrategy rewritemode rewriteref", Any),
    ("pack", "compression deltacachesize depth packsizelimit threads usesparse window windowmemory", Any),
    ("pager", "*", Switch),
    ("pretty", "*", Any),
    ("protocol", "version", Any),
    ("pull", "autostash ff rebase", Any),
    ("pull", "octopus twohead", OneOf(STRATEGIES)),
    (
        "push",
        "autosetupremote default followtags gpgsign negotiate recursesubmodules useforceifincludes",
        Any,
    ),
    (
        "rebase",
        "abbreviatecommands autosquash autostash backend forkpoint missingcommitscheck rebasemerges",
        Any,
    ),
    ("rebase", "stat updaterefs", Any),
    ("receive", "denydeletes denynonfastforwards fsckobjects", Any),
    ("receive", "denycurrentbranch", OneOf(&["refuse", "warn", "ignore", "true", "false"])),
    ("remote", "pushdefault", Url),
    ("remote.*", "glab-resolved glab-resolved-base glab-resolved-head", Any),
    (
        "remote.*",
        "fetch followremotehead gh-resolved mirror partialclonefilter promisor prune prunetags push",
        Any,
    ),
    ("remote.*", "skipdefaultupdate skipfetchall tagopt", Any),
    ("remote.*", "lfspushurl lfsurl pushurl url", Url),
    ("repack", "usedeltabaseoffset writebitmaps", Any),
    ("rerere", "autoupdate enabled", Any),
    // Git ignores it in a repository's own file.
    ("safe", "directory", Any),
    ("stash", "showincludeuntracked showpatch showstat", Any),
    (
        "status",
        "aheadbehind branch relativepaths renames short showstash showuntrackedfiles submodulesummary",
        Any,
    ),
    ("submodule", "active alternateerrorstrategy alternatelocation fetchjobs propagatebranches recurse", Any),
    ("submodule.*", "active branch fetchrecursesubmodules ignore shallow", Any),
    ("submodule.*", "path", Inside),
    ("submodule.*", "update", OneOf(&["checkout", "rebase", "merge", "none"])),
    ("submodule.*", "url", Url),
    ("tag", "forcesignannotated gpgsign sort", Any),
    ("transfer", "fsckobjects unpacklimit", Any),
    ("url.*", "insteadof pushinsteadof", Any),
    // Not `signingkey`, which chooses among the keys outside.
    ("user", "email name useconfigonly username", Any),
    ("versionsort", "suffix", Any),
    ("worktree", "guessremote userelativepaths", Any),
];

/// Whether the setting is known to be harmless. A value that is not known is taken at its worst.
pub(crate) fn is_harmless(key: &str, value: Option<&str>) -> bool {
    match (values_of(key), value) {
        (Some(values), Some(value)) => values.hold(value) && !reads_as_further_settings(value),
        (values, None) => matches!(values, Some(Any)),
        (None, _) => false,
    }
}

/// Whether the key's value is known to be a word, an address or a folder, which git never runs as a command.
pub(crate) fn takes_no_command(key: &str) -> bool {
    matches!(
        split(&key.to_ascii_lowercase()),
        Some(
            ("protocol" | "http" | "safe" | "include" | "includeif", ..)
                | ("core", None, "hookspath" | "worktree" | "attributesfile" | "excludesfile")
                | ("init", None, "templatedir")
        )
    )
}

/// Whether a key or section may be removed: what is not listed may be a guard that a person set up.
pub(crate) fn may_be_removed(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let (section, subsection) =
        name.split_once('.').map_or((&*name, None), |(one, other)| (one, Some(other)));
    values_of(&name).is_some() || HARMLESS.iter().any(|(listed, ..)| is_section(listed, section, subsection))
}

/// A key's section, subsection and name. `None` if git-lfs could take the key for another: it searches for
/// its agents' keys anywhere in a key, and reads a key up to the first `=`.
pub(super) fn split(key: &str) -> Option<(&str, Option<&str>, &str)> {
    let (section, rest) = key.split_once('.')?;
    if key.to_ascii_lowercase().contains("customtransfer") || (key.contains('=') && section != "branch") {
        return None;
    }
    Some(rest.rsplit_once('.').map_or((section, None, rest), |(middle, name)| (section, Some(middle), name)))
}

fn values_of(key: &str) -> Option<Values> {
    let key = key.to_ascii_lowercase();
    let (section, subsection, name) = split(&key)?;
    // The rest of an address is appended to this one, and must not get to choose the transport.
    let settles_transport =
        |start: &str| Url.hold(start) && start.contains(['/', '@']) && !start.ends_with(":/");
    if section == "url" && !subsection.is_some_and(settles_transport) {
        return None;
    }
    let lists_it = |(listed, names, _): &&(&str, &str, Values)| {
        is_section(listed, section, subsection)
            && names.split(' ').any(|listed| listed == name || listed == "*")
    };
    HARMLESS.iter().find(lists_it).map(|(.., values)| *values)
}

fn is_section(listed: &str, section: &str, subsection: Option<&str>) -> bool {
    match (listed.split_once('.'), subsection) {
        (Some((first, second)), Some(subsection)) => {
            first == section && (second == "*" || second == subsection)
        }
        (None, None) => listed == section,
        _ => false,
    }
}

/// git-lfs reads `git config --list` line by line.
fn reads_as_further_settings(value: &str) -> bool {
    value.split_once('\n').is_some_and(|(_, further)| further.contains('='))
}

impl Values {
    fn hold(self, value: &str) -> bool {
        match self {
            Any => true,
            Switch => ["true", "false", "yes", "no", "on", "off", "0", "1"]
                .iter()
                .any(|word| word.eq_ignore_ascii_case(value)),
            OneOf(values) => values.contains(&value),
            WordsOf(words) => value.split_whitespace().all(|word| words.contains(&word)),
            Url => needs_no_helper(value),
            Inside => !value.starts_with(['/', '~', '%', ':']) && !value.split('/').any(|name| name == ".."),
            Alias => {
                value.split_whitespace().next().is_some_and(|first| PLAIN_SUBCOMMANDS.contains(&first))
                    && !value.replace(['"', '\'', '\\'], "").contains("--ou")
            }
        }
    }
}

/// For `NAME::` and for a scheme that it does not know, git runs `git-remote-NAME`.
fn needs_no_helper(url: &str) -> bool {
    let rest = url.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || "+-.".contains(c));
    let scheme = url.strip_suffix(rest).unwrap_or_default();
    !url.starts_with('-')
        && !rest.starts_with("::")
        && (!rest.starts_with("://") || SCHEMES.contains(&scheme))
}
