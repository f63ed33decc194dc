//! Listing what calls have changed, and taking it back.

use hexward_audit::{Event, Layer};
use hexward_undo::held::Waiting;
use hexward_undo::{Call, Config, Filter, Outcome, Plan, Record, Reviewed, Selection, Store, UndoError};
use serde_json::{Value, json};

use super::Guard;
use crate::Error;

/// As many of the paths that an undo left are named in the log.
const MOST_RECORDED: usize = 50;

impl Guard {
    /// The calls of this session that have changed files, newest first.
    pub fn changes(&self) -> Result<Vec<Record>, Error> {
        let filter = Filter { session: Some(self.session().id().to_string()), ..Filter::default() };
        Ok(self.undo_store()?.records(&filter)?.collect::<Result<_, _>>()?)
    }

    /// Takes calls back, and asks nobody. It leaves each file that has been edited since, and says so in the outcome.
    pub fn undo(&self, selection: impl Into<Selection>) -> Result<Outcome, Error> {
        self.apply_undo(self.plan_undo(selection)?, false)
    }

    /// What [`undo`](Self::undo) would do, to be shown to a person.
    pub fn plan_undo(&self, selection: impl Into<Selection>) -> Result<Plan, Error> {
        Ok(self.undo_store()?.plan(self.places().worktree(), &selection.into())?)
    }

    /// Carries a plan out, and records that. With `keep_both`, the old version of each file that has been edited
    /// since is written beside it.
    pub fn apply_undo(&self, plan: Plan, keep_both: bool) -> Result<Outcome, Error> {
        let calls: Vec<&str> = plan.calls.iter().map(|summary| summary.call.id.as_str()).collect();
        let named = calls.iter().take(MOST_RECORDED).copied().collect::<Vec<_>>().join(" ");
        let context =
            json!({"event": "undo", "name": named, "calls": calls.len(), "steps": plan.steps.len()});
        self.log.append(undo_event("undo", context))?;
        let outcome = plan.apply(self.session().id().as_str(), keep_both)?;
        outcome.record.iter().try_for_each(|record| self.log_changes(record))?;
        if !outcome.conflicts.is_empty() {
            let left = outcome.conflicts.iter().take(MOST_RECORDED);
            let left: Value = left
                .map(|left| json!({"path": left.path.to_string_lossy(), "reason": left.reason}))
                .collect();
            let context = json!({"event": "not_undone", "count": outcome.conflicts.len(), "files": left});
            self.log.append_outcome(undo_event("warn", context))?;
        }
        Ok(outcome)
    }

    /// Applies and discards held changes as they were listed, and records that. Only for what a person has reviewed.
    /// The record is that by which it can be undone.
    pub fn review(
        &self,
        apply: &[Waiting],
        discard: &[Waiting],
    ) -> Result<(Reviewed, Option<Record>), Error> {
        let named = |changes: &[Waiting]| -> Value {
            let listed = changes.iter().take(MOST_RECORDED);
            listed
                .map(|waiting| json!({"path": waiting.path.to_string_lossy(), "held": waiting.entry.held}))
                .collect()
        };
        let reason = format!("{} held changes to apply, {} to discard", apply.len(), discard.len());
        let context =
            json!({"event": "review", "reason": reason, "apply": named(apply), "discard": named(discard)});
        self.log.append(undo_event("review", context))?;
        // It is recorded even where calls no longer are.
        let store = Store::of(self.places(), Config { is_enabled: true, ..self.undo_store()?.config() });
        let mut recording =
            store.record(Call::new(self.session().id().as_str(), "hexward review", self.places().worktree()));
        let mut review = || {
            let (mut applied, discarded) =
                (store.held().apply(apply, &mut recording)?, store.held().discard(discard, &mut recording)?);
            applied.done.extend(discarded.done);
            applied.left.extend(discarded.left);
            Ok(applied)
        };
        let reviewed = review().map_err(UndoError::at(store.folder()));
        let record = recording.finish()?.pop();
        record.iter().try_for_each(|record| self.log_changes(record))?;
        Ok((reviewed?, record))
    }

    /// Where this user's calls are kept.
    pub fn undo_store(&self) -> Result<Store, Error> {
        Ok(Store::of(self.places(), Config::from_settings(self.settings())?))
    }

    /// Writes to the log what a call has changed.
    pub fn log_changes(&self, record: &Record) -> Result<(), Error> {
        Ok(self.log.append_outcome(undo_event("changed", record.audit_context()))?)
    }
}

fn undo_event(decision: &'static str, mut context: Value) -> Event {
    if let Value::Object(fields) = &mut context {
        fields.shift_insert(0, "kind".into(), "sandbox".into());
    }
    Event::new(Layer::Sandbox, decision, context)
}
