//! Layer 1: modes, rules, and the seven levels that decide a call.

mod approval;
mod coverage;
mod decision;
mod evidence;
mod habit;
mod hosts_tmp;
mod level;
mod levels;
mod lint;
mod manager;
mod other_shells;
mod path_index;
mod request;
mod rule;
mod rule_set;
mod suggestion;
mod walls;

pub use approval::{Answer, Approver, Needs};
pub use decision::{ChainStep, Decision, DecisionId};
pub use evidence::{Evidence, HookAnswer};
pub use level::{Action, Level};
pub use lint::{Lint, LintKind};
pub use manager::{Options, PermissionManager};
pub use request::Request;
pub use rule::{PermissionRule, RuleError, Scope, Source, SourceKind};
pub use walls::{FileWalls, Refusal};

pub use crate::call::{Mode, UnknownMode};
