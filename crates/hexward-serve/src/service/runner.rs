//! Seeing a permitted command through: passing on its output, killing it when it is no longer wanted, and storing how
//! it ended. Once it has started nothing here fails, since its caller must learn that it ran.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use hexward::audit::{Event, Layer};
use hexward::hooks::{self, Notes};
use hexward::sandbox::{Execution, Exit, RunOptions, SandboxError, Stream as Pipe};
use hexward::{Permit, ToolCall};
use hexward_core::text::shortened;
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::capture::{Captured, Sink, read_output};
use super::kept_output::OutputWriter;
use super::{CallScope, Request, Shutdown};
use crate::Error;
use crate::metrics::GaugeGuard;
use crate::model::{Answerer, Channel, Ending, Run, RunEnd, Time, new_id};
use crate::problem::Problem;

const REFUSED: u8 = 126;
const POLL: Duration = Duration::from_millis(200);
const HEARTBEAT_SECONDS: u64 = 10;
/// What one detached command may write to the store in a second.
const SAVED_BYTES_A_SECOND: f64 = 1e6;
const WITHHELD: &str = "the command has run, but its result cannot be recorded, so its output is withheld";

/// A command that every replica can see and kill.
pub(crate) struct Runner<'a> {
    request: &'a Request,
    scope: &'a CallScope,
    pub(crate) run: Run,
    call: ToolCall,
    output: Arc<OutputWriter>,
    next_save: Cell<Instant>,
    _holds_up_shutdown: watch::Receiver<()>,
}

/// What a command gave, as the agent may see it.
#[derive(Default)]
pub(crate) struct Ran {
    pub(crate) exit_code: u8,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
    pub(crate) truncated: bool,
    /// Whether the output went to its sink as it came.
    pub(crate) is_passed_on: bool,
    pub(crate) notes: Notes,
    pub(crate) warning: Option<&'static str>,
}

/// How a command is to be run.
pub(crate) struct Terms {
    pub(crate) detached: bool,
    pub(crate) timeout: Option<Duration>,
    pub(crate) approved_by: Option<Answerer>,
}

impl<'a> Runner<'a> {
    /// An error means that nothing has run. The inner one is the sandbox's refusal.
    pub(crate) fn start(
        request: &'a Request,
        scope: &'a CallScope,
        permit: Permit,
        Terms { detached, timeout, approved_by }: Terms,
    ) -> Result<Result<(Self, Execution), SandboxError>, Problem> {
        let (Request { service, caller, .. }, now, call) = (request, Time::now(), permit.call().clone());
        let holds_up_shutdown = service.commands.subscribe();
        if service.has_reached(Shutdown::Killing) {
            return Err(Problem::unavailable("the service is stopping; send the call again"));
        }
        let (sandbox, tenant) = (scope.guard.sandbox()?, caller.tenant.name.clone());
        let command = scope.guard.places().redactor().text(call.field("command").unwrap_or_default());
        let run = Run {
            id: new_id()?,
            session: scope.context.id().to_string(),
            user: caller.token.user.clone(),
            command: shortened(&command, 500).into_owned(),
            started_at: now,
            seen_at: now,
            killed_by: None,
            approved_by,
            detached,
            output_bytes: 0,
            end: None,
        };
        let quota = service.quota_of(caller)?;
        request.spend_key_on(Some(&run.id))?;
        service.registry.store.insert(&tenant, &run)?;
        let options =
            RunOptions::new().quota(quota).stdin(Pipe::Null).stdout(Pipe::Watched).stderr(Pipe::Watched);
        match sandbox.wrap_execution(permit, timeout.into_iter().fold(options, RunOptions::timeout)) {
            Ok(execution) => {
                let (output, next_save) = (OutputWriter::new(&tenant, &run.id).into(), Instant::now().into());
                let runner = Self {
                    request,
                    scope,
                    run,
                    call,
                    output,
                    next_save,
                    _holds_up_shutdown: holds_up_shutdown,
                };
                Ok(Ok((runner, execution)))
            }
            Err(error) => {
                service.save(move |store| store.remove::<Run>(&tenant, &run.id));
                if error.exit_code() == REFUSED {
                    Ok(Err(error))
                } else {
                    Err(hexward::Error::from(error).into())
                }
            }
        }
    }

    /// Waits for its end. A detached command's output is kept; another's goes to `client` as it comes, if it may.
    pub(crate) fn see_through(self, execution: Execution, client: Option<Sink<'_>>) -> Ran {
        let (output, guard) = (&self.output, &self.scope.guard);
        let keep: Sink<'_> = &|channel, text| output.push(channel, text);
        // A hook that may rewrite or withhold the output must see it before the agent does.
        let live = if self.run.detached { Some(keep) } else { client };
        let live = live.filter(|_| !guard.hooks().wants(hooks::Event::PostToolUse));
        let (mut end, captured) = self.follow(execution, live);
        let mut ran = Ran { is_passed_on: live.is_some(), ..self.finish_call(&end, captured) };
        if let (Ending::Failed, Some(why)) = (end.how, &end.reason) {
            let message = format!("hexward: {why}\n");
            live.into_iter().for_each(|sink| sink(Channel::Stderr, &message));
            ran.stderr.push_str(&message);
        }
        if self.run.detached {
            if !ran.is_passed_on {
                keep(Channel::Stdout, &ran.stdout);
                keep(Channel::Stderr, &ran.stderr);
            }
            let brief = |text: &String| shortened(text, 2000).into_owned();
            (end.context, end.halt) =
                (ran.notes.context.iter().map(brief).collect(), ran.notes.halt.as_ref().map(brief));
        }
        let is_saved = self.save_end(end);
        ran.warning = ran.warning.or(self.scope.warning()).or((!is_saved).then_some(CallScope::RECORDS_WAIT));
        ran
    }

    fn follow(&self, mut execution: Execution, live: Option<Sink<'_>>) -> (RunEnd, [Captured; 2]) {
        let _counted = GaugeGuard::new(&self.request.service.metrics.running);
        let redactor = &self.scope.guard.places().redactor();
        thread::scope(|scope| {
            let (open, closed) = mpsc::channel::<()>();
            let pipes =
                [(Channel::Stdout, execution.take_stdout()), (Channel::Stderr, execution.take_stderr())];
            let readers = pipes.map(|(channel, pipe)| {
                let open = open.clone();
                scope.spawn(move || {
                    let _open = open;
                    pipe.map(|pipe| read_output(pipe, live.map(|sink| (sink, channel, redactor))))
                        .unwrap_or_default()
                })
            });
            drop(open);
            let end = match self.watch(&mut execution, &closed) {
                Ok((exit, Some(why))) => RunEnd::new(Ending::Killed, Some(exit.code()), Some(why)),
                Ok((exit, None)) if exit.timed_out() => {
                    RunEnd::new(Ending::TimedOut, Some(exit.code()), Some("it reached its time limit".into()))
                }
                Ok((exit, None)) => RunEnd::new(Ending::Exited, Some(exit.code()), None),
                Err(error) => RunEnd::new(
                    Ending::Failed,
                    Some(error.exit_code()),
                    Some(redactor.text(&error.to_string()).into()),
                ),
            };
            (end, readers.map(|reader| reader.join().unwrap_or_default()))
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
                // The end of a session kills its commands without waiting for this loop.
                let was_killed = exit.signal() == Some(Signal::KILL.as_raw()) && !exit.timed_out();
                return Ok((exit, was_killed.then(|| self.reason_to_kill().ok().flatten()).flatten()));
            }
            if is_quiet {
                pause = (pause * 2).min(POLL);
                thread::sleep(pause);
                if pause < POLL {
                    continue;
                }
            }
            // A command that was recorded and allowed may outlast an outage of the database.
            match self.reason_to_kill() {
                Ok(Some(why)) => {
                    execution.kill();
                    return Ok((execution.wait()?, Some(why)));
                }
                Ok(None) => self.save_output(),
                Err(_) => {}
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
        let stored = store.get_with_revision::<Run>(tenant, &self.run.id)?;
        let Some((run, revision)) = stored.filter(|(run, _)| run.end.is_none()) else {
            return because("its replica was out of touch for too long");
        };
        if run.killed_by.is_none() && run.seen_at.after(HEARTBEAT_SECONDS).has_passed() {
            store.put(tenant, &Run { seen_at: Time::now(), ..run }, revision)?;
            return self.request.renew_key().map(|()| None);
        }
        Ok(run.killed_by.map(|by| format!("{by} asked for it")))
    }

    fn save_output(&self) {
        if self.next_save.get() <= Instant::now()
            && let Ok(bytes) = self.output.save(&self.request.service.registry.store)
        {
            self.next_save.set(Instant::now() + Duration::from_secs_f64(bytes as f64 / SAVED_BYTES_A_SECOND));
        }
    }

    /// Passes the output through the hooks and redaction, and records it.
    fn finish_call(&self, end: &RunEnd, [stdout, stderr]: [Captured; 2]) -> Ran {
        let CallScope { guard, context } = self.scope;
        let exit_code = end.exit_code.unwrap_or_default();
        let truncated = stdout.truncated || stderr.truncated;
        let interrupted = end.how != Ending::Exited;
        let output = json!({ "stdout": stdout.text, "stderr": stderr.text, "exit_code": exit_code, "interrupted": interrupted });
        let finish = || {
            if end.how == Ending::Killed {
                guard.audit().append_outcome(kill_record(&self.run.id, end))?;
            }
            guard.finish(&self.call, output, context)
        };
        let (output, notes, warning) = match finish() {
            Ok(outcome) => (outcome.output, outcome.notes, None),
            Err(error) => {
                crate::log(error);
                (Value::Null, Notes::default(), Some(WITHHELD))
            }
        };
        let text = |value: Option<&Value>| value.and_then(Value::as_str).unwrap_or_default().to_owned();
        let (stdout, stderr) = (text(output.get("stdout").or(Some(&output))), text(output.get("stderr")));
        Ran { exit_code, stdout, stderr, truncated, is_passed_on: false, notes, warning }
    }

    /// This replica knows best, also if another has given the command up for lost.
    fn save_end(&self, end: RunEnd) -> bool {
        let Request { service, caller, .. } = self.request;
        let (tenant, id, output) =
            (caller.tenant.name.clone(), self.run.id.clone(), Arc::clone(&self.output));
        service.save(move |store| {
            output.save(store)?;
            store
                .update(&tenant, &id, |run| Ok(Run { seen_at: end.at, end: Some(end.clone()), ..run }))
                .map(drop)
        })
    }
}

impl Ran {
    pub(crate) fn refused(why: &str) -> Self {
        Self { exit_code: REFUSED, stderr: format!("hexward: {why}\n"), ..Self::default() }
    }
}

pub(super) fn kill_record(run: &str, end: &RunEnd) -> Event {
    Event::new(
        Layer::Sandbox,
        "killed",
        json!({ "kind": "kill", "tool": "Bash", "run": run, "reason": end.reason }),
    )
}
