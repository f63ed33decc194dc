//! What the server has said about its tools since the gateway started.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::Value;

use super::approvals::Fingerprint;
use super::wire::skeleton;

/// A tool's definition, as far as it is known.
#[derive(Clone, Default, PartialEq)]
pub struct Listing {
    pub latest: Option<Arc<Value>>,
    /// Every version since a person last approved one. The model may have read any of them.
    pub versions: BTreeSet<Fingerprint>,
}

#[derive(Default)]
struct Tool {
    listing: Listing,
    /// Whether it was listed after the server last announced a change.
    current: bool,
    /// Whether the rules denied it when they were last read.
    hidden: bool,
}

#[derive(Default)]
pub struct Catalog {
    tools: BTreeMap<String, Tool>,
    surveyed: bool,
}

impl Catalog {
    pub fn note(&mut self, name: &str, definition: &Value, hidden: bool) {
        let tool = self.tools.entry(name.to_owned()).or_default();
        tool.listing.versions.insert(Fingerprint::of(Some(definition)));
        tool.listing.latest = Some(Arc::new(definition.clone()));
        tool.current = true;
        tool.hidden = hidden;
    }

    pub fn note_change(&mut self) {
        self.surveyed = false;
        self.tools.values_mut().for_each(|tool| tool.current = false);
    }

    /// Whether the gateway must fetch the list itself before this tool is called. True once for each change.
    pub fn needs_survey(&mut self, name: &str) -> bool {
        !self.tools.get(name).is_some_and(|tool| tool.current) && !std::mem::replace(&mut self.surveyed, true)
    }

    pub fn allow_survey(&mut self) {
        self.surveyed = false;
    }

    pub fn listing(&self, name: &str) -> Listing {
        self.tools.get(name).map(|tool| tool.listing.clone()).unwrap_or_default()
    }

    /// The latest version in `approved` closes the matter of the earlier ones in it.
    pub fn forget_earlier_versions(&mut self, name: &str, approved: &Listing) {
        if let Some(Tool { listing, .. }) = self.tools.get_mut(name) {
            listing.versions.retain(|version| !approved.versions.contains(version));
            listing.versions.insert(Fingerprint::of(listing.latest.as_deref()));
        }
    }

    /// The listed tool that a lenient server might run for this unlisted name.
    pub fn mistakable_for(&self, name: &str) -> Option<String> {
        let wanted = (!self.tools.contains_key(name)).then(|| skeleton(name))?;
        self.tools.keys().find(|listed| skeleton(listed) == wanted).cloned()
    }

    /// Whether the rules now hide other tools than they did.
    pub fn rehide(&mut self, denies: impl Fn(&str) -> bool) -> bool {
        let mut differs = false;
        for (name, tool) in &mut self.tools {
            let hidden = denies(name);
            differs |= std::mem::replace(&mut tool.hidden, hidden) != hidden;
        }
        differs
    }
}
