//! The files that hooks run, which are pinned and kept from the agent.

use std::path::{Path, PathBuf};

use hexward_env::Places;
use hexward_shell::{CommandKind, Word, WordPart};
use serde_json::Value;

/// The variables that name the worktree to a hook.
pub const PROJECT_VARIABLES: [&str; 2] = ["CLAUDE_PROJECT_DIR", "HEXWARD_PROJECT_DIR"];

/// Programs that run a file, or another program, named among their arguments.
const RUNNERS: &[&str] = &[
    ".", "bash", "bun", "bunx", "command", "dash", "deno", "env", "exec", "fish", "lua", "nice", "node",
    "nohup", "npx", "perl", "php", "pipx", "pnpm", "poetry", "pwsh", "python", "ruby", "sh", "source",
    "timeout", "ts-node", "tsx", "uv", "uvx", "zsh",
];

const SCRIPT_ENDINGS: &[&str] =
    &["bash", "cjs", "fish", "js", "lua", "mjs", "mts", "php", "pl", "ps1", "py", "rb", "sh", "ts", "zsh"];

/// How far `sh -c 'sh -c ...'` is followed.
const MAX_DEPTH: usize = 4;

/// The files that a `hooks` section runs: modules, programs named by a path, and scripts given to interpreters.
/// They need not exist. Programs found on `PATH`, and files that a hook only reads or writes, are left out.
pub(crate) fn programs(hooks: &Value, places: &Places) -> Vec<PathBuf> {
    fn items(list: Option<&Value>) -> impl Iterator<Item = &Value> {
        list.and_then(Value::as_array).into_iter().flatten()
    }
    let mut finder = Finder { places, folder: places.worktree().to_owned(), found: Vec::new() };
    let groups = hooks.as_object().into_iter().flatten().flat_map(|(_, groups)| items(Some(groups)));
    let mut last = None;
    for handler in groups.flat_map(|group| items(group.get("hooks"))) {
        let module = handler.get("module").and_then(Value::as_str);
        finder.found.extend(module.map(|module| locate(module.as_ref(), places)));
        let Some(command) = handler.get("command").and_then(Value::as_str) else { continue };
        // This runs for every call, and an install repeats one command under each of a host's events.
        if last.replace((command, handler.get("args"))) == Some((command, handler.get("args"))) {
            continue;
        }
        finder.folder = places.worktree().to_owned();
        if handler.get("args").is_some() {
            let words = std::iter::once(command).chain(items(handler.get("args")).filter_map(Value::as_str));
            finder.command(&words.map(|word| expand(word, places)).collect::<Vec<_>>(), 0);
        } else {
            finder.script(command, 0);
        }
    }
    finder.found.sort();
    finder.found.dedup();
    finder.found
}

struct Finder<'a> {
    places: &'a Places,
    /// Where relative paths start.
    folder: PathBuf,
    found: Vec<PathBuf>,
}

impl Finder<'_> {
    fn script(&mut self, text: &str, depth: usize) {
        let script = hexward_shell::parse(text).unwrap_or_else(|error| error.before().clone());
        for command in script.all_commands() {
            if let CommandKind::Simple { words, .. } = &command.kind {
                self.command(&words.iter().map_while(|word| self.text(word)).collect::<Vec<_>>(), depth);
            }
        }
    }

    fn command(&mut self, words: &[String], depth: usize) {
        let Some((program, mut rest)) = words.split_first() else { return };
        if let ("cd", [folder]) = (program.as_str(), rest) {
            self.folder.push(folder);
        }
        if program.contains('/') {
            self.add(program);
        }
        if !is_runner(program) {
            return;
        }
        while let Some((word, after)) = rest.split_first() {
            match (word.as_str(), after.first()) {
                ("-c" | "-lc" | "-ec", Some(text)) if program.ends_with("sh") && depth < MAX_DEPTH => {
                    return self.script(text, depth + 1);
                }
                // Code given inline, or a module: what follows is its data.
                ("-c" | "-m", _) => return,
                _ => {}
            }
            if is_runner(word) {
                return self.command(rest, depth);
            }
            let path = self.folder.join(word);
            let is_script =
                path.extension().is_some_and(|ending| SCRIPT_ENDINGS.iter().any(|known| ending == *known));
            if !word.starts_with('-') && !word.contains('=') && (is_script || path.is_file()) {
                return self.add(word);
            }
            rest = after;
        }
    }

    fn add(&mut self, path: &str) {
        self.found.push(self.folder.join(path).components().collect());
    }

    /// The word as the hook's shell will expand it, if that is known.
    fn text(&self, word: &Word) -> Option<String> {
        let (home, worktree) = (self.places.home().to_str()?, self.places.worktree().to_str()?);
        let part = |(position, part): (usize, &WordPart)| match part {
            WordPart::Bare(text) if position == 0 && text.starts_with("~/") => {
                Some(text.replacen('~', home, 1))
            }
            WordPart::Bare(text) | WordPart::Quoted(text) => Some(text.clone()),
            WordPart::Parameter(variable)
                if PROJECT_VARIABLES.contains(&&*variable.name) || variable.name == "PWD" =>
            {
                Some(worktree.to_owned())
            }
            WordPart::Parameter(variable) => {
                let value =
                    self.places.var(&variable.name).and_then(|value| value.to_str()).map(str::to_owned);
                match &variable.operation {
                    None => value,
                    Some(operation) if operation.operator == ":-" => {
                        value.or_else(|| self.text(operation.operands.first()?))
                    }
                    Some(_) => None,
                }
            }
            WordPart::Command { .. } if word.source.as_str().contains("git rev-parse --show-toplevel") => {
                Some(worktree.to_owned())
            }
            _ => None,
        };
        word.parts.iter().enumerate().map(part).collect()
    }
}

/// Fills in the worktree where no shell will.
pub fn expand(word: &str, places: &Places) -> String {
    if !word.contains('$') {
        return word.to_owned();
    }
    let worktree = places.worktree().to_string_lossy();
    PROJECT_VARIABLES
        .iter()
        .fold(word.to_owned(), |word, name| word.replace(&format!("${{{name}}}"), &worktree))
}

/// Fills in `~` and the worktree's variables.
pub fn locate(path: &Path, places: &Places) -> PathBuf {
    let path = path.to_str().map_or_else(|| path.into(), |text| PathBuf::from(expand(text, places)));
    let whole = path
        .strip_prefix("~")
        .map_or_else(|_| places.worktree().join(&path), |rest| places.home().join(rest));
    whole.components().collect()
}

fn is_runner(program: &str) -> bool {
    let name = Path::new(program).file_name().and_then(|name| name.to_str()).unwrap_or(program);
    RUNNERS.contains(&name)
        || RUNNERS.contains(&name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.'))
}
