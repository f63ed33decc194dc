//! Asks for a host that has no sound prompt. The call is refused with an id, a person answers with `hexward approve`,
//! and the same call then passes once.

pub(crate) mod grants;
mod store;
mod waiting;

use std::path::PathBuf;

use hexward::audit::{Event, Layer};
use hexward::permission::Needs;
use hexward::{Answer, Decision, Guard, SessionContext};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::store::{Record, Store};
pub use self::waiting::WaitingAsk;
use crate::error::Error;

/// What a yes is about. It serves only a call that is the same in all of this, and in the same project.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Question {
    host: String,
    cwd: PathBuf,
    tool: String,
    input: Value,
}

impl Question {
    /// About one call. Of a shell call only the command counts, since a model words its description afresh each time.
    pub fn about(host: &str, decision: &Decision) -> Self {
        let call = decision.call();
        let input = match call.field("command").filter(|_| call.is_shell()) {
            Some(command) => json!({"command": command}),
            None => call.tool_input().clone(),
        };
        Self::about_tool(host, call.tool_name(), input, decision)
    }

    /// About one of the host's tools that amounts to several calls, such as the one in `decision`.
    pub fn about_tool(host: &str, tool: &str, mut input: Value, decision: &Decision) -> Self {
        input.sort_all_objects();
        Self { host: host.to_owned(), cwd: decision.cwd().to_owned(), tool: tool.to_owned(), input }
    }
}

/// Uses up a person's yes to the question, which the `decisions` raise. Without one, they are settled as unanswered,
/// and the inner error is the refusal.
pub(crate) fn answer(
    guard: &Guard,
    question: Question,
    decisions: &[&Decision],
    context: &SessionContext,
) -> Result<Result<(), String>, Error> {
    let store = Store::of(guard.places());
    let record = Record::new(guard, question, decisions)?;
    if let Some(approved) = store.take_approved(&record) {
        guard.audit().append(event(&approved, "used"))?;
        return Ok(Ok(()));
    }
    let record = store.add(record)?;
    guard.audit().append(event(&record, "waiting"))?;
    for decision in decisions {
        match guard.settle(decision, Answer::Nobody, context) {
            Ok(_) | Err(hexward::Error::Refused(_)) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(Err(format!(
        "{} The call is refused for now. A person can run `hexward approve {}` in another terminal; the very same call \
         then passes once. Tell the user, and do not try another way.",
        record.reasons.join(" "),
        record.id
    )))
}

/// Whether a yes to a call that needed `then` covers what it needs `now`. A link that was pointed elsewhere meanwhile
/// makes it another call.
pub(crate) fn covers(then: &Needs, now: &Needs) -> bool {
    now.paths.iter().all(|path| then.paths.contains(path))
        && now.reaches.iter().all(|reach| then.reaches.contains(reach))
}

fn event(record: &Record, what: &'static str) -> Event {
    let Question { tool, input, .. } = &record.question;
    let mut context = json!({"kind": "ask", "id": record.id, "tool": tool, "input": input});
    if let (Some(fields), Some(user)) = (context.as_object_mut(), &record.approved_by) {
        fields.insert("approved_by".into(), user.as_str().into());
    }
    Event::new(Layer::Permission, what, context)
}
