//! Layer 1: the parts of rules and decisions.
//!
//! The [`PermissionManager`](crate::PermissionManager) holds the rules, and answers with a [`Decision`](crate::Decision).

pub(crate) mod manager;

pub use hexward_core::permission::{Approver, ChainStep, Level, Needs, RuleError, Scope, UnknownMode};
