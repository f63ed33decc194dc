//! The records of a decision, and the permit that only their writing yields.

use std::borrow::Cow;
use std::path::Path;

use hexward_core::analysis::Analysis;
use hexward_core::call::ToolCall;
use hexward_core::path::Access;
use hexward_core::permission::{Action, Answer, Approver, ChainStep, Decision, Level, Mode, Needs};
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::chain::event::Staged;
use crate::{AuditError, AuditLog, Event, Layer};

/// Leave to run one exact call, once. It exists only after the decision, and any answer, are in the log.
#[derive(Debug)]
#[must_use]
pub struct Permit {
    decision: Box<Decision>,
    approver: Approver,
}

impl Permit {
    /// The call that was judged.
    pub fn call(&self) -> &ToolCall {
        self.decision.call()
    }

    /// The folder in which it was judged, resolved.
    pub fn cwd(&self) -> &Path {
        self.decision.cwd()
    }

    /// What the call does.
    pub fn analysis(&self) -> &Analysis {
        self.decision.analysis()
    }

    /// What it needs beyond the allowed folders. How much of that is granted depends on the approver.
    pub fn needs(&self) -> &Needs {
        self.decision.needs()
    }

    /// Who or what let it through.
    pub fn approver(&self) -> Approver {
        self.approver
    }
}

impl AuditLog {
    /// Writes a decision, and the classifier's verdict if it has one. `original` is the call before hooks rewrote it.
    pub fn record_decision(
        &self,
        decision: &Decision,
        original: Option<&ToolCall>,
        sandboxed: bool,
    ) -> Result<(), AuditError> {
        let record = decided(self, "decision", decision, original, sandboxed);
        self.write_unsettled(decision, classified(self, decision).into_iter().chain([record]).collect())
    }

    /// Writes the decision that was made again, just before the call runs, after another process had made it.
    pub fn record_recheck(&self, decision: &Decision, sandboxed: bool) -> Result<(), AuditError> {
        self.write_unsettled(decision, vec![decided(self, "recheck", decision, None, sandboxed)])
    }

    fn write_unsettled(&self, decision: &Decision, records: Vec<Staged>) -> Result<(), AuditError> {
        self.stage(records)?()?;
        let mut unsettled = self.unsettled();
        unsettled.retain(|id| id.is_in_use());
        unsettled.push(decision.id());
        Ok(())
    }

    /// Writes the answer to a decision, and gives the permit if the call may run.
    ///
    /// Each record of a decision is good for one permit. A decision that has none left is written first.
    pub fn settle(
        &self,
        decision: &Decision,
        answer: Answer,
        sandboxed: bool,
    ) -> Result<Option<Permit>, AuditError> {
        while !self.take_record_of(decision) {
            self.record_decision(decision, None, sandboxed)?;
        }
        let approver = decision.approver_given(answer);
        if decision.action() == Action::Ask || approver == Some(Approver::Person) {
            self.append(answered(decision, answer, approver))?;
        }
        Ok(approver.map(|approver| Permit { decision: Box::new(decision.clone()), approver }))
    }

    fn take_record_of(&self, decision: &Decision) -> bool {
        let (mut unsettled, id) = (self.unsettled(), decision.id());
        let position = unsettled.iter().position(|recorded| *recorded == id);
        position.map(|position| unsettled.swap_remove(position)).is_some()
    }
}

#[derive(Serialize)]
struct Decided<'a> {
    kind: &'static str,
    tool: &'a str,
    input: &'a Value,
    cwd: Cow<'a, str>,
    sandboxed: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    own: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    original_input: Option<&'a Value>,
    /// Set if a call that met a built-in deny changes no file.
    #[serde(skip_serializing_if = "Option::is_none")]
    access: Option<Access>,
    level: Level,
    matched_rule: Option<&'a str>,
    source: Option<&'a str>,
    reason: &'a str,
    mode: Mode,
    #[serde(skip_serializing_if = "Option::is_none")]
    approver: Option<Approver>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    suggested_rules: &'a [String],
    chain: &'a [ChainStep],
}

#[derive(Serialize)]
struct Classified<'a> {
    kind: &'static str,
    tool: &'a str,
    input: &'a Value,
    confidence: f64,
    grounds: &'a [String],
}

fn decided(
    log: &AuditLog,
    kind: &'static str,
    decision: &Decision,
    original: Option<&ToolCall>,
    sandboxed: bool,
) -> Staged {
    let mut files = decision.analysis().steps.iter().flat_map(|step| &step.files);
    let only_reads = decision.level() == Level::Builtin && !files.any(|file| file.access.changes());
    let context = Decided {
        kind,
        tool: decision.call().tool_name(),
        input: decision.call().tool_input(),
        cwd: decision.cwd().to_string_lossy(),
        sandboxed: sandboxed && decision.call().is_shell(),
        own: decision.call().is_own(),
        original_input: original.map(ToolCall::tool_input),
        access: only_reads.then_some(Access::Read),
        level: decision.level(),
        matched_rule: decision.matched_rule(),
        source: decision.source(),
        reason: decision.reason(),
        mode: decision.mode(),
        approver: decision.approver(),
        suggested_rules: decision.suggested_rules(),
        chain: decision.chain(),
    };
    log.prepare(Layer::Permission, decision.action().as_str(), &context)
}

fn classified(log: &AuditLog, decision: &Decision) -> Option<Staged> {
    let (verdict, call) = (decision.verdict()?, decision.call());
    let context = Classified {
        kind: "classifier",
        tool: call.tool_name(),
        input: call.tool_input(),
        confidence: verdict.confidence.into(),
        grounds: &verdict.grounds,
    };
    Some(log.prepare(Layer::Classifier, verdict.class.to_string(), &context))
}

fn answered(decision: &Decision, answer: Answer, approver: Option<Approver>) -> Event {
    let call = decision.call();
    let mut context = Map::from_iter([
        ("kind".to_owned(), "approval".into()),
        ("tool".to_owned(), call.tool_name().into()),
        ("input".to_owned(), call.tool_input().clone()),
    ]);
    match approver {
        Some(approver) => context.insert("approver".into(), json!(approver)),
        None if answer == Answer::No => context.insert("refused_by".into(), "person".into()),
        None => context.insert("refused_by".into(), "nobody_to_ask".into()),
    };
    if answer == Answer::Always {
        context.insert("saved_rules".into(), decision.suggested_rules().into());
    }
    Event::new(Layer::Permission, if approver.is_some() { "allow" } else { "deny" }, context.into())
}
