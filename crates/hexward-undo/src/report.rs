//! What the log and the caller are told about a finished call.

use std::path::Path;

use hexward_env::Places;
use serde_json::{Value, json};

use crate::record::Record;

/// As many destroyed files are named in the notice.
const NAMED: usize = 3;

impl Record {
    /// The context of its record in the audit log. Its size is bounded.
    pub fn audit_context(&self) -> Value {
        let summary = &self.summary;
        let files = summary.outline.iter().map(|file| {
            json!({"path": file.path.to_string_lossy(), "change": file.change, "kind": file.kind, "inside": file.inside})
        });
        json!({
            "event": "changes",
            "call": summary.call.id,
            "reason": summary.counts(),
            "files": files.collect::<Value>(),
            "more_files": summary.more,
            "in_background": summary.call.in_background,
            "undoes": summary.call.undoes,
        })
    }

    /// One line, if the call has [destroyed](Self::destroyed) work. It holds names that the call chose.
    pub fn loss_notice(&self, places: &Places) -> Option<String> {
        let (lost, call) = (self.destroyed(places), &self.summary.call);
        let short = |path: &Path| {
            let name = path.strip_prefix(&call.project).unwrap_or(path).to_string_lossy();
            let skipped = name.chars().count().saturating_sub(80);
            format!(
                "{}{}",
                if skipped > 0 { "…" } else { "" },
                name.chars().skip(skipped).collect::<String>()
            )
        };
        let mut names = lost.iter().take(NAMED).map(|path| short(path)).collect::<Vec<_>>().join(", ");
        if lost.len() > NAMED {
            names += &format!(" and {} more", lost.len() - NAMED);
        }
        let id = &call.id;
        (!lost.is_empty())
            .then(|| format!("this call destroyed work that git cannot bring back ({names}). To restore it: hexward undo {id}"))
    }
}
