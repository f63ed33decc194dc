//! What stands in the way of an access to a file, in words for a person.

use crate::builtin::BuiltinDeny;
use crate::path::Access;

/// Why the sandbox refuses an access.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Obstacle {
    /// The rule's name.
    pub rule: String,
    /// The rule in words, to follow "refused by".
    pub grounds: String,
    /// What to do next.
    pub remedy: String,
    /// The built-in deny, if that is all that refuses it.
    pub builtin: Option<BuiltinDeny>,
}

impl Obstacle {
    /// An obstacle that is no built-in deny.
    pub fn new(rule: impl Into<String>, grounds: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { rule: rule.into(), grounds: grounds.into(), remedy: remedy.into(), builtin: None }
    }

    /// Adds what exactly was wrong, as in "it sets core.pager".
    #[must_use]
    pub fn because(self, detail: &str) -> Self {
        Self { grounds: format!("{}: {detail}", self.grounds), ..self }
    }

    pub(crate) fn not_granted(access: Access) -> Self {
        let (able, key) =
            if access.changes() { ("writable", "allowWrite") } else { ("readable", "allowRead") };
        Self::new(
            "sandbox:allow-list",
            format!("the sandbox's allow-list, in which it is not {able}"),
            format!(
                "Work in the worktree or /tmp, or ask a person to add its folder to sandbox.filesystem.{key}."
            ),
        )
    }
}
