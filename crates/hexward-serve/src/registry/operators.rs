//! The tokens for the operator's API. Only the command line issues them, and the operator's own log records that.

use hexward::audit::{Actor, AuditLog, Event, Layer};
use hexward_settings::Settings;
use serde_json::json;

use super::{Registry, administration, tokens};
use crate::Error;
use crate::model::{OPERATOR, OperatorToken, PresentedToken, Role, Time, Token, TokenInfo};

impl Registry {
    /// The token's text is returned once, and stored nowhere.
    pub fn issue_for_operator(&self, user: &str, seconds: u64) -> Result<String, Error> {
        let (token, text) = Token::issue(OPERATOR, None, user, Role::Admin, seconds)?;
        self.record_operator("issued", &token.info)?;
        if !self.store.insert(OPERATOR, &OperatorToken { token })? {
            return Err(Error::Invalid("the new token's id is taken; try again".into()));
        }
        Ok(text)
    }

    /// All that were ever issued, the oldest first.
    pub fn operator_tokens(&self) -> Result<Vec<TokenInfo>, Error> {
        let stored = self.store.list::<OperatorToken>(OPERATOR)?;
        let mut tokens: Vec<_> = stored.into_iter().map(|stored| stored.token.info).collect();
        tokens.sort_by_key(|token| token.issued_at);
        Ok(tokens)
    }

    /// The tenants' tokens that it has issued go on working.
    pub fn revoke_for_operator(&self, id: &str) -> Result<(), Error> {
        let revoked = self.store.update(OPERATOR, id, |mut stored: OperatorToken| {
            stored.token.info.revoked_at.get_or_insert_with(Time::now);
            Ok::<_, Error>(stored)
        });
        self.record_operator("revoked", &revoked?.ok_or_else(tokens::unknown)?.token.info)
    }

    /// The registry whose records name the holder of this token, if it is a live one of the operator's.
    pub(crate) fn operated_by(&self, bearer: &str) -> Result<Option<Self>, Error> {
        let Some(presented) = PresentedToken::parse(bearer) else { return Ok(None) };
        let stored = self.store.get::<OperatorToken>(OPERATOR, presented.id)?.map(|stored| stored.token);
        Ok(stored.filter(|token| token.matches(&presented) && token.info.is_live()).map(
            |Token { info, .. }| {
                let actor = Actor::new(&info.user).with_token(&format!("{OPERATOR}:{}", info.id));
                Self { remote_operator: Some(actor), ..self.clone() }
            },
        ))
    }

    fn record_operator(&self, what: &'static str, token: &TokenInfo) -> Result<(), Error> {
        let settings = Settings::load(&self.operator, &[]).map_err(Error::guard)?;
        let context = json!({ "kind": "operator", "name": token.id, "user": token.user, "expires_at": token.expires_at });
        let log = AuditLog::open(&self.operator, &administration(), Actor::local(), &settings);
        log.and_then(|log| log.append(Event::new(Layer::Settings, what, context))).map_err(Error::guard)
    }
}
