//! The specifier of a `Bash(...)` rule.

mod certain;
mod generous;
mod words;

use std::sync::OnceLock;

pub(crate) use generous::plain_operand;

use self::words::Shape;
use crate::analysis::{Program, Step};
use crate::glob::stars_match;
use crate::permission::rule::Match;

/// Programs that run whatever their arguments say.
const RUNS_ANYTHING: &[&str] = &[
    "python",
    "python3",
    "node",
    "deno",
    "bun",
    "ruby",
    "perl",
    "php",
    "npx",
    "bunx",
    "uvx",
    "ssh",
    "docker",
    "pwsh",
    "powershell",
    "osascript",
    "source",
    "uv",
    "uv run",
    "npm exec",
    "pnpm dlx",
    "pnpm exec",
    "docker run",
    "docker exec",
    "python -c",
    "python3 -c",
    "node -e",
    "bundle exec",
    "poetry run",
    "mise exec",
];
/// Programs with which some argument loses work or publishes.
const DOES_DAMAGE: &[&str] = &[
    "rm",
    "rm -rf",
    "git",
    "git push",
    "git reset",
    "git checkout",
    "git clean",
    "gh",
    "gh api",
    "kubectl",
    "terraform",
    "aws",
    "gcloud",
    "az",
    "curl",
    "wget",
    "rsync",
    "scp",
    "kill",
    "pkill",
    "chmod",
    "dd",
    "psql",
    "mysql",
    "npm",
];

/// A pattern for simple commands.
#[derive(Clone, Debug)]
pub(crate) struct CommandPattern {
    /// The specifier, with a final `:*` written as ` *`.
    text: String,
    /// It was written with `:*`, so that as a deny or ask, `rake db:*` covers `rake db:drop` too.
    has_colon: bool,
    /// Most rules never meet their program, so their words are split only when one does.
    shape: OnceLock<Box<Shape>>,
}

impl CommandPattern {
    /// The error says why no command can match, and what to write. Only a `generous` pattern may hold a pipe.
    pub(crate) fn parse(specifier: &str, generous: bool) -> Result<Self, String> {
        let mistyped =
            || [": *", ":**"].iter().find_map(|end| specifier.strip_suffix(end)).filter(|_| generous);
        let start = specifier.strip_suffix(":*").or_else(mistyped);
        let mut text =
            start.map_or_else(|| specifier.trim().to_owned(), |start| [start.trim(), " *"].concat());
        let mut has_colon = start.is_some();
        if generous && text.contains(":* ") {
            let ends_word = |word: &&str| word.ends_with(char::is_alphanumeric);
            let spelled =
                |word: &str| word.strip_suffix(":*").filter(ends_word).map(|word| [word, " *"].concat());
            let words = text.split(' ').map(|word| spelled(word).unwrap_or_else(|| word.to_owned()));
            (text, has_colon) = (words.collect::<Vec<_>>().join(" "), true);
        }
        // No program has a colon in its name, so `git:push` is `git push`.
        let is_name = |name: &str| {
            !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
        };
        if generous
            && text.split_once(':').is_some_and(|(name, rest)| is_name(name) && !rest.starts_with(['*', ':']))
        {
            text = text.replacen(':', " ", 1);
        }
        if text.contains('\\') {
            // Claude Code escapes these when it saves a rule.
            text = text
                .split("\\\\")
                .map(|part| part.replace("\\(", "(").replace("\\)", ")"))
                .collect::<Vec<_>>()
                .join("\\");
        }
        if text.starts_with(" *") && !generous {
            return Err("nothing stands before `:*`; name a command".to_owned());
        }
        let pattern = Self { text, has_colon, shape: OnceLock::new() };
        if pattern.has_operators()
            && (pattern.shape().is_list || !generous && !pattern.shape().upstream.is_empty())
        {
            return Err("each command of a list or a pipe is decided alone; write a rule for each".to_owned());
        }
        Ok(pattern)
    }

    /// The specifier that allows this step and no other, if one can.
    pub(crate) fn narrowest(step: &Step) -> Option<String> {
        let is_own =
            |word: &String| step.assignments.contains(word) || step.args.iter().any(|arg| arg.text == *word);
        let assignments = step.assignments.iter().filter(|word| step.steering.contains(word));
        let is_plain = matches!(step.program, Program::Named(_))
            && !step.text.contains('*')
            && !step.text.contains("$'")
            && step.args.iter().all(|arg| arg.known)
            && step.steering.iter().all(is_own)
            && assignments.clone().all(|word| hexward_shell::quote(word) == **word);
        is_plain.then(|| {
            assignments
                .flat_map(|word| [word, " "])
                .chain([step.text.as_str()])
                .collect::<String>()
                .replace('\\', "\\\\")
        })
    }

    /// The base name of the only program that can match, by which rules are indexed.
    pub(crate) fn program(&self) -> Option<&str> {
        let first = self.words().next().filter(|word| is_plain_word(word) && !self.has_operators());
        let name =
            first.or_else(|| self.shape().program.as_deref().filter(|word| !word.contains(['*', '$'])))?;
        name.rsplit(['/']).next()
    }

    /// A word that every matching command has among its arguments, by which rules for one program are indexed.
    pub(crate) fn keyword(&self) -> Option<&str> {
        let mut words = self.words();
        let is_keyword =
            |word: &&str| is_plain_word(word) && !word.starts_with('-') && !word.contains(['/', '~']);
        words.next().filter(|word| is_plain_word(word) && !self.has_operators())?;
        words.next().filter(is_keyword)
    }

    /// The generous match of a deny or ask rule.
    pub(crate) fn restricts(&self, step: &Step) -> Match {
        generous::restricts(self.shape(), self.has_colon, step)
    }

    /// The certain match of an allow rule.
    pub(crate) fn allows(&self, step: &Step) -> bool {
        certain::allows(&self.text, self.shape(), step)
    }

    /// How many arguments the pattern spells out before its first wildcard. `None` if it has no wildcard.
    pub(crate) fn spelled_arguments(&self) -> Option<usize> {
        let shape = self.shape();
        self.text.contains('*').then(|| shape.words.iter().take_while(|word| !word.contains('*')).count())
    }

    /// Whether, as a deny or ask, this matches every command that `other` allows.
    pub(crate) fn shadows(&self, other: &Self) -> bool {
        stars_match(&self.text, &other.text) || self.text.strip_suffix(" *") == Some(&other.text)
    }

    /// Why allowing this amounts to allowing anything, if it does.
    pub(crate) fn breadth(&self) -> Option<String> {
        let shape = self.shape();
        if shape.program.as_ref().is_some_and(|program| program.starts_with('*')) {
            return Some("it matches any program".to_owned());
        }
        let start = self.text.strip_suffix('*')?.trim_end_matches([' ', '"', '\'']);
        let start =
            start.split(' ').next()?.rfind('/').and_then(|slash| start.get(slash + 1..)).unwrap_or(start);
        if RUNS_ANYTHING.contains(&start) {
            return Some(format!("`{start}` runs any code that it is given"));
        }
        DOES_DAMAGE
            .contains(&start)
            .then(|| format!("it covers every use of `{start}`, also those that destroy or publish"))
    }

    /// A set of one is searched in place, which on so short a text beats the search for a lone character.
    fn words(&self) -> impl Iterator<Item = &str> {
        self.text.split([' '])
    }

    fn has_operators(&self) -> bool {
        self.text.bytes().any(|byte| matches!(byte, b'|' | b';' | b'&' | b'>' | b'<' | b'\n'))
    }

    fn shape(&self) -> &Shape {
        self.shape.get_or_init(|| Box::new(Shape::of(&self.text)))
    }
}

fn is_plain_word(word: &str) -> bool {
    let is_special = |byte| matches!(byte, b'*' | b'=' | b'$' | b'\'' | b'"' | b'\\' | b'{' | b'`' | b'\t');
    !word.is_empty() && !word.bytes().any(is_special)
}
