//! What hexward needs to know of an agent in order to guard it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use hexward::Places;
use serde_json::{Map, Value};

use crate::answer::Answer;
use crate::doctor::Fault;
use crate::environment::Corrections;
use crate::error::Error;
use crate::events;
use crate::install::{Changes, Target, Wiring};
use crate::payload::Payload;
use crate::session::{Asking, Session, Wrapping};
use crate::tools::Translation;

/// One agent. The defaults fit one that cannot ask on a hook's behalf and runs its commands itself.
pub(crate) trait Adapter: Sync {
    /// Its name on the command line and in the audit log.
    fn name(&self) -> &'static str;

    /// Its name in messages.
    fn title(&self) -> &'static str;

    /// Where it keeps the user's settings, which shows that the user has it.
    fn user_folder(&self, places: &Places) -> PathBuf {
        places.home().join(format!(".{}", self.name()))
    }

    /// The folder in which the session began, if the hook can tell without the payload. The payload's `cwd` is the
    /// last resort: the agent chooses it, and would choose the project's rules with it.
    fn project(&self) -> Option<PathBuf>;

    /// Whether this process is one of its hooks, commands or MCP servers.
    fn started_this_process(&self) -> bool {
        false
    }

    /// The variables that a project's files have changed for this process, with the user's own values.
    fn environment_corrections(&self) -> Result<Corrections, Error> {
        Ok(Corrections::new())
    }

    /// Reads what it sends to its hook. `None` for an event that is not hexward's business.
    fn parse(&self, fields: Map<String, Value>) -> Result<Option<Payload>, String>;

    /// One call of its tools, in the names that rules and hooks use. A tool that is not known keeps its name.
    fn translate(&self, tool: &str, input: Value, payload: &Payload) -> Result<Translation, String>;

    /// How its shell commands reach the sandbox, as far as this payload and its settings tell.
    fn wrapping(&self, _places: &Places, _payload: &Payload) -> Wrapping {
        Wrapping::None
    }

    /// When it asks a person.
    fn asking(&self) -> Asking {
        Asking::OwnRules
    }

    /// Decides and records an event.
    fn respond(&self, session: &mut Session, payload: Payload) -> Result<Answer, Error> {
        events::respond(session, payload, &|tool, input, payload| self.translate(tool, input, payload))
    }

    /// Whether the model sees a tool's output even if the hook that was to redact it fails.
    fn shows_output_of_failed_hook(&self) -> bool {
        false
    }

    /// The answer to the event of that name as the JSON that it expects, or `None` for silence.
    fn render(&self, answer: Answer, event_name: &str) -> Option<Value>;

    /// Does the work of a shell that it starts, if it knows hexward under the name `program` for that purpose.
    fn run_as_shell_wrapper(&self, _program: &Path, _arguments: &[OsString]) -> Option<Result<u8, Error>> {
        None
    }

    /// Puts hexward into its settings, or brings it up to date.
    fn install(&self, target: &Target<'_>, with_sandbox: bool) -> Result<Changes, Error>;

    /// Takes out what [`install`](Self::install) put in.
    fn uninstall(&self, target: &Target<'_>) -> Result<Changes, Error>;

    /// What an earlier [`install`](Self::install) put in, for whichever program.
    fn wiring(&self, target: &Target<'_>) -> Option<Wiring>;

    /// Adds what keeps it from calling hexward in this project, and says what is guarded if hexward is installed.
    fn examine(&self, places: &Places, faults: &mut Vec<Fault>) -> Option<&'static str>;
}
