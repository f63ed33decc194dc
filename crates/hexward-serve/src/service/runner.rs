//! Seeing a permitted command through: passing on its output, and killing it when it is no longer wanted.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use hexward::Permit;
use hexward::audit::{Event, Layer};
use hexward::sandbox::{Execution, Exit, RunOptions, SandboxError, Stream as Pipe};
use hexward_core::redact::Redactor;
use hexward_core::text::shortened;
use serde_json::json;

use super::{CallScope, Request, Shutdown, Stream};
use crate::Error;
use crate::metrics::GaugeGuard;
use crate::model::{Run, Time, new_id};
use crate::problem::Problem;

const POLL: Duration = Duration::from_millis(200);
const HEARTBEAT_SECONDS: u64 = 10;
/// Of each stream. What is streamed has no limit.
const MAX_CAPTURED: usize = 8 << 20;

/// What a command gave, before the hooks and redaction.
pub(crate) struct RunOutput {
    pub(crate) exit: Exit,
    pub(crate) stdout: Captured,
    pub(crate) stderr: Captured,
    pub(crate) killed: bool,
}

#[derive(Default)]
pub(crate) struct Captured {
    pub(crate) text: String,
    pub(crate) truncated: bool,
}

/// A command that every replica can see and kill, for as long as this lives.
pub(crate) struct Runner<'a> {
    request: &'a Request,
    scope: &'a CallScope,
    pub(crate) id: String,
}

impl<'a> Runner<'a> {
    pub(crate) fn register(
        request: &'a Request,
        scope: &'a CallScope,
        command: &str,
    ) -> Result<Self, Problem> {
        let (Request { service, caller, .. }, now) = (request, Time::now());
        let run = Run {
            id: new_id()?,
            session: scope.context.id().to_string(),
            user: caller.token.user.clone(),
            command: shortened(&Redactor::new().text(command), 500).into_owned(),
            started_at: now,
            seen_at: now,
            killed_by: None,
        };
        service.registry.store.insert(&caller.tenant.name, &run)?;
        Ok(Self { request, scope, id: run.id })
    }

    /// With `live`, output is passed on, redacted, as it comes.
    pub(crate) fn run(
        &self,
        permit: Permit,
        options: RunOptions,
        live: Option<&Stream>,
    ) -> Result<RunOutput, hexward::Error> {
        let _counted = GaugeGuard::new(&self.request.service.metrics.running);
        let options = options.stdin(Pipe::Null).stdout(Pipe::Watched).stderr(Pipe::Watched);
        let mut execution = self.scope.guard.sandbox()?.wrap_execution(permit, options)?;
        let redactor = &self.scope.guard.places().redactor();
        thread::scope(|scope| {
            let (open, closed) = mpsc::channel::<()>();
            let readers = [("stdout", execution.take_stdout()), ("stderr", execution.take_stderr())].map(
                |(name, pipe)| {
                    let open = open.clone();
                    scope.spawn(move || {
                        let _open = open;
                        pipe.map(|pipe| read_output(pipe, live.map(|stream| (stream, name, redactor))))
                            .unwrap_or_default()
                    })
                },
            );
            drop(open);
            let watched = self.watch(&mut execution, &closed);
            let [stdout, stderr] = readers.map(|reader| reader.join().unwrap_or_default());
            let (exit, why) = watched?;
            if let Some(why) = &why {
                let context = json!({ "kind": "kill", "tool": "Bash", "run": self.id, "reason": why });
                self.scope.guard.audit().append(Event::new(Layer::Sandbox, "killed", context))?;
            }
            Ok(RunOutput { exit, stdout, stderr, killed: why.is_some() })
        })
    }

    /// Returns how it ended and, if it was killed, why.
    fn watch(
        &self,
        execution: &mut Execution,
        closed: &mpsc::Receiver<()>,
    ) -> Result<(Exit, Option<String>), SandboxError> {
        // The end follows the pipes' closing within moments, unless the command has closed them itself.
        let mut pause = Duration::from_micros(250);
        loop {
            let is_quiet = closed.recv_timeout(POLL) == Err(RecvTimeoutError::Disconnected);
            if let Some(exit) = execution.try_wait()? {
                return Ok((exit, None));
            }
            if is_quiet {
                pause = (pause * 2).min(POLL);
                thread::sleep(pause);
                if pause < POLL {
                    continue;
                }
            }
            // A command that was recorded and allowed may outlast an outage of the database.
            if let Ok(Some(why)) = self.reason_to_kill() {
                execution.kill();
                return Ok((execution.wait()?, Some(why)));
            }
        }
    }

    fn reason_to_kill(&self) -> Result<Option<String>, Error> {
        let Request { service, caller, .. } = self.request;
        let because = |why: &str| Ok(Some(why.to_owned()));
        if self.request.is_disconnected() {
            return because("the client hung up");
        }
        if service.has_reached(Shutdown::Killing) {
            return because("the service is stopping");
        }
        if !service.is_admitted(&caller.tenant.name, self.scope.context.id().as_str(), &caller.token.id)? {
            return because("its session has ended, or its token no longer holds");
        }
        let (store, tenant) = (&service.registry.store, &caller.tenant.name);
        let Some((run, revision)) = store.get_with_revision::<Run>(tenant, &self.id)? else {
            return because("its replica was out of touch for too long");
        };
        if run.killed_by.is_none() && run.seen_at.after(HEARTBEAT_SECONDS).has_passed() {
            store.put(tenant, &Run { seen_at: Time::now(), ..run }, revision)?;
            return Ok(None);
        }
        Ok(run.killed_by.map(|by| format!("{by} asked for it")))
    }
}

impl Drop for Runner<'_> {
    fn drop(&mut self) {
        // What cannot be removed now goes stale, and the maintenance removes it.
        let _ = self.request.service.registry.store.remove::<Run>(&self.request.caller.tenant.name, &self.id);
    }
}

fn read_output(mut pipe: File, live: Option<(&Stream, &str, &Redactor)>) -> Captured {
    let mut live = live.map(|(stream, name, redactor)| (stream, name, redactor.stream(), Decoder::default()));
    let (mut kept, mut buffer) = (Vec::new(), vec![0; 32 << 10]);
    loop {
        let piece = match pipe.read(&mut buffer) {
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            read => buffer.get(..read.unwrap_or(0)).unwrap_or_default(),
        };
        if kept.len() <= MAX_CAPTURED {
            kept.extend_from_slice(piece);
        }
        if let Some((stream, name, redacting, decoder)) = &mut live {
            let is_end = piece.is_empty();
            let text =
                decoder.decode(&if is_end { redacting.finish() } else { redacting.push(piece) }, is_end);
            if !text.is_empty() {
                stream.send(name, json!({ "data": text }));
            }
        }
        if piece.is_empty() {
            break;
        }
    }
    let truncated = kept.len() > MAX_CAPTURED;
    if truncated {
        // Cut between words, since half a secret would not be recognised.
        kept.truncate(MAX_CAPTURED);
        kept.truncate(kept.iter().rposition(u8::is_ascii_whitespace).unwrap_or(MAX_CAPTURED));
    }
    Captured { text: String::from_utf8_lossy(&kept).into_owned(), truncated }
}

/// Holds back the start of a character whose rest has not come yet.
#[derive(Default)]
struct Decoder(Vec<u8>);

impl Decoder {
    fn decode(&mut self, piece: &[u8], is_end: bool) -> String {
        self.0.extend_from_slice(piece);
        let open =
            if is_end { 0 } else { self.0.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len()) };
        let rest = self.0.split_off(self.0.len() - open);
        String::from_utf8_lossy(&std::mem::replace(&mut self.0, rest)).into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_character_may_be_split_anywhere() {
        let bytes = ["a文🙂".as_bytes(), b"\xff", "é".as_bytes(), b"\xe6"].concat();
        for size in 1..bytes.len() {
            let mut decoder = Decoder::default();
            let text: String = bytes.chunks(size).map(|piece| decoder.decode(piece, false)).collect();
            assert_eq!(text + &decoder.decode(&[], true), String::from_utf8_lossy(&bytes));
        }
    }
}
