//! What an administrator's settings take away from the other files.

use hexward_core::permission::SourceKind;

use crate::document::Document;
use crate::keys::Role;
use crate::keys::permissions::{ALLOW, MANAGED_RULES_ONLY};
use crate::location::{Dialect, SERVER_MANAGED};
use crate::{Notice, NoticeKind, json};

/// Takes out the grants that Claude Code drops, since a hook's allow would approve on them all the same.
pub(super) fn drop_overruled_grants(documents: &mut [Document], notices: &mut Vec<Notice>) {
    // The user can write the cached file, so it must not pass for the administrator of this machine.
    let machine_has_last_word =
        documents.iter().filter(|document| is_the_machines(document)).any(|document| {
            document
                .entries
                .iter()
                .any(|entry| entry.key.path.contains("allowManaged") && entry.value == true)
        });
    let server_replaces_machine = documents.iter().any(replaces_managed_files);
    let only_managed_rules = allows_managed_rules_only(documents);
    for document in documents {
        let is_replaced =
            server_replaces_machine && is_the_machines(document) && document.dialect == Dialect::Claude;
        if machine_has_last_word && is_the_servers(document) {
            document.entries.retain(|entry| matches!(entry.key.role, Role::Restriction | Role::Ranked));
            document.entries.iter_mut().for_each(|entry| entry.trusted = false);
        } else if is_replaced {
            document.entries.retain(|entry| entry.key.path != ALLOW.path);
        } else if only_managed_rules
            && !is_managed(document)
            && let Some(at) = document.entries.iter().position(|entry| entry.key.path == ALLOW.path)
        {
            document.entries.remove(at);
            let message = format!(
                "`{ALLOW}` has no effect, because the administrator has set `{MANAGED_RULES_ONLY}`; ask them for the rules that you need"
            );
            notices.push(document.notice(NoticeKind::Odd, json::keys(ALLOW.path), message));
        }
    }
}

/// Whether nothing but an administrator's rules may approve a call.
pub(super) fn allows_managed_rules_only(documents: &[Document]) -> bool {
    let mut entries = documents.iter().filter(|document| is_managed(document)).flat_map(|it| &it.entries);
    entries.any(|entry| entry.key.path == MANAGED_RULES_ONLY.path && entry.value != false)
}

fn replaces_managed_files(document: &Document) -> bool {
    is_the_servers(document)
        && !document.superseded
        && json::parse(document.file(), &document.text).is_ok_and(|settings| {
            !settings.is_empty() && settings.get("managedSourcesBehavior").is_none_or(|how| how != "merge")
        })
}

fn is_managed(document: &Document) -> bool {
    document.source.kind() == SourceKind::Managed
}

fn is_the_servers(document: &Document) -> bool {
    is_managed(document) && document.file().ends_with(SERVER_MANAGED)
}

fn is_the_machines(document: &Document) -> bool {
    is_managed(document) && !is_the_servers(document)
}
