//! The session that a hook call belongs to.

use std::path::Path;

use hexward::audit::Actor;
use hexward::{Guard, Mode, Places, SessionContext};

use crate::error::Error;
use crate::pasted;
use crate::payload::Payload;

/// How a host's shell commands reach the sandbox.
#[derive(PartialEq, Eq)]
pub(crate) enum Wrapping {
    /// They do not, and are not meant to.
    None,
    /// The host starts the wrapper in place of a shell.
    Shell,
    /// The hook rewrites each, so that it starts the wrapper.
    Rewrite,
    /// They are meant to, but this one would not. The text completes "This call is denied, because".
    Broken(String),
}

impl Wrapping {
    pub fn has_sandbox(&self) -> bool {
        matches!(self, Self::Shell | Self::Rewrite)
    }
}

/// When a host asks a person. What it does not ask about waits for `hexward approve`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Asking {
    /// Whenever a hook says so, and by its own rules.
    Prompt,
    /// By its own rules only.
    OwnRules,
    /// Never about a command, so even an ask of the mode's waits if the command is hexward's to confine.
    Never,
}

pub(crate) struct Session {
    /// The host's name on the command line and in the log.
    pub name: &'static str,
    pub wrapping: Wrapping,
    pub asking: Asking,
    /// The host's name in messages.
    pub host: &'static str,
    pub guard: Guard,
    /// In the call's folder and the host's mode, with no sandbox.
    pub context: SessionContext,
    /// The mode, if the host reports one.
    pub live_mode: Option<Mode>,
}

impl Session {
    /// Without a sandbox, until the caller knows better.
    pub fn open(
        name: &'static str,
        asking: Asking,
        host: &'static str,
        project: &Path,
        payload: &Payload,
    ) -> Result<Self, Error> {
        let places = Places::new(project, std::env::vars_os())?;
        let actor = Actor::local().with_agent(name);
        let guard =
            Guard::builder().places(places).session(payload.session_id.clone()).actor(actor).open()?;
        let live_mode = payload.text("permission_mode").map(|mode| mode.parse().unwrap_or_default());
        let mut context = guard.session().clone().with_cwd(&payload.cwd).with_sandbox(false);
        if let Some(mode) = live_mode {
            context = context.with_live_mode(mode);
        }
        let context = pasted::watched(context, &pasted::shown(&guard));
        Ok(Self { name, wrapping: Wrapping::None, asking, host, guard, context, live_mode })
    }

    pub fn places(&self) -> &Places {
        self.guard.places()
    }
}
