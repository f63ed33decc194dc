//! Telling `Notification` hooks of an alert, without the call that caused it waiting for them.

use std::process::Stdio;
use std::sync::Weak;
use std::thread;

use hexward_core::text::shortened;
use serde_json::{Value, json};

use super::{Alert, AuditLog, Trail};
use crate::SessionContext;
use crate::hooks::{Event, HookSystem};

impl Alert {
    /// What a `Notification` hook is given.
    #[doc(hidden)]
    pub fn payload(&self) -> Value {
        json!({"notification_type": "alert", "message": shortened(self.message(), 4000), "kind": self.kind()})
    }
}

impl AuditLog {
    /// From now on each alert raises `Notification`, on a thread, or in a child where this process may end first.
    /// The hooks hold the log, so the log must not keep them alive in turn.
    pub(crate) fn notify(&self, hooks: Weak<HookSystem>, session: SessionContext) {
        let trail = self.trail().clone();
        self.on_alert(move |alert| {
            let Some(hooks) = hooks.upgrade().filter(|hooks| hooks.wants(Event::Notification)) else {
                return;
            };
            if trail.works_in_children() && trail.notify_in_child(alert, &session).is_ok() {
                return;
            }
            let (payload, session) = (alert.payload(), session.clone());
            // Only an unwritable log makes raising fail, and that stops the next call.
            let raise = move || drop(hooks.raise(Event::Notification, payload, &session));
            let _ = thread::Builder::new().name("audit notify".to_owned()).spawn(raise);
        });
    }
}

impl Trail {
    fn notify_in_child(&self, alert: &Alert, session: &SessionContext) -> std::io::Result<()> {
        // Small enough for a pipe to hold, and not shown by `ps` as an argument would be.
        let (reader, mut writer) = std::io::pipe()?;
        let payload = alert.payload().to_string();
        self.start_child(&["--notify", session.id().as_str()], Stdio::from(reader))?;
        std::io::Write::write_all(&mut writer, payload.as_bytes())
    }
}
