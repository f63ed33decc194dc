//! The guarded Read, Write and Edit tools.

use std::io;
use std::path::Path;

use hexward_audit::Permit;
use hexward_core::call::{SessionContext, ToolCall};
use serde_json::{Value, json};

use super::Guard;
use super::judged_file::JudgedFile;
use crate::Error;
use crate::hooks::PostOutcome;

impl Guard {
    /// Reads a text file. Secrets in it are redacted.
    pub fn read(&self, path: impl AsRef<Path>) -> Result<String, Error> {
        let output = self.file_tool("Read", json!({ "file_path": utf8(path.as_ref())? }))?;
        Ok(output.pointer("/file/content").unwrap_or(&output).as_str().unwrap_or_default().to_owned())
    }

    /// Creates or replaces a file, and makes the folders above it.
    pub fn write(&self, path: impl AsRef<Path>, content: &str) -> Result<(), Error> {
        self.file_tool("Write", json!({ "file_path": utf8(path.as_ref())?, "content": content })).map(drop)
    }

    /// Replaces `old`, which must stand in the file exactly once, with `new`.
    pub fn edit(&self, path: impl AsRef<Path>, old: &str, new: &str) -> Result<(), Error> {
        let input = json!({ "file_path": utf8(path.as_ref())?, "old_string": old, "new_string": new });
        self.file_tool("Edit", input).map(drop)
    }

    /// A call of `Read`, `Write` or `Edit`, ready to be decided. Shell commands have a `/tmp` of their own,
    /// so a path there is pointed at what they left.
    pub fn file_call(&self, tool: &str, mut input: Value) -> ToolCall {
        if let Some(Value::String(name)) = input.get_mut("file_path").filter(|_| self.session().sandboxed())
            && let Some(moved) = self.checker().permissions().folders().in_session_tmp(Path::new(name))
        {
            *name = moved.to_string_lossy().into_owned();
        }
        ToolCall::new(tool, input)
    }

    /// Carries out a permitted `Read`, `Write` or `Edit`, and [finishes](Self::finish) it.
    pub fn perform(&self, permit: Permit, context: &SessionContext) -> Result<PostOutcome, Error> {
        let real = judged_path(&permit);
        let done = act(permit.call(), real);
        let output = done.as_ref().map_or_else(|error| json!({ "error": error.to_string() }), Value::clone);
        let finished = self.finish(permit.call(), output, context)?;
        done.map(|_| finished).map_err(Error::file(real))
    }

    fn file_tool(&self, tool: &str, input: Value) -> Result<Value, Error> {
        let permit = self.authorize(&self.file_call(tool, input), self.session())?;
        Ok(self.perform(permit, self.session())?.output)
    }
}

/// The output has the shape of Claude Code's, for hooks that were written for it.
fn act(call: &ToolCall, real: &Path) -> io::Result<Value> {
    let name = real.to_string_lossy();
    match call.tool_name() {
        "Read" => {
            let content = JudgedFile::at(real, false)?.read()?;
            return Ok(
                json!({ "type": "text", "file": { "filePath": name, "content": String::from_utf8_lossy(&content) } }),
            );
        }
        "Write" => {
            let content = text(call, "content")?;
            JudgedFile::at(real, true)?.replace(content.as_bytes())?;
        }
        "Edit" => edit(&JudgedFile::at(real, false)?, text(call, "old_string")?, text(call, "new_string")?)?,
        other => {
            return Err(io::Error::other(format!(
                "{other:?} is none of the file tools Read, Write and Edit"
            )));
        }
    }
    Ok(json!({ "filePath": name }))
}

fn edit(file: &JudgedFile<'_>, old: &str, new: &str) -> io::Result<()> {
    let content = String::from_utf8(file.read()?).map_err(|_| io::Error::other("it is not UTF-8 text"))?;
    match content.matches(old).count() {
        1 => file.replace(content.replacen(old, new, 1).as_bytes()),
        count => Err(io::Error::other(format!(
            "the text to replace stands there {count} times; give one that stands there once"
        ))),
    }
}

fn utf8(path: &Path) -> Result<&str, Error> {
    path.to_str().ok_or_else(|| Error::file(path)(io::Error::other("its name is not UTF-8")))
}

fn judged_path(permit: &Permit) -> &Path {
    let named = permit.analysis().steps.iter().flat_map(|step| &step.files).find_map(|file| file.named());
    named.map_or(Path::new(""), |path| path.real())
}

fn text<'a>(call: &'a ToolCall, field: &str) -> io::Result<&'a str> {
    call.field(field).ok_or_else(|| io::Error::other(format!("the call lacks the text field `{field}`")))
}
