//! Making a retry safe. A key is spent in the store just before its request acts, so of all requests with one key at
//! most one acts, on whichever replica and whatever dies meanwhile. Until then a request leaves no trace.

use std::time::Duration;

use axum::http::{HeaderName, StatusCode};
use serde_json::json;

use super::request::{JSON, to_json};
use super::{Reply, Request, Service};
use crate::Error;
use crate::model::{KeptAnswer, SILENCE_SECONDS, SpentKey, Tenant, Time, new_id};
use crate::problem::Problem;

const LIFETIME: Duration = Duration::from_secs(86_400);
/// For each tenant.
const MAX_ANSWER_BYTES: u64 = 128 << 20;
const REPLAYED: HeaderName = HeaderName::from_static("idempotent-replayed");

#[derive(Default)]
pub(super) enum Idempotency {
    /// The request has no key, or nothing more is to be stored for it.
    #[default]
    None,
    Unspent {
        id: String,
        digest: String,
    },
    Spent(SpentKey),
}

impl Request {
    /// Takes note of the request's key. True if an earlier request had it, and that one's answer has been sent.
    pub(crate) fn replay(&self, key: &str, digest: String) -> Result<bool, Problem> {
        let (store, tenant) = (&self.service.registry.store, &self.caller.tenant.name);
        let id = hexward_env::sha256(json!([self.caller.token.user, key]).to_string());
        let Some(spent) = store.get::<SpentKey>(tenant, &id)?.filter(|spent| !has_expired(spent)) else {
            self.idempotency.replace(Idempotency::Unspent { id, digest });
            return Ok(false);
        };
        if spent.digest != digest {
            return Err(reused());
        }
        let Some(KeptAnswer { status, content_type, body, .. }) = store.get(tenant, &spent.answer)? else {
            let is_silent = spent.seen_at.after(SILENCE_SECONDS).has_passed();
            let problem =
                if is_silent { already_done("its answer is lost or no longer kept") } else { in_progress() };
            return Err(problem.about_run(spent.run));
        };
        let status = StatusCode::from_u16(status).map_err(|_| Problem::fault())?;
        let mut reply = Reply::whole(status, &content_type, body.into_bytes());
        reply.headers.push((REPLAYED, "true".into()));
        self.reply(reply);
        Ok(true)
    }

    /// Comes just before a handler acts. An error that the handler returns afterwards gives the key back, unless it is
    /// [`Problem::unfinished`].
    pub(crate) fn spend_key(&self) -> Result<(), Problem> {
        self.spend_key_on(None)
    }

    /// For an answer that holds a secret, and so is never stored.
    pub(crate) fn withhold_answer_from_retries(&self) -> Result<(), Problem> {
        let problem = already_done("its answer holds a secret, which is shown only once");
        self.keep_answer(problem.status, JSON, &to_json(&problem)?);
        Ok(())
    }

    pub(super) fn spend_key_on(&self, run: Option<&str>) -> Result<(), Problem> {
        let Idempotency::Unspent { id, digest } = self.idempotency.take() else { return Ok(()) };
        let (store, tenant) = (&self.service.registry.store, &self.caller.tenant.name);
        let key =
            SpentKey { id, digest, answer: new_id()?, run: run.map(str::to_owned), seen_at: Time::now() };
        // Noted first, since a write that is reported as failed may yet have been made.
        self.idempotency.replace(Idempotency::Spent(key.clone()));
        if store.insert(tenant, &key)? {
            return Ok(());
        }
        match store.get_with_revision::<SpentKey>(tenant, &key.id)? {
            Some((old, revision)) if has_expired(&old) && store.put(tenant, &key, revision)? => Ok(()),
            Some((other, _)) if !has_expired(&other) && other.digest != key.digest => Err(reused()),
            other => Err(in_progress().about_run(other.and_then(|(other, _)| other.run))),
        }
    }

    /// Whether an answer is yet to be stored.
    pub(crate) fn has_spent_key(&self) -> bool {
        matches!(*self.idempotency.borrow(), Idempotency::Spent(_))
    }

    /// Tells retries that the request is still under way.
    pub(super) fn renew_key(&self) -> Result<(), Error> {
        let Idempotency::Spent(key) = &*self.idempotency.borrow() else { return Ok(()) };
        let renew = |stored| Ok(SpentKey { seen_at: Time::now(), ..stored });
        self.service.registry.store.update(&self.caller.tenant.name, &key.id, renew).map(drop)
    }

    /// Stores what retries will get. Only the first answer counts.
    pub(crate) fn keep_answer(&self, status: StatusCode, content_type: &str, body: &[u8]) {
        let Idempotency::Spent(key) = self.idempotency.take() else { return };
        let (tenant, body) = (self.caller.tenant.name.clone(), String::from_utf8_lossy(body).into_owned());
        let answer =
            KeptAnswer { id: key.answer, status: status.as_u16(), content_type: content_type.into(), body };
        self.service.save(move |store| store.insert(&tenant, &answer).map(drop));
    }

    pub(super) fn settle_key_after(&self, problem: &Problem) {
        if problem.may_have_acted() {
            self.keep_answer(problem.status, JSON, &to_json(problem).unwrap_or_default());
        } else {
            self.give_key_back();
        }
    }

    /// For a request that has not acted after all.
    pub(crate) fn give_key_back(&self) {
        let Idempotency::Spent(key) = self.idempotency.take() else { return };
        let tenant = self.caller.tenant.name.clone();
        self.service.save(move |store| match store.get::<SpentKey>(&tenant, &key.id)? {
            Some(stored) if stored.answer == key.answer => store.remove::<SpentKey>(&tenant, &key.id),
            _ => Ok(()),
        });
    }
}

impl Service {
    pub(super) fn forget_old_keys(&self, tenant: &Tenant) -> Result<(), Error> {
        self.registry.store.trim::<SpentKey>(&tenant.name, LIFETIME, u64::MAX)?;
        self.registry.store.trim::<KeptAnswer>(&tenant.name, LIFETIME, MAX_ANSWER_BYTES)
    }
}

fn has_expired(key: &SpentKey) -> bool {
    key.seen_at.after(LIFETIME.as_secs()).has_passed()
}

fn reused() -> Problem {
    let error = "this Idempotency-Key was used for another request; give each request a key of its own";
    Problem::new(StatusCode::UNPROCESSABLE_ENTITY, "key_reused", error)
}

fn in_progress() -> Problem {
    let error =
        "an earlier request with this Idempotency-Key is under way; send this one again to get its answer";
    Problem::new(StatusCode::CONFLICT, Problem::IN_PROGRESS, error)
}

fn already_done(why: &str) -> Problem {
    let error = format!(
        "an earlier request with this Idempotency-Key was carried out, but {why}; to do it once more, use a new key"
    );
    Problem::new(StatusCode::CONFLICT, "already_done", error)
}
