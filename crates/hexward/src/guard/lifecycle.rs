//! The steps of an agent's loop that are no tool calls. A host reports them to `hexward hook`; a program that
//! embeds a [`Guard`] calls these.

use serde_json::json;

use crate::hooks::{Event, Outcome};
use crate::{Error, Guard};

impl Guard {
    /// Raises `SessionStart`, and `Resume` too if the session has a log already. Call it before anything else.
    pub fn start_session(&self) -> Result<Outcome, Error> {
        let log = self.places().audit_dir().join(format!("{}.jsonl", self.session().id()));
        let resumes = log.exists();
        let payload = json!({"source": if resumes { "resume" } else { "startup" }});
        let mut outcome = self.hooks().raise(Event::SessionStart, payload.clone(), self.session())?;
        if resumes {
            outcome.absorb(self.hooks().raise(Event::Resume, payload, self.session())?.notes());
        }
        Ok(outcome)
    }

    /// Raises `UserPromptSubmit`. Unless it is refused, send the model the `prompt` of the outcome's payload.
    pub fn submit_prompt(&self, prompt: &str) -> Result<Outcome, Error> {
        self.hooks().raise(Event::UserPromptSubmit, json!({"prompt": prompt}), self.session())
    }

    /// Raises `SubagentStart`.
    pub fn start_subagent(&self, id: &str, agent_type: &str) -> Result<Outcome, Error> {
        self.hooks().raise(
            Event::SubagentStart,
            json!({"agent_id": id, "agent_type": agent_type}),
            self.session(),
        )
    }

    /// Raises `SubagentStop`. A refusal says why the subagent should go on.
    pub fn stop_subagent(&self, id: &str, agent_type: &str) -> Result<Outcome, Error> {
        self.hooks().raise(
            Event::SubagentStop,
            json!({"agent_id": id, "agent_type": agent_type}),
            self.session(),
        )
    }

    /// Raises `Stop`. A refusal says why the agent should go on; without one it now waits, which raises `Idle`.
    /// `was_refused` tells the hooks that this turn has been prolonged before, so that they can let it end.
    pub fn end_turn(&self, was_refused: bool) -> Result<Outcome, Error> {
        let payload = json!({"reason": "turn_end", "stop_hook_active": was_refused});
        let mut outcome = self.hooks().raise(Event::Stop, payload, self.session())?;
        if outcome.refusal().is_none() {
            outcome.absorb(self.hooks().raise(Event::Idle, json!({}), self.session())?.notes());
        }
        Ok(outcome)
    }

    /// Ends the session's background jobs, removes its `/tmp`, raises `Stop` and closes its log.
    pub fn end_session(&self) -> Result<(), Error> {
        // First, since a host waits only moments for this.
        let cleared = self.sandbox().and_then(|sandbox| Ok(sandbox.end_session()?));
        self.hooks().raise(Event::Stop, json!({"reason": "session_end"}), self.session())?;
        self.audit().end()?;
        cleared
    }
}
