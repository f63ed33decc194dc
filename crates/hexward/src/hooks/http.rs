//! Hooks that are HTTP endpoints.

use std::collections::BTreeMap;
use std::time::Duration;

use hexward_env::Places;
use url::{Position, Url};

use super::hook::timed_out;
use super::{HookInput, InvalidHook, MAX_ANSWER_BYTES, Reply};

#[derive(Clone)]
pub(super) struct Endpoint {
    url: Url,
    pub(super) headers: BTreeMap<String, String>,
    /// The only variables that a header may draw on.
    pub(super) variables: Vec<String>,
}

impl Endpoint {
    pub(super) fn new(url: &str) -> Result<Self, InvalidHook> {
        match Url::parse(url) {
            Ok(url) if matches!(url.scheme(), "http" | "https") => {
                Ok(Self { url, headers: BTreeMap::new(), variables: Vec::new() })
            }
            _ => Err(InvalidHook("a hook's `url` must be a whole http:// or https:// address".into())),
        }
    }

    /// The address without the parts that tend to hold secrets.
    pub(super) fn name(&self) -> String {
        format!("{}://{}", self.url.scheme(), &self.url[Position::BeforeHost..Position::AfterPath])
    }

    pub(super) fn call(&self, input: &HookInput, places: &Places, limit: Duration) -> Result<Reply, String> {
        let failed = |error| match error {
            ureq::Error::Timeout(_) => timed_out(limit),
            error => format!("the request failed: {error}"),
        };
        let mut request = hexward_env::http::agent(self.url.as_str(), places, limit).post(self.url.as_str());
        for (name, value) in &self.headers {
            request = request.header(name, self.fill(value, places));
        }
        let mut response =
            request.content_type("application/json").send(input.payload.to_string()).map_err(failed)?;
        if !response.status().is_success() {
            return Err(format!("it answered {}", response.status()));
        }
        let body = response.body_mut().with_config().limit(MAX_ANSWER_BYTES).read_to_vec().map_err(failed)?;
        Reply::parse(input.event, &body)
    }

    /// Replaces `$NAME` and `${NAME}`. A variable that is not listed, or not set, becomes nothing.
    fn fill(&self, template: &str, places: &Places) -> String {
        let mut pieces = template.split('$');
        let mut filled = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let bare_end =
                piece.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(piece.len());
            let braced = piece.strip_prefix('{').and_then(|rest| rest.split_once('}'));
            let (name, rest) = braced.unwrap_or_else(|| piece.split_at(bare_end));
            if name.is_empty() {
                filled.push('$');
            } else if self.variables.iter().any(|listed| listed == name) {
                filled.push_str(&places.var(name).unwrap_or_default().to_string_lossy());
            }
            filled.push_str(rest);
        }
        filled
    }
}
