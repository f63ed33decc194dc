//! The keys under `permissions`.

use super::{Key, Role};

pub const ALLOW: &str = "permissions.allow";
pub const MANAGED_RULES_ONLY: &str = "allowManagedPermissionRulesOnly";

pub(super) const KEYS: &[Key] = &[
    Key::new(ALLOW, Role::Grant).also_claude(),
    Key::new("permissions.ask", Role::Restriction).also_claude(),
    Key::new("permissions.deny", Role::Restriction).also_claude(),
    Key::new("permissions.additionalDirectories", Role::Grant).also_claude(),
    Key::new("permissions.defaultMode", Role::Ranked).also_claude(),
    Key::new("permissions.disableBypassPermissionsMode", Role::Restriction).also_claude(),
    Key::new("permissions.readOnlyMcpTools", Role::Grant),
    Key::new("permissions.classifiedMcpTools", Role::Grant),
    Key::new(MANAGED_RULES_ONLY, Role::Restriction).also_claude(),
];
