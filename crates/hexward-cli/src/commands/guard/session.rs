//! The open guard, and what outlasts a reload of its settings.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use hexward::audit::Actor;
use hexward::hooks::{Event, Hook, HookHandle, Notes};
use hexward::{Builder, Error, Guard, Mode, SessionId};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::client::Client;
use super::decisions::Tickets;
use super::lock;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Options {
    cwd: Option<PathBuf>,
    mode: Option<Mode>,
    session: Option<SessionId>,
    #[serde(default)]
    settings: Vec<PathBuf>,
    backend: Option<String>,
    agent: Option<String>,
}

/// What hooks said to the model, beside their decisions.
#[derive(Clone, Serialize)]
pub struct ForModel {
    context: Vec<String>,
    halt: Option<String>,
}

pub struct Session {
    pub client: Arc<Client>,
    pub tickets: Tickets,
    builder: Builder,
    was_joined: bool,
    current: Mutex<Current>,
}

/// A reload replaces the guard, since calls under way share it and may last for ever.
struct Current {
    guard: Arc<Guard>,
    /// By the client's numbers, which is the order in which it added them.
    hooks: BTreeMap<u64, (Event, Hook, HookHandle)>,
}

impl From<&Notes> for ForModel {
    fn from(notes: &Notes) -> Self {
        Self { context: notes.context.clone(), halt: notes.halt.clone() }
    }
}

impl Session {
    pub fn open(client: Arc<Client>, options: Options) -> Result<(Self, Value), Error> {
        let mut builder = Guard::builder().mode(options.mode.unwrap_or_default());
        builder = options.cwd.into_iter().fold(builder, Builder::cwd);
        builder = options.settings.into_iter().fold(builder, Builder::settings_file);
        builder = options.backend.into_iter().fold(builder, Builder::backend);
        if let Some(agent) = &options.agent {
            builder = builder.actor(Actor::local().with_agent(agent));
        }
        let was_joined = options.session.is_some();
        builder = options.session.into_iter().fold(builder, Builder::session);
        let guard = open_guard(builder.clone(), &client)?;
        let session = Self {
            client,
            tickets: Tickets::default(),
            builder: builder.session(guard.session().id().clone()),
            was_joined,
            current: Current { guard: Arc::clone(&guard), hooks: BTreeMap::new() }.into(),
        };
        let started = guard.start_session()?;
        session.tell_user(started.notes());
        let opened = json!({
            "session": guard.session().id(),
            "cwd": guard.session().cwd().to_string_lossy(),
            "context": started.notes().context,
        });
        Ok((session, opened))
    }

    pub fn guard(&self) -> Arc<Guard> {
        Arc::clone(&lock(&self.current).guard)
    }

    /// Reads the settings again. On an error, nothing changes.
    pub fn reload(&self) -> Result<(), Error> {
        let mut current = lock(&self.current);
        let guard = open_guard(self.builder.clone(), &self.client)?;
        for (event, hook, handle) in current.hooks.values_mut() {
            *handle = guard.hooks().register_hook(*event, hook.clone());
        }
        current.guard = guard;
        Ok(())
    }

    pub fn add_hook(&self, number: u64, event: Event, hook: Hook) {
        let mut current = lock(&self.current);
        let handle = current.guard.hooks().register_hook(event, hook.clone());
        if let Some((.., replaced)) = current.hooks.insert(number, (event, hook, handle)) {
            current.guard.hooks().unregister(replaced);
        }
    }

    /// Whether it was in force.
    pub fn remove_hook(&self, number: u64) -> bool {
        let mut current = lock(&self.current);
        current.hooks.remove(&number).is_some_and(|(.., handle)| current.guard.hooks().unregister(handle))
    }

    pub fn tell_user(&self, notes: &Notes) {
        notes.unreported().for_each(|message| self.client.notify(message));
    }

    /// By default, a session that was joined is left to whoever began it.
    pub fn close(&self, end_session: Option<bool>) -> Result<(), Error> {
        match end_session.unwrap_or(!self.was_joined) {
            true => self.guard().end_session(),
            false => Ok(self.guard().audit().flush()?),
        }
    }
}

fn open_guard(builder: Builder, client: &Arc<Client>) -> Result<Arc<Guard>, Error> {
    let (guard, client) = (builder.open()?, Arc::clone(client));
    guard.news().iter().for_each(|notice| client.notify(&notice.to_string()));
    guard.hooks().on_failure(move |failure| client.notify(failure));
    Ok(guard.into())
}
