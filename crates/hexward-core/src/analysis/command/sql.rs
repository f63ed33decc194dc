//! What the statements given to a database client do.

use super::Call;
use crate::analysis::Effect;
use crate::analysis::programs::{Role, Trait};
use crate::analysis::shell::{HOLE, Stream, Value, Walker};
use crate::path::Access;

const DESTROYING: &[&str] =
    &["drop", "truncate", "delete", "dropdatabase", "deletemany", "deleteone", "findoneanddelete", "remove"];
const CHANGING: &[&str] = &[
    "insert",
    "update",
    "alter",
    "create",
    "grant",
    "revoke",
    "merge",
    "call",
    "copy",
    "insertone",
    "insertmany",
    "updateone",
    "updatemany",
    "replaceone",
    "bulkwrite",
    "findoneandupdate",
    "findoneandreplace",
    "findandmodify",
    "load",
];
/// With these, quoted text may be run as a statement.
const EVALUATING: &[&str] = &[
    "execute",
    "exec",
    "do",
    "prepare",
    "gexec",
    "eval",
    "dblink",
    "dblink_exec",
    "runcommand",
    "admincommand",
];
/// After these, `delete` names an event or a right.
const BEFORE_EVENTS: &[&str] = &["on", "before", "after", "of"];

/// The client's own commands, each at the start of a line.
const INCLUDES: &[&str] = &[".read", "\\i", "\\ir", "\\include", "\\include_relative", "\\.", "source", ":r"];
const ESCAPES: &[&str] = &[".shell", ".system", "system", "!!"];
/// These replace the whole database.
const RESTORES: &[&str] = &[".restore"];

/// How many files of statements are read for one step.
const MOST_FILES: usize = 8;

impl Walker<'_> {
    #[inline(never)]
    pub(super) fn statements(&mut self, call: &mut Call<'_>) {
        let mut texts: Vec<String> = call.read.values(Role::Sql).map(|sql| sql.text().to_owned()).collect();
        let mut files: Vec<Value> = call.read.values(Role::SqlFile).cloned().collect();
        match call.input {
            Stream::Nothing => {}
            // With statements as operands, the client leaves its input alone.
            _ if call.read.uses.iter().any(|each| each.role == Role::Sql && each.flag.is_none()) => {}
            Stream::File(file) => files.push(Value::clone(file)),
            input => texts.push(input.text().map_or_else(|| HOLE.into(), str::to_owned)),
        }
        let given = texts.len();
        let (mut is_unseen, mut files_read, mut next) = (false, 0, 0);
        while next < texts.len() || !files.is_empty() {
            if let Some(text) = texts.get(next) {
                is_unseen |= text.split(';').any(|statement| statement.trim_start().starts_with(HOLE));
                files.extend(self.client_commands(call, text));
                next += 1;
            } else if let Some(file) = files.pop() {
                files_read += 1;
                let text = (files_read <= MOST_FILES).then(|| self.text_of(&file)).flatten();
                is_unseen |= text.is_none();
                texts.extend(text);
            }
        }

        let is_server = call.read.has(Trait::Network);
        let database = call.operand(0).filter(|_| !is_server);
        let holds_data = is_server
            || call.read.has_unknown_flag
            || database.is_some_and(|file| file.is_hidden() || self.exists(file));
        let is_in_memory = !is_server && database.is_none_or(|file| file.text() == ":memory:");
        let is_attached = || texts.iter().any(|text| has_verb(text, &["attach", "open"]));
        // A schema's file drops what it is about to create, which harms no new database.
        let judged = if holds_data { texts.len() } else { given };
        if (!is_in_memory || is_attached())
            && texts.iter().take(judged).any(|text| has_verb(text, DESTROYING))
        {
            call.step.find(Effect::DestroysWork, "deletes data from a database");
        } else if holds_data && texts.iter().flat_map(|text| text.split(';')).any(updates_every_row) {
            call.step.find(Effect::DestroysWork, "overwrites every row of a table");
        } else if holds_data && texts.iter().flat_map(|text| text.split(';')).any(replaces_table) {
            call.step.find(Effect::DestroysWork, "replaces a table");
        } else if is_unseen && holds_data && !is_server {
            call.step
                .find(Effect::DestroysWork, "runs statements that cannot be known beforehand on a database");
        }
        let is_doubtful = files_read > 0 || texts.iter().any(|text| text.contains(HOLE));
        if is_server && (is_doubtful || texts.iter().any(|text| has_verb(text, CHANGING))) {
            call.step.find(Effect::Publishes, "may change a database that others use");
        }
    }

    /// Follows the lines that the client carries out itself, and returns the files of statements that they name.
    fn client_commands(&mut self, call: &mut Call<'_>, text: &str) -> Vec<Value> {
        let mut files = Vec::new();
        for line in text.split(['\n', ';']).map(str::trim) {
            let (verb, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
            let argument = rest.trim().trim_matches(['"', '\'']);
            let is_own = verb.starts_with(['.', '\\']);
            let piped = argument.strip_prefix('|').filter(|_| is_own);
            let escaped = line.split_once("\\!").map(|(_, command)| command);
            let program = line
                .to_ascii_lowercase()
                .find(" program '")
                .and_then(|at| line.get(at..)?.split('\'').nth(1));
            let is_one_word = !argument.is_empty() && !argument.contains(' ');
            if let Some(command) = ESCAPES.contains(&verb).then_some(rest).or(escaped).or(piped).or(program) {
                call.step.steer(verb);
                self.new_shell(call, &Value::literal(command), None);
            } else if INCLUDES.iter().any(|it| it.eq_ignore_ascii_case(verb)) && (is_own || is_one_word) {
                let file = Value::literal(argument);
                self.use_file(call.step, &file, Access::Read);
                files.push(file);
            } else if verb == ".load" {
                call.step.steer(verb);
            } else if RESTORES.contains(&verb) {
                call.step.find(Effect::DestroysWork, "replaces the content of a database");
            }
        }
        files
    }

    /// What a file will hold when the program reads it, if that can be known.
    fn text_of(&mut self, file: &Value) -> Option<String> {
        let content = self.content_of(file);
        let text = match (content.text(), self.paths(file)?.as_slice()) {
            (Some(text), _) => text.to_owned(),
            (None, [path]) if !self.disk.written.contains_key(path.real()) => {
                self.disk.facts.text(path.real())?
            }
            _ => return None,
        };
        self.spend(text.len() / 16).then_some(text)
    }
}

fn updates_every_row(statement: &str) -> bool {
    let is_update =
        statement.split_whitespace().next().is_some_and(|verb| verb.eq_ignore_ascii_case("update"));
    is_update && !has_verb(statement, &["where"])
}

fn replaces_table(statement: &str) -> bool {
    statement.split_whitespace().take(4).map(str::to_lowercase).eq(["create", "or", "replace", "table"])
}

/// Whether one of the verbs stands in the statements, other than in a quoted value or a comment.
fn has_verb(text: &str, verbs: &[&str]) -> bool {
    let is_among = |word: &str, list: &[&str]| list.iter().any(|known| known.eq_ignore_ascii_case(word));
    let is_gap = |c: char| !c.is_alphanumeric() && c != '_';
    let code = without_values(text).filter(|code| !code.split(is_gap).any(|word| is_among(word, EVALUATING)));
    code.as_deref().unwrap_or(text).split(';').any(|statement| {
        let words = || statement.split(is_gap).filter(|word| !word.is_empty());
        let is_event =
            |before, word: &str| word.eq_ignore_ascii_case("delete") && is_among(before, BEFORE_EVENTS);
        [""].into_iter()
            .chain(words())
            .zip(words())
            .any(|(before, word)| is_among(word, verbs) && !is_event(before, word))
    })
}

/// The text without its quoted values and comments. `None` where dialects disagree on where those end.
fn without_values(mut text: &str) -> Option<String> {
    let mut code = String::new();
    while let Some(at) = text.find(['\'', '"', '-', '/', '#', '`', '$', '[']) {
        let (before, rest) = text.split_at_checked(at)?;
        let (first, after) = rest.split_at_checked(1)?;
        let has_quote =
            |end: &str| after.split(end).next().is_some_and(|inside| inside.contains(['\'', '"']));
        code.extend([before, " "]);
        text = match first {
            "'" | "\"" => after.split_once(first).filter(|(value, _)| !value.contains('\\'))?.1,
            "-" if after.starts_with("- ") => after.split_once('\n').map_or("", |(_, rest)| rest),
            "/" if after.starts_with("* ") => after.split_once("*/")?.1,
            // A quote in what one dialect takes for a comment or a name would hide the text after it.
            "-" if after.starts_with('-') && has_quote("\n") => return None,
            "/" if after.starts_with(['/', '*']) && has_quote("\n") => return None,
            "$" if after.starts_with('$') => return None,
            "#" | "`" | "["
                if has_quote(if first == "#" {
                    "\n"
                } else if first == "[" {
                    "]"
                } else {
                    "`"
                }) =>
            {
                return None;
            }
            _ => after,
        };
    }
    Some(code + text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_statement_destroys() {
        for text in [
            "select * from log where action = 'delete'",
            "select 'it''s a drop', \"delete\" -- then drop it",
            "create table a (b references c on delete cascade)",
            "/* drop */ select 1",
        ] {
            assert!(!has_verb(text, DESTROYING), "{text}");
        }
        for text in [
            "select 'a'; DROP TABLE b",
            "-- it's time\ndelete from a where b = 'c'",
            "# it's time\ndelete from a; # that's it",
            "select 'a\\''; drop table b; -- '",
            "select 'drop table ' || name from t \\gexec",
            "pragma foreign_keys = on; delete from a",
            "/*! drop table a */",
            "db.users.remove({})",
        ] {
            assert!(has_verb(text, DESTROYING), "{text}");
        }
    }
}
