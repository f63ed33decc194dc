//! Heads that come back from a SIEM. Not even the key's holder can have changed those.

use std::collections::BTreeMap;

use super::{Entry, Fault, Head, KeyHistory, Link};

const OPENING: &str = r#"{"kind":"head""#;

#[derive(Default)]
pub(crate) struct Witnesses(BTreeMap<String, Vec<Head>>);

impl Witnesses {
    /// Takes the heads in a line of any collector's export, also where it has quoted them as a JSON or CSV string.
    /// Those of other machines, and look-alikes from an agent, lack the signature of one of these keys.
    pub(crate) fn collect(&mut self, line: &str, keys: &KeyHistory) {
        if !line.contains("head") {
            return;
        }
        let line = line.replace("\\\"", "\"").replace("\"\"", "\"");
        let is_authentic = |head: &Head| {
            let is_in_time =
                |key| keys.valid_until(key).zip(head.time()).is_some_and(|(until, at)| at <= until);
            head.key.as_ref().is_some_and(|key| is_in_time(key) && head.is_signed_by(key))
        };
        for (start, _) in line.match_indices(OPENING) {
            let text =
                line.get(start..).and_then(|rest| rest.split_inclusive('}').next()).unwrap_or_default();
            if let Some(head) = serde_json::from_str::<Head>(text).ok().filter(is_authentic) {
                self.0.entry(head.session_id.clone()).or_default().push(head);
            }
        }
    }

    pub(crate) fn count(&self) -> u64 {
        self.0.values().map(|heads| heads.len() as u64).sum()
    }

    pub(crate) fn sessions(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter(|(_, heads)| !heads.is_empty()).map(|(session, _)| session.as_str())
    }

    /// A note of pruning releases a session from the heads that came before it.
    pub(crate) fn release(&mut self, entry: &Entry) {
        if let Entry::Pruned { session, timestamp, .. } = entry
            && let Some(heads) = self.0.get_mut(session)
        {
            heads.retain(|head| head.timestamp > *timestamp);
        }
    }

    pub(crate) fn knows(&self, session: &str) -> bool {
        self.0.get(session).is_some_and(|heads| !heads.is_empty())
    }

    /// The places through which this chain must pass.
    pub(crate) fn links(&self, head: &Head) -> Vec<Link> {
        self.of(head).filter(|witness| witness.origin == head.origin).map(Head::link).collect()
    }

    /// A head of another origin shows that the whole chain was made anew.
    pub(crate) fn objection(&self, head: &Head) -> Option<Fault> {
        self.of(head).any(|witness| witness.origin != head.origin).then_some(Fault::Rewritten { record: 1 })
    }

    fn of(&self, head: &Head) -> impl Iterator<Item = &Head> {
        self.0.get(&head.session_id).into_iter().flatten()
    }
}
