//! The files that a patch of the `apply_patch` tool touches.

use std::path::Path;

use hexward_core::call::ToolCall;
use hexward_core::text::{printable, shortened};
use serde_json::json;

/// Directives that name no file.
const WITHOUT_FILE: &[&str] = &["Begin Patch", "End Patch", "End of File", "Environment ID:"];

#[derive(Clone, Copy)]
enum Kind {
    Write,
    Edit,
}

/// Directives that name a file. Deleting one is judged as editing it.
const FILES: &[(&str, Kind)] = &[
    ("Add File: ", Kind::Write),
    ("Move to: ", Kind::Write),
    ("Update File: ", Kind::Edit),
    ("Delete File: ", Kind::Edit),
];

struct Change<'a> {
    kind: Kind,
    path: &'a str,
    old: String,
    new: String,
}

/// A `Write` or `Edit` for each file. Codex forgives indented directives in places, so any line that looks
/// like one counts.
pub(crate) fn calls(patch: &str, cwd: &Path) -> Result<Vec<ToolCall>, String> {
    let mut changes: Vec<Change<'_>> = Vec::new();
    for line in patch.lines() {
        let directive = line.trim().strip_prefix("*** ");
        let file = directive.and_then(|directive| {
            FILES.iter().find_map(|&(words, kind)| Some((kind, directive.strip_prefix(words)?)))
        });
        if let Some((kind, path)) = file {
            // JavaScript trims it from a name, and Rust does not.
            if path.contains('\u{feff}') {
                return Err("a file's name in the patch holds a byte order mark".into());
            }
            changes.push(Change { kind, path, old: String::new(), new: String::new() });
            if path != path.trim_start() {
                changes.push(Change {
                    kind,
                    path: path.trim_start(),
                    old: String::new(),
                    new: String::new(),
                });
            }
        } else if let Some(directive) = line.strip_prefix("*** ") {
            if !WITHOUT_FILE.iter().any(|words| directive.starts_with(words)) {
                return Err(format!(
                    "the patch has an unknown directive: {}",
                    printable(&shortened(line, 80))
                ));
            }
        } else if let (Some(change), Some((mark, text))) = (changes.last_mut(), line.split_at_checked(1)) {
            if matches!(mark, "-" | " ") {
                change.old.extend([text, "\n"]);
            }
            if matches!(mark, "+" | " ") {
                change.new.extend([text, "\n"]);
            }
        }
    }
    if changes.is_empty() {
        return Err("the patch names no file".into());
    }
    let call = |Change { kind, path, old, new }| {
        let path = cwd.join::<&str>(path);
        match kind {
            Kind::Write => ToolCall::new("Write", json!({"file_path": path, "content": new})),
            Kind::Edit => {
                ToolCall::new("Edit", json!({"file_path": path, "old_string": old, "new_string": new}))
            }
        }
    };
    Ok(changes.into_iter().map(call).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn files(patch: &str) -> Vec<String> {
        let calls = calls(patch, Path::new("/w")).unwrap();
        calls
            .iter()
            .map(|call| format!("{} {}", call.tool_name(), call.field("file_path").unwrap()))
            .collect()
    }

    #[test]
    fn every_kind_of_directive_is_found() {
        let patch = "*** Begin Patch\r\n*** Add File: a\r\n+x\r\n  *** Delete File: /b \n*** Update File: c\n\
                     *** Move to: ../d\n@@\n-1\n+2\n*** End of File\n*** End Patch";
        assert_eq!(files(patch), ["Write /w/a", "Edit /b", "Edit /w/c", "Write /w/../d"]);
    }

    #[test]
    fn added_text_is_no_directive() {
        assert_eq!(files("*** Add File: a\n+*** Delete File: b\n"), ["Write /w/a"]);
    }

    #[test]
    fn hooks_are_shown_the_old_and_the_new_text() {
        let calls = calls("*** Update File: a\n@@\n keep\n-old\n+new\n", Path::new("/w")).unwrap();
        assert_eq!(calls[0].field("old_string"), Some("keep\nold\n"));
        assert_eq!(calls[0].field("new_string"), Some("keep\nnew\n"));
    }

    #[test]
    fn a_patch_that_is_not_understood_is_refused() {
        assert!(calls("*** Begin Patch\n*** End Patch", Path::new("/w")).unwrap_err().contains("no file"));
        assert!(calls("*** Add File: \u{feff}.env", Path::new("/w")).unwrap_err().contains("byte order"));
        assert!(calls("*** Add File: a\n*** Copy to: b", Path::new("/w")).unwrap_err().contains("Copy to"));
    }
}
