//! Reading and verifying the audit log.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use hexward::SessionId;
use hexward::audit::Verification;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::route::NoInput;
use crate::model::{Alert, Role, Session};
use crate::problem::Problem;
use crate::service::Request;

const MAX_RECORDS: usize = 10_000;
const MAX_BYTES: usize = 8 << 20;

#[derive(Deserialize, JsonSchema)]
pub(super) struct AuditQuery {
    /// Only this session's.
    session: Option<String>,
    /// The `next` of the page before: `SESSION:SEQ`.
    after: Option<String>,
    /// 1,000 by default, and at most 10,000.
    limit: Option<usize>,
}

#[derive(Default, Serialize, JsonSchema)]
pub(super) struct Records {
    /// Each is the very line that was hashed.
    #[schemars(with = "Vec<Map<String, Value>>")]
    records: Vec<Box<RawValue>>,
    /// Where the next page starts, if there is one.
    next: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Verified {
    /// Whether nothing was tampered with.
    whole: bool,
    sessions: u64,
    records: u64,
    /// The first fault of each chain that has one.
    findings: Vec<Finding>,
}

#[derive(Serialize, JsonSchema)]
struct Finding {
    session: Option<String>,
    fault: String,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Alerts {
    alerts: Vec<Alert>,
}

impl From<Verification> for Verified {
    fn from(verification: Verification) -> Self {
        let findings = verification.findings.iter();
        Self {
            whole: verification.is_whole(),
            sessions: verification.sessions,
            records: verification.records,
            findings: findings
                .map(|found| Finding { session: found.session.clone(), fault: found.fault.to_string() })
                .collect(),
        }
    }
}

pub(super) fn read(request: &Request, selection: AuditQuery) -> Result<Records, Problem> {
    let reader = request.service.registry.audit_reader(&request.caller.tenant)?;
    let sessions = visible(request, reader.sessions()?, selection.session.as_deref())?;
    let (first, after) = selection.after.as_deref().map_or(Ok(("", 0)), cursor)?;
    let limit = selection.limit.unwrap_or(1000).clamp(1, MAX_RECORDS);
    let (mut page, mut bytes, mut reached) = (Records::default(), 0, String::new());
    for session in sessions.iter().filter(|session| session.as_str() >= first) {
        reader.read(session, if session.as_str() == first { after } else { 0 }, &mut |seq, line| {
            if page.records.len() >= limit || bytes >= MAX_BYTES {
                page.next = Some(reached.clone());
                return false;
            }
            (bytes, reached) = (bytes + line.len(), format!("{session}:{seq}"));
            page.records.extend(RawValue::from_string(line));
            true
        })?;
        if page.next.is_some() {
            break;
        }
    }
    Ok(page)
}

pub(super) fn verify(request: &Request, _: NoInput) -> Result<Verified, Problem> {
    request.take_concurrency_slot()?;
    Ok(request.service.registry.verify(&request.caller.tenant.name)?.into())
}

pub(super) fn alerts(Request { service, caller, .. }: &Request, _: NoInput) -> Result<Alerts, Problem> {
    let mut alerts = service.registry.store.list::<Alert>(&caller.tenant.name)?;
    alerts.sort_by_key(|alert| Reverse(alert.raised_at));
    Ok(Alerts { alerts })
}

/// An agent reads only what its own user's sessions have been told already.
fn visible(
    Request { service, caller, .. }: &Request,
    mut sessions: Vec<SessionId>,
    only: Option<&str>,
) -> Result<Vec<SessionId>, Problem> {
    if caller.token.role == Role::Agent {
        let all = service.registry.store.list::<Session>(&caller.tenant.name)?.into_iter();
        let own: BTreeSet<SessionId> =
            all.filter(|session| caller.token.sees(&session.user)).map(|session| session.id).collect();
        sessions.retain(|session| own.contains(session));
    }
    sessions.retain(|session| only.is_none_or(|only| session.as_str() == only));
    if only.is_some() && sessions.is_empty() { Err(Problem::not_found("session")) } else { Ok(sessions) }
}

fn cursor(text: &str) -> Result<(&str, u64), Problem> {
    let parsed = text.split_once(':').and_then(|(session, seq)| Some((session, seq.parse().ok()?)));
    parsed
        .ok_or_else(|| Problem::bad_request("`after` is not SESSION:SEQ; give the `next` of the page before"))
}
