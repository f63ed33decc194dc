//! The values behind one command's stand-ins.

mod encoding;
mod scrub;
mod source;
mod vault;

use std::sync::Mutex;

pub(crate) use encoding::{json_escaped, percent_encoded};
use hexward_core::net::Endpoint;
use hexward_protocol::proxy::{Binding, Source};
pub use scrub::Scrubber;
pub use source::Secret;
pub(crate) use source::{SourceContext, host_command};
use tokio::sync::OnceCell;

use crate::lock;

/// Masking a shorter value would damage replies that merely happen to contain it.
const MIN_SCRUBBED: usize = 6;

/// One command's credentials.
pub struct Keyring {
    pub(crate) credentials: Vec<Credential>,
    /// Every spelling in which a value has been sent, or may come back.
    spellings: Mutex<Vec<Vec<u8>>>,
}

pub(crate) struct Credential {
    pub binding: Binding,
    /// Fetched when first used, so a command that never uses it never starts its source.
    secret: OnceCell<Result<Secret, String>>,
}

impl Keyring {
    /// Fetches no value yet.
    pub fn new(bindings: &[Binding]) -> Self {
        let credentials =
            bindings.iter().cloned().map(|binding| Credential { binding, secret: OnceCell::new() });
        let keyring = Self { credentials: credentials.collect(), spellings: Mutex::default() };
        for binding in bindings {
            if let Source::Value(value) = &binding.source {
                keyring.remember(value);
            }
        }
        keyring
    }

    pub(crate) fn binds(&self, endpoint: &Endpoint) -> bool {
        self.credentials.iter().any(|credential| credential.is_bound_to(endpoint))
    }

    pub(crate) fn lends_for_reads(&self, endpoint: &Endpoint) -> bool {
        self.credentials.iter().any(|it| it.binding.for_reads.is_some() && it.is_bound_to(endpoint))
    }

    /// What takes the values out of this host's replies.
    pub fn scrubber(&self, endpoint: &Endpoint) -> Option<Scrubber> {
        let spellings = lock(&self.spellings);
        (self.binds(endpoint) && !spellings.is_empty()).then(|| Scrubber::new(spellings.clone()))
    }

    pub(crate) async fn secret<'a>(
        &self,
        credential: &'a Credential,
        context: SourceContext<'_>,
    ) -> Result<&'a Secret, &'a String> {
        let fetch = async || {
            let fetched = source::fetch(context, &credential.binding.source).await;
            fetched.inspect(|secret| self.remember(&secret.value))
        };
        credential.secret.get_or_init(fetch).await.as_ref()
    }

    /// Has the value taken out of replies from now on.
    pub(crate) fn remember(&self, value: &str) {
        let in_json = json_escaped(value);
        let mut spellings = lock(&self.spellings);
        for spelling in [value, &in_json, &in_json.replace('/', "\\/"), &percent_encoded(value)] {
            if spelling.len() >= MIN_SCRUBBED && !spellings.iter().any(|known| known == spelling.as_bytes()) {
                spellings.push(spelling.into());
            }
        }
    }
}

impl Credential {
    pub fn is_bound_to(&self, endpoint: &Endpoint) -> bool {
        self.binding.hosts.iter().any(|pattern| pattern.covers(endpoint))
    }
}
