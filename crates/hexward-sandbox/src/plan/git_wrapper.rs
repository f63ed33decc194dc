//! A `git` that takes stand-ins out of the index again.
//!
//! Git is told to ignore hidden files, but a `!` line in a `.gitignore` outranks that, and so does `git add --force`.
//! No setting of git's outranks those, so a command to which either may apply finds this first on its `PATH`.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use hexward_core::analysis::{Nature, Step};
use hexward_core::sandbox::git::may_include_again;
use hexward_env::files::read_text;
use hexward_protocol::guest::WRAPPER_FOLDER;
use hexward_shell::quote;

use super::survey::{Finding, Survey};

pub(crate) fn provide(survey: &mut Survey, steps: &[Step], environment: &mut BTreeMap<OsString, OsString>) {
    if survey.untracked.is_empty() {
        return;
    }
    let (included, ignored): (Vec<_>, Vec<_>) =
        survey.untracked.iter().partition(|(path, top)| is_included_again(path, top));
    let may_force = |step: &Step| forces_add(step) || (step.nature == Nature::Runs && !is_git(step));
    let is_needed = !included.is_empty() || steps.iter().any(may_force);
    if let Some(path) = environment.get_mut(OsStr::new("PATH")).filter(|_| is_needed) {
        *path = [OsStr::new(WRAPPER_FOLDER), path].join(OsStr::new(":"));
    }
    // Also where it is not needed, since a warm sandbox is replaced when its files differ.
    let [always, if_forced] =
        [included, ignored].map(|hidden| String::from_iter(hidden.into_iter().filter_map(reset)));
    survey
        .findings
        .insert(Path::new(WRAPPER_FOLDER).join("git"), Finding::Script(script(&always, &if_forced).into()));
}

fn is_git(step: &Step) -> bool {
    step.program.base_name() == Some("git")
}

fn forces_add(step: &Step) -> bool {
    let is_force = |word: &str| {
        word == "--force" || (word.starts_with('-') && !word.starts_with("--") && word.contains('f'))
    };
    is_git(step)
        && step.args.iter().any(|arg| ["add", "stage"].contains(&arg.text.as_str()))
        && step.args.iter().any(|arg| is_force(&arg.text))
}

fn is_included_again(path: &Path, top: &Path) -> bool {
    let folders = path.ancestors().skip(1).take_while(|folder| folder.starts_with(top));
    let own = [top.join(".git/info/exclude")];
    let mut lists = folders.map(|folder| folder.join(".gitignore")).chain(own).filter(|list| list.is_file());
    lists.any(|list| read_text(&list).is_some_and(|lines| may_include_again(&lines, path)))
}

fn reset((path, top): &(PathBuf, PathBuf)) -> Option<String> {
    let (top, path) = (quote(top.to_str()?), quote(path.to_str()?));
    Some(format!("\"$git\" -C {top} --literal-pathspecs reset -q -- {path} 2>/dev/null\n"))
}

fn script(always: &str, if_forced: &str) -> String {
    format!(
        r#"#!/bin/sh
# hexward's sandbox: runs git, and unstages the empty stand-ins of hidden files.
set -f; IFS=:
for folder in $PATH; do
  [ "$folder" != {WRAPPER_FOLDER} ] && [ -x "$folder/git" ] && git=$folder/git && break
done
unset IFS
case " $* " in *" add "* | *" stage "*) ;; *) exec "${{git:?not found}}" "$@" ;; esac
"${{git:?not found}}" "$@"
status=$?
{always}case " $* " in *" --f"* | *" -f"* | *" -"?"f"* | *" -"??"f"*) ;; *) exit $status ;; esac
{if_forced}exit $status
"#
    )
}
