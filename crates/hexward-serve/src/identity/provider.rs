//! One provider: what it publishes, and whether it has signed a JWT.
//!
//! Anyone can present a JWT with an unknown key, so how often and by how many the provider is asked has bounds.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use hexward::Places;
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use jsonwebtoken::{Algorithm, DecodingKey, Header, Validation};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use ureq::http::{Request, request};

use super::Refusal;
use super::claims::Claims;
use super::config::secure_url;
use crate::locked;
use crate::model::Time;

/// The least time between two fetches of the keys.
const FETCH_PAUSE: Duration = Duration::from_secs(5);
/// How long a key that the provider has withdrawn goes on working.
const KEYS_FRESH: Duration = Duration::from_secs(300);
/// How long the keys are used while the provider is down.
const KEYS_USABLE: Duration = Duration::from_secs(3600);
const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_ANSWER: u64 = 1 << 20;
/// Each holds a thread.
const MAX_WAITING: usize = 256;
/// How far the provider's clock may be ahead.
const CLOCK_SKEW_SECONDS: u64 = 60;

const EXPIRED: &str = "it has expired";

type Fetched = Result<Arc<Published>, String>;

pub(super) struct Provider {
    issuer: String,
    /// With it, the provider need publish nothing else.
    jwks_url: Option<String>,
    algorithms: Vec<Algorithm>,
    operator: Places,
    published: Mutex<Option<Arc<Published>>>,
    /// When the last fetch ended, and how. Held during a fetch.
    last_fetch: Mutex<Option<(Instant, Fetched)>>,
    waiting: Semaphore,
}

pub(super) struct Published {
    pub(super) metadata: Metadata,
    keys: Vec<(Jwk, DecodingKey)>,
    fetched: Instant,
}

/// A provider's discovery document.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Metadata {
    issuer: String,
    jwks_uri: String,
    pub(super) authorization_endpoint: String,
    pub(super) token_endpoint: String,
    pub(super) userinfo_endpoint: Option<String>,
    pub(super) token_endpoint_auth_methods_supported: Option<Vec<String>>,
}

impl Provider {
    pub(super) fn new(
        issuer: &str,
        jwks_url: Option<String>,
        algorithms: &[Algorithm],
        operator: &Places,
    ) -> Self {
        Self {
            issuer: issuer.to_owned(),
            jwks_url,
            algorithms: algorithms.to_vec(),
            operator: operator.clone(),
            published: Mutex::default(),
            last_fetch: Mutex::default(),
            waiting: Semaphore::new(MAX_WAITING),
        }
    }

    /// The claims of a JWT that this provider has signed for this audience, and when it expires.
    pub(super) fn verify(&self, jwt: &str, audience: &str) -> Result<(Claims, Time), Refusal> {
        let unproven = |why: &str| Refusal::Unproven(why.to_owned());
        let header = jsonwebtoken::decode_header(jwt).map_err(|_| unproven("it is not a signed JWT"))?;
        if !self.algorithms.contains(&header.alg) {
            return Err(unproven("its algorithm is not one that the operator has named"));
        }
        let mut validation = Validation::new(header.alg);
        validation.set_issuer(&[&self.issuer]);
        validation.set_audience(&[audience]);
        validation.set_required_spec_claims(&["iss", "aud", "sub", "exp"]);
        (validation.validate_nbf, validation.leeway) = (true, CLOCK_SKEW_SECONDS);

        let decoded = match self.published()?.decode(jwt, &header, &validation) {
            None => self.fetch_if_due()?.decode(jwt, &header, &validation),
            decoded => decoded,
        };
        let claims = decoded.ok_or_else(|| unproven("none of the provider's keys has signed it"))??;
        let expires_at = claims.get("exp").and_then(Value::as_f64).map(|exp| Time::EPOCH.after(exp as u64));
        Ok((claims, expires_at.filter(|time| !time.has_passed()).ok_or_else(|| unproven(EXPIRED))?))
    }

    pub(super) fn published(&self) -> Result<Arc<Published>, Refusal> {
        let known = locked(&self.published).clone().filter(|known| known.fetched.elapsed() < KEYS_USABLE);
        let Some(known) = known else { return self.fetch_if_due() };
        // One request renews the keys, and the others need not wait for that.
        if known.fetched.elapsed() < KEYS_FRESH || self.last_fetch.try_lock().is_err() {
            return Ok(known);
        }
        Ok(self.fetch_if_due().unwrap_or(known))
    }

    /// Otherwise, the outcome of the last fetch.
    fn fetch_if_due(&self) -> Result<Arc<Published>, Refusal> {
        self.in_turn(|| {
            let mut last = locked(&self.last_fetch);
            if let Some((at, outcome)) = &*last
                && at.elapsed() < FETCH_PAUSE
            {
                return outcome.clone();
            }
            let outcome = self.fetch().map(Arc::new);
            match &outcome {
                Ok(published) => *locked(&self.published) = Some(Arc::clone(published)),
                Err(why) => crate::log(format_args!("the keys of {} cannot be fetched: {why}", self.issuer)),
            }
            *last = Some((Instant::now(), outcome.clone()));
            outcome
        })
    }

    /// Bounds how many wait for the keys.
    fn in_turn<T>(&self, ask: impl FnOnce() -> Result<T, String>) -> Result<T, Refusal> {
        let turn =
            self.waiting.try_acquire().map_err(|_| format!("too many requests wait for {}", self.issuer));
        turn.and_then(|_turn| ask()).map_err(Refusal::Unavailable)
    }

    fn fetch(&self) -> Result<Published, String> {
        #[derive(Deserialize)]
        struct KeySet {
            keys: Vec<Value>,
        }
        let metadata = match &self.jwks_url {
            Some(url) => {
                Metadata { issuer: self.issuer.clone(), jwks_uri: url.clone(), ..Metadata::default() }
            }
            None => {
                let url = format!("{}/.well-known/openid-configuration", self.issuer.trim_end_matches('/'));
                self.ask(Request::get(url), None)?
            }
        };
        if metadata.issuer != self.issuer {
            return Err(format!("it calls itself {:?}; write `issuer` exactly so", metadata.issuer));
        }
        // A key of an unknown kind must not spoil the others.
        let usable = |key: Value| {
            let jwk: Jwk = serde_json::from_value(key).ok()?;
            let signs = matches!(jwk.common.public_key_use, None | Some(PublicKeyUse::Signature));
            DecodingKey::from_jwk(&jwk).ok().filter(|_| signs).map(|key| (jwk, key))
        };
        let KeySet { keys } = self.ask(Request::get(&metadata.jwks_uri), None)?;
        Ok(Published {
            keys: keys.into_iter().filter_map(usable).collect(),
            metadata,
            fetched: Instant::now(),
        })
    }

    /// Sends a request, with a form if there is one, and reads the JSON that answers it.
    pub(super) fn ask<T: DeserializeOwned>(
        &self,
        request: request::Builder,
        form: Option<String>,
    ) -> Result<T, String> {
        let url = secure_url(&request.uri_ref().map(ToString::to_string).unwrap_or_default())?;
        let agent = hexward_env::http::agent(url.as_str(), &self.operator, TIMEOUT);
        let request = request.header("Accept", "application/json");
        let exchange = || {
            let mut response = match form {
                Some(form) => agent
                    .run(request.header("Content-Type", "application/x-www-form-urlencoded").body(form)?)?,
                None => agent.run(request.body(())?)?,
            };
            Ok((response.status(), response.body_mut().with_config().limit(MAX_ANSWER).read_to_vec()?))
        };
        let (status, body) = exchange().map_err(|error: ureq::Error| format!("{url}: {error}"))?;
        if !status.is_success() {
            let said = String::from_utf8_lossy(&body);
            return Err(format!("{url} answers {status}: {}", hexward_core::text::shortened(&said, 300)));
        }
        serde_json::from_slice(&body).map_err(|error| format!("the answer of {url} cannot be used: {error}"))
    }
}

impl Published {
    /// `None` if no key has signed it.
    fn decode(&self, jwt: &str, header: &Header, validation: &Validation) -> Option<Result<Claims, Refusal>> {
        let fits = |(jwk, key): &&(Jwk, DecodingKey)| {
            key.family() == header.alg.family()
                && (header.kid.is_none() || header.kid == jwk.common.key_id)
                && jwk.common.key_algorithm.is_none_or(|only| json!(only) == json!(header.alg))
        };
        self.keys.iter().filter(fits).find_map(|(_, key)| {
            let why = match jsonwebtoken::decode(jwt, key, validation).map_err(|error| error.into_kind()) {
                Ok(decoded) => return Some(Ok(decoded.claims)),
                Err(ErrorKind::InvalidSignature) => return None,
                Err(ErrorKind::ExpiredSignature) => EXPIRED.to_owned(),
                Err(ErrorKind::ImmatureSignature) => "it is not valid yet".to_owned(),
                Err(ErrorKind::InvalidAudience) => "it is meant for another audience".to_owned(),
                Err(ErrorKind::InvalidIssuer) => "it is from another issuer".to_owned(),
                Err(ErrorKind::MissingRequiredClaim(claim)) => format!("its claim `{claim}` is missing"),
                Err(_) => "it is malformed".to_owned(),
            };
            Some(Err(Refusal::Unproven(why)))
        })
    }
}
