//! The guarded Read, Write and Edit tools.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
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
        self.finish_file_call(&permit, self.act(permit.call(), judged_path(&permit)), context)
    }

    /// As [`perform`](Self::perform), for a `Write` of content that is binary or too large for the call. The call
    /// should name that content by its digest, so that the decision is about it.
    pub fn perform_from(
        &self,
        permit: Permit,
        content: impl Read,
        context: &SessionContext,
    ) -> Result<PostOutcome, Error> {
        let done = match permit.call().tool_name() {
            "Write" => self.save_and_write("Write", judged_path(&permit), content),
            other => Err(io::Error::other(format!("the permit is for {other:?}, not for Write"))),
        };
        self.finish_file_call(&permit, done, context)
    }

    /// Opens for reading the very file that a file tool's permit is for. Redacting what is read, and
    /// [finishing](Self::finish) the call, are left to you.
    pub fn open_judged(&self, permit: &Permit) -> Result<File, Error> {
        let real = judged_path(permit);
        JudgedFile::at(real, false).and_then(|file| file.open()).map_err(Error::file(real))
    }

    fn finish_file_call(
        &self,
        permit: &Permit,
        done: io::Result<Value>,
        context: &SessionContext,
    ) -> Result<PostOutcome, Error> {
        let output = done.as_ref().map_or_else(|error| json!({ "error": error.to_string() }), Value::clone);
        let finished = self.finish(permit.call(), output, context)?;
        done.map(|_| finished).map_err(Error::file(judged_path(permit)))
    }

    fn file_tool(&self, tool: &str, input: Value) -> Result<Value, Error> {
        let permit = self.authorize(&self.file_call(tool, input), self.session())?;
        Ok(self.perform(permit, self.session())?.output)
    }

    /// The output has the shape of Claude Code's, for hooks that were written for it.
    fn act(&self, call: &ToolCall, real: &Path) -> io::Result<Value> {
        let content = match call.tool_name() {
            "Read" => {
                let content = JudgedFile::at(real, false)?.read()?;
                return Ok(
                    json!({ "type": "text", "file": { "filePath": real.to_string_lossy(), "content": String::from_utf8_lossy(&content) } }),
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
        self.save_and_write(call.tool_name(), real, content.as_bytes())
    }

    /// The output has a `notice` if the write has destroyed work.
    fn save_and_write(&self, tool: &str, real: &Path, mut content: impl Read) -> io::Result<Value> {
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
                Some(mut linked) => io::copy(&mut content, &mut linked).and_then(|size| linked.set_len(size)),
                None => file.replace(content),
            }
        });
        let notice = match recording.finish() {
            Ok(records) => {
                records.iter().try_for_each(|record| self.log_changes(record)).map_err(io::Error::other)?;
                records.iter().find_map(|record| record.loss_notice(places))
            }
            Err(error) => Some(format!("the file is written, but undo may not list that: {error}")),
        };
        let name = real.to_string_lossy();
        written.map(|()| match notice {
            Some(notice) => json!({ "filePath": name, "notice": notice }),
            None => json!({ "filePath": name }),
        })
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
