//! A host's tool call, before it runs.

use hexward::audit::{self, Layer};
use hexward::hooks::HookAnswer;
use hexward::permission::Level;
use hexward::{Action, Decision, Ruling, SessionContext, ToolCall};
use hexward_core::analysis;
use hexward_core::path::Access;
use serde_json::{Value, json};

use super::Translate;
use crate::answer::{Answer, Effect, Opinion};
use crate::asks::{self, Question, grants};
use crate::error::Error;
use crate::payload::Payload;
use crate::saving::{self, CallId};
use crate::session::{Asking, Session, Wrapping};
use crate::tools::Translation;
use crate::wrapper::pending::{PendingCall, PendingCalls, Prompt};
use crate::wrapper::{rewrite, tmp};

/// hexward denies or asks. Its allow would skip the host's own rules, so it gives none.
pub(super) fn respond(
    session: &Session,
    mut payload: Payload,
    translate: Translate<'_>,
) -> Result<Answer, Error> {
    let (tool, input) = payload.take_tool().map_err(Error::Input)?;
    let translation = match translate(&tool, input.clone(), &payload) {
        Ok(translation) => translation,
        Err(problem) => return Ok(Answer { effect: refuse(session, &tool, &problem)?, ..Answer::default() }),
    };
    let is_command = matches!(translation.calls.as_slice(), [call] if call.is_shell());
    let mut case = Case {
        session,
        context: (session.context.clone().with_cwd(&translation.cwd))
            .with_sandbox(session.wrapping.has_sandbox()),
        is_command,
        id: CallId::of(&payload),
        agent: payload.text("agent_id").map(str::to_owned),
        tool,
        input,
        translation,
        answer: Answer::default(),
    };
    session.guard.hooks().set_host_fields(payload.fields);
    let effect = case.effect()?;
    Ok(Answer { effect, ..case.answer })
}

/// One call of a host's tool.
struct Case<'a> {
    session: &'a Session,
    context: SessionContext,
    /// Whether the host starts a shell for it.
    is_command: bool,
    id: CallId,
    agent: Option<String>,
    tool: String,
    input: Value,
    translation: Translation,
    /// What there is to say besides the effect.
    answer: Answer,
}

impl Case<'_> {
    fn effect(&mut self) -> Result<Effect, Error> {
        let session = self.session;
        let (mut new_input, mut decisions, mut hook_answers) = (None, Vec::new(), Vec::new());
        for call in self.translation.calls.clone() {
            let adjusted = self.adjusted(&call)?;
            let Ruling { decision, answers, notes, .. } = session.guard.decide(&adjusted, &self.context)?;
            self.answer.notes.absorb(&notes);
            if decision.action() == Action::Deny {
                return Ok(Effect::Deny(decision.to_string()));
            }
            if *decision.call() != call {
                new_input = self.translation.host_input(decision.call());
                if new_input.is_none() {
                    let problem = format!(
                        "a hook rewrote a part of this {} call, which cannot be passed back",
                        self.tool
                    );
                    return refuse(session, &self.tool, &problem);
                }
            }
            decisions.push(decision);
            hook_answers = answers;
        }
        if let (true, Wrapping::Broken(problem)) = (self.is_command, &session.wrapping) {
            return refuse(session, &self.tool, problem);
        }
        let wrapped = decisions.first().filter(|_| self.is_wrapped());
        if let (Some(decision), Wrapping::Rewrite) = (wrapped, &session.wrapping)
            && let Some(problem) =
                rewrite::obstacle(decision.call().field("command").unwrap_or_default(), session.places())?
        {
            return refuse(session, &self.tool, &problem);
        }
        let open: Vec<&Decision> = decisions.iter().filter(|decision| self.needs_person(decision)).collect();
        let opinion = match self.ask(&open)? {
            Ok(opinion) => opinion,
            Err(refusal) => return Ok(Effect::Deny(refusal)),
        };
        if let Some(reason) = saving::save(session, &self.id, &self.tool, &decisions)? {
            return Ok(Effect::Deny(reason));
        }
        if let Some(decision) = wrapped {
            let prompt = if open.is_empty() { Prompt::None } else { Prompt::Shown };
            new_input = self.hand_over(decision, hook_answers, prompt)?.or(new_input);
        }
        Ok(Effect::Proceed(opinion, new_input))
    }

    fn is_wrapped(&self) -> bool {
        self.is_command && self.session.wrapping.has_sandbox()
    }

    /// A command without a wrapper that the model has copied, or a file tool's call that points at the session's `/tmp`.
    fn adjusted(&mut self, call: &ToolCall) -> Result<ToolCall, Error> {
        let Session { guard, wrapping, name, .. } = self.session;
        if self.is_command && *wrapping == Wrapping::Rewrite {
            return rewrite::unwrapped(call, name);
        }
        let can_move = wrapping.has_sandbox() && self.translation.host_input(call).is_some();
        let Some(moved) = can_move.then(|| tmp::redirect(call, guard, &self.context, None)).flatten() else {
            return Ok(call.clone());
        };
        self.answer.notes.context.push(moved.explanation());
        Ok(moved.call)
    }

    /// Where only the mode asks, the host's own flow goes on, if it has one.
    fn needs_person(&self, decision: &Decision) -> bool {
        let host_never_asks = self.session.asking == Asking::Never && self.is_wrapped();
        decision.action() == Action::Ask
            && (decision.level() != Level::Fallback || host_never_asks || opens_secret(decision))
    }

    /// Has the host put the `open` decisions to a person, or looks for that person's yes. The inner error is the refusal.
    fn ask(&self, open: &[&Decision]) -> Result<Result<Option<Opinion>, String>, Error> {
        let (Session { guard, name, asking, .. }, Some(first)) = (self.session, open.first()) else {
            return Ok(Ok(None));
        };
        if *asking == Asking::Prompt {
            let reasons: Vec<String> = open.iter().map(ToString::to_string).collect();
            let grants = self.is_wrapped().then(|| grants::of_a_yes(first)).flatten();
            return Ok(Ok(Some(Opinion::Ask(reasons.join(" ") + &grants.unwrap_or_default()))));
        }
        let question = match self.translation.calls.len() {
            1 => Question::about(name, first),
            _ => Question::about_tool(name, &self.tool, self.input.clone(), first),
        };
        let answered = asks::answer(guard, question, open, &self.context)?;
        // The wrapper settles a command when it runs.
        if answered.is_ok() && !self.is_wrapped() {
            for decision in open {
                drop(guard.settle(decision, hexward::Answer::Once, &self.context)?);
            }
        }
        Ok(answered.map(|()| None))
    }

    /// Leaves the command for the wrapper. Returns the input that starts the wrapper, if the host needs one.
    fn hand_over(
        &self,
        decision: &Decision,
        answers: Vec<HookAnswer>,
        prompt: Prompt,
    ) -> Result<Option<Value>, Error> {
        let session = self.session;
        let pending = PendingCalls::of(session.places(), self.context.id());
        pending.set_project(session.places().cwd())?;
        let ticket = pending.add(&PendingCall {
            call: decision.call().clone(),
            cwd: self.context.cwd().to_owned(),
            mode: session.live_mode,
            answers: Some(answers),
            needs: Some(decision.needs().clone()),
            prompt,
            agent: self.agent.clone(),
            tool_results: None,
        })?;
        if session.wrapping != Wrapping::Rewrite {
            return Ok(None);
        }
        let wrapped = rewrite::wrapped(decision.call(), session.name, self.context.id(), &ticket)?;
        let input = self.translation.host_input(&wrapped);
        input.map(Some).ok_or_else(|| Error::input("this command cannot be passed back to the host"))
    }
}

/// Whether a file tool reads or sends a secret file that it names. No host asks about that by itself.
pub(crate) fn opens_secret(decision: &Decision) -> bool {
    let is_secret = |found: &analysis::Finding| found.effect == analysis::Effect::ReadsSecrets;
    let reads_a_file = |file: &analysis::FileUse| {
        file.access == Access::Read && file.roots().any(|path| path.real().is_file())
    };
    let mut steps = decision.analysis().steps.iter();
    !decision.call().is_shell()
        && steps.any(|step| step.findings.iter().any(is_secret) && step.files.iter().any(reads_a_file))
}

/// Denies a call that cannot be put to the levels.
pub(crate) fn refuse(session: &Session, tool: &str, problem: &str) -> Result<Effect, Error> {
    let reason = format!("This call is denied, because {problem}.");
    let context = json!({"kind": "decision", "tool": tool, "cwd": session.context.cwd().to_string_lossy(), "reason": reason});
    session.guard.audit().append(audit::Event::new(Layer::Permission, "deny", context))?;
    Ok(Effect::Deny(reason))
}
