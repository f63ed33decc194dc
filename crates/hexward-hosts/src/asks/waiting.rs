//! An ask, as the person who answers it sees it.

use hexward::Places;
use hexward::audit::Actor;
use hexward_core::text::{printable, shortened};

use super::store::{Record, Store};
use super::{Question, event};
use crate::error::Error;
use crate::payload::text_of;

/// A call that was refused until a person approves it.
pub struct WaitingAsk {
    places: Places,
    record: Record,
}

impl WaitingAsk {
    /// Those of all the user's projects, oldest first.
    pub fn all(places: &Places) -> Vec<Self> {
        Store::of(places)
            .waiting()
            .into_iter()
            .map(|record| Self { places: places.clone(), record })
            .collect()
    }

    /// The id that the refusal gave.
    pub fn id(&self) -> &str {
        &self.record.id
    }

    /// The allow rules that would settle such calls for good. Empty if no rule can or should.
    pub fn suggested_rules(&self) -> &[String] {
        &self.record.suggested_rules
    }

    /// One line that is safe for a terminal.
    pub fn summary(&self) -> String {
        let Question { host, cwd, tool, input } = &self.record.question;
        let input = input.get("command").map_or_else(|| input.to_string(), text_of);
        let call = self.places.redactor().text(&format!("{tool} {input}")).into_owned();
        printable(&format!("{}  {host}  {}  {}", self.id(), cwd.display(), shortened(&call, 100)))
            .into_owned()
    }

    /// The whole call, why it asks and what a yes grants, in lines that are safe for a terminal. Nothing is cut or
    /// redacted, since that part could be what matters.
    pub fn description(&self) -> Vec<String> {
        let Record { question: Question { host, cwd, tool, input }, reasons, needs, .. } = &self.record;
        let mut lines = vec![format!("{host} asks to call {tool} in {}", cwd.display())];
        let fields = match input.as_object() {
            Some(fields) => fields.iter().map(|(name, value)| (name.as_str(), value)).collect(),
            None => vec![("input", input)],
        };
        for (name, value) in fields {
            lines.push(format!("  {name}:"));
            // The bar keeps the agent's text from passing for hexward's.
            lines.extend(text_of(value).split('\n').map(|line| format!("  | {line}")));
        }
        lines.extend(reasons.iter().cloned());
        if !needs.to_string().is_empty() {
            lines.push(format!("A yes grants this call: {needs}."));
        }
        lines.iter().map(|line| printable(line).into_owned()).collect()
    }

    /// Records this user's yes, after which the same call passes once. With `always`, saves the suggested rules too.
    pub fn approve(mut self, always: bool) -> Result<(), Error> {
        self.record.approved_by = Some(Actor::local().user().to_owned());
        if always {
            let project = self.places.starting_in(&self.record.project)?;
            hexward_settings::save_allow_rules(&project, self.suggested_rules()).map_err(Error::input)?;
            let Record { question, needs, .. } = &self.record;
            hexward_sandbox::network::keep_grant(&project, self.suggested_rules(), &question.cwd, needs)?;
        }
        self.close("approved")?;
        Ok(Store::of(&self.places).approve(&self.record)?)
    }

    /// Records this user's no.
    pub fn decline(self) -> Result<(), Error> {
        self.close("declined")
    }

    fn close(&self, answer: &'static str) -> Result<(), Error> {
        let project = self.places.starting_in(&self.record.project)?;
        let guard = hexward::Guard::builder().places(project).session(self.record.session.clone()).open()?;
        guard.audit().append(event(&self.record, answer))?;
        Store::of(&self.places).stop_waiting(&self.record);
        Ok(())
    }
}
