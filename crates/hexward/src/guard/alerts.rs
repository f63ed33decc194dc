//! Telling `Notification` hooks of an alert, without the call that caused it waiting for them.

use std::sync::Weak;
use std::thread;

use hexward_audit::AuditLog;
use hexward_core::call::SessionContext;

use crate::hooks::{Event, HookSystem};

/// From now on each alert raises `Notification`, on a thread, or in a child where this process may end first.
/// The hooks hold the log, so the log must not keep them alive in turn.
pub(super) fn pass_on(log: &AuditLog, hooks: Weak<HookSystem>, session: SessionContext) {
    let trail = log.trail().clone();
    log.on_alert(move |alert| {
        let Some(hooks) = hooks.upgrade().filter(|hooks| hooks.wants(Event::Notification)) else {
            return;
        };
        if trail.notify_in_child(alert, session.id()) {
            return;
        }
        let (payload, session) = (alert.payload(), session.clone());
        // Only an unwritable log makes raising fail, and that stops the next call.
        let raise = move || drop(hooks.raise(Event::Notification, payload, &session));
        let _ = thread::Builder::new().name("audit notify".to_owned()).spawn(raise);
    });
}
