//! A tenant's own rules and hooks. Nothing that an admin can add here reaches the service's machine.

use hexward::Action;
use hexward::hooks::{Event, HookDescriptor};
use hexward_core::permission::{PermissionRule, SourceKind};
use hexward_core::redact::Redactor;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

use super::route::NoInput;
use crate::model::{ActionName, Tenant, TenantHook, TenantRule, new_id};
use crate::problem::Problem;
use crate::service::Request;

/// Every request reads them all.
const MAX_RULES: usize = 1000;
const MAX_HOOKS: usize = 32;
const MAX_LENGTH: usize = 2000;

#[derive(Serialize, JsonSchema)]
pub(super) struct Rules {
    /// Those that admins added, and can remove.
    rules: Vec<TenantRule>,
    /// The built-in ones, the operator's and those of the first worktree's files.
    inherited: Vec<InheritedRule>,
}

#[derive(Serialize, JsonSchema)]
struct InheritedRule {
    #[schemars(with = "ActionName")]
    action: Action,
    pattern: String,
    level: u8,
    source: String,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Hooks {
    /// Those that admins added, and can remove.
    hooks: Vec<TenantHook>,
    /// The operator's, and those of the first worktree's files.
    inherited: Vec<InheritedHook>,
}

/// Its command or address is left out, since it may hold a secret of the operator's.
#[derive(Serialize, JsonSchema)]
struct InheritedHook {
    event: &'static str,
    kind: &'static str,
    matcher: Option<String>,
    priority: i32,
    veto: bool,
}

pub(super) fn rules(request: &Request, _: NoInput) -> Result<Rules, Problem> {
    let mut effective = checker(request)?.permissions().get_effective_rules();
    effective.retain(|rule| rule.source().kind() != SourceKind::Program);
    let listed = |rule: &PermissionRule| InheritedRule {
        action: rule.action(),
        pattern: Redactor::new().text(rule.pattern()).into_owned(),
        level: rule.priority(),
        source: rule.source().to_string(),
    };
    Ok(Rules {
        rules: request.caller.tenant.rules.clone(),
        inherited: effective.iter().map(listed).collect(),
    })
}

pub(super) fn add_rule(request: &Request, rule: TenantRule) -> Result<TenantRule, Problem> {
    let rule = TenantRule { id: new_id()?, ..rule };
    has_room(request.caller.tenant.rules.len(), MAX_RULES, &rule)?;
    rule.parsed(checker(request)?.permissions())?;
    request.service.charge_for_objects(&request.caller, 1)?;
    change(request, "added", "rule", &rule, |tenant| tenant.rules.push(rule.clone()))?;
    Ok(rule)
}

pub(super) fn remove_rule(request: &Request, _: NoInput) -> Result<TenantRule, Problem> {
    let found = request.caller.tenant.rules.iter().find(|rule| rule.id == request.id);
    let rule = found.ok_or_else(|| Problem::not_found("rule"))?;
    change(request, "removed", "rule", rule, |tenant| tenant.rules.retain(|kept| kept.id != rule.id))?;
    Ok(rule.clone())
}

pub(super) fn hooks(request: &Request, _: NoInput) -> Result<Hooks, Problem> {
    let checker = checker(request)?;
    let listed = |HookDescriptor { event, kind, matcher, priority, veto, .. }| InheritedHook {
        event: event.name(),
        kind,
        matcher,
        priority,
        veto,
    };
    let inherited =
        Event::ALL.iter().flat_map(|event| checker.hooks().list_hooks(*event)).map(listed).collect();
    Ok(Hooks { hooks: request.caller.tenant.hooks.clone(), inherited })
}

pub(super) fn add_hook(request: &Request, hook: TenantHook) -> Result<TenantHook, Problem> {
    let (hook, tenant) = (TenantHook { id: new_id()?, ..hook }, &request.caller.tenant);
    has_room(tenant.hooks.len(), MAX_HOOKS, &hook)?;
    drop(hook.hook()?);
    if !tenant.profile.admits_hook(&hook.url) {
        return Err(Problem::forbidden(
            "the operator has not allowed hooks at that origin; ask for `hexward tenant set --hook-origin`",
        ));
    }
    request.service.charge_for_objects(&request.caller, 1)?;
    change(request, "added", "hook", &hook, |tenant| tenant.hooks.push(hook.clone()))?;
    Ok(hook)
}

pub(super) fn remove_hook(request: &Request, _: NoInput) -> Result<TenantHook, Problem> {
    let found = request.caller.tenant.hooks.iter().find(|hook| hook.id == request.id);
    let hook = found.ok_or_else(|| Problem::not_found("hook"))?;
    change(request, "removed", "hook", hook, |tenant| tenant.hooks.retain(|kept| kept.id != hook.id))?;
    Ok(hook.clone())
}

/// The policy that the tenant inherits in its first worktree.
fn checker(Request { service, caller, .. }: &Request) -> Result<hexward::Checker, Problem> {
    let (registry, tenant) = (&service.registry, &caller.tenant);
    let places =
        registry.dirs(tenant).places_in(tenant.profile.worktrees.first().ok_or_else(Problem::fault)?)?;
    Ok(registry.builder(tenant, places)?.checker()?)
}

fn has_room(count: usize, most: usize, addition: &impl Serialize) -> Result<(), Problem> {
    if json!(addition).to_string().len() > MAX_LENGTH {
        return Err(Problem::bad_request(format!("it is longer than {MAX_LENGTH} bytes; shorten it")));
    }
    if count >= most {
        return Err(Problem::conflict(format!("a tenant can have {most} of these; remove one first")));
    }
    Ok(())
}

fn change(
    request @ Request { service, caller, .. }: &Request,
    how: &'static str,
    what: &str,
    object: &impl Serialize,
    change: impl Fn(&mut Tenant),
) -> Result<(), Problem> {
    let context = json!({ "kind": "policy", "name": what, what: object });
    request.spend_key()?;
    service.registry.record(&caller.tenant, caller.token.actor(), how, context)?;
    Ok(service.registry.change_tenant(&caller.tenant.name, change)?)
}
