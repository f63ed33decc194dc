//! `tools/list`: learning the definitions, and hiding what is denied.

use std::sync::atomic::Ordering;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use hexward::Error;
use hexward_core::text::{printable, shortened};
use serde_json::{Map, Value, json};

use super::call::Call;
use super::gateway::{Gateway, unguessable};
use super::pending::{Entry, Expect};
use super::wire::{Id, Message};
use super::{client, lock};
use crate::error::tell;

pub const CHANGED: &str = "notifications/tools/list_changed";

const FETCH_TIMEOUT: Duration = Duration::from_secs(20);
const MOST_PAGES: usize = 1000;

/// One page of the list, as the client may see it.
pub fn filter(gateway: &Gateway, response: Message, stateless: bool) -> Result<Message, Error> {
    gateway.reload()?;
    let guard = gateway.guard();
    response.edited(|response| {
        let Some(Value::Array(tools)) = response.pointer_mut("/result/tools") else { return Ok(()) };
        let (mut catalog, listed) = (lock(&gateway.catalog), tools.len());
        tools.retain(|tool| {
            let Some(name) = name_of(tool) else { return true };
            let denied = guard.checker().permissions().denies_tool(&gateway.name.qualify(name));
            catalog.note(name, tool, denied);
            let flaw = stateless.then(|| gateway.server.cannot_call(tool)).flatten();
            if let Some(flaw) = &flaw {
                tell(format!(
                    "the tool {} is left out: {}",
                    printable(&shortened(name, 80)),
                    printable(flaw)
                ));
            }
            !denied && flaw.is_none()
        });
        // The page now depends on one user's rules.
        if tools.len() < listed
            && let Some(scope) = response.pointer_mut("/result/cacheScope")
        {
            *scope = "private".into();
        }
        Ok(())
    })
}

/// Reads the settings again, and tells the client if its list of tools is out of date by them.
pub fn reload(gateway: &Gateway) -> Result<(), Error> {
    gateway.reload()?;
    let guard = gateway.guard();
    let differs = lock(&gateway.catalog)
        .rehide(|tool| guard.checker().permissions().denies_tool(&gateway.name.qualify(tool)));
    if differs && gateway.tools_may_change.load(Ordering::Relaxed) {
        client::send(&Message::notification(CHANGED, json!({})));
    }
    Ok(())
}

/// Fetches the list if the client calls a tool whose present definition has not come through here:
/// it may have kept a list from an earlier run, or ignored the news of a change.
pub fn fetch_for(gateway: &Gateway, call: &Call) {
    if !lock(&gateway.catalog).needs_survey(&call.tool) {
        return;
    }
    let mut params = Map::new();
    if call.message.stateless_revision().is_some() {
        let fields = ["protocolVersion", "clientInfo", "clientCapabilities"].into_iter().filter_map(|name| {
            Some((format!("io.modelcontextprotocol/{name}"), call.message.meta(name)?.clone()))
        });
        params.insert("_meta".to_owned(), fields.collect());
    }
    let deadline = Instant::now() + FETCH_TIMEOUT;
    for _ in 0..MOST_PAGES {
        let Some(page) = fetch_page(gateway, &params, deadline) else { return };
        let tools = page.value().pointer("/result/tools").and_then(Value::as_array);
        for (name, tool) in tools.into_iter().flatten().filter_map(|tool| Some((name_of(tool)?, tool))) {
            let denied = gateway.guard().checker().permissions().denies_tool(&gateway.name.qualify(name));
            lock(&gateway.catalog).note(name, tool, denied);
        }
        match page.value().pointer("/result/nextCursor") {
            Some(cursor @ Value::String(_)) => params.insert("cursor".to_owned(), cursor.clone()),
            _ => return,
        };
    }
}

fn fetch_page(gateway: &Gateway, params: &Map<String, Value>, deadline: Instant) -> Option<Message> {
    let id = Id::named(&unguessable("hexward-list").ok()?);
    let (sender, response) = mpsc::channel();
    lock(&gateway.pending).open(id.clone(), Entry { reply: None, expect: Some(Expect::Own(sender)) });
    gateway.server.send(&Message::request(&id, "tools/list", params.clone().into()), None);
    let response = response.recv_timeout(deadline.saturating_duration_since(Instant::now()));
    lock(&gateway.pending).take(&id);
    // A failure may pass, so the next call tries again. A silence would hold up every call.
    if response.as_ref().is_ok_and(|response| response.value().get("result").is_none()) {
        lock(&gateway.catalog).allow_survey();
    }
    response.ok()
}

fn name_of(tool: &Value) -> Option<&str> {
    tool.get("name")?.as_str()
}
