//! The keys under `audit`.

use super::{Key, Role};

pub(super) const KEYS: &[Key] = &[
    Key::new("audit.retentionDays", Role::Guard).personal(),
    Key::new("audit.appendOnly", Role::Guard).personal(),
    Key::new("audit.forward", Role::Guard).personal(),
    Key::new("audit.alerts.webhook", Role::Guard).personal(),
    Key::new("audit.alerts.denialBurst", Role::Guard).personal(),
];
