//! The repository's Markdown pages, taken apart so that their examples can be tried.

use std::fs;
use std::path::{Path, PathBuf};

/// The manual's Rust examples are compiled as doc tests. They stand here because a published crate cannot
/// include a file from outside itself.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/reference/library.md")]
struct Library;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/reference/hooks.md")]
struct Hooks;

/// A fenced block.
pub struct Block {
    /// What follows the opening fence.
    pub language: String,
    /// Its lines.
    pub text: String,
    /// The script of a `<!-- setup: … -->` comment before it.
    pub setup: String,
}

/// One Markdown file.
#[derive(Default)]
pub struct Page {
    /// Its path from the top of the repository.
    pub name: String,
    /// Its fenced blocks.
    pub blocks: Vec<Block>,
    /// What stands between backticks outside them.
    pub spans: Vec<String>,
    /// Where its links lead.
    pub links: Vec<String>,
    /// The names by which a link can reach its headings.
    pub anchors: Vec<String>,
}

/// The top of the repository.
pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize().expect("the repository exists")
}

/// The pages at the top of the repository, and all below `docs`.
pub fn pages() -> Vec<Page> {
    let top = repository();
    let (mut folders, mut pages) = (vec![top.clone()], Vec::new());
    while let Some(folder) = folders.pop() {
        for path in
            fs::read_dir(folder).expect("the folder can be listed").flatten().map(|entry| entry.path())
        {
            let name = path.strip_prefix(&top).expect("it is in the repository").to_string_lossy();
            if name.ends_with(".md") {
                pages.push(Page::parse(&name, &fs::read_to_string(&path).expect("the page can be read")));
            } else if name.starts_with("docs") && path.is_dir() {
                folders.push(path);
            }
        }
    }
    pages
}

impl Page {
    fn parse(name: &str, text: &str) -> Self {
        let mut page = Self { name: name.to_owned(), ..Self::default() };
        let (mut lines, mut setup) = (text.lines(), String::new());
        while let Some(line) = lines.next() {
            if let Some(language) = line.trim_start().strip_prefix("```") {
                let inside = lines.by_ref().take_while(|line| line.trim_start() != "```");
                let text = inside.flat_map(|line| [line, "\n"]).collect();
                page.blocks.push(Block {
                    language: language.into(),
                    text,
                    setup: std::mem::take(&mut setup),
                });
            } else if let Some(comment) = line.strip_prefix("<!-- setup:") {
                setup.extend([comment.trim_end_matches("-->"), "\n"]);
            } else {
                page.read_prose(line);
            }
        }
        page
    }

    fn read_prose(&mut self, line: &str) {
        if line.starts_with('#') {
            let title = line.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
            self.anchors.push(title.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), ""));
        }
        self.spans.extend(line.split('`').skip(1).step_by(2).map(str::to_owned));
        let prose: String = line.split('`').step_by(2).collect();
        self.links
            .extend(prose.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0.to_owned())));
    }
}

/// The words of each call of hexward in a script, with quotes taken off and nothing expanded.
pub fn calls_in(script: &str) -> Vec<Vec<String>> {
    let is_prefix = |word: &String| word == "sudo" || word.contains('=');
    let commands = simple_commands(&script.replace("\\\n", "")).into_iter();
    commands
        .map(|words| words.into_iter().skip_while(is_prefix).collect::<Vec<_>>())
        .filter(|words| words.first().is_some_and(|program| program == "hexward"))
        .collect()
}

/// Enough of the shell's grammar for examples. A redirect ends the command that it follows.
fn simple_commands(script: &str) -> Vec<Vec<String>> {
    let (mut commands, mut words, mut word) = (Vec::new(), Vec::new(), None::<String>);
    let mut characters = script.chars().chain(['\n']);
    while let Some(character) = characters.next() {
        match character {
            '\'' | '"' => {
                word.get_or_insert_default().extend(characters.by_ref().take_while(|c| *c != character))
            }
            ' ' => words.extend(word.take()),
            '#' if word.is_none() => {
                characters.find(|c| *c == '\n');
                commands.push(std::mem::take(&mut words));
            }
            '\n' | '|' | '&' | ';' | '(' | ')' | '<' | '>' => {
                words.extend(word.take());
                commands.push(std::mem::take(&mut words));
            }
            _ => word.get_or_insert_default().push(character),
        }
    }
    commands
}
