//! Calls that go on after the server's first response: as a task, or in a further round of input.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use hexward::ToolCall;
use hexward::permission::Approver;
use serde_json::Value;

use super::call::{Call, Permitted};

/// How long a stateless client has to come back with its answer.
pub const ANSWER_TIMEOUT: Duration = Duration::from_secs(15 * 60);
const MOST_KEPT: usize = 256;

/// A person approved a call, and the server wants more input before it completes it.
struct Round {
    original: ToolCall,
    approved: ToolCall,
    state: Option<Value>,
    since: Instant,
}

#[derive(Default)]
pub struct FollowUps {
    tasks: VecDeque<(String, ToolCall)>,
    rounds: VecDeque<Round>,
}

impl FollowUps {
    pub fn note_task(&mut self, task: &str, call: &ToolCall) {
        self.tasks.truncate(MOST_KEPT);
        self.tasks.push_front((task.to_owned(), call.clone()));
    }

    /// The call that started a task.
    pub fn call_of(&self, task: &str) -> Option<ToolCall> {
        self.tasks.iter().find(|(id, _)| id == task).map(|(_, call)| call.clone())
    }

    pub fn note_round(&mut self, call: &Permitted, state: Option<&Value>) {
        if call.permit.approver() == Approver::Person {
            self.rounds.truncate(MOST_KEPT);
            self.rounds.push_front(Round {
                original: call.original.clone(),
                approved: call.permit.call().clone(),
                state: state.cloned(),
                since: Instant::now(),
            });
        }
    }

    /// Whether this is the next round of an approved call, so that the person need not be asked again.
    /// `runs_as` is its form after the hooks. Each round is good for one use.
    pub fn take_round(&mut self, call: &Call, runs_as: &ToolCall) -> bool {
        self.rounds.retain(|round| round.since.elapsed() < ANSWER_TIMEOUT);
        let state = call.message.param("requestState");
        let is_repeat = state.is_some() || call.message.param("inputResponses").is_some();
        let found = self.rounds.iter().position(|round| {
            is_repeat
                && round.state.as_ref() == state
                && round.original == call.judged
                && round.approved == *runs_as
        });
        found.and_then(|at| self.rounds.remove(at)).is_some()
    }
}
