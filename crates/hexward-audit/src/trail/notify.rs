//! Handing an alert to the hooks in a process that outlives this one.

use std::process::Stdio;

use hexward_core::call::SessionId;
use hexward_core::text::shortened;
use serde_json::{Value, json};

use crate::{Alert, Trail};

impl Alert {
    /// What a `Notification` hook is given.
    pub fn payload(&self) -> Value {
        json!({"notification_type": "alert", "message": shortened(self.message(), 4000), "kind": self.kind()})
    }
}

impl Trail {
    /// Has a child process raise `Notification`, where this one may end first. Returns whether one does.
    pub fn notify_in_child(&self, alert: &Alert, session: &SessionId) -> bool {
        let start = || {
            // Small enough for a pipe to hold, and not shown by `ps` as an argument would be.
            let (reader, mut writer) = std::io::pipe()?;
            self.start_child(&["--notify", session.as_str()], Stdio::from(reader))?;
            std::io::Write::write_all(&mut writer, alert.payload().to_string().as_bytes())
        };
        self.works_in_children() && start().is_ok()
    }
}
