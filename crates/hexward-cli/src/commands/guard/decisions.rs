//! Deciding a call, keeping the decision while a person is asked, and turning it into a permit.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use hexward::hooks::Event;
use hexward::{Action, Answer, Decision, Error, Guard, Permit, Ruling, SessionContext, ToolCall};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Value, json};

use super::fault::Fault;
use super::lock;
use super::session::{ForModel, Session};
use crate::terminal::describe_ask;

/// Of asks, and of other decisions. A client need not come back for one.
const MOST_KEPT: usize = 1024;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Call {
    tool_name: String,
    tool_input: Value,
    cwd: Option<PathBuf>,
    /// False if the client will run even one of the guard's own tools itself.
    sandboxed: Option<bool>,
    /// True for a tool that the client's author wrote and named.
    own: Option<bool>,
}

/// What `run` and `authorize` act on.
#[derive(Deserialize)]
#[serde(rename_all = "lowercase", deny_unknown_fields)]
pub enum Subject {
    /// To be decided now, with nobody to ask.
    Call(Call),
    Decided {
        ticket: u64,
        answer: Option<Said>,
    },
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Said {
    Once,
    Always,
    No,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Question {
    call: Call,
    /// Whether the client puts an ask to a person.
    #[serde(default)]
    asks: bool,
}

/// Who carries out a call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Runner {
    Guard,
    Client,
}

/// A decision, with all that it was made in.
#[derive(Clone)]
pub struct Decided {
    /// Its log holds the decision's record.
    guard: Arc<Guard>,
    pub ruling: Ruling,
    pub context: SessionContext,
    ticket: Option<u64>,
}

/// Decisions that have not been settled. Asks are kept apart, so that no run of other calls pushes one out.
#[derive(Default)]
pub struct Tickets {
    next: AtomicU64,
    asks: Mutex<BTreeMap<u64, Decided>>,
    others: Mutex<BTreeMap<u64, Decided>>,
}

pub fn check(session: &Session, question: Question) -> Result<Decided, Fault> {
    let guard = session.guard();
    let (call, context) = question.call.prepare(&guard, Runner::Guard)?;
    let ruling = guard.checker().check(&call, &context)?;
    Ok(Decided { guard, ruling, context, ticket: None })
}

pub fn decide(session: &Session, question: Question) -> Result<Decided, Fault> {
    let decided = Decided::new(session, question.call, Runner::Guard)?;
    let Decided { guard, ruling: Ruling { decision, .. }, context, .. } = &decided;
    if question.asks && decision.action() == Action::Ask {
        let payload = json!({ "notification_type": "permission_prompt", "message": decision.reason() });
        guard.hooks().raise(Event::Notification, payload, context)?;
    }
    Ok(session.tickets.keep(decided))
}

/// Records the answer, and gives the permit or the refusal.
pub fn settle(session: &Session, subject: Subject, runner: Runner) -> Result<(Permit, Decided), Fault> {
    let (decided, answer) = match subject {
        Subject::Call(call) => (Decided::new(session, call, runner)?, Answer::Nobody),
        Subject::Decided { ticket, answer } => {
            let answer = answer.map_or(Answer::Nobody, Answer::from);
            (session.tickets.take(ticket)?.decided_anew(session, answer, runner)?, answer)
        }
    };
    let permit = match decided.guard.settle(decided.decision(), answer, &decided.context) {
        Err(Error::Refused(decision)) if answer == Answer::No && decision.action() == Action::Ask => {
            return Err(Fault::refused(decided, format_args!("a person refused. {decision}")));
        }
        Err(Error::Refused(decision)) => return Err(Fault::refused(decided, decision)),
        settled => settled?,
    };
    if answer == Answer::Always {
        session.reload()?;
    }
    Ok((permit, decided))
}

pub fn is_built_in(tool: &str) -> bool {
    matches!(tool, "Bash" | "Read" | "Write" | "Edit")
}

impl Call {
    pub fn prepare(self, guard: &Guard, runner: Runner) -> Result<(ToolCall, SessionContext), Fault> {
        let is_own = self.own == Some(true);
        let is_confined = runner == Runner::Guard
            && !is_own
            && self.sandboxed != Some(false)
            && is_built_in(&self.tool_name);
        let mut context = guard.session().clone().with_sandbox(is_confined);
        if let Some(cwd) = self.cwd {
            let missing = |error| Fault::bad_request(format_args!("cannot start in {cwd:?}: {error}"));
            context =
                context.with_cwd(guard.session().cwd().join(&cwd).join(".").canonicalize().map_err(missing)?);
        }
        let call = match is_confined && self.tool_name != "Bash" {
            true => guard.file_call(&self.tool_name, self.tool_input),
            false => ToolCall::new(self.tool_name, self.tool_input).with_own(is_own),
        };
        Ok((call, context))
    }
}

impl From<Said> for Answer {
    fn from(said: Said) -> Self {
        match said {
            Said::Once => Self::Once,
            Said::Always => Self::Always,
            Said::No => Self::No,
        }
    }
}

impl Decided {
    fn new(session: &Session, call: Call, runner: Runner) -> Result<Self, Fault> {
        let guard = session.guard();
        let (call, context) = call.prepare(&guard, runner)?;
        let ruling = guard.decide(&call, &context)?;
        session.tell_user(&ruling.notes);
        Ok(Self { guard, ruling, context, ticket: None })
    }

    pub fn decision(&self) -> &Decision {
        &self.ruling.decision
    }

    /// Settings and files may have changed while the decision waited. The stricter of then and now holds.
    fn decided_anew(mut self, session: &Session, answer: Answer, runner: Runner) -> Result<Self, Fault> {
        let then = self.decision();
        if answer == Answer::No && then.action() == Action::Allow {
            return Err(Fault::refused(self, "a person refused this call"));
        }
        if then.approver_given(answer).is_none() {
            return Ok(self);
        }
        // Much is approved only because the sandbox will confine it.
        if runner == Runner::Client && then.call().is_shell() && self.context.sandboxed() {
            return Err(Fault::bad_request(
                "this command was decided for the sandbox; let the guard run it, or decide it as not sandboxed",
            ));
        }
        let now = session.guard().checker().replay(then.call(), &self.ruling.answers, &[], &self.context)?;
        if now.approver_given(answer).is_none() {
            self.ruling.decision = now;
        } else if now.action() == Action::Ask && fingerprint(&now) != fingerprint(then) {
            return Err(Fault::refused(
                self,
                "the call has come to mean something else while it waited; make it again",
            ));
        }
        Ok(self)
    }
}

impl Serialize for Decided {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Fields<'a> {
            #[serde(flatten)]
            decision: &'a Decision,
            #[serde(flatten)]
            call: &'a ToolCall,
            rewritten: bool,
            ticket: Option<u64>,
            prompt: Option<String>,
            fingerprint: Option<String>,
            #[serde(flatten)]
            notes: ForModel,
        }
        let decision = self.decision();
        let ask = Some(decision).filter(|decision| decision.action() == Action::Ask);
        let fields = Fields {
            decision,
            call: decision.call(),
            rewritten: self.ruling.rewritten,
            ticket: self.ticket,
            prompt: ask.map(describe_ask),
            fingerprint: ask.map(fingerprint),
            notes: (&self.ruling.notes).into(),
        };
        fields.serialize(serializer)
    }
}

/// A yes to one input, folder or grant is no yes to another.
fn fingerprint(decision: &Decision) -> String {
    let (call, cwd) = (decision.call(), decision.cwd().to_string_lossy());
    let mut bound = json!([cwd, call.tool_name(), call.tool_input(), decision.needs().to_string()]);
    bound.sort_all_objects();
    hexward_env::sha256(bound.to_string())
}

impl Tickets {
    fn keep(&self, decided: Decided) -> Decided {
        let ticket = self.next.fetch_add(1, Ordering::Relaxed);
        let mut kept =
            lock(if decided.decision().action() == Action::Ask { &self.asks } else { &self.others });
        kept.insert(ticket, decided.clone());
        if kept.len() > MOST_KEPT {
            kept.pop_first();
        }
        Decided { ticket: Some(ticket), ..decided }
    }

    fn take(&self, ticket: u64) -> Result<Decided, Fault> {
        let taken = [&self.asks, &self.others].into_iter().find_map(|kept| lock(kept).remove(&ticket));
        taken.ok_or_else(|| {
            Fault::new("conflict", "this decision has been used or is too old; decide the call again")
        })
    }
}
