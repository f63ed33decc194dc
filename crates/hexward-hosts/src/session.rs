//! The session that a hook call belongs to.

use std::path::Path;

use hexward::audit::Actor;
use hexward::{Guard, Mode, Places, SessionContext};

use crate::error::Error;
use crate::payload::Payload;

pub(crate) struct Session {
    /// The host's name in messages.
    pub host: &'static str,
    pub guard: Guard,
    /// In the call's folder and the host's mode, with no sandbox.
    pub context: SessionContext,
    /// The mode, if the host reports one.
    pub live_mode: Option<Mode>,
}

impl Session {
    /// Records name the host as `agent`, and messages as `host`.
    pub fn open(agent: &str, host: &'static str, project: &Path, payload: &Payload) -> Result<Self, Error> {
        let places = Places::new(project, std::env::vars_os())?;
        let actor = Actor::local(&places).with_agent(agent);
        let guard =
            Guard::builder().places(places).session(payload.session_id.clone()).actor(actor).open()?;
        let live_mode = payload.text("permission_mode").map(|mode| mode.parse().unwrap_or_default());
        let mut context = guard.session().clone().with_cwd(&payload.cwd).with_sandbox(false);
        if let Some(mode) = live_mode {
            context = context.with_live_mode(mode);
        }
        Ok(Self { host, guard, context, live_mode })
    }

    pub fn places(&self) -> &Places {
        self.guard.places()
    }
}
