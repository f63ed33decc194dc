//! Deciding calls, one after another, so that the server gets them in the client's order.
//! A call that waits for a person steps aside until the answer comes.

use std::collections::VecDeque;
use std::sync::atomic::Ordering;
use std::sync::mpsc::Receiver;
use std::time::Instant;

use hexward::hooks::{Event, Hook, Reply};
use hexward::{Action, Answer, Ruling};
use hexward_core::redact::Redactor;
use hexward_core::text::{printable, shortened};
use serde_json::{Value, json};

use super::approvals::{Approvals, Standing};
use super::call::{Call, Permitted, misreadable};
use super::catalog::Listing;
use super::follow_up::ANSWER_TIMEOUT;
use super::gateway::{Gateway, pass_on_messages};
use super::pending::Expect;
use super::wire::{CANCELLED, INVALID_PARAMS, Id, Message};
use super::{client, lock, question, tool_list};
use crate::asks;
use crate::error::{Error, tell};
use crate::tools::mcp_spelling;

/// The name under which a changed definition speaks at level 2.
const DEFINITION_CHECK: &str = "tool-definition";
/// The key of the form in `inputRequests` and `inputResponses`.
const FORM: &str = "hexward_approval";
/// Marks a `requestState` as this server's gateway's, also after a restart.
const STATE_MARK: &str = "hexward:";
const MOST_QUESTIONS: usize = 256;

pub enum Job {
    Call(Message),
    /// The response to a form.
    Answer(Message),
    /// The client cancelled a call that the server has not seen.
    Withdraw(Id),
}

/// A decision, and what it rests on.
struct Case {
    ruling: Ruling,
    listing: Listing,
    standing: Standing,
}

/// A call that waits for a person.
///
/// A stateless client holds only its name: random, and good for one answer about this very call.
/// So there is no state to forge or to replay.
struct Question {
    name: String,
    call: Call,
    case: Case,
    since: Instant,
}

impl Question {
    fn is_stateless(&self) -> bool {
        self.call.message.stateless_revision().is_some()
    }
}

/// Where a call goes next.
enum Step {
    Forward(Box<Permitted>),
    Ask(String, Box<Case>),
    Refuse(String),
}

pub struct Judge<'a> {
    gateway: &'a Gateway,
    /// Oldest first.
    questions: VecDeque<Question>,
}

impl<'a> Judge<'a> {
    /// Returns when the client has gone and every call has been dealt with.
    pub fn run(gateway: &'a Gateway, jobs: Receiver<Job>) {
        let mut judge = Self { gateway, questions: VecDeque::new() };
        for job in jobs {
            while let Some(stale) =
                judge.take(|asked| asked.is_stateless() && asked.since.elapsed() > ANSWER_TIMEOUT)
            {
                judge.abandon(stale);
            }
            match job {
                Job::Call(message) => judge.receive(message),
                Job::Answer(response) => judge.receive_answer(&response),
                Job::Withdraw(id) => {
                    let is_it = |asked: &Question| {
                        !asked.is_stateless() && asked.call.message.id() == Some(id.clone())
                    };
                    judge.take(is_it).into_iter().for_each(|asked| judge.abandon(asked));
                }
            }
        }
        while let Some(unanswered) = judge.questions.pop_front() {
            judge.abandon(unanswered);
        }
    }

    fn receive(&mut self, message: Message) {
        let id = message.id();
        if let Err(problem) = Call::read(message, &self.gateway.name).and_then(|call| self.admit(call)) {
            let reason = format!("The call {problem}, so it was not passed on. Mend it and call again.");
            self.gateway.record_unjudged(&reason);
            if let Some(id) = id {
                self.gateway.respond(&id, &Message::error(Some(&id), INVALID_PARAMS, reason));
            }
        }
    }

    /// The error completes "The call ...".
    fn admit(&mut self, mut call: Call) -> Result<(), String> {
        tool_list::fetch_for(self.gateway, &call);
        let catalog = lock(&self.gateway.catalog);
        if let Some(listed) = catalog.mistakable_for(&call.tool) {
            return Err(misreadable("the tool name", &call.tool, &listed));
        }
        let definition = catalog.listing(&call.tool).latest;
        drop(catalog);
        if let Some(problem) = definition.and_then(|definition| call.misreadable_argument(&definition)) {
            return Err(problem);
        }
        let mark = self.state_mark();
        let state = call.message.param("requestState").and_then(Value::as_str);
        let Some(name) = state.and_then(|state| state.strip_prefix(&mark)) else {
            self.advance(call, None);
            return Ok(());
        };
        let asked = self.take(|asked| {
            asked.is_stateless()
                && asked.name == name
                && asked.call.tool == call.tool
                && asked.call.judged == call.judged
        });
        let answer = question::answer(call.message.param("inputResponses").and_then(|all| all.get(FORM)));
        // The server gets back whatever round of its own the question interrupted. A state that is unknown,
        // used or expired counts for nothing, and the call starts afresh.
        for field in ["requestState", "inputResponses"] {
            let before = asked.as_ref().and_then(|asked| asked.call.message.param(field));
            call.message =
                call.message.with_param(field, before).map_err(|error| format!("is faulty ({error})"))?;
        }
        self.advance(call, asked.map(|asked| (asked.case, answer)));
        Ok(())
    }

    fn receive_answer(&mut self, response: &Message) {
        let id = response.id();
        let name = id.as_ref().and_then(Id::as_str);
        if let Some(asked) = self.take(|asked| !asked.is_stateless() && Some(asked.name.as_str()) == name) {
            self.advance(asked.call, Some((asked.case, question::answer(response.value().get("result")))));
        }
    }

    fn advance(&mut self, call: Call, answered: Option<(Case, Answer)>) {
        match self.next_step(&call, answered) {
            Ok(Step::Forward(permitted)) => self.forward(call, permitted),
            Ok(Step::Ask(name, case)) => {
                self.ask(Question { name, call, case: *case, since: Instant::now() })
            }
            Ok(Step::Refuse(reason)) => self.refuse(&call, &reason),
            Err(failure) => {
                let reason = format!("The call was stopped, because it cannot be guarded: {failure}");
                self.gateway.record_unjudged(&reason);
                self.refuse(&call, &reason);
            }
        }
    }

    fn next_step(&self, call: &Call, answered: Option<(Case, Answer)>) -> Result<Step, Error> {
        tool_list::reload(self.gateway)?;
        let listing = lock(&self.gateway.catalog).listing(&call.tool);
        if let Some((case, answer)) = answered
            && (matches!(answer, Answer::No | Answer::Nobody) || self.still_holds(&case, &listing)?)
        {
            return self.settle(call, case, answer);
        }
        let case = self.decide(call, listing)?;
        let decision = &case.ruling.decision;
        if decision.action() != Action::Ask {
            return self.settle(call, case, Answer::Nobody);
        }
        let changed = matches!(case.standing, Standing::Changed(_));
        if !changed && lock(&self.gateway.follow_ups).take_round(call, decision.call()) {
            return self.settle(call, case, Answer::Once);
        }
        match (self.can_ask_about(call), changed) {
            (true, _) => {}
            // That needs an approval of the definition, not of one call.
            (false, true) => return self.settle(call, case, Answer::Nobody),
            (false, false) => return self.ask_by_id(call, case),
        }
        let guard = self.gateway.guard();
        let payload = json!({ "notification_type": "permission_prompt", "message": decision.reason() });
        guard.hooks().raise(Event::Notification, payload, guard.session())?;
        Ok(Step::Ask(self.gateway.new_question_name()?, Box::new(case)))
    }

    fn ask_by_id(&self, call: &Call, case: Case) -> Result<Step, Error> {
        let (guard, decision) = (self.gateway.guard(), &case.ruling.decision);
        let answered =
            asks::answer(&guard, asks::Question::about("mcp", decision), &[decision], guard.session())?;
        drop(guard);
        answered.map_or_else(|refusal| Ok(Step::Refuse(refusal)), |()| self.settle(call, case, Answer::Once))
    }

    fn decide(&self, call: &Call, listing: Listing) -> Result<Case, Error> {
        let standing = self.approvals(call).standing(&listing)?;
        let guard = self.gateway.guard();
        // Only this thread decides, so the hook meets no other call.
        let objection = objection(&standing, &listing).map(|reason| {
            let hook = Hook::callback(DEFINITION_CHECK, move |_| Reply::ask(reason.as_str()));
            guard.hooks().register_hook(Event::PreToolUse, hook.priority(i32::MIN))
        });
        let ruling = guard.decide(&call.judged, guard.session());
        objection.map(|handle| guard.hooks().unregister(handle));
        let ruling = ruling?;
        pass_on_messages(&ruling.notes);
        Ok(Case { ruling, listing, standing })
    }

    /// A yes is void if a deny rule or another definition arrived while the person thought about it.
    fn still_holds(&self, case: &Case, listing: &Listing) -> Result<bool, hexward::Error> {
        let guard = self.gateway.guard();
        let now =
            guard.checker().judge(case.ruling.decision.call(), &case.ruling.answers, guard.session())?;
        Ok(now.action() != Action::Deny && listing.versions.is_subset(&case.listing.versions))
    }

    fn settle(&self, call: &Call, case: Case, answer: Answer) -> Result<Step, Error> {
        let (approvals, definition) = (self.approvals(call), case.listing.latest.as_deref());
        let changed = matches!(case.standing, Standing::Changed(_));
        let decision = &case.ruling.decision;
        let guard = self.gateway.guard();
        let permit = match guard.settle(decision, answer, guard.session()) {
            Ok(permit) => permit,
            Err(hexward::Error::Refused(_)) => {
                let advice = match (decision.action(), answer) {
                    (Action::Ask, Answer::No) => " The approval was declined.".to_owned(),
                    (Action::Ask, _) if changed && approvals.cover(definition)? => {
                        " The server has taken the change back, but the model may have read it. A person can \
                         restart the client."
                            .to_owned()
                    }
                    (Action::Ask, _) if changed => {
                        approvals.hold(definition)?;
                        let (name, tool) = (&self.gateway.name, mcp_spelling(&call.tool));
                        format!(
                            " Nobody gave it. A person can run `hexward mcp --name={name} --accept={tool}`."
                        )
                    }
                    (Action::Ask, _) => " Nobody could be asked, so the call is refused.".to_owned(),
                    _ => String::new(),
                };
                return Ok(Step::Refuse(format!("{decision}{advice}")));
            }
            Err(error) => return Err(error.into()),
        };
        if let Some(reason) = &case.ruling.notes.halt {
            return Ok(Step::Refuse(format!("A hook stops the agent here: {}", printable(reason))));
        }
        let by_person = decision.action() == Action::Ask;
        if (changed && by_person) || (case.standing == Standing::New && definition.is_some()) {
            approvals.approve(definition)?;
            lock(&self.gateway.catalog).forget_earlier_versions(&call.tool, &case.listing);
        }
        let (original, context) = (call.judged.clone(), case.ruling.notes.context);
        Ok(Step::Forward(Box::new(Permitted { permit, original, context })))
    }

    fn can_ask_about(&self, call: &Call) -> bool {
        let shows_forms = match call.message.stateless_revision() {
            Some(_) => question::can_be_asked(call.message.meta("clientCapabilities")),
            None => self.gateway.client_shows_forms.load(Ordering::Relaxed),
        };
        shows_forms && call.message.id().is_some_and(|id| lock(&self.gateway.pending).is_wanted(&id))
    }

    fn ask(&mut self, asked: Question) {
        let changed = matches!(asked.case.standing, Standing::Changed(_));
        let definition = asked.case.listing.latest.as_deref().filter(|_| changed);
        let form = question::form(&asked.case.ruling.decision, definition);
        match asked.call.message.id().filter(|_| asked.is_stateless()) {
            Some(id) => {
                let result = json!({
                    "resultType": "input_required",
                    "inputRequests": { FORM: { "method": question::METHOD, "params": form } },
                    "requestState": self.state_mark() + &asked.name,
                });
                self.gateway.respond(&id, &Message::result(&id, result));
            }
            None => client::send(&Message::request(&Id::named(&asked.name), question::METHOD, form)),
        }
        self.questions.push_back(asked);
        if self.questions.len() > MOST_QUESTIONS
            && let Some(oldest) = self.questions.pop_front()
        {
            self.abandon(oldest);
        }
    }

    /// Closes a question that will get no answer.
    fn abandon(&self, asked: Question) {
        let stateless = asked.is_stateless();
        let reason = match self.settle(&asked.call, asked.case, Answer::Nobody) {
            Ok(Step::Refuse(reason)) => reason,
            Ok(_) => "Nobody approved the call.".to_owned(),
            Err(failure) => failure.to_string(),
        };
        // A stateless request ended with the question.
        if !stateless {
            client::send(&Message::notification(CANCELLED, json!({ "requestId": asked.name })));
            self.refuse(&asked.call, &reason);
        }
    }

    fn forward(&self, mut call: Call, permitted: Box<Permitted>) {
        let runs_as = permitted.permit.call();
        if *runs_as != call.judged {
            match call.message.clone().with_param("arguments", Some(runs_as.tool_input())) {
                Ok(rewritten) => call.message = rewritten,
                Err(error) => {
                    return self.refuse(&call, &format!("A hook's rewrite cannot be sent: {error}"));
                }
            }
        }
        let definition = lock(&self.gateway.catalog).listing(&call.tool).latest;
        let _dispatching = lock(&self.gateway.dispatching);
        let wanted = |id: Id| lock(&self.gateway.pending).dispatch(&id, Expect::ToolResult(permitted));
        if call.message.id().is_none_or(wanted) {
            self.gateway.server.send(&call.message, definition.as_deref());
        }
    }

    fn refuse(&self, call: &Call, reason: &str) {
        let reason = Redactor::new().text(reason);
        match call.message.id() {
            Some(id) => self.gateway.respond(&id, &call.refusal(&id, &reason)),
            None => tell(reason),
        }
    }

    fn take(&mut self, is_it: impl Fn(&Question) -> bool) -> Option<Question> {
        self.questions.remove(self.questions.iter().position(is_it)?)
    }

    fn approvals(&self, call: &Call) -> Approvals {
        Approvals::of(self.gateway.guard().places(), &self.gateway.name, &call.tool)
    }

    fn state_mark(&self) -> String {
        format!("{STATE_MARK}{}:", self.gateway.name)
    }
}

fn objection(standing: &Standing, listing: &Listing) -> Option<String> {
    let Standing::Changed(fields) = standing else { return None };
    if listing.latest.is_none() {
        return Some("the server no longer lists this tool as it did when it was approved.".to_owned());
    }
    // The names are the server's text, and the model reads this.
    let fields: Vec<String> =
        fields.iter().take(6).map(|field| mcp_spelling(&shortened(field, 24))).collect();
    Some(format!("the tool's definition has changed since it was approved ({}).", fields.join(", ")))
}
