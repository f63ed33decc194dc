//! The folders that a person has opened in a running client, which keeps them in no file.
//!
//! They last as long as its process does, over `/clear` and `/resume`, and so are stored under its id.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;

use hexward::Places;
use hexward_env::files::{make_private_folder, read_text};
use serde::{Deserialize, Serialize};

use super::client;
use crate::process::Process;

const FORMAT: u32 = 1;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Opened {
    /// By `/add-dir`.
    Added(PathBuf),
    /// A prompt that was answered yes also offered to stop asking about it. The client does not say which it was.
    Offered(Offer),
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Offer {
    pub folder: PathBuf,
    pub is_writable: bool,
    /// Those of the command, whose paths the client evidently checks.
    pub programs: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct Line {
    version: u32,
    /// Tells the client from an earlier process of its id.
    started: u64,
    opened: Opened,
}

impl Opened {
    pub fn all(places: &Places) -> Vec<Self> {
        read(places, own_client())
    }

    pub fn store(self, places: &Places) -> io::Result<()> {
        let client = own_client();
        let Some(started) = client.started().filter(|_| !read(places, client).contains(&self)) else {
            return Ok(());
        };
        make_private_folder(&folder(places))?;
        for entry in fs::read_dir(folder(places))?.flatten() {
            let other = entry.file_name().to_str().and_then(|name| name.parse().ok()).map(Process);
            if other.is_some_and(|other| other.started().is_none()) {
                let _ = fs::remove_file(entry.path());
            }
        }
        let line = serde_json::to_string(&Line { version: FORMAT, started, opened: self })? + "\n";
        File::options().append(true).create(true).open(file(places, client))?.write_all(line.as_bytes())
    }
}

fn read(places: &Places, client: Process) -> Vec<Opened> {
    let Some(text) = read_text(&file(places, client)) else { return Vec::new() };
    let (lines, started) =
        (text.lines().filter_map(|line| serde_json::from_str::<Line>(line).ok()), client.started());
    lines
        .filter(|line| line.version == FORMAT && Some(line.started) == started)
        .map(|line| line.opened)
        .collect()
}

fn own_client() -> Process {
    client().unwrap_or_else(Process::caller)
}

fn folder(places: &Places) -> PathBuf {
    places.state_dir().join("clients")
}

fn file(places: &Places, client: Process) -> PathBuf {
    folder(places).join(client.0.to_string())
}
