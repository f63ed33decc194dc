//! What a provider says of an account.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::Refusal;
use super::config::Conditions;
use crate::model::Subject;

/// OpenID Connect's bound on `sub`.
const MAX_NAME: usize = 255;

#[derive(Default, Deserialize)]
pub(super) struct Claims(Map<String, Value>);

impl Claims {
    /// A name that starts with `/` is a JSON pointer. An address that its owner merely typed in counts as missing.
    pub(super) fn get(&self, name: &str) -> Option<&Value> {
        let Some(pointer) = name.strip_prefix('/') else { return self.top(name) };
        match pointer.find('/').and_then(|at| pointer.split_at_checked(at)) {
            Some((first, rest)) => self.top(&first.replace("~1", "/").replace("~0", "~"))?.pointer(rest),
            None => self.top(&pointer.replace("~1", "/").replace("~0", "~")),
        }
    }

    fn top(&self, name: &str) -> Option<&Value> {
        let is_unverified =
            || self.0.get("email_verified").is_some_and(|said| *said != true && *said != "true");
        self.0.get(name).filter(|_| name != "email" || !is_unverified())
    }

    pub(super) fn text(&self, name: &str) -> Option<&str> {
        self.get(name)?.as_str()
    }

    /// Whether each claim is the wanted value, or a list that holds it.
    pub(super) fn meet(&self, conditions: &Conditions) -> bool {
        conditions.iter().all(|(name, wanted)| match self.get(name) {
            Some(Value::Array(values)) => values.contains(wanted),
            value => value == Some(wanted),
        })
    }

    /// Adds the claims that these lack.
    pub(super) fn complete_with(&mut self, mut more: Self) {
        more.0.append(&mut self.0);
        *self = more;
    }

    /// The user's name and the account. The name starts with the provider's, so that it cannot be another user's.
    pub(super) fn account(
        &self,
        provider: &str,
        issuer: &str,
        user_claim: &str,
    ) -> Result<(String, Subject), Refusal> {
        let is_fit =
            |text: &&str| (1..=MAX_NAME).contains(&text.len()) && !text.chars().any(char::is_control);
        let name_in = |claim: &str| {
            let missing =
                || Refusal::Unproven(format!("its claim `{claim}` is missing, unverified or no name"));
            self.text(claim).filter(is_fit).map(str::to_owned).ok_or_else(missing)
        };
        let subject = Subject { issuer: issuer.to_owned(), id: name_in("sub")?, name: name_in(user_claim)? };
        Ok((format!("{provider}:{}", subject.name), subject))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_condition_is_met_by_the_exact_value_alone() {
        let claims: Claims = serde_json::from_value(json!({
            "groups": ["ops", "acme-on-call"], "org": "acme-corp", "admin": true, "https://x.test/roles": ["a"],
            "kubernetes.io": { "namespace": "agents" }, "email": "ann@acme.test", "email_verified": false,
        }))
        .unwrap();
        let meets = |conditions| claims.meet(&serde_json::from_value(conditions).unwrap());
        assert!(meets(json!({ "groups": "ops", "admin": true, "https://x.test/roles": "a" })));
        assert!(meets(json!({ "/kubernetes.io/namespace": "agents", "/https:~1~1x.test~1roles": "a" })));
        for unmet in [
            json!({ "groups": "acme" }),
            json!({ "org": "acme" }),
            json!({ "admin": "true" }),
            json!({ "groups": "ops", "team": "ops" }),
            json!({ "email": "ann@acme.test" }),
            json!({ "/email": "ann@acme.test" }),
        ] {
            assert!(!meets(unmet.clone()), "{unmet}");
        }
    }
}
