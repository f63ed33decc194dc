//! The guarded Read, Write and Edit tools.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use hexward_audit::Permit;
use hexward_core::call::{SessionContext, ToolCall};
use hexward_core::path::Access;
use hexward_undo::{Call, Intent, Recording};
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
        let done = self.act(permit.call(), real);
        let output = done.as_ref().map_or_else(|error| json!({ "error": error.to_string() }), Value::clone);
        let finished = self.finish(permit.call(), output, context)?;
        done.map(|_| finished).map_err(Error::file(real))
    }

    fn file_tool(&self, tool: &str, input: Value) -> Result<Value, Error> {
        let permit = self.authorize(&self.file_call(tool, input), self.session())?;
        Ok(self.perform(permit, self.session())?.output)
    }

    /// The output has the shape of Claude Code's, for hooks that were written for it.
    fn act(&self, call: &ToolCall, real: &Path) -> io::Result<Value> {
        let name = real.to_string_lossy();
        let content = match call.tool_name() {
            "Read" => {
                let content = JudgedFile::at(real, false)?.read()?;
                return Ok(
                    json!({ "type": "text", "file": { "filePath": name, "content": String::from_utf8_lossy(&content) } }),
                );
            }
            "Write" => text(call, "content")?.to_owned(),
            "Edit" => {
                edited(&JudgedFile::at(real, false)?, text(call, "old_string")?, text(call, "new_string")?)?
            }
            other => {
                return Err(io::Error::other(format!(
                    "{other:?} is none of the file tools Read, Write and Edit"
                )));
            }
        };
        let notice = self.save_and_write(call.tool_name(), real, content.as_bytes())?;
        Ok(notice.map_or_else(
            || json!({ "filePath": name }),
            |notice| json!({ "filePath": name, "notice": notice }),
        ))
    }

    /// Returns a line for the caller, if the write has destroyed work.
    fn save_and_write(&self, tool: &str, real: &Path, content: &[u8]) -> io::Result<Option<String>> {
        let (places, session) = (self.places(), self.session().id());
        let mut call = Call::new(session.as_str(), format!("{tool} {}", real.display()), places.worktree());
        call.folders.extend(
            self.checker().permissions().folders().further().iter().map(|folder| folder.real().into()),
        );
        let mut recording = self.undo_store().map_err(io::Error::other)?.record(call);
        if !real.starts_with(places.session_tmp(session)) {
            recording.before(Intent::Write(real)).map_err(io::Error::other)?;
        }
        let written = JudgedFile::at(real, true).and_then(|file| {
            match file.open_if_linked().filter(|linked| self.may_write_every_name(linked, &mut recording)) {
                Some(linked) => {
                    linked.write_all_at(content, 0).and_then(|()| linked.set_len(content.len() as u64))
                }
                None => file.replace(content),
            }
        });
        let records = recording.finish().map_err(io::Error::other)?;
        records.iter().try_for_each(|record| self.log_changes(record)).map_err(io::Error::other)?;
        written.map(|()| records.iter().find_map(|record| record.loss_notice(places)))
    }

    /// Whether a command could change the file under each of its names. If not, the one name gets a file of its own.
    fn may_write_every_name(&self, file: &File, recording: &mut Recording) -> bool {
        let (Ok(found), Ok(sandbox)) = (file.metadata(), self.sandbox()) else { return false };
        let mut names = recording.names_of((found.dev(), found.ino()));
        names.sort_unstable();
        names.dedup();
        names.len() as u64 == found.nlink()
            && names.iter().all(|name| sandbox.validate_path(name, Access::Write).allowed)
    }
}

fn edited(file: &JudgedFile<'_>, old: &str, new: &str) -> io::Result<String> {
    let content = String::from_utf8(file.read()?).map_err(|_| io::Error::other("it is not UTF-8 text"))?;
    match content.matches(old).count() {
        1 => Ok(content.replacen(old, new, 1)),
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
