//! One grant in the place of several that differ only in a number, in the name of a file, or in a URL's path.
//!
//! No wildcard is ever put in a command: nothing shows that every argument it would admit is harmless.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use hexward::Places;
use hexward::sandbox::Access;
use hexward_settings::Grant;

use super::grants::{Grants, may_stand_open};

/// So many of a folder's files must have been read before the folder is proposed.
const LEAST_FILES: usize = 3;
const ENDS_OF_WORDS: [char; 4] = [' ', '/', '#', '='];
const ANY_NUMBER: &str = "[0-9]+";

/// For each grant that has enough siblings, and none that was `refused`, the grant that stands for them all.
pub(super) fn wider(approved: &Grants, refused: &Grants, places: &Places) -> BTreeMap<Grant, Grant> {
    let mut families: BTreeMap<Grant, Vec<&Grant>> = BTreeMap::new();
    for grant in approved {
        family(grant, places).into_iter().for_each(|family| families.entry(family).or_default().push(grant));
    }
    for family in refused.iter().filter_map(|grant| family(grant, places)) {
        families.remove(&family);
    }
    let mut wider = BTreeMap::new();
    for (family, members) in families {
        let commands: Vec<&str> = members.iter().filter_map(|member| command(member)).collect();
        let wide = match (commands.as_slice(), family) {
            (_, Grant::Request { host, .. }) if members.len() > 1 => {
                Grant::Request { host, request: format!("{}**", common_folder(&members)) }
            }
            ([first, others @ ..], _) if !others.is_empty() => {
                let varies = |at, word| others.iter().any(|other| words(other).nth(at) != Some(word));
                Grant::Commands(expression(first, varies))
            }
            ([], family) if members.len() >= LEAST_FILES => family,
            _ => continue,
        };
        wider.extend(members.into_iter().map(|member| (member.clone(), wide.clone())));
    }
    wider
}

/// The widest grant that could stand for this one.
fn family(grant: &Grant, places: &Places) -> Option<Grant> {
    if let Some(command) = command(grant) {
        return Some(Grant::Commands(expression(command, |_, _| true)));
    }
    // A folder at the top of the home, such as Documents, holds too much that has nothing to do with the files.
    let is_narrow = |folder: &Path| {
        folder.parent() != Some(places.home()) && may_stand_open(folder, Access::Read, places)
    };
    match grant {
        Grant::Request { host, request } if request.starts_with("GET ") => {
            Some(Grant::Request { host: host.clone(), request: "GET /**".to_owned() })
        }
        Grant::Read(path) => {
            let (folder, _) = path.rsplit_once('/').filter(|_| !Path::new(path).is_dir())?;
            is_narrow(Path::new(folder)).then(|| Grant::Read(folder.to_owned()))
        }
        Grant::Rule(rule) => {
            let (folder, _) = rule.strip_prefix("Read(")?.rsplit_once('/')?;
            let path = match folder.strip_prefix("~/") {
                Some(below) => places.home().join(below),
                None => PathBuf::from(folder.strip_prefix('/')?),
            };
            is_narrow(&path).then(|| Grant::Rule(format!("Read({folder}/**)")))
        }
        _ => None,
    }
}

/// What the requests all begin with, up to and with a slash.
fn common_folder<'a>(requests: &[&'a Grant]) -> &'a str {
    let mut texts = requests.iter().copied().filter_map(|grant| match grant {
        Grant::Request { request, .. } => Some(request.as_str()),
        _ => None,
    });
    let first = texts.next().unwrap_or_default();
    let mut folders = first.rmatch_indices('/').filter_map(|(at, _)| first.get(..=at));
    folders.find(|folder| texts.clone().all(|text| text.starts_with(folder))).unwrap_or_default()
}

fn command(grant: &Grant) -> Option<&str> {
    let Grant::Rule(rule) = grant else { return None };
    rule.strip_prefix("Bash(")?.strip_suffix(')').filter(|command| !command.contains('\\'))
}

fn words(command: &str) -> impl Iterator<Item = &str> {
    command.split_inclusive(ENDS_OF_WORDS)
}

/// A regular expression for the command, with any number in the place of each one that `varies`.
fn expression<'a>(command: &'a str, varies: impl Fn(usize, &'a str) -> bool) -> String {
    let mut expression = String::new();
    for (at, word) in words(command).enumerate() {
        let rest = word.trim_start_matches(|c: char| c.is_ascii_digit());
        let is_number = rest != word && rest.chars().all(|c| c == '\'' || ENDS_OF_WORDS.contains(&c));
        // A number can also be a program or a URL's host.
        let is_open = is_number && at > 0 && !expression.ends_with("//") && varies(at, word);
        expression += if is_open { ANY_NUMBER } else { "" };
        for c in if is_open { rest } else { word }.chars() {
            expression.extend(".+*?()|[]{}^$".contains(c).then_some('\\').into_iter().chain([c]));
        }
    }
    expression
}
