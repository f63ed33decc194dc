//! Claude Code's tools that carry files between this machine and its service, past the model.

use serde_json::Value;

use super::ToolCall;
use crate::path::Access;

/// The files of one such call.
pub(crate) struct Transfer<'a> {
    /// `Read` if they are sent out, and `Write` if something is fetched into them.
    pub access: Access,
    pub paths: Vec<&'a str>,
}

impl<'a> Transfer<'a> {
    /// `None` for a call that carries no file. An error if its files cannot be told.
    pub fn of(call: &'a ToolCall) -> Result<Option<Self>, String> {
        let (access, fields): (_, &[&str]) = match (call.tool_name(), call.field("action")) {
            ("ShareOnboardingGuide", _) => {
                return Ok(Some(Self { access: Access::Read, paths: vec!["ONBOARDING.md"] }));
            }
            ("Artifact", Some("read_asset")) => (Access::Write, &["out_dir"]),
            ("Artifact", _) => (Access::Read, &["file_path", "file_paths", "files"]),
            ("SendUserFile" | "SendFile", _) => (Access::Read, &["files"]),
            ("SendUserMessage", _) => (Access::Read, &["attachments"]),
            ("Projects", _) => (Access::Read, &["local_path"]),
            _ => return Ok(None),
        };
        let mut paths = Vec::new();
        for field in fields {
            let values = match call.tool_input().get(field) {
                None | Some(Value::Null) => &[],
                Some(Value::Array(values)) => values.as_slice(),
                Some(value) => std::slice::from_ref(value),
            };
            for value in values {
                let no_path = || format!("{} needs paths in `{field}`", call.tool_name());
                paths.push(value.as_str().ok_or_else(no_path)?);
            }
        }
        Ok((!paths.is_empty()).then_some(Self { access, paths }))
    }
}
