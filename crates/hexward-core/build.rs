//! Joins the program tables into one text with a sorted index, so that looking a program up costs a binary
//! search and starting hexward costs nothing.

use std::fmt::Write;
use std::path::PathBuf;
use std::{env, error, fs};

const TABLES: &str = "src/analysis/programs/tables";

fn main() -> Result<(), Box<dyn error::Error>> {
    std::io::Write::write_fmt(&mut std::io::stdout(), format_args!("cargo::rerun-if-changed={TABLES}\n"))?;
    let mut files =
        fs::read_dir(TABLES)?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    files.retain(|file| file.extension().is_some_and(|extension| extension == "table"));
    files.sort();

    let mut entries: Vec<(String, String)> = Vec::new();
    for file in files {
        for line in
            fs::read_to_string(&file)?.lines().filter(|line| !line.is_empty() && !line.starts_with('#'))
        {
            match (line.strip_prefix("  "), entries.last_mut(), line.split_once(": ")) {
                (Some(more), Some((_, body)), _) => write!(body, "\n{more}")?,
                (None, _, Some((names, body))) => entries.push((names.to_owned(), body.to_owned())),
                _ => {
                    return Err(
                        format!("{}: expected `names: meaning`, found {line:?}", file.display()).into()
                    );
                }
            }
        }
    }

    let mut names: Vec<(String, usize)> = Vec::new();
    for (number, (header, _)) in entries.iter().enumerate() {
        names.extend(spelled_out(header).into_iter().map(|name| (name, number)));
    }
    names.sort();
    if let Some([(name, _), _]) = names.windows(2).find(|pair| matches!(pair, [a, b] if a.0 == b.0)) {
        return Err(format!("the tables describe `{name}` twice").into());
    }

    let mut text = String::new();
    let mut keep = |piece: &str| {
        text.push_str(piece);
        (text.len() - piece.len(), text.len())
    };
    let index: Vec<_> = names.iter().map(|(name, number)| (keep(name), number)).collect();
    let bodies: Vec<_> = entries.iter().map(|(_, body)| keep(body)).collect();
    let first_eight =
        |name: &str| name.bytes().chain([0; 8]).take(8).fold(0, |start, byte| start << 8 | u64::from(byte));
    let starts: Vec<u64> = names.iter().map(|(name, _)| first_eight(name)).collect();
    let code = format!(
        "static TEXT: &str = {text:?};\n\
         static NAMES: [(Span, u16); {0}] = {index:?};\n\
         static STARTS: [u64; {0}] = {starts:?};\n\
         const ENTRIES: usize = {1};\n\
         static BODIES: [Span; ENTRIES] = {bodies:?};\n",
        index.len(),
        bodies.len(),
    );
    Ok(fs::write(PathBuf::from(env::var("OUT_DIR")?).join("tables.rs"), code)?)
}

/// `a|b c|d` stands for `a c`, `a d`, `b c` and `b d`.
fn spelled_out(header: &str) -> Vec<String> {
    header.split(' ').fold(vec![String::new()], |starts, choices| {
        let longer = |start: &String| -> Vec<String> {
            choices.split('|').map(|choice| format!("{start} {choice}").trim_start().to_owned()).collect()
        };
        starts.iter().flat_map(longer).collect()
    })
}
