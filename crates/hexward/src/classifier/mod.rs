//! Layer 2: a second opinion from a language model behind an OpenAI-compatible endpoint.
//!
//! It is asked only about calls that would otherwise be approved, so the worst that a fooled or broken model
//! can do is nothing, or a prompt.

mod config;
mod protocol;

use std::sync::OnceLock;

use config::Config;
use hexward_core::analysis::Analysis;
use hexward_core::call::ToolCall;
use hexward_core::classifier::{Class, SecondOpinion, Verdict};
use hexward_env::Places;
use hexward_settings::keys::classifier::SECOND_OPINION;
use hexward_settings::{Settings, SettingsError};

const LONGEST_ANSWER: u64 = 1 << 20;

/// A configured endpoint. Nothing is set up until it is first asked.
#[derive(Debug)]
pub(crate) struct Endpoint {
    config: Config,
    places: Places,
    agent: OnceLock<ureq::Agent>,
}

/// The endpoint of the highest-ranking file that names one.
pub(crate) fn from_settings(settings: &Settings) -> Result<Option<Endpoint>, SettingsError> {
    let Some(section) = settings.sections(SECOND_OPINION)?.pop() else { return Ok(None) };
    Ok(Some(Endpoint {
        config: Config::of(&section)?,
        places: settings.places().clone(),
        agent: OnceLock::new(),
    }))
}

impl SecondOpinion for Endpoint {
    fn judge(&self, call: &ToolCall, analysis: &Analysis, sandboxed: bool) -> Verdict {
        self.ask(call, analysis, sandboxed).unwrap_or_else(|problem| {
            let grounds = format!(
                "there is no second opinion, since {problem}; see `{SECOND_OPINION}` in the settings"
            );
            Verdict::new(Class::Unknown, 0.0, grounds)
        })
    }
}

impl Endpoint {
    fn ask(&self, call: &ToolCall, analysis: &Analysis, sandboxed: bool) -> Result<Verdict, String> {
        let key = self.api_key()?;
        let redactor = self.places.redactor().with_values(key);
        let question = protocol::question(&self.config.model, call, analysis, sandboxed, &redactor)?;
        let answer = self.post(&question.to_string(), key)?;
        protocol::verdict(&answer, &redactor).ok_or_else(|| "its answer could not be understood".to_owned())
    }

    fn api_key(&self) -> Result<Option<&str>, String> {
        let Some(name) = &self.config.api_key_variable else { return Ok(None) };
        let key =
            self.places.var(name).and_then(|key| key.to_str()).map(str::trim).filter(|key| !key.is_empty());
        key.map(Some).ok_or_else(|| format!("the variable {name} is not set"))
    }

    fn post(&self, body: &str, key: Option<&str>) -> Result<Vec<u8>, String> {
        let agent = self.agent.get_or_init(|| {
            hexward_env::http::agent(self.config.url.as_str(), &self.places, self.config.timeout)
        });
        let mut request = agent.post(self.config.url.as_str()).content_type("application/json");
        if let Some(key) = key {
            request = request.header("Authorization", format!("Bearer {key}"));
        }
        let explain = |error| match error {
            ureq::Error::Timeout(_) => format!("it did not answer in {:?}", self.config.timeout),
            other => format!("the request failed ({other})"),
        };
        let mut response = request.send(body).map_err(explain)?;
        if !response.status().is_success() {
            return Err(format!("it answered {}", response.status()));
        }
        response.body_mut().with_config().limit(LONGEST_ANSWER).read_to_vec().map_err(explain)
    }
}
