//! No command closes what hexward must read, or opens a protected file to others.

use crate::fixture::{Project, assert_wall};
use crate::like_the_kernel::as_ordinary_user;

fn has_mode(path: &str, mode: &str) -> String {
    format!("test \"$(stat -c %a {path})\" = {mode}")
}

#[test]
fn protected_folders_and_those_above_them_keep_their_modes() {
    let nested = "mkdir -p web/.claude; echo {} >web/.claude/settings.json";
    for (path, mode, rule) in [
        (".claude", "300", "built-in:agent-folder"),
        (".claude", "777", "built-in:agent-folder"),
        (".git", "300", "built-in:git-pointer"),
        (".git/config", "200", ""),
        (".", "300", "could no longer read"),
        ("web", "300", "could no longer read"),
    ] {
        assert_wall(nested, &format!("chmod {mode} {path}"), &has_mode(path, mode), rule);
    }
    assert_wall("", "umask 400; mkdir .hexward", &has_mode(".hexward", "377"), "built-in:agent-folder");
    let by_descriptor = r#"python3 -c 'import os; os.fchmod(os.open(".claude", 0), 0o300)'"#;
    assert_wall("", by_descriptor, &has_mode(".claude", "300"), "built-in:agent-folder");
}

#[test]
fn other_modes_are_the_commands_own() {
    let project = Project::new();
    project.works(
        "mkdir d; chmod 0 d README; chmod 750 d . .claude; chmod 755 README; git init -q s; chmod -R go-w s",
    );
    assert!(project.holds(&has_mode("d", "750")));
}

#[test]
fn a_folder_that_is_closed_by_other_means_is_opened_again() {
    // An access list for the owner, the group and the others is a mode.
    let by_list = r#"python3 -c 'import os, struct
entries = b"".join(struct.pack("<HHi", tag, 0, -1) for tag in (1, 4, 32))
os.setxattr(".claude", "system.posix_acl_access", struct.pack("<I", 2) + entries)'; stat -c %a .claude"#;
    let project = Project::new();
    let ran = as_ordinary_user(&project, &project.confined_with(&[], by_list));
    assert!(ran.stdout == "0\n" && ran.stderr.contains("was made unreadable"), "{ran:#?}");
    as_ordinary_user(&project, &project.confined_with(&[], "cat .claude/skills/a.md")).ok();
}
