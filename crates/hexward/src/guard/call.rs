//! One call from start to end: decide, record, run, redact, record.

use hexward_audit::Permit;
use hexward_core::call::{SessionContext, ToolCall};
use hexward_core::permission::{Action, Answer, Approver, Decision};
use hexward_sandbox::network::keep_grant;
use hexward_settings::save_allow_rules;
use serde_json::{Value, json};

use super::refusals::Refusals;
use super::{Guard, Ruling, records};
use crate::Error;
use crate::hooks::{Event, PostOutcome};

impl Guard {
    /// Guards one call of your own tool. `run` is called only with a permit, and must act on the permit's call, which a
    /// hook may have rewritten. It returns the output for the agent, and anything else that you want back.
    ///
    /// The call counts as [`ToolCall::own`], unless it is one of `Bash`, whose permit the sandbox takes.
    pub fn call<T>(
        &self,
        call: &ToolCall,
        context: &SessionContext,
        run: impl FnOnce(Permit) -> Result<(Value, T), Error>,
    ) -> Result<(PostOutcome, T), Error> {
        let own = (call.tool_name() != "Bash").then(|| call.clone().with_own(true));
        let permit = self.authorize(own.as_ref().unwrap_or(call), context)?;
        let permitted = permit.call().clone();
        let (output, rest) = run(permit)?;
        Ok((self.finish(&permitted, output, context)?, rest))
    }

    /// Decides the call, and puts an ask to the [`asker`](super::Builder::asker). Without one, an ask is a refusal.
    pub fn authorize(&self, call: &ToolCall, context: &SessionContext) -> Result<Permit, Error> {
        let decision = self.decide(call, context)?.decision;
        let answer = self.ask(&decision, context)?;
        self.settle(&decision, answer, context)
    }

    /// Runs the `PreToolUse` hooks, decides the call, and records the decision.
    pub fn decide(&self, call: &ToolCall, context: &SessionContext) -> Result<Ruling, Error> {
        let ruling = self.checker().check(call, context)?;
        let decision = &ruling.decision;
        self.log.record_decision(decision, ruling.rewritten.then_some(call), context.sandboxed())?;
        if decision.is_classifier_override() {
            self.announce(Event::YoloOverride, decision, Some(Approver::Classifier), context)?;
        }
        match decision.action() {
            Action::Allow => {
                self.announce(Event::PermissionGranted, decision, decision.approver(), context)?
            }
            Action::Deny => self.refuse(decision, true, context)?,
            Action::Ask => {}
        }
        Ok(ruling)
    }

    fn ask(&self, decision: &Decision, context: &SessionContext) -> Result<Answer, Error> {
        let (Action::Ask, Some(ask)) = (decision.action(), &self.asker) else { return Ok(Answer::Nobody) };
        let payload = json!({ "notification_type": "permission_prompt", "message": decision.reason() });
        self.hooks().raise(Event::Notification, payload, context)?;
        Ok(ask(decision))
    }

    /// Turns a decision of [`decide`](Self::decide) into a permit. No answer lifts a deny. An allow needs none, so
    /// pass [`Answer::Nobody`] unless a person did say yes: that grants the call all that it needs.
    pub fn settle(
        &self,
        decision: &Decision,
        answer: Answer,
        context: &SessionContext,
    ) -> Result<Permit, Error> {
        let by_person = decision.approver_given(answer) == Some(Approver::Person);
        if by_person && answer == Answer::Always && !decision.suggested_rules().is_empty() {
            save_allow_rules(self.places(), decision.suggested_rules())?;
            keep_grant(self.places(), decision.suggested_rules(), decision.cwd(), decision.needs())
                .map_err(Error::file(self.places().state_dir()))?;
        }
        let permit = self.log.settle(decision, answer, context.sandboxed())?;
        // The hooks have heard of any other outcome when it was decided.
        if decision.action() == Action::Ask || by_person {
            match &permit {
                Some(permit) => {
                    self.announce(Event::PermissionGranted, decision, Some(permit.approver()), context)?
                }
                None => self.refuse(decision, answer == Answer::No, context)?,
            }
        }
        permit.ok_or_else(|| Error::Refused(Box::new(decision.clone())))
    }

    /// Runs the `PostToolUse` hooks on a tool's output, redacts it, and records a summary.
    pub fn finish(
        &self,
        call: &ToolCall,
        output: Value,
        context: &SessionContext,
    ) -> Result<PostOutcome, Error> {
        let outcome = self.hooks().execute_post(call, output, context)?;
        self.log.append_outcome(records::result(call, &outcome.output))?;
        Ok(outcome)
    }

    /// An ask that nobody could answer says nothing against a later try, so it is not `remembered`.
    fn refuse(&self, decision: &Decision, remembered: bool, context: &SessionContext) -> Result<(), Error> {
        if remembered {
            Refusals::of(self.places(), context.id()).add(decision.likenesses())?;
        }
        self.announce(Event::PermissionDenied, decision, None, context)
    }

    fn announce(
        &self,
        event: Event,
        decision: &Decision,
        by: Option<Approver>,
        context: &SessionContext,
    ) -> Result<(), Error> {
        if self.hooks().wants(event) {
            let payload = json!({
                "tool_name": decision.call().tool_name(),
                "tool_input": decision.call().tool_input(),
                "level": decision.level(),
                "matched_rule": decision.matched_rule(),
                "reason": decision.reason(),
                "approver": by,
                "classifier": decision.verdict(),
            });
            self.hooks().raise(event, payload, context)?;
        }
        Ok(())
    }
}
