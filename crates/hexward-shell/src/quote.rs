//! Writing words back.

use std::borrow::Cow;
use std::fmt::Write;

const RESERVED: &[&str] = &[
    "case", "coproc", "do", "done", "elif", "else", "esac", "fi", "for", "function", "if", "in", "select",
    "then", "time", "until", "while",
];

/// Writes `text` so that bash reads it back as one argument, with as little quoting as that takes.
///
/// Control characters become `$'...'` escapes, so the result is one line. For the first word of a command,
/// use [`join`].
///
/// ```
/// assert_eq!(hexward_shell::quote("--color=never"), "--color=never");
/// assert_eq!(hexward_shell::quote("it's"), r"'it'\''s'");
/// ```
pub fn quote(text: &str) -> Cow<'_, str> {
    let plain = |c: char| c.is_ascii_alphanumeric() || "_-./:,+=@%".contains(c);
    if !text.is_empty() && text.chars().all(plain) {
        Cow::Borrowed(text)
    } else if text.contains(char::is_control) {
        Cow::Owned(escaped(text.as_bytes()))
    } else {
        Cow::Owned(format!("'{}'", text.replace('\'', r"'\''")))
    }
}

/// Writes a program and its arguments as a command that runs exactly them. A program that is named like a
/// keyword or an assignment is quoted.
///
/// ```
/// assert_eq!(hexward_shell::join(["time", "a b"]), "'time' 'a b'");
/// ```
pub fn join(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut line = String::new();
    words.into_iter().for_each(|word| push_word(&mut line, word.as_ref().as_bytes()));
    line
}

/// As [`join`], for words that need not be UTF-8.
///
/// ```
/// assert_eq!(hexward_shell::join_bytes([&b"cat"[..], b"caf\xe9"]), r"cat $'caf\xe9'");
/// ```
pub fn join_bytes<'a>(words: impl IntoIterator<Item = &'a [u8]>) -> String {
    let mut line = String::new();
    words.into_iter().for_each(|word| push_word(&mut line, word));
    line
}

fn push_word(line: &mut String, word: &[u8]) {
    let is_program = line.is_empty();
    if !is_program {
        line.push(' ');
    }
    match str::from_utf8(word).map_or_else(|_| Cow::Owned(escaped(word)), quote) {
        Cow::Borrowed(word) if is_program && (word.contains('=') || RESERVED.contains(&word)) => {
            line.extend(["'", word, "'"]);
        }
        word => line.push_str(&word),
    }
}

fn escaped(text: &[u8]) -> String {
    let in_hex = |written: &mut String, bytes: &[u8]| {
        for byte in bytes {
            let _ = write!(written, r"\x{byte:02x}");
        }
    };
    let mut written = String::from("$'");
    for chunk in text.utf8_chunks() {
        for c in chunk.valid().chars() {
            match c {
                '\n' => written.push_str(r"\n"),
                '\t' => written.push_str(r"\t"),
                '\'' | '\\' => written.extend(['\\', c]),
                _ if c.is_control() => in_hex(&mut written, c.encode_utf8(&mut [0; 4]).as_bytes()),
                _ => written.push(c),
            }
        }
        in_hex(&mut written, chunk.invalid());
    }
    written + "'"
}
