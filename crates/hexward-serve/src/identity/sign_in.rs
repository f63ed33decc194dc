//! OpenID Connect's authorization code flow, with PKCE.
//!
//! The service stores nothing for a sign-in that is under way. The browser keeps one secret, from which the state, the
//! nonce and the code verifier all follow. So any replica can finish it, and only for that browser.

use std::{fmt, fs};

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use hexward::Places;
use ring::digest::{SHA256, digest};
use serde::Deserialize;
use ureq::http::Request;
use url::{Url, form_urlencoded};

use super::Refusal;
use super::claims::Claims;
use super::config::{PeopleConfig, secure_url};
use super::provider::{Metadata, Provider};
use super::turns::Turns;
use crate::Error;
use crate::model::{Identity, Time, is_name, random_hex};

pub(crate) struct SignIn {
    config: PeopleConfig,
    client_secret: Option<String>,
    /// Where people open the page. It ends in a slash.
    pub(crate) page_url: Url,
    provider: Provider,
    /// `finish` is called only with one of these.
    pub(crate) turns: Turns,
}

/// What a browser keeps while its user is at the provider.
pub(crate) struct Attempt {
    secret: String,
    /// The tenant that they want, if they have roles in several.
    tenant: Option<String>,
}

/// The query with which the provider sends the browser back.
#[derive(Default, Deserialize)]
pub(crate) struct Callback {
    state: Option<String>,
    code: Option<String>,
    iss: Option<String>,
    pub(crate) error: Option<String>,
}

#[derive(Deserialize)]
struct Tokens {
    id_token: String,
    access_token: Option<String>,
}

impl Attempt {
    pub(crate) fn new(tenant: Option<String>) -> Result<Self, Error> {
        Ok(Self { secret: random_hex::<32>()?, tenant: tenant.filter(|name| is_name(name)) })
    }

    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (secret, tenant) = text.split_once('.').filter(|(secret, _)| secret.len() == 64)?;
        Some(Self { secret: secret.to_owned(), tenant: is_name(tenant).then(|| tenant.to_owned()) })
    }

    /// Whether this browser began the sign-in that is coming back.
    pub(crate) fn has_led_to(&self, callback: &Callback) -> bool {
        callback.state == Some(self.derive("state"))
    }

    fn derive(&self, purpose: &str) -> String {
        hexward_env::sha256(format!("hexward sign-in {purpose} {}", self.secret))
    }
}

impl fmt::Display for Attempt {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}.{}", self.secret, self.tenant.as_deref().unwrap_or_default())
    }
}

impl SignIn {
    pub(super) fn new(config: PeopleConfig, operator: &Places) -> Result<Self, Error> {
        let secret = config
            .client_secret_file
            .as_ref()
            .map(|file| fs::read_to_string(file).map_err(Error::file(file)));
        Ok(Self {
            client_secret: secret.transpose()?.map(|secret| secret.trim().to_owned()),
            page_url: secure_url(&format!("{}/", config.page_url.trim_end_matches('/')))
                .map_err(Error::Invalid)?,
            provider: Provider::new(&config.issuer, None, &config.algorithms, operator),
            turns: Turns::new(),
            config,
        })
    }

    pub(super) fn has_roles_in(&self, tenant: &str) -> bool {
        self.config.roles.iter().any(|rule| rule.tenant == tenant)
    }

    pub(crate) fn session_seconds(&self) -> u64 {
        self.config.session_seconds
    }

    /// Where to send the browser.
    pub(crate) fn begin(&self, attempt: &Attempt) -> Result<Url, Refusal> {
        let published = self.provider.published()?;
        let mut url = secure_url(&published.metadata.authorization_endpoint).map_err(Refusal::Unavailable)?;
        let further = self.config.scopes.iter().map(String::as_str).filter(|scope| *scope != "openid");
        let challenge = URL_SAFE_NO_PAD.encode(digest(&SHA256, attempt.derive("verifier").as_bytes()));
        url.query_pairs_mut()
            .append_pair("response_type", "code")
            .append_pair("client_id", &self.config.client_id)
            .append_pair("redirect_uri", &self.redirect_uri())
            .append_pair("scope", &["openid"].into_iter().chain(further).collect::<Vec<_>>().join(" "))
            .append_pair("state", &attempt.derive("state"))
            .append_pair("nonce", &attempt.derive("nonce"))
            .append_pair("code_challenge", &challenge)
            .append_pair("code_challenge_method", "S256");
        Ok(url)
    }

    /// Who has signed in. The caller has checked that the attempt led to this callback.
    pub(crate) fn finish(&self, attempt: &Attempt, callback: &Callback) -> Result<Identity, Refusal> {
        let PeopleConfig { name, issuer, client_id, user_claim, roles, .. } = &self.config;
        let unproven = |why: &str| Refusal::Unproven(why.to_owned());
        let code =
            callback.code.as_ref().filter(|_| callback.iss.as_ref().is_none_or(|named| named == issuer));
        let code = code.ok_or_else(|| unproven("no code came back from the provider"))?;
        let published = self.provider.published()?;
        let tokens = self.redeem(&published.metadata, attempt, code).map_err(Refusal::Unavailable)?;
        let (mut claims, _) = self.provider.verify(&tokens.id_token, client_id)?;
        if claims.text("nonce") != Some(&attempt.derive("nonce")) {
            return Err(unproven("it belongs to another sign-in"));
        }
        if claims.get("azp").is_some_and(|party| party != client_id) {
            return Err(unproven("it was issued to another client"));
        }
        self.complete(&mut claims, &published.metadata, &tokens)?;

        let (user, subject) = claims.account(name, issuer, user_claim)?;
        let mut wanted =
            roles.iter().filter(|rule| attempt.tenant.as_ref().is_none_or(|name| *name == rule.tenant));
        let rule =
            wanted.find(|rule| claims.meet(&rule.claims)).ok_or_else(|| Refusal::NoRole(user.clone()))?;
        let until = Time::now().after(self.config.session_seconds);
        Ok(Identity { tenant: rule.tenant.clone(), user, role: rule.role, subject, until })
    }

    fn redeem(&self, metadata: &Metadata, attempt: &Attempt, code: &str) -> Result<Tokens, String> {
        let (mut request, id) = (Request::post(&metadata.token_endpoint), &self.config.client_id);
        let mut form = form_urlencoded::Serializer::new(String::new());
        form.append_pair("grant_type", "authorization_code")
            .append_pair("code", code)
            .append_pair("redirect_uri", &self.redirect_uri())
            .append_pair("code_verifier", &attempt.derive("verifier"));
        let methods = metadata.token_endpoint_auth_methods_supported.as_ref();
        let takes_basic =
            methods.is_none_or(|methods| methods.iter().any(|name| name == "client_secret_basic"));
        match &self.client_secret {
            Some(secret) if takes_basic => {
                let login = [id, secret]
                    .map(|part| String::from_iter(form_urlencoded::byte_serialize(part.as_bytes())));
                request =
                    request.header("Authorization", format!("Basic {}", STANDARD.encode(login.join(":"))));
            }
            secret => {
                form.append_pair("client_id", id)
                    .extend_pairs(secret.iter().map(|secret| ("client_secret", secret)));
            }
        }
        self.provider.ask(request, Some(form.finish()))
    }

    /// Many providers keep groups and addresses out of the ID token, and tell them only at their UserInfo endpoint.
    fn complete(&self, claims: &mut Claims, metadata: &Metadata, tokens: &Tokens) -> Result<(), Refusal> {
        let mut needed =
            self.config.roles.iter().flat_map(|rule| rule.claims.keys()).chain([&self.config.user_claim]);
        if let Some((url, token)) = metadata.userinfo_endpoint.as_ref().zip(tokens.access_token.as_ref())
            && needed.any(|name| claims.get(name).is_none())
        {
            let request = Request::get(url).header("Authorization", format!("Bearer {token}"));
            let more: Claims = self.provider.ask(request, None).map_err(Refusal::Unavailable)?;
            if more.get("sub") != claims.get("sub") {
                return Err(Refusal::Unproven("the provider's UserInfo is about another account".into()));
            }
            claims.complete_with(more);
        }
        Ok(())
    }

    fn redirect_uri(&self) -> String {
        format!("{}auth/callback", self.page_url)
    }
}
