//! The command lines that `xargs`, `fd` and `parallel` make of their items.

use hexward_shell::quote;

use super::Call;
use crate::analysis::programs::{Invocation, Role, Trait};
use crate::analysis::shell::{HOLE, Stream, Value, Walker, joined};
use crate::path::Access;

/// Beyond this many, the items count as unknown.
const MOST_ITEMS: usize = 64;

/// With these, it cannot be told which items `xargs` hands to one command.
const XARGS_REGROUPING: &[&str] = &["-E", "-e", "--eof", "-s", "--max-chars", "-J"];
/// These exclude each other.
const XARGS_MODES: &[&str] = &["-I", "-i", "--replace", "-n", "--max-args", "-L", "-l", "--max-lines"];
/// With these, `parallel` joins or cuts its items.
const PARALLEL_REGROUPING: &[&str] = &[
    "-X",
    "-m",
    "--xargs",
    "-n",
    "--max-args",
    "-N",
    "-L",
    "-C",
    "--colsep",
    "-0",
    "--null",
    "-d",
    "--delimiter",
];

impl Walker<'_> {
    /// Each command line that `argv` becomes once the program has added its items.
    #[inline(never)]
    pub(super) fn fed_commands(&mut self, call: &Call<'_>, argv: &[Value]) -> Vec<Vec<Value>> {
        let read = &call.read;
        let fed = match read.values(Role::Read).next() {
            Some(list) => self.content_of(list),
            None if read.has(Trait::PrintsNames) => self.names_printed(call),
            None => call.input.clone(),
        };
        let named = read.values(Role::Placeholder).next().map(Value::text);
        let is_implied = read.name != "xargs" || read.has_flag(&["-i", "--replace"]);
        let mark = named.or(is_implied.then_some("{}"));
        let is_marked = |word: &Value| mark.is_some_and(|mark| word.text().contains(mark));
        let batches: Vec<Vec<Value>> = match xargs_batches(read, &fed, mark.is_some()) {
            Some(batches) => {
                batches.iter().map(|batch| batch.iter().copied().map(Value::literal).collect()).collect()
            }
            None => vec![vec![fed.item().with_splitting(!argv.iter().any(is_marked))]],
        };
        let size: usize = argv.iter().map(|word| word.text().len() + 16).sum();
        if !self.spend(size.saturating_mul(batches.len())) {
            return Vec::new();
        }
        let command = |batch: Vec<Value>| match (mark, batch.first()) {
            (Some(mark), Some(item)) if named.is_some() || argv.iter().any(is_marked) => {
                argv.iter().map(|word| word.replaced(mark, item)).collect()
            }
            _ => argv.iter().cloned().chain(batch).collect(),
        };
        // In GNU xargs, a later count turns the placeholder off again.
        let last_mode = read.flags.iter().rfind(|flag| XARGS_MODES.contains(flag));
        let is_cancelled = mark.is_some()
            && match last_mode.copied() {
                Some("-n" | "--max-args") => {
                    read.value_of(&["-n", "--max-args"]).is_some_and(|it| it.text() != "1")
                }
                other => matches!(other, Some("-L" | "-l" | "--max-lines")),
            };
        let unreplaced =
            is_cancelled.then(|| argv.iter().cloned().chain([fed.item().with_splitting(true)]).collect());
        batches.into_iter().map(command).chain(unreplaced).collect()
    }

    /// GNU parallel: one job for each combination of items. With no command, the items are the commands.
    #[inline(never)]
    pub(super) fn parallel(&mut self, call: &mut Call<'_>) {
        let start = call.read.uses.iter().find(|each| each.role == Role::Joined).map(|each| each.at);
        let words = start.and_then(|at| call.args.get(at..)).unwrap_or_default();
        let command = words.split(is_separator).next().unwrap_or_default();
        // The `parallel` of moreutils takes each word after `--` for a command.
        if call.read.dashes.is_some() && command.len() == words.len() {
            command
                .iter()
                .filter(|word| word.text().contains(' '))
                .for_each(|word| drop(self.new_shell(call, word, None)));
        }
        let sources = self.sources(call, words.get(command.len()..).unwrap_or_default());
        let mut jobs = combinations(&sources).unwrap_or_else(|| vec![vec![Value::unknown(); sources.len()]]);
        if call.read.has_flag(&["--pipe", "--pipepart"]) || call.read.name == "sem" {
            jobs = vec![Vec::new()];
        } else if call.read.has_unknown_flag || call.read.has_flag(PARALLEL_REGROUPING) {
            let item = sources.first().and_then(|items| items.first()).filter(|item| item.is_hidden());
            jobs.push(vec![item.cloned().unwrap_or_else(Value::unknown).with_splitting(true)]);
        }
        let mark = call.read.values(Role::Placeholder).next().map(|mark| mark.text().to_owned());
        let is_quoted = call.read.has_flag(&["-q", "--quote"]);
        for items in jobs {
            if command.is_empty() {
                self.new_shell(call, &joined(&items), None);
                continue;
            }
            let mut job = Job { items: &items, is_quoted, ..Job::default() };
            job.write(command, mark.as_deref());
            self.new_shell(call, &Value::literal(job.text), Some(&job.positional));
        }
    }

    /// The lists of items: those of `-a`, those after each `:::` and `::::`, or else the input's lines.
    fn sources(&mut self, call: &mut Call<'_>, words: &[Value]) -> Vec<Vec<Value>> {
        let mut sources: Vec<_> =
            call.read.values(Role::Read).map(|file| lines(&self.content_of(file))).collect();
        let mut names_files = false;
        for word in words {
            if is_separator(word) {
                names_files = word.text().starts_with("::::");
                sources.extend((!names_files).then(Vec::new));
            } else if names_files {
                self.use_file(call.step, word, Access::Read);
                sources.push(lines(&self.content_of(word)));
            } else if let Some(items) = sources.last_mut() {
                items.push(word.clone());
            }
        }
        sources.retain(|items| !items.is_empty());
        if sources.is_empty() {
            sources.push(lines(call.input));
        }
        sources
    }
}

/// The items that `xargs` hands to each command. `None` if they cannot be known.
fn xargs_batches<'t>(read: &Invocation<'_>, input: &'t Stream, replaces: bool) -> Option<Vec<Vec<&'t str>>> {
    let text = input.text().filter(|text| !text.contains(HOLE))?;
    if read.has_unknown_flag || read.has_flag(XARGS_REGROUPING) {
        return None;
    }
    let delimiter = match (read.value_of(&["-d", "--delimiter"]), read.has_flag(&["-0", "--null"])) {
        (None, by_nul) => by_nul.then_some('\0'),
        (Some(_), true) => return None,
        (Some(delimiter), false) => Some(match delimiter.known()? {
            "\\n" => '\n',
            "\\t" => '\t',
            other => other.parse().ok()?,
        }),
    };
    let rows = text.lines().map(str::trim_start).filter(|row| !row.is_empty());
    let rows: Vec<Vec<&str>> = match delimiter {
        Some(delimiter) => {
            text.split_terminator(delimiter).take(MOST_ITEMS + 1).map(|item| vec![item]).collect()
        }
        // Quotes group words, and a blank at a line's end continues the line.
        None if text.contains(['"', '\'', '\\']) || text.contains(" \n") || text.contains("\t\n") => {
            return None;
        }
        None if replaces => rows.take(MOST_ITEMS + 1).map(|row| vec![row]).collect(),
        None => rows.take(MOST_ITEMS + 1).map(|row| row.split_whitespace().collect()).collect(),
    };
    let items = Some(rows.concat()).filter(|items| (1..=MOST_ITEMS).contains(&items.len()))?;
    // `None` if the flag's value is no count, and `Some(None)` if the flag is not given.
    let count = |flags: &[&str]| match read.value_of(flags) {
        Some(value) => value.known()?.parse().ok().filter(|count| *count > 0).map(Some),
        None => Some(read.has_flag(flags).then_some(1)),
    };
    match (count(&["-n", "--max-args"])?, count(&["-L", "-l", "--max-lines"])?, replaces) {
        (None, None, false) => Some(vec![items]),
        (Some(most), None, false) => Some(items.chunks(most).map(<[_]>::to_vec).collect()),
        (None, Some(most), false) => Some(rows.chunks(most).map(<[_]>::concat).collect()),
        (None | Some(1), None, true) => Some(rows),
        _ => None,
    }
}

fn is_separator(word: &Value) -> bool {
    matches!(word.text(), ":::" | ":::+" | "::::" | "::::+")
}

fn lines(stream: &Stream) -> Vec<Value> {
    let is_plain = |text: &&str| !text.contains(HOLE) && (1..=MOST_ITEMS).contains(&text.lines().count());
    match stream.text().filter(is_plain) {
        Some(text) => text.lines().map(Value::literal).collect(),
        None => vec![stream.item()],
    }
}

/// Every way to take one item from each source. `None` if there are too many.
fn combinations(sources: &[Vec<Value>]) -> Option<Vec<Vec<Value>>> {
    sources.get(MOST_ITEMS).is_none().then_some(())?;
    sources.iter().try_fold(vec![Vec::new()], |starts: Vec<Vec<Value>>, items| {
        let longer = |start: &Vec<Value>| -> Vec<Vec<Value>> {
            items.iter().map(|item| start.iter().chain([item]).cloned().collect()).collect()
        };
        (starts.len() * items.len() <= MOST_ITEMS).then(|| starts.iter().flat_map(longer).collect())
    })
}

/// The shell text of one of parallel's jobs. An item that is not known stands in it as a positional parameter.
#[derive(Default)]
struct Job<'i> {
    items: &'i [Value],
    /// The command's own words are quoted too.
    is_quoted: bool,
    text: String,
    positional: Vec<Value>,
    has_items: bool,
}

impl Job<'_> {
    fn write(&mut self, command: &[Value], mark: Option<&str>) {
        self.positional.push(Value::unknown());
        for word in command {
            let text = mark.map_or_else(|| word.text().to_owned(), |mark| word.text().replace(mark, "{}"));
            let mut rest = text.as_str();
            while let Some((before, inside, after)) = next_placeholder(rest) {
                self.write_text(before);
                self.write_items(inside);
                rest = after;
            }
            self.write_text(rest);
            // A glob may expand to any text, and `{= =}` holds Perl.
            self.text.extend((word.pattern().is_some() || text.contains("{=")).then_some(HOLE));
            self.text.push(' ');
        }
        if !self.has_items {
            self.write_items("");
        }
    }

    fn write_text(&mut self, text: &str) {
        match self.is_quoted && !text.is_empty() && !text.contains(HOLE) {
            true => self.text.push_str(&quote(text)),
            false => self.text.push_str(text),
        }
    }

    /// Writes what a placeholder such as `{}`, `{2}` or `{/.}` stands for.
    fn write_items(&mut self, placeholder: &str) {
        self.has_items = true;
        let change = placeholder.trim_start_matches(|c: char| c.is_ascii_digit());
        let number = placeholder.strip_suffix(change).and_then(|digits| digits.parse::<usize>().ok());
        // parallel quotes no item in the place of the program, and its quotes mean little inside others.
        let is_program = self.text.trim().is_empty();
        let is_exposed = is_program || self.text.contains(['"', '\'']) && !self.is_quoted;
        let items =
            self.items.iter().enumerate().filter(|(at, _)| number.is_none_or(|number| number == at + 1));
        for (written, (_, item)) in items.enumerate() {
            self.text.extend((written > 0).then_some(' '));
            match (item.known().map(|known| changed(known, change)), change) {
                (_, "#" | "%") => self.text.push('1'),
                (Some(known), _) if is_program => self.text.push_str(known),
                (Some(known), _) => self.text.push_str(&quote(known)),
                (None, _) if is_exposed => self.text.push(HOLE),
                (None, _) => {
                    let quotes = if item.splits() { "" } else { "\"" };
                    self.text += &format!("{quotes}${{{}}}{quotes}", self.positional.len());
                    self.positional.push(if change.is_empty() { item.clone() } else { Value::unknown() });
                }
            }
        }
    }
}

/// The text before the first placeholder, what stands between its braces, and the text after it.
fn next_placeholder(text: &str) -> Option<(&str, &str, &str)> {
    text.match_indices('{').find_map(|(at, _)| {
        let rest = text.get(at + 1..)?;
        let (inside, after) = rest.split_at_checked(rest.bytes().take(6).position(|byte| byte == b'}')?)?;
        let change = inside.trim_start_matches(|c: char| c.is_ascii_digit());
        matches!(change, "" | "." | "/" | "//" | "/." | "#" | "%").then_some((
            text.get(..at)?,
            inside,
            after.get(1..)?,
        ))
    })
}

/// An item without its ending (`.`), without its folder (`/`), without both, or its folder alone (`//`).
fn changed<'i>(item: &'i str, change: &str) -> &'i str {
    let (folder, name) = item.rsplit_once('/').unwrap_or((".", item));
    let ending = name.rfind('.').map_or(0, |dot| name.len() - dot);
    let without_ending = |path: &'i str| path.get(..path.len() - ending).unwrap_or(path);
    match change {
        "." => without_ending(item),
        "/" => name,
        "/." => without_ending(name),
        "//" => folder,
        _ => item,
    }
}
