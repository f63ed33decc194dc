//! Keeping a person's "always", and the grants that they pick from `hexward suggest`.

use std::fs::OpenOptions;
use std::io::Write;
use std::path::PathBuf;

use hexward_env::{Places, files};
use jsonc_parser::cst::{CstInputValue, CstRootNode};
use serde_json::{Value, json};

use crate::keys::network::ALLOWED_REQUESTS;
use crate::keys::permissions::ALLOW;
use crate::keys::sandbox::{ALLOW_READ, ALLOW_WRITE};
use crate::{SettingsError, json, trust};

const LOCAL_FILE: &str = ".hexward/settings.local.json";

/// One entry of a list in the settings that spares a prompt.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Grant {
    /// An allow rule.
    Rule(String),
    /// An allow rule for the simple commands that match a regular expression.
    Commands(String),
    /// One kind of request that sandboxed commands may send.
    Request {
        /// The host and port.
        host: String,
        /// As in `GET /manual/**`.
        request: String,
    },
    /// An absolute path that sandboxed commands may read.
    Read(String),
    /// An absolute path that sandboxed commands may change.
    Write(String),
}

impl Grant {
    /// The key of its list.
    pub fn key(&self) -> &'static str {
        match self {
            Self::Rule(_) | Self::Commands(_) => ALLOW.path,
            Self::Request { .. } => ALLOWED_REQUESTS.path,
            Self::Read(_) => ALLOW_READ.path,
            Self::Write(_) => ALLOW_WRITE.path,
        }
    }

    /// As it stands in that list.
    pub fn value(&self) -> Value {
        match self {
            Self::Commands(regex) => json!({ "rule": "Bash", "regex": regex }),
            Self::Request { host, request } => json!({ "host": host, "requests": [request] }),
            Self::Rule(text) | Self::Read(text) | Self::Write(text) => json!(text),
        }
    }

    /// The text of a settings file with these added. Its comments and layout are kept.
    pub fn add_all(grants: &[Self], text: &str) -> Result<String, String> {
        let root = CstRootNode::parse(text, &json::SYNTAX).map_err(|error| error.to_string())?;
        for grant in grants {
            let (above, name) = grant.key().rsplit_once('.').unwrap_or_default();
            let object =
                above.split('.').fold(root.object_value_or_set(), |at, key| at.object_value_or_set(key));
            let (list, value) = (object.array_value_or_set(name), grant.value());
            let is_new = list.elements().is_empty();
            if !list.elements().iter().any(|known| known.to_serde_value().as_ref() == Some(&value)) {
                list.append(as_input(&value));
            }
            if is_new {
                list.ensure_multiline();
            }
        }
        Ok(root.to_string())
    }
}

/// A grant holds no numbers or switches.
fn as_input(value: &Value) -> CstInputValue {
    match value {
        Value::Object(fields) => CstInputValue::Object(
            fields.iter().map(|(name, field)| (name.clone(), as_input(field))).collect(),
        ),
        Value::Array(list) => CstInputValue::Array(list.iter().map(as_input).collect()),
        text => CstInputValue::String(text.as_str().unwrap_or_default().to_owned()),
    }
}

/// Adds allow rules to the project's `.hexward/settings.local.json`, keeping its comments and keeping it out of git.
/// Returns that file.
pub fn save_allow_rules(places: &Places, rules: &[String]) -> Result<PathBuf, SettingsError> {
    save_grants(places, &rules.iter().cloned().map(Grant::Rule).collect::<Vec<_>>())
}

/// The same for any grants. They apply at once, and all else in the file stays as trusted as it was.
pub fn save_grants(places: &Places, grants: &[Grant]) -> Result<PathBuf, SettingsError> {
    let file = places.worktree().join(LOCAL_FILE);
    let fault = |message: String| SettingsError::new(&file, None, message);
    if !trust::is_untracked(&file, places) {
        return Err(fault("git tracks this file, or it is a link, so a rule in it would wait; add the rule to your own settings".to_owned()));
    }
    let text = crate::read(&file, hexward_core::permission::SourceKind::Local)?.unwrap_or_default();
    let text = Grant::add_all(grants, &text).map_err(|error| fault(format!("{error}; mend it first")))?;
    files::replace(&file, text.as_bytes())
        .and_then(|()| trust::answers::accept(&file, grants, places))
        .map_err(|error| fault(format!("it cannot be written: {error}")))?;
    exclude_from_git(places)
        .map_err(|error| fault(format!("it cannot be kept out of git: {error}; add it to .gitignore")))?;
    Ok(file)
}

fn exclude_from_git(places: &Places) -> std::io::Result<()> {
    let Some((_, git_dir)) = places.git_dirs() else { return Ok(()) };
    let list = git_dir.join("info/exclude");
    let known = files::read_text(&list).unwrap_or_default();
    if known.lines().any(|line| line == LOCAL_FILE) {
        return Ok(());
    }
    std::fs::create_dir_all(git_dir.join("info"))?;
    let start = if known.is_empty() || known.ends_with('\n') { "" } else { "\n" };
    // The list is the agent's to change, so a link in its place is not followed.
    let mut options = OpenOptions::new();
    std::os::unix::fs::OpenOptionsExt::custom_flags(&mut options, libc::O_NOFOLLOW);
    writeln!(options.append(true).create(true).open(list)?, "{start}{LOCAL_FILE}")
}
