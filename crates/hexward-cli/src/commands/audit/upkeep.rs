//! `hexward audit upkeep`: work that hexward hands to a copy of itself, so that no call waits for it.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::process::ExitCode;

use hexward::audit::{Actor, Alert, AuditLog};
use hexward::hooks::{Event, HookSystem};
use hexward::{SessionContext, SessionId};
use hexward_settings::Settings;
use serde_json::Value;

use super::Site;
use crate::failure::{Failure, tell};

/// Standard input is the lock that keeps a second one from starting.
pub fn run(site: &Site) -> Result<ExitCode, Failure> {
    let _ = rustix::process::nice(10);
    let turn = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let (trail, settings) = site.configured_trail()?;
    trail.upkeep(&turn, &|alert| notify(alert, &settings))?;
    Ok(ExitCode::SUCCESS)
}

/// Standard input is the payload of an alert in that session.
pub fn notify_session(session: SessionId, site: &Site) -> Result<ExitCode, Failure> {
    let payload = serde_json::from_reader(io::stdin().lock().take(64 << 10))?;
    let settings = Settings::load(&site.places, &site.extra_settings)?;
    let log = AuditLog::open(&site.places, &session, Actor::local(), &settings)?;
    raise(payload, session, Some(log), &settings)?;
    Ok(ExitCode::SUCCESS)
}

/// Tells the `Notification` hooks of an alert that belongs to no session.
pub fn notify(alert: &Alert, settings: &Settings) {
    if let Err(error) = raise(alert.payload(), SessionId::unnamed(), None, settings) {
        tell(format_args!("the Notification hooks were not told: {error}"));
    }
}

fn raise(
    payload: Value,
    session: SessionId,
    log: Option<AuditLog>,
    settings: &Settings,
) -> Result<(), hexward::Error> {
    let places = settings.places();
    let hooks = HookSystem::from_settings(settings, log)?;
    hooks.raise(Event::Notification, payload, &SessionContext::new(session, places.cwd())).map(drop)
}
