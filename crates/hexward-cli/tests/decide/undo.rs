//! Where undo takes the place of a prompt.

use serde_json::json;

use crate::project::Project;

const SINGLE_FILES: [&str; 7] = [
    "rm src/edited.rs src/new.rs",
    "git rm -f src/edited.rs",
    "truncate -s 0 src/edited.rs",
    "mv src/new.rs /tmp/",
    "git checkout -- src/edited.rs",
    "git checkout --theirs src/edited.rs",
    "git restore --staged --worktree src/edited.rs",
];

fn project() -> Project {
    Project::new()
        .files("src/edited.rs")
        .after("git add .; git commit -qm a; echo more >> src/edited.rs; for n in $(seq 13); do echo >src/$n; done")
        .files("src/new.rs .env env/pyvenv.cfg env/patched.py")
        .sandboxed(true)
}

fn each(action: &str) -> String {
    SINGLE_FILES.map(|command| format!("{action} {command}")).join("\n")
}

#[test]
fn single_files_need_no_prompt() {
    project().expect(&each("allow")).rules(json!({"ask": ["Effect(destroys-work)"]})).expect(&each("allow"));
}

#[test]
fn they_ask_where_nothing_is_saved() {
    project().sandboxed(false).mode("accept_edits").expect(&each("ask"));
    let project = project();
    project.scratch.user_settings(&json!({"undo": {"enabled": false}}));
    project.expect(&each("ask"));
}

#[test]
fn a_deny_by_meaning_still_holds() {
    project().rules(json!({"deny": ["Effect(destroys-work)"]})).expect(&each("deny"));
}

#[test]
fn bulk_history_secrets_and_what_undo_leaves_out_still_ask() {
    project().expect(
        "
        allow rm src/{1..12}
        allow for n in {1..13}; do git mv src/$n src/$n.rs; done
        allow git checkout --ours src/gone.rs
        ask   git checkout --ours src
        ask   rm src/{1..13}
        ask   git checkout -- src/{1..13}
        ask   rm -r src
        ask   rm src/*.rs
        ask   git checkout -- src
        ask   git checkout -- 'src/*'
        ask   git checkout -- src/gone.rs
        ask   git restore .
        ask   git restore -SW -p
        ask   git checkout -f
        ask   git reset --hard
        ask   git commit --amend
        ask   rm .env
        ask   rm env/patched.py
        ask   shred src/new.rs
        ",
    );
}
