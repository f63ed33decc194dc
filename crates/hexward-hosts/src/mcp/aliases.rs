//! Resources whose address holds a secret. The client knows each by its redacted address, and can still ask for it.

use std::borrow::Cow;
use std::collections::HashMap;

use hexward_core::redact::{REDACTED, Redactor};
use serde_json::Value;

use super::wire::Message;

/// Beyond this, an address is redacted and cannot be asked for.
const MOST_KEPT: usize = 10_000;

#[derive(Default)]
pub struct Aliases {
    by_address: HashMap<String, String>,
    by_alias: HashMap<String, String>,
}

impl Aliases {
    /// The address as the client gets it. Two that differ only in their secrets stay apart.
    pub fn of(&mut self, address: &str, redactor: &Redactor) -> String {
        let Cow::Owned(mut alias) = redactor.text(address) else { return address.to_owned() };
        if let Some(known) = self.by_address.get(address) {
            return known.clone();
        }
        if self.by_alias.contains_key(&alias) {
            alias = alias.replacen(REDACTED, &format!("{REDACTED}-{}", self.by_alias.len()), 1);
        }
        if self.by_alias.len() < MOST_KEPT {
            self.by_address.insert(address.to_owned(), alias.clone());
            self.by_alias.insert(alias.clone(), address.to_owned());
        }
        alias
    }

    /// The request with the server's own address in place of an alias.
    pub fn resolved(&self, request: Message) -> Message {
        // A client that parses addresses escapes the brackets.
        let alias =
            request.param("uri").and_then(Value::as_str).map(|uri| uri.replace("%5BREDACTED%5D", REDACTED));
        match alias.and_then(|alias| self.by_alias.get(&alias)) {
            Some(address) => {
                request.clone().with_param("uri", Some(&address.as_str().into())).unwrap_or(request)
            }
            None => request,
        }
    }
}
